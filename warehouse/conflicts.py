"""Refuses an import that would silently replace one series with another."""

from collections.abc import Sequence

lazy import pyarrow as pa

from eigenhouse.errors import InputError
from eigenhouse.warehouse.connection import Connection
from eigenhouse.warehouse.schema.quoting import quote_identifier
from eigenhouse.warehouse.schema.relations import SourceTable

# Fewer differing values are corrections, unless they are most of the stored series.
MIN_CONTRADICTIONS = 10
CONFLICT_HINT = (
    "Nothing was stored. Give a different series its own --ticker or --dataset, or pass --replace to store "
    "the last value."
)


def require_consistent_files(
    connection: Connection, table: SourceTable, chunks: Sequence[pa.Table], file_names: Sequence[str]
) -> None:
    """Raise `InputError` if two rows of `chunks`, one per file, have the same key and different values."""
    rows = pa.concat_tables(
        [
            chunk.append_column("eigenhouse_file", pa.repeat(index, len(chunk)))
            for index, chunk in enumerate(chunks)
        ],
        promote_options="default",
    )
    names = (
        [table.value_column] if table.value_column else [n for n in rows.column_names if n not in table.key]
    )
    columns = [quote_identifier(name) for name in names if name != "eigenhouse_file"]
    key = ", ".join(quote_identifier(name) for name in table.key if name in rows.column_names)
    is_conflict = " OR ".join(f"min({column}) <> max({column})" for column in columns) or "false"
    connection.register("eigenhouse_rows", rows)
    conflicts = connection.execute(f"""
        SELECT concat_ws(' ', {key}), list(DISTINCT eigenhouse_file), count(*) OVER ()
        FROM eigenhouse_rows GROUP BY {key} HAVING {is_conflict} ORDER BY {key} LIMIT 1""").fetchall()
    connection.unregister("eigenhouse_rows")
    for first_key, file_indices, conflict_count in conflicts:
        files = " and ".join(file_names[index] for index in sorted(file_indices))
        raise InputError(
            f"{conflict_count:,} rows have conflicting values in this import, the first {first_key} in {files}. "
            f"{CONFLICT_HINT}"
        )


def require_consistent_series(connection: Connection, table: SourceTable, dataset: str) -> None:
    """Raise `InputError` if `eigenhouse_incoming` contradicts most of the days it shares with a stored series."""
    item, value = table.item_column, table.value_column
    contradictions = connection.execute(f"""
        SELECT {item}, count_if(incoming.{value} <> stored.{value}) AS differing, count(incoming.{value}) AS shared
        FROM (FROM {table.name} WHERE {table.build_dataset_filter([dataset])}) AS stored
        LEFT JOIN eigenhouse_incoming AS incoming USING ({item}, {table.date_column})
        GROUP BY {item}
        HAVING 2 * differing > shared
            AND (differing >= {MIN_CONTRADICTIONS} OR (differing > 1 AND 2 * differing > count(*)))
        ORDER BY {item} LIMIT 1""").fetchall()
    for item_name, differing_count, shared_count in contradictions:
        raise InputError(
            f"The import contradicts {differing_count:,} of the {shared_count:,} stored values of {item_name} "
            f"in {dataset} that it covers. {CONFLICT_HINT}"
        )
