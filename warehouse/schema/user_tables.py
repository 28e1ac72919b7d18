"""Declares the table of a `table` source, whose data columns come from the rows that it loads."""

from collections.abc import Mapping, Sequence

from eigenhouse.warehouse.schema.quoting import quote_identifier
from eigenhouse.warehouse.schema.relations import Column, ColumnType, SourceTable
from eigenhouse.warehouse.schema.sources import PROVENANCE_COLUMNS

# Keeps names such as `origin` available to the user's data.
PROVENANCE_PREFIX = "eigenhouse_"
# This comment and the table's identify the key and the owner in stored files, so neither may change.
KEY_DESCRIPTION = "Key column of the source."
USER_PROVENANCE_COLUMNS = tuple(c._replace(name=PROVENANCE_PREFIX + c.name) for c in PROVENANCE_COLUMNS)


def declare_user_table(
    name: str, key: Sequence[str], column_types: Mapping[str, ColumnType] = frozendict()
) -> SourceTable:
    """Return the table of the source `name`, with the data columns `column_types` if they are known."""
    data_columns = (
        Column(column_name, column_type, KEY_DESCRIPTION if column_name in key else "Column of the source.")
        for column_name, column_type in column_types.items()
    )
    return SourceTable(
        name,
        f"One row per key of the source `{name}`. eigenhouse creates and updates this table.",
        (*data_columns, *USER_PROVENANCE_COLUMNS),
        key=tuple(key),
        item_column=None,
        date_column=next((c for c in key if column_types.get(c) == ColumnType.DATE), None),
        dataset_column=None,
        provenance_prefix=PROVENANCE_PREFIX,
    )


def build_user_table_query(table: SourceTable) -> str:
    """Return a query for the key and data columns of a stored user table, ordered by key."""
    excluded_columns = ", ".join(column.name for column in USER_PROVENANCE_COLUMNS)
    sort_keys = ", ".join(map(quote_identifier, table.key)) or "ALL"
    return f"SELECT * EXCLUDE ({excluded_columns}) FROM {quote_identifier(table.name)} ORDER BY {sort_keys}"
