"""k-means clustering of an already scaled matrix, with cluster ids that are stable between fits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from eigenhouse.arrays import FloatArray, IntArray
from eigenhouse.errors import FitError, TooFewRowsError
from eigenhouse.tasks.stats.chunks import limit_blas_threads, split_rows
from eigenhouse.tasks.stats.cluster.search import find_best_partition, refine_centers
from eigenhouse.tasks.stats.linalg import divide_or_fill
from eigenhouse.tasks.stats.pca.retention import find_elbow_index

MAX_CLUSTERS = 200
# A refit keeps the previous clusters, re-optimised, rather than reassign many rows for a negligible gain.
MAX_REASSIGNED_SHARE = 0.02
MIN_REFIT_GAIN = 5e-4  # relative to the within-cluster sum of squares


@dataclass(frozen=True)
class KMeansFit:
    """A partition of n rows of p variables into k clusters, with zero-based ids.

    `labels` and `distances` (to the row's own centre) have shape (n,), `centers` has (k, p), and `sizes` and
    `within_ss` have (k,). `total_ss` is the sum of squares about the overall mean.
    """

    labels: IntArray
    centers: FloatArray
    sizes: IntArray
    within_ss: FloatArray
    distances: FloatArray
    total_ss: float

    @property
    def total_within_ss(self) -> float:
        """The sum of squared distances from the rows to their centres."""
        return float(self.within_ss.sum())

    def assign_ids(self, ids: IntArray) -> KMeansFit:
        """Return a copy in which cluster j has the id `ids[j]`. `ids` is a permutation of 0 to k - 1."""
        previous_ids = np.argsort(ids)
        return replace(
            self,
            labels=ids[self.labels],
            centers=self.centers[previous_ids],
            sizes=self.sizes[previous_ids],
            within_ss=self.within_ss[previous_ids],
        )


def fit_kmeans(
    values: FloatArray,
    cluster_count: int,
    *,
    seed: int = 1,
    keys: FloatArray | None = None,
    row_weights: FloatArray | None = None,
    previous_centers: FloatArray | None = None,
    is_exhaustive: bool = True,
) -> KMeansFit:
    """Search for the partition of `values` (n, p) with the lowest within-cluster sum of squares.

    Ids are in descending order of size. `keys` (n,) determine which rows are sampled. Pass `hash_rows` of the
    unscaled rows: unlike scaled values, they do not change when rows are added, so most of the sample stays.
    Positive `row_weights` (n,) weight the centres and the sums of squares, but not `sizes`. The optimum that is
    reached from `previous_centers` (k, p) replaces a different one that is less than `MIN_REFIT_GAIN` better.
    Without `is_exhaustive`, a small input gets the search of a large one: ten times as fast, and about 0.1% worse.

    Raise `FitError` if `cluster_count` is outside 1 to `MAX_CLUSTERS` or a value is not finite, and
    `TooFewRowsError` if there are fewer distinguishable rows than clusters.
    """
    if not 1 <= cluster_count <= MAX_CLUSTERS:
        raise FitError(f"The number of clusters must be from 1 to {MAX_CLUSTERS}, got {cluster_count}.")
    if not np.isfinite(values).all():
        raise FitError("The k-means input contains a missing or infinite value. Drop or impute such rows.")
    values = np.ascontiguousarray(values)  # `take` would otherwise copy all rows for each chunk
    _require_distinct_rows(values, cluster_count)
    with limit_blas_threads():
        if cluster_count > 1:
            labels = find_best_partition(values, cluster_count, keys, seed, row_weights, is_exhaustive)
        else:
            labels = np.zeros(len(values), dtype=np.intp)
        fit = _build_fit(values, labels, cluster_count, row_weights)
        if previous_centers is not None and len(previous_centers) == cluster_count > 1:
            labels = refine_centers(values, previous_centers, keys, seed, row_weights)
            overlaps = np.bincount(labels * cluster_count + fit.labels, minlength=cluster_count**2)
            shared_counts = overlaps.reshape(cluster_count, -1).max(axis=1)
            if shared_counts.all() and shared_counts.sum() < (1 - MAX_REASSIGNED_SHARE) * len(values):
                refined = _build_fit(values, labels, cluster_count, row_weights)
                if refined.total_within_ss <= fit.total_within_ss * (1 + MIN_REFIT_GAIN):
                    return refined
        return fit


def compute_cluster_means(
    values: FloatArray, labels: IntArray, row_weights: FloatArray | None = None
) -> FloatArray:
    """Return the weighted mean (k, p) of `values` (n, p) in each cluster; 0 for an empty one."""
    totals = np.bincount(labels, row_weights)
    sums = np.zeros((len(totals), values.shape[1]))
    for rows in split_rows(len(values), sum(sums.shape)):
        memberships = (labels[rows] == np.arange(len(totals))[:, None]).astype(float)
        if row_weights is not None:
            memberships *= row_weights[rows]
        sums += memberships @ values[rows]
    return divide_or_fill(sums, totals[:, None], 0)


def compute_center_distances(values: FloatArray, labels: IntArray, centers: FloatArray) -> FloatArray:
    """Return each row's squared distance (n,) from the one of `centers` (k, p) that its label selects."""
    squared_distances = np.empty(len(values))
    for rows in split_rows(len(values), 2 * values.shape[1]):
        residuals = centers.take(labels[rows], axis=0)
        residuals -= values[rows]
        squared_distances[rows] = np.square(residuals, out=residuals) @ np.ones(values.shape[1])
    return squared_distances


def match_clusters(previous_centers: FloatArray, centers: FloatArray) -> IntArray:
    """Return an id from 0 to k - 1 for each of `centers` (k, p), by minimum-cost one-to-one matching.

    `previous_centers` (j, p) must be in the same units. A cluster takes the index of its match, or an unused
    id if it has no match or that index is k or more.
    """
    cluster_count = len(centers)
    costs = ((centers[:, None] - previous_centers) ** 2).sum(axis=2)
    ids = costs.argmin(axis=1)
    if len(set(ids.tolist())) < cluster_count:
        new_indices, previous_indices = linear_sum_assignment(costs)
        ids = np.full(cluster_count, cluster_count)
        ids[new_indices] = previous_indices
    ids[ids >= cluster_count] = np.setdiff1d(np.arange(cluster_count), ids)
    return ids


def find_elbow_cluster_count(fits: Mapping[int, KMeansFit]) -> int:
    """Return the count at the elbow of the within-cluster sum of squares. `fits` has keys 2, 3, and so on."""
    counts = sorted(fits)
    within_ss = [fits[counts[0]].total_ss, *(fits[count].total_within_ss for count in counts)]
    return counts[max(0, find_elbow_index(np.array(within_ss)) - 1)]


def _build_fit(
    values: FloatArray, labels: IntArray, cluster_count: int, row_weights: FloatArray | None
) -> KMeansFit:
    """Compute the statistics of `labels` in float64, and order the ids by size, then by centre."""
    sizes = np.bincount(labels, minlength=cluster_count)
    if sizes.min() == 0:
        raise TooFewRowsError(
            f"The rows are too close together to form {cluster_count} clusters. "
            "Reduce `clusters`, or scale the columns."
        )
    totals = sizes if row_weights is None else np.bincount(labels, row_weights)
    centers = compute_cluster_means(values, labels, row_weights)
    offsets = centers - totals @ centers / totals.sum()
    squared_distances = compute_center_distances(values, labels, centers)
    within_ss = np.bincount(
        labels, squared_distances if row_weights is None else squared_distances * row_weights
    )
    total_ss = float(within_ss.sum() + totals @ np.vecdot(offsets, offsets))
    fit = KMeansFit(labels, centers, sizes, within_ss, np.sqrt(squared_distances), total_ss)
    rounded_offsets = (offsets / (np.abs(offsets).max() or 1)).round(9)
    return fit.assign_ids(np.argsort(np.lexsort([*rounded_offsets.T[::-1], -sizes])))


def _require_distinct_rows(values: FloatArray, cluster_count: int) -> None:
    distinct_rows = set()
    for row in values:  # the first few nearly always suffice
        distinct_rows.add((row + 0.0).tobytes())
        if len(distinct_rows) == cluster_count:
            return
    raise TooFewRowsError(
        f"{cluster_count} clusters require {cluster_count} distinct rows, got {len(distinct_rows)}. "
        "Reduce `clusters`."
    )
