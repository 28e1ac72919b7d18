"""Bounded projected Newton minimization from multiple starts, vectorized over the starts (Bertsekas 1982)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eigenhouse.arrays import BoolArray, FloatArray, IntArray

MAX_ITERATIONS = 500
GRADIENT_TOLERANCE = 1e-9
ROUNDING_TOLERANCE = 1e-11  # a step that raises the value by less than this is accepted
VALUE_TOLERANCE = 1e-9  # minima whose values differ by less than this are tied
MAX_STEP_SIZE = 2.0
ACTIVE_BOUND_DISTANCE = 0.01
MIN_CURVATURE = 1e-10


class Evaluation(NamedTuple):
    """An objective's `values` (points,) and `gradients` (points, parameters).

    `compute_hessians(indices)` returns the Hessians (indices, parameters, parameters) of those points only.
    """

    values: FloatArray
    gradients: FloatArray
    compute_hessians: Callable[[IntArray], FloatArray]


type Objective = Callable[[FloatArray], Evaluation]


@dataclass(frozen=True)
class Minima:
    """The `points` (minima, parameters) and `values` (minima,) of the converged starts, in start order."""

    points: FloatArray
    values: FloatArray


def find_first_minimum(values: FloatArray) -> int:
    """Return the first index within `VALUE_TOLERANCE` of the minimum, so that rounding cannot break a tie."""
    return int(np.argmax(values <= values.min() + VALUE_TOLERANCE))


def minimize(
    objective: Objective,
    starts: FloatArray,
    lower: FloatArray | float = -np.inf,
    upper: float = np.inf,
    merge_distance: float = 0.02,
) -> Minima:
    """Minimize `objective` within [`lower`, `upper`] from each row of `starts` (starts, parameters).

    A start is dropped if it does not converge or comes within `merge_distance` of a better one, so the
    result can be empty.
    """
    points = np.clip(starts, lower, upper)
    values = np.full(len(points), np.inf)
    steps = np.zeros_like(points)
    is_converged = np.zeros(len(points), dtype=bool)
    active = np.arange(len(points))
    for _ in range(MAX_ITERATIONS):
        trials = np.clip(points[active] + steps[active], lower, upper)
        trial_values, gradients, compute_hessians = objective(trials)
        is_accepted = trial_values < values[active] + ROUNDING_TOLERANCE
        accepted = active[is_accepted]
        points[accepted], values[accepted] = trials[is_accepted], trial_values[is_accepted]

        probes = trials - np.clip(gradients, -ACTIVE_BOUND_DISTANCE, ACTIVE_BOUND_DISTANCE)
        projected_norms = np.abs(np.clip(probes, lower, upper) - trials).max(axis=1)
        is_stationary = is_accepted & (projected_norms < GRADIENT_TOLERANCE)
        is_converged[active[is_stationary]] = True
        should_continue = ~is_stationary & ~_flag_redundant_starts(points, values, active, merge_distance)
        if not should_continue.any():
            break
        steps[active] /= 3  # backtrack; an accepted trial gets a new step below
        if (updated := np.flatnonzero(is_accepted & should_continue)).size:
            is_at_bound = ((probes <= lower) | (probes >= upper))[updated]
            steps[active[updated]] = _compute_steps(
                gradients[updated], compute_hessians(updated), is_at_bound
            )
        active = active[should_continue]
    return Minima(points[is_converged], values[is_converged])


def _flag_redundant_starts(
    points: FloatArray, values: FloatArray, active: IntArray, merge_distance: float
) -> BoolArray:
    """Flag the `active` starts within `merge_distance` of a better one, whose path they would repeat."""
    if len(points) == 1:
        return np.zeros(1, dtype=bool)
    squared_norms = np.einsum("ij,ij->i", points, points)
    is_near = squared_norms[active, None] + squared_norms - 2 * points[active] @ points.T < merge_distance**2
    ranks = values.argsort(kind="stable").argsort()
    return (is_near & (ranks < ranks[active, None])).any(axis=1)


def _compute_steps(gradients: FloatArray, hessians: FloatArray, is_at_bound: BoolArray) -> FloatArray:
    """Return Newton steps. Coordinates in `is_at_bound` take a gradient step onto their bound.

    Negative eigenvalues of a Hessian are replaced by their absolute values, which guarantees descent.
    """
    identity = np.eye(gradients.shape[1])
    if is_at_bound.any():
        hessians = np.where(is_at_bound[:, :, None] | is_at_bound[:, None, :], identity, hessians)
        clipped_gradients = np.clip(gradients, -ACTIVE_BOUND_DISTANCE, ACTIVE_BOUND_DISTANCE)
        gradients = np.where(is_at_bound, clipped_gradients, gradients)
    try:
        np.linalg.cholesky(hessians - MIN_CURVATURE * identity)
        steps = -np.linalg.solve(hessians, gradients[:, :, None])[:, :, 0]
    except np.linalg.LinAlgError:
        curvatures, eigenvectors = np.linalg.eigh(hessians)
        coordinates = np.vecmat(gradients, eigenvectors) / np.maximum(np.abs(curvatures), MIN_CURVATURE)
        steps = -np.matvec(eigenvectors, np.clip(coordinates, -MAX_STEP_SIZE, MAX_STEP_SIZE))
    return steps * (MAX_STEP_SIZE / np.maximum(np.abs(steps).max(axis=1, keepdims=True), MAX_STEP_SIZE))
