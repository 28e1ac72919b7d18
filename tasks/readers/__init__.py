"""Readers that convert files and typed tables to columns of numbers, dates and text."""
