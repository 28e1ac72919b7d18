"""Upserts staged batches into the source tables. Replaced and deleted values go to `corrections`."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import groupby

lazy import pyarrow as pa

from eigenhouse.warehouse.conflicts import require_consistent_files, require_consistent_series
from eigenhouse.warehouse.connection import Connection
from eigenhouse.warehouse.datasets import record_change, record_load, require_own_dataset
from eigenhouse.warehouse.schema import catalog
from eigenhouse.warehouse.schema.quoting import quote_identifier, quote_literal
from eigenhouse.warehouse.schema.relations import SourceTable, Table
from eigenhouse.warehouse.schema.sources import DATASET
from eigenhouse.warehouse.staging import MissingRows, RejectedRow, StagedBatch
from eigenhouse.warehouse.user_tables import prepare_user_table


class Origin(StrEnum):
    """The values of a source table's `origin` column."""

    FETCHED = "fetched"
    IMPORTED = "imported"


@dataclass(frozen=True)
class LoadContext:
    """The run whose batches are upserted. `loaded_at` is naive UTC."""

    run_id: str
    source_name: str
    origin: Origin
    # False for an import without --replace, which may neither change fetched rows nor conflict.
    can_replace: bool
    loaded_at: dt.datetime


@dataclass
class LoadResult:
    """Row counts and notes of one run. `conflicting` rows differ from fetched rows that the run may not replace."""

    read: int = 0
    added: int = 0
    changed: int = 0
    conflicting: int = 0
    rejected: int = 0
    notes: list[str] = field(default_factory=list)


def upsert_batches(
    connection: Connection, context: LoadContext, batches: Sequence[StagedBatch]
) -> LoadResult:
    """Upsert `batches`, and update `corrections`, `rejected_rows`, `datasets` and the quarantine.

    Raises `InputError` if the rows conflict with one another or with what is stored. The caller must then
    roll back.
    """
    result = LoadResult()
    for dataset in dict.fromkeys(batch.dataset for batch in batches):
        dataset_batches = [batch for batch in batches if batch.dataset == dataset]
        record_load(connection, context.source_name, dataset, dataset_batches, context.loaded_at)
        for table_name in dict.fromkeys(name for batch in dataset_batches for name in batch.tables):
            table_batches = [batch for batch in dataset_batches if table_name in batch.tables]
            _upsert_table(connection, context, table_name, table_batches, result)
        rejected_rows = [row for batch in dataset_batches for row in batch.rejected]
        result.rejected += len(rejected_rows)
        _insert_rejected_rows(connection, context, dataset, rejected_rows)
    return result


def _upsert_table(
    connection: Connection,
    context: LoadContext,
    name: str,
    batches: Sequence[StagedBatch],
    result: LoadResult,
) -> None:
    missing_rows = batches[-1].missing_rows
    if missing_rows == MissingRows.DELETE:  # the last batch is the whole table
        batches = batches[-1:]
    dataset, chunks = batches[0].dataset, [batch.tables[name] for batch in batches]
    if name in catalog.TABLES:
        table, chunk_groups = catalog.TABLES[name], [chunks]
    else:
        table, chunks = prepare_user_table(connection, name, batches[-1].key or (), chunks)
        if absent_names := [c.name for c in table.data_columns if c.name not in chunks[-1].column_names]:
            result.notes.append(
                f"Columns absent from the newest rows keep their values: {', '.join(absent_names)}."
            )
        # A null overwrites here, so chunks cannot be padded to the same columns.
        chunk_groups = [list(group) for _, group in groupby(chunks, lambda chunk: chunk.column_names)]
    if not isinstance(table, SourceTable):
        _create_incoming_table(connection, table, dataset, chunks)
        _replace_rows(connection, table)
        return
    require_own_dataset(connection, context.source_name, table, dataset)
    # Exports of one track may differ in its popularity, but its id cannot stand for another track.
    if not context.can_replace and (table.series_kind or _is_user_table(table)):
        file_names = [batch.file_name or f"file {number}" for number, batch in enumerate(batches, 1)]
        require_consistent_files(connection, table, chunks, file_names)
    written_count = result.added + result.changed
    for group in chunk_groups:
        value_names = _create_incoming_table(connection, table, dataset, group)
        if not context.can_replace and table.series_kind:
            require_consistent_series(connection, table, dataset)
        _merge_rows(connection, table, value_names, dataset, context, result)
    if missing_rows != MissingRows.KEEP and _is_user_table(table):
        _handle_missing_rows(connection, table, missing_rows, dataset, context, result)
    if result.added + result.changed > written_count:
        record_change(connection, context.source_name, table, dataset, context.run_id)


