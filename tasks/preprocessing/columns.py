"""Finds the columns of a DataFrame by name and by data type."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple

lazy import pandas as pd

from eigenhouse.errors import SettingsError, format_names
from eigenhouse.tasks.readers.names import casefold_names, normalize_name

MAX_LISTED_COLUMNS = 20


class ColumnsByType(NamedTuple):
    """Column names by data type. `text` includes booleans and all other types."""

    numeric: list[str]
    date: list[str]
    text: list[str]


def classify_columns(frame: pd.DataFrame) -> ColumnsByType:
    """Group the column names by data type. Reading `dtypes` once is much faster than accessing each column."""
    kinds = list(zip(frame.columns.tolist(), [dtype.kind for dtype in frame.dtypes.to_numpy()], strict=True))
    return ColumnsByType(
        numeric=[name for name, kind in kinds if kind in "fiu"],
        date=[name for name, kind in kinds if kind == "M"],
        text=[name for name, kind in kinds if kind not in "fiuM"],
    )


def has_date_dtype(column: pd.Series | pd.Index) -> bool:
    """Return whether `column` has a datetime64 data type."""
    return column.dtype.kind == "M"


def match_name(names: Iterable[str], requested_name: str) -> str | None:
    """Return the exact match in `names`, else the only match that ignores case and spacing, else None."""
    key = normalize_name(requested_name).casefold()
    matches = [name for name in names if normalize_name(name).casefold() == key]
    if requested_name in matches:
        return requested_name
    return matches[0] if len(matches) == 1 else None


def select_unnamed(names: Sequence[str], requested_names: Iterable[str]) -> list[str]:
    """Return those of `names` that match none of `requested_names`, ignoring case and spacing."""
    keys = casefold_names(filter(None, requested_names))
    return [name for name in names if not keys or normalize_name(name).casefold() not in keys]


def find_column(names: Iterable[str], requested_name: str, option: str) -> str:
    """Return the entry of `names` that matches `requested_name`, the value of the option `option`.

    Raises:
        SettingsError: There is no unique match. The message lists similar names.
    """
    names = list(names)
    if (name := requested_name if requested_name in names else match_name(names, requested_name)) is not None:
        return name
    candidates = get_close_matches(requested_name, names) or names
    listing = format_names(list(map(repr, candidates)), MAX_LISTED_COLUMNS)
    raise SettingsError(f"`{option}` names {requested_name!r}, which is not a column. Candidates: {listing}.")
