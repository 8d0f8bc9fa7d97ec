"""CSV, Parquet and Excel files, opened as tables."""
