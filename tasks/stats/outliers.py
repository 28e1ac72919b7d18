"""Rows that are far from the others, or that determine a component on their own."""

import numpy as np
lazy from scipy.special import betainccinv

from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.stats.chunks import CHUNK_CELLS, has_nan
from eigenhouse.tasks.stats.linalg import compute_squared_norms, is_well_conditioned
from eigenhouse.tasks.stats.pca.fit import PcaFit

OUTLIER_P_VALUE = 0.001
MIN_DOMINANT_SHARE = 0.25
RIDGE = 1e-9  # makes the correlations of dependent columns invertible


def compute_mahalanobis_d2(pca: PcaFit, values: FloatArray) -> FloatArray:
    """Return d² = Σ score² / eigenvalue for each row of `values` (n, p), over `pca.rank` components.

    A row with NaNs is measured on the variables that it has. All results are NaN if the matrix was
    smoothed, because its smallest eigenvalues are then arbitrary.
    """
    if pca.moments.is_smoothed:
        return np.full(len(values), np.nan)
    has_full_rank = pca.rank == len(pca.center) and is_well_conditioned(pca.eigenvalues)
    if has_full_rank and pca.moments.is_sample and (inverse_root := pca.moments.inverse_root) is not None:
        whitening = inverse_root / pca.moments.sd[:, None]
        d2 = compute_squared_norms(values, pca.center, whitening, is_upper_triangular=True)
    else:
        whitening = pca.weights[:, : pca.rank] / np.sqrt(pca.eigenvalues[: pca.rank]) / pca.scale[:, None]
        d2 = compute_squared_norms(values, pca.center, whitening)
    if not (pca.is_pairwise and has_nan(d2)):
        return d2
    correlation = pca.moments.covariance / np.outer(pca.moments.sd, pca.moments.sd)
    correlation += RIDGE * np.eye(len(correlation))
    precision = np.linalg.inv(correlation)
    incomplete_rows = np.flatnonzero(np.isnan(d2))
    missing_counts = np.isnan(values[incomplete_rows]).sum(axis=1)
    for missing_count in np.unique(missing_counts).tolist():
        rows = incomplete_rows[missing_counts == missing_count]
        chunk_count = 1 + len(rows) * (missing_count**2 + len(precision)) // (16 * CHUNK_CELLS)
        for chunk in np.array_split(rows, min(chunk_count, len(rows))):
            d2[chunk] = _compute_marginal_d2((values[chunk] - pca.center) / pca.moments.sd, precision)
    return d2


def compute_mahalanobis_threshold(pca: PcaFit, p_value: float, *, is_active: bool = True) -> float:
    """Return the d² that a normal row exceeds with probability `p_value`.

    For an active row, d² n / (n - 1)² is Beta(r / 2, (n - r - 1) / 2), where r is the rank (Wilks 1963).
    Any other row follows Hotelling's T². The result is NaN if r >= n - 1, where every d² is the same.
    """
    n, rank = pca.row_count, pca.rank
    if rank >= n - 1:
        return np.nan
    if is_active:
        return float(betainccinv(rank / 2, (n - rank - 1) / 2, p_value)) * (n - 1) ** 2 / n
    quantile = float(betainccinv(rank / 2, (n - rank) / 2, p_value))
    return quantile / (1 - quantile) * (n**2 - 1) / n


def find_dominant_rows(
    pca: PcaFit, active_scores: FloatArray, p_value: float
) -> list[tuple[int, int, float]]:
    """Return (row, component, share), zero-based, where one row dominates a column of `active_scores` (n, k).

    Its share of the sum of squares is above `MIN_DOMINANT_SHARE`, and above what the largest of n normal
    rows reaches with probability `p_value`, so that a small table is not flagged for being small.
    """
    n, row_weights = pca.moments.sample_size, pca.moments.row_weights
    threshold = max(MIN_DOMINANT_SHARE, betainccinv(0.5, (n - 2) / 2, p_value / n) * (n - 1) / n)
    dominant_rows, squares = [], np.empty(len(active_scores))
    for component in range(min(active_scores.shape[1], pca.rank)):
        squares = np.square(active_scores[:, component], out=squares)
        if row_weights is not None:
            squares *= row_weights
        total = squares.sum()
        dominant_rows += [
            (row, component, float(squares[row] / total))
            for row in np.flatnonzero(squares > threshold * total).tolist()
        ]
    return dominant_rows


def _compute_marginal_d2(standardized: FloatArray, precision: FloatArray) -> FloatArray:
    """Return d² on the observed variables of rows that all have the same number of NaNs."""
    missing = np.nonzero(np.isnan(standardized))[1].reshape(len(standardized), -1)
    filled = np.nan_to_num(standardized)
    gradients = np.take_along_axis(filled @ precision, missing, axis=1)
    # The conditional means minimise the complete row's d², and that minimum is the marginal d².
    conditional_means = -np.linalg.solve(
        precision[missing[:, :, None], missing[:, None]], gradients[..., None]
    )
    np.put_along_axis(filled, missing, conditional_means[..., 0], axis=1)
    return np.vecdot(filled @ precision, filled).clip(0)
