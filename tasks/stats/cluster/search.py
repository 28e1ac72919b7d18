"""Global search for a k-means partition: the choice of method, and the full search of a small input."""

import numpy as np

from eigenhouse.arrays import FloatArray, IntArray
from eigenhouse.progress import track_progress
from eigenhouse.tasks.stats.cluster.halving import screen_starts
from eigenhouse.tasks.stats.cluster.hartigan import MAX_DIRECT_POINTS, Partitions, optimize_from_centers
from eigenhouse.tasks.stats.cluster.lloyd import draw_initial_centers
from eigenhouse.tasks.stats.cluster.points import Points, build_points, compute_squared_distances
from eigenhouse.tasks.stats.cluster.shuffle import shuffle_rows

# Small clusters have many local optima that only Hartigan's test escapes, so they get the full search.
MIN_HALVING_ROWS = 500
MAX_HALVING_CLUSTERS = 16
MAX_FULL_SEARCH_ROWS = 5000

MIN_FLOAT32_WITHIN_SHARE = 1e-3  # at a lower within / total sum of squares, the search repeats in float64
TIE_TOLERANCE = 1e-13  # between two runs' within-cluster sums of squares, relative to the total
MAX_CONVERGED_ROWS = 100_000  # with more rows, overlapping clusters drift for hundreds of passes
LARGE_INPUT_TOLERANCE = 3e-6  # the relative gain of a pass over all rows at which the optimisation then stops

# The full search. A smaller input gets more runs per round.
MIN_RUNS = 16
MAX_RUNS = 96
ROWS_PER_ROUND = 30_000
MAX_CANDIDATES = 6
MAX_ROUNDS = 40
MAX_IDLE_ROUNDS = 8


def find_best_partition(
    values: FloatArray,
    cluster_count: int,
    keys: FloatArray | None,
    seed: int,
    row_weights: FloatArray | None,
    is_exhaustive: bool,
) -> IntArray:
    """Return the zero-based cluster (n,) of each row of `values` (n, p).

    Rows are processed in the order of their `keys`, so the result is invariant to row order.
    """
    order, keys = shuffle_rows(values, seed, keys)
    is_full_search = (is_exhaustive and len(values) < MIN_HALVING_ROWS) or (
        cluster_count > MAX_HALVING_CLUSTERS and len(values) <= MAX_FULL_SEARCH_ROWS
    )
    for dtype in (np.float32, np.float64):
        points, generator = build_points(values, order, dtype, row_weights), np.random.default_rng(seed)
        if is_full_search:
            best = _run_full_search(points, keys, cluster_count, generator)
        else:
            centers = screen_starts(points, keys, cluster_count, generator)
            centers = centers[:1] if len(points) > MAX_DIRECT_POINTS else centers
            finalists = optimize_from_centers(points, centers, _get_tolerance(len(points)))
            best = _select_best_runs(points, finalists, 1)
        if best.compute_within_ss(points)[0] > MIN_FLOAT32_WITHIN_SHARE * points.total_ss:
            break
    labels = np.empty(len(values), dtype=np.intp)
    labels[order] = best.labels[0]
    return labels


def refine_centers(
    values: FloatArray,
    centers: FloatArray,
    keys: FloatArray | None,
    seed: int,
    row_weights: FloatArray | None,
) -> IntArray:
    """Return the clusters (n,) of the local optimum that is reached from `centers` (k, p)."""
    order, _ = shuffle_rows(values, seed, keys)
    # The centres are appended as rows, so that they are shifted and rescaled as the others are.
    all_order = np.concatenate([order, len(values) + np.arange(len(centers))])
    weights = None if row_weights is None else np.pad(row_weights, (0, len(centers)), "maximum")
    points = build_points(np.vstack([values, centers]), all_order, np.float64, weights)
    start = points.columns[None, :-2, len(values) :].mT
    labels = np.empty(len(values), dtype=np.intp)
    labels[order] = optimize_from_centers(
        points.take(np.arange(len(values))), start, _get_tolerance(len(values))
    ).labels[0]
    return labels


