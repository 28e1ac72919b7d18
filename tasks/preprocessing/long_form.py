"""Detects a table in long form, with one value per row, and pivots it."""

from collections.abc import Sequence

lazy import pandas as pd

from eigenhouse.configs.analysis import Options
from eigenhouse.errors import SettingsError
from eigenhouse.tasks.preprocessing.columns import ColumnsByType, find_column
from eigenhouse.tasks.preprocessing.identifiers import find_identifier_columns
from eigenhouse.tasks.readers.inference.tenors import find_tenor, get_tenor_months
from eigenhouse.tasks.readers.pivot import pivot_to_wide

SAMPLE_ROW_COUNT = 1000


def pivot_long_table(
    frame: pd.DataFrame, columns: ColumnsByType, options: Options, id_column: str | None
) -> pd.DataFrame | None:
    """Return `frame` in wide form if it is long, else None. A column that no option names is inferred.

    Raises:
        InputError: The ids and names do not identify one value each.
        SettingsError: An option names no column, or a column cannot be inferred.
    """
    name_column = options.names_from and find_column(frame.columns, options.names_from, "names_from")
    value_column = options.values_from and find_column(frame.columns, options.values_from, "values_from")
    is_explicit = bool(name_column or value_column)
    numeric_columns, date_columns, text_columns = (
        [name for name in names if name not in (id_column, name_column, value_column)] for names in columns
    )
    if len(frame.columns) == 3 and not id_column and not date_columns and (text_columns or name_column):
        identifiers = find_identifier_columns(frame, numeric_columns)
        if len(identifiers) == 1:
            id_column = identifiers[0]
            numeric_columns.remove(id_column)
    key_column = id_column or next(iter(date_columns), None)
    if not is_explicit and (not key_column or not numeric_columns or len(frame.columns) < 3):
        return None
    has_attributes = len(frame.columns) > 3
    if has_attributes and not value_column and (name_column or text_columns):
        numeric_columns = _drop_constant_columns(frame, numeric_columns)
    if not is_explicit and (len(numeric_columns) != 1 or frame[key_column].is_unique):
        return None
    label_columns = date_columns + text_columns
    if not id_column and label_columns:
        id_column = label_columns.pop(0)
    if not name_column and id_column and has_attributes:
        label_columns = _find_series_columns(frame, id_column, label_columns)
        if not label_columns and not is_explicit:
            return None
    if not name_column and len(label_columns) == 1:
        name_column = label_columns[0]
    if not value_column and len(numeric_columns) == 1:
        value_column = numeric_columns[0]
    pivot_columns = []
    for option, column in (("id", id_column), ("names_from", name_column), ("values_from", value_column)):
        if not column:
            raise SettingsError(
                f"The table is in long form, and its `{option}` column cannot be inferred. Set it."
            )
        pivot_columns.append(column)
    wide_frame = pivot_to_wide(frame, *pivot_columns)
    return (
        _rename_to_tenors(wide_frame)
        if has_attributes and not is_explicit and not options.columns
        else wide_frame
    )


def _drop_constant_columns(frame: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """Drop attributes, such as the unit multiplier that a statistical agency repeats in every row."""
    sample = frame.iloc[:SAMPLE_ROW_COUNT]
    varying_names = []
    for name in names:
        if sample[name].nunique() > 1 or frame[name].nunique() > 1:
            varying_names.append(name)
            if len(varying_names) > 1:  # the table is not long
                return list(names)
    return varying_names


def _find_series_columns(frame: pd.DataFrame, id_column: str, names: Sequence[str]) -> list[str]:
    """Return the column that identifies a row together with the id; of several, the one with the shortest text."""
    candidates = [
        name
        for name in names
        if frame[name].notna().all()
        and 2 * frame[name].nunique() <= len(frame)
        and not frame.duplicated([id_column, name]).any()
    ]
    return sorted(candidates, key=lambda name: len(str(frame[name].iloc[0])))[:1]


def _rename_to_tenors(frame: pd.DataFrame) -> pd.DataFrame:
    """Rename series codes such as `SR_10Y` to tenors, in order of maturity, if each has its own tenor."""
    tenors = list(filter(None, map(find_tenor, frame.columns)))
    if len(set(tenors)) < frame.shape[1]:
        return frame
    return frame.set_axis(tenors, axis=1)[sorted(tenors, key=get_tenor_months)]
