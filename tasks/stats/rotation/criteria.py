"""The objectives that rotations minimize, scaled as in GPArotation and psych (Bernaards and Jennrich 2005).

Each maps a stack of loadings (starts, p, k) to values (starts,) and gradients (starts, p, k).
"""

from collections.abc import Callable

import numpy as np

from eigenhouse.arrays import FloatArray

GEOMIN_DELTA = 0.01  # GPArotation's default

type Criterion = Callable[[FloatArray], tuple[FloatArray, FloatArray]]


def compute_inner_products(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the Frobenius inner products (starts,) of two stacks of matrices."""
    return np.einsum("sij,sij->s", first, second)


def evaluate_varimin(loadings: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Evaluate ¼ of the sum of squared deviations of the squared loadings from their column means."""
    squares = loadings * loadings
    squares -= np.einsum("sij->sj", squares)[:, None, :] / loadings.shape[1]
    return compute_inner_products(squares, squares) / 4, loadings * squares


def evaluate_varimax(loadings: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Evaluate the negative of the varimin criterion."""
    values, gradients = evaluate_varimin(loadings)
    return -values, -gradients


def evaluate_quartimax(loadings: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Evaluate −¼ of the sum of the fourth powers of the loadings."""
    gradients = -loadings * loadings * loadings
    return compute_inner_products(loadings, gradients) / 4, gradients


def evaluate_quartimin(loadings: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Evaluate ¼ of the sum of the products of squared loadings over ordered pairs of distinct factors."""
    gradients = loadings * ((loadings * loadings) @ (1 - np.eye(loadings.shape[2])))
    return compute_inner_products(loadings, gradients) / 4, gradients


def evaluate_bifactor(loadings: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Evaluate 4 times the quartimin of all but the first, general, factor (Jennrich and Bentler 2011)."""
    values, gradients = evaluate_quartimin(loadings * (np.arange(loadings.shape[2]) > 0))
    return 4 * values, 4 * gradients


def evaluate_geomin(loadings: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Evaluate the sum over variables of the geometric mean of the squared loadings plus δ (Browne 2001)."""
    squares = loadings * loadings + GEOMIN_DELTA
    means = np.exp(np.log(squares).mean(axis=2, keepdims=True))
    return means.sum(axis=(1, 2)), 2 / loadings.shape[2] * means * loadings / squares


def evaluate_simplimax(loadings: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Evaluate the sum of the p smallest squared loadings (Kiers 1994)."""
    start_count, variable_count, _ = loadings.shape
    squares = loadings * loadings
    thresholds = np.partition(squares.reshape(start_count, -1), variable_count - 1)[:, variable_count - 1]
    small_loadings = loadings * (squares <= thresholds[:, None, None])
    return compute_inner_products(small_loadings, small_loadings), 2 * small_loadings
