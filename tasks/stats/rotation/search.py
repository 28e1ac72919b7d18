"""Multi-start gradient projection (Jennrich 2001, 2002) with Barzilai-Borwein steps."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from eigenhouse.arrays import BoolArray, FloatArray
from eigenhouse.errors import FitError
from eigenhouse.progress import track_progress
from eigenhouse.tasks.stats.chunks import limit_blas_threads
from eigenhouse.tasks.stats.newton import VALUE_TOLERANCE, find_first_minimum
from eigenhouse.tasks.stats.rotation import simplimax
from eigenhouse.tasks.stats.rotation.criteria import (
    Criterion,
    compute_inner_products,
    evaluate_geomin,
    evaluate_simplimax,
)

MAX_FULL_SEARCH_LOADINGS = 500  # above this, the number of starts shrinks as their cost grows
MIN_START_COUNT = 8
GRID_SPACING = 2.0**-15
MIN_BEST_START_SHARE = (
    0.15  # if a smaller share of the starts reaches the best minimum, a lower one may exist
)
PERTURBATION_ROUNDS = 8
MIN_GEOMIN_ROW_NORM = 0.1

# From this number of factors on, simplimax improves a few starts by exact updates of one factor at a time.
MIN_FACTORWISE_FACTORS = 6
FACTORWISE_START_COUNT = 40
FACTORWISE_START_ITERATIONS = 30
FACTORWISE_SOLUTION_COUNT = 4
FACTORWISE_ROUNDS = 4
FACTORWISE_CANDIDATE_COUNT = 100
FACTORWISE_FINAL_ROUNDS = 10

SEARCH_TOLERANCE = 1e-5  # on the gradient norm
MAX_SEARCH_ITERATIONS = 300
FINAL_TOLERANCE = 1e-10
MAX_FINAL_ITERATIONS = 10_000
PRUNING_INTERVAL = 15  # iterations
ROUNDING_TOLERANCE = 1e-14
# Nonmonotone line search: a step is compared with a moving average of past values (Zhang and Hager 2004).
AVERAGE_DECAY = 0.7
MAX_STEP_SIZE = 0.5


@limit_blas_threads()
def find_rotation_matrix(
    loadings: FloatArray, criterion: Criterion, is_oblique: bool, starts_per_factor: int, seed: int
) -> FloatArray:
    """Return the matrix M (k, k) with the lowest `criterion` of `loadings @ M` that the search finds.

    The first start is the identity, as in R. Raise `FitError` if the best start does not converge.
    """
    factor_count = loadings.shape[1]
    loadings = _normalize_scale(loadings, criterion)
    budget_share = min(MAX_FULL_SEARCH_LOADINGS / loadings.size, 1)
    start_count = max(ceil(starts_per_factor * min(factor_count, 6) * budget_share), MIN_START_COUNT)
    # The last bit of the input can change which minima are found, so search on rounded and sorted rows.
    rounded = np.round(loadings / GRID_SPACING) * GRID_SPACING
    rounded_problem = _RotationProblem(rounded[np.lexsort(rounded.T)], criterion, is_oblique)
    is_factorwise = criterion is evaluate_simplimax and factor_count >= MIN_FACTORWISE_FACTORS
    rng = np.random.default_rng(seed)
    with track_progress("Rotation restarts", 1) as advance:
        if is_factorwise:
            candidates = _search_factorwise(rounded_problem, rng, advance)
        else:
            candidates = _search_minima(rounded_problem, start_count, rng, advance)

    problem = _RotationProblem(loadings, criterion, is_oblique)
    best_start = candidates[find_first_minimum(problem.evaluate(candidates)[0])]
    for _ in range(FACTORWISE_FINAL_ROUNDS if is_factorwise else 0):
        best_start = simplimax.improve_axes(loadings, best_start, 1, rng)
    best_axes, _ = problem.minimize(best_start[None], FINAL_TOLERANCE, MAX_FINAL_ITERATIONS)
    if np.linalg.norm(problem.evaluate(best_axes)[1]) > SEARCH_TOLERANCE:
        raise FitError("The rotation did not converge. Try another rotation, or fewer factors.")
    return np.linalg.inv(best_axes[0]).T if is_oblique else best_axes[0]


def find_nearest_rotations(
    loadings: FloatArray, target: FloatArray, criterion: Criterion, is_oblique: bool
) -> FloatArray:
    """Return the matrices (samples, k, k) of the local minimum nearest to `target` (p, k) in each sample.

    Each of `loadings` (samples, p, k) starts from its Procrustes rotation to `target`. The criterion, not
    the target, determines the result, so the rotation's own sampling error is retained.
    """
    axes = loadings.mT @ target
    if is_oblique:
        axes = np.linalg.pinv(np.linalg.solve(loadings.mT @ loadings, axes)).mT
    problem = _RotationProblem(_normalize_scale(loadings, criterion), criterion, is_oblique)
    axes, _ = problem.minimize(_project_axes(axes, is_oblique), SEARCH_TOLERANCE, MAX_SEARCH_ITERATIONS)
    return np.linalg.inv(axes).mT if is_oblique else axes


def _normalize_scale(loadings: FloatArray, criterion: Criterion) -> FloatArray:
    """Scale `loadings` (..., p, k) to a mean squared row norm of 1, which makes the tolerances scale-free.

    Geomin's δ presumes standardized loadings, so those retain their scale.
    """
    row_norm = np.sqrt((loadings**2).sum(axis=(-2, -1), keepdims=True) / loadings.shape[-2])
    new_row_norm = row_norm.clip(MIN_GEOMIN_ROW_NORM, 1) if criterion is evaluate_geomin else 1
    return loadings / (row_norm / new_row_norm)


@dataclass(frozen=True)
class _RotationProblem:
    """Methods take `axes` (starts, k, k): matrices whose columns are the rotated factors' directions.

    `loadings` is one matrix (p, k), for which the starts compete, or one per start (starts, p, k).
    """

    loadings: FloatArray
    criterion: Criterion
    is_oblique: bool

    def minimize(
        self, axes: FloatArray, tolerance: float, max_iterations: int
    ) -> tuple[FloatArray, FloatArray]:
        """Return each start's final axes and value. Competing starts above the median value stop early."""
        problem, is_competing = self, self.loadings.ndim == 2
        final_axes, final_values = np.empty_like(axes), np.full(len(axes), np.inf)
        active = np.arange(len(axes))
        values, gradients = self.evaluate(axes)
        averages, rates = values, np.ones(len(axes))
        for iteration in range(max_iterations + 1):
            norms = np.sqrt(compute_inner_products(gradients, gradients))
            is_done = norms < (tolerance if iteration < max_iterations else np.inf)
            if is_competing and iteration > PRUNING_INTERVAL and iteration % PRUNING_INTERVAL == 0:
                is_done |= values > np.median(np.append(values, final_values.min())) + tolerance
            if is_done.any():
                final_axes[active[is_done]], final_values[active[is_done]] = axes[is_done], values[is_done]
                if is_done.all():
                    break
                active, problem = active[~is_done], problem._select_starts(~is_done)
                axes, values, gradients, averages, rates, norms = (
                    array[~is_done] for array in (axes, values, gradients, averages, rates, norms)
                )
            rates = np.minimum(rates, MAX_STEP_SIZE / norms)
            trials = _project_axes(axes - rates[:, None, None] * gradients, self.is_oblique)
            trial_values, trial_gradients = problem.evaluate(trials)
            is_accepted = trial_values < averages - 1e-4 * rates * norms**2 + ROUNDING_TOLERANCE
            gradient_changes = trial_gradients - gradients
            curvatures = compute_inner_products(trials - axes, gradient_changes)
            squared_changes = compute_inner_products(gradient_changes, gradient_changes)
            secant_rates = np.divide(curvatures, squared_changes, out=4 * rates, where=curvatures > 0)
            rates = np.where(is_accepted, secant_rates, rates / 4)
            axes = np.where(is_accepted[:, None, None], trials, axes)
            gradients = np.where(is_accepted[:, None, None], trial_gradients, gradients)
            values = np.where(is_accepted, trial_values, values)
            averages = AVERAGE_DECAY * averages + (1 - AVERAGE_DECAY) * values
        return final_axes, final_values

    def evaluate(self, axes: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the criterion per variable, and its gradient projected onto the constraint manifold."""
        matrices = np.linalg.inv(axes).mT if self.is_oblique else axes
        rotated = self.loadings @ matrices
        values, gradients = self.criterion(rotated)
        moments = rotated.mT @ gradients
        if self.is_oblique:
            unconstrained = -matrices @ moments.mT
            projected = unconstrained - axes * np.einsum("sij,sij->sj", axes, unconstrained)[:, None, :]
        else:
            projected = axes @ (moments - moments.mT) / 2
        variable_count = self.loadings.shape[-2]
        return values / variable_count, projected / variable_count

    def _select_starts(self, mask: BoolArray) -> _RotationProblem:
        return self if self.loadings.ndim == 2 else replace(self, loadings=self.loadings[mask])


def _draw_starts(start_count: int, factor_count: int, rng: np.random.Generator) -> FloatArray:
    axes = _project_axes(rng.standard_normal((start_count, factor_count, factor_count)), is_oblique=False)
    axes[0] = np.eye(factor_count)
    return axes


def _search_factorwise(
    problem: _RotationProblem, rng: np.random.Generator, advance: Callable[[float], None]
) -> FloatArray:
    """Return the axes of the best short gradient searches, after simplimax's exact updates."""
    starts = _draw_starts(FACTORWISE_START_COUNT, problem.loadings.shape[1], rng)
    axes, values = problem.minimize(starts, SEARCH_TOLERANCE, FACTORWISE_START_ITERATIONS)
    axes = axes[values.argsort(kind="stable")[:FACTORWISE_SOLUTION_COUNT]]
    for _ in range(FACTORWISE_ROUNDS):
        axes = np.array(
            [
                simplimax.improve_axes(problem.loadings, start, FACTORWISE_CANDIDATE_COUNT, rng)
                for start in axes
            ]
        )
        advance(1 / FACTORWISE_ROUNDS)
    return axes


def _search_minima(
    problem: _RotationProblem, start_count: int, rng: np.random.Generator, advance: Callable[[float], None]
) -> FloatArray:
    """Return the final axes of all starts, in start order."""
    axes = _draw_starts(start_count, problem.loadings.shape[1], rng)
    axes, values = problem.minimize(axes, SEARCH_TOLERANCE, MAX_SEARCH_ITERATIONS)
    if (values < values.min() + 100 * VALUE_TOLERANCE).mean() < MIN_BEST_START_SHARE:
        for _ in range(PERTURBATION_ROUNDS):
            best_indices = np.unique(values.round(8), return_index=True)[1][: start_count // MIN_START_COUNT]
            starts = _project_axes(_perturb_axes(axes[best_indices], start_count, rng), problem.is_oblique)
            new_axes, new_values = problem.minimize(starts, SEARCH_TOLERANCE, MAX_SEARCH_ITERATIONS)
            axes, values = np.concatenate([axes, new_axes]), np.concatenate([values, new_values])
            advance(1 / PERTURBATION_ROUNDS)
    return axes


def _perturb_axes(ranked_axes: FloatArray, count: int, rng: np.random.Generator) -> FloatArray:
    """Sample `count` of `ranked_axes`, favoring the first, and perturb one column of loadings in each."""
    matrices = np.linalg.inv(ranked_axes[(len(ranked_axes) * rng.random(count) ** 2).astype(int)]).mT
    matrices /= np.linalg.norm(matrices, axis=1, keepdims=True)
    factor_count = matrices.shape[1]
    noise = rng.standard_normal((count, factor_count)) * rng.uniform(0.05, 1, (count, 1))
    matrices[np.arange(count), :, rng.integers(factor_count, size=count)] += noise
    return np.linalg.inv(matrices).mT


def _project_axes(axes: FloatArray, is_oblique: bool) -> FloatArray:
    """Return the nearest axes of unit length, which are also orthogonal unless `is_oblique`."""
    if is_oblique:
        return axes / np.sqrt(np.einsum("sij,sij->sj", axes, axes))[:, None, :]
    u, _, vt = np.linalg.svd(axes)
    return u @ vt
