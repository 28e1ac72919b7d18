"""Finds the yields and prices that their neighbours in time, and across the curve or market, make implausible.

A jump is a move that exceeds what the other series explain, by more than both a fixed floor and a multiple of
the series' own recent moves. The result depends only on the values, never on the order in which they arrived.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eigenhouse.arrays import FloatArray, IntArray

# Floors of a yield's unexplained daily move, in percentage points. In the US, Japanese, euro, Canadian and
# British histories the largest real ones are 1.06 at the short end, 0.74 at the long end and 0.39 between.
SHORT_END_FLOOR = 1.25
LONG_END_FLOOR = 0.8
INTERIOR_FLOOR = 0.5
# Feeds write 0 for a missing quote.
ZERO_FLOOR = 0.2
# Of a log return: a 2:1 split is 0.69, and the worst day of a Dow stock in the 1990s is 0.36.
PRICE_FLOOR = 0.55
MAX_MARKET_RETURN = 0.3
MIN_MARKET_SIZE = 3
# A jump also exceeds this multiple of the median absolute move within SCALE_RADIUS quotes.
SCALE_MULTIPLE = 8
SCALE_RADIUS = 20
MIN_SCALE_MOVES = 8
# A series that has not returned this many quotes after a jump has shifted for good, as at a split.
MAX_EXCURSION_LENGTH = 20
REFERENCE_LENGTH = 5


class Excursion(NamedTuple):
    """Consecutive implausible quotes of one column, and the row of the plausible quote that they jump from."""

    column: int
    rows: IntArray
    reference_row: int


def find_excursions(values: FloatArray, days: IntArray, *, is_yield: bool) -> Iterator[Excursion]:
    """Screen `values` (dates, series), in which NaN is no quote. `days` numbers the ascending dates.

    Yields are in percent, with the columns in order of maturity.
    """
    levels = values if is_yield else np.log(np.maximum(values, np.finfo(float).tiny))
    for column in range(levels.shape[1]):
        rows = np.flatnonzero(~np.isnan(levels[:, column]))
        series, resume_index = levels[rows, column], 0
        moves = np.abs(np.diff(series, prepend=series[:1]))
        for index in np.flatnonzero(moves > (ZERO_FLOOR if is_yield else PRICE_FLOOR)).tolist():
            if index < resume_index:
                continue
            before, after = levels[rows[index - 1]], levels[rows[index]]
            if is_yield:
                excess, floor = _measure_yield_move(before, after, column)
                floor *= max(1, (days[rows[index]] - days[rows[index - 1]]) / 7) ** 0.5
            else:
                excess, floor = _measure_price_move(before, after, column), PRICE_FLOOR
            if excess > floor and excess > SCALE_MULTIPLE * _estimate_scale(moves, days[rows], index):
                start, stop, resume_index = _delimit_excursion(series, index, is_yield=is_yield)
                yield Excursion(column, rows[start:stop], int(rows[index if stop == index else index - 1]))


def _compute_excess(move: float, explaining_moves: list[float]) -> float:
    """Return the distance of `move` from the interval that spans 0 and `explaining_moves`."""
    return max(move - max([0, *explaining_moves]), min([0, *explaining_moves]) - move, 0)


def _is_unit_change(before: float, after: float) -> bool:
    """Percent, decimals and basis points differ by factors of 100."""
    return before * after > 0 and 80 < max(before / after, after / before) < 125


def _measure_yield_move(before: FloatArray, after: FloatArray, column: int) -> tuple[float, float]:
    """Return the part of the move that the adjacent tenors do not explain, and its floor."""
    moves, is_zero = after - before, (before == 0) | (after == 0)
    if _is_unit_change(before[column], after[column]):
        return abs(moves[column]), SHORT_END_FLOOR
    # Zeros in adjacent tenors must not confirm each other.
    quoted = np.flatnonzero(~np.isnan(moves) & ~(is_zero & is_zero[column]))
    shorter, longer = quoted[quoted < column][-1:], quoted[quoted > column][:1]
    excess = _compute_excess(moves[column], [*moves[shorter], *moves[longer]])
    if is_zero[column]:
        return excess, ZERO_FLOOR
    return excess, (INTERIOR_FLOOR if len(longer) else LONG_END_FLOOR) if len(shorter) else SHORT_END_FLOOR


def _measure_price_move(before: FloatArray, after: FloatArray, column: int) -> float:
    """Return the part of the log return that the market's median return does not explain."""
    returns = after - before
    quoted_returns = returns[~np.isnan(returns)]
    market_return = float(np.median(quoted_returns)) if len(quoted_returns) >= MIN_MARKET_SIZE else 0.0
    # A whole market that moves further has changed its unit.
    return _compute_excess(
        returns[column], [market_return] if abs(market_return) <= MAX_MARKET_RETURN else []
    )


def _estimate_scale(moves: FloatArray, days: IntArray, index: int) -> float:
    """Return the typical absolute move around `index`, scaled up if that move spans a gap in the quotes."""
    window = slice(max(index - SCALE_RADIUS, 1), index + SCALE_RADIUS + 1)
    if len(moves[window]) < MIN_SCALE_MOVES:
        return 0.0
    step_days = np.median(days[window] - days[window.start - 1 :][: len(moves[window])])
    # A long weekend is no gap.
    step_count = max(1, (days[index] - days[index - 1]) / (4 * step_days))
    return float(np.median(moves[window]) * step_count**0.5)


def _delimit_excursion(series: FloatArray, index: int, *, is_yield: bool) -> tuple[int, int, int]:
    """Return the start and stop of the quotes to blame for the jump to `index`, and where to resume."""
    before, after = series[index - 1], series[index]
    if is_yield and before == 0:
        return int(np.flatnonzero(series[:index]).max(initial=-1)) + 1, index, index
    has_returned = np.abs(series[index:] - before) < np.abs(series[index:] - after)
    if is_yield and after == 0:
        has_returned = series[index:] != 0
    length = int(has_returned.argmax()) or len(has_returned)
    if not has_returned[: MAX_EXCURSION_LENGTH + 1].any() and _is_return(series, index):
        return index - 1, index, index
    is_unbounded = is_yield and (after == 0 or _is_unit_change(before, after))
    # A price that has not returned may be a split, and every later price is then right.
    if is_unbounded or (length <= MAX_EXCURSION_LENGTH and (is_yield or has_returned.any())):
        return index, index + length, index + length + 1
    return index, index + 1, index + 1


def _is_return(series: FloatArray, index: int) -> bool:
    """Return whether the quote before `index` is the outlier: the first quote, or a spike just below its floor."""
    if index == 1:
        return len(series) > 2 and series[index] != 0
    reference = np.median(series[max(index - 1 - REFERENCE_LENGTH, 0) : index - 1])
    return abs(series[index] - reference) < abs(series[index - 1] - reference)
