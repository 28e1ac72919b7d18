"""Tests of whether data has clusters, or is one unimodal distribution that k-means merely divides.

The silhouette cannot tell: it is high for any correlated, skewed or heavy-tailed sample.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
lazy from scipy.special import bdtr, ndtri

from eigenhouse.arrays import FloatArray, IntArray
from eigenhouse.tasks.stats.chunks import limit_blas_threads
from eigenhouse.tasks.stats.cluster.kmeans import compute_cluster_means
from eigenhouse.tasks.stats.cluster.lloyd import draw_initial_centers, iterate_lloyd
from eigenhouse.tasks.stats.cluster.points import build_points
from eigenhouse.tasks.stats.linalg import compute_squared_norms, divide_or_fill

MAX_P_VALUE = 0.005  # of one comparison, which is conservative
MAX_DENSITY_RATIO = 0.8  # a shallower minimum is no separation, however many rows show it
RADIUS_QUANTILE = 0.9
# The half-widths of the intervals around each centre and around their midpoint, where 1 is their distance.
HALF_WIDTHS = ((0.125, 0.125), (0.25, 0.125), (0.25, 0.25), (0.125, 0.375), (0.03, 0.47))

# A small table has too few rows to show a density minimum, so it is also compared with simulated tables.
MAX_SIMULATED_ROWS = 80
MAX_SIMULATED_CLUSTERS = 8
NULL_DRAWS = 40
MIN_TIGHTNESS_Z_SCORE = 3.5
SIMULATION_RUNS = 24
SIMULATION_ITERATIONS = 5


def has_cluster_structure(
    values: FloatArray,
    labelings: Sequence[IntArray],
    to_points: Callable[[FloatArray], FloatArray],
    order: IntArray,
    seed: int,
) -> bool:
    """Return whether `values` (n, p), in which NaN is missing, have clusters.

    `labelings` (n,) are k-means partitions of `to_points(values)`. `order` is a shuffle of the rows that is
    invariant to their order.
    """
    generator = np.random.default_rng(seed)
    filled = np.asfortranarray(values[order])
    for column in filled.T:  # filling with the mean, or with a model's prediction, would create modes
        is_missing = np.isnan(column)
        column[is_missing] = generator.choice(column[~is_missing], is_missing.sum())
    points = to_points(_dither_values(filled, generator))
    with limit_blas_threads():
        if any(compute_separation_p_value(points, labels[order]) < MAX_P_VALUE for labels in labelings):
            return True
        max_count = min(
            max(labels.max() + 1 for labels in labelings), MAX_SIMULATED_CLUSTERS, len(values) // 4
        )
        return (
            len(values) <= MAX_SIMULATED_ROWS
            and max_count >= 2
            and _compute_tightness(filled, to_points, max_count, generator) > MIN_TIGHTNESS_Z_SCORE
        )


def _dither_values(values: FloatArray, generator: np.random.Generator) -> FloatArray:
    """Move each value by up to half its column's smallest step, so that rounding creates no modes."""
    result = values.copy(order="F")
    for column in result.T:
        steps = np.diff(np.sort(column))
        if len(steps := steps[steps > 1e-9 * steps.max()]):
            column += steps.min() * generator.uniform(-0.5, 0.5, len(column))
    return result


