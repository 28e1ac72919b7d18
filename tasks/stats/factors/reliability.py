"""The reliability of the scales that a factor solution defines, as `psych::alpha` and `psych::omega`."""

from dataclasses import dataclass

import numpy as np

from eigenhouse.arrays import BoolArray, FloatArray, IntArray
from eigenhouse.errors import FitError
from eigenhouse.tasks.stats.factors.criteria import LeastSquaresCriterion
from eigenhouse.tasks.stats.factors.search import extract_minimum_residual
from eigenhouse.tasks.stats.linalg import divide_or_fill


@dataclass(frozen=True)
class Scale:
    """The sum of the variables `items` (m,), with those in `is_reversed` negated. Undefined values are NaN."""

    items: IntArray
    is_reversed: BoolArray
    alpha: float
    standardized_alpha: float
    omega: float
    item_rest_correlations: FloatArray
    alphas_if_dropped: FloatArray


def evaluate_scales(
    loadings: FloatArray, correlation: FloatArray, sd: FloatArray, *, has_general_factor: bool = False
) -> list[Scale]:
    """Return one scale per column of `loadings` (p, k), of the variables whose largest loading is in it.

    With `has_general_factor`, the first scale has every variable, and the other factors divide them again.
    """
    variable_count, factor_count = loadings.shape
    magnitudes = np.abs(loadings)
    if has_general_factor:
        magnitudes[:, 0] = -1
    is_item = magnitudes.argmax(axis=1)[:, None] == np.arange(factor_count)
    is_item[:, 0] |= has_general_factor
    return [
        _evaluate_scale(np.arange(variable_count)[mask], column[mask] < 0, correlation, sd)
        for mask, column in zip(is_item.T, loadings.T, strict=True)
    ]


def _evaluate_scale(
    items: IntArray, is_reversed: BoolArray, correlation: FloatArray, sd: FloatArray
) -> Scale:
    item_count, keys = len(items), np.where(is_reversed, -1, 1)
    if item_count < 2:
        return Scale(items, is_reversed, np.nan, np.nan, np.nan, *np.full((2, item_count), np.nan))
    keyed_correlation = correlation[np.ix_(items, items)] * np.outer(keys, keys)
    covariance = keyed_correlation * np.outer(sd[items], sd[items])
    variances, total_covariances = covariance.diagonal(), covariance.sum(axis=1)
    rest_variances = covariance.sum() - 2 * total_covariances + variances
    standardized_alpha = float(_compute_alpha(item_count, item_count, keyed_correlation.sum()))
    return Scale(
        items,
        is_reversed,
        alpha=float(_compute_alpha(item_count, variances.sum(), covariance.sum())),
        standardized_alpha=standardized_alpha,
        # Two items identify one factor only with equal loadings, for which omega equals alpha.
        omega=_compute_omega(keyed_correlation) if item_count > 2 else standardized_alpha,
        item_rest_correlations=(total_covariances - variances) / np.sqrt(variances * rest_variances),
        alphas_if_dropped=_compute_alpha(item_count - 1, variances.sum() - variances, rest_variances),
    )


def _compute_alpha(
    item_count: int, variance_sum: FloatArray | float, total_variance: FloatArray | float
) -> FloatArray:
    return divide_or_fill(item_count * (1 - variance_sum / total_variance), item_count - 1)


def _compute_omega(correlation: FloatArray) -> float:
    """Return 1 − Σψ / ΣR, for the uniquenesses ψ of one minres factor. NaN if the fit does not converge."""
    start = 1 / np.linalg.inv(correlation).diagonal()
    try:
        _, uniquenesses = extract_minimum_residual(LeastSquaresCriterion(correlation, 1), start, 1, seed=0)
    except FitError:
        return np.nan
    return float(1 - uniquenesses.sum() / correlation.sum())