def _is_user_table(table: Table) -> bool:
    return table.name not in catalog.TABLES


def _build_key_condition(table: Table) -> str:
    return " AND ".join(f"stored.{name} = incoming.{name}" for name in map(quote_identifier, table.key))


def _create_incoming_table(
    connection: Connection, table: Table, dataset: str, chunks: Sequence[pa.Table]
) -> list[str]:
    """Create `eigenhouse_incoming` with the last values of each key, and return its other columns' names."""
    rows = pa.concat_tables(chunks, promote_options="default")
    value_names = [name for name in table.column_names if name in rows.column_names and name not in table.key]
    get_last = "arg_max_null" if _is_user_table(table) else "arg_max"
    expressions = [
        f"{quote_literal(dataset)} AS dataset"
        if name == DATASET.name and not _is_user_table(table)
        else quote_identifier(name)
        for name in table.key
    ]
    expressions += [
        f"{get_last}({c}, eigenhouse_position) AS {c}" for c in map(quote_identifier, value_names)
    ]
    connection.register("eigenhouse_rows", rows.append_column("eigenhouse_position", pa.arange(0, len(rows))))
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE eigenhouse_incoming AS
        SELECT {", ".join(expressions)} FROM eigenhouse_rows GROUP BY ALL""")
    connection.unregister("eigenhouse_rows")
    return value_names


def _replace_rows(connection: Connection, table: Table) -> None:
    connection.execute(
        f"DELETE FROM {table.name} stored USING eigenhouse_incoming incoming WHERE {_build_key_condition(table)}"
    )
    connection.execute(f"INSERT INTO {table.name} BY NAME FROM eigenhouse_incoming")


def _build_new_value(table: SourceTable, name: str) -> str:
    """In a built-in table, several batches each fill some columns, so a null leaves the stored value."""
    column = quote_identifier(name)
    return f"incoming.{column}" if _is_user_table(table) else f"coalesce(incoming.{column}, stored.{column})"


def _merge_rows(
    connection: Connection,
    table: SourceTable,
    value_names: Sequence[str],
    dataset: str,
    context: LoadContext,
    result: LoadResult,
) -> None:
    """Merge the columns `value_names` of `eigenhouse_incoming` into `table`, and add to `result`."""
    name, prefix, is_same_key = (
        quote_identifier(table.name),
        table.provenance_prefix,
        _build_key_condition(table),
    )
    new_values = {quote_identifier(column): _build_new_value(table, column) for column in value_names}
    is_different = " OR ".join(f"{v} IS DISTINCT FROM stored.{c}" for c, v in new_values.items()) or "false"
    stored_origin = f"stored.{prefix}origin"
    is_replaceable = "true" if context.can_replace else f"{stored_origin} = 'imported'"
    provenance = {
        f"{prefix}origin": quote_literal(context.origin),
        f"{prefix}run_id": quote_literal(context.run_id),
        f"{prefix}seen_at": f"TIMESTAMP '{context.loaded_at}'",
    }

    [(read_count, matched_count, changed_count, conflict_count, imported_count)] = connection.execute(f"""
        SELECT count(*),
               count({stored_origin}),
               count({stored_origin}) FILTER (({is_different}) AND {is_replaceable}),
               count({stored_origin}) FILTER (({is_different}) AND NOT {is_replaceable}),
               count(*) FILTER ({stored_origin} = 'imported')
        FROM eigenhouse_incoming incoming LEFT JOIN {name} stored ON {is_same_key}""").fetchall()
    if changed_count:
        is_changed = f"{is_same_key} AND ({is_different}) AND {is_replaceable}"
        _insert_corrections(connection, table, value_names, dataset, context, is_changed)
        assignments = ", ".join(f"{column} = {value}" for column, value in (new_values | provenance).items())
        connection.execute(
            f"UPDATE {name} stored SET {assignments} FROM eigenhouse_incoming incoming WHERE {is_changed}"
        )
    if imported_count and context.origin == Origin.FETCHED:
        connection.execute(f"""
            UPDATE {name} stored SET {prefix}origin = 'fetched'
            FROM eigenhouse_incoming incoming WHERE {is_same_key} AND {stored_origin} = 'imported'""")
    if read_count > matched_count:
        sort_keys = ", ".join(f"incoming.{quote_identifier(column)}" for column in table.key)
        connection.execute(f"""
            INSERT INTO {name} BY NAME
            SELECT incoming.*, {", ".join(f"{value} AS {column}" for column, value in provenance.items())}
            FROM eigenhouse_incoming incoming ANTI JOIN {name} stored ON {is_same_key}
            ORDER BY {sort_keys}""")
    result.read += read_count
    result.added += read_count - matched_count
    result.changed += changed_count
    result.conflicting += conflict_count


def _handle_missing_rows(
    connection: Connection,
    table: SourceTable,
    action: MissingRows,
    dataset: str,
    context: LoadContext,
    result: LoadResult,
) -> None:
    """Report or delete the stored rows that `eigenhouse_incoming` lacks. A deleted row counts as changed."""
    name, is_same_key = quote_identifier(table.name), _build_key_condition(table)
    value_names = [column.name for column in table.data_columns if column.name not in table.key]
    columns = [f"stored.{quote_identifier(column)}" for column in table.key]
    columns += [f"NULL::VARCHAR AS {quote_identifier(column)}" for column in value_names]
    [(row_count,)] = connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE eigenhouse_incoming AS
        SELECT {", ".join(columns)} FROM {name} stored ANTI JOIN eigenhouse_incoming incoming ON {is_same_key}
        """).fetchall()
    if not row_count:
        return
    if action == MissingRows.REPORT:
        result.notes.append(
            f"Stored rows that the source no longer has: {row_count:,}. They are kept unless `delete_missing` is set."
        )
        return
    if value_names:
        _insert_corrections(connection, table, value_names, dataset, context, is_same_key)
    connection.execute(f"DELETE FROM {name} stored USING eigenhouse_incoming incoming WHERE {is_same_key}")
    result.changed += row_count
    result.notes.append(f"Deleted rows that the source no longer has: {row_count:,}.")


