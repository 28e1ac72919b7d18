"""Merges several header rows into one title per column."""

import re
from collections.abc import Collection, Sequence
from itertools import accumulate

from eigenhouse.tasks.readers.inference.dates import DATE_COLUMN_NAME, is_date
from eigenhouse.tasks.readers.inference.tenors import convert_maturities, find_tenor
from eigenhouse.tasks.readers.layout.rows import Row, is_dated_row, is_number, is_text_cell, is_unit, pad_row
from eigenhouse.tasks.readers.names import make_name_key

DATE_TITLE = "Date"
# In order of preference, as name keys.
CLOSE_FIELDS = ("close", "pxlast", "lastprice", "adjclose")
BAR_FIELDS = (*CLOSE_FIELDS, "open", "high", "low", "volume", "dividends", "stocksplits", "capitalgains")
TYPE_SAMPLE_ROW_COUNT = 10


def merge_header_rows(header_rows: Sequence[Row], data_rows: Sequence[Row]) -> list[str] | None:
    """Return a title for each column, or None if `header_rows` do not name every column of values."""
    width = max(map(len, data_rows))
    rows = [pad_row(row, width) for row in header_rows]
    columns = list(zip(*(pad_row(row, width) for row in data_rows[:TYPE_SAMPLE_ROW_COUNT]), strict=True))
    date_indices = [index for index, cells in enumerate(columns) if any(map(is_date, cells))]
    if is_dated_row(data_rows[0]):
        date_indices.insert(0, next(index for index, cell in enumerate(data_rows[0]) if cell))
    widest_row = max(rows, key=lambda row: sum(map(bool, row)))
    value_indices = [
        index
        for index, cells in enumerate(columns)
        if index not in date_indices
        and not any(map(is_text_cell, cells))
        and (widest_row[index] or any(map(is_number, cells)))
    ]
    if not value_indices:
        return None

    def get_level(row: Row) -> list[str]:
        return [row[index] for index in value_indices]

    rows = [
        row for row in rows if not any(cells := get_level(row)) or not all(map(is_unit, filter(None, cells)))
    ]
    # The row that titles the date column is the header proper; the others describe it.
    label_index = date_indices[0] if date_indices else 0
    ranked_rows = sorted(rows, key=lambda row: not DATE_COLUMN_NAME.fullmatch(row[label_index]))
    main_row = next((row for row in ranked_rows if _are_distinct(get_level(row))), None)
    tenors = _find_tenors([(row[label_index], get_level(row)) for row in rows]) if date_indices else None
    if main_row is not None:
        value_titles = tenors or get_level(main_row)
        titles = [
            title or next(filter(None, cells), "") * (index not in date_indices or len(cells) > 1)
            for index, (title, *cells) in enumerate(zip(main_row, *rows[rows.index(main_row) :], strict=True))
        ]
    else:
        # A merged cell has its text in its first column only.
        levels = [get_level(list(accumulate(row, lambda left, cell: cell or left))) for row in rows]
        value_titles = tenors or merge_levels(levels)
        if len(value_indices) < 2 or not _are_distinct(value_titles):
            return None
        titles = [next(filter(None, reversed(cells)), "") for cells in zip(*rows, strict=True)]
    for index, title in zip(value_indices, value_titles, strict=True):
        titles[index] = title
    # The corner cell of such a header names the row, such as `Ticker` or `years:`, not the dates below it.
    has_row_labels = tenors or main_row is None or (main_row is not rows[-1] and rows[-1][label_index])
    for index in date_indices if has_row_labels else ():
        if not re.search("(?i)dat[eu]", titles[index]):
            titles[index] = DATE_TITLE
    return titles


def merge_levels(levels: Sequence[Row]) -> list[str]:
    """Return one title per column: the first level that is distinct, else the levels that vary, joined.

    Among several fields of several tickers, a close is titled `TICKER` and any other field `TICKER:FIELD`.
    """
    if not levels:
        return []
    if (level := next(filter(_are_distinct, levels), None)) is not None:
        return list(level)
    levels = [level for level in levels if len(set(level)) > 1] or levels
    for close_key in CLOSE_FIELDS:
        for fields in levels:
            is_close = [make_name_key(field) == close_key for field in fields]
            for tickers in levels if sum(is_close) > 1 else ():
                if _are_distinct([ticker for ticker, flag in zip(tickers, is_close, strict=True) if flag]):
                    cells = zip(tickers, fields, is_close, strict=True)
                    return [ticker if flag else f"{ticker}:{field}" for ticker, field, flag in cells]
    return [" ".join(filter(None, cells)) for cells in zip(*levels, strict=True)]


def find_secondary_fields(names: Collection[str]) -> list[str]:
    """Return those of `names` that `merge_levels` titled `TICKER:FIELD`."""
    tickers = set(names)
    return [name for name in names if ":" in name and name.rpartition(":")[0] in tickers - {""}]


def find_bar_fields(names: Sequence[str]) -> list[str]:
    """Return the columns other than the close of each series that has an open, a high, a low and a close.

    A name is `FIELD` or `SERIES:FIELD`.
    """
    names_by_series: dict[str, dict[str, str]] = {}
    for name in names if "high" in " ".join(names).lower() else ():
        series, _, field = name.rpartition(":")
        names_by_series.setdefault(series, {})[make_name_key(field)] = name
    fields = []
    for names_by_key in names_by_series.values():
        close_key = next((key for key in CLOSE_FIELDS if key in names_by_key), None)
        if close_key and names_by_key.keys() >= {"open", "high", "low"}:
            fields += [names_by_key[key] for key in names_by_key if key in BAR_FIELDS and key != close_key]
    return fields


def _are_distinct(cells: Row) -> bool:
    return all(cells) and len(set(cells)) == len(cells)


def _find_tenors(labelled_levels: Sequence[tuple[str, Row]]) -> list[str] | None:
    """Return canonical tenors from a row of maturities or, under several rows, of descriptions or codes."""
    for label, cells in labelled_levels:
        if tenors := convert_maturities(cells, label):
            return tenors
    if sum(all(cells) for _, cells in labelled_levels) > 1:
        for _, cells in labelled_levels:
            tenors = [find_tenor(cell) or "" for cell in cells]
            if _are_distinct(tenors):
                return tenors
    return None
