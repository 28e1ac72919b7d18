"""Turns an input table into a `PreparedDataset`: read, reshape, assign column roles, transform and filter."""
