"""Cross-validation of the component count of a principal component regression."""

from dataclasses import dataclass
from importlib import import_module

import numpy as np

from eigenhouse.arrays import BoolArray, FloatArray, IntArray
from eigenhouse.errors import TooFewRowsError
from eigenhouse.tasks.stats.chunks import MIN_PARALLEL_CELLS, map_in_threads
from eigenhouse.tasks.stats.lanczos import iter_ritz_pairs
from eigenhouse.tasks.stats.linalg import (
    MIN_EIGENVALUE_RATIO,
    MIN_LARGE_ORDER,
    compute_qr_root,
    decompose_symmetric,
    divide_or_fill,
    is_tied_with_next,
)
from eigenhouse.tasks.stats.moments import compute_moments
from eigenhouse.tasks.stats.pca.fit import PcaFit
from eigenhouse.tasks.stats.sampling import hash_rows
lazy from eigenhouse.tasks.stats.tridiagonal import project_on_eigenvectors

FOLD_COUNT = 10
MIN_CROSS_VALIDATION_ROWS = 5
MIN_LANCZOS_RANK = 1000  # from this rank, only the leading counts are validated if they suffice
LANCZOS_STEP_COUNTS = (40, 80, 160)
MAX_OMITTED_GAIN = 0.01  # the share of the RMSE that a count that is not validated may be estimated to save


@dataclass(frozen=True)
class CrossValidation:
    """`rmse[i]` is the held-out error with i + 1 components, in the target's unit.

    `best_component_count` is the smallest count that minimises it.
    """

    rmse: FloatArray
    best_component_count: int


@dataclass(frozen=True)
class _Folds:
    """f folds of p predictors.

    Attributes:
        root: (m, p + 2) Rows with the same cross-product, in each fold, as its (predictors, target, 1).
        is_held_out: (f, m) Whether a row of `root` belongs to the fold.
        means: (f, p + 1) The means of the predictors and the target without the fold.
        scalings: (f, p) The factors that scale the predictors without the fold; 0 for a constant one.
    """

    root: FloatArray
    is_held_out: BoolArray
    means: FloatArray
    scalings: FloatArray

    def select_rows(self, fold: int, *, held_out: bool) -> tuple[FloatArray, FloatArray]:
        """Return the predictors and target in or outside `fold`, centred and scaled as those outside it."""
        rows = self.root[self.is_held_out[fold] == held_out]
        rows[:, :-1] -= np.outer(rows[:, -1], self.means[fold])
        rows[:, :-2] *= self.scalings[fold]
        return rows[:, :-2], rows[:, -2]


def assign_folds(values: FloatArray, target: FloatArray, seed: int) -> IntArray:
    """Return each row's fold (n,), assigned round-robin in hash order.

    Duplicate rows share a fold, so that no row is predicted from a copy of itself.
    """
    keys = (hash_rows(values, seed) + hash_rows(target[:, None], seed + 1)) % 1
    return np.unique(keys, return_inverse=True)[1] % FOLD_COUNT


