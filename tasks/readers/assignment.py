"""Sets columns of a DataFrame whose names come from the user."""

from collections.abc import Mapping
from typing import Any

lazy import pandas as pd


def assign_columns(frame: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Return a copy of `frame` with `columns` added or replaced, or `frame` itself if there are none.

    `DataFrame.assign` takes the names as keywords, and so fails for a column named `self`.
    """
    if not columns:
        return frame
    frame = frame.copy(deep=False)
    for name, values in columns.items():
        frame[name] = values
    return frame
