"""One pass over one monitor: from its source into the archive, and on to sums and alerts."""
