"""What people and Prometheus read, made from the stored state."""
