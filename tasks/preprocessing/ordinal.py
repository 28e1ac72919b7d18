"""Converts booleans and ordered categories to numeric items."""

import numpy as np
lazy import pandas as pd

from eigenhouse.configs.analysis import Options
from eigenhouse.tasks.preprocessing.columns import classify_columns, match_name
from eigenhouse.tasks.readers.assignment import assign_columns

BOOLEAN_CODES = {"false": 0.0, "true": 1.0, "no": 0.0, "yes": 1.0}


def encode_ordinal_columns(frame: pd.DataFrame, options: Options) -> pd.DataFrame:
    """Code booleans as 0 and 1, and ordered categories from 1.

    This applies to the columns that `columns` names or, without it, to all under a rank-based `correlation`.
    """
    if not options.columns and options.correlation == "pearson":
        return frame
    label_names = [*options.categories, *options.supplementary_columns, options.by or ""]
    codes = {
        name: column_codes
        for name in classify_columns(frame).text
        if (not options.columns or match_name(options.columns, name))
        and not match_name(label_names, name)
        and (column_codes := _encode_column(frame[name])) is not None
    }
    return assign_columns(frame, codes)


def _encode_column(column: pd.Series) -> pd.Series | None:
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
        return (column.cat.codes + 1.0).replace(0.0, np.nan)
    codes = column.astype("str").str.lower().map(BOOLEAN_CODES).astype(float)
    return codes if codes.count() == column.count() > 0 else None
