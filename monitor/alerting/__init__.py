"""Detectors that replay the scored history and say when a forecast drifted. No I/O and no clock."""
