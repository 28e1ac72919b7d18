"""Stores, reads and removes fits."""

import datetime as dt
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
lazy import pyarrow as pa

from eigenhouse.clock import get_utc_now
from eigenhouse.errors import WarehouseError
from eigenhouse.warehouse.connection import Connection, fetch_rows, read_metadata, write_metadata
from eigenhouse.warehouse.schema import catalog
from eigenhouse.warehouse.schema.fits import ANALYSIS, FIT_ID, FITS
from eigenhouse.warehouse.schema.history import declare_history_table
from eigenhouse.warehouse.schema.pca import COMPONENT
from eigenhouse.warehouse.schema.quoting import quote_identifier, quote_literal
from eigenhouse.warehouse.schema.relations import Lifecycle, Table
lazy from eigenhouse.warehouse.migrations import create_relation

# A dataclass evaluates its annotations. These aliases defer the import.
type ArrowTable = pa.Table
type ArrowArray = pa.Array

ROW_GROUP_SIZE = 122_880
MAX_CACHED_ROWS = 4 * ROW_GROUP_SIZE
THREAD_WORKING_BYTES = 24 << 20
# DuckDB inserts on one thread unless the memory limit has this much for each column of the table.
PARALLEL_BYTES_PER_COLUMN = 17 << 20
EXTENSION_TABLES_KEY = "extension_tables"
# Only the blocks that have the tag BASE_TABLE can be evicted without being written to a temporary file.
MEMORY_QUERY = """
    SELECT
        (SELECT path IS NOT NULL FROM duckdb_databases() WHERE database_name = current_database()),
        parse_formatted_bytes(current_setting('memory_limit')),
        current_setting('threads'),
        (SELECT sum(memory_usage_bytes) FROM duckdb_memory() WHERE tag != 'BASE_TABLE')"""


class FitRecord(msgspec.Struct, frozen=True, kw_only=True):
    """A row of `fits`, whose declaration in `schema.fits` describes each field.

    `replace_fits` assigns `analysis`, `fit_id`, `run_id`, `fitted_at` and `is_current`.
    """

    analysis: str = ""
    fit_id: int = 0
    run_id: str = ""
    input_run_id: str | None = None
    fitted_at: dt.datetime | None = None
    is_current: bool = False
    is_adhoc: bool | None = None
    source: str | None = None
    settings: str = ""
    fingerprint: str = ""
    first_observation: str | None = None
    last_observation: str | None = None
    is_dated: bool = False
    rows_used: int = 0
    rows_dropped: int = 0
    rows_excluded: int = 0
    values_missing: int = 0
    values_capped: int = 0
    variables: int = 0
    unit: str | None = None
    is_scaled: bool = False
    is_curve: bool = False
    components: int = 0
    components_rule: str | None = None
    factors: int | None = None
    factors_rule: str | None = None
    clusters: int | None = None
    clusters_rule: str | None = None
    notes: str | None = None


@dataclass(frozen=True)
class FitResult:
    """One fit: its row of `fits`, and its rows of each result table without `analysis` and `fit_id`."""

    record: FitRecord
    tables: Mapping[str, ArrowTable]
    # The `as_of` dates of the stored rolling windows that this fit rewrites or drops; None means all.
    outdated_windows: ArrowArray | None = None
    # The tables that the fit's models declare.
    declarations: Sequence[Table] = ()

    @property
    def extension_tables(self) -> list[Table]:
        """The declared tables that this fit fills and the catalog does not contain."""
        return [t for t in self.declarations if t.name in self.tables and t.name not in catalog.TABLES]


class NewFit(NamedTuple):
    """A fit to store under the name `analysis`, and the run that produced it."""

    analysis: str
    run_id: str
    result: FitResult


def read_current_fits(connection: Connection) -> dict[str, FitRecord]:
    """Return each analysis's current fit, ordered by name."""
    rows = fetch_rows(connection, "FROM fits WHERE is_current ORDER BY analysis")
    return {row["analysis"]: FitRecord(**{name: row[name] for name in FITS.column_names}) for row in rows}