def cross_validate(
    pca: PcaFit, values: FloatArray, target: FloatArray, target_name: str, seed: int, required_count: int = 1
) -> CrossValidation:
    """Compute the ten-fold error by component count, for `values` (n, p) and `target` (n,).

    The centring, scaling and PCA are refitted without each fold, and errors have `pca`'s row weights.
    From `MIN_LANCZOS_RANK`, the counts above `required_count` may end early: see `_sum_leading_errors`.
    Raise `FitError` if `target` is constant or not finite,
    and `TooFewRowsError` with fewer than `MIN_CROSS_VALIDATION_ROWS` distinct rows.
    """
    target_mean = compute_moments(target[:, None], [target_name], pca.moments.row_weights).mean
    row_folds = assign_folds(values, target, seed)
    fold_sizes = np.bincount(row_folds)
    if len(fold_sizes) < MIN_CROSS_VALIDATION_ROWS:
        raise TooFewRowsError(
            f"Cross-validation requires {MIN_CROSS_VALIDATION_ROWS} distinct rows, got {len(fold_sizes)}. "
            "Set `regression_components` to a number."
        )
    max_count = max(1, min(pca.rank, len(target) - int(fold_sizes.max()) - 2))
    folds = _build_folds(pca, values, target - target_mean, row_folds)
    errors = None
    if max_count >= MIN_LANCZOS_RANK and pca.moments.pair_counts is None:
        errors = _sum_leading_errors(pca, folds, required_count, max_count)
    if errors is None:
        if pca.rank >= MIN_LARGE_ORDER:
            import_module("scipy.linalg")  # the thread limit applies only to a BLAS that is already loaded
        fold_errors = map_in_threads(
            lambda fold: _sum_all_errors(folds, fold, max_count),
            range(len(fold_sizes)),
            parallel=values.size > MIN_PARALLEL_CELLS,
        )
        errors = np.sum(fold_errors, axis=0)
    rmse = np.sqrt(errors / len(target))
    return CrossValidation(rmse, int(np.argmax(rmse <= rmse.min() + 1e-9 * target.std())) + 1)


def _build_folds(pca: PcaFit, values: FloatArray, centered_target: FloatArray, row_folds: IntArray) -> _Folds:
    def summarize_fold(fold: int) -> tuple[FloatArray, float, FloatArray, FloatArray]:
        rows = np.flatnonzero(row_folds == fold)
        predictors = (values[rows] - pca.center) / pca.scale
        if pca.is_pairwise:
            np.nan_to_num(predictors, copy=False)
        matrix = np.column_stack([predictors, centered_target[rows], np.ones(len(rows))])
        if pca.moments.row_weights is not None:
            matrix *= np.sqrt(pca.moments.row_weights[rows, None])
        root = compute_qr_root(matrix)
        size = float(root[:, -1] @ root[:, -1])
        mean = divide_or_fill(root[:, -1] @ root[:, :-1], size, 0)
        centered = root[:, :-1] - np.outer(root[:, -1], mean)
        return root, size, mean, np.einsum("ij,ij->j", centered, centered)

    indices = np.arange(row_folds.max() + 1)
    roots, *summaries = zip(
        *map_in_threads(summarize_fold, indices.tolist(), parallel=values.size > MIN_PARALLEL_CELLS),
        strict=True,
    )
    sizes, fold_means, fold_squares = map(np.array, summaries)
    # The other folds are pooled. Subtracting a fold from the total would lose precision to an outlier in it.
    is_training = indices[:, None] != indices
    training_sizes = is_training * sizes
    means = training_sizes @ fold_means / training_sizes.sum(axis=1, keepdims=True)
    squares = is_training @ fold_squares + np.vecmat(training_sizes, (fold_means - means[:, None]) ** 2)
    has_variance = squares > 1e-20 * (training_sizes @ fold_means**2)
    scalings = divide_or_fill(has_variance, np.sqrt(squares) if pca.is_scaled else 1.0, 0)
    is_held_out = indices[:, None] == np.repeat(indices, [len(root) for root in roots])
    return _Folds(np.vstack(roots), is_held_out, means, scalings[:, :-1])


def _sum_all_errors(folds: _Folds, fold: int, max_count: int) -> FloatArray:
    """Return the sum of squared errors (`max_count`,) in `fold`, from a full decomposition."""
    predictors, target = folds.select_rows(fold, held_out=False)
    held_out_predictors, held_out_target = folds.select_rows(fold, held_out=True)
    if len(predictors) < predictors.shape[1]:
        gram, vectors = predictors @ predictors.T, [target, predictors @ held_out_predictors.T]
    else:
        gram, vectors = predictors.T @ predictors, [target @ predictors, held_out_predictors.T]
    if max_count >= MIN_LARGE_ORDER:
        eigenvalues, projections = project_on_eigenvectors(gram, np.column_stack(vectors))
    else:
        eigenvalues, eigenvectors = decompose_symmetric(gram)
        projections = eigenvectors.T @ np.column_stack(vectors)
    errors = _sum_squared_errors(eigenvalues, projections[:, 0], projections[:, 1:], held_out_target)
    return errors[:max_count]


