"""Input diagnostics: sampling adequacy and sphericity."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.linalg import get_lapack_funcs
lazy from scipy.special import chdtrc

from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.stats.linalg import SINGULAR_EIGENVALUE, compute_inverse_root, divide_or_fill
from eigenhouse.tasks.stats.moments import MIN_PAIR_COVERAGE, Moments


@dataclass(frozen=True)
class Kmo:
    """The Kaiser-Meyer-Olkin measure of sampling adequacy, from 0 to 1. `per_variable` has shape (p,)."""

    overall: float
    per_variable: FloatArray


@dataclass(frozen=True)
class BartlettTest:
    """Bartlett's χ² test of the hypothesis that the correlation matrix is the identity."""

    statistic: float
    dof: int
    p_value: float


def compute_kmo(moments: Moments) -> Kmo:
    """Compute Σr² / (Σr² + Σq²) over pairs of variables, where q is the partial correlation.

    A singular matrix gives the limit of nearly singular ones. The result is NaN unless n > p.
    """
    variable_count = len(moments.sd)
    if moments.row_count <= variable_count:
        return Kmo(np.nan, np.full(variable_count, np.nan))
    if moments.inverse_root is not None:
        precision = get_lapack_funcs("lauum")(moments.inverse_root)[0]
    else:
        eigenvalues, eigenvectors = np.linalg.eigh(moments.correlation)
        inverse_root = eigenvectors / np.sqrt(eigenvalues.clip(SINGULAR_EIGENVALUE))
        precision = np.triu(inverse_root @ inverse_root.T)
    # `precision` is an upper triangle, so a variable's pairs are in its row and in its column.
    factors = 1 / np.diag(precision)
    squares = _square_off_diagonal(precision)
    correlation_ss = _square_off_diagonal(moments.correlation).sum(axis=0)
    total_ss = correlation_ss + factors * (squares @ factors + factors @ squares)
    overall = float(divide_or_fill(correlation_ss.sum(), total_ss.sum()))
    return Kmo(overall, divide_or_fill(correlation_ss, total_ss))


def compute_bartlett_test(moments: Moments) -> BartlettTest:
    """Compute χ² = -(n - 1 - (2p + 5) / 6) ln|R|: infinite for dependent columns, NaN unless n > p > 1.

    With missing values, R holds the observed pairwise correlations, each scaled to the null variance that
    n rows would give it. With many gaps, that statistic's tail is heavier than χ², so the p-value is at least
    that of `_compute_quadratic_p_value`. The result is NaN for any estimator but the unweighted Pearson covariance.
    """
    observed, p = moments.observed or moments, len(moments.sd)
    error_ratios = observed.compute_error_ratios()
    dof = p * (p - 1) // 2 if error_ratios is None else int(np.count_nonzero(np.triu(error_ratios, 1)))
    if moments.row_count <= p or dof == 0 or moments.estimator_name:
        return BartlettTest(np.nan, dof, np.nan)
    correlation, inverse_root = observed.correlation, observed.inverse_root
    if error_ratios is not None and observed.unsmoothed_correlation is not None:
        correlation = divide_or_fill(observed.unsmoothed_correlation, error_ratios, 0)
        inverse_root = compute_inverse_root(correlation)
    if inverse_root is not None:
        log_determinant = -2 * np.log(np.diag(inverse_root)).sum()
    else:
        eigenvalues = np.linalg.eigvalsh(correlation)
        log_determinant = np.log(eigenvalues).sum() if eigenvalues[0] > SINGULAR_EIGENVALUE else -np.inf
    statistic = max(0.0, -float(log_determinant) * (moments.row_count - 1 - (2 * p + 5) / 6))
    p_value = float(chdtrc(dof, statistic))
    if observed.pair_counts is not None and observed.sample_size < MIN_PAIR_COVERAGE * moments.row_count:
        p_value = max(
            p_value, _compute_quadratic_p_value(correlation, observed.pair_counts, moments.row_count)
        )
    return BartlettTest(statistic, dof, p_value)


def _compute_quadratic_p_value(correlation: FloatArray, pair_counts: FloatArray, row_count: int) -> float:
    """Return the p-value of Σ(m - 1)r², from correlations scaled to the variance of `row_count` rows.

    Under independence the terms are uncorrelated, with mean 1 and variance 2(m - 2) / (m + 1), for any gaps.
    """
    is_pair = np.triu(pair_counts > 0, 1)
    counts = pair_counts[is_pair]
    scale = np.mean((counts - 2) / (counts + 1))
    return float(chdtrc(len(counts) / scale, (row_count - 1) * np.sum(correlation[is_pair] ** 2) / scale))


def _square_off_diagonal(matrix: FloatArray) -> FloatArray:
    squares = np.square(matrix)
    np.fill_diagonal(squares, 0)
    return squares
