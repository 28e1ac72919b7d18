"""Determines the unit of the yields in a file or query."""

import numpy as np
lazy import pandas as pd

from eigenhouse.configs.analysis import Options
from eigenhouse.configs.units import BP_PER_PERCENT, compute_move_limit, resolve_bp_per_unit
from eigenhouse.tasks.preprocessing.columns import has_date_dtype

# As decimals, such yields would exceed 100%. As basis points, they would stay under 40 bp and barely move.
PERCENT_RANGE = (1.0, 40.0)


def infer_percent_per_unit(yields: pd.DataFrame, options: Options) -> float | None:
    """Return the percent in one unit of `yields`, before `multiply`, or None if that is unknown."""
    # `unit` describes the prepared values, which keep the yields' dimension only under these transforms.
    if options.unit and options.transform in ("none", "diff"):
        bp_per_unit = resolve_bp_per_unit(options.unit, options.multiply, is_percent=False)
        return bp_per_unit and bp_per_unit * options.multiply / BP_PER_PERCENT
    return 1.0 if _is_clearly_percent(yields) else None


def _is_clearly_percent(yields: pd.DataFrame) -> bool:
    """Return whether `yields`, with a column per tenor, are implausible in any unit but percent."""
    levels = yields.to_numpy(float, na_value=np.nan)
    moves = np.abs(np.diff(levels, axis=0))
    if not len(moves := moves[np.isfinite(moves)]):
        return False
    interval_days = 1.0
    if has_date_dtype(yields.index):
        dates = yields.index.to_numpy().astype("datetime64[D]")
        interval_days = float(np.median(np.abs(np.diff(dates).astype(int))))
    largest = np.abs(levels[np.isfinite(levels)]).max()
    is_calm = moves.mean() < compute_move_limit(interval_days)
    return bool(PERCENT_RANGE[0] <= largest <= PERCENT_RANGE[1] and is_calm)
