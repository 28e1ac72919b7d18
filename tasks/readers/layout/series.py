"""Aligns series that each have their own date column, as Bloomberg exports them."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from eigenhouse.arrays import DateArray, IntArray
from eigenhouse.tasks.readers.inference.cells import clean_cells, flag_non_null
from eigenhouse.tasks.readers.inference.dates import DATE_COLUMN_NAME, is_date
from eigenhouse.tasks.readers.layout.rows import is_dated_row
from eigenhouse.tasks.readers.layout.titles import DATE_TITLE
from eigenhouse.tasks.readers.names import make_name_key
from eigenhouse.tasks.readers.raw_table import RawTable


def align_series(table: RawTable) -> RawTable:
    """Return `table` with one date column and each value on its own date, if each series has a date column.

    Raise `InputError` if a date of a series is invalid, repeated, or missing beside a value.
    """
    date_indices = _find_series_starts(table)
    if not date_indices:
        return table
    blocks = list(pairwise([*date_indices, len(table.header)]))
    dates_by_block = _parse_dates(table, date_indices)
    all_dates = np.unique(dates_by_block[~np.isnat(dates_by_block)])
    columns = {table.column_names[0]: pa.chunked_array([all_dates])}
    source_rows: dict[str, IntArray] = {}
    for (start, end), dates in zip(blocks, dates_by_block, strict=True):
        _validate_block(table, start, end, dates)
        rows = np.full(len(all_dates), -1)
        dated_rows = np.flatnonzero(~np.isnat(dates))
        rows[np.searchsorted(all_dates, dates[dated_rows])] = dated_rows
        for name in table.column_names[start + 1 : end]:
            columns[name] = table.data[name].take(pa.array(rows, mask=rows < 0))
            source_rows[name] = rows
    first_rows = np.maximum.reduce(list(source_rows.values()))
    value_indices = [index for index in range(len(table.header)) if index not in date_indices]
    aligned = table.take_columns(
        [0, *value_indices], [DATE_TITLE, *(table.header[index] for index in value_indices)]
    )
    new_names = dict(zip(columns, aligned.column_names, strict=True))
    return replace(
        aligned,
        data=pa.table(list(columns.values()), aligned.column_names),
        locate_row=lambda row_index: table.locate_row(int(first_rows[row_index])),
        column_locators={
            new_names[name]: lambda row_index, rows=rows: table.locate_row(int(rows[row_index]))
            for name, rows in source_rows.items()
        },
        stored_numbers={
            new_names[name]: np.where(rows < 0, np.nan, table.stored_numbers[name][rows])
            for name, rows in source_rows.items()
            if name in table.stored_numbers
        },
        notes=(*table.notes, f"Aligned {len(blocks)} series, each on its own date column."),
    )


def _find_series_starts(table: RawTable) -> list[int]:
    """Return the date columns if they differ in title only by a number or by the name of their series."""
    if not len(table) or len(table.header) < 4:
        return []
    if not is_dated_row(
        [table.get_column(table.column_names[0]).get_cell(0)]
    ) and not DATE_COLUMN_NAME.search(table.header[0]):
        return []
    stems = [re.sub(r"\d+$|^unnamed\d+", "", make_name_key(title)) for title in table.header]
    indices = [
        index
        for index, (stem, cell) in enumerate(zip(stems, table.get_row(0), strict=True))
        if is_date(cell) or DATE_COLUMN_NAME.fullmatch(stem)
    ]
    if (
        len(indices) < 2
        or indices[0]
        or any(end - start < 2 for start, end in pairwise([*indices, len(stems)]))
    ):
        return []
    titles = {
        make_name_key(table.header[index])
        .replace(make_name_key(table.header[index + 1]), "")
        .rstrip("0123456789")
        for index in indices
    }
    return indices if len({stems[index] for index in indices} - {""}) <= 1 or len(titles) == 1 else []


def _parse_dates(table: RawTable, date_indices: list[int]) -> DateArray:
    """Return the dates, shape (series, rows). One call parses all, so that they share one date order."""
    row_count = len(table)
    chunks = [chunk for index in date_indices for chunk in table.data[index].cast(pa.string()).chunks]
    column = replace(
        table.get_column(table.column_names[0]),
        values=pa.chunked_array(chunks),
        locate_row=lambda index: table.locate_row(index % row_count),
        stored_numbers=None,
    )
    dates, is_invalid = column.parse_dates()
    if is_invalid.any():
        raise column.build_error(int(is_invalid.argmax()), "is not a date. Correct or clear the cell")
    return dates.reshape(len(date_indices), row_count)


def _validate_block(table: RawTable, start: int, end: int, dates: DateArray) -> None:
    order = np.argsort(dates, kind="stable")
    if len(repeats := order[1:][np.diff(dates[order]) == np.timedelta64(0, "us")]):
        raise table.get_column(table.column_names[start]).build_error(
            repeats[0], "is repeated within its series. Remove the duplicate"
        )
    for name in table.column_names[start + 1 : end]:
        has_value = flag_non_null(clean_cells(table.data[name].cast(pa.string())))
        if (is_undated := has_value & np.isnat(dates)).any():
            raise table.get_column(name).build_error(int(is_undated.argmax()), "has no date. Add its date")
