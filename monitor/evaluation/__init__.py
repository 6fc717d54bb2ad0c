"""From the archive to figures: one `evaluate(scores, query)` serves every reader. No database and no clock."""
