"""Splits a sheet or text file that contains several tables, one below the other."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from eigenhouse.errors import InputError, format_names
from eigenhouse.tasks.readers.layout.rows import Row, has_number, is_header_of

# The number of rows at the start of a block that may be titles and headers.
BLOCK_SAMPLE_ROW_COUNT = 12
MAX_LISTED_TABLES = 12


class Block(NamedTuple):
    """Adjacent non-empty rows: their `start` and `end` offsets, in rows or bytes, and the first of them."""

    start: int
    end: int
    first_rows: Sequence[Row]


class Section(NamedTuple):
    """The offsets of one table, and a note on its selection if there are several."""

    start: int
    end: int
    notes: Sequence[str]


def select_section(blocks: Iterable[Block], size: int, request: int | str | None, location: str) -> Section:
    """Return the table that `request` names, else the first that has at least half the size of the largest.

    A table begins after an empty row, with optional titles and then a header above numbers. Raise
    `InputError` if `request` matches no table or several.
    """
    starts, titles = [0], [""]
    previous_header: Row = []
    has_data = False
    for block in blocks:
        rows = block.first_rows
        data_index = next(
            (index for index, row in enumerate(rows) if index and _is_data_below(rows, index)), 0
        )
        if data_index:
            title = " ".join(cell for row in rows[: data_index - 1] for cell in row if cell)[:100]
            header = rows[data_index - 1]
            if not has_data:
                titles[0] = title
            elif _is_new_header(rows[: data_index + 1], previous_header):
                starts.append(block.start)
                titles.append(title)
            previous_header = header
        has_data = has_data or bool(data_index) or sum(map(has_number, rows)) == BLOCK_SAMPLE_ROW_COUNT - 1
    ends = [*starts[1:], size]
    if request is None:
        sizes = [end - start for start, end in zip(starts, ends, strict=True)]
        index = next(index for index, table_size in enumerate(sizes) if 2 * table_size >= max(sizes))
    else:
        index = match_table(titles, request, location)
    title = f" ({titles[index]})" if titles[index] else ""
    note = f"Read table {index + 1} of {len(starts)}{title}; select another with --table."
    return Section(starts[index], ends[index], [note] if request is None and len(starts) > 1 else [])


def match_table(titles: Sequence[str], request: int | str, location: str) -> int:
    """Return the index of the table with the number `request`, or with `request` as or in its title.

    Raise `InputError`, listing the tables, unless exactly one matches.
    """
    key = str(request).strip().casefold()
    if key.isdecimal() and 1 <= int(key) <= len(titles):
        return int(key) - 1
    matches = [index for index, title in enumerate(titles) if key == title.casefold()]
    matches = matches or [index for index, title in enumerate(titles) if key in title.casefold()]
    if len(matches) != 1:
        raise InputError(
            f"--table {request} matches {len(matches)} of the tables in {location}: {format_tables(titles)}."
        )
    return matches[0]


def format_tables(titles: Sequence[str]) -> str:
    """Return the numbered `titles`, for a message."""
    entries = [f"{number} ({title or 'untitled'})" for number, title in enumerate(titles, 1)]
    return format_names(entries, MAX_LISTED_TABLES)


def _is_new_header(rows: Sequence[Row], previous_header: Row) -> bool:
    """`rows` are titles, a header and a data row. A word in place of a number may be just an invalid cell."""
    *title_rows, header, data_row = rows
    if title_rows and all(
        sum(map(bool, row)) < sum(map(bool, header)) + (not header[0]) for row in title_rows
    ):
        return True
    is_conclusive = (
        len(header) != len(previous_header)
        or header[0] == previous_header[0]
        or is_header_of(header, data_row, 2)
    )
    return is_conclusive and header != previous_header  # the same header again is a page break


def _has_year_titles(row: Row) -> bool:
    years = [int(cell) for cell in row[1:] if re.fullmatch(r"(19|20)\d\d", cell)]
    return len(years) == len(row) - 1 > 1 and years == list(range(years[0], years[0] + len(years)))


def _is_data_below(rows: Sequence[Row], index: int) -> bool:
    header = rows[index - 1]
    return (
        len(header) > 1
        and (is_header_of(header, rows[index]) or (_has_year_titles(header) and has_number(rows[index])))
        and (sum(map(bool, header)) > 1 or not header[0])
        and not any(
            has_number(row) and sum(map(bool, row)) >= sum(map(bool, header)) for row in rows[: index - 1]
        )
    )
