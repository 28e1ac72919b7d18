"""Principal component regression (Massy 1965)."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.special import stdtr

from eigenhouse.arrays import FloatArray
from eigenhouse.errors import FitError, TooFewRowsError
from eigenhouse.tasks.stats.moments import compute_moments
from eigenhouse.tasks.stats.pca.fit import PcaFit


@dataclass(frozen=True)
class RegressionFit:
    """A least-squares fit on k components.

    The first four fields (k + 1,) are the columns of R's `summary(lm)`: the intercept, then each component.
    `intercept` and `slopes` (p,) express the same model on the original variables, in their units.
    `sigma` is the residual standard error, in the target's unit.
    """

    estimates: FloatArray
    standard_errors: FloatArray
    t_values: FloatArray
    p_values: FloatArray
    intercept: float
    slopes: FloatArray
    r_squared: float
    adjusted_r_squared: float
    sigma: float


def fit_regression(
    pca: PcaFit, values: FloatArray, target: FloatArray, target_name: str, component_count: int
) -> RegressionFit:
    """Regress `target` (n,) on the first `component_count` scores of `values` (n, p).

    Under `pca`'s row weights the fit is weighted, and the tests are NaN: their formulas assume equal weights.
    Raise `FitError` if `target` is constant or not finite, or `component_count` is outside 1 to `pca.rank`.
    Raise `TooFewRowsError` if n < `component_count` + 2.
    """
    row_weights = pca.moments.row_weights
    target_moments = compute_moments(target[:, None], [target_name], row_weights)
    row_count = len(target)
    dof = row_count - component_count - 1
    if not 1 <= component_count <= pca.rank:
        raise FitError(
            f"The regression requests {component_count} components, but the predictors have rank {pca.rank}. "
            f"Set `regression_components` from 1 to {pca.rank}."
        )
    if dof < 1:
        raise TooFewRowsError(
            f"A regression on {component_count} components requires {component_count + 2} rows, "
            f"got {row_count}. Reduce `regression_components`."
        )
    # Scores are centred and uncorrelated only on the rows of a complete fit, so neither is assumed.
    scores = pca.compute_scores(values, component_count)
    centered_target = target - target_moments.mean
    weights = np.ones(row_count) if row_weights is None else row_weights
    score_mean = weights @ scores / row_count
    scores -= score_mean
    if row_weights is not None:
        scores *= np.sqrt(row_weights)[:, None]
        centered_target *= np.sqrt(row_weights)
    inverse_gram = np.linalg.inv(scores.T @ scores)
    coefficients = inverse_gram @ (centered_target @ scores)
    residual_variance = float(np.sum((centered_target - scores @ coefficients) ** 2)) / dof
    estimates = np.append(target_moments.mean - score_mean @ coefficients, coefficients)
    variance_factors = np.append(
        1 / row_count + score_mean @ inverse_gram @ score_mean, np.diag(inverse_gram)
    )
    standard_errors = np.sqrt(residual_variance * variance_factors) * (1 if row_weights is None else np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        t_values = estimates / standard_errors
    slopes = pca.weights[:, :component_count] @ coefficients / pca.scale
    unexplained_share = residual_variance * (row_count - 1) / float(centered_target @ centered_target)
    return RegressionFit(
        estimates=estimates,
        standard_errors=standard_errors,
        t_values=t_values,
        p_values=2 * stdtr(dof, -np.abs(t_values)),
        intercept=float(estimates[0] - slopes @ pca.center),
        slopes=slopes,
        r_squared=1 - unexplained_share * dof / (row_count - 1),
        adjusted_r_squared=1 - unexplained_share,
        sigma=residual_variance**0.5,
    )
