"""Text whose columns are aligned or separated by spaces."""

import csv
import io
import re

lazy import pandas as pd

from eigenhouse.tasks.readers.limits import MAX_SHEET_CELLS, check_shape

FIELD = re.compile(r'"((?:[^"]|"")*)"|(\S+)')


def split_fields(line: str) -> list[str]:
    """Split `line` at whitespace outside double quotes."""
    return [quoted or bare for quoted, bare in FIELD.findall(line)] if '"' in line else line.split()


def is_aligned(text: bytes) -> bool:
    """Return whether `text` has whitespace other than single spaces between fields."""
    return bool(re.search(rb"(?m)  |\t|^ | \r?$", re.sub(rb'"[^"]*"', b"_", text)))


def convert_to_tabs(text: str, location: str) -> bytes:
    """Return `text` with tabs as delimiters and the same line numbers.

    If rows differ in their number of words, because a name has a space or a cell is blank, the columns
    are found by position. Raise `InputError` if `text` exceeds a size limit.
    """
    first_lines = text[:100_000].split("\n", 10)[:10]
    check_shape(
        text.count("\n"), max(len(split_fields(line)) for line in first_lines), location, MAX_SHEET_CELLS
    )
    lines = text.removeprefix("\ufeff").splitlines()
    rows = list(map(split_fields, lines))
    filled_rows = [row for row in rows if row]
    widths = set(map(len, filled_rows[1:]))
    if "  " in text and (len(widths) > 1 or widths - {len(filled_rows[0]), len(filled_rows[0]) + 1}):
        fixed_rows = _split_by_position(lines)
        if len(fixed_rows[0]) >= min(widths):
            rows = fixed_rows
    output = io.StringIO()
    csv.writer(output, delimiter="\t", lineterminator="\n").writerows(rows)
    return output.getvalue().encode()


def _split_by_position(lines: list[str]) -> list[list[str]]:
    text = io.StringIO("\n".join(lines))
    frame = pd.read_fwf(
        text, header=None, dtype=str, na_filter=False, infer_nrows=len(lines), skip_blank_lines=False
    )
    return frame.to_numpy().tolist()
