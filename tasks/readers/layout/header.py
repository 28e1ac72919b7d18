"""Finds the header rows of a sheet or text file, among titles, metadata and descriptions."""

import re
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.inference.dates import DATE_COLUMN_NAME, is_date
from eigenhouse.tasks.readers.inference.tenors import MATURITY_LABEL
from eigenhouse.tasks.readers.layout.rows import (
    Row,
    has_number,
    is_dated_row,
    is_header_of,
    is_number,
    is_text_row,
)
from eigenhouse.tasks.readers.layout.titles import merge_header_rows

MAX_DESCRIPTION_ROWS = 5
# Labels a header row that has numbers, such as the transformation codes of FRED-QD.
METADATA_LABEL = re.compile(r"(?is).*:|transform\w*|t ?codes?|units?|multiplier|scale|decimals|frequency")


class Header(NamedTuple):
    """The column `titles`, the original `rows` that they come from, and the index of the row below those."""

    titles: Row
    rows: Sequence[Row]
    end_index: int

    @property
    def notes(self) -> list[str]:
        """A note if several rows, other than titles, were taken for the header."""
        count = sum(sum(map(bool, row)) > 1 for row in self.rows)
        return [f"Merged {count} header rows; override that with --header-rows."] if count > 1 else []


def detect_header(rows: Sequence[Row], location: str, header_row_count: int | None) -> Header:
    """Return the header of `rows`, whose cells are trimmed. `header_row_count` rows precede the data, if set.

    Raise `InputError` if all rows are empty, or if there is no header.
    """
    if header_row_count is not None:
        return _build_counted_header(rows, location, header_row_count)
    if len(rows) > 1 and _is_only_header(rows[0], rows[1]):
        return Header(rows[0], rows[:1], 1)
    if (end_index := _find_dated_rows(rows)) and (header := _merge_block(rows, end_index)):
        return header
    title_index = _find_title_row(rows, location)
    end_index = _skip_description_rows(rows, title_index)
    # Rows above the titles matter only if they tell repeated titles apart.
    titles = list(filter(None, rows[title_index]))
    start_index = title_index if len(set(titles)) == len(titles) else max(title_index - 1, 0)
    header = _merge_block(rows, end_index, start_index) if end_index - start_index > 1 else None
    return header or Header(rows[title_index], rows[title_index:end_index], end_index)


def _is_only_header(row: Row, next_row: Row) -> bool:
    """The common case, which needs no search: a full row of names above a date and its numbers."""
    return len(row) == len(next_row) and all(row) and is_dated_row(next_row) and is_header_of(row, next_row)


def _build_counted_header(rows: Sequence[Row], location: str, header_row_count: int) -> Header:
    data_rows = list(filter(any, rows[header_row_count:]))
    if not data_rows:
        raise InputError(f"{location} has no data below the rows that --header-rows skips.")
    if not any(map(any, rows[:header_row_count])):
        return Header([f"column_{index + 1}" for index in range(len(data_rows[0]))], [], header_row_count)
    widest_row = max(rows[:header_row_count], key=lambda row: sum(map(bool, row)))
    return _merge_block(rows, header_row_count) or Header(widest_row, [widest_row], header_row_count)


def _merge_block(rows: Sequence[Row], end_index: int, start_index: int = 0) -> Header | None:
    """Merge the adjacent non-empty rows above `end_index`, or return None if they do not title the data.

    An empty row within a header is crossed only if the rows below it do not suffice.
    """
    data_rows = list(filter(any, rows[end_index:]))
    blocks = [list(block) for is_filled, block in groupby(rows[start_index:end_index], any) if is_filled]
    header_rows: list[Row] = []
    for block in reversed(blocks[-2:] if data_rows else []):
        header_rows = block + header_rows
        titles = merge_header_rows(header_rows, data_rows)
        if titles is not None and not any(header_rows[-1][len(titles) :]):
            return Header(titles, header_rows, end_index)
    return None


