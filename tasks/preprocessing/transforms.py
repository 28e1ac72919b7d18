"""Transforms of the values: row-to-row changes, which never span a date gap, and capping."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from eigenhouse.arrays import BoolArray, DateArray, FloatArray, IntArray
from eigenhouse.configs.analysis import MIN_GAP_DAYS, Options
from eigenhouse.errors import InputError, SettingsError
from eigenhouse.tasks.preprocessing.columns import has_date_dtype

# By default, a gap is a step longer than both `MIN_GAP_DAYS` and this many median steps.
MIN_GAP_MEDIAN_STEPS = 4


class CappedCells(NamedTuple):
    """The row index, column index and original value of each capped cell."""

    rows: IntArray
    columns: IntArray
    original_values: FloatArray


def detect_date_gaps(dates: DateArray, max_gap_days: float | None) -> BoolArray:
    """Return, for each of the sorted `dates` but the first, whether the step to it exceeds `max_gap_days`."""
    step_days = np.diff(dates) / np.timedelta64(1, "D")
    return step_days > resolve_max_gap_days(step_days, max_gap_days)


def resolve_max_gap_days(step_days: FloatArray, max_gap_days: float | None) -> float:
    """Return `max_gap_days` if set, else the default limit for dates that are `step_days` apart."""
    median_step = float(np.median(step_days)) if len(step_days) else 0.0
    return max_gap_days or max(MIN_GAP_DAYS, MIN_GAP_MEDIAN_STEPS * median_step)


def detect_holiday_rows(is_blank: BoolArray, index: pd.Index, max_gap_days: float | None) -> BoolArray:
    """Return, for `is_blank` (rows, columns), the rows on which a column is only temporarily blank.

    A blank is temporary if the quotes before and after it are within `max_gap_days`. Without a later quote,
    the last row stands in for it. A longer blank is a variable that is not listed, and affects no other.
    Undated rows count as one day each.
    """
    row_count = len(index)
    days = np.arange(row_count, dtype=float)
    if has_date_dtype(index) and row_count:
        days = (index.to_numpy() - index.to_numpy()[0]) / np.timedelta64(1, "D")
    limit_days = resolve_max_gap_days(np.diff(days[~is_blank.all(axis=1)]), max_gap_days)
    is_holiday = np.zeros(row_count, dtype=bool)
    for column in np.flatnonzero(is_blank.any(axis=0)):
        blank_rows, quoted_rows = np.flatnonzero(is_blank[:, column]), np.flatnonzero(~is_blank[:, column])
        bounds = np.concatenate([[-np.inf], days[quoted_rows], days[-1:]])
        positions = np.searchsorted(quoted_rows, blank_rows)
        is_holiday[blank_rows[bounds[positions + 1] - bounds[positions] <= limit_days]] = True
    return is_holiday


def sample_period_ends(values: FloatArray, index: pd.Index, frequency: str) -> tuple[FloatArray, IntArray]:
    """Return each column's last value in each week (Monday to Sunday) or month, and each period's last row.

    Raises:
        SettingsError: `index` does not hold dates.
    """
    if not has_date_dtype(index):
        raise SettingsError("`frequency` requires an id column of dates, and the table has none.")
    periods = pd.DatetimeIndex(index).to_period("W" if frequency == "weekly" else "M")
    last_values = pd.DataFrame(values).groupby(periods).last().to_numpy()
    return last_values, np.flatnonzero(~periods.duplicated(keep="last"))


def compute_changes(
    values: FloatArray, index: pd.Index, names: Sequence[str], options: Options, is_holiday: BoolArray
) -> tuple[FloatArray, int]:
    """Apply `options.transform` to `values` (rows, columns).

    The next change spans a row for which `is_holiday` is true. A change across a date
    gap, or from a missing value, is NaN. `pct-change` is in percent.

    Returns:
        The changes (rows - 1, columns) of every row but the first, and the number of date gaps.

    Raises:
        InputError: A value is not positive for `log-return`, or is a zero denominator for `pct-change`.
    """
    quoted_rows = np.flatnonzero(~is_holiday)
    levels = values[quoted_rows] if is_holiday.any() else values
    if options.transform == "diff":
        changes = np.diff(levels, axis=0)
    else:
        is_log = options.transform == "log-return"
        if len(invalid_cells := np.argwhere(levels <= 0 if is_log else levels[:-1] == 0)):
            row, column = invalid_cells[0].tolist()
            raise InputError(
                f"{names[column]!r} is {levels[row, column]:g} at {index[int(quoted_rows[row])]}, so its "
                f"{options.transform} is undefined. Correct the value, or set `transform` to diff."
            )
        changes = np.diff(np.log(levels), axis=0) if is_log else 100 * (levels[1:] / levels[:-1] - 1)
    is_gap = np.zeros(len(changes), dtype=bool)
    if has_date_dtype(index):
        is_gap = detect_date_gaps(index.to_numpy()[quoted_rows], options.max_gap_days)
    result = np.full((max(len(values) - 1, 0), values.shape[1]), np.nan)
    changes[is_gap] = np.nan
    result[quoted_rows[1:] - 1] = changes
    return result, int(is_gap.sum())


def clip_values(values: FloatArray, column_count: int, cap: float | None) -> tuple[FloatArray, CappedCells]:
    """Clip the first `column_count` columns of a copy of `values` to [-cap, cap]. Without a cap, copy nothing.

    Raises:
        SettingsError: `cap` is not positive.
    """
    if cap is None:
        return values, CappedCells(np.zeros(0, dtype=int), np.zeros(0, dtype=int), np.zeros(0))
    if not cap > 0:
        raise SettingsError(f"`cap` must be above 0, not {cap:g}.")
    rows, columns = np.nonzero(np.abs(values[:, :column_count]) > cap)
    original_values, clipped_values = values[rows, columns], values.copy()
    clipped_values[rows, columns] = np.copysign(cap, original_values)
    return clipped_values, CappedCells(rows, columns, original_values)
