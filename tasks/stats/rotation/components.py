"""Rotated principal components, as `psych::principal`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eigenhouse.arrays import FloatArray, IntArray
from eigenhouse.errors import FitError
from eigenhouse.tasks.stats.rotation.methods import RotatedLoadings, rotate_loadings

MIN_VARIANCE_RATIO = 1e-24  # relative to the largest; a smaller eigenvalue counts as zero variance


@dataclass(frozen=True)
class RotatedComponents:
    """Loadings (p, k) in the units of the PCA's input, and `weights` (p, k) for scores of unit variance."""

    rotated: RotatedLoadings
    communalities: FloatArray
    weights: FloatArray

    @property
    def loadings(self) -> FloatArray:
        return self.rotated.loadings

    def reorder_columns(
        self, order: Sequence[int] | IntArray, signs: Sequence[float] | FloatArray
    ) -> RotatedComponents:
        """Return the equivalent solution with the loadings `loadings[:, order] * signs`."""
        weights = self.weights[:, np.asarray(order)] * np.asarray(signs)
        return RotatedComponents(self.rotated.reorder_columns(order, signs), self.communalities, weights)


def rotate_components(
    eigenvalues: FloatArray, weights: FloatArray, method: str, *, kaiser: bool | None = None, seed: int = 1
) -> RotatedComponents:
    """Rotate the retained components, given as `eigenvalues` (k,) and unit eigenvectors `weights` (p, k).

    The score weights V Λ^-½ M⁻ᵀ equal psych's R⁻¹LΦ, and also exist if R is singular. Raise `FitError` if a
    component has zero variance or the rotation fails.
    """
    if (rank := (eigenvalues > MIN_VARIANCE_RATIO * eigenvalues.max()).sum()) < len(eigenvalues):
        raise FitError(
            f"Only {rank} of the {len(eigenvalues)} components to rotate have nonzero variance. "
            f"Keep at most {rank}."
        )
    sd = np.sqrt(eigenvalues)
    loadings = weights * sd
    rotated = rotate_loadings(loadings, method, kaiser=kaiser, seed=seed)
    score_weights = weights / sd @ np.linalg.inv(rotated.matrix).T
    return RotatedComponents(rotated, (loadings**2).sum(axis=1), score_weights)