def read_extension_tables(connection: Connection) -> list[Table]:
    """Return the result tables outside the catalog that `replace_fits` has created, in creation order."""
    encoded_tables = read_metadata(connection).get(EXTENSION_TABLES_KEY)
    if not encoded_tables:
        return []
    # The comment tells an extension table from a user's table that was created after it was dropped.
    existing_tables = connection.execute("""
        SELECT table_name, comment FROM duckdb_tables()
        WHERE database_name = current_database() AND schema_name = 'main'""").fetchall()
    tables = msgspec.json.decode(encoded_tables, type=list[Table])
    return [table for table in tables if (table.name, table.description) in existing_tables]


def replace_fits(connection: Connection, fits: Sequence[NewFit]) -> None:
    """Store `fits` as the current fits of their analyses, creating any missing extension table.

    Each table gets one INSERT for all the fits, because a statement costs more than a day's rows do. Raises
    `WarehouseError` if an extension table is invalid or a user's object has its name.
    """
    extension_tables = _create_extension_tables(
        connection, [table for fit in fits for table in fit.result.extension_tables]
    )
    tables = [*catalog.TABLES.values(), *extension_tables]
    [(last_fit_id, stored_analyses)] = connection.execute(
        "SELECT coalesce(max(fit_id), 0), coalesce(list(DISTINCT analysis), []) FROM fits"
    ).fetchall()
    outdated_windows = {f.analysis: f.result.outdated_windows for f in fits if f.analysis in stored_analyses}
    _clear_tables(connection, tables, outdated_windows)
    filled_names = _insert_fits(connection, dict(enumerate(fits, last_fit_id + 1)), tables)
    for table in tables:
        if table.has_history and table.name in filled_names:
            _append_history(connection, table, last_fit_id)


def clear_current_fits(connection: Connection, outdated_windows: Mapping[str, ArrowArray | None]) -> None:
    """Delete the current results of the analyses in `outdated_windows`, and keep their history.

    Each value holds the `as_of` dates of the rolling windows to delete; None means all.
    """
    _clear_tables(connection, _list_tables(connection), outdated_windows)


def remove_analysis(connection: Connection, analysis: str) -> None:
    """Delete every row of `analysis`, including its history."""
    connection.execute(f"DELETE FROM fit_checks WHERE subject = {quote_literal(analysis)}")
    for table in _list_tables(connection):
        if ANALYSIS.name in table.column_names:
            connection.execute(
                f"DELETE FROM {quote_identifier(table.name)} WHERE analysis = {quote_literal(analysis)}"
            )


def _list_tables(connection: Connection) -> list[Table]:
    return [*catalog.TABLES.values(), *read_extension_tables(connection)]


def _create_extension_tables(connection: Connection, declarations: Iterable[Table]) -> list[Table]:
    """Create and register the missing tables of `declarations`, and return all extension tables."""
    tables = {table.name: table for table in read_extension_tables(connection)}
    stored_count = len(tables)
    for declaration in declarations:
        if not {ANALYSIS.name, FIT_ID.name} <= set(declaration.column_names):
            raise WarehouseError(
                f"The result table `{declaration.name}` must declare `analysis` and `fit_id`."
            )
        history_tables = [declare_history_table(declaration)] if declaration.has_history else []
        for table in (declaration, *history_tables):
            if table.name not in tables:
                create_relation(connection, table)
                tables[table.name] = table
            elif tables[table.name].column_types != table.column_types:
                raise WarehouseError(
                    f"The stored table `{table.name}` does not have the columns that its model declares. "
                    "Drop or rename the stored table."
                )
    if len(tables) > stored_count:
        write_metadata(connection, EXTENSION_TABLES_KEY, msgspec.json.encode(list(tables.values())).decode())
    return list(tables.values())


