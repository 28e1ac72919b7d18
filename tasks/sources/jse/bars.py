"""Recognition of price bars, volumes and returns from their values, whatever their titles."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from eigenhouse.arrays import FloatArray

MIN_ROW_COUNT = 5
# Enough rows that unrelated series do not stay ordered and close together by chance.
CONCLUSIVE_ROW_COUNT = 30
# Real bars have occasional errors.
MIN_ENCLOSED_SHARE = 0.9
# For a random walk, the mean range of a bar is twice the mean absolute change of its close.
MAX_RANGE_TO_CHANGE_RATIO = 4
MIN_HIGH_LOW_CORRELATION = 0.3
# An open is nearer to the previous close than a close is to the previous open, by at least this factor.
MIN_GAP_RATIO = 2
# Separate series almost never reach this factor, so it outweighs an unusual range or correlation.
CONCLUSIVE_GAP_RATIO = 4
# The median levels of a bar's fields differ by less than this many mean absolute changes.
MAX_LEVEL_TO_CHANGE_RATIO = 10
MIN_VOLUME_LOG_CHANGE = 0.12
MIN_VOLUME_TO_PRICE_CHANGE_RATIO = 5
MIN_NEGATIVE_SHARE = 0.15


class Bar(NamedTuple):
    """The column indices of a bar. `close_index` is None if the values do not determine it."""

    indices: tuple[int, ...]
    high_index: int
    close_index: int | None
    row_count: int


def find_bars(columns: Sequence[FloatArray]) -> list[Bar]:
    """Return the groups of neighbouring `columns`, in date order, that have a high and a low around the rest."""
    log_columns = [np.log(column[column > 0]) for column in columns]
    levels = [float(np.median(column)) if len(column) > 1 else 0 for column in log_columns]
    changes = [float(np.abs(np.diff(column)).mean()) if len(column) > 1 else 0 for column in log_columns]
    bars = []
    for indices in _iter_neighbourhoods(len(columns)):
        # Scalar comparisons dismiss most groups of a wide table without a pass over their rows.
        group_levels = [levels[index] for index in indices]
        max_spread = MAX_LEVEL_TO_CHANGE_RATIO * max(changes[index] for index in indices)
        if max(group_levels) - min(group_levels) < max_spread and (bar := _match_bar(columns, indices)):
            bars.append(bar)
    return bars


def find_volumes(columns: Sequence[FloatArray]) -> list[int]:
    """Return the indices of the large whole numbers that vary far more between rows than the typical price."""
    positive_columns = [column[column > 0] for column in columns]
    changes = {
        index: float(np.median(np.abs(np.diff(np.log(column)))))
        for index, column in enumerate(positive_columns)
        if len(column) >= MIN_ROW_COUNT
    }
    indices = [
        index
        for index, change in changes.items()
        if change > MIN_VOLUME_LOG_CHANGE
        and not (positive_columns[index] % 1).any()
        and np.median(positive_columns[index]) >= 1000
    ]
    price_changes = [change for index, change in changes.items() if index not in indices]
    threshold = MIN_VOLUME_TO_PRICE_CHANGE_RATIO * np.median(price_changes) if price_changes else np.inf
    return [index for index in indices if changes[index] > threshold]


def describe_returns(values: FloatArray) -> str | None:
    """Return the evidence that `values`, in file order, are returns or changes, or None if there is none."""
    values = values[~np.isnan(values)]
    negatives = values[values < 0]
    # One repeated negative value is a missing-value code.
    if len(negatives) >= MIN_NEGATIVE_SHARE * len(values) and len(np.unique(negatives)) > 1:
        return f"{len(negatives):,} of {len(values):,} values are negative"
    # A pegged price near 1 varies less, and any other price depends on its predecessor.
    if (
        len(values) >= CONCLUSIVE_ROW_COUNT
        and abs(values.mean() - 1) < 0.02
        and 0.004 < values.std() < 0.15
        and np.diff(values).var() > 1.5 * values.var()
    ):
        return "the values scatter independently around 1"
    return None


def _iter_neighbourhoods(column_count: int) -> Iterator[tuple[int, ...]]:
    """Yield 4 of every 5 consecutive indices, since a volume may intervene, or all indices if there are 3."""
    if column_count == 3:
        yield 0, 1, 2
    for first in range(column_count):
        for others in combinations(range(first + 1, min(first + 5, column_count)), 3):
            yield first, *others


def _match_bar(columns: Sequence[FloatArray], indices: tuple[int, ...]) -> Bar | None:
    values = np.column_stack([columns[index] for index in indices])
    values = values[(values > 0).all(axis=1)]
    if len(values) < (MIN_ROW_COUNT if len(indices) == 4 else CONCLUSIVE_ROW_COUNT):
        return None
    order = np.argsort(values.mean(axis=0), kind="stable")
    log_prices = np.log(values[:, order])
    is_enclosed = (log_prices[:, 0] == log_prices.min(axis=1)) & (log_prices[:, -1] == log_prices.max(axis=1))
    if is_enclosed.mean() < MIN_ENCLOSED_SHARE:
        return None
    has_bar_range = _has_bar_range(log_prices)
    gap_ratio = MIN_GAP_RATIO if has_bar_range else CONCLUSIVE_GAP_RATIO
    close_position = _find_close_position(log_prices, gap_ratio) if len(indices) == 4 else None
    if close_position is None and not has_bar_range:
        return None
    close_index = None if close_position is None else indices[order[close_position]]
    return Bar(indices, indices[order[-1]], close_index, len(values))


def _has_bar_range(log_prices: FloatArray) -> bool:
    """Return whether the first and last column of `log_prices` (rows, fields) stay close and move together."""
    changes = np.diff(log_prices, axis=0)
    low_changes, high_changes = changes[:, 0], changes[:, -1]
    mean_range = (log_prices[:, -1] - log_prices[:, 0]).mean()
    return bool(
        0 < mean_range <= MAX_RANGE_TO_CHANGE_RATIO * np.abs(changes[:, 1:-1]).mean()
        and low_changes @ high_changes
        > MIN_HIGH_LOW_CORRELATION * np.linalg.norm(low_changes) * np.linalg.norm(high_changes)
    )


def _find_close_position(log_prices: FloatArray, gap_ratio: float) -> int | None:
    """Return which of the two middle columns of `log_prices` (rows, 4) the other continues on the next row."""
    differences = log_prices[:, 1] - log_prices[:, 2]
    if not differences.min() < 0 < differences.max():  # a market both rises and falls
        return None
    gaps = {close: np.abs(log_prices[1:, 3 - close] - log_prices[:-1, close]).mean() for close in (1, 2)}
    return next((close for close in gaps if gap_ratio * gaps[close] < gaps[3 - close]), None)
