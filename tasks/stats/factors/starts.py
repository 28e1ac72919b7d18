"""Starting values for the search over the uniquenesses."""

from math import ceil

import numpy as np

from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.stats.factors.criteria import compute_deviance

MIN_UNIQUENESS = 0.005
MAX_FULL_SEARCH_VARIABLES = 60  # above this, the number of starts shrinks as their cost grows
STARTS_PER_FACTOR = 16
MAX_START_COUNT = 128
EM_ITERATIONS = 20
DUPLICATE_LOG_DISTANCE = 0.5  # two starts are duplicates if no log uniqueness differs by more


def compute_default_start_count(variable_count: int, factor_count: int) -> int:
    """Return the number of starts: R's start plus the random ones."""
    random_count = min(STARTS_PER_FACTOR * factor_count, MAX_START_COUNT)
    return 1 + ceil(random_count * _compute_budget_share(variable_count))


def draw_screened_starts(
    correlation: FloatArray, factor_count: int, draw_count: int, rng: np.random.Generator
) -> FloatArray:
    """Draw `draw_count` random starts and return the distinct ones (starts, p) of highest likelihood.

    They are ranked after a few iterations of parameter-expanded EM (Liu, Rubin and Wu 1998), which needs no
    eigenvalues: with W = Ψ⁻¹L, the next LL' is RW (I + L'W + W'RW)⁻¹ W'R.
    """
    variable_count = len(correlation)
    uniquenesses = rng.uniform(0.02, 0.98, (draw_count, variable_count))
    loadings = rng.standard_normal((draw_count, variable_count, factor_count)).mT.copy()  # (draws, k, p)
    for _ in range(EM_ITERATIONS):
        weighted = loadings / uniquenesses[:, None]
        covariances = (weighted.reshape(-1, variable_count) @ correlation).reshape(weighted.shape)
        factor_moments = np.eye(factor_count) + (loadings + covariances) @ weighted.mT
        loadings = np.linalg.inv(np.linalg.cholesky(factor_moments)) @ covariances
        uniquenesses = np.maximum(1 - np.einsum("sji,sji->si", loadings, loadings), MIN_UNIQUENESS)

    candidates = uniquenesses[compute_deviance(correlation, loadings.mT, uniquenesses).argsort()]
    starts: list[FloatArray] = []
    while len(candidates) and len(starts) < min(draw_count / 8 + 2, draw_count / 4):
        starts.append(candidates[0])
        distances = np.abs(np.log(candidates / candidates[0])).max(axis=1)
        candidates = candidates[distances > DUPLICATE_LOG_DISTANCE]
    return np.array(starts)


def perturb_uniquenesses(
    uniquenesses: FloatArray, factor_count: int, local_minimum_count: int, rng: np.random.Generator
) -> FloatArray:
    """Return copies (starts, p) of `uniquenesses` with a few entries set very low or high.

    Local minima differ in that way. The number of copies grows with `local_minimum_count`, which indicates
    how multimodal the criterion is.
    """
    variable_count = len(uniquenesses)
    full_count = min(2 * factor_count * local_minimum_count, MAX_START_COUNT)
    start_count = round(full_count * _compute_budget_share(variable_count) ** 2)
    is_perturbed = rng.random((start_count, variable_count)) < min((factor_count + 1) / variable_count, 0.5)
    return np.where(is_perturbed, rng.choice([0.02, 0.7], is_perturbed.shape), uniquenesses)


def _compute_budget_share(variable_count: int) -> float:
    return min(MAX_FULL_SEARCH_VARIABLES / variable_count, 1)
