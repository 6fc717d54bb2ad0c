"""The detectors, by the kind of alert that they raise."""
