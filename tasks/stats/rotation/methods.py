"""The named rotations of a loading matrix. A rotation leaves the communalities and the model fit unchanged."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from eigenhouse.arrays import BoolArray, FloatArray, IntArray
from eigenhouse.errors import FitError
from eigenhouse.tasks.stats.rotation import criteria
from eigenhouse.tasks.stats.rotation.ordering import compute_canonical_order
from eigenhouse.tasks.stats.rotation.search import find_nearest_rotations, find_rotation_matrix

MIN_COLUMN_NORM_RATIO = 1e-7  # relative to the largest norm; smaller columns are not rotated
PROMAX_POWER = 4


@dataclass(frozen=True)
class RotatedLoadings:
    """The pattern `loadings` (p, k), equal to the input times `matrix` (k, k), and the factor correlations."""

    loadings: FloatArray
    correlations: FloatArray
    matrix: FloatArray

    def reorder_columns(
        self, order: Sequence[int] | IntArray, signs: Sequence[float] | FloatArray
    ) -> RotatedLoadings:
        """Return the equivalent solution with the loadings `loadings[:, order] * signs`."""
        order, signs = np.asarray(order), np.asarray(signs)
        return RotatedLoadings(
            self.loadings[:, order] * signs,
            self.correlations[np.ix_(order, order)] * np.outer(signs, signs),
            self.matrix[:, order] * signs,
        )


def _build_promax_target(loadings: FloatArray) -> FloatArray:
    return loadings * np.abs(loadings / np.abs(loadings).max(axis=-2, keepdims=True)) ** (PROMAX_POWER - 1)


def _build_cluster_target(loadings: FloatArray) -> FloatArray:
    """Return ±1 at each variable's dominant factor. A factor that dominates no variable is its own target."""
    is_dominant = np.abs(loadings).argmax(axis=-1, keepdims=True) == np.arange(loadings.shape[-1])
    return np.where(is_dominant.any(axis=-2, keepdims=True), np.sign(loadings) * is_dominant, loadings)


@dataclass(frozen=True)
class RotationMethod:
    """A criterion to minimize, optionally followed by a least-squares fit to the target of `build_target`."""

    criterion: criteria.Criterion
    starts_per_factor: int
    is_oblique: bool = False
    default_kaiser: bool = False
    has_general_factor: bool = False
    build_target: Callable[[FloatArray], FloatArray] | None = None
    normalizes_target: bool = False

    @property
    def has_correlated_factors(self) -> bool:
        return self.is_oblique or self.build_target is not None


ROTATION_METHODS = {
    "varimax": RotationMethod(criteria.evaluate_varimax, 5, default_kaiser=True),
    "quartimax": RotationMethod(criteria.evaluate_quartimax, 5),
    "varimin": RotationMethod(criteria.evaluate_varimin, 10),
    "bifactor": RotationMethod(criteria.evaluate_bifactor, 10, has_general_factor=True),
    "oblimin": RotationMethod(criteria.evaluate_quartimin, 8, is_oblique=True),
    "quartimin": RotationMethod(criteria.evaluate_quartimin, 8, is_oblique=True),
    "biquartimin": RotationMethod(criteria.evaluate_bifactor, 10, is_oblique=True, has_general_factor=True),
    "geomin": RotationMethod(criteria.evaluate_geomin, 15, is_oblique=True),
    "simplimax": RotationMethod(criteria.evaluate_simplimax, 50, is_oblique=True),
    "promax": RotationMethod(
        criteria.evaluate_varimax, 5, default_kaiser=True, build_target=_build_promax_target
    ),
    "psych-promax": RotationMethod(
        criteria.evaluate_varimax,
        5,
        default_kaiser=True,
        build_target=_build_promax_target,
        normalizes_target=True,
    ),
    "cluster": RotationMethod(
        criteria.evaluate_varimax, 5, default_kaiser=True, build_target=_build_cluster_target
    ),
}


def is_kaiser_normalized(method: str, kaiser: bool | None = None) -> bool:
    """Return whether `method` rotates rows scaled to unit length. `kaiser=None` selects R's default."""
    return method != "none" and (_get_method(method).default_kaiser if kaiser is None else kaiser)


