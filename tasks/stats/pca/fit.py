"""Principal component analysis that matches R's `prcomp`, with FactoMineR's interpretation statistics."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.stats.chunks import ChunkIterator, limit_blas_threads, map_centered_chunks
from eigenhouse.tasks.stats.linalg import (
    EPSILON,
    compute_qr_root,
    compute_squared_norms,
    decompose_root,
    decompose_symmetric,
    divide_or_fill,
    is_well_conditioned,
    multiply_rows,
    normalize_eigenvectors,
    project_rows,
)
from eigenhouse.tasks.stats.moments import Moments

MIN_THREADED_VARIABLES = 25  # LAPACK starts no threads for a smaller matrix
MAX_SINGLE_THREADED_COMPONENTS = 500  # only a larger decomposition gains from BLAS threads
MAX_UNCENTERED_OFFSET = 1000  # in standard deviations of a score, which then has an error near 1e-13 of one


@dataclass(frozen=True)
class PcaFit:
    """All m components of p variables, in descending order of variance.

    `center` and `scale` have shape (p,); `scale` is all ones in a covariance PCA. `eigenvalues` (m,) are the
    variances of the scores, and `weights` (p, m) are unit eigenvectors. A pairwise fit scores a missing value
    as its variable's mean. Any other fit gives that row NaN scores.
    """

    row_count: int
    center: FloatArray
    scale: FloatArray
    eigenvalues: FloatArray
    weights: FloatArray
    total_variance: float
    moments: Moments
    is_scaled: bool
    is_pairwise: bool

    @property
    def shares(self) -> FloatArray:
        """Each component's share of the total variance (m,), from 0 to 1."""
        return self.eigenvalues / self.total_variance

    @property
    def rank(self) -> int:
        """The number of components with variance. The other eigenvalues are exactly zero."""
        return int(np.count_nonzero(self.eigenvalues))

    @cached_property
    def variable_coordinates(self) -> FloatArray:
        """The weights times each component's standard deviation (p, m)."""
        return self.weights * np.sqrt(self.eigenvalues)

    @cached_property
    def variable_correlations(self) -> FloatArray:
        """The correlations between the variables and the scores (p, m)."""
        correlations = self.variable_coordinates * (self.scale / self.moments.sd)[:, None]
        return correlations.clip(-1, 1, out=correlations)

    @property
    def variable_cos2(self) -> FloatArray:
        """The share of each variable's variance that each component explains (p, m)."""
        return self.variable_correlations**2

    @property
    def variable_contributions_pct(self) -> FloatArray:
        """Each variable's contribution to each component (p, m). Columns sum to 100."""
        return 100 * self.weights**2

    def apply_signs(self, signs: FloatArray) -> PcaFit:
        """Return a copy whose first `len(signs)` components are multiplied by `signs`."""
        weights = self.weights.copy(order="K")
        weights[:, : len(signs)] *= signs
        return replace(self, weights=weights)

    def compute_scores(self, values: FloatArray, component_count: int | None = None) -> FloatArray:
        """Return the scores (n, `component_count`) of any rows `values` (n, p). The default is all m."""
        projection = self.weights[:, :component_count] / self.scale[:, None]
        max_offsets = MAX_UNCENTERED_OFFSET * np.sqrt(self.eigenvalues[:component_count])
        if self.is_pairwise or (np.abs(self.center) @ np.abs(projection) > max_offsets).any():
            return project_rows(values, self.center, projection, fill_missing=self.is_pairwise)
        # Centring the scores instead of the values halves the time.
        scores = multiply_rows(values, projection)
        scores -= self.center @ projection
        return scores

    def compute_distances(self, values: FloatArray) -> FloatArray:
        """Return each row's Euclidean distance (n,) from `center`, over all variables divided by `scale`.

        A distance within the rounding error of `center` is zero, because such a row has no direction.
        """
        squares = compute_squared_norms(values, self.center, 1 / self.scale, fill_missing=self.is_pairwise)
        squares[squares <= np.sum((16 * EPSILON * self.center / self.scale) ** 2)] = 0
        return np.sqrt(squares, out=squares)

    @staticmethod
    def compute_observation_cos2(scores: FloatArray, distances: FloatArray) -> FloatArray:
        """Return the share (n, k) of each row's squared distance on each component. NaN at distance 0."""
        cosines = scores * divide_or_fill(1.0, distances)[:, None]
        return np.square(cosines, out=cosines)

    def compute_sums_of_squares(self, active_scores: FloatArray) -> FloatArray:
        """Return Σ weight · score² per component (k,). Zero without variance, where scores are rounding error."""
        row_weights = self.moments.row_weights
        weighted_scores = active_scores if row_weights is None else active_scores * row_weights[:, None]
        totals = np.einsum("ij,ij->j", weighted_scores, active_scores)
        return totals * (self.eigenvalues[: len(totals)] > 0)


