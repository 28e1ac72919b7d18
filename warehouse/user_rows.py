"""Types and validates the rows of a `table` source before they are staged."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from eigenhouse.errors import InputError
from eigenhouse.warehouse.schema import catalog
from eigenhouse.warehouse.schema.user_tables import PROVENANCE_PREFIX


def convert_user_rows(table_name: str, key: Sequence[str], frame: pd.DataFrame) -> pa.Table:
    """Return `frame` in the types that a user table stores. A column without a value has the null type.

    Raises `InputError` if a name is reserved or repeated, or if `key` does not identify every row.
    """
    names = [str(name) for name in frame.columns]
    _validate_names(table_name, key, names)
    rows = pa.table([_convert_column(column) for _, column in frame.items()], names=names)
    for name in key:
        if null_count := rows[name].null_count:
            raise InputError(f"The key column {name!r} of {table_name} is empty in {null_count:,} rows.")
    if rows.select(key).group_by(key).aggregate([]).num_rows < len(rows):
        distinct_keys = rows.to_pandas().drop_duplicates()[list(key)]
        if len(repeated_keys := distinct_keys[distinct_keys.duplicated()]):
            raise InputError(
                f"`key` of {table_name} is not unique: {', '.join(map(str, repeated_keys.iloc[0]))} identifies "
                "rows that differ. Add a column to `key`."
            )
    return rows


def _validate_names(table_name: str, key: Sequence[str], names: Sequence[str]) -> None:
    if table_name.lower() in catalog.RELATION_NAMES:
        raise InputError(f"The source {table_name} has the name of a built-in table. Rename the source.")
    if not key:
        raise InputError(f"The source {table_name} needs a `key`: the columns that identify a row.")
    if missing_names := [name for name in key if name not in names]:
        raise InputError(
            f"The key column {missing_names[0]!r} of {table_name} is missing. Columns: {', '.join(names)}."
        )
    for name, count in Counter(name.lower() for name in names).items():
        if count > 1 or not name or name.startswith(PROVENANCE_PREFIX):
            raise InputError(
                f"The column name {name!r} of {table_name} is empty, repeated or starts with "
                f"{PROVENANCE_PREFIX!r}. Rename the column."
            )


def _convert_column(column: pd.Series) -> pa.Array:
    if column.isna().all():
        return pa.nulls(len(column))
    try:
        values = pa.array(column, from_pandas=True)
        if pa.types.is_dictionary(values.type):
            values = values.cast(values.type.value_type)
        if pa.types.is_boolean(values.type):
            return values
        if pa.types.is_integer(values.type):
            return values.cast(pa.int64())
        if pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
            return values.cast(pa.float64())
        if pa.types.is_date(values.type) or pa.types.is_timestamp(values.type):
            timestamps = values.cast(pa.timestamp("us"), safe=False)
            dates = timestamps.cast(pa.date32())
            return dates if pc.all(pc.equal(dates.cast(timestamps.type), timestamps)).as_py() else timestamps
    except pa.ArrowException, OverflowError:
        pass  # mixed or unsupported values are stored as text
    return pa.array(column.astype("str"), from_pandas=True).cast(pa.string())
