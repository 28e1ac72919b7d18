"""Reduces the rows below a header to the data: no empty rows, units, repeated headers, summaries or notes."""

import logging

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigenhouse.arrays import BoolArray
from eigenhouse.tasks.readers.inference.cells import flag_non_null, is_text, to_mask
from eigenhouse.tasks.readers.inference.dates import is_date
from eigenhouse.tasks.readers.layout.rows import (
    Row,
    has_note_prefix,
    is_note,
    is_number,
    is_text_row,
    is_unit,
)
from eigenhouse.tasks.readers.layout.summaries import drop_summary_rows
from eigenhouse.tasks.readers.raw_table import RawTable

logger = logging.getLogger(__name__)

MAX_FOOTER_ROWS = 30


def trim_table(table: RawTable) -> tuple[RawTable, int]:
    """Drop empty rows, empty unnamed columns, a unit row, repeated headers, footers and summary rows.

    Return the trimmed table and the index in `table` after the last data row (0 if there is none).
    """
    table = _drop_empty_columns(table)
    is_skipped = flag_empty_rows(table.data) | _flag_repeated_headers(table)
    indices = np.flatnonzero(~is_skipped) if is_skipped.any() else range(len(table))
    start, end = 0, len(indices)
    if end > 1 and _is_unit_row(table.get_row(indices[0]), table.get_row(indices[1])):
        logger.info("%s: skipped the row of units below the header", table.location)
        start = 1
    while end - start > 1 and len(indices) - end < MAX_FOOTER_ROWS:
        last_row = table.get_row(indices[end - 1])
        if not _is_footer(last_row, table.get_row(indices[start])):
            break
        log_skipped_footer(table.location, last_row)
        end -= 1
    trimmed = table if end - start == len(table) else table.take_rows(np.asarray(indices[start:end], int))
    return drop_summary_rows(trimmed), int(indices[end - 1]) + 1 if end else 0


def log_skipped_footer(location: str, row: Row) -> None:
    """Log the first non-empty cell of the footer `row`."""
    logger.info("%s: skipped the footer %r", location, next(filter(None, row))[:60])


def flag_empty_rows(data: pa.Table) -> BoolArray:
    """Return the mask of rows in which every cell is null or whitespace."""
    columns = data.columns
    if not all(column.null_count or is_text(column) for column in columns):
        return np.zeros(data.num_rows, bool)
    is_empty = np.ones(data.num_rows, bool)
    for column in sorted(columns, key=is_text):  # numeric columns are cheaper to test
        is_empty &= _flag_empty_cells(column)
        if not is_empty.any():
            break
    return is_empty


def _flag_repeated_headers(table: RawTable) -> BoolArray:
    """A paginated export, or files joined with `cat`, repeat the header among the data."""
    is_repeated = np.full(len(table), len(table.header) > 1 and all(map(is_text, table.data.columns)))
    for title, column in zip(table.header, table.data.columns, strict=True):
        if not is_repeated.any():
            break
        is_repeated &= to_mask(pc.equal(pc.utf8_trim_whitespace(column), title))
    return is_repeated


def _is_unit_row(row: Row, next_row: Row) -> bool:
    cell_pairs = list(zip(row, next_row, strict=True))
    cells_above_numbers = [cell for cell, next_cell in cell_pairs if is_number(next_cell)]
    if not any(cells_above_numbers) or any(is_number(cell) or is_date(cell) for cell in row):
        return False
    if all(is_unit(cell) for cell in row if cell):
        return True
    is_unlabelled = not any(cell for cell, next_cell in cell_pairs if not is_number(next_cell))
    has_label_column = len(cells_above_numbers) < len(row)
    return is_unlabelled and has_label_column and is_text_row([cell for cell in row if cell != "-"])


def _is_footer(row: Row, first_data_row: Row) -> bool:
    label_index, label = next((index, cell) for index, cell in enumerate(row) if cell)
    other_cells = [cell for cell in row[label_index + 1 :] if cell]
    if other_cells or len(row) == 1 or not is_note([label]):
        return False
    first_id = first_data_row[0]
    return bool(has_note_prefix(label) or (label_index == 0 and (is_number(first_id) or is_date(first_id))))


def _flag_empty_cells(column: pa.ChunkedArray) -> BoolArray:
    if is_text(column):
        return ~to_mask(pc.not_equal(pc.utf8_trim_whitespace(column), ""))
    return ~flag_non_null(column)


def _drop_empty_columns(table: RawTable) -> RawTable:
    columns = enumerate(zip(table.header, table.data.columns, strict=True))
    indices = [
        index for index, (title, column) in columns if title.strip() or not _flag_empty_cells(column).all()
    ]
    return table if len(indices) == len(table.header) else table.take_columns(indices)
