"""What runs the monitor, and what shows its gauges."""
