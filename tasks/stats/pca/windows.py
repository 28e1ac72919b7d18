"""The rows and variables of each rolling window, and the continuity of signs between windows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from eigenhouse.arrays import BoolArray, FloatArray, IntArray
from eigenhouse.tasks.stats.linalg import WEIGHT_TOLERANCE, divide_or_fill
from eigenhouse.tasks.stats.pca.signs import Orientation, orient_by_shape

MIN_WINDOW_VARIABLES = 2
MAX_SPAN_RATIO = 2  # of the rows that a window spans, including the skipped ones, to the rows that it uses
MIN_CONTINUITY_COSINE = 0.9  # with the previous window


@dataclass(frozen=True)
class WindowGroup:
    """Consecutive windows with the same variables. Window i is `columns` of `rows[starts[i] : ends[i]]`."""

    columns: IntArray
    rows: IntArray
    starts: IntArray
    ends: IntArray

    def __len__(self) -> int:
        return len(self.ends)

    @property
    def first_rows(self) -> IntArray:
        """The first row of each window."""
        return self.rows[self.starts]

    @property
    def last_rows(self) -> IntArray:
        """The last row of each window."""
        return self.rows[self.ends - 1]

    def select_windows(self, is_selected: BoolArray) -> WindowGroup:
        """Return the group of the windows for which `is_selected` is true."""
        return replace(self, starts=self.starts[is_selected], ends=self.ends[is_selected])


def find_windows(
    is_quoted: BoolArray, days: IntArray, window_size: int, max_gap_days: float, *, is_expanding: bool
) -> list[WindowGroup]:
    """Return the window that ends on each row of `is_quoted` (rows, variables), if any, in order of `days`.

    A window has the variables that are quoted on its last row and have no gap over `max_gap_days` in it, and
    the rows that are complete in those. If such rows are too sparse, it has all rows and only the variables
    without any blank. No window depends on a later row.
    """
    min_variables = min(MIN_WINDOW_VARIABLES, is_quoted.shape[1])
    [rows] = np.nonzero(is_quoted.sum(axis=1) >= min_variables)
    is_quoted, days = is_quoted[rows], days[rows]
    groups, is_pending = [], np.ones(len(rows), dtype=bool)
    for skips_blanks in (True, False):
        run_starts = _find_run_starts(is_quoted, days, max_gap_days, skips_blanks)
        earliest_starts = np.partition(run_starts, min_variables - 1, axis=1)[:, min_variables - 1]
        latest_starts = np.arange(len(rows)) - window_size + 1
        [last_rows] = np.nonzero(is_pending & (earliest_starts <= latest_starts))
        starts = (earliest_starts if is_expanding else latest_starts)[last_rows]
        is_member = run_starts[last_rows] <= starts[:, None]
        for batch in _split_at_changes(is_member, np.diff(last_rows) > 1):
            [columns] = np.nonzero(is_member[batch.start])
            first_row = run_starts[last_rows[batch.start], columns].max()
            if not is_expanding:
                first_row = max(first_row, last_rows[batch.start] + 1 - MAX_SPAN_RATIO * window_size)
            candidate_rows = slice(first_row, last_rows[batch][-1] + 1)
            complete_rows = first_row + np.flatnonzero(is_quoted[candidate_rows, columns].all(axis=1))
            ends = np.searchsorted(complete_rows, last_rows[batch], "right")
            starts = np.zeros_like(ends) if is_expanding else (ends - window_size).clip(0)
            group = WindowGroup(columns, complete_rows, starts, ends)
            is_valid = _is_dense(group, days, window_size, max_gap_days)
            is_pending[last_rows[batch][is_valid]] = False
            # Invalid windows get other variables in the next pass, and must fit between the groups.
            for part in _split_at_changes(is_valid[:, None]):
                if is_valid[part.start]:
                    groups.append(WindowGroup(columns, rows[complete_rows], starts[part], ends[part]))
        if is_quoted.all():
            break
    return sorted(groups, key=lambda group: group.last_rows[0])


def _find_run_starts(
    is_quoted: BoolArray, days: IntArray, max_gap_days: float, skips_blanks: bool
) -> IntArray:
    """Return, for each cell, the first row of its column's current run of quotes; `len(days)` for a blank."""
    run_starts = np.full(is_quoted.shape, len(days), dtype=np.int32)
    for column, column_is_quoted in enumerate(is_quoted.T):
        [quoted_rows] = np.nonzero(column_is_quoted)
        is_start = np.ones(len(quoted_rows), dtype=bool)
        is_start[1:] = np.diff(days[quoted_rows]) > max_gap_days
        if not skips_blanks:
            is_start[1:] |= np.diff(quoted_rows) > 1
        run_starts[quoted_rows, column] = np.maximum.accumulate(quoted_rows * is_start)
    return run_starts


