"""Factor score weights."""

from typing import Literal

import numpy as np

from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.stats.rotation.methods import RotatedLoadings


def compute_score_weights(
    correlation: FloatArray,
    rotated: RotatedLoadings,
    uniquenesses: FloatArray,
    method: Literal["regression", "bartlett"] = "regression",
) -> FloatArray:
    """Return the weights (p, k) that map standardized rows to factor scores.

    `regression` is R⁻¹LΦ (Thurstone 1935) and `bartlett` is Ψ⁻¹L(L'Ψ⁻¹L)⁻¹ (Bartlett 1937). `factanal` in
    R 4.2 omits Φ after promax, so its scores are not the regression on the factors.
    """
    if method == "regression":
        return np.linalg.solve(correlation, rotated.loadings @ rotated.correlations)
    unique_sd = np.sqrt(uniquenesses)[:, None]
    return np.linalg.pinv(rotated.loadings / unique_sd).T / unique_sd  # a factor with zero loadings scores 0
