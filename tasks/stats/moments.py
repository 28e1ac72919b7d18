"""Means, covariances and correlations, with the n - 1 divisor or, under row weights, that of R's `cov.wt`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from eigenhouse.arrays import BoolArray, FloatArray
from eigenhouse.errors import FitError, TooFewRowsError
from eigenhouse.tasks.stats.chunks import ChunkIterator, map_centered_chunks
from eigenhouse.tasks.stats.linalg import compute_inverse_root, divide_or_fill

MIN_ROWS = 3
CONSTANT_TOLERANCE = 1e-14  # a standard deviation below this share of the mean is rounding error
MIN_EIGENVALUE = -1e-10  # a pairwise matrix with a lower eigenvalue is smoothed
MAX_MAGNITUDE = 1e140  # the pairwise sums of squares of larger values can overflow
SHIFT_SAMPLE_ROWS = 500
MIN_SMOOTHED_EIGENVALUE = 1e-4  # keeps a smoothed matrix invertible, so that factors can be fitted to it
PAIRWISE_SHIFT_SAMPLE_ROWS = 64
MIN_PAIR_COVERAGE = 0.98  # of the rows; with more gaps, a factor model's χ² rejects too often


@dataclass(frozen=True)
class Moments:
    """First and second moments of p columns. `mean` and `sd` have shape (p,), in the input's units.

    The (p, p) matrices are computed on first access, because a PCA of a wide table needs neither.

    Attributes:
        is_smoothed: Whether negative eigenvalues were removed.
        row_weights: (n,) The weights, with mean 1, if they are unequal.
        pair_counts: (p, p) The effective number of rows that each pair shares, if values are missing.
        unsmoothed_correlation: (p, p) The pairwise Pearson correlations before smoothing.
        item_information: (p,) `Polychoric.information`, if the correlations are polychoric.
        method: What makes the matrix other than a Pearson covariance, as a noun phrase.
        observed: The moments before imputation, shrinkage or denoising, on which tests are run.
        shrinkage: The Ledoit-Wolf intensity.
        signal_count: The number of eigenvalues that denoising preserved.
    """

    row_count: int
    mean: FloatArray
    sd: FloatArray
    _compute_covariance: Callable[[], FloatArray]
    _correlation: FloatArray | None = None
    is_smoothed: bool = False
    row_weights: FloatArray | None = None
    pair_counts: FloatArray | None = None
    unsmoothed_correlation: FloatArray | None = None
    item_information: FloatArray | None = None
    method: str | None = None
    observed: Moments | None = None
    shrinkage: float | None = None
    signal_count: int | None = None

    @cached_property
    def covariance(self) -> FloatArray:
        """The covariance matrix (p, p)."""
        return self._compute_covariance()

    @cached_property
    def correlation(self) -> FloatArray:
        """The correlation matrix (p, p)."""
        return to_correlation(self.covariance) if self._correlation is None else self._correlation

    @cached_property
    def inverse_root(self) -> FloatArray | None:
        """`compute_inverse_root` of the correlation matrix."""
        return compute_inverse_root(self.correlation)

    @property
    def is_sample(self) -> bool:
        """Whether the covariance is the cross-product of complete, observed and unweighted rows."""
        return self.estimator_name is None and self.pair_counts is None and self.observed is None

    @property
    def estimator_name(self) -> str | None:
        """What makes the matrix other than an unweighted Pearson covariance, or None."""
        return self.method or (None if self.row_weights is None else "weighted rows")

    @cached_property
    def sample_size(self) -> int:
        """The n of tests: Kish's effective size under weights, and its harmonic mean over pairs with gaps."""
        if self.observed:
            return self.observed.sample_size
        if self.pair_counts is None:
            return round(self._complete_size)
        counts = self.pair_counts[np.triu_indices(len(self.sd), min(1, len(self.sd) - 1))].clip(1)
        return round(1 / np.mean(1 / counts))

    @property
    def chi_square_violation(self) -> str | None:
        """Why a factor model's normal-theory χ² is invalid, as a noun phrase, or None."""
        has_gaps = self.sample_size < MIN_PAIR_COVERAGE * self.row_count
        return self.estimator_name or ("this many missing values" if has_gaps else None)

    @property
    def supports_chi_square(self) -> bool:
        """Whether a factor model's χ², and the fit indices and standard errors based on it, are valid."""
        return self.chi_square_violation is None

    def compute_error_ratios(self) -> FloatArray | None:
        """Return each correlation's null standard error (p, p), relative to Pearson's on complete rows.

        None means 1 throughout. A pair with too few rows to be correlated has the ratio 0.
        """
        if self.pair_counts is None and self.item_information is None:
            return None
        variances = np.ones((len(self.sd), len(self.sd)))
        if self.pair_counts is not None:
            variances = divide_or_fill(self._complete_size - 1, self.pair_counts - 1, 0)
        if self.item_information is not None:
            variances = divide_or_fill(variances, np.outer(self.item_information, self.item_information), 0)
        np.fill_diagonal(variances, 1)
        return np.sqrt(variances)

    @property
    def _complete_size(self) -> float:
        return self.row_count if self.row_weights is None else compute_effective_size(self.row_weights)