def _split_at_changes(masks: BoolArray, is_boundary: BoolArray | bool = False) -> Iterator[slice]:
    """Yield the runs of equal rows of `masks`, also split between the rows that `is_boundary` flags."""
    if len(masks):
        boundaries = 1 + np.flatnonzero((masks[1:] != masks[:-1]).any(axis=1) | is_boundary)
        yield from (slice(start, end) for start, end in pairwise([0, *boundaries.tolist(), len(masks)]))


def _is_dense(group: WindowGroup, days: IntArray, window_size: int, max_gap_days: float) -> BoolArray:
    """Return whether each window has `window_size` rows, no date gap, and few enough skipped rows."""
    gap_counts = np.cumulative_sum(np.diff(days[group.rows]) > max_gap_days, include_initial=True)
    row_counts = group.ends - group.starts
    return (
        (row_counts >= window_size)
        & (gap_counts[group.ends - 1] == gap_counts[group.starts])
        & (group.last_rows - group.first_rows < MAX_SPAN_RATIO * row_counts)
    )


def orient_windows(weights: FloatArray, tenor_months: FloatArray | None) -> Orientation:
    """Sign the `weights` (windows, p, k) of rolling fits, oldest first, regardless of their input signs.

    NaN marks a variable or component that a window lacks. A component with |cosine| > 0.9 to the previous
    window, on their shared variables, keeps its direction. Otherwise it is signed by shape if it has one, and
    else also keeps its direction. `has_shape` is false where continuity leaves a component with the opposite
    sign to its shape's.
    """
    is_member = ~np.isnan(weights[..., 0])
    weights = np.nan_to_num(weights)
    cosines = np.zeros((len(weights), weights.shape[2]))
    cosines[1:] = np.einsum("wvc,wvc->wc", weights[1:], weights[:-1])
    shape_signs, has_shape = np.ones(cosines.shape), np.zeros(cosines.shape, dtype=bool)
    for batch in _split_at_changes(is_member):
        first, columns = batch.start, is_member[batch.start]
        by_shape = orient_by_shape(
            weights[batch, columns], None if tenor_months is None else tenor_months[columns]
        )
        shape_signs[batch], has_shape[batch] = by_shape.signs, by_shape.has_shape
        if first:
            shared_weights = weights[first - 1 : first + 1, columns & is_member[first - 1]]
            norms = np.linalg.norm(shared_weights, axis=1)
            cosines[first] = divide_or_fill(cosines[first], norms.prod(axis=0), 0)
            cosines[first] *= norms.min(axis=0) > WEIGHT_TOLERANCE
    is_reset = np.abs(cosines) <= np.where(has_shape, MIN_CONTINUITY_COSINE, WEIGHT_TOLERANCE)
    cumulative_flips = np.cumprod(np.where(cosines < 0, -1.0, 1.0), axis=0)
    last_reset = np.maximum.accumulate(is_reset * np.arange(len(weights))[:, None], axis=0)
    signs = cumulative_flips * np.take_along_axis(cumulative_flips * shape_signs, last_reset, axis=0)
    return Orientation(signs, has_shape & (signs == shape_signs))
