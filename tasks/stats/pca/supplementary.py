"""Supplementary variables and categories, and the significance tests of FactoMineR's `dimdesc`.

Supplementary data is projected onto the components but has no influence on the fit.
"""

from dataclasses import dataclass

import numpy as np
lazy from scipy.special import betaincc

from eigenhouse.arrays import FloatArray, IntArray
from eigenhouse.tasks.stats.groups import compare_groups
from eigenhouse.tasks.stats.linalg import divide_or_fill
from eigenhouse.tasks.stats.moments import MIN_ROWS, compute_effective_size
from eigenhouse.tasks.stats.pca.fit import PcaFit

SIGNIFICANCE_LEVEL = 0.05  # `dimdesc` lists the results with a p-value up to this


@dataclass(frozen=True)
class SupplementaryVariables:
    """q variables on k components. `row_counts` (q,) are their effective numbers of values; the rest are (q, k)."""

    row_counts: FloatArray
    coordinates: FloatArray
    correlations: FloatArray
    cos2: FloatArray


@dataclass(frozen=True)
class SupplementaryCategories:
    """The g categories of one label on k components.

    `sizes` and `distances` have shape (g,), `eta2` has (k,), and the other arrays have (g, k).
    """

    sizes: IntArray
    coordinates: FloatArray
    distances: FloatArray
    cos2: FloatArray
    v_tests: FloatArray
    eta2: FloatArray
    effective_size: float


@dataclass(frozen=True)
class CategoryDescription:
    """`r_squared` and `p_value` (k,) test the whole label. The other fields (g, k) are per category."""

    r_squared: FloatArray
    p_value: FloatArray
    estimates: FloatArray
    category_p_values: FloatArray


def project_variables(
    pca: PcaFit, scores: FloatArray, supplementary_values: FloatArray
) -> SupplementaryVariables:
    """Correlate each column of `supplementary_values` (n, q), where finite, with the active `scores` (n, k).

    Results are NaN for a column that is constant or has fewer than `MIN_ROWS` values.
    """
    is_finite = np.isfinite(supplementary_values)
    row_counts, row_weights = is_finite.sum(axis=0).astype(float), pca.moments.row_weights
    correlations = np.full((len(row_counts), scores.shape[1]), np.nan)
    sd = np.ones(len(row_counts))
    for index in np.flatnonzero(row_counts >= MIN_ROWS):
        rows = slice(None) if row_counts[index] == len(supplementary_values) else is_finite[:, index]
        column, row_scores = supplementary_values[rows, index], scores[rows]
        weights = np.ones(len(column)) if row_weights is None else row_weights[rows]
        if not (total := weights.sum()):
            continue
        row_counts[index] = compute_effective_size(weights)
        column = column - column[0]
        column -= weights @ column / total
        column_ss = (weights * column) @ column
        score_ss = (
            np.einsum("i,ij,ij->j", weights, row_scores, row_scores) - (weights @ row_scores) ** 2 / total
        )
        norm_products = np.sqrt(column_ss * score_ss.clip(0))
        correlations[index] = divide_or_fill((weights * column) @ row_scores, norm_products).clip(-1, 1)
        if not pca.is_scaled:
            sd[index] = np.sqrt(divide_or_fill(column_ss, total - total / row_counts[index]))
    correlations[:, pca.rank :] = np.nan
    return SupplementaryVariables(row_counts, correlations * sd[:, None], correlations, correlations**2)


def project_categories(
    pca: PcaFit, values: FloatArray, scores: FloatArray, codes: IntArray
) -> SupplementaryCategories:
    """Locate each category at the mean of its active rows, given their `values` (n, p) and `scores` (n, k).

    `codes` (n,) are zero-based, and -1 is missing.
    """
    groups = compare_groups(codes, scores * (pca.eigenvalues[: scores.shape[1]] > 0), pca.moments.row_weights)
    if pca.is_pairwise:
        values = np.where(np.isnan(values), pca.center, values)
    distances = pca.compute_distances(compare_groups(codes, values, pca.moments.row_weights).means)
    cos2 = pca.compute_observation_cos2(groups.means, distances)
    return SupplementaryCategories(
        groups.sizes, groups.means, distances, cos2, groups.v_tests, groups.eta2, groups.effective_size
    )


def compute_correlation_p_values(correlations: FloatArray, row_counts: float | FloatArray) -> FloatArray:
    """Return two-sided t-test p-values for `correlations` (q, k). `row_counts` is a scalar or (q,)."""
    return _compute_f_test_p_values(correlations**2, 1, np.reshape(row_counts, (-1, 1)) - 2)


def describe_categories(categories: SupplementaryCategories) -> CategoryDescription:
    """Run a one-way analysis of variance of the scores on each component.

    A category's estimate is its mean minus the unweighted mean of all non-empty categories' means.
    """
    is_non_empty = np.isfinite(categories.distances)
    row_count, category_count = categories.effective_size, int(is_non_empty.sum())
    unweighted_mean = categories.coordinates[is_non_empty].sum(axis=0) / max(category_count, 1)
    # A v-test is sqrt(N - 1) times the correlation of the scores with the category's indicator.
    indicator_correlations = categories.v_tests / np.sqrt(max(row_count - 1, 1))
    return CategoryDescription(
        r_squared=categories.eta2,
        p_value=_compute_f_test_p_values(categories.eta2, category_count - 1, row_count - category_count),
        estimates=categories.coordinates - unweighted_mean,
        category_p_values=compute_correlation_p_values(indicator_correlations, row_count),
    )


def _compute_f_test_p_values(
    r_squared: FloatArray, model_dof: int, residual_dof: float | FloatArray
) -> FloatArray:
    """Test each share of explained variance. The result is NaN without degrees of freedom."""
    p_values = betaincc(model_dof / 2, residual_dof / 2, r_squared.clip(0, 1))
    return np.where((model_dof > 0) & (residual_dof > 0), p_values, np.nan)
