"""Selects the default tenors of a curve whose tenors are known only from its data."""

import pandas as pd

from eigenhouse.tasks.readers.inference.tenors import get_tenor_months

RECENT_ROW_COUNT = 252
MIN_RECENT_SHARE = 0.9
MAX_BLANK_ROW_COUNT = 5
MIN_WINDOW_TENOR_COUNT = 2
# A longer list is the grid of a fitted curve, in which the long end would outweigh the rest.
MAX_TENOR_COUNT = 25
# Such a curve's short end is extrapolated, and is not published on every day.
BENCHMARK_MONTHS = (12, 24, 36, 60, 84, 120, 180, 240, 300, 360, 480, 600)
# Level, slope and curvature. They leave residuals only with a fourth tenor.
COMPONENT_COUNT = 3


def select_core_tenors(yields: pd.DataFrame, window: int, *, excludes_bills: bool) -> list[str]:
    """Return the tenors of `yields` (a row per date) that have enough quotes.

    A tenor that is omitted for too few quotes cannot fill a rolling `window`, so later dates never change an
    earlier window's tenors. A filter is skipped if it would leave too few tenors.
    """
    tenors = [str(tenor) for tenor in yields.columns]
    if len(tenors) > MAX_TENOR_COUNT:
        benchmark_tenors = [tenor for tenor in tenors if get_tenor_months(tenor) in BENCHMARK_MONTHS]
        tenors = benchmark_tenors if len(benchmark_tenors) > COMPONENT_COUNT else tenors
    bond_tenors = [tenor for tenor in tenors if get_tenor_months(tenor) >= 12]
    tenors = bond_tenors if excludes_bills and len(bond_tenors) > COMPONENT_COUNT else tenors
    quote_counts = yields.count()
    quoted_tenors = [tenor for tenor in tenors if quote_counts[tenor] >= min(len(yields) / 2, window)]
    return quoted_tenors if len(quoted_tenors) >= MIN_WINDOW_TENOR_COUNT else tenors


def has_irregular_tenor(yields: pd.DataFrame) -> bool:
    """Return whether a tenor of `yields` is sparse or discontinued, so that recent dates lack complete rows."""
    is_complete = yields.notna().all(axis=1)
    recent_share = is_complete[is_complete.cummax()].tail(RECENT_ROW_COUNT).mean()
    return not (recent_share >= MIN_RECENT_SHARE and is_complete.tail(MAX_BLANK_ROW_COUNT).any())