def _sum_leading_errors(pca: PcaFit, folds: _Folds, required_count: int, max_count: int) -> FloatArray | None:
    """Return the sums of squared errors of the counts whose components Lanczos iteration finds in all folds.

    Return None if those end before `required_count`, or if either of two estimates gives a larger count an
    RMSE that is lower by `MAX_OMITTED_GAIN`. One is the held-out error of the Ritz pairs that have not
    converged: as the iteration starts from X'y, each stands for a range of later components. The other is
    generalised cross-validation of the full fit, which also covers components with very little variance.
    """

    def is_sufficient(errors: FloatArray, count: int) -> bool:
        return bool(errors.min() >= (1 - MAX_OMITTED_GAIN) ** 2 * errors[:count].min())

    generalized_errors = _compute_generalized_errors(pca, folds.root, max_count)
    max_step_count = max(LANCZOS_STEP_COUNTS)
    if required_count >= max_step_count or not is_sufficient(generalized_errors, max_step_count):
        return None
    predictors, target, constant = folds.root[:, :-2], folds.root[:, -2], folds.root[:, -1]
    means, target_means = folds.means[:, :-1], folds.means[:, -1]

    def multiply_transposed(columns: FloatArray) -> FloatArray:
        columns[folds.is_held_out] = 0
        return (columns @ predictors - (columns @ constant)[:, None] * means) * folds.scalings

    def multiply_grams(vectors: FloatArray) -> FloatArray:
        scaled = vectors * folds.scalings
        return multiply_transposed(scaled @ predictors.T - np.outer(np.vecdot(scaled, means), constant))

    starts = multiply_transposed(target - np.outer(target_means, constant))
    for eigenvalues, vectors, is_converged in iter_ritz_pairs(multiply_grams, starts, LANCZOS_STEP_COUNTS):
        errors, products = np.zeros(eigenvalues.shape[1]), np.matvec(vectors, starts)
        for fold in range(len(starts)):
            held_out_predictors, held_out_target = folds.select_rows(fold, held_out=True)
            scores = vectors[fold] @ held_out_predictors.T
            errors += _sum_squared_errors(eigenvalues[fold], products[fold], scores, held_out_target)
        is_accurate = is_converged & (eigenvalues > MIN_EIGENVALUE_RATIO * eigenvalues[:, :1])
        is_accurate &= ~is_tied_with_next(pca.eigenvalues)[: len(errors)]
        count = int(np.logical_and.accumulate(is_accurate.all(axis=0)).sum())
        if (
            count >= required_count
            and is_sufficient(errors, count)
            and is_sufficient(generalized_errors, count)
        ):
            return errors[:count]
    return None


def _compute_generalized_errors(pca: PcaFit, root: FloatArray, max_count: int) -> FloatArray:
    """Return RSS / (n - k - 1)² of the full fit for each count k (Craven and Wahba 1979)."""
    predictors, target = root[:, :-2], root[:, -2]
    score_squares = pca.shares[:max_count] * np.einsum("ij,ij->", predictors, predictors)
    explained = np.cumsum((target @ predictors @ pca.weights[:, :max_count]) ** 2 / score_squares)
    return (target @ target - explained).clip(0) / (pca.row_count - 2 - np.arange(max_count)) ** 2


def _sum_squared_errors(
    eigenvalues: FloatArray, products: FloatArray, scores: FloatArray, target: FloatArray
) -> FloatArray:
    """Return the error (k,) of each count, from the held-out `scores` (k, rows) and `target` (rows,).

    A component's coefficient is its entry of `products` over its eigenvalue.
    """
    coefficients = divide_or_fill(products, eigenvalues * (eigenvalues > 1e-14 * eigenvalues[0]), 0)
    errors = np.cumsum(scores * coefficients[:, None], axis=0) - target
    return np.vecdot(errors, errors)
