"""Factor models kept fresh in a DuckDB file. The Python API is imported lazily, so commands start quickly."""

from eigenhouse.errors import EigenhouseError
lazy from eigenhouse.api.functions import analyse, figures, read, sql
lazy from eigenhouse.api.result import Result

__all__ = ["EigenhouseError", "Result", "analyse", "figures", "read", "sql"]