def _find_dated_rows(rows: Sequence[Row]) -> int | None:
    """Return the index of the first of a run of dated rows, if the row above it is not an invalid data row."""
    indices = [index for index, row in enumerate(rows) if any(row)]
    for position in range(1, len(indices)):
        run = indices[position : position + 2]
        if all(is_dated_row(rows[index]) for index in run):
            previous_row = rows[indices[position - 1]]
            label = next(filter(None, previous_row))
            is_labelled = (
                METADATA_LABEL.fullmatch(label)
                or DATE_COLUMN_NAME.fullmatch(label)
                or MATURITY_LABEL.match(label)
            )
            has_values = any(has_number(rows[index]) for index in indices[position:])
            return run[0] if has_values and (is_labelled or is_text_row(previous_row)) else None
        if position > 1 and has_number(rows[indices[position]]) and _is_long_table(rows, indices, position):
            break
    return None


def _is_long_table(rows: Sequence[Row], indices: Sequence[int], position: int) -> bool:
    """More adjacent rows with numbers than a preamble has."""
    previous_indices = indices[max(position - 2 * MAX_DESCRIPTION_ROWS, 0) : position]
    return len(previous_indices) == 2 * MAX_DESCRIPTION_ROWS and all(
        has_number(rows[index]) for index in previous_indices
    )


def _skip_description_rows(rows: Sequence[Row], title_index: int) -> int:
    """Return the index below the titles and any rows that describe every numeric column in words."""
    below = rows[title_index + 1 : title_index + 2 + MAX_DESCRIPTION_ROWS]
    count = next((index for index, row in enumerate(below) if has_number(row)), 0)
    are_descriptions = all(any(row) and is_header_of(row, below[count], 2) for row in below[:count])
    return title_index + 1 + count * are_descriptions


def _find_title_row(rows: Sequence[Row], location: str) -> int:
    """Return the index of the header among `rows`, whose cells are trimmed. Empty rows are skipped.

    Raise `InputError` if all rows are empty, or if the header candidate contains data.
    """
    if not any(map(any, rows)):
        raise InputError(f"{location} is empty.")
    has_first_column = any(row and row[0] for row in rows)

    def count_cells(row: Row) -> int:
        has_row_names = len(row) > 1 and not row[0] and bool(row[1]) and has_first_column
        return sum(map(bool, row)) + has_row_names

    counts = [count_cells(row) for row in rows]
    max_count = max(counts)
    header_index = next(index for index, count in enumerate(counts) if 2 * count > max_count)
    # Group names and `key, value` lines can be as wide as the header, which directly precedes numbers.
    later_indices = [index for index in range(header_index + 1, len(rows)) if any(rows[index])]
    for index, next_index in pairwise(later_indices):
        if has_number(rows[index]):
            break
        starts_new_block = not any(rows[index - 1]) and counts[index] == counts[header_index] == 2
        is_better = counts[index] > counts[header_index] or starts_new_block
        if is_better and is_text_row(rows[index]) and has_number(rows[next_index]):
            header_index = index
    if _is_data_row(rows[header_index]):
        raise InputError(
            f"{location} has no header: its first row contains values "
            f"({', '.join(rows[header_index][:3])[:80]}). Add a row of column names, or set --header-rows."
        )
    return header_index


def _is_data_row(row: Row) -> bool:
    """Numbers can be column names, such as years or wavelengths, but those form an ordered sequence."""
    if is_date(row[0]) and not all(map(is_date, row)):
        return True
    numbers = [cell for cell in row if is_number(cell)]
    if 2 * len(numbers) <= sum(map(bool, row)) or all(re.fullmatch(r"(19|20)\d\d", cell) for cell in numbers):
        return False
    try:
        steps = np.diff([float(cell.replace(",", ".")) for cell in numbers])
    except ValueError:
        return True
    if len(numbers) < len(row) and not is_number(row[0]) and len(steps) > 1:
        return not ((steps > 0).all() or np.allclose(steps, steps[0]))
    is_range_index = numbers == [str(index) for index in range(len(numbers))]
    return not (is_range_index or (len(steps) > 3 and steps[0] and np.allclose(steps, steps[0])))