def rotate_loadings(
    loadings: FloatArray, method: str, *, kaiser: bool | None = None, seed: int = 1
) -> RotatedLoadings:
    """Rotate the orthogonal `loadings` (p, k) and order them as `factanal` does, a general factor first.

    `promax` is `stats::promax`, which normalizes for its varimax step only. `psych-promax` is the promax of
    `psych::fa`, which normalizes for both steps. `none` returns the columns unchanged. Raise `FitError` if
    `method` is unknown, the search does not converge, or an oblique method gets linearly dependent columns.
    """
    factor_count = loadings.shape[1]
    matrix, correlations = np.eye(factor_count), np.eye(factor_count)
    if method == "none":
        return RotatedLoadings(loadings, correlations, matrix)
    rotation = _get_method(method)
    nonzero_columns = np.flatnonzero(_flag_nonzero_columns(loadings))
    general_columns = nonzero_columns[: 1 if rotation.has_general_factor else 0]
    if len(nonzero_columns) - len(general_columns) > 1:
        matrix[np.ix_(nonzero_columns, nonzero_columns)] = _compute_matrix(
            loadings[:, nonzero_columns], rotation, is_kaiser_normalized(method, kaiser), seed
        )
        if rotation.has_correlated_factors:
            axes = np.linalg.inv(matrix)
            correlations = axes @ axes.T
            np.fill_diagonal(correlations, 1)
    rotated = RotatedLoadings(loadings @ matrix, correlations, matrix)
    order, signs = compute_canonical_order(rotated.loadings)
    general_first = np.argsort(~np.isin(order, general_columns), kind="stable")
    return rotated.reorder_columns(order[general_first], signs[general_first])


def rotate_replicates(
    replicates: FloatArray, reference: FloatArray, method: str, *, kaiser: bool | None = None, seed: int = 1
) -> FloatArray:
    """Rotate the orthogonal `replicates` (samples, p, k), each to its solution nearest to `reference` (p, k).

    The order and signs of the columns are arbitrary. A sample that cannot be rotated is NaN.
    """
    if method == "none":
        return replicates
    rotation, results = _get_method(method), np.full_like(replicates, np.nan)
    if reference.shape[1] - rotation.has_general_factor <= 1:
        return replicates
    is_regular = _flag_nonzero_columns(replicates).all(axis=1) & _flag_nonzero_columns(reference).all()
    if is_regular.any():
        uses_kaiser = is_kaiser_normalized(method, kaiser)
        loadings, weighted = _weight_rows(replicates[is_regular], uses_kaiser)
        matrices = find_nearest_rotations(
            weighted, _weight_rows(reference, uses_kaiser)[1], rotation.criterion, rotation.is_oblique
        )
        results[is_regular] = loadings @ _apply_target(loadings, weighted, matrices, rotation)
    for index in np.flatnonzero(~is_regular):
        with suppress(FitError):
            results[index] = rotate_loadings(replicates[index], method, kaiser=kaiser, seed=seed).loadings
    return results


def _get_method(name: str) -> RotationMethod:
    if name not in ROTATION_METHODS:
        raise FitError(f"Unknown rotation {name!r}. Choose from none, {', '.join(ROTATION_METHODS)}.")
    return ROTATION_METHODS[name]


def _flag_nonzero_columns(loadings: FloatArray) -> BoolArray:
    column_norms = np.linalg.norm(loadings, axis=-2)
    return column_norms > MIN_COLUMN_NORM_RATIO * column_norms.max(axis=-1, keepdims=True)


def _weight_rows(loadings: FloatArray, kaiser: bool) -> tuple[FloatArray, FloatArray]:
    """Return `loadings` (..., p, k) with negligible rows zeroed, and the same with `kaiser` normalization."""
    row_norms = np.linalg.norm(loadings, axis=-1, keepdims=True)
    # Normalization would give a row of rounding errors full weight.
    is_zero_row = row_norms <= np.finfo(float).eps ** 0.75 * row_norms.max(axis=-2, keepdims=True)
    loadings = np.where(is_zero_row, 0, loadings)
    return loadings, loadings / np.where(is_zero_row, 1, row_norms) if kaiser else loadings


def _compute_matrix(loadings: FloatArray, rotation: RotationMethod, kaiser: bool, seed: int) -> FloatArray:
    loadings, weighted = _weight_rows(loadings, kaiser)
    if rotation.has_correlated_factors and np.linalg.matrix_rank(weighted) < loadings.shape[1]:
        raise FitError(
            "The factors are linearly dependent, so no oblique rotation exists. Use fewer factors."
        )
    matrix = find_rotation_matrix(
        weighted, rotation.criterion, rotation.is_oblique, rotation.starts_per_factor, seed
    )
    return _apply_target(loadings, weighted, matrix, rotation)


def _apply_target(
    loadings: FloatArray, weighted: FloatArray, matrix: FloatArray, rotation: RotationMethod
) -> FloatArray:
    """Return `matrix` (..., k, k) followed by the least-squares fit to the method's target, if it has one."""
    if rotation.build_target is None:
        return matrix
    rotated = (weighted if rotation.normalizes_target else loadings) @ matrix
    transform = np.linalg.pinv(rotated) @ rotation.build_target(rotated)
    factor_sd = np.linalg.norm(np.linalg.inv(transform), axis=-1)
    return matrix @ transform * factor_sd[..., None, :]  # factors of unit variance
