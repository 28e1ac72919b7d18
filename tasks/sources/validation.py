"""Extracts dated values from a raw table, and records a rejection for each invalid value."""

import datetime as dt
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eigenhouse.arrays import BoolArray, DateArray, FloatArray, IntArray
from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.inference.cells import ParsedColumn
from eigenhouse.tasks.readers.raw_table import RawTable
from eigenhouse.warehouse.staging import RejectedRow

CONFLICT_REASON = "the same day has another value for this series"

# Maps a rejection reason to a function that returns the mask of invalid elements.
type ValidationRules[Values] = Mapping[str, Callable[[Values], BoolArray]]


class DatedValues(NamedTuple):
    """Valid values in long form, each array of shape (values,), sorted by date and series."""

    dates: DateArray
    names: pd.api.extensions.ExtensionArray
    values: FloatArray
    rejected: list[RejectedRow]


def get_latest_date() -> np.datetime64:
    """Return the current date at UTC+14, the latest date in any time zone."""
    return np.datetime64((dt.datetime.now(dt.UTC) + dt.timedelta(hours=14)).date())


def extract_dated_values(
    table: RawTable,
    date_column: str,
    dates: ParsedColumn[DateArray],
    series: Sequence[tuple[str, str | pd.Series]],
    date_rules: ValidationRules[DateArray],
    value_rules: ValidationRules[FloatArray],
) -> DatedValues:
    """Return one valid value per day and series. Empty cells are skipped and equal duplicates are merged.

    Args:
        dates: The parsed `date_column`.
        series: Each value column with its series name, or a single value column with a name per row.
        date_rules: Reject whole rows; applied to days, as datetime64[D].
        value_rules: Reject single values.

    Raises:
        InputError: No cell of `date_column` is a valid date, or a decimal mark is ambiguous.
    """
    if dates.is_invalid.any() and np.isnat(dates.values).all():
        raise table.get_column(date_column).build_error(
            int(dates.is_invalid.argmax()), "is not a date, and its column has no valid date"
        )
    days = dates.values.astype("datetime64[D]")
    columns = [table.get_column(column_name) for column_name, _ in series]
    parsed_columns = [column.parse_numbers() for column in columns]
    matrix = np.column_stack([parsed.values for parsed in parsed_columns])
    is_non_numeric = np.column_stack([parsed.is_invalid for parsed in parsed_columns])
    is_candidate = ~np.isnan(matrix) | is_non_numeric
    rejected = []

    invalid_days = {"not a date": np.isnat(days), "dated in the future": days > get_latest_date()}
    invalid_days |= {reason: flag_invalid(days) for reason, flag_invalid in date_rules.items()}
    for reason, is_invalid in invalid_days.items():
        for row_index in np.flatnonzero(is_invalid & is_candidate.any(axis=1)).tolist():
            content = ", ".join(table.get_row(row_index))
            rejected.append(RejectedRow(table.format_location(row_index), content, reason))
        is_candidate[is_invalid] = False

    row_indices, column_indices = np.nonzero(is_candidate)
    names, name_codes = _encode_series_names([name for _, name in series], row_indices, column_indices)
    values = matrix[row_indices, column_indices]
    is_accepted = np.ones(len(values), bool)

    def reject_values(is_invalid: BoolArray, reason: str) -> None:
        for index in np.flatnonzero(is_invalid & is_accepted):
            row_index = row_indices[index]
            cell = columns[column_indices[index]].get_cell(row_index)
            content = f"{days[row_index]}, {names[name_codes[index]]}: {cell}"
            rejected.append(RejectedRow(table.format_location(row_index), content, reason))
        is_accepted[is_invalid] = False

    reject_values(is_non_numeric[row_indices, column_indices], "not a number")
    reject_values((names == "")[name_codes], "the series has no name")
    for reason, flag_invalid in value_rules.items():
        reject_values(flag_invalid(values), reason)

    keys = days[row_indices].astype(np.int64) * len(names) + name_codes
    order = np.flatnonzero(is_accepted)[np.argsort(keys[is_accepted], kind="stable")]
    is_duplicate = np.diff(keys[order]) == 0
    conflicting_keys = keys[order][1:][is_duplicate & (np.diff(values[order]) != 0)]
    reject_values(np.isin(keys, conflicting_keys), CONFLICT_REASON)
    is_accepted[order[1:][is_duplicate]] = False
    order = order[is_accepted[order]]
    return DatedValues(
        days[row_indices[order]].astype("datetime64[us]"),
        pd.array(names, dtype="str").take(name_codes[order]),
        values[order],
        rejected,
    )


def require_rows(rows: pd.DataFrame, rejected: Sequence[RejectedRow], location: str, noun: str) -> None:
    """Raise `InputError` if the file at `location` has neither valid nor rejected rows of `noun`."""
    if rows.empty and not rejected:
        raise InputError(f"{location} contains no {noun}.")


def require_valid_rows(rows: pd.DataFrame, rejected: Sequence[RejectedRow], location: str, noun: str) -> None:
    """Raise `InputError`, with the first rejection if there is one, if `rows` is empty."""
    require_rows(rows, rejected, location, noun)
    if rows.empty:
        raise InputError(f"Every value was rejected, the first at {rejected[0].describe()}.")


def _encode_series_names(
    names: Sequence[str | pd.Series], row_indices: IntArray, column_indices: IntArray
) -> tuple[NDArray[np.object_], IntArray]:
    """Return the distinct series names, and each value's index into them."""
    if isinstance(names[0], str):
        codes, distinct_names = pd.factorize(np.array(names, object))
        return distinct_names, codes[column_indices]
    codes, labels = pd.factorize(names[0].fillna(""), sort=True)
    return labels.to_numpy(object), codes[row_indices]
