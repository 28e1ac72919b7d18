"""Factor extraction: a multi-start search over the uniquenesses, because the criteria have local minima."""

from collections.abc import Callable
from functools import partial

import numpy as np

from eigenhouse.arrays import FloatArray
from eigenhouse.errors import FitError
from eigenhouse.tasks.stats.factors.criteria import LeastSquaresCriterion, LikelihoodCriterion
from eigenhouse.tasks.stats.factors.starts import MIN_UNIQUENESS, draw_screened_starts, perturb_uniquenesses
from eigenhouse.tasks.stats.newton import VALUE_TOLERANCE, Minima, find_first_minimum, minimize

LOG_MERGE_DISTANCE = 0.3
MAX_AXIS_ITERATIONS = 50
AXIS_TOLERANCE = 1e-3
MAX_BOUND_ITERATIONS = 2000
BOUND_TOLERANCE = 1e-9
NO_CONVERGENCE_MESSAGE = (
    "The factor model did not converge from any start. Try fewer factors or another method."
)


def extract_maximum_likelihood(
    criterion: LikelihoodCriterion, start: FloatArray, start_count: int, seed: int
) -> tuple[FloatArray, FloatArray]:
    """Return the ML loadings (p, k) and uniquenesses (p,). Raise `FitError` if no start converges."""

    def minimize_in_log_space(starts: FloatArray) -> Minima:
        minima = minimize(criterion, np.log(starts), np.log(MIN_UNIQUENESS), 0, LOG_MERGE_DISTANCE)
        return Minima(np.exp(minima.points), minima.values)

    minima = _search_minima(minimize_in_log_space, criterion, start, start_count, seed)
    uniquenesses = np.maximum(minima.points[find_first_minimum(minima.values)], MIN_UNIQUENESS)
    return criterion.compute_loadings(np.log(uniquenesses)[None])[0], uniquenesses


def extract_minimum_residual(
    criterion: LeastSquaresCriterion, start: FloatArray, start_count: int, seed: int
) -> tuple[FloatArray, FloatArray]:
    """Return the minres loadings (p, k) and uniquenesses (p,). Raise `FitError` if no start converges."""
    minima = _search_minima(
        partial(minimize, criterion, lower=MIN_UNIQUENESS), criterion, start, start_count, seed
    )
    best_loadings, best_value = np.empty((0, 0)), np.inf
    for point, value in zip(minima.points, minima.values, strict=True):
        if value < best_value - VALUE_TOLERANCE:  # bounding the communalities can only raise the value
            loadings, bounded_value = _limit_communalities(criterion, point[None])
            if bounded_value < best_value - VALUE_TOLERANCE:
                best_loadings, best_value = loadings, bounded_value
    return best_loadings, np.maximum(1 - (best_loadings**2).sum(axis=1), MIN_UNIQUENESS)


def extract_principal_axes(
    criterion: LeastSquaresCriterion, start: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the iterated principal-axis loadings (p, k) and uniquenesses (p,).

    The iteration converges slowly to a least-squares minimum, so Newton steps finish it. Raise `FitError` if
    they do not converge.
    """
    point = start[None]
    for _ in range(MAX_AXIS_ITERATIONS):
        previous_point, point = point, np.maximum(point - criterion(point).gradients, MIN_UNIQUENESS)
        if np.abs(point - previous_point).max() < AXIS_TOLERANCE:
            break
    return extract_minimum_residual(criterion, point[0], start_count=1, seed=0)


def _search_minima(
    minimize_from: Callable[[FloatArray], Minima],
    criterion: LikelihoodCriterion | LeastSquaresCriterion,
    start: FloatArray,
    start_count: int,
    seed: int,
) -> Minima:
    """Minimize from `start` and screened random starts and, if their minima differ, from around the best."""
    if start_count == 1:
        return _require_convergence(minimize_from(start[None]))
    rng = np.random.default_rng(seed)
    screened_starts = draw_screened_starts(
        criterion.correlation, criterion.factor_count, start_count - 1, rng
    )
    minima = _require_convergence(minimize_from(np.vstack([start, screened_starts])))
    if local_minimum_count := int((minima.values > minima.values.min() + VALUE_TOLERANCE).sum()):
        best_point = minima.points[find_first_minimum(minima.values)]
        perturbed_starts = perturb_uniquenesses(best_point, criterion.factor_count, local_minimum_count, rng)
        minima = _require_convergence(minimize_from(np.vstack([minima.points, perturbed_starts])))
    return minima


def _limit_communalities(criterion: LeastSquaresCriterion, point: FloatArray) -> tuple[FloatArray, float]:
    """Return the least-squares loadings near `point` with no communality above 0.995, and their objective.

    A bound on Ψ does not bound the communality, which is 1 − Ψ + gradient. Raising each bound by that
    gradient, its Lagrange multiplier, does: the fixed point is the solution of Harman and Fukuda (1966).
    """
    lower = np.full(point.shape[1], MIN_UNIQUENESS)
    for _ in range(MAX_BOUND_ITERATIONS):
        values, gradients, _ = criterion(point)
        previous_lower, lower = lower, MIN_UNIQUENESS + np.maximum(gradients[0], 0)
        if np.abs(lower - previous_lower).max() < BOUND_TOLERANCE:
            return criterion.compute_loadings(point)[0], values[0] - (gradients**2).sum() / 2
        point = _require_convergence(minimize(criterion, point, lower)).points
    raise FitError(NO_CONVERGENCE_MESSAGE)


def _require_convergence(minima: Minima) -> Minima:
    if not minima.values.size:
        raise FitError(NO_CONVERGENCE_MESSAGE)
    return minima
