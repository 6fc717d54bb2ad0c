"""The monitor's own state."""
