"""Pure arithmetic: rows in, mergeable sums and metrics out. No I/O and no clock."""
