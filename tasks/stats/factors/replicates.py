"""Refits of a factor model to many similar correlation matrices, starting from the full-sample solution."""

from contextlib import suppress
from typing import Literal

import numpy as np

from eigenhouse.arrays import FloatArray
from eigenhouse.errors import FitError
from eigenhouse.tasks.stats.factors.criteria import LeastSquaresCriterion, LikelihoodCriterion
from eigenhouse.tasks.stats.factors.search import extract_maximum_likelihood, extract_minimum_residual
from eigenhouse.tasks.stats.factors.starts import MIN_UNIQUENESS
from eigenhouse.tasks.stats.linalg import SINGULAR_EIGENVALUE
from eigenhouse.tasks.stats.newton import MIN_CURVATURE

MAX_CHORD_ITERATIONS = 25
STEP_TOLERANCE = 1e-5  # on a uniqueness or its logarithm; far below any sampling error


def refit_factors(
    correlations: FloatArray,
    full_correlation: FloatArray,
    full_uniquenesses: FloatArray,
    factor_count: int,
    method: Literal["ml", "minres", "pa"],
) -> FloatArray:
    """Return unrotated loadings (samples, p, k) for `correlations` (samples, p, p), NaN where a fit fails.

    All samples take Newton steps with the full sample's Hessian. One that reaches a bound or does not
    converge is fitted by the safeguarded search instead. Columns have arbitrary signs and order.
    """
    is_likelihood = method == "ml"
    eigenvalues = np.linalg.eigvalsh(correlations)
    is_definite = eigenvalues[:, 0] > SINGULAR_EIGENVALUE * eigenvalues[:, -1]

    def build_criterion(matrices: FloatArray) -> LikelihoodCriterion | LeastSquaresCriterion:
        if is_likelihood:
            return LikelihoodCriterion(matrices, factor_count, np.linalg.slogdet(matrices).logabsdet)
        return LeastSquaresCriterion(matrices, factor_count)

    to_point = np.log if is_likelihood else np.asarray
    start, lower, upper = to_point(full_uniquenesses), to_point(MIN_UNIQUENESS), to_point(1.0)
    [hessian] = build_criterion(full_correlation)(start[None]).compute_hessians(np.arange(1))
    curvatures, directions = np.linalg.eigh(hessian)
    inverse_hessian = directions / np.maximum(np.abs(curvatures), MIN_CURVATURE) @ directions.T

    points, is_converged = np.tile(start, (len(correlations), 1)), np.zeros(len(correlations), dtype=bool)
    active = np.flatnonzero(is_definite)
    for _ in range(MAX_CHORD_ITERATIONS):
        if not active.size:
            break
        steps = build_criterion(correlations[active])(points[active]).gradients @ inverse_hessian
        points[active] -= steps
        is_interior = ((points[active] > lower) & (points[active] < upper)).all(axis=1)
        is_converged[active] = is_interior & (np.abs(steps).max(axis=1) < STEP_TOLERANCE)
        active = active[is_interior & ~is_converged[active]]

    loadings = np.full((*points.shape, factor_count), np.nan)
    loadings[is_converged] = build_criterion(correlations[is_converged]).compute_loadings(
        points[is_converged]
    )
    for index in np.flatnonzero(is_definite & ~is_converged):
        criterion = build_criterion(correlations[index])
        with suppress(FitError):
            if isinstance(criterion, LikelihoodCriterion):
                loadings[index], _ = extract_maximum_likelihood(criterion, full_uniquenesses, 1, seed=0)
            else:
                loadings[index], _ = extract_minimum_residual(criterion, full_uniquenesses, 1, seed=0)
    return loadings
