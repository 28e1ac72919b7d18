"""Settings and their typed loader."""
