"""Screening of many k-means runs by successive halving (Karnin, Koren and Somekh 2013), on growing samples."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eigenhouse.arrays import FloatArray
from eigenhouse.progress import track_progress
from eigenhouse.tasks.stats.cluster.hartigan import optimize_from_centers
from eigenhouse.tasks.stats.cluster.lloyd import draw_initial_centers, iterate_lloyd
from eigenhouse.tasks.stats.cluster.points import Points, compute_squared_distances

FIRST_SAMPLE_ROWS = 700
MIN_SAMPLE_ROWS_PER_CLUSTER = 20
SAMPLE_GROWTH = 4
SAMPLING_ERROR = 1.2  # times 1 / sqrt(rows)
MAX_COMPARED_ROWS = 50_000  # only the best run continues on a larger sample
SAMPLE_TOLERANCE = 2.0  # there, it stops when an iteration gains less than this many average rows' squares

# The next five values double for these cluster counts, which have many local optima. Above, it is too slow.
DOUBLED_CLUSTER_COUNTS = range(9, 33)
MAX_SAMPLE_SHARE = 1 / 3  # of all points. A larger sample, after the first, saves too little
START_RUNS = 20
FINAL_RUNS = 4
SWAP_PARENTS = 3
SWAP_POOL_CENTERS = 128

MIN_SWAP_CLUSTERS = 4
SWAPS_PER_PARENT = 4
SWAP_ROUND_BUDGET = 150  # rounds of swaps times clusters
MIN_SWAP_GAIN = 0.001  # relative to the sum of squares

ITERATIONS_PER_ROUND = 5
MAX_ITERATIONS_PER_SAMPLE = 12
MAX_EXCESS_PER_RUN = 0.002  # relative to the best, times the run count, which falls as the runs converge
DUPLICATE_TOLERANCE = 0.01  # mean squared distance between equivalent centres, relative to an average row's
MAX_COMPARED_CENTERS = 256  # finding duplicates among more costs more than it saves


class _Sample(NamedTuple):
    """`error` is the relative excess that the best run on all rows can have on these `points`."""

    points: Points
    keys: FloatArray
    error: float


class _Runs(NamedTuple):
    """The `centers` (r, k, p) of distinct runs, best first, and the first one's sum of squares."""

    centers: FloatArray
    best_ss: float


def screen_starts(
    points: Points, keys: FloatArray, cluster_count: int, generator: np.random.Generator
) -> FloatArray:
    """Return the centres (r, k, p) of the few most promising runs, best first.

    The runs start on the first sample, and swap centres on the second. Each later sample only compares them.
    """
    effort = 2 if cluster_count in DOUBLED_CLUSTER_COUNTS else 1
    first_size = max(FIRST_SAMPLE_ROWS, MIN_SAMPLE_ROWS_PER_CLUSTER * cluster_count)
    samples = _iter_samples(points, keys, first_size, MAX_SAMPLE_SHARE * effort)
    sample = next(samples)
    centers = draw_initial_centers(sample.points, sample.keys, cluster_count, START_RUNS * effort, generator)
    centers, within_ss = iterate_lloyd(sample.points, centers, ITERATIONS_PER_ROUND)
    pool = centers[within_ss.argsort()].reshape(-1, centers.shape[2])[: SWAP_POOL_CENTERS * effort]
    final_count = FINAL_RUNS * effort
    runs = _halve_runs(sample, centers, within_ss, final_count)
    if sample.points is not points:
        sample = next(samples)
        runs = _run_round(sample, runs.centers, final_count)
    if cluster_count >= MIN_SWAP_CLUSTERS:
        runs = _search_swaps(sample, runs, pool, effort)
    if sample.points is points:
        return _run_round(sample, runs.centers, final_count).centers[:final_count]
    return _compare_runs(points, samples, runs.centers)[:FINAL_RUNS]


def _compare_runs(points: Points, samples: Iterator[_Sample], centers: FloatArray) -> FloatArray:
    """Refine the runs' `centers` (r, k, p) on each of the `samples` of `points`, and discard those that trail."""
    iteration_count = min(centers.shape[1], MAX_ITERATIONS_PER_SAMPLE)  # more clusters converge more slowly
    with track_progress("k-means samples") as advance:
        for sample in samples:
            is_small = len(sample.points) <= MAX_COMPARED_ROWS
            if sample.points is points:
                if is_small and len(centers) > 1:
                    centers = _run_round(sample, centers, len(centers), 2).centers
            elif is_small:
                centers = _run_round(sample, centers, len(centers), iteration_count).centers
            else:
                tolerance = SAMPLE_TOLERANCE / len(sample.points)
                centers = optimize_from_centers(sample.points, centers[:1], tolerance).centers
            advance(1)
    return centers