def _compute_tightness(
    values: FloatArray,
    to_points: Callable[[FloatArray], FloatArray],
    max_count: int,
    generator: np.random.Generator,
) -> float:
    """Return the largest z-score by which a log sum of squares, for k up to `max_count`, is below the null's.

    A null table has the same values in each column, joined by a Gaussian copula, and the same eigenvalues.
    """
    row_count = len(values)

    def decompose_points(rows: FloatArray) -> tuple[FloatArray, FloatArray]:
        points = to_points(rows)
        return np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[:2]

    def compute_log_shares(left_vectors: FloatArray) -> FloatArray:
        points = build_points(left_vectors * singular_values, np.arange(row_count), np.float64)
        keys = generator.random(row_count)
        centers = draw_initial_centers(points, keys, max_count, SIMULATION_RUNS, generator)
        within_ss = np.array(
            [
                iterate_lloyd(points, centers[:, :count], SIMULATION_ITERATIONS)[1].min()
                for count in range(1, max_count + 1)
            ]
        )
        return np.log((within_ss[1:] / within_ss[0]).clip(1e-12))

    left_vectors, singular_values = decompose_points(values)
    sorted_values = np.sort(values, axis=0)
    ranks = (values[:, None] > values).sum(axis=1) + (values[:, None] == values).sum(axis=1) / 2
    normal_scores = ndtri(ranks / row_count)
    normal_scores -= normal_scores.mean(axis=0)
    null_shares = []
    for _ in range(NULL_DRAWS):
        latent = generator.normal(size=(row_count, row_count)) @ normal_scores
        null_values = np.take_along_axis(sorted_values, latent.argsort(axis=0).argsort(axis=0), axis=0)
        null_shares.append(compute_log_shares(decompose_points(null_values)[0]))
    gaps = np.mean(null_shares, axis=0) - compute_log_shares(left_vectors)
    return float((gaps / np.std(null_shares, axis=0, ddof=1).clip(1e-3)).max())


def compute_separation_p_value(values: FloatArray, labels: IntArray) -> float:
    """Return the lowest p-value for a density minimum between two neighbouring clusters of `values` (n, p).

    Neighbours are the edges of the centres' minimum spanning tree. The rows in a cylinder around an edge are
    projected on it, which keeps a log-concave density unimodal. A binomial test then compares the count at
    the midpoint with the count at each centre, and both must be significant.
    """
    sizes, centers = np.bincount(labels), compute_cluster_means(values, labels)
    distances = [compute_squared_norms(values, center, np.ones(len(center))) for center in centers]
    center_distances = ((centers[:, None] - centers) ** 2).sum(axis=2)
    p_value = 1.0
    for first, second in _iter_tree_edges(center_distances):
        near, far = distances[first].copy(), distances[second].copy()
        length = np.full(len(values), center_distances[first, second])
        # A row pulls its own centre towards itself, which in many dimensions would separate any partition.
        for cluster, own, other in ((first, near, far), (second, far, near)):
            [rows], step = np.nonzero(labels == cluster), 1 / max(sizes[cluster] - 1, 1)
            length[rows] += step * (own[rows] * (1 + step) + length[rows] - other[rows])
            own[rows] *= (1 + step) ** 2
        positions = divide_or_fill(near - far + length, 2 * length, 0.5)
        radii = near - positions**2 * length
        radius = np.quantile(radii[(labels == first) | (labels == second)], RADIUS_QUANTILE, method="higher")
        p_value = min(p_value, _test_density_minimum(positions[radii <= radius + 1e-9 * length.max()]))
    return p_value


def _iter_tree_edges(distances: FloatArray) -> Iterator[tuple[int, int]]:
    """Yield the edges of the minimum spanning tree, by Prim's algorithm."""
    is_connected = np.arange(len(distances)) == 0
    while not is_connected.all():
        costs = np.where(is_connected[:, None] & ~is_connected, distances, np.inf)
        first, second = divmod(int(costs.argmin()), len(distances))
        is_connected[second] = True
        yield first, second


def _test_density_minimum(positions: FloatArray) -> float:
    """Return the lowest p-value over `HALF_WIDTHS` for a lower density at 0.5 than at both 0 and 1."""
    first, middle, second = (np.abs(positions - location) for location in (0, 0.5, 1))
    p_values = []
    for end_width, middle_width in HALF_WIDTHS:
        middle_count = np.count_nonzero(middle < middle_width)
        end_count = min(np.count_nonzero(first < end_width), np.count_nonzero(second < end_width))
        middle_share = 1 / (1 + end_width / (MAX_DENSITY_RATIO * middle_width))
        p_values.append(bdtr(middle_count, middle_count + end_count, middle_share))
    return float(min(p_values))
