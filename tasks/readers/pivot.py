"""Pivots a long table to one row per id and one column per name."""

import numpy as np
lazy import pandas as pd

from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.limits import check_shape


def pivot_to_wide(frame: pd.DataFrame, id_column: str, names_from: str, values_from: str) -> pd.DataFrame:
    """Return a float frame with a row per `id_column` value and a column per `names_from` value, both sorted.

    Absent combinations are NaN. Raise `InputError` if `values_from` is not numeric, an id or name is missing,
    a combination has conflicting values, or the result exceeds the size limits.
    """
    if frame[values_from].dtype.kind not in "fiu":
        raise InputError(f"`values_from` names {values_from!r}, which contains text and not numbers.")
    for column_name in (id_column, names_from):
        require_no_missing(frame[column_name])
    row_indices, ids = pd.factorize(frame[id_column], sort=True)
    column_indices, names = pd.factorize(frame[names_from], sort=True)
    check_shape(len(ids), len(names), f"The table, with a column for each {names_from},")
    flat_indices = row_indices * len(names) + column_indices
    matrix = np.full((len(ids), len(names)), np.nan)
    values = frame[values_from].to_numpy(dtype=float, na_value=np.nan)
    matrix.flat[flat_indices] = values
    if (is_conflicting := (matrix.flat[flat_indices] != values) & ~np.isnan(values)).any():
        row = frame.iloc[int(is_conflicting.argmax())]
        raise InputError(
            f"{row[names_from]!r} has more than one value for {id_column} {format_id(row[id_column])}. "
            "Remove the duplicates."
        )
    return pd.DataFrame(matrix, pd.Index(ids, name=id_column), [str(name) for name in names], copy=False)


def require_no_missing(column: pd.Series) -> None:
    """Raise `InputError`, with the first such row's number, if `column` has a missing value."""
    if (is_missing := column.isna()).any():
        raise InputError(
            f"Row {is_missing.argmax() + 1} has no {column.name}. Add a value or remove the row."
        )


def format_id(value: object) -> str:
    """Format an id for a message: a timestamp without a midnight time, any other value quoted."""
    return str(value).removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else repr(str(value))
