"""Classifies rows of trimmed text cells."""

import re
from collections.abc import Sequence

from eigenhouse.tasks.readers.inference.cells import MISSING_VALUE_SET
from eigenhouse.tasks.readers.inference.dates import is_compact_date, is_date
from eigenhouse.tasks.readers.inference.numbers import ANY_NUMBER_PATTERN

type Row = Sequence[str]

SAMPLE_ROW_COUNT = 200
is_number = re.compile(ANY_NUMBER_PATTERN.replace(" '’", r"\s'’")).fullmatch
is_unit = re.compile(r"[-%$€£]|\(\D*\)|\[\D*\]").fullmatch
has_note_prefix = re.compile(
    r"(?i)[#*©※]|(data )?(sources?|notes?|copyright|generated|exported|downloaded)\b"
).match


def is_comment(row: Row) -> bool:
    """Return whether `row` starts with a comment marker or a code fence."""
    return bool(row) and row[0].startswith(("# ", "##", "```")) and not row[0].startswith("# of ")


def is_note(row: Row) -> bool:
    """Return whether `row` is prose rather than a truncated data row."""
    if not re.search(r"[^\W\d]{2}", "".join(row)):
        return False
    return bool(has_note_prefix(row[0])) or (is_text_row(row[:1]) and not has_number(row))


def is_text_cell(cell: str) -> bool:
    """Return whether `cell` is neither missing, a number nor a date."""
    return not (cell in MISSING_VALUE_SET or is_number(cell) or is_date(cell))


def is_text_row(row: Row) -> bool:
    """Return whether every non-empty cell of `row` is text."""
    return all(is_text_cell(cell) for cell in row if cell)


def has_number(row: Row) -> bool:
    """Return whether any cell of `row` is a number."""
    return any(map(is_number, row))


def is_dated_row(row: Row) -> bool:
    """Return whether the first non-empty cell of `row` is a date."""
    cell = next(filter(None, row), "")
    return bool(is_date(cell) or is_compact_date(cell))


def is_header_of(row: Row, data_row: Row, min_number_count: int = 1) -> bool:
    """Return whether `row` is text, with a word above each number of `data_row` after its first cell.

    At least `min_number_count` of those words differ, unlike in a row of `absent` or `pending`.
    """
    indices = [index for index, cell in enumerate(data_row) if is_number(cell) and (index or row[0])]
    return (
        len(indices) >= min_number_count
        and indices[-1] < len(row)
        and all(re.search(r"[^\W\d]", row[index]) for index in indices)
        and len({row[index] for index in indices}) >= min_number_count
        and is_text_row(row)
    )


def pad_row(row: Row, width: int) -> list[str]:
    """Return `row` cut or padded with empty cells to `width`."""
    return [*row[:width], *[""] * (width - len(row))]
