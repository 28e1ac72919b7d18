"""Linear algebra shared by the models: eigendecompositions with unique eigenvectors, and projections."""

from itertools import pairwise

import numpy as np
lazy from scipy.linalg import get_lapack_funcs

from eigenhouse.arrays import BoolArray, FloatArray, IntArray
from eigenhouse.tasks.stats.chunks import (
    ChunkIterator,
    map_centered_chunks,
    map_in_threads,
    split_rows_by_thread,
)

EPSILON = float(np.finfo(float).eps)
# An eigenvalue of a cross-product has an absolute error of EPSILON times the largest one.
# Below this ratio of smallest to largest, the relative error can exceed 1e-9.
MIN_EIGENVALUE_RATIO = 1e-6
WEIGHT_TOLERANCE = 1e-8
TIE_TOLERANCE = 1e-10  # relative difference between the square roots of two eigenvalues
MIN_LARGE_ORDER = 500  # of a matrix whose decomposition dominates the time of a fit
SINGULAR_EIGENVALUE = 1e-12  # a smaller eigenvalue of a correlation matrix is rounding error
MIN_CHOLESKY_PIVOT = 1e-3  # below this, the eigenvalues decide whether a correlation matrix is singular
TRIANGLE_BLOCK_COLUMNS = 96

type Operand = FloatArray | IntArray | BoolArray | np.floating | float


def divide_or_fill(numerator: Operand, denominator: Operand, fill_value: float = np.nan) -> FloatArray:
    """Return `numerator / denominator`, with `fill_value` where `denominator` is not positive."""
    with np.errstate(divide="ignore", invalid="ignore"):
        quotient = np.asarray(np.divide(numerator, denominator, dtype=float))
    np.copyto(quotient, fill_value, where=~np.greater(denominator, 0))
    return quotient


def compute_canonical_signs(weights: FloatArray) -> FloatArray:
    """Return the signs (..., k) that make the largest weight in each column of (..., p, k) positive.

    Of weights with equal magnitude, the first decides.
    """
    magnitudes = np.abs(weights)
    is_largest = magnitudes >= magnitudes.max(axis=-2, keepdims=True) - WEIGHT_TOLERANCE
    largest_weights = np.take_along_axis(weights, is_largest.argmax(axis=-2, keepdims=True), axis=-2)
    return np.where(largest_weights[..., 0, :] < 0, -1.0, 1.0)


