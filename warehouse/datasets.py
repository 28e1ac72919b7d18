"""Maintains `datasets`, which assigns each dataset to its source and its table, and removes datasets."""

import datetime as dt
from collections.abc import Sequence

from eigenhouse.errors import InputError
from eigenhouse.warehouse.connection import Connection
from eigenhouse.warehouse.schema import catalog
from eigenhouse.warehouse.schema.music import TRACK_DETAIL_TABLES
from eigenhouse.warehouse.schema.quoting import quote_identifier, quote_literal
from eigenhouse.warehouse.schema.relations import ColumnType, SourceTable
from eigenhouse.warehouse.schema.sources import TRACKS
lazy from eigenhouse.warehouse.quarantine import screen_dataset
lazy from eigenhouse.warehouse.staging import DatasetKind, StagedBatch
lazy from eigenhouse.warehouse.user_tables import read_user_table

DATASET_STATE_TABLES = ("datasets", "rejected_rows", "implausible_values", "accepted_values")


def list_datasets(connection: Connection, source_name: str, selection: Sequence[str] = ()) -> list[str]:
    """Return the source's datasets that have rows, limited to `selection` unless that is empty."""
    rows = connection.execute(
        f"SELECT dataset FROM datasets WHERE source = {quote_literal(source_name)} AND row_count > 0 ORDER BY 1"
    ).fetchall()
    return [dataset for (dataset,) in rows if not selection or dataset in selection]


def read_dataset_table(connection: Connection, source_name: str, dataset: str) -> SourceTable | None:
    """Return the table that holds the dataset's rows, if any. The source need not be configured."""
    [(name,)] = connection.execute(
        f"SELECT max(table_name) FROM datasets WHERE {build_state_filter(source_name, dataset)}"
    ).fetchall()
    table = name and (catalog.TABLES.get(name) or read_user_table(connection, name))
    return table if isinstance(table, SourceTable) else None


def require_own_dataset(connection: Connection, source_name: str, table: SourceTable, dataset: str) -> None:
    """Raise `InputError` if another source has a dataset of that name in `table`."""
    for (owner,) in connection.execute(f"""
        SELECT source FROM datasets
        WHERE table_name = {quote_literal(table.name)} AND dataset = {quote_literal(dataset)}
            AND source <> {quote_literal(source_name)}""").fetchall():
        raise InputError(
            f"The dataset {dataset!r} belongs to the source {owner}. Choose another --dataset or source name."
        )


def record_load(
    connection: Connection,
    source_name: str,
    dataset: str,
    batches: Sequence[StagedBatch],
    loaded_at: dt.datetime,
) -> None:
    """Insert or update the dataset's kind, load time and deadline."""
    condition = build_state_filter(source_name, dataset)
    stored_states = connection.execute(
        f"SELECT kind, stale_after::VARCHAR FROM datasets WHERE {condition}"
    ).fetchall()
    if not stored_states:
        connection.execute(
            "INSERT INTO datasets (source, dataset, row_count) VALUES (?, ?, 0)", [source_name, dataset]
        )
    states = [*stored_states, *((batch.kind, batch.stale_after) for batch in batches)]
    kind = max((kind for kind, _ in states), key=list(DatasetKind).index)
    if any(batch.resets_stale_after for batch in batches):
        states = states[len(stored_states) :]
    stale_after = max((time for _, time in states if time), default=None)
    connection.execute(
        f"UPDATE datasets SET kind = ?, loaded_at = ?, stale_after = ? WHERE {condition}",
        [kind, loaded_at, stale_after],
    )


def record_change(
    connection: Connection, source_name: str, table: SourceTable, dataset: str, run_id: str
) -> None:
    """Recount and screen a dataset whose rows or accepted values the run `run_id` has changed."""
    date_columns = (column.name for column in table.data_columns if column.type == ColumnType.DATE)
    date_column = table.date_column or next(date_columns, None)
    date = quote_identifier(date_column) if date_column else "NULL"
    connection.execute(f"""
        UPDATE datasets
        SET row_count = totals.row_count, first_date = totals.first_date, last_date = totals.last_date,
            table_name = {quote_literal(table.name)}, changed_by = {quote_literal(run_id)}
        FROM (
            SELECT count(*) AS row_count, min({date}) AS first_date, max({date}) AS last_date
            FROM {quote_identifier(table.name)} WHERE {table.build_dataset_filter([dataset])}
        ) AS totals
        WHERE {build_state_filter(source_name, dataset)}""")
    if table.series_kind:
        screen_dataset(connection, source_name, table, dataset)


def has_fetched_rows(connection: Connection, source_name: str, dataset: str) -> bool:
    """Return whether any row of the dataset was fetched rather than imported."""
    if not (table := read_dataset_table(connection, source_name, dataset)):
        return False
    condition = f"{table.build_dataset_filter([dataset])} AND {table.provenance_prefix}origin = 'fetched'"
    return bool(
        connection.execute(f"FROM {quote_identifier(table.name)} WHERE {condition} LIMIT 1").fetchall()
    )


def remove_dataset(connection: Connection, source_name: str, dataset: str) -> None:
    """Delete the dataset's rows and their records, and with a source's last dataset its checkpoints."""
    if table := read_dataset_table(connection, source_name, dataset):
        name = quote_identifier(table.name)
        is_built_in = table.name in catalog.TABLES
        rows_filter = table.build_dataset_filter([dataset])
        connection.execute(f"DELETE FROM {name} WHERE {rows_filter}" if is_built_in else f"DROP TABLE {name}")
        for detail_table in TRACK_DETAIL_TABLES if table is TRACKS else ():
            connection.execute(f"DELETE FROM {detail_table.name} WHERE {rows_filter}")
        connection.execute(f"""
            DELETE FROM corrections
            WHERE table_name = {quote_literal(table.name)} AND dataset = {quote_literal(dataset)}""")
    for table_name in DATASET_STATE_TABLES:
        connection.execute(f"DELETE FROM {table_name} WHERE {build_state_filter(source_name, dataset)}")
    if not list_datasets(connection, source_name):
        connection.execute(f"DELETE FROM source_checks WHERE source = {quote_literal(source_name)}")


def build_state_filter(source_name: str, dataset: str) -> str:
    """Return the condition that selects a dataset's rows of `DATASET_STATE_TABLES`."""
    return f"source = {quote_literal(source_name)} AND dataset = {quote_literal(dataset)}"
