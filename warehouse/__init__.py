"""The DuckDB file: its schema, its single write path and its run log."""
