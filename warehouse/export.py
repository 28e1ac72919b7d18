"""Writes query results as CSV, JSON or Parquet."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

lazy from duckdb import DuckDBPyRelation

from eigenhouse.warehouse.connection import Connection
from eigenhouse.warehouse.schema.quoting import quote_identifier, quote_literal

# A spreadsheet evaluates a cell that matches this as a formula, unless the cell is a number.
FORMULA_PATTERN = r"^\s*[=+\-@]|^[\t\r]"
# Python would format these in its own notation, or require pytz.
DUCKDB_FORMATTED_TYPES = (
    "timestamp with time zone",
    "list",
    "array",
    "struct",
    "tuple",
    "map",
    "blob",
    "interval",
)


def write_relation(connection: Connection, relation: DuckDBPyRelation, path: Path, file_format: str) -> int:
    """Write `relation` to the new file `path` as `csv`, `json` (one array of objects) or `parquet`.

    In CSV, text that a spreadsheet would evaluate gets a leading apostrophe. In JSON, NaN and infinity are null.
    Returns the number of rows.
    """
    names, templates, options = relation.columns, {}, "FORMAT parquet"
    if file_format == "csv":
        names = [f"'{name}" if re.search(FORMULA_PATTERN, name) else name for name in names]
        templates = {"varchar": _escape_formula("{0}"), "enum": _escape_formula("{0}::VARCHAR")}
        options = "FORMAT csv, HEADER"
    elif file_format == "json":
        templates = dict.fromkeys(("double", "float"), "CASE WHEN isfinite({0}) THEN {0} END")
        options = "FORMAT json, ARRAY true"
    connection.register("eigenhouse_result", _project_by_type(relation, templates, names))
    statement = f"COPY eigenhouse_result TO {quote_literal(str(path))} ({options})"
    [(row_count,)] = connection.execute(statement).fetchall()
    connection.unregister("eigenhouse_result")
    return row_count


def cast_for_display(relation: DuckDBPyRelation) -> DuckDBPyRelation:
    """Cast nested values, intervals and zoned timestamps to text in DuckDB's notation."""
    if not any(column_type.id in DUCKDB_FORMATTED_TYPES for column_type in relation.types):
        return relation
    return _project_by_type(relation, dict.fromkeys(DUCKDB_FORMATTED_TYPES, "{0}::VARCHAR"), relation.columns)


def _project_by_type(
    relation: DuckDBPyRelation, templates: Mapping[str, str], names: Sequence[str]
) -> DuckDBPyRelation:
    """Apply the SQL template for each column's type. Columns are selected by position: names may repeat."""
    return relation.project(
        ", ".join(
            f"{templates.get(column_type.id, '{0}').format(f'#{position}')} AS {quote_identifier(name)}"
            for position, (name, column_type) in enumerate(zip(names, relation.types, strict=True), 1)
        )
    )


def _escape_formula(column: str) -> str:
    is_formula = (
        f"regexp_matches({column}, {quote_literal(FORMULA_PATTERN)}) AND try_cast({column} AS DOUBLE) IS NULL"
    )
    return f"CASE WHEN {is_formula} THEN '''' || {column} ELSE {column} END"