def _insert_corrections(
    connection: Connection,
    table: SourceTable,
    value_names: Sequence[str],
    dataset: str,
    context: LoadContext,
    is_changed: str,
) -> None:
    """Record each non-null value that is about to be replaced in the rows that satisfy `is_changed`."""
    date = f"stored.{quote_identifier(table.date_column)}" if table.date_column else "NULL"
    item_names = [table.item_column] if table.item_column else table.key
    item = f"concat_ws(', ', {', '.join(f'stored.{quote_identifier(name)}' for name in item_names)})"
    # Each element is [column name, old value, new value].
    changes = ", ".join(
        f"[{quote_literal(name)}, stored.{quote_identifier(name)}::VARCHAR, {_build_new_value(table, name)}::VARCHAR]"
        for name in value_names
    )
    connection.execute(f"""
        INSERT INTO corrections
        WITH eigenhouse_changes AS (
            SELECT {date} AS date, {item} AS item, stored.{table.provenance_prefix}seen_at AS seen_at,
                   unnest([{changes}]) AS change
            FROM {quote_identifier(table.name)} stored, eigenhouse_incoming incoming WHERE {is_changed}
        )
        SELECT {quote_literal(table.name)}, {quote_literal(dataset)}, date, item, change[1], change[2], change[3],
               seen_at, TIMESTAMP '{context.loaded_at}', {quote_literal(context.run_id)}
        FROM eigenhouse_changes WHERE change[2] IS NOT NULL AND change[2] IS DISTINCT FROM change[3]""")


def _insert_rejected_rows(
    connection: Connection, context: LoadContext, dataset: str, rejected_rows: Sequence[RejectedRow]
) -> None:
    """Insert the rows that `rejected_rows` does not list yet."""
    if not rejected_rows:
        return
    columns = [list(column) for column in zip(*rejected_rows, strict=True)]
    connection.register("eigenhouse_rows", pa.table(columns, names=list(RejectedRow._fields)))
    connection.execute(
        """INSERT INTO rejected_rows SELECT $run_id, * FROM (
               SELECT $source, $dataset, location, content, reason FROM eigenhouse_rows
               EXCEPT SELECT source, dataset, location, content, reason FROM rejected_rows)""",
        {"run_id": context.run_id, "source": context.source_name, "dataset": dataset},
    )
    connection.unregister("eigenhouse_rows")
