"""The one path from rows, or from a given matrix, to the moments that every model fits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import batched, groupby
from typing import Literal

import numpy as np

from eigenhouse.arrays import FloatArray, IntArray
from eigenhouse.tasks.stats.chunks import has_nan
from eigenhouse.tasks.stats.covariance import compute_decay_weights, denoise_covariance, shrink_ledoit_wolf
from eigenhouse.tasks.stats.moments import (
    MIN_SMOOTHED_EIGENVALUE,
    Moments,
    compute_moments,
    compute_pairwise_moments,
    is_constant,
    smooth_correlation,
    to_correlation,
)
from eigenhouse.tasks.stats.polychoric import compute_polychoric
from eigenhouse.tasks.stats.spearman import compute_spearman

DEFAULT_HALF_LIFE = 40.0
WINDOW_BATCH_CELLS = 100_000


@dataclass(frozen=True)
class Estimator:
    """The options of the same names. With `scale`, Ledoit-Wolf shrinks the correlations, not the covariances."""

    scale: bool = True
    correlation: Literal["pearson", "spearman", "polychoric"] = "pearson"
    covariance: Literal["sample", "ewma", "ledoit-wolf", "denoised"] = "sample"
    half_life: float = DEFAULT_HALF_LIFE

    def combine_weights(self, row_count: int, row_weights: FloatArray | None) -> FloatArray | None:
        """Return `row_weights` times the decay of `ewma`, with mean 1, or None if all rows weigh the same."""
        if self.covariance == "ewma":
            decay = compute_decay_weights(row_count, self.half_life)
            row_weights = decay if row_weights is None else decay * row_weights
        if row_weights is None or not row_count or row_weights.min() == row_weights.max():
            return None
        relative_weights = row_weights / row_weights.max()
        return relative_weights / relative_weights.mean()


def estimate_moments(
    values: FloatArray,
    names: Sequence[str],
    estimator: Estimator,
    row_weights: FloatArray | None = None,
    *,
    is_complete: bool = False,
) -> Moments:
    """Estimate the moments of `values` (n, p), oldest row first. A NaN is deleted pairwise.

    `mean` and `sd` are those of the values even if the correlations are rank-based. `is_complete` spares the
    search for a NaN.
    Raise `FitError` as `compute_moments`, `compute_pairwise_moments` and `compute_polychoric` do.
    """
    weights = estimator.combine_weights(len(values), row_weights)
    is_complete = is_complete or not has_nan(values)
    moments = (compute_moments if is_complete else compute_pairwise_moments)(values, names, weights)
    if estimator.correlation != "pearson":
        return _correlate_ranks(values, names, moments, estimator)
    if estimator.covariance == "ledoit-wolf":
        covariance, shrinkage = shrink_ledoit_wolf(
            values, moments.mean, moments.covariance, weights, scale=estimator.scale
        )
        return replace(_replace_covariance(moments, covariance, "Ledoit-Wolf shrinkage"), shrinkage=shrinkage)
    return denoise_moments(moments) if estimator.covariance == "denoised" else moments


def estimate_window_covariances(
    values: FloatArray, estimator: Estimator, row_weights: FloatArray | None, starts: IntArray, ends: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the mean (w, p) and covariance (w, p, p) of `estimate_moments` for each `values[start:end]`.

    `values` (n, p) must be complete, and the correlations not polychoric. Nothing is validated,
    and a constant column is allowed.
    """
    parts, first = [], 0
    for row_count, run in groupby((ends - starts).tolist()):
        stop = first + len(list(run))
        batch_size = max(1, WINDOW_BATCH_CELLS // (row_count * values.shape[1]))
        for batch in batched(starts[first:stop], batch_size, strict=False):
            rows = np.add.outer(batch, np.arange(row_count))
            parts.append(_estimate_windows(values, estimator, row_weights, rows))
        first = stop
    means, covariances = map(np.concatenate, zip(*parts, strict=True))
    return means, covariances


def denoise_moments(moments: Moments) -> Moments:
    """Return `moments` with the covariance of `denoise_covariance`."""
    covariance, signal_count = denoise_covariance(moments.covariance, moments.sample_size)
    return replace(_replace_covariance(moments, covariance, "denoising"), signal_count=signal_count)


def build_matrix_moments(matrix: FloatArray, row_count: int) -> Moments:
    """Return the moments, with mean 0, of a correlation or covariance `matrix` (p, p) of `row_count` rows.

    `matrix` must be symmetric, with a positive diagonal. If rounding left it indefinite, it is smoothed.
    """
    sd = np.sqrt(np.diag(matrix))
    correlation, is_smoothed = smooth_correlation(to_correlation(matrix), MIN_SMOOTHED_EIGENVALUE)
    return Moments(
        row_count,
        np.zeros(len(sd)),
        sd,
        (correlation * np.outer(sd, sd)).view,
        correlation,
        is_smoothed,
        method="a smoothed matrix" if is_smoothed else None,
    )


def _estimate_windows(
    values: FloatArray, estimator: Estimator, row_weights: FloatArray | None, rows: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the means and covariances of windows of equal length, whose indices are `rows` (w, n)."""
    shares = np.ones(rows.shape) if row_weights is None else row_weights[rows]
    if (decay := estimator.combine_weights(rows.shape[1], None)) is not None:
        shares *= decay
    shares /= shares.sum(axis=1, keepdims=True)
    concentrations = np.vecdot(shares, shares)
    root, last_rows = values[rows], values[rows[:, -1]]
    root -= last_rows[:, None]  # centres a constant column to exactly zero
    offsets = np.vecmat(shares, root)
    root -= offsets[:, None]
    root *= np.sqrt(shares / (1 - concentrations[:, None]))[..., None]
    means, covariances = last_rows + offsets, root.mT @ root
    sd = np.sqrt(np.linalg.diagonal(covariances))
    is_varying = ~is_constant(means, sd)
    covariances *= is_varying[:, :, None] & is_varying[:, None, :]
    sd *= is_varying
    for window, covariance in enumerate(covariances):
        weights = None if row_weights is None and decay is None else shares[window] * rows.shape[1]
        if estimator.correlation == "spearman":
            covariance[:] = compute_spearman(values[rows[window]], weights) * np.outer(sd[window], sd[window])
        elif estimator.covariance == "ledoit-wolf":
            covariance[:] = shrink_ledoit_wolf(
                values[rows[window]], means[window], covariance, weights, scale=estimator.scale
            )[0]
        elif estimator.covariance == "denoised":
            covariance[:] = denoise_covariance(covariance, round(1 / concentrations[window]))[0]
    return means, covariances


def _correlate_ranks(
    values: FloatArray, names: Sequence[str], moments: Moments, estimator: Estimator
) -> Moments:
    information = None
    if estimator.correlation == "spearman":
        unsmoothed = compute_spearman(values, moments.row_weights)
    else:
        polychoric = compute_polychoric(values, names, moments.row_weights, moments.correlation)
        unsmoothed, information = polychoric.correlation, polychoric.information
    correlation, is_smoothed = smooth_correlation(unsmoothed, MIN_SMOOTHED_EIGENVALUE)
    return replace(
        moments,
        _compute_covariance=(correlation * np.outer(moments.sd, moments.sd)).view,
        _correlation=correlation,
        is_smoothed=is_smoothed,
        item_information=information,
        method=f"{'Spearman' if information is None else 'polychoric'} correlations",
    )


def _replace_covariance(moments: Moments, covariance: FloatArray, method: str) -> Moments:
    return replace(
        moments,
        sd=np.sqrt(np.diag(covariance)),
        _compute_covariance=covariance.view,
        _correlation=None,
        method=method,
        observed=moments,
    )
