"""Type inference and value parsing, shared by all formats."""
