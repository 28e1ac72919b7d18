"""Creates and extends the tables of `table` sources. Their columns come from the rows that are loaded."""

from collections.abc import Sequence

lazy import pyarrow as pa

from eigenhouse.errors import InputError, WarehouseError
from eigenhouse.warehouse.connection import Connection
from eigenhouse.warehouse.migrations import create_relation
from eigenhouse.warehouse.schema.quoting import quote_identifier, quote_literal
from eigenhouse.warehouse.schema.relations import ColumnType, SourceTable
from eigenhouse.warehouse.schema.user_tables import KEY_DESCRIPTION, PROVENANCE_PREFIX, declare_user_table
from eigenhouse.warehouse.staging import get_arrow_type

# A file's values can look narrower than their column is, such as whole numbers in a column of prices.
WIDER_TYPES = {ColumnType.BIGINT: ColumnType.DOUBLE, ColumnType.DATE: ColumnType.TIMESTAMP}


def read_user_table(connection: Connection, name: str) -> SourceTable | None:
    """Return the stored table of the source `name`, or None. Its comment tells it from a user's own table."""
    columns = connection.execute(f"""
        SELECT column_name, data_type, columns.comment
        FROM duckdb_columns() AS columns JOIN duckdb_tables() AS tables USING (database_name, table_oid)
        WHERE database_name = current_database() AND tables.schema_name = 'main'
            AND tables.table_name = {quote_literal(name)}
            AND tables.comment = {quote_literal(declare_user_table(name, ()).description)}
            AND NOT starts_with(column_name, '{PROVENANCE_PREFIX}')
        ORDER BY column_index""").fetchall()
    if not columns:
        return None
    key = [column_name for column_name, _, comment in columns if comment == KEY_DESCRIPTION]
    return declare_user_table(name, key, {column_name: data_type for column_name, data_type, _ in columns})


def prepare_user_table(
    connection: Connection, name: str, key: Sequence[str], chunks: Sequence[pa.Table]
) -> tuple[SourceTable, list[pa.Table]]:
    """Create or extend the table `name` to hold `chunks`. Return it, and `chunks` with its names and types.

    Raises `InputError` if the key or a column's type has changed, or another object has the name.
    """
    stored_table = read_user_table(connection, name)
    column_types = {c.name: c.type for c in stored_table.data_columns} if stored_table else {}
    # DuckDB's column names are case-insensitive, so the first spelling stays.
    spellings = {column_name.lower(): column_name for column_name in column_types}
    chunks = [
        chunk.rename_columns([spellings.setdefault(c.lower(), c) for c in chunk.column_names])
        for chunk in chunks
    ]
    key = [spellings[column_name.lower()] for column_name in key]
    if stored_table and set(key) != set(stored_table.key):
        raise InputError(
            f"`key` of {name} changed from {list(stored_table.key)} to {key}. Restore it, or run "
            f"`eigenhouse remove {name}` and load the source again."
        )
    for chunk in chunks:
        for field in chunk.schema:
            if field.type != pa.null():
                column_types[field.name] = _merge_types(name, field, column_types.get(field.name))
    table = declare_user_table(name, key, column_types)
    if not stored_table or table.columns != stored_table.columns:
        _create_table(connection, table, is_stored=stored_table is not None)
    return table, [_cast_chunk(chunk, table) for chunk in chunks]


def _merge_types(table_name: str, field: pa.Field, stored_type: ColumnType | None) -> ColumnType:
    new_type = next(t for t in ColumnType if get_arrow_type(t) == field.type)
    if stored_type is None or new_type in (stored_type, WIDER_TYPES.get(stored_type)):
        return new_type
    if WIDER_TYPES.get(new_type) == stored_type:
        return stored_type
    raise InputError(
        f"The column {field.name!r} of {table_name} changed its type from {stored_type} to {new_type}. "
        f"Correct the source, or run `eigenhouse remove {table_name}` and load it again."
    )


def _create_table(connection: Connection, table: SourceTable, *, is_stored: bool) -> None:
    """Copy instead of ALTER TABLE, which DuckDB cannot commit after a write in the same transaction."""
    name = quote_identifier(table.name)
    if is_stored:
        connection.execute(f"CREATE TEMP TABLE eigenhouse_stored AS FROM {name}; DROP TABLE {name}")
    try:
        create_relation(connection, table)
    except WarehouseError:
        raise InputError(
            f"The source {table.name} needs a table of that name, which another object in the warehouse has. "
            "Rename the source."
        ) from None
    if is_stored:
        connection.execute(f"INSERT INTO {name} BY NAME FROM eigenhouse_stored; DROP TABLE eigenhouse_stored")


def _cast_chunk(chunk: pa.Table, table: SourceTable) -> pa.Table:
    """A column that has only ever been null has no type yet, and is left out."""
    column_types = table.column_types
    names = [name for name in column_types if name in chunk.column_names]
    try:
        return chunk.select(names).cast(
            pa.schema({name: get_arrow_type(column_types[name]) for name in names})
        )
    except pa.ArrowException as error:
        raise InputError(f"A value does not fit its column of {table.name}: {error}") from None
