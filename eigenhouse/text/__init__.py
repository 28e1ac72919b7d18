"""Plain-text output for terminals and `repr`."""