def compute_effective_size(row_weights: FloatArray) -> float:
    """Return Kish's effective sample size, (Σw)² / Σw²."""
    return float(row_weights.sum() ** 2 / (row_weights @ row_weights))


def compute_moments(
    values: FloatArray, names: Sequence[str], row_weights: FloatArray | None = None
) -> Moments:
    """Compute the moments of complete `values` (n, p) in one pass. `names` label the columns in errors.

    `row_weights` (n,) have mean 1. Sums are taken about an estimate of the mean, so a large offset loses no
    precision. Raise `TooFewRowsError` if n or the effective size is below `MIN_ROWS`, and `FitError` if
    p = 0 or a column is constant or not finite.
    """
    _validate_shape(values, row_weights)
    row_count, column_count = values.shape
    if row_count <= column_count and row_weights is None:
        return _compute_wide_moments(values, names)

    def sum_chunks(chunks: ChunkIterator) -> tuple[FloatArray, FloatArray]:
        sums, products = np.zeros(column_count), np.zeros((column_count, column_count))
        with np.errstate(all="ignore"):
            for rows, chunk in chunks:  # `np.dot`, because `@` holds the GIL for a result this small
                weights = np.ones(len(chunk)) if row_weights is None else row_weights[rows]
                sums += np.dot(weights, chunk)
                if row_weights is not None:
                    chunk *= np.sqrt(weights)[:, None]
                products += np.dot(chunk.T, chunk)
        return sums, products

    with np.errstate(all="ignore"):
        shift = compute_stable_mean(values[:: max(1, row_count // SHIFT_SAMPLE_ROWS)])
        if row_weights is not None:
            shift = values[row_weights.argmax()]
        (sums, covariance), *partial_results = map_centered_chunks(sum_chunks, values, shift)
        for partial_sums, partial_products in partial_results:
            sums += partial_sums
            covariance += partial_products
        covariance -= np.outer(sums, sums / row_count)
        covariance /= row_count - (1 if row_weights is None else row_weights @ row_weights / row_count)
    mean = shift + sums / row_count
    sd = _compute_valid_sd(values, names, mean, np.diag(covariance))
    return Moments(row_count, mean, sd, covariance.view, row_weights=row_weights)


def compute_pairwise_moments(
    values: FloatArray,
    names: Sequence[str],
    row_weights: FloatArray | None = None,
    *,
    allow_sparse: bool = False,
) -> Moments:
    """Compute each pair's moments on the rows where neither is NaN, as R's `use = "pairwise"` does.

    Such a matrix can have negative eigenvalues, so it is smoothed. Raise as `compute_moments` does, applying
    its checks to each pair's rows. With `allow_sparse`, a pair that fails them has correlation and count 0.
    """
    _validate_shape(values, row_weights)
    if (
        np.fmax.reduce(values, axis=None) > MAX_MAGNITUDE
        or np.fmin.reduce(values, axis=None) < -MAX_MAGNITUDE
    ):
        row, column = np.argwhere(np.abs(values) > MAX_MAGNITUDE)[0].tolist()
        raise _build_range_error(names[column], values[row, column])
    shift = _estimate_observed_mean(values)
    totals, squared_totals, sums, squares, products = _sum_pairs(values, shift, row_weights)
    pair_counts = divide_or_fill(totals**2, squared_totals, 0)
    if not allow_sparse:
        _validate_pair_counts(pair_counts, names)
    means = divide_or_fill(sums, totals, 0)
    mean = shift + np.diag(means)
    products -= sums * means.T
    centered_squares = (squares - sums * means).clip(0)
    covariance = divide_or_fill(products, totals - divide_or_fill(squared_totals, totals, 0), 0)
    sd = _compute_valid_sd(values, names, mean, np.diag(covariance))
    is_undefined = (centered_squares <= 1e-12 * squares) | (pair_counts < MIN_ROWS - 0.5)
    np.fill_diagonal(is_undefined, False)
    if is_undefined.any() and not allow_sparse:
        column, other_column = np.argwhere(is_undefined)[0].tolist()
        raise FitError(
            f"Column {names[column]!r} is constant on the rows where {names[other_column]!r} has a value, "
            "so their correlation is undefined. Exclude one of them."
        )
    is_defined = ~(is_undefined | is_undefined.T)
    sd_products, norms = np.outer(sd, sd), np.sqrt(centered_squares)
    unsmoothed = divide_or_fill(products, norms * norms.T * is_defined, 0)
    correlation, is_correlation_smoothed = smooth_correlation(unsmoothed)
    scaled_covariance, is_covariance_smoothed = smooth_correlation(covariance * is_defined / sd_products)
    return Moments(
        len(values),
        mean,
        sd,
        (scaled_covariance * sd_products).view,
        correlation,
        is_correlation_smoothed or is_covariance_smoothed,
        row_weights,
        pair_counts * is_defined,
        unsmoothed,
    )


def compute_stable_mean(values: FloatArray) -> FloatArray:
    """Return the column means. That of a constant column is exact, so the column centres to zero."""
    return values[0] + np.ones(len(values)) @ (values - values[0]) / len(values)


def is_constant(mean: FloatArray, sd: FloatArray) -> BoolArray:
    """Return whether each `sd` is within the rounding error of its `mean`."""
    return sd <= CONSTANT_TOLERANCE * np.abs(mean)


def to_correlation(covariance: FloatArray) -> FloatArray:
    """Convert covariance matrices (..., p, p) to correlations in [-1, 1] with an exact unit diagonal."""
    inverse_sd = np.linalg.diagonal(covariance) ** -0.5
    correlation = inverse_sd[..., :, None] * inverse_sd[..., None, :]
    correlation *= covariance
    np.einsum("...ii->...i", correlation)[:] = 1
    return np.clip(correlation, -1, 1, out=correlation)


def smooth_correlation(matrices: FloatArray, min_eigenvalue: float = 0) -> tuple[FloatArray, bool]:
    """Return `matrices` (..., p, p) as positive semidefinite correlations, and whether any was indefinite.

    If one was, eigenvalues are raised to `min_eigenvalue` and the diagonal is restored, as in `psych::cor.smooth`.
    """
    try:
        np.linalg.cholesky(matrices - MIN_EIGENVALUE * np.eye(matrices.shape[-1]))
    except np.linalg.LinAlgError:
        eigenvalues, eigenvectors = np.linalg.eigh(matrices)
        root = eigenvectors * np.sqrt(eigenvalues.clip(min_eigenvalue))[..., None, :]
        return to_correlation(root @ root.mT), True
    return to_correlation(matrices), False


def _compute_wide_moments(values: FloatArray, names: Sequence[str]) -> Moments:
    """Compute the moments for n <= p, deferring the (p, p) product."""
    with np.errstate(all="ignore"):
        mean = compute_stable_mean(values)
        root = values - mean
        root -= root.mean(axis=0)
        root /= np.sqrt(len(values) - 1)
        variance = np.einsum("ij,ij->j", root, root)
    sd = _compute_valid_sd(values, names, mean, variance)
    return Moments(len(values), mean, sd, partial(np.matmul, root.T, root))


def _estimate_observed_mean(values: FloatArray) -> FloatArray:
    """Return a value near each column's mean, from a sample of rows. That of a constant column is exact."""
    sample = values[:: max(1, len(values) // PAIRWISE_SHIFT_SAMPLE_ROWS)]
    if np.isnan(sample).all(axis=0).any():
        sample = values
    is_missing = np.isnan(sample)
    first_values = sample[is_missing.argmin(axis=0), np.arange(sample.shape[1])]
    sums = np.nansum(sample - first_values, axis=0)
    return first_values + divide_or_fill(sums, len(sample) - is_missing.sum(axis=0))


def _sum_pairs(values: FloatArray, shift: FloatArray, row_weights: FloatArray | None) -> FloatArray:
    """Return (5, p, p): Σw, Σw², Σwxᵢ, Σwxᵢ² and Σwxᵢxⱼ of `values - shift` on the rows that have i and j."""
    column_count = values.shape[1]

    def sum_chunks(chunks: ChunkIterator) -> FloatArray:
        totals = np.zeros((5, column_count, column_count))
        for rows, chunk in chunks:
            weights = np.ones(len(chunk)) if row_weights is None else row_weights[rows].copy()
            gap_rows = np.flatnonzero(np.isnan(chunk @ np.ones(column_count)))
            incomplete, gap_weights = chunk[gap_rows], weights[gap_rows, None]
            observed = 1.0 - np.isnan(incomplete)
            incomplete[observed == 0] = 0
            weighted = observed if row_weights is None else observed * gap_weights
            counts = observed.T @ weighted
            totals += [
                counts,
                counts if row_weights is None else weighted.T @ weighted,
                incomplete.T @ weighted,
                (incomplete**2).T @ weighted,
                incomplete.T @ (incomplete if row_weights is None else incomplete * gap_weights),
            ]
            if len(gap_rows) == len(chunk):
                continue
            # A complete row adds the same terms to every pair of a column, so one matrix product suffices.
            chunk[gap_rows], weights[gap_rows] = 0, 0
            products = chunk.T @ (chunk if row_weights is None else chunk * weights[:, None])
            totals[0] += weights.sum()
            totals[1] += weights @ weights
            totals[2] += (weights @ chunk)[:, None]
            totals[3] += np.diag(products)[:, None]
            totals[4] += products
        return totals

    return sum(map_centered_chunks(sum_chunks, values, shift), np.zeros((5, 1, 1)))


def _validate_shape(values: FloatArray, row_weights: FloatArray | None) -> None:
    row_count, column_count = values.shape
    if column_count == 0:
        raise FitError("The input has no numeric column. Specify the columns to analyse.")
    if row_count < MIN_ROWS:
        raise TooFewRowsError(f"A fit requires at least {MIN_ROWS} usable rows, got {row_count}. Add rows.")
    if row_weights is not None and (size := compute_effective_size(row_weights)) < MIN_ROWS - 0.5:
        raise TooFewRowsError(
            f"A fit requires at least {MIN_ROWS} usable rows, but the row weights leave an effective size of "
            f"{size:.1f}. Check `weights`, or increase `half_life`."
        )


def _validate_pair_counts(pair_counts: FloatArray, names: Sequence[str]) -> None:
    if pair_counts.min() >= MIN_ROWS - 0.5:
        return
    # The diagonal wins ties, so that a sparse column is reported rather than one of its pairs.
    i, j = np.unravel_index((pair_counts - 0.5 * np.eye(len(pair_counts))).argmin(), pair_counts.shape)
    subject = f"Column {names[i]!r} has" if i == j else f"Columns {names[i]!r} and {names[j]!r} share"
    raise TooFewRowsError(
        f"{subject} values in {pair_counts[i, j]:.0f} rows, but at least {MIN_ROWS} are required. "
        f"Exclude {names[i]!r}, or add rows."
    )


def _compute_valid_sd(
    values: FloatArray, names: Sequence[str], mean: FloatArray, variance: FloatArray
) -> FloatArray:
    """Return the standard deviations. Raise `FitError` for the first non-finite or constant column."""
    if len(non_finite_columns := np.flatnonzero(~np.isfinite(variance))):
        column = int(non_finite_columns[0])
        raise _build_range_error(names[column], values[np.abs(values[:, column]).argmax(), column])
    sd = np.sqrt(variance.clip(0))
    if len(constant_columns := np.flatnonzero(is_constant(mean, sd))):
        column = int(constant_columns[0])
        raise FitError(
            f"Column {names[column]!r} is constant (always {mean[column]:g}), so it has no variance. "
            "Exclude it."
        )
    return sd


def _build_range_error(name: str, value: float) -> FitError:
    return FitError(
        f"Column {name!r} contains {value:g}, which is not finite or exceeds the supported magnitude. "
        "Correct or drop that row."
    )
