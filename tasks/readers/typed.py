"""Tables whose columns already have types: Parquet, R data, DataFrames and query results.

They need no header, footer or delimiter detection.
"""

import pyarrow as pa
import pyarrow.compute as pc
lazy import pandas as pd

from eigenhouse.configs.reading import ReadOptions
from eigenhouse.tasks.readers.inference.columns import infer_column
from eigenhouse.tasks.readers.inference.raw_column import RawColumn, format_row_number
from eigenhouse.tasks.readers.layout.summaries import drop_summary_rows
from eigenhouse.tasks.readers.limits import check_decompressed_size
from eigenhouse.tasks.readers.names import ROW_NAME_TITLE, make_unique_names
from eigenhouse.tasks.readers.raw_table import RawTable


def build_typed_table(table: pa.Table, location: str, options: ReadOptions) -> RawTable:
    """Normalise the types and names of `table`, move row names to the front and drop summary rows.

    Raise `InputError` if its dictionary columns decode to more than the size limit.
    """
    decoded_bytes = sum(_measure_decoded_bytes(chunk) for column in table.columns for chunk in column.chunks)
    check_decompressed_size(decoded_bytes, decoded_bytes, location)
    titles = table.column_names
    order = sorted(range(len(titles)), key=lambda index: not ROW_NAME_TITLE.fullmatch(titles[index]))
    header = [titles[index] for index in order]
    columns = [_normalize_type(table.column(index)) for index in order]
    data = pa.table(columns, make_unique_names(header))
    return drop_summary_rows(RawTable(location, options, header, data, format_row_number))


def infer_label_column(texts: pa.Array, name: str, location: str, options: ReadOptions) -> pd.Series:
    """Convert a non-empty text column of a DataFrame or query result to dates or trimmed text.

    The rules are those of a file's id column. The result has a `RangeIndex`. Raise `InputError`,
    naming `location`, `name` and the row, for an invalid or ambiguous date.
    """
    (column_name,) = make_unique_names([name])
    column = RawColumn(column_name, pa.chunked_array([texts]).cast(pa.string()), location, options)
    return pd.Series(infer_column(column, is_label=True, is_first=True), name=column_name)


def _measure_decoded_bytes(chunk: pa.Array) -> int:
    if not pa.types.is_dictionary(chunk.type) or pa.types.is_primitive(chunk.type.value_type):
        return 0
    return pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices), min_count=0).as_py()


def _normalize_type(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast `column` to integers, float64, timestamps or strings."""
    data_type = column.type
    if pa.types.is_dictionary(data_type):
        return _normalize_type(column.cast(data_type.value_type))
    if pa.types.is_integer(data_type):
        return column
    if pa.types.is_floating(data_type) or pa.types.is_null(data_type):
        return column.cast(pa.float64())
    if pa.types.is_decimal(data_type):  # via text, because the direct cast can miss the nearest double
        return column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_date(data_type) or pa.types.is_timestamp(data_type):
        return column.cast(pa.timestamp("us", getattr(data_type, "tz", None)), safe=False)
    if pa.types.is_boolean(data_type):
        return pc.ascii_upper(column.cast(pa.string()))
    if (
        pa.types.is_string(data_type)
        or pa.types.is_large_string(data_type)
        or pa.types.is_string_view(data_type)
    ):
        return column.cast(pa.string())
    return pa.chunked_array(
        [[None if cell is None else str(cell) for cell in column.to_pylist()]], pa.string()
    )
