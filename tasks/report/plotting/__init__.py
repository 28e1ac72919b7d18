"""Plotly figure specifications, built as plain JSON."""
