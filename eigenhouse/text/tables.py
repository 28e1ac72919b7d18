"""Plain-text tables for the terminal."""

import datetime as dt
from collections.abc import Iterable, Sequence
from numbers import Number

# Control characters in user data are escaped, so that the terminal does not interpret them.
CONTROL_ESCAPES = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160))}


class SignificantFloat(float):
    """A float that is formatted with 3 significant digits where fixed decimals would show fewer."""


def format_cell(value: object) -> str:
    """Return `value` as one line of text: empty for None, 10 significant digits for a float."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.10g}"
    if isinstance(value, dt.datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return str(value).translate(CONTROL_ESCAPES)


def format_number(value: object, decimals: int | None) -> str:
    """Return `format_cell(value)`, but a float with `decimals` places if that is set."""
    if isinstance(value, SignificantFloat) and 0 < abs(value) < 0.1:
        return f"{value:#.3g}"
    if decimals is not None and isinstance(value, float):
        return f"{value:z.{decimals}f}"
    return format_cell(value)


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]], decimals: int | None = None) -> str:
    """Return an aligned table. Numeric columns are right-aligned; `decimals` fixes the precision of floats."""

    columns = []
    for name, *values in zip(header, *rows, strict=True):
        cells = [format_cell(name), *(format_number(value, decimals) for value in values)]
        width = max(map(len, cells))
        is_numeric = any(isinstance(value, Number) and not isinstance(value, bool) for value in values)
        cells.insert(1, "-" * width)
        columns.append([cell.rjust(width) if is_numeric else cell.ljust(width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))
