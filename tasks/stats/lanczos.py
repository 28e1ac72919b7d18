"""Lanczos iteration with full reorthogonalisation, vectorized over several symmetric matrices."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from eigenhouse.arrays import BoolArray, FloatArray
from eigenhouse.tasks.stats.linalg import decompose_symmetric

RESIDUAL_TOLERANCE = 1e-8  # relative to the eigenvalue
BREAKDOWN_RATIO = 1e-10  # of a new direction's norm to that of the product that it came from


class RitzPairs(NamedTuple):
    """Approximate eigenpairs: descending `values` (matrices, steps) and `vectors` (matrices, steps, p)."""

    values: FloatArray
    vectors: FloatArray
    is_converged: BoolArray


def iter_ritz_pairs(
    multiply: Callable[[FloatArray], FloatArray], starts: FloatArray, step_counts: Sequence[int]
) -> Iterator[RitzPairs]:
    """Yield the Ritz pairs after each of `step_counts`, until a Krylov space of `starts` is exhausted.

    `multiply` takes vectors with the shape of `starts` (matrices, p), and multiplies each by its matrix.
    The largest eigenvalues converge first. A repeated eigenvalue may be found only once.
    """
    max_step_count = max(step_counts)
    basis = np.empty((len(starts), max_step_count, starts.shape[1]))
    projected = np.zeros((len(starts), max_step_count, max_step_count))
    directions, norms = starts, np.linalg.norm(starts, axis=1)
    products = starts
    for step in range(max_step_count):
        if not (norms > BREAKDOWN_RATIO * np.linalg.norm(products, axis=1)).all():
            return
        basis[:, step] = directions / norms[:, None]
        products = multiply(basis[:, step])
        recent, filled = slice(max(step - 1, 0), step + 1), slice(step + 1)
        projected[:, step, recent] = np.matvec(basis[:, recent], products)
        directions = products - np.vecmat(projected[:, step, recent], basis[:, recent])
        directions -= np.vecmat(np.matvec(basis[:, filled], directions), basis[:, filled])
        norms = np.linalg.norm(directions, axis=1)
        if step + 1 in step_counts:
            values, coordinates = decompose_symmetric(projected[:, filled, filled])
            residuals = np.abs(coordinates[:, -1]) * norms[:, None]
            vectors = np.ascontiguousarray(coordinates.mT) @ basis[:, filled]
            yield RitzPairs(values, vectors, residuals < RESIDUAL_TOLERANCE * values)