def _search_swaps(sample: _Sample, runs: _Runs, pool: FloatArray, effort: int) -> _Runs:
    """Add copies of the best runs with one centre swapped for one of `pool` (m, p), while that improves them."""
    pool_distances = compute_squared_distances(sample.points, pool)
    min_gain, final_count = MIN_SWAP_GAIN + sample.error / 4, FINAL_RUNS * effort
    idle_rounds = 0
    for _ in range(1 + SWAP_ROUND_BUDGET // runs.centers.shape[1]):
        retained_centers = runs.centers[:final_count]
        parents = runs.centers[idle_rounds % len(runs.centers) :][: SWAP_PARENTS * effort]
        centers = np.concatenate(
            [retained_centers, _swap_centers(sample.points, parents, pool, pool_distances)]
        )
        centers, within_ss = iterate_lloyd(sample.points, centers, ITERATIONS_PER_ROUND)
        runs = _halve_runs(sample, centers, within_ss, final_count)
        has_gained = runs.best_ss < within_ss[: len(retained_centers)].min() * (1 - min_gain)
        idle_rounds = 0 if has_gained else idle_rounds + 1
        if idle_rounds >= (1 if sample.error else effort):
            break
    return runs


def _run_round(
    sample: _Sample, centers: FloatArray, min_run_count: int, iteration_count: int = ITERATIONS_PER_ROUND
) -> _Runs:
    return _halve_runs(sample, *iterate_lloyd(sample.points, centers, iteration_count), min_run_count)


def _iter_samples(points: Points, keys: FloatArray, first_size: int, max_share: float) -> Iterator[_Sample]:
    """Yield nested samples, the first of `first_size` points, and finally all `points`.

    Distant points have a higher sampling probability and a lower weight (Bachem, Lucic and Krause 2018), so a
    small cluster of outliers is still sampled.
    """
    if len(points) > 1.5 * first_size:
        # The mean square would be a worse unit, because one extreme outlier would hide the others.
        mean_radius = float(points.apply_weights(np.sqrt(points.columns[-1])).sum()) / points.total_weight
        importance = points.apply_weights(1 + points.columns[-1] / (mean_radius**2 or 1))
        priorities, size = keys / importance, first_size
        while size == first_size or size < max_share * len(points):
            threshold = float(np.partition(priorities, size)[size])
            [rows] = np.nonzero(priorities <= threshold)
            sample = points.take(rows)
            weights = sample.apply_weights(1 / np.minimum(1, threshold * importance[rows]))
            error = SAMPLING_ERROR * (1 / size - 1 / len(points)) ** 0.5
            yield _Sample(Points(sample.columns, weights), keys[rows], error)
            size *= SAMPLE_GROWTH
    yield _Sample(points, keys, 0)


def _halve_runs(sample: _Sample, centers: FloatArray, within_ss: FloatArray, min_run_count: int) -> _Runs:
    """Keep the better half of the runs, or `min_run_count`, less duplicates and those that cannot catch up."""
    order = within_ss.argsort(kind="stable")
    best_ss = float(within_ss[order[0]])
    max_ss = best_ss + abs(best_ss) * math.hypot(sample.error, MAX_EXCESS_PER_RUN * len(centers))
    mean_square = best_ss / sample.points.total_weight
    distinct_centers = _drop_duplicate_runs(centers[order[within_ss[order] <= max_ss]], mean_square)
    return _Runs(distinct_centers[: max(min_run_count, len(centers) // 2)], best_ss)


def _drop_duplicate_runs(centers: FloatArray, mean_square: float) -> FloatArray:
    """Drop each run of `centers` (r, k, p) whose centres are all close to those of an earlier run."""
    run_count, cluster_count, variable_count = centers.shape
    if run_count == 1 or run_count * cluster_count > MAX_COMPARED_CENTERS:
        return centers
    flat = centers.reshape(-1, variable_count)
    norms = np.vecdot(flat, flat)
    distances = (norms[:, None] + norms - 2 * flat @ flat.T).reshape(run_count, cluster_count, -1)
    run_distances = distances.min(axis=1).reshape(run_count, run_count, -1).sum(axis=2)
    is_duplicate = run_distances < DUPLICATE_TOLERANCE * cluster_count * mean_square
    np.fill_diagonal(is_duplicate, True)
    return centers[is_duplicate.argmax(axis=0) == np.arange(run_count)]


def _swap_centers(
    points: Points, centers: FloatArray, pool: FloatArray, pool_distances: FloatArray
) -> FloatArray:
    """Return copies of each run of `centers` (r, k, p) in which one centre is replaced by one of `pool` (m, p).

    Each copy merges one cluster into its neighbours and splits another. The pairs with the lowest immediate
    sum of squares are chosen. `pool_distances` (m, n) are the squared distances from `pool` to the points.
    """
    run_count, cluster_count, _ = centers.shape
    weights, clusters = points.summands[-1], np.arange(cluster_count)
    distances = compute_squared_distances(points, centers)
    min_distances = distances.min(axis=1, keepdims=True)
    is_member = distances == min_distances
    distances[is_member] = distances.max()
    merge_costs = (is_member * (distances.min(axis=1, keepdims=True) - min_distances)) @ weights
    pool_labels = (np.vecdot(centers, centers)[..., None] - 2 * centers @ pool.T).argmin(
        axis=1, keepdims=True
    )
    pool_ss = np.array([np.minimum(pool_distances, nearest) @ weights for nearest in min_distances])
    split_ss = np.where(pool_labels == clusters[:, None], pool_ss[:, None], np.inf)
    swap_ss = split_ss.min(axis=2, keepdims=True) + merge_costs[:, None]
    swap_ss[:, clusters, clusters] = np.inf
    best_pairs = swap_ss.reshape(run_count, -1).argsort()[:, :SWAPS_PER_PARENT]
    split, merged = np.divmod(best_pairs.ravel(), cluster_count)
    parents = np.arange(run_count).repeat(SWAPS_PER_PARENT)
    swapped = centers[parents]
    swapped[np.arange(len(parents)), merged] = pool[split_ss[parents, split].argmin(axis=1)]
    return swapped
