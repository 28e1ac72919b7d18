"""The eigenvalues that the parallel analysis of factors compares, as in `psych::fa.parallel`."""

import numpy as np

from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.stats.factors.starts import MIN_UNIQUENESS
from eigenhouse.tasks.stats.linalg import EPSILON

ITERATION_COUNT = 100
MAX_LOADING = (1 - MIN_UNIQUENESS) ** 0.5


def compute_reduced_eigenvalues(correlations: FloatArray) -> FloatArray:
    """Return the descending eigenvalues (d, p) of `correlations` (d, p, p) with communalities on the diagonal.

    The communalities are those of one minres factor. Damped Jacobi iterations (Comrey 1962) fit all the
    matrices at once, and need no inverse, so a matrix can be singular.
    """
    identity = np.eye(correlations.shape[-1])
    off_diagonal = correlations - identity
    eigenvalues, eigenvectors = np.linalg.eigh(off_diagonal)
    loadings = eigenvectors[..., -1] * np.sqrt(eigenvalues[..., -1:].clip(0))
    for _ in range(ITERATION_COUNT):
        squares = loadings**2
        other_squares = squares.sum(axis=-1, keepdims=True) - squares + EPSILON
        loadings += np.matvec(off_diagonal, loadings) / other_squares
        loadings = (loadings / 2).clip(-MAX_LOADING, MAX_LOADING)
    return np.linalg.eigvalsh(off_diagonal + loadings[..., None] ** 2 * identity)[..., ::-1]
