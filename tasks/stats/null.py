"""Draws the correlation matrices that independent variables would give under a sample's design.

The draws are Wishart matrices, so their cost does not grow with the number of rows.
"""

from collections.abc import Callable

import numpy as np
lazy from scipy.linalg import eigvalsh_tridiagonal

from eigenhouse.arrays import FloatArray, IntArray
from eigenhouse.tasks.stats.chunks import map_in_threads
from eigenhouse.tasks.stats.moments import (
    MIN_SMOOTHED_EIGENVALUE,
    Moments,
    compute_effective_size,
    smooth_correlation,
)

BATCH_CELLS = 50_000
MAX_GIL_HOLDING_SIZE = 500  # numpy holds the GIL in a LAPACK call that returns no more values
WEIGHT_STRATUM_COUNT = 6


def simulate_null(
    moments: Moments, statistic: Callable[[FloatArray], FloatArray], seed: int, draw_count: int
) -> FloatArray:
    """Return `statistic` of `draw_count` null correlation matrices, which it receives in stacks (d, p, p).

    Each correlation has the sampling variance that the weights, the pair's rows and the estimator give it.
    """
    error_ratios = moments.compute_error_ratios()

    def evaluate_roots(roots: FloatArray) -> FloatArray:
        correlations = roots @ roots.mT
        if error_ratios is None:
            return statistic(correlations)
        return statistic(
            smooth_correlation((correlations * error_ratios).clip(-1, 1), MIN_SMOOTHED_EIGENVALUE)[0]
        )

    return map_null_roots(moments, evaluate_roots, seed, draw_count)


def map_null_roots(
    moments: Moments, statistic: Callable[[FloatArray], FloatArray], seed: int, draw_count: int
) -> FloatArray:
    """Return `statistic` of stacks of roots T (d, p, m), where TT' is the null correlation of complete rows."""
    variable_count, strata = len(moments.sd), _stratify_weights(moments)
    cells_per_draw = variable_count * min(variable_count, moments.row_count - 1)
    max_batch_count = max(1, draw_count // (MAX_GIL_HOLDING_SIZE // variable_count + 1))
    batch_count = min(max_batch_count, -(-draw_count * cells_per_draw // BATCH_CELLS))

    def simulate_batch(batch: IntArray) -> FloatArray:
        generator = np.random.default_rng([seed, batch[0]])
        parts = [
            _draw_wishart_roots(generator, len(batch), variable_count, dof) * weight**0.5
            for dof, weight in strata
        ]
        roots = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
        roots /= np.sqrt(np.einsum("dij,dij->di", roots, roots))[..., None]
        return statistic(roots)

    return np.concatenate(map_in_threads(simulate_batch, np.array_split(np.arange(draw_count), batch_count)))


def draw_white_spectra(row_count: int, variable_count: int, seed: int, draw_count: int) -> FloatArray:
    """Return (draws, min(p, n - 1)) descending eigenvalues of the covariance of white noise, scaled to sum to p.

    A bidiagonal model (Dumitriu and Edelman 2002) takes O(p²) time. The largest eigenvalue of the
    correlation matrix is lower by a share of order 1 / p.
    """
    rank, dof = sorted([variable_count, row_count - 1])
    generator = np.random.default_rng(seed)
    spectra = np.empty((draw_count, rank))
    for spectrum in spectra:
        diagonal, subdiagonal = (
            generator.chisquare(dof - np.arange(rank)),
            generator.chisquare(np.arange(rank - 1, 0, -1)),
        )
        spectrum[::-1] = eigvalsh_tridiagonal(
            diagonal + np.append(0, subdiagonal), np.sqrt(diagonal[:-1] * subdiagonal), lapack_driver="sterf"
        )
    return spectra * variable_count / spectra.sum(axis=1, keepdims=True)


def _stratify_weights(moments: Moments) -> list[tuple[int, float]]:
    """Approximate the row weights by a few strata of equal weights: (degrees of freedom, weight) of each.

    One stratum of Kish's size would understate the largest null eigenvalue.
    """
    if moments.row_weights is None:
        return [(moments.row_count - 1, 1.0)]
    weights = np.sort(moments.row_weights)[::-1]
    cumulative_squares = np.cumsum(weights**2)
    limits = cumulative_squares[-1] * np.arange(1, WEIGHT_STRATUM_COUNT) / WEIGHT_STRATUM_COUNT
    parts = np.split(weights, np.unique(np.searchsorted(cumulative_squares, limits) + 1))
    sizes = [(round(compute_effective_size(part)), float(part.sum())) for part in parts if part.sum() > 1e-9]
    strata = [(size, total / size) for size, total in sizes]
    dof, weight = strata[len(strata) // 2]
    strata[len(strata) // 2] = (dof - 1, weight)  # centring takes one degree of freedom
    return [stratum for stratum in strata if stratum[0]]


def _draw_wishart_roots(
    generator: np.random.Generator, draw_count: int, variable_count: int, dof: int
) -> FloatArray:
    """Draw triangular T such that TT' is distributed as a cross-product of normal rows (after Bartlett)."""
    rank = min(variable_count, dof)
    roots = np.zeros((draw_count, variable_count, rank))
    is_below_diagonal, diagonal = np.tri(variable_count, rank, -1, dtype=bool), np.arange(rank)
    roots[:, is_below_diagonal] = generator.standard_normal((draw_count, int(is_below_diagonal.sum())))
    roots[:, diagonal, diagonal] = np.sqrt(generator.chisquare(dof - diagonal, (draw_count, rank)))
    return roots