def _run_full_search(
    points: Points, keys: FloatArray, cluster_count: int, generator: np.random.Generator
) -> Partitions:
    """Perturb the best runs until they stop improving. Stop sooner if many runs converge to the best."""
    run_count = int(np.clip(ROWS_PER_ROUND // len(points), MIN_RUNS, MAX_RUNS))
    initial = optimize_from_centers(
        points, draw_initial_centers(points, keys, cluster_count, run_count, generator), stop_trailing=True
    )
    candidates = _select_best_runs(points, initial, MAX_CANDIDATES)
    idle_rounds = 0.0
    with track_progress("k-means restarts") as advance:
        for _ in range(MAX_ROUNDS):
            best_within_ss = candidates.compute_within_ss(points)[0]
            perturbed = optimize_from_centers(
                points, _perturb_centers(points, candidates.centers, run_count, generator), stop_trailing=True
            )
            within_ss = perturbed.compute_within_ss(points)
            equals_best = np.abs(within_ss - best_within_ss) <= TIE_TOLERANCE * points.total_ss
            idle_rounds += 1 + 2 * MAX_IDLE_ROUNDS * equals_best.mean() ** 2
            if (within_ss[~equals_best] < best_within_ss).any():
                idle_rounds = 0
            candidates = _select_best_runs(points, _concat_runs(candidates, perturbed), MAX_CANDIDATES)
            advance(run_count)
            if idle_rounds >= MAX_IDLE_ROUNDS:
                break
    return _select_best_runs(points, candidates, 1)


def _get_tolerance(row_count: int) -> float:
    return LARGE_INPUT_TOLERANCE if row_count > MAX_CONVERGED_ROWS else 0


def _concat_runs(first: Partitions, second: Partitions) -> Partitions:
    return Partitions(np.vstack([first.labels, second.labels]), np.vstack([first.sums, second.sums]))


def _select_best_runs(points: Points, partitions: Partitions, count: int) -> Partitions:
    """Return up to `count` runs, best first. Of runs that tie within rounding error, keep the first."""
    within_ss = partitions.compute_within_ss(points)
    order = np.argsort(within_ss)
    tie_starts = np.flatnonzero(np.diff(within_ss[order], prepend=-np.inf) > TIE_TOLERANCE * points.total_ss)
    selected_runs = np.minimum.reduceat(order, tie_starts)[:count]
    return Partitions(partitions.labels[selected_runs], partitions.sums[selected_runs])


def _perturb_centers(
    points: Points, candidates: FloatArray, run_count: int, generator: np.random.Generator
) -> FloatArray:
    """Return `run_count` perturbed copies of the `candidates` (runs, k, p), favouring the first ones.

    Half have one centre moved to a distant point. The rest have each centre shifted towards a random point.
    """
    centers = candidates[(len(candidates) * generator.random(run_count) ** 2).astype(int)]
    cluster_count = candidates.shape[1]
    swap_count = run_count // 2
    shift_count = run_count - swap_count
    min_distances = compute_squared_distances(points, centers[:swap_count]).min(axis=1)
    cumulative_weights = points.apply_weights(min_distances.clip(0)).cumsum(axis=1)
    thresholds = cumulative_weights[:, -1:] * generator.random((swap_count, 1))
    distant_points = points.columns[:-2, (cumulative_weights < thresholds).sum(axis=1)].T
    centers[np.arange(swap_count), generator.integers(cluster_count, size=swap_count)] = distant_points
    target_indices = generator.integers(len(points), size=(shift_count, cluster_count))
    targets = np.moveaxis(points.columns[:-2, target_indices], 0, -1)
    shift_shares = generator.uniform(0.05, 0.4, (shift_count, 1, 1))
    centers[swap_count:] += shift_shares * (targets - centers[swap_count:])
    return centers
