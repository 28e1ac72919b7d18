"""Locates a table within a sheet or text file: its header, its data rows and its neighbours."""
