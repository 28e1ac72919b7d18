"""Validation of the correlation matrix of a factor model."""

from collections.abc import Sequence

import numpy as np

from eigenhouse.arrays import BoolArray, FloatArray
from eigenhouse.errors import FitError, TooFewRowsError
from eigenhouse.tasks.stats.linalg import SINGULAR_EIGENVALUE

NULL_SPACE_TOLERANCE = 1e-8  # on a column's squared projection onto the null space


def decompose_correlation(
    correlation: FloatArray, row_count: int, names: Sequence[str]
) -> tuple[FloatArray, FloatArray]:
    """Return the ascending eigenvalues (p,) and the eigenvectors (p, p) of `correlation`.

    Raise `TooFewRowsError` unless `row_count` > p, and `FitError` unless the matrix is finite and positive
    definite.
    """
    if row_count <= len(names):
        raise TooFewRowsError(
            f"Factor analysis of {len(names)} variables requires at least {len(names) + 1} rows, got "
            f"{row_count}. Add rows, select fewer columns, or use PCA."
        )
    if (undefined_counts := (~np.isfinite(correlation)).sum(axis=0)).any():
        raise FitError(
            f"Some correlations of {format_names(names, undefined_counts == undefined_counts.max())} are "
            "undefined: a column is constant or shares too few rows with another. Exclude it."
        )
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    if eigenvalues[0] < -SINGULAR_EIGENVALUE * eigenvalues[-1]:
        raise FitError(
            f"The correlation matrix is not positive semidefinite (smallest eigenvalue {eigenvalues[0]:.3g}), "
            "which pairwise correlations can cause. Set `missing` to drop or impute."
        )
    if (is_null := eigenvalues < SINGULAR_EIGENVALUE * eigenvalues[-1]).any():
        is_dependent = (eigenvectors[:, is_null] ** 2).sum(axis=1) > NULL_SPACE_TOLERANCE
        raise FitError(
            f"The correlation matrix is singular: {format_names(names, is_dependent)} are linearly dependent. "
            f"Exclude {is_null.sum()} of them. If correlations are pairwise, set `missing` to drop or impute."
        )
    return eigenvalues, eigenvectors


def format_names(names: Sequence[str], mask: BoolArray) -> str:
    """Return the `names` that `mask` selects, quoted and comma-separated."""
    return ", ".join(repr(str(names[index])) for index in np.flatnonzero(mask).tolist())
