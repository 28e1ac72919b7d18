"""Exports analyses or the whole warehouse as an Excel workbook or a directory of Parquet files."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from eigenhouse.configs.paths import HomePaths
from eigenhouse.errors import SettingsError
from eigenhouse.progress import track_progress
from eigenhouse.tasks.pipeline.reading import open_for_queries
from eigenhouse.warehouse.connection import Connection, has_synthetic_data
from eigenhouse.warehouse.export import write_relation
from eigenhouse.warehouse.filesystem import write_atomically
from eigenhouse.warehouse.results import read_current_fits
from eigenhouse.warehouse.schema.quoting import quote_identifier, quote_literal
lazy from eigenhouse.warehouse.workbook import write_workbook

MAX_WORKBOOK_CELLS = 100_000_000
THREAD_COUNT = 3
CONTENTS_NAME = "eigenhouse_contents"
RELATIONS_QUERY = """
    WITH relations AS (
        SELECT table_name AS name, comment, database_name, schema_name FROM duckdb_tables()
        UNION ALL SELECT view_name, comment, database_name, schema_name FROM duckdb_views()
    )
    SELECT name, coalesce(r.comment, ''), list(c.column_name ORDER BY c.column_index)
    FROM relations r JOIN duckdb_columns() c
      ON (c.database_name, c.schema_name, c.table_name) = (r.database_name, r.schema_name, r.name)
    WHERE r.database_name = current_database() AND r.schema_name = 'main'
    GROUP BY ALL ORDER BY name"""


class ExportedRelation(NamedTuple):
    """A table or view, and the query of its exported rows."""

    name: str
    description: str
    query: str
    column_count: int


def export_warehouse(paths: HomePaths, output_path: Path, analyses: Sequence[str] = ()) -> None:
    """Write every table and view, or only the rows of `analyses`, and a list of contents.

    An `output_path` that ends in .xlsx gets one sheet per non-empty relation. Any other is a directory that gets
    one Parquet file per relation; empty ones too, so that no file of an earlier export stays outdated.

    Raises:
        SettingsError: An analysis has no fit, `output_path` is of another type, or the workbook would be too large.
    """
    is_workbook = output_path.suffix.lower() == ".xlsx"
    if not is_workbook and not output_path.is_dir() and (output_path.suffix or output_path.exists()):
        raise SettingsError(
            f"--output must be an .xlsx file or a directory, not {output_path}. For one table, use `sql --output`."
        )
    with open_for_queries(paths) as connection:
        relations = _list_relations(connection, analyses)
        (_export_workbook if is_workbook else _export_parquet_files)(connection, relations, output_path)


def _export_workbook(connection: Connection, relations: Sequence[ExportedRelation], path: Path) -> None:
    row_counts = {
        relation: row_count
        for relation in relations
        if (row_count := connection.execute(f"SELECT count(*) {relation.query}").fetchall()[0][0])
    }
    cell_count = sum(relation.column_count * row_count for relation, row_count in row_counts.items())
    if cell_count > MAX_WORKBOOK_CELLS:
        raise SettingsError(
            f"The workbook would have {cell_count:,} cells, and the limit is {MAX_WORKBOOK_CELLS:,}. "
            "Select an --analysis, or export to a directory of Parquet files."
        )
    queries = {CONTENTS_NAME: _build_contents_query(connection, row_counts)}
    queries |= {relation.name: relation.query for relation in row_counts}
    with (
        write_atomically(path) as temporary_path,
        track_progress("Writing rows", sum(row_counts.values())) as advance,
    ):
        sheets = ((name, connection.sql(query)) for name, query in queries.items())
        write_workbook(temporary_path, sheets, advance)


def _export_parquet_files(
    connection: Connection, relations: Sequence[ExportedRelation], directory: Path
) -> None:
    def write_file(name: str, query: str) -> int:
        with (
            connection.cursor() as cursor,
            write_atomically(directory / f"{quote(name, safe=' ')}.parquet") as path,
        ):
            return write_relation(cursor, cursor.sql(query), path, "parquet")

    directory.mkdir(parents=True, exist_ok=True)
    # Most relations are too small for DuckDB to parallelize.
    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        counts = executor.map(lambda relation: write_file(relation.name, relation.query), relations)
        row_counts = dict(zip(relations, counts, strict=True))
    write_file(CONTENTS_NAME, _build_contents_query(connection, row_counts))


def _list_relations(connection: Connection, analyses: Sequence[str]) -> list[ExportedRelation]:
    fitted_names = read_current_fits(connection)
    for name in analyses:
        if name not in fitted_names:
            raise SettingsError(f"{name!r} has no fit. Fitted analyses: {', '.join(fitted_names) or 'none'}.")
    condition = f" WHERE analysis IN ({', '.join(map(quote_literal, analyses))})" if analyses else ""
    return [
        ExportedRelation(name, description, f"FROM {quote_identifier(name)}{condition}", len(column_names))
        for name, description, column_names in connection.execute(RELATIONS_QUERY).fetchall()
        if not analyses or "analysis" in column_names
    ]


def _build_contents_query(connection: Connection, row_counts: Mapping[ExportedRelation, int]) -> str:
    is_synthetic = has_synthetic_data(connection)
    rows = ", ".join(
        f"({quote_literal(relation.name)}, {row_count}, {is_synthetic}, {quote_literal(relation.description)})"
        for relation, row_count in row_counts.items()
    )
    return f"FROM (VALUES {rows}) contents(name, row_count, is_synthetic, description)"
