"""Declarations of every table, view and macro. `sql/` holds the query of each view and macro."""
