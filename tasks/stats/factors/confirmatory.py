"""Confirmatory factor analysis by maximum likelihood, as `lavaan::cfa(std.lv = TRUE)`."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, pi, sqrt

import numpy as np

from eigenhouse.arrays import BoolArray, FloatArray
from eigenhouse.errors import FitError
from eigenhouse.tasks.stats.chunks import limit_blas_threads
from eigenhouse.tasks.stats.factors.exploratory import compute_chi_square_p_value
from eigenhouse.tasks.stats.factors.pattern import PatternModel
from eigenhouse.tasks.stats.factors.validation import decompose_correlation, format_names
from eigenhouse.tasks.stats.newton import find_first_minimum, minimize
from eigenhouse.tasks.stats.rotation.ordering import compute_canonical_order

START_COUNT = 6
MIN_INFORMATION_EIGENVALUE = 1e-10  # of the information matrix scaled to a unit diagonal
NULL_SPACE_TOLERANCE = (
    1e-3  # on a parameter's squared projection onto its null space, relative to the largest
)


@dataclass(frozen=True)
class ConfirmatoryFit:
    """A fit with factors of unit variance. Loadings have shape (p, k) and are 0 outside the pattern.

    `loadings` and `uniquenesses` are standardized (lavaan's `std.all`). The `raw_` fields are in the
    variables' units, and `standard_errors` refer to `raw_loadings`. As in lavaan, estimates are unbounded:
    `is_heywood` flags a negative uniqueness, and `is_admissible` is false if there is one or if
    `correlations` (k, k) is not positive semidefinite. `p_value`, `rmsea` and `tli` are None if `dof` is 0.
    """

    loadings: FloatArray
    raw_loadings: FloatArray
    standard_errors: FloatArray
    uniquenesses: FloatArray
    raw_uniquenesses: FloatArray
    is_heywood: BoolArray
    correlations: FloatArray
    is_admissible: bool
    chi_square: float
    dof: int
    p_value: float | None
    rmsea: float | None
    tli: float | None
    cfi: float
    srmr: float
    bic: float


@limit_blas_threads()
def fit_confirmatory(
    covariance: FloatArray,
    row_count: int,
    pattern: BoolArray,
    names: Sequence[str],
    factor_names: Sequence[str],
) -> ConfirmatoryFit:
    """Fit the loadings that `pattern` (p, k) flags, and all factor correlations, to `covariance` (p, p).

    `covariance` divides by n − 1. Raise `TooFewRowsError` unless `row_count` > p, and `FitError` if the matrix
    is not positive definite, or the model is not identified or does not converge.
    """
    pattern = np.asarray(pattern, dtype=bool)
    _validate_pattern(pattern, names, factor_names)
    sd = np.sqrt(covariance.diagonal())
    with np.errstate(invalid="ignore"):  # `decompose_correlation` reports a constant column
        correlation = covariance / np.outer(sd, sd)
    decompose_correlation(correlation, row_count, names)
    model = PatternModel(correlation, pattern)
    _require_identified_pattern(model, factor_names)
    minima = minimize(model, _generate_starts(model))
    if not minima.values.size:
        raise FitError(
            "The confirmatory model did not converge: its estimates diverge. "
            "Give each factor at least 3 correlated variables."
        )
    best_index = find_first_minimum(minima.values)
    if (is_unidentified := _flag_unidentified_factors(model, minima.points[best_index])).any():
        raise FitError(
            f"These data do not identify {format_names(factor_names, is_unidentified)}: the variables are too "
            "weakly correlated with each other or with other factors. "
            "Give each factor at least 3 correlated variables."
        )
    ml_sd = sd * sqrt(1 - 1 / row_count)  # maximum likelihood divides variances by n
    return _build_fit(model, minima.points[best_index], minima.values[best_index], row_count, ml_sd)


def _validate_pattern(pattern: BoolArray, names: Sequence[str], factor_names: Sequence[str]) -> None:
    if (is_empty := pattern.sum(axis=0) == 0).any():
        raise FitError(
            f"No variable loads on {format_names(factor_names, is_empty)}. List its variables, or remove it."
        )
    if (is_unused := pattern.sum(axis=1) == 0).any():
        raise FitError(
            f"No factor includes {format_names(names, is_unused)}. List each under a factor, or exclude it."
        )


def _require_identified_pattern(model: PatternModel, factor_names: Sequence[str]) -> None:
    """Test one random point: a pattern that is unidentified there is unidentified almost everywhere."""
    rng = np.random.default_rng(0)
    p, k = model.pattern.shape
    phi = np.corrcoef(rng.standard_normal((k, 4 * k)) + rng.standard_normal(4 * k))
    point = model.pack(rng.uniform(0.3, 1, (p, k)), np.atleast_2d(phi), np.ones(p))
    if (is_unidentified := _flag_unidentified_factors(model, point)).any():
        raise FitError(
            f"The pattern does not identify {format_names(factor_names, is_unidentified)}: different loadings "
            "fit equally well. Give each factor 3 variables of its own, or 2 if there are other factors."
        )


def _flag_unidentified_factors(model: PatternModel, point: FloatArray) -> BoolArray:
    """Flag the factors with loadings or correlations in the null space of the information matrix."""
    information = model.compute_information(point)
    scales = np.sqrt(np.maximum(information.diagonal(), MIN_INFORMATION_EIGENVALUE))
    eigenvalues, eigenvectors = np.linalg.eigh(information / np.outer(scales, scales))
    null_shares = (eigenvectors[:, eigenvalues < MIN_INFORMATION_EIGENVALUE] ** 2).sum(axis=1)
    loadings, phi, _ = model.unpack(null_shares > NULL_SPACE_TOLERANCE * null_shares.max())
    return loadings.sum(axis=0) > 0 if loadings.any() else phi.sum(axis=0) > 1


def _generate_starts(model: PatternModel) -> FloatArray:
    """Start each factor at the first principal component of its variables, then at perturbations of it."""
    weights = np.zeros(model.pattern.shape)
    for factor in range(model.pattern.shape[1]):
        indicators = np.flatnonzero(model.pattern[:, factor])
        eigenvalues, eigenvectors = np.linalg.eigh(model.correlation[np.ix_(indicators, indicators)])
        weights[indicators, factor] = eigenvectors[:, -1] * sqrt(eigenvalues[-1])
    weights /= model.pattern.sum(axis=1, keepdims=True)
    multipliers = np.random.default_rng(0).uniform(0.1, 0.95, (START_COUNT, *weights.shape))
    multipliers[0] = 0.8
    starts = []
    for loadings in weights * multipliers:
        composite_covariance = loadings.T @ model.correlation @ loadings
        composite_sd = np.sqrt(composite_covariance.diagonal())
        phi = 0.9 * composite_covariance / np.outer(composite_sd, composite_sd)
        starts.append(model.pack(loadings, phi, 1 - (loadings**2).sum(axis=1)))
    return np.array(starts)


def _build_fit(
    model: PatternModel, point: FloatArray, discrepancy: float, row_count: int, sd: FloatArray
) -> ConfirmatoryFit:
    loadings, phi, uniquenesses = model.unpack(point)
    order, signs = compute_canonical_order(loadings)
    signs = signs[order.argsort()]
    loadings, phi = np.where(model.pattern, loadings * signs, 0), phi * np.outer(signs, signs)
    parameter_variances = 2 / row_count * np.linalg.inv(model.compute_information(point)).diagonal()
    standard_errors = model.unpack(np.sqrt(parameter_variances))[0]
    implied = model.compute_implied_covariance(point)

    variable_count = len(implied)
    moment_count = variable_count * (variable_count + 1) // 2
    chi_square, dof = row_count * max(float(discrepancy), 0), moment_count - len(point)
    baseline, baseline_dof = -row_count * float(model.log_determinant), moment_count - variable_count
    noncentrality = max(chi_square - dof, 0)
    log_determinant = float(model.log_determinant + 2 * np.log(sd).sum())
    deviance = row_count * (variable_count * (log(2 * pi) + 1) + log_determinant) + chi_square
    return ConfirmatoryFit(
        loadings=loadings / np.sqrt(implied.diagonal())[:, None],
        raw_loadings=loadings * sd[:, None],
        standard_errors=standard_errors * sd[:, None],
        uniquenesses=uniquenesses / implied.diagonal(),
        raw_uniquenesses=uniquenesses * sd**2,
        is_heywood=uniquenesses < 0,
        correlations=phi,
        is_admissible=bool(uniquenesses.min() >= 0 and np.linalg.eigvalsh(phi)[0] >= 0),
        chi_square=chi_square,
        dof=dof,
        p_value=compute_chi_square_p_value(chi_square, dof) if dof else None,
        rmsea=sqrt(noncentrality / (dof * row_count)) if dof else None,
        tli=(baseline / baseline_dof - chi_square / dof) / (baseline / baseline_dof - 1) if dof else None,
        cfi=1 - noncentrality / max(baseline - baseline_dof, noncentrality) if noncentrality else 1.0,
        srmr=sqrt((np.tril(model.correlation - implied) ** 2).sum() / moment_count),
        bic=deviance + len(point) * log(row_count),
    )
