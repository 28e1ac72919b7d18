"""Applies the reader's rules for files to a DataFrame: titles, dates, missing-value codes and summary rows."""

import numpy as np
lazy import pandas as pd

from eigenhouse.arrays import FloatArray
from eigenhouse.configs.analysis import Options
from eigenhouse.errors import InputError
from eigenhouse.tasks.preprocessing.columns import (
    ColumnsByType,
    has_date_dtype,
    select_unnamed,
)
from eigenhouse.tasks.preprocessing.dataset import to_text_array
from eigenhouse.tasks.readers.assignment import assign_columns
from eigenhouse.tasks.readers.inference.cells import format_cell
from eigenhouse.tasks.readers.inference.dates import DATE_COLUMN_NAME, is_compact_date
from eigenhouse.tasks.readers.inference.missing_codes import mask_codes, select_codes
from eigenhouse.tasks.readers.layout.summaries import MAX_SUMMARY_ROWS, find_data_rows
from eigenhouse.tasks.readers.layout.titles import merge_levels
from eigenhouse.tasks.readers.typed import infer_label_column

FRAME_LOCATION = "The table"


def flatten_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with one level of text as its column names. Raise `InputError` if two are equal."""
    if isinstance(frame.columns, pd.MultiIndex):
        keys = [[format_cell(part) for part in key] for key in frame.columns]
        # `reset_index` leaves the lower levels of its columns empty.
        full_keys = [key for key in keys if all(key)]
        titles = iter(merge_levels(list(zip(*full_keys, strict=True))))
        frame = frame.set_axis(
            [next(titles) if all(key) else " ".join(filter(None, key)) for key in keys], axis=1
        )
    elif not isinstance(frame.columns.dtype, pd.StringDtype) or frame.columns.hasnans:
        frame = frame.rename(columns=str)
    if not frame.columns.is_unique:
        raise InputError(
            f"Two columns are named {frame.columns[frame.columns.duplicated()][0]!r}. Rename one."
        )
    return frame


def locate_data_rows(frame: pd.DataFrame, columns: ColumnsByType) -> tuple[slice, list[str]]:
    """Return the rows between labelled summary rows, such as `pivot_table`'s margins, and the notes."""
    if not columns.text or frame.empty or frame.columns[0] not in columns.text:
        return slice(None), []

    # Taking the rows near both ends at once is faster than taking a few of them one by one.
    indices = np.arange(-MAX_SUMMARY_ROWS - 1, MAX_SUMMARY_ROWS + 1) % len(frame)
    edge_rows = dict(zip(indices.tolist(), frame.take(indices).to_numpy(object), strict=True))

    def get_row(row_index: int) -> list[str]:
        cells = edge_rows[row_index]
        return list(map(format_cell, np.where(pd.isna(cells), "", cells)))

    def read_numbers(column_index: int) -> FloatArray:
        column = frame.iloc[:, column_index]
        return (
            column.to_numpy(float, na_value=np.nan)
            if column.dtype.kind in "fiu"
            else np.full(len(frame), np.nan)
        )

    return find_data_rows(len(frame), get_row, read_numbers)


def convert_columns(
    frame: pd.DataFrame, columns: ColumnsByType, options: Options, index_column: str | None
) -> pd.DataFrame:
    """Return `frame` with dates as naive timestamps, labels as text and the codes of `na_values` as missing.

    Booleans and ordered categories keep their types. `index_column` holds the former index, if any.
    If no column changes, the result is `frame` itself.
    """
    if frame.empty:
        return frame
    converted: dict[str, pd.Series | FloatArray] = {}
    for name in columns.date:
        if isinstance(frame[name].dtype, pd.DatetimeTZDtype):
            converted[name] = frame[name].dt.tz_localize(None)
    # Dates that stayed text or numbers would leave the rows in the wrong order.
    for name in select_unnamed(columns.text, options.exclude):
        dtype = frame[name].dtype
        if isinstance(dtype, pd.PeriodDtype):
            converted[name] = frame[name].dt.to_timestamp()
        elif dtype.kind != "b" and not (isinstance(dtype, pd.CategoricalDtype) and dtype.ordered):
            converted[name] = _infer_labels(frame[name], options)
    first_name = frame.columns[0]
    for name in select_unnamed(columns.numeric, options.columns):
        if DATE_COLUMN_NAME.fullmatch(name) or (
            name == first_name and is_compact_date(format_cell(frame.iat[0, 0]))
        ):
            labels = _infer_labels(frame[name], options)
            if has_date_dtype(labels):
                converted[name] = labels
    if options.na_values:
        for name in select_unnamed(columns.numeric, [*converted, index_column or "", options.id or ""]):
            numbers = frame[name].to_numpy(float, na_value=np.nan)
            converted[name] = mask_codes(numbers, select_codes(options.na_values, name))
    return assign_columns(frame, converted)


def _infer_labels(column: pd.Series, options: Options) -> pd.Series:
    labels = infer_label_column(to_text_array(column), str(column.name), FRAME_LOCATION, options)
    return labels.set_axis(column.index)
