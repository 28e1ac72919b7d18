"""Bootstrap samples of rows: independent rows, or circular blocks of a time series."""

from dataclasses import dataclass
from math import ceil, log10, sqrt

import numpy as np

from eigenhouse.arrays import FloatArray, IntArray
from eigenhouse.tasks.stats.linalg import divide_or_fill
from eigenhouse.tasks.stats.sampling import hash_rows

MIN_RELATIVE_WEIGHT = 0.01
PERSISTENT_AUTOCORRELATION = 0.9
INSIGNIFICANT_LAG_COUNT = 5  # this many consecutive insignificant autocorrelations end the dependence


@dataclass(frozen=True)
class Resampler:
    """Draws blocks of `block_length` consecutive entries of `order` (n,), a permutation of the rows."""

    order: IntArray
    block_length: int
    seed: int

    def draw_indices(self, replicate: int) -> IntArray:
        """Return the row indices (n,) of sample number `replicate`, independently of the other samples."""
        row_count = len(self.order)
        generator = np.random.default_rng([self.seed, replicate])
        starts = generator.integers(row_count, size=ceil(row_count / self.block_length))
        positions = (starts[:, None] + np.arange(self.block_length)).ravel()[:row_count]
        return self.order.take(positions, mode="wrap")


def create_resampler(
    values: FloatArray, *, seed: int, is_ordered: bool, row_weights: FloatArray | None = None
) -> Resampler:
    """Return the resampler of `values` (n, p).

    With `is_ordered`, the rows are a time series, resampled in circular blocks (Politis and Romano 1992).
    Otherwise the samples are invariant to row order; `row_weights` (n,) then distinguish duplicate rows.
    """
    if is_ordered:
        # Under exponential decay only the recent rows count, and they must span many blocks.
        weighted = (
            values if row_weights is None else values[row_weights >= MIN_RELATIVE_WEIGHT * row_weights.max()]
        )
        return Resampler(np.arange(len(values)), estimate_block_length(weighted), seed)
    keys = hash_rows(values, seed)
    order = np.argsort(keys) if row_weights is None else np.lexsort((row_weights, keys))
    return Resampler(order, 1, seed)


def is_persistent(values: FloatArray) -> bool:
    """Return whether most columns of the time series `values` (n, p) are too autocorrelated for any block."""
    # The mean squared change of a stationary series is 2σ²(1 − ρ).
    return (
        2
        * sum(
            np.nansum(np.diff(column) ** 2) / max(np.isfinite(np.diff(column)).sum(), 1)
            < 2 * np.nanvar(column) * (1 - PERSISTENT_AUTOCORRELATION)
            for column in values.T
        )
        > values.shape[1]
    )


def estimate_block_length(values: FloatArray) -> int:
    """Return the block length for the second moments of the time series `values` (n, p).

    Applies the rule of Politis and White (2004; Patton, Politis and White 2009) to the rows' squared
    standardized norms, which reflect both autocorrelation and volatility clustering. NaN is ignored.
    """
    row_count, series = len(values), np.zeros(len(values))
    for column in values.T:
        if (is_observed := ~np.isnan(column)).any():
            squares = (column[is_observed] - column[is_observed].mean()) ** 2
            series[is_observed] += divide_or_fill(squares, squares.mean(), 1) - 1
    autocovariances = np.fft.irfft(np.abs(np.fft.rfft(series - series.mean(), 2 * row_count)) ** 2)
    max_lag = min(ceil(sqrt(row_count)) + INSIGNIFICANT_LAG_COUNT, row_count - 1)
    autocorrelations = divide_or_fill(autocovariances[1 : max_lag + 1], autocovariances[0], 0)
    is_significant = np.abs(autocorrelations) > 2 * sqrt(log10(row_count) / row_count)
    last_lag = next(
        lag for lag in range(max_lag + 1) if not is_significant[lag : lag + INSIGNIFICANT_LAG_COUNT].any()
    )
    lags = np.arange(1, min(2 * last_lag, max_lag) + 1)
    terms = np.minimum(2 - 2 * lags / max(len(lags), 1), 1) * autocorrelations[: len(lags)]  # flat-top kernel
    ratio = 2 * (lags @ terms) / max(1 + 2 * terms.sum(), 1)
    length = (max(1.5 * ratio**2, 1) * row_count) ** (1 / 3)  # at least ∛n
    return ceil(min(length, 3 * sqrt(row_count), row_count / 5))  # leaves enough blocks to resample
