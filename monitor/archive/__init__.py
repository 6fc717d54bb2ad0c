"""Every forecast as it was issued, and the actuals: rows in Parquet, kept as blobs. No database and no clock."""
