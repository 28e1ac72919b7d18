"""The mean silhouette width of a partition (Rousseeuw 1987)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eigenhouse.arrays import FloatArray, IntArray
from eigenhouse.errors import FitError
from eigenhouse.tasks.stats.chunks import THREAD_COUNT, map_in_threads
from eigenhouse.tasks.stats.cluster.kmeans import compute_center_distances, compute_cluster_means
from eigenhouse.tasks.stats.cluster.shuffle import shuffle_rows
from eigenhouse.tasks.stats.linalg import divide_or_fill

MAX_EXACT_ROWS = 5000
SAMPLE_ROWS = 2000
MAX_REFERENCE_ROWS = 20_000  # with more rows, the mean distances to each cluster are estimated
REFERENCE_SAMPLE_ROWS = 6000  # per labeling
MIN_REFERENCE_CLUSTER_ROWS = 500
MIN_ROWS_PER_FEATURE = 4
TILE_SIZE = 256


@dataclass(frozen=True)
class Silhouette:
    """The mean width, from -1 to 1, of `row_count` rows. `standard_error` is 0 unless they are a sample."""

    mean: float
    standard_error: float
    row_count: int


def compute_silhouettes(
    values: FloatArray,
    labelings: Sequence[IntArray],
    *,
    seed: int = 1,
    keys: FloatArray | None = None,
    row_weights: FloatArray | None = None,
    max_exact_rows: int = MAX_EXACT_ROWS,
) -> list[Silhouette]:
    """Compute the mean of (b - a) / max(a, b) for each of the `labelings` (n,) of `values` (n, p).

    a is a row's mean distance to its own cluster, and b to the nearest other one. A singleton has width 0.
    Pass all labelings in one call, because they share the distances. Above `max_exact_rows`, one sample of
    rows is measured against all rows or, above `MAX_REFERENCE_ROWS`, against a second sample, which changes
    the mean by less than 0.001. `keys` and `row_weights` are as in `fit_kmeans`.

    Raise `FitError` if a labeling has fewer than 2 clusters.
    """
    row_count = len(values)
    weights = np.ones(row_count) if row_weights is None else row_weights
    sizes_by_labeling = [np.bincount(labels, weights) for labels in labelings]
    if any(np.count_nonzero(sizes) < 2 for sizes in sizes_by_labeling):
        raise FitError("A silhouette requires at least 2 non-empty clusters.")
    sample, order = None, np.arange(row_count)
    if row_count > max(max_exact_rows, SAMPLE_ROWS):
        order, keys = shuffle_rows(values, seed, keys)
        sample = order[np.sort(keys.argpartition(SAMPLE_ROWS)[:SAMPLE_ROWS])]
    if sample is not None and keys is not None and row_count > MAX_REFERENCE_ROWS:
        row_keys = np.empty(row_count)
        row_keys[order] = 1 - keys  # the sampled rows, which have the lowest keys, must not be favoured
        sums_by_labeling = _estimate_distance_sums(values, values[sample], labelings, weights, row_keys)
    else:
        sampled_values = None if sample is None else values[sample]
        sums_by_labeling = _sum_distances(values, sampled_values, labelings, [weights] * len(labelings))
    sample = order if sample is None else sample
    shares, silhouettes = weights[sample] / weights[sample].sum(), []
    for labels, sizes, distance_sums in zip(labelings, sizes_by_labeling, sums_by_labeling, strict=True):
        widths = _compute_widths(distance_sums, labels[sample], sizes, weights[sample])
        mean = shares @ widths
        variance = shares**2 @ (widths - mean) ** 2 * (1 - len(sample) / row_count)
        silhouettes.append(Silhouette(float(mean), float(np.sqrt(variance)), len(sample)))
    return silhouettes


def _estimate_distance_sums(
    values: FloatArray,
    sampled_values: FloatArray,
    labelings: Sequence[IntArray],
    weights: FloatArray,
    keys: FloatArray,
) -> list[FloatArray]:
    """Estimate `_sum_distances` from a reference sample, which favours small clusters and distant rows.

    Calibrating its weights to each cluster's known totals removes nearly all of the sampling error.
    """
    probabilities, centers_and_radii = np.zeros(len(values)), []
    for labels in labelings:
        centers = compute_cluster_means(values, labels, weights)
        radii = np.sqrt(compute_center_distances(values, labels, centers))
        importance = sum(
            term * divide_or_fill(1, np.bincount(labels, term), 0)[labels]
            for term in (weights, weights * radii**2)
        )
        size = max(REFERENCE_SAMPLE_ROWS, MIN_REFERENCE_CLUSTER_ROWS * len(centers))
        np.maximum(probabilities, importance * (size / np.sum(importance)), out=probabilities)
        centers_and_radii.append((centers, radii))
    [rows] = np.nonzero(keys < probabilities)
    reference, probabilities = values[rows], probabilities[rows].clip(max=1)
    weights_by_labeling = []
    for labels, (centers, radii) in zip(labelings, centers_and_radii, strict=True):
        reference_weights = weights[rows] / probabilities
        totals = np.zeros((len(centers), values.shape[1] + 2))  # the offsets from a centre sum to 0
        totals[:, 0], totals[:, 1] = np.bincount(labels, weights), np.bincount(labels, weights * radii)
        for cluster, center in enumerate(centers):
            [members] = np.nonzero(labels[rows] == cluster)
            unit = float(divide_or_fill(totals[cluster, 1], totals[cluster, 0], 0)) or 1
            totals[cluster, 1] /= unit
            features = np.column_stack(
                [np.ones(len(members)), radii[rows[members]] / unit, (reference[members] - center) / unit]
            )
            used = slice(None) if len(members) > MIN_ROWS_PER_FEATURE * features.shape[1] else slice(2)
            reference_weights[members] = _calibrate_weights(
                reference_weights[members], probabilities[members], features[:, used], totals[cluster, used]
            )
        weights_by_labeling.append(reference_weights)
    return _sum_distances(
        reference, sampled_values, [labels[rows] for labels in labelings], weights_by_labeling
    )


def _calibrate_weights(
    weights: FloatArray, probabilities: FloatArray, features: FloatArray, totals: FloatArray
) -> FloatArray:
    """Return the nearest weights (m,) under which `features` (m, f) sum to `totals` (Deville and Särndal 1992)."""
    scaled = features * (weights**2 * (1 - probabilities))[:, None]
    return (
        weights + scaled @ np.linalg.lstsq(features.T @ scaled, totals - weights @ features, rcond=1e-10)[0]
    )


def _compute_widths(
    distance_sums: FloatArray, labels: IntArray, sizes: FloatArray, weights: FloatArray
) -> FloatArray:
    """Return the width of each sampled row, from its summed distance to each cluster (rows, k)."""
    own_cluster = np.arange(len(labels)), labels
    a = divide_or_fill(distance_sums[own_cluster], sizes[labels] - weights)
    mean_distances = divide_or_fill(distance_sums, sizes, np.inf)
    mean_distances[own_cluster] = np.inf
    b = mean_distances.min(axis=1)
    return divide_or_fill(b - a, np.maximum(a, b), 0)


def _sum_distances(
    values: FloatArray,
    sampled_values: FloatArray | None,
    labelings: Sequence[IntArray],
    weights_by_labeling: Sequence[FloatArray],
) -> list[FloatArray]:
    """Return, for each labeling, the weighted sum (rows, k) of each sampled row's distances to each cluster.

    The distance matrix is computed in tiles. Without a sample, only its upper triangle is needed.
    """
    mean = values.mean(axis=0)
    offsets = np.cumsum([0, *(labels.max() + 1 for labels in labelings)])
    is_symmetric = sampled_values is None
    centered = (values if sampled_values is None else sampled_values) - mean
    left = np.column_stack([-2 * centered, (centered**2).sum(axis=1), np.ones(len(centered))])

    def build_indicators(rows: slice) -> FloatArray:
        clusters = np.array(
            [labels[rows] + offset for labels, offset in zip(labelings, offsets, strict=False)]
        )
        indicators = np.zeros((clusters.shape[1], offsets[-1]))
        indicators[np.arange(len(indicators)), clusters] = [weights[rows] for weights in weights_by_labeling]
        return indicators

    row_indicators = build_indicators(slice(None) if is_symmetric else slice(0))

    def sum_tiles(column_starts: range) -> FloatArray:
        sums = np.zeros((len(left), offsets[-1]))
        for column_start in column_starts:
            columns = slice(column_start, column_start + TILE_SIZE)
            block, column_indicators = values[columns] - mean, build_indicators(columns)
            right = np.vstack([block.T, np.ones(len(block)), (block**2).sum(axis=1)])
            for row_start in range(0, column_start + 1 if is_symmetric else len(left), TILE_SIZE):
                rows = slice(row_start, row_start + TILE_SIZE)
                tile = left[rows] @ right
                np.sqrt(np.abs(tile, out=tile), out=tile)
                if is_symmetric and row_start == column_start:
                    np.fill_diagonal(tile, 0)
                elif is_symmetric:
                    sums[columns] += tile.T @ row_indicators[rows]
                sums[rows] += tile @ column_indicators
        return sums

    stride = THREAD_COUNT * TILE_SIZE
    starts_by_thread = [range(thread * TILE_SIZE, len(values), stride) for thread in range(THREAD_COUNT)]
    sums = np.sum(map_in_threads(sum_tiles, starts_by_thread, parallel=len(values) > 4 * TILE_SIZE), axis=0)
    return np.split(sums, offsets[1:-1], axis=1)