def decompose_symmetric(matrices: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the descending eigenvalues (..., p) and the eigenvectors, as columns, of (..., p, p)."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrices)
    return eigenvalues[..., ::-1], eigenvectors[..., ::-1]


def compute_inverse_root(correlation: FloatArray) -> FloatArray | None:
    """Return the upper triangular U whose UU' inverts `correlation`, or None if that is close to singular."""
    potrf, trtri = get_lapack_funcs(("potrf", "trtri"), dtype=float)
    cholesky, status = potrf(correlation.T)
    if status or not np.diag(cholesky).min() > MIN_CHOLESKY_PIVOT:
        return None
    return trtri(cholesky, overwrite_c=True)[0]


def is_well_conditioned(eigenvalues: FloatArray) -> BoolArray:
    """Return whether the descending `eigenvalues` (..., p) of a cross-product are accurate to 1e-9."""
    return eigenvalues[..., -1] > MIN_EIGENVALUE_RATIO * eigenvalues[..., 0]


def decompose_root(root: FloatArray, row_count: int, offset: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the descending eigenvalues and the eigenvectors of `root.T @ root / (row_count - 1)` by SVD.

    `root` is the centred rows or their QR factor, and `offset` (p,) is the mean that was subtracted.
    An eigenvalue within the rounding error of the uncentred input is set to exactly zero.
    """
    _, singular_values, right_vectors = np.linalg.svd(root, full_matrices=False)
    sd = singular_values / np.sqrt(row_count - 1)
    noise = EPSILON * (8 * np.sqrt(root.shape[1]) * sd[0] + 2 * np.abs(right_vectors) @ np.abs(offset))
    sd[sd <= noise] = 0
    order = np.argsort(-sd, kind="stable")
    return sd[order] ** 2, right_vectors[order].T


def compute_qr_root(values: FloatArray) -> FloatArray:
    """Return a matrix with the same cross-product as `values` and no more rows than columns."""
    return np.linalg.qr(values, mode="r") if len(values) > values.shape[1] else values


def is_tied_with_next(eigenvalues: FloatArray) -> BoolArray:
    """Return whether each of the descending `eigenvalues` (..., p) equals the next: shape (..., p - 1)."""
    sd = np.sqrt(eigenvalues.clip(0))
    return sd[..., :-1] - sd[..., 1:] <= TIE_TOLERANCE * sd[..., :-1]


def normalize_eigenvectors(eigenvalues: FloatArray, eigenvectors: FloatArray) -> FloatArray:
    """Return a copy of `eigenvectors` (p, k) in a unique form, with canonical signs.

    Any basis of a tied eigenspace is valid, so it is replaced by the one nearest to the coordinate axes.
    """
    vectors = np.array(eigenvectors, order="F")  # the order in which result tables list them
    boundaries = np.flatnonzero(np.concatenate([[True], ~is_tied_with_next(eigenvalues), [True]]))
    for start, end in pairwise(boundaries.tolist()):
        if eigenvalues[start] == 0:  # with more variables than rows, `vectors` spans part of the null space
            projector = np.eye(len(vectors)) - vectors[:, :start] @ vectors[:, :start].T
        elif end - start > 1:
            projector = vectors[:, start:end] @ vectors[:, start:end].T
        else:
            continue
        vectors[:, start:end] = _find_axis_aligned_basis(projector, end - start)
    vectors *= compute_canonical_signs(vectors)
    return vectors


def _find_axis_aligned_basis(projector: FloatArray, dimension: int) -> FloatArray:
    """Select coordinate axes by pivoted Cholesky, and orthogonalise their projections symmetrically."""
    residuals = np.diag(projector).copy()
    cholesky = np.zeros((dimension, len(projector)))
    pivots = []
    for step in range(dimension):
        pivot = int((residuals >= residuals.max() - WEIGHT_TOLERANCE).argmax())
        cholesky[step] = (projector[pivot] - cholesky[:step, pivot] @ cholesky[:step]) / np.sqrt(
            residuals[pivot]
        )
        residuals -= cholesky[step] ** 2
        pivots.append(pivot)
    u, _, vt = np.linalg.svd(projector[:, sorted(pivots)], full_matrices=False)
    return u @ vt


def project_rows(
    values: FloatArray, center: FloatArray, projection: FloatArray, *, fill_missing: bool = False
) -> FloatArray:
    """Return `(values - center) @ projection`, for `values` (n, p) and `projection` (p, k).

    With `fill_missing`, a NaN is replaced by its column's `center`.
    """
    result = np.empty_like(values, float, shape=(len(values), projection.shape[1]))
    projection = np.ascontiguousarray(projection)

    def project_chunks(chunks: ChunkIterator) -> None:
        for rows, chunk in chunks:
            if fill_missing:
                np.nan_to_num(chunk, copy=False)
            np.matmul(chunk, projection, out=result[rows])

    map_centered_chunks(project_chunks, values, center)
    return result


def multiply_rows(values: FloatArray, projection: FloatArray) -> FloatArray:
    """Return `values @ projection` in the memory order of `values`."""
    result = np.empty_like(values, float, shape=(len(values), projection.shape[1]))
    if len(parts := split_rows_by_thread(values)) == 1:
        return np.matmul(values, projection, out=result)
    # BLAS's own threads would keep spinning, and slow the threads of the next step.
    map_in_threads(lambda rows: np.matmul(values[rows], projection, out=result[rows]), parts)
    return result


def compute_squared_norms(
    values: FloatArray,
    center: FloatArray,
    transform: FloatArray,
    *,
    fill_missing: bool = False,
    is_upper_triangular: bool = False,
) -> FloatArray:
    """Return the squared norm (n,) of each centred row after `transform`: a matrix (p, k) or factors (p,).

    With `fill_missing`, a NaN is replaced by its column's `center`.
    """
    result = np.zeros(len(values))
    # Each block of a triangle's columns omits the zeros below it, which saves up to half of the product.
    block_size = TRIANGLE_BLOCK_COLUMNS if is_upper_triangular else len(transform)

    def measure_chunks(chunks: ChunkIterator) -> None:
        for rows, chunk in chunks:
            if fill_missing:
                np.nan_to_num(chunk, copy=False)
            if transform.ndim == 1:
                np.matmul(np.square(chunk, out=chunk), transform**2, out=result[rows])
                continue
            for start in range(0, transform.shape[1], block_size):
                stop = start + block_size
                block = chunk[:, :stop] @ transform[:stop, start:stop]
                result[rows] += np.square(block, out=block) @ np.ones(block.shape[1])

    map_centered_chunks(measure_chunks, values, center)
    return result
