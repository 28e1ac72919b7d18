"""PCA of many overlapping windows, with the same results as a separate fit of each."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from importlib import import_module
from itertools import pairwise
from math import ceil

import numpy as np

from eigenhouse.arrays import FloatArray, IntArray
from eigenhouse.errors import FitError, TooFewRowsError
from eigenhouse.tasks.stats.chunks import THREAD_COUNT, map_in_threads
from eigenhouse.tasks.stats.linalg import (
    MIN_EIGENVALUE_RATIO,
    SINGULAR_EIGENVALUE,
    compute_canonical_signs,
    compute_qr_root,
    decompose_root,
    decompose_symmetric,
    divide_or_fill,
    is_tied_with_next,
    is_well_conditioned,
    normalize_eigenvectors,
)
from eigenhouse.tasks.stats.moments import MIN_ROWS, compute_stable_mean, is_constant
lazy from eigenhouse.tasks.stats.pca.wide_windows import decompose_wide_windows

BATCH_CELLS = 200_000
WIDE_BATCH_CELLS = 16_000
MAX_LEVERAGE = 0.999  # above this, removing the last row from a window's fit by formula loses precision
# From this width, and while few components are retained, only their eigenvectors are computed.
MIN_WIDE_VARIABLES = 48
MAX_LEADING_SHARE = 0.2

# Takes the starts and ends of w windows, and returns their centres (w, p) and covariances (w, p, p).
type CovarianceEstimator = Callable[[IntArray, IntArray], tuple[FloatArray, FloatArray]]


@dataclass(frozen=True)
class RollingPcaFit:
    """The fits of w windows of p variables with k components.

    `row_counts` has shape (w,), `eigenvalues` (w, p), and `weights` (w, p, k), with canonical signs.
    `divisors` (w, p) are the standard deviations, or 1 without scaling.
    The other fields describe each window's last row:

    - `scores` (w, k).
    - `residuals` (w, p): observed minus reconstructed, in the input's units.
    - `z_scores` (w, p): `residuals` over their standard deviation in the window, or 0 where that is 0.
    - `turbulence` (w,): the Mahalanobis d² from the earlier rows, or NaN unless they outnumber the variables.
    """

    row_counts: IntArray
    eigenvalues: FloatArray
    weights: FloatArray
    divisors: FloatArray
    scores: FloatArray
    residuals: FloatArray
    z_scores: FloatArray
    turbulence: FloatArray

    @property
    def shares(self) -> FloatArray:
        """Each component's share of its window's variance (w, p). NaN for a window without variance."""
        return divide_or_fill(self.eigenvalues, self.eigenvalues.sum(axis=1, keepdims=True))

    @property
    def absorption_ratio(self) -> FloatArray:
        """The variance share (w,) of the top fifth of components (Kritzman, Li, Page and Rigobon 2011)."""
        return self.shares[:, : max(1, round(self.eigenvalues.shape[1] / 5))].sum(axis=1)

    def apply_signs(self, signs: FloatArray) -> RollingPcaFit:
        """Return a copy in which each component is multiplied by its entry of `signs` (w, k)."""
        return replace(self, weights=self.weights * signs[:, None], scores=self.scores * signs)

    def assign_windows(self, indices: slice | IntArray, other: RollingPcaFit) -> None:
        """Overwrite the windows at `indices` with those of `other`."""
        for field in fields(self):
            getattr(self, field.name)[indices] = getattr(other, field.name)


def fit_rolling_pca(
    values: FloatArray,
    starts: IntArray,
    ends: IntArray,
    component_count: int,
    *,
    scale: bool,
    estimator: CovarianceEstimator | None = None,
    on_progress: Callable[[int], None] | None = None,
) -> RollingPcaFit:
    """Fit `values[start:end]` for each window. `component_count` is capped at the number of variables.

    `estimator` replaces the sample covariance. `on_progress` receives the size of each finished batch.
    A variable that is constant in a window has zero weight in every component that has variance there.
    Raise `ValueError` if `starts` or `ends` decrease, `TooFewRowsError` if a window has fewer than
    `MIN_ROWS` rows, and `FitError` if a value between the first start and the last end is not finite.
    """
    starts, ends = np.asarray(starts, dtype=np.intp), np.asarray(ends, dtype=np.intp)
    _validate_windows(values, starts, ends)
    window_count, variable_count = len(starts), values.shape[1]
    component_count = min(component_count, variable_count)
    result = RollingPcaFit(
        row_counts=ends - starts,
        eigenvalues=np.empty((window_count, variable_count)),
        weights=np.empty((window_count, variable_count, component_count)),
        divisors=np.empty((window_count, variable_count)),
        scores=np.empty((window_count, component_count)),
        residuals=np.empty((window_count, variable_count)),
        z_scores=np.empty((window_count, variable_count)),
        turbulence=np.empty(window_count),
    )
    fit_windows, batch_size = _fit_narrow_windows, BATCH_CELLS // variable_count**2
    if estimator:
        fit_windows = partial(_fit_estimated_windows, estimator)
    elif variable_count >= MIN_WIDE_VARIABLES and component_count <= MAX_LEADING_SHARE * min(
        variable_count, result.row_counts.min(initial=variable_count)
    ):
        fit_windows, batch_size = _fit_wide_windows, WIDE_BATCH_CELLS // variable_count
        import_module("scipy.linalg")  # the thread limit applies only to a BLAS that is already loaded

    def fit_batch(batch: slice) -> None:
        result.assign_windows(batch, fit_windows(values, starts[batch], ends[batch], component_count, scale))
        if on_progress:
            on_progress(len(starts[batch]))

    map_in_threads(fit_batch, _split_batches(window_count, batch_size, THREAD_COUNT))
    return result


def _fit_narrow_windows(
    values: FloatArray, starts: IntArray, ends: IntArray, component_count: int, scale: bool
) -> RollingPcaFit:
    """Fit by a full decomposition, which is accurate for any window."""
    matrices, divisors, last_rows = _compute_matrices(values, starts, ends, scale)
    eigenvalues, vectors = (np.ascontiguousarray(array) for array in decompose_symmetric(matrices))
    has_ties = is_tied_with_next(eigenvalues[:, : component_count + 1]).any(axis=1)
    for window in np.flatnonzero(~is_well_conditioned(eigenvalues) | has_ties):
        svd_eigenvalues, svd_vectors = _decompose_by_svd(
            values[starts[window] : ends[window]], divisors[window]
        )
        if is_tied_with_next(svd_eigenvalues[: component_count + 1]).any():
            svd_vectors = normalize_eigenvectors(svd_eigenvalues, svd_vectors)
        eigenvalues[window], vectors[window] = svd_eigenvalues, svd_vectors
    turbulence = _compute_turbulence(values, starts, ends, eigenvalues, (last_rows[:, None] @ vectors)[:, 0])
    return _build_fit(ends - starts, eigenvalues, vectors, component_count, divisors, last_rows, turbulence)


def _fit_estimated_windows(
    estimator: CovarianceEstimator,
    values: FloatArray,
    starts: IntArray,
    ends: IntArray,
    component_count: int,
    scale: bool,
) -> RollingPcaFit:
    """Fit the matrices of `estimator`. Turbulence uses its estimate from the rows before the last."""
    centers, matrices = estimator(starts, ends - 1)
    last_rows = (values[ends - 1] - centers) / _scale_matrices(matrices, centers)
    try:  # a solve is much cheaper than a decomposition, but requires that no correlation matrix is singular
        np.linalg.cholesky(matrices - SINGULAR_EIGENVALUE * values.shape[1] * np.eye(values.shape[1]))
        turbulence = np.vecdot(last_rows, np.linalg.solve(matrices, last_rows[..., None])[..., 0])
    except np.linalg.LinAlgError:
        variances, vectors = _decompose_estimates(matrices)
        turbulence = divide_or_fill(np.vecmat(last_rows, vectors) ** 2, variances, 0).sum(axis=1)
        turbulence[(ends - starts - 1 <= values.shape[1]) & (variances[:, -1] == 0)] = np.nan
    centers, matrices = estimator(starts, ends)
    divisors = _scale_matrices(matrices, centers) if scale else np.ones(centers.shape)
    last_rows = (values[ends - 1] - centers) / divisors
    eigenvalues, vectors = _decompose_estimates(matrices)
    for window in np.flatnonzero(is_tied_with_next(eigenvalues[:, : component_count + 1]).any(axis=1)):
        vectors[window] = normalize_eigenvectors(eigenvalues[window], vectors[window])
    return _build_fit(ends - starts, eigenvalues, vectors, component_count, divisors, last_rows, turbulence)


def _decompose_estimates(matrices: FloatArray) -> tuple[FloatArray, FloatArray]:
    eigenvalues, vectors = map(np.ascontiguousarray, decompose_symmetric(matrices))
    eigenvalues[eigenvalues < SINGULAR_EIGENVALUE * eigenvalues[:, :1]] = 0
    return eigenvalues, vectors


def _build_fit(
    row_counts: IntArray,
    eigenvalues: FloatArray,
    vectors: FloatArray,
    component_count: int,
    divisors: FloatArray,
    last_rows: FloatArray,
    turbulence: FloatArray,
) -> RollingPcaFit:
    """Describe the centred and scaled `last_rows`, given all eigenvectors (w, p, p)."""
    retained, discarded = slice(component_count), slice(component_count, None)
    vectors[..., retained] *= compute_canonical_signs(vectors[..., retained])[:, None]
    scores = (last_rows[:, None] @ vectors)[:, 0]
    residuals = (vectors[..., discarded] @ scores[:, discarded, None])[..., 0]
    residual_variances = (vectors[..., discarded] ** 2 @ eigenvalues[:, discarded, None])[..., 0]
    residual_variances[residual_variances < 1e-26 * eigenvalues[:, :1]] = 0
    return RollingPcaFit(
        row_counts,
        eigenvalues,
        vectors[..., retained],
        divisors,
        scores[:, retained],
        residuals * divisors,
        divide_or_fill(residuals, np.sqrt(residual_variances), 0),
        turbulence,
    )


def _fit_wide_windows(
    values: FloatArray, starts: IntArray, ends: IntArray, component_count: int, scale: bool
) -> RollingPcaFit:
    """Fit from the retained eigenvectors alone, and refit in full where that would be inaccurate.

    That is where a retained eigenvalue is tied or small, or where the residual variance, which is here a
    difference, is small. The other eigenvalues are accurate relative to the first.
    """
    row_counts = ends - starts
    eigenvalues, weights, variances, divisors, last_rows, turbulence = decompose_wide_windows(
        values, starts, ends, component_count, scale
    )
    for window in np.flatnonzero(np.isnan(turbulence) & (row_counts - 1 > values.shape[1])):
        turbulence[window] = _compute_turbulence_by_svd(values[starts[window] : ends[window]])
    weights[variances == 0] = 0
    weights *= compute_canonical_signs(weights)[:, None]
    scores = (last_rows[:, None] @ weights)[:, 0]
    residuals = last_rows - (weights @ scores[..., None])[..., 0]
    residual_variances = variances - (weights**2 @ eigenvalues[:, :component_count, None])[..., 0]
    z_scores = divide_or_fill(residuals, np.sqrt(residual_variances.clip(0)), 0)
    fit = RollingPcaFit(
        row_counts, eigenvalues, weights, divisors, scores, residuals * divisors, z_scores, turbulence
    )
    is_accurate = (
        is_well_conditioned(eigenvalues[:, :component_count])
        & ~is_tied_with_next(eigenvalues[:, : component_count + 1]).any(axis=1)
        & (residual_variances >= MIN_EIGENVALUE_RATIO * np.sqrt(variances.clip(0) * eigenvalues[:, :1])).all(
            axis=1
        )
    )
    [inaccurate] = np.nonzero(~is_accurate)
    for batch in _split_batches(len(inaccurate), BATCH_CELLS // values.shape[1] ** 2):
        indices = inaccurate[batch]
        fit.assign_windows(
            indices, _fit_narrow_windows(values, starts[indices], ends[indices], component_count, scale)
        )
    return fit


def _split_batches(window_count: int, max_size: int, thread_count: int = 1) -> list[slice]:
    """Return batches of nearly equal size, as many for each thread."""
    batch_count = thread_count * ceil(window_count / (thread_count * max(1, max_size)))
    bounds = np.unique(np.linspace(0, window_count, batch_count + 1).round().astype(int))
    return [slice(start, end) for start, end in pairwise(bounds.tolist())]


def _validate_windows(values: FloatArray, starts: IntArray, ends: IntArray) -> None:
    if np.any(np.diff(starts) < 0) or np.any(np.diff(ends) < 0):
        raise ValueError("`starts` and `ends` must be non-decreasing.")
    if not len(starts):
        return
    if (min_row_count := (ends - starts).min()) < MIN_ROWS:
        raise TooFewRowsError(
            f"A rolling window requires at least {MIN_ROWS} rows, got {min_row_count}. Use longer windows."
        )
    if not np.isfinite(values[starts[0] : ends[-1]]).all():
        raise FitError("A rolling window contains a missing or infinite value. Drop or impute such rows.")


def _group_overlapping_windows(starts: IntArray, ends: IntArray, variable_count: int) -> list[slice]:
    """Split the windows into groups that share a row and whose cumulative sums fit in `BATCH_CELLS`."""
    max_span = max(1, BATCH_CELLS // variable_count**2)
    groups, first = [], 0
    while first < len(starts):
        overlap_end = np.searchsorted(starts, min(ends[first], starts[first] + max_span))
        end = int(min(overlap_end, np.searchsorted(ends, ends[first] + max_span), first + max_span))
        groups.append(slice(first, end))
        first = end
    return groups


def _compute_covariances(
    values: FloatArray, starts: IntArray, ends: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the covariances (w, p, p) and centred last rows (w, p) of windows that share a row.

    Sums accumulate outwards from the shared rows. No sum includes a row outside its window, so nothing is
    subtracted and an earlier outlier causes no cancellation error.
    """
    shift = compute_stable_mean(values[starts[-1] : ends[0]])
    shared_rows = values[starts[-1] : ends[0]] - shift
    sums, products = np.ones(len(shared_rows)) @ shared_rows, shared_rows.T @ shared_rows
    for edge_rows, edge_counts in (
        (values[starts[0] : starts[-1]][::-1], starts[-1] - starts),
        (values[ends[0] : ends[-1]], ends - ends[0]),
    ):
        shifted_rows = np.vstack([np.zeros_like(shift), edge_rows - shift])
        outer_products = np.einsum("ri,rj->rij", shifted_rows, shifted_rows)
        sums = sums + np.cumsum(shifted_rows, axis=0)[edge_counts]
        products = products + np.cumsum(outer_products, axis=0, out=outer_products)[edge_counts]
    row_counts = (ends - starts)[:, None]
    products -= np.einsum("wi,wj->wij", sums, sums / row_counts)
    products /= row_counts[..., None] - 1
    return products, values[ends - 1] - shift - sums / row_counts