def decompose_moments(
    moments: Moments, values: FloatArray | None = None, *, scale: bool, pairwise: bool = False
) -> PcaFit:
    """Return the PCA of `moments`. `values` (n, p), if their plain cross-product, make it more accurate.

    There are min(n - 1, p) components, or more if a pairwise matrix has a higher rank.
    """
    divisor = moments.sd if scale else np.ones(len(moments.sd))
    component_count = min(moments.row_count - 1, len(divisor))
    is_limited = len(divisor) >= MIN_THREADED_VARIABLES and component_count <= MAX_SINGLE_THREADED_COMPONENTS
    with limit_blas_threads(enabled=is_limited):
        if values is not None and moments.estimator_name is None and moments.pair_counts is None:
            eigenvalues, vectors = _decompose_complete_rows(values, moments, scale, divisor)
        else:
            eigenvalues, vectors = decompose_symmetric(moments.correlation if scale else moments.covariance)
            eigenvalues = np.where(eigenvalues > 1e-14 * len(divisor) * eigenvalues[0], eigenvalues, 0)
            component_count = max(component_count, int(np.count_nonzero(eigenvalues)))
        weights = normalize_eigenvectors(eigenvalues[:component_count], vectors[:, :component_count])
    return PcaFit(
        row_count=moments.row_count,
        center=moments.mean,
        scale=divisor,
        eigenvalues=eigenvalues[:component_count],
        weights=weights,
        total_variance=float(np.sum((moments.sd / divisor) ** 2)),
        moments=moments,
        is_scaled=scale,
        is_pairwise=pairwise,
    )


def _decompose_complete_rows(
    values: FloatArray, moments: Moments, scale: bool, divisor: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return eigenvalues and eigenvectors from the smaller of the two cross-products.

    A cross-product squares the condition number, so an ill-conditioned input falls back to the SVD.
    """
    row_count, column_count = values.shape
    if row_count > column_count:
        eigenvalues, vectors = decompose_symmetric(moments.correlation if scale else moments.covariance)
        if is_well_conditioned(eigenvalues):
            return eigenvalues, vectors
        root = _compute_centered_root(values, moments.mean) / divisor
    else:
        root = values - moments.mean
        root -= root.mean(axis=0)
        root /= divisor
        gram_eigenvalues, left_vectors = decompose_symmetric(root @ root.T)
        gram_eigenvalues = gram_eigenvalues[:-1]  # centring makes the last one zero
        if is_well_conditioned(gram_eigenvalues):
            vectors = root.T @ (left_vectors[:, :-1] / np.sqrt(gram_eigenvalues))
            return gram_eigenvalues / (row_count - 1), vectors
    return decompose_root(root, row_count, moments.mean / divisor)


def _compute_centered_root(values: FloatArray, mean: FloatArray) -> FloatArray:
    """Return a small matrix with the cross-product of the centred rows, by incremental QR decomposition."""

    def reduce_chunks(chunks: ChunkIterator) -> FloatArray:
        root = np.empty((0, len(mean)))
        for _, chunk in chunks:
            root = compute_qr_root(np.vstack([root, chunk]))
        return root

    return np.vstack(map_centered_chunks(reduce_chunks, values, mean))
