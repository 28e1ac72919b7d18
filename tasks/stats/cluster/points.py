"""The rows of a k-means problem, in the layout that makes distances and cluster sums matrix products.

Shapes in this package use r runs, k clusters, n points and p variables.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eigenhouse.arrays import FloatArray, IntArray
from eigenhouse.tasks.stats.chunks import split_rows

MAX_WEIGHT_RATIO = 1e8
ORIGIN_SAMPLE_ROWS = 100


@dataclass(frozen=True)
class Points:
    """`columns` (p + 2, n) holds (x, 1, |x|²) for each point. `weights` (n,) are at least 1, or None for all 1."""

    columns: FloatArray
    weights: FloatArray | None

    def __len__(self) -> int:
        return self.columns.shape[1]

    @cached_property
    def summands(self) -> FloatArray:
        """The terms (p + 1, n) of the cluster sums: (x, 1) times each point's weight."""
        return self.apply_weights(self.columns[:-1])

    @cached_property
    def total_ss(self) -> float:
        """The weighted sum of squares about the origin."""
        return float(self.apply_weights(self.columns[-1].astype(float)).sum())

    @cached_property
    def total_weight(self) -> float:
        """The sum of the weights."""
        return len(self) if self.weights is None else float(self.weights.sum())

    def apply_weights(self, values: FloatArray) -> FloatArray:
        """Return `values` (..., n) times the weights."""
        return values if self.weights is None else values * self.weights

    def take(self, indices: IntArray) -> Points:
        """Return a copy of the points at `indices`."""
        weights = None if self.weights is None else self.weights.take(indices)
        return Points(self.columns.take(indices, axis=1), weights)

    def iter_chunks(self, cells_per_point: int) -> Iterator[tuple[slice, Points]]:
        """Yield consecutive slices whose working memory fits in the CPU cache, each with a view of its points."""
        for chunk in split_rows(len(self), cells_per_point):
            yield chunk, Points(self.columns[:, chunk], None if self.weights is None else self.weights[chunk])


def build_points(
    values: FloatArray, order: IntArray, dtype: type[np.floating], row_weights: FloatArray | None = None
) -> Points:
    """Shift and rescale `values[order]` so that distances are accurate in `dtype`.

    The lowest of the positive `row_weights` becomes 1, so that Hartigan's test, which assumes 1, never
    overstates a gain.
    """
    sample = np.sort(values[order[:: 1 + len(order) // ORIGIN_SAMPLE_ROWS]], axis=0)
    origin = sample[len(sample) // 2, :, None]  # the median is robust to outliers, unlike the mean
    scale_factor = 2.0 ** -np.frexp(values.max() - values.min())[1]
    columns = np.empty((values.shape[1] + 2, len(values)), dtype=dtype)
    for chunk in split_rows(len(values), 2 * values.shape[1]):
        shifted = np.subtract(values.take(order[chunk], axis=0).T, origin, order="C")
        shifted *= scale_factor
        columns[:-2, chunk] = shifted
    columns[-2] = 1
    np.einsum("pn,pn->n", columns[:-2], columns[:-2], out=columns[-1])
    if row_weights is None:
        return Points(columns, None)
    weights = np.maximum(row_weights[order], row_weights.max() / MAX_WEIGHT_RATIO)
    return Points(columns, (weights / weights.min()).astype(dtype))


def compute_squared_distances(
    points: Points, centers: FloatArray, factors: FloatArray | None = None
) -> FloatArray:
    """Return the squared distances (..., n) from `centers` (..., p), each times that centre's factor."""
    terms = np.empty((*centers.shape[:-1], len(points.columns)))
    terms[..., :-2], terms[..., -2], terms[..., -1] = -2 * centers, np.vecdot(centers, centers), 1
    if factors is not None:
        terms *= factors[..., None]
    terms = terms.reshape(-1, len(points.columns)).astype(points.columns.dtype)
    return (terms @ points.columns).reshape(*centers.shape[:-1], len(points))
