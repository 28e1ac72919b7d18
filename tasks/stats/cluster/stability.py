"""The stability of each cluster under resampling (Hennig 2007), as `fpc::clusterboot` computes it."""

from collections.abc import Iterable

import numpy as np

from eigenhouse.arrays import FloatArray, IntArray
from eigenhouse.errors import TooFewRowsError
from eigenhouse.tasks.stats.cluster.kmeans import fit_kmeans
from eigenhouse.tasks.stats.linalg import divide_or_fill


def compute_stability(
    values: FloatArray,
    labels: IntArray,
    samples: Iterable[IntArray],
    *,
    seed: int = 1,
    keys: FloatArray | None = None,
    row_weights: FloatArray | None = None,
) -> FloatArray:
    """Return each cluster's mean Jaccard similarity (k,) to the most similar cluster of each sample.

    `samples` hold row indices, of which repeats count once. A cluster scores 0 in a sample that has none of
    its rows, or too few distinct rows for k clusters. The other arguments are as in `fit_kmeans`.
    """
    cluster_count = int(labels.max()) + 1
    total, sample_count = np.zeros(cluster_count), 0
    for sample in samples:
        sample_count += 1
        [rows] = np.nonzero(np.bincount(sample))
        weights = None if row_weights is None else row_weights[rows]
        try:
            fit = fit_kmeans(
                values[rows],
                cluster_count,
                seed=seed,
                keys=None if keys is None else keys[rows],
                row_weights=weights,
                is_exhaustive=False,
            )
        except TooFewRowsError:
            continue
        pairs = labels[rows] * cluster_count + fit.labels
        overlaps = np.bincount(pairs, weights, cluster_count**2).reshape(cluster_count, -1)
        unions = overlaps.sum(axis=1, keepdims=True) + overlaps.sum(axis=0) - overlaps
        total += divide_or_fill(overlaps, unions, 0).max(axis=1)
    return total / sample_count
