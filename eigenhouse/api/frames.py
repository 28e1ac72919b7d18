"""Converts the table types that the API accepts to pandas."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
lazy import narwhals as nw
lazy from narwhals.typing import IntoFrame

from eigenhouse.errors import InputError

type TableLike = pd.DataFrame | np.ndarray | Mapping[str, object] | IntoFrame


def convert_to_pandas(data: TableLike) -> pd.DataFrame:
    """Return `data` as a DataFrame. The columns of a plain array are named V1, V2, ..., as in R.

    Raises:
        InputError: `data` is not a table.
    """
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, np.ndarray):
        if data.dtype.names and data.ndim == 1:
            return pd.DataFrame(data)
        if data.ndim != 2:
            raise InputError(f"`data` must have 2 dimensions (rows, variables), not the shape {data.shape}.")
        return pd.DataFrame(data, columns=[f"V{number}" for number in range(1, data.shape[1] + 1)])
    if isinstance(data, Mapping):
        try:
            return pd.DataFrame(dict(data))
        except (ValueError, TypeError) as error:
            raise InputError(f"`data` must map column names to sequences of one length: {error}.") from None
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, nw.DataFrame):
        return frame.to_pandas()
    raise InputError(
        "`data` must be a pandas or Polars DataFrame, an Arrow table, a 2-dimensional numpy array or a dict of "
        f"columns, not {type(data).__name__}. To analyse a file, pass eigenhouse.read(path)."
    )
