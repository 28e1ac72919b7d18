"""Exploratory factor analysis: R ≈ LL' + Ψ, with the fit measures of `factanal` and `psych::fa`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isqrt, log, sqrt
from typing import Literal

import numpy as np
lazy from scipy.special import chdtrc

from eigenhouse.arrays import BoolArray, FloatArray
from eigenhouse.errors import FitError
from eigenhouse.tasks.stats.chunks import limit_blas_threads
from eigenhouse.tasks.stats.factors.criteria import (
    LeastSquaresCriterion,
    LikelihoodCriterion,
    compute_deviance,
)
from eigenhouse.tasks.stats.factors.search import (
    extract_maximum_likelihood,
    extract_minimum_residual,
    extract_principal_axes,
)
from eigenhouse.tasks.stats.factors.starts import MIN_UNIQUENESS, compute_default_start_count
from eigenhouse.tasks.stats.factors.validation import decompose_correlation
from eigenhouse.tasks.stats.rotation.ordering import compute_canonical_order

HEYWOOD_THRESHOLD = MIN_UNIQUENESS + 1e-8


@dataclass(frozen=True)
class FactorFit:
    """Unrotated `loadings` (p, k), per-variable arrays (p,) and fit measures.

    `objective` is the likelihood discrepancy of the fitted model, for every extraction method. The χ² test
    and the indices derived from it are None if `dof` is 0.
    """

    loadings: FloatArray
    uniquenesses: FloatArray
    communalities: FloatArray
    is_heywood: BoolArray
    objective: float
    dof: int
    rms: float
    chi_square: float | None = None
    p_value: float | None = None
    rmsea: float | None = None
    tli: float | None = None
    bic: float | None = None


def compute_max_factor_count(variable_count: int) -> int:
    """Return the largest k with (p − k)² ≥ p + k, that is, with no more parameters than correlations."""
    return max(variable_count - (isqrt(8 * variable_count) + 1) // 2, 0)


@limit_blas_threads()
def fit_factors(
    correlation: FloatArray,
    row_count: int,
    factor_count: int,
    names: Sequence[str],
    *,
    method: Literal["ml", "minres", "pa"] = "ml",
    start_count: int | None = None,
    seed: int = 1,
) -> FactorFit:
    """Fit `factor_count` factors to `correlation` (p, p) by maximum likelihood, minres or principal axes.

    `start_count=1` uses only R's starting values. Raise `TooFewRowsError` unless `row_count` > p, and
    `FitError` if `factor_count` is out of range, the matrix is not positive definite or no start converges.
    """
    variable_count = len(names)
    _validate_factor_count(factor_count, variable_count)
    eigenvalues, eigenvectors = decompose_correlation(correlation, row_count, names)
    log_determinant = float(np.log(eigenvalues).sum())
    unexplained_shares = 1 / (eigenvectors**2 @ (1 / eigenvalues))  # 1 − squared multiple correlation
    start_count = start_count or compute_default_start_count(variable_count, factor_count)
    if method == "ml":
        start = (1 - factor_count / (2 * variable_count)) * unexplained_shares
        likelihood = LikelihoodCriterion(correlation, factor_count, log_determinant)
        loadings, uniquenesses = extract_maximum_likelihood(likelihood, start, start_count, seed)
    else:
        least_squares = LeastSquaresCriterion(correlation, factor_count)
        if method == "minres":
            loadings, uniquenesses = extract_minimum_residual(
                least_squares, unexplained_shares, start_count, seed
            )
        else:
            loadings, uniquenesses = extract_principal_axes(least_squares, unexplained_shares)
    order, signs = compute_canonical_order(loadings)
    return _build_fit(correlation, log_determinant, row_count, loadings[:, order] * signs, uniquenesses)


def compute_chi_square_p_value(statistic: float, dof: int) -> float:
    """Return the upper-tail probability of `statistic` under χ² with `dof` degrees of freedom."""
    return float(chdtrc(dof, statistic))


def _validate_factor_count(factor_count: int, variable_count: int) -> None:
    if variable_count < 3:
        raise FitError(f"Factor analysis requires at least 3 variables, got {variable_count}. Use PCA.")
    if not 1 <= factor_count <= (max_count := compute_max_factor_count(variable_count)):
        reason = "too many" if factor_count > max_count else "too few"
        raise FitError(
            f"{factor_count} factors are {reason} for {variable_count} variables. Choose from 1 to {max_count}."
        )


def _build_fit(
    correlation: FloatArray,
    log_determinant: float,
    row_count: int,
    loadings: FloatArray,
    uniquenesses: FloatArray,
) -> FactorFit:
    variable_count, factor_count = loadings.shape
    pair_count = variable_count * (variable_count - 1) // 2
    dof = ((variable_count - factor_count) ** 2 - variable_count - factor_count) // 2
    deviance = float(compute_deviance(correlation, loadings, uniquenesses))
    objective = max(deviance - log_determinant - variable_count, 0)
    fit = FactorFit(
        loadings=loadings,
        uniquenesses=uniquenesses,
        communalities=np.minimum((loadings**2).sum(axis=1), 1),
        is_heywood=uniquenesses < HEYWOOD_THRESHOLD,
        objective=objective,
        dof=dof,
        rms=sqrt((np.tril(correlation - loadings @ loadings.T, -1) ** 2).sum() / pair_count),
    )
    if dof <= 0:
        return fit
    # Bartlett's correction.
    effective_row_count = row_count - 1 - (2 * variable_count + 5) / 6 - 2 * factor_count / 3
    chi_square = effective_row_count * objective
    baseline = -log_determinant / pair_count
    return replace(
        fit,
        chi_square=chi_square,
        p_value=compute_chi_square_p_value(chi_square, dof),
        rmsea=sqrt(max(chi_square / (dof * row_count) - 1 / (row_count - 1), 0)),
        tli=(baseline - objective / dof) / (baseline - 1 / effective_row_count),
        bic=chi_square - dof * log(row_count),
    )
