"""Plain functions. No module in this package imports Prefect."""