def _clear_tables(
    connection: Connection, tables: Sequence[Table], outdated_windows: Mapping[str, ArrowArray | None]
) -> None:
    def build_deletes(lifecycle: Lifecycle, condition: str) -> list[str]:
        return [
            f"DELETE FROM {quote_identifier(t.name)} WHERE {condition}"
            for t in tables
            if t.lifecycle == lifecycle
        ]

    if not outdated_windows:
        return
    condition = f"analysis IN ({', '.join(map(quote_literal, outdated_windows))})"
    update = f"UPDATE fits SET is_current = false WHERE {condition} AND is_current"
    connection.execute(";".join([update, *build_deletes(Lifecycle.CURRENT, condition)]))
    for analysis, dates in outdated_windows.items():
        condition = f"analysis = {quote_literal(analysis)}"
        if dates is not None:
            if not len(dates):
                continue
            connection.register("eigenhouse_rows", pa.table({"date": dates}))
            condition += " AND as_of IN (SELECT date FROM eigenhouse_rows)"
        connection.execute(";".join(build_deletes(Lifecycle.ROLLING, condition)))


def _insert_fits(
    connection: Connection, fits_by_id: Mapping[int, NewFit], tables: Sequence[Table]
) -> set[str]:
    """Insert the rows of each fit, and return the names of the tables that were written."""
    chunks_by_table: dict[str, list[pa.Table]] = {}
    for fit_id, fit in fits_by_id.items():
        record = msgspec.structs.replace(
            fit.result.record, run_id=fit.run_id, fitted_at=get_utc_now(), is_current=True
        )
        fit_row = pa.Table.from_pylist([msgspec.structs.asdict(record)]).drop_columns(
            [ANALYSIS.name, FIT_ID.name]
        )
        for table_name, rows in {FITS.name: fit_row, **fit.result.tables}.items():
            fit_ids = pa.repeat(pa.scalar(fit_id, pa.int32()), len(rows))
            chunks_by_table.setdefault(table_name, []).append(rows.append_column(FIT_ID.name, fit_ids))
    cases = " ".join(
        f"WHEN {fit_id} THEN {quote_literal(fit.analysis)}" for fit_id, fit in fits_by_id.items()
    )
    column_counts = {table.name: len(table.columns) for table in tables}
    for table_name, chunks in chunks_by_table.items():
        # DuckDB writes batches of one row group each in parallel.
        rows = pa.concat_tables(chunks, promote_options="permissive")
        connection.register(
            "eigenhouse_rows", pa.Table.from_batches(rows.to_batches(ROW_GROUP_SIZE), rows.schema)
        )
        with _limit_block_cache(connection, rows, column_counts[table_name]):
            connection.execute(f"""
                INSERT INTO {quote_identifier(table_name)} BY NAME
                SELECT CASE fit_id {cases} END AS analysis, * FROM eigenhouse_rows""")
    connection.unregister("eigenhouse_rows")
    return set(chunks_by_table)


@contextmanager
def _limit_block_cache(connection: Connection, rows: ArrowTable, column_count: int) -> Generator[None]:
    """Lower DuckDB's memory limit while it inserts `rows`; otherwise it caches every block that it has written."""
    if len(rows) <= MAX_CACHED_ROWS:
        yield
        return
    with connection.cursor() as cursor:  # usable even if the insert aborts the transaction
        [(is_file, original_bytes, thread_count, pending_bytes)] = cursor.execute(MEMORY_QUERY).fetchall()
        row_group_bytes = rows.nbytes * ROW_GROUP_SIZE // len(rows)
        limit_bytes = pending_bytes + max(
            thread_count * (row_group_bytes + THREAD_WORKING_BYTES),
            column_count * PARALLEL_BYTES_PER_COLUMN,
        )
        if is_file and limit_bytes < original_bytes:
            cursor.execute(f"SET memory_limit = '{limit_bytes}B'")
        try:
            yield
        finally:
            cursor.execute(f"SET memory_limit = '{original_bytes}B'")


def _append_history(connection: Connection, table: Table, last_fit_id: int) -> None:
    """Copy the rows of the fits after `last_fit_id` to the history table, for retained components only."""
    condition = f"fit_id > {last_fit_id}"
    if COMPONENT in table.columns:
        condition += " AND component <= (SELECT components FROM fits WHERE fit_id = current_rows.fit_id)"
    connection.execute(f"""
        INSERT INTO {quote_identifier(declare_history_table(table).name)}
        FROM {quote_identifier(table.name)} current_rows WHERE {condition}""")
