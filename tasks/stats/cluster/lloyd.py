"""Lloyd's iteration and its starts, vectorised over many runs. It ranks runs faster than Hartigan's test."""

import numpy as np

from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.stats.cluster.points import Points

MOMENTUM = 0.5  # the multiple of a centre's last step by which it is extrapolated
MAX_SCORE_CELLS = 2**20  # more runs are iterated in batches
CENTER_WEIGHT = 1e-6  # of a centre in its own mean, which keeps the centre of an empty cluster in place


def draw_initial_centers(
    points: Points, keys: FloatArray, cluster_count: int, run_count: int, generator: np.random.Generator
) -> FloatArray:
    """Draw centres (r, k, p), each favouring points far from the earlier ones, as k-means++ does.

    A run gives each point a random priority that depends only on its entry of `keys`, so most starts stay the
    same when a few rows are added.
    """
    multipliers = generator.integers(2**31, size=(run_count, 1), dtype=np.uint32) * 2 + 1
    bits = (keys * 2**32).astype(
        np.uint32
    ) | 1  # a row of zeros hashes to 0, which no multiplier would change
    uniforms = ((bits * multipliers) >> 9).view(np.int32).astype(np.float32)
    priorities = points.apply_weights(1 / (uniforms + 0.5))
    coordinates = points.columns[:-2].T
    terms = np.column_stack([-2 * coordinates, points.columns[-1], points.columns[-2]])
    indices, scores = [priorities.argmax(axis=1)], np.full_like(priorities, np.inf)
    for _ in range(cluster_count - 1):
        new_scores = terms.take(indices[-1], axis=0) @ points.columns
        new_scores *= priorities
        indices.append(np.minimum(scores, new_scores, out=scores).argmax(axis=1))
    return coordinates[np.transpose(indices)].astype(float)


def iterate_lloyd(points: Points, centers: FloatArray, iteration_count: int) -> tuple[FloatArray, FloatArray]:
    """Return the `centers` (r, k, p) after Lloyd's iterations with momentum, and their sums of squares (r,)."""
    run_count, cluster_count, variable_count = centers.shape
    if run_count > 1 and run_count * cluster_count * len(points) > MAX_SCORE_CELLS:
        halves = [iterate_lloyd(points, half, iteration_count) for half in np.array_split(centers, 2)]
        return np.concatenate([half[0] for half in halves]), np.concatenate([half[1] for half in halves])
    columns, summands = points.columns[:-1], points.summands.T
    # Cluster-major, so that the maximum over clusters runs over long contiguous arrays.
    means = np.ones((cluster_count * run_count, variable_count + 1), dtype=columns.dtype)
    means[:, :-1] = centers.swapaxes(0, 1).reshape(-1, variable_count)
    terms = means.copy()
    test_centers, offsets = terms[:, :-1], terms[:, -1]
    scores = np.empty((len(means), len(points)), dtype=columns.dtype)
    cluster_scores = scores.reshape(cluster_count, -1)
    for iteration in range(iteration_count):
        np.multiply(np.vecdot(test_centers, test_centers), -0.5, out=offsets)
        np.matmul(terms, columns, out=scores)  # x·c - |c|² / 2 is highest for the nearest centre
        best_scores = np.maximum.reduce(cluster_scores)
        np.equal(cluster_scores, best_scores, out=cluster_scores)  # a tie counts in each cluster
        sums = scores @ summands
        sums += CENTER_WEIGHT * means
        previous_means, means = means, sums / sums[:, -1:]
        if iteration < iteration_count - 1:
            np.add(means, (means - previous_means) * (MOMENTUM if iteration else 0), out=terms)
    steps = means[:, :-1] - test_centers
    step_gains = (np.vecdot(steps, steps) * sums[:, -1]).reshape(cluster_count, -1).sum(axis=0)
    within_ss = (points.columns[-1] - 2 * best_scores.reshape(run_count, -1)) @ summands[:, -1] - step_gains
    return means.reshape(cluster_count, run_count, -1).swapaxes(0, 1)[..., :-1], within_ss
