"""Exact updates of one factor at a time for simplimax, whose gradient search converges slowly.

Adding a multiple aᵢ of every other column to column j multiplies the squares of column i by
1 − 2aᵢφᵢⱼ + aᵢ². For a given set of small loadings, the optimal a is therefore a ridge regression.
Alternating it with the choice of that set cannot raise the criterion (Kiers 1994).
"""

import numpy as np

from eigenhouse.arrays import FloatArray

ALTERNATION_COUNT = 3
MAX_NOISE_SD = 0.5
# Keeps the regression solvable when the small loadings are exactly zero. It is a share of the other columns'
# sum of squares, so that rounding cannot absorb it.
MIN_RIDGE = 1e-15


def improve_axes(
    loadings: FloatArray, axes: FloatArray, candidate_count: int, rng: np.random.Generator
) -> FloatArray:
    """Return `axes` (k, k) with each factor replaced in turn by the best of `candidate_count` candidates.

    The first candidate starts from the factor itself, and the others from random perturbations of it.
    """
    for factor in range(len(axes)):
        starts = rng.standard_normal((candidate_count, len(axes) - 1)) / np.sqrt(len(axes) - 1)
        starts *= MAX_NOISE_SD * rng.random((candidate_count, 1))
        starts[0] = 0
        axes = _update_factor(loadings, axes, factor, starts)
    return axes


def _update_factor(
    loadings: FloatArray, axes: FloatArray, factor: int, coefficients: FloatArray
) -> FloatArray:
    """Optimize each row of `coefficients` (candidates, k − 1), and return the axes of the best."""
    variable_count, other_count = len(loadings), len(axes) - 1
    is_other = np.arange(len(axes)) != factor
    rotated = loadings @ np.linalg.inv(axes).T
    column, others = rotated[:, factor], rotated[:, is_other]
    correlations = axes[:, factor] @ axes[:, is_other]
    products = (others[:, :, None] * others[:, None, :]).reshape(variable_count, -1)

    # Row m of `other_sums` has each other column's part of their m smallest squares.
    squares = (others**2).ravel()
    smallest = np.argsort(squares, kind="stable")[:variable_count]
    other_sums = np.zeros((variable_count + 1, other_count))
    other_sums[np.arange(1, variable_count + 1), smallest % other_count] = squares[smallest]
    other_sums = other_sums.cumsum(axis=0)
    displaced_squares = squares[smallest][::-1]

    candidate_squares = (column + coefficients @ others.T) ** 2
    for _ in range(ALTERNATION_COUNT):
        sorted_squares = np.sort(candidate_squares, axis=1)
        small_counts = np.maximum((sorted_squares < displaced_squares).sum(axis=1), 1)
        mask = (
            candidate_squares <= sorted_squares[np.arange(len(small_counts)), small_counts - 1, None]
        ) * 1.0
        penalties = other_sums[variable_count - small_counts] + MIN_RIDGE * squares.sum()
        normal_matrices = mask @ products
        normal_matrices[:, :: other_count + 1] += penalties
        coefficients = np.linalg.solve(
            normal_matrices.reshape(-1, other_count, other_count),
            (penalties * correlations - (mask * column) @ others)[:, :, None],
        )[:, :, 0]
        candidate_squares = (column + coefficients @ others.T) ** 2
    scales = 1 - 2 * coefficients * correlations + coefficients**2
    values = np.vecdot(mask, candidate_squares) + np.vecdot(penalties, scales)

    updated = axes.copy()
    updated[:, is_other] -= np.outer(axes[:, factor], coefficients[values.argmin()])
    return updated / np.linalg.norm(updated, axis=0)