def _compute_matrices(
    values: FloatArray, starts: IntArray, ends: IntArray, scale: bool
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each window's covariance or correlation matrix, divisors, and centred and scaled last row."""
    group_results = [
        _compute_covariances(values, starts[group], ends[group])
        for group in _group_overlapping_windows(starts, ends, values.shape[1])
    ]
    matrices, last_rows = map(np.concatenate, zip(*group_results, strict=True))
    divisors = _scale_matrices(matrices, values[ends - 1]) if scale else np.ones(last_rows.shape)
    return matrices, divisors, last_rows / divisors


def _scale_matrices(matrices: FloatArray, levels: FloatArray) -> FloatArray:
    """Convert the covariances (w, p, p) to correlations in place, and return the divisors (w, p)."""
    divisors = _compute_divisors(levels, np.sqrt(matrices.diagonal(0, 1, 2).clip(0)))
    matrices /= np.einsum("wi,wj->wij", divisors, divisors)
    return divisors


def _compute_divisors(level: FloatArray, sd: FloatArray) -> FloatArray:
    """Return `sd`, with 1 for each variable that is constant at its `level`."""
    return np.where(is_constant(level, sd), 1, sd)


def _decompose_by_svd(window_values: FloatArray, divisors: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return p eigenvalues and eigenvectors, even if the window has fewer than p rows."""
    row_count, variable_count = window_values.shape
    mean = compute_stable_mean(window_values)
    centered = (window_values - mean) / divisors
    centered -= centered.mean(axis=0)
    root = np.pad(compute_qr_root(centered), ((0, max(0, variable_count - row_count)), (0, 0)))
    return decompose_root(root, row_count, mean / divisors)


def _compute_turbulence(
    values: FloatArray, starts: IntArray, ends: IntArray, eigenvalues: FloatArray, scores: FloatArray
) -> FloatArray:
    """Return each last row's d² from the earlier rows (Kritzman and Li 2010), derived from its leverage."""
    n = ends - starts
    leverage = divide_or_fill(scores**2, eigenvalues, 0).sum(axis=1) * n / (n - 1) ** 2
    turbulence = divide_or_fill(leverage, 1 - leverage) * (n - 2) * n / (n - 1)
    is_defined = n - 1 > values.shape[1]
    for window in np.flatnonzero(is_defined & (leverage > MAX_LEVERAGE)):
        turbulence[window] = _compute_turbulence_by_svd(values[starts[window] : ends[window]])
    return np.where(is_defined, turbulence, np.nan)


def _compute_turbulence_by_svd(rows: FloatArray) -> float:
    mean = compute_stable_mean(rows[:-1])
    divisors = _compute_divisors(mean, (rows[:-1] - mean).std(axis=0))
    variances, vectors = _decompose_by_svd(rows[:-1], divisors)
    return float(divide_or_fill(((rows[-1] - mean) / divisors @ vectors) ** 2, variances, 0).sum())
