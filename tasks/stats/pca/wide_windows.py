"""All eigenvalues but only the leading eigenvectors of wide windows, in under half the time of `eigh`.

Symmetric matrices are in Fortran order, and only their lower triangle is set.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from eigenhouse.arrays import FloatArray, IntArray
from eigenhouse.tasks.stats.linalg import MIN_EIGENVALUE_RATIO
from eigenhouse.tasks.stats.moments import compute_stable_mean, is_constant
from eigenhouse.tasks.stats.tridiagonal import decompose_leading

MAX_EDGE_ROWS = 32  # that each window adds to the cross-product that it shares with its neighbours
MAX_UNREFINED_FORM = 1000  # a larger quadratic form suggests that the earlier rows are nearly singular
MAX_SOLVE_ERROR = 1e-10  # relative

_syr, _syrk = get_blas_funcs(("syr", "syrk"), dtype=float)
_posv, _potrs = get_lapack_funcs(("posv", "potrs"), dtype=float)


class WideWindows(NamedTuple):
    """w windows, in scaled units. `vectors` is (w, p, k), `turbulence` (w,), and the others are (w, p).

    `turbulence` is NaN if it is undefined or could not be computed accurately.
    """

    eigenvalues: FloatArray
    vectors: FloatArray
    variances: FloatArray
    divisors: FloatArray
    last_rows: FloatArray
    turbulence: FloatArray


def decompose_wide_windows(
    values: FloatArray, starts: IntArray, ends: IntArray, vector_count: int, scale: bool
) -> WideWindows:
    """Return the decomposition of `values[start:end]` for each window. The bounds are non-decreasing."""
    first, parts = 0, []
    while first < len(starts):
        if ends[first] - starts[first] <= values.shape[1]:
            parts.append(_decompose_short_window(values[starts[first] : ends[first]], vector_count, scale))
            first += 1
            continue
        max_start = min(starts[first] + MAX_EDGE_ROWS, ends[first] - 2)
        stop = min(
            np.searchsorted(starts, max_start, "right"), np.searchsorted(ends, ends[first] + MAX_EDGE_ROWS)
        )
        parts.append(
            _decompose_long_windows(values, starts[first:stop], ends[first:stop], vector_count, scale)
        )
        first = stop
    return WideWindows(*map(np.concatenate, zip(*parts, strict=True)))


def _decompose_short_window(rows: FloatArray, vector_count: int, scale: bool) -> WideWindows:
    """Decompose the Gram matrix of `rows` (n, p), which for n ≤ p is smaller than their covariance."""
    row_count, variable_count = rows.shape
    centered = rows - rows[-1]
    centered -= centered.mean(axis=0)
    variances = np.einsum("ij,ij->j", centered, centered) / (row_count - 1)
    divisors = np.ones(variable_count)
    if scale:
        divisors = np.where(is_constant(rows[-1], sd := np.sqrt(variances)), 1, sd)
        centered /= divisors
    gram = _syrk(1 / (row_count - 1), centered.T, trans=1, lower=1)
    gram_eigenvalues, left_vectors = decompose_leading(gram, vector_count)
    eigenvalues = np.zeros(variable_count)
    eigenvalues[: row_count - 1] = gram_eigenvalues[:-1].clip(0)
    vectors = centered.T @ left_vectors
    with np.errstate(invalid="ignore"):
        vectors /= np.linalg.norm(vectors, axis=0)
    fields = eigenvalues, vectors, variances / divisors**2, divisors, centered[-1], np.nan
    return WideWindows(*(np.array([field]) for field in fields))


def _decompose_long_windows(
    values: FloatArray, starts: IntArray, ends: IntArray, vector_count: int, scale: bool
) -> WideWindows:
    """Decompose windows that share rows. As no row is ever subtracted, an outlier causes no cancellation."""
    window_count, variable_count = len(starts), values.shape[1]
    shifted = values[starts[0] : ends[-1]] - compute_stable_mean(values[starts[-1] : ends[0] - 1])
    firsts, lasts, counts = starts - starts[0], ends - 1 - starts[0], (ends - 1 - starts)[:, None]
    shared_start, shared_end = int(firsts[-1]), int(lasts[0])

    def sum_earlier_rows(terms: FloatArray) -> FloatArray:
        heads = np.cumulative_sum(terms[:shared_start][::-1], axis=0, include_initial=True)
        tails = np.cumulative_sum(terms[shared_end:], axis=0, include_initial=True)
        return (
            terms[shared_start:shared_end].sum(axis=0)
            + heads[shared_start - firsts]
            + tails[lasts - shared_end]
        )

    # Turbulence needs the moments of the rows before the last, so the last row is added separately.
    means = sum_earlier_rows(shifted) / counts
    deviations = shifted[lasts] - means
    last_rows = deviations * (counts / (counts + 1))
    variances = ((sum_earlier_rows(shifted**2) + deviations * last_rows) / counts - means**2).clip(0)
    divisors = np.ones(means.shape)
    if scale:
        divisors = np.where(is_constant(values[ends - 1], sd := np.sqrt(variances)), 1, sd)
    eigenvalues, forms = np.empty(means.shape), np.full(window_count, np.nan)
    vectors = np.empty((window_count, variable_count, vector_count))
    shared_products = _syrk(1, shifted[shared_start:shared_end].T, lower=1)
    for window, (first, last) in enumerate(zip(firsts.tolist(), lasts.tolist(), strict=True)):
        count, mean, deviation = last - first, means[window], deviations[window]
        products = _syr(-count, mean, lower=1, a=shared_products)
        for edge_rows in (shifted[first:shared_start], shifted[shared_end:last]):
            if len(edge_rows):
                products = _syrk(1, edge_rows.T, 1, products, lower=1, overwrite_c=1)
        matrix = _syr(count / (count + 1), deviation, lower=1, a=products)
        if scale:
            matrix *= (factors := 1 / divisors[window])
            matrix *= factors[:, None]
        eigenvalues[window], vectors[window] = decompose_leading(matrix, vector_count)
        if count > variable_count:
            is_well_conditioned = eigenvalues[window, -1] > MIN_EIGENVALUE_RATIO * eigenvalues[window, 0]
            if not is_well_conditioned:
                is_zero = variances[window] == 0
                products[is_zero, is_zero] = 1
            forms[window] = _compute_inverse_form(
                products, deviation, shifted[first:last], mean, is_well_conditioned
            )
    return WideWindows(
        eigenvalues.clip(0) / counts,
        vectors,
        variances / divisors**2,
        divisors,
        last_rows / divisors,
        forms * (counts[:, 0] - 1),
    )


def _compute_inverse_form(
    products: FloatArray, vector: FloatArray, rows: FloatArray, mean: FloatArray, is_well_conditioned: bool
) -> float:
    """Return `vector @ inv(products) @ vector`, where `products` is the cross-product of `rows - mean`.

    An ill-conditioned result is refined against the rows, which squares its relative error. It is NaN if
    that still exceeds `MAX_SOLVE_ERROR`. `products` is overwritten.
    """
    cholesky, solution, status = _posv(products, vector, lower=1, overwrite_a=1)
    if status:
        return np.nan
    form = float(vector @ solution)
    if is_well_conditioned and form < MAX_UNREFINED_FORM:
        return form
    projected = rows @ solution - mean @ solution
    residual = vector - projected @ rows + projected.sum() * mean
    form = 2 * form - float(projected @ projected)
    error = residual @ _potrs(cholesky, residual, lower=1)[0]
    return form if error <= MAX_SOLVE_ERROR * form else np.nan
