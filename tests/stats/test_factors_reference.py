"""Extraction, scores and rotated components against R's `factanal`, `psych::fa` and `psych::principal`."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment, minimize

from eigenhouse.tasks.stats.factors.exploratory import fit_factors
from eigenhouse.tasks.stats.factors.scores import compute_score_weights
from eigenhouse.tasks.stats.rotation.components import rotate_components
from eigenhouse.tasks.stats.rotation.methods import RotatedLoadings, rotate_loadings
from tests.r_reference import DATASET_NAMES, compute_matching_signs, load_r_matrix, load_r_results

MAX_FACTOR_COUNTS = {"mtcars": 5, "iris": 1, "decathlon2": 4, "sa_returns": 4, "dowjones30": 5}
MODELS = [
    (name, factor_count)
    for name, max_count in MAX_FACTOR_COUNTS.items()
    for factor_count in range(1, max_count + 1)
]
COMPONENTS = [(name, k) for name in DATASET_NAMES for k in range(1, {"cars": 3, "iris": 4}.get(name, 5))]


@cache
def load_standardized(name):
    values = load_r_matrix(name)
    return (values - values.mean(axis=0)) / values.std(axis=0, ddof=1), np.corrcoef(values.T)


@cache
def fit_dataset(name, factor_count, **options):
    rows, correlation = load_standardized(name)
    return fit_factors(correlation, len(rows), factor_count, load_r_results(name)["columns"], **options)


def align_columns(rotated, expected):
    _, order = linear_sum_assignment(-np.abs(np.linalg.pinv(rotated.loadings) @ np.array(expected)).T)
    return rotated.reorder_columns(order, compute_matching_signs(rotated.loadings[:, order], expected))


def assert_ml_fit_matches(fit, expected, names):
    assert fit.objective == pytest.approx(expected["objective"], abs=1e-9)
    assert fit.chi_square == pytest.approx(expected["statistic"], rel=1e-9)
    assert fit.p_value == pytest.approx(expected["p_value"], rel=1e-6, abs=1e-300)
    assert_allclose(fit.uniquenesses, expected["uniquenesses"], atol=1e-5)
    assert_allclose(fit.loadings, expected["loadings"], atol=1e-5)
    assert list(np.array(names)[fit.is_heywood]) == expected["at_bound"]


@pytest.mark.parametrize(("name", "factor_count"), MODELS)
def test_default_starts_reach_best_likelihood(name, factor_count):
    r_results = load_r_results(name)
    expected = r_results["factanal"][str(factor_count)]
    assert_ml_fit_matches(fit_dataset(name, factor_count), expected["best"], r_results["columns"])
    assert fit_dataset(name, factor_count).dof == expected["dof"]
    assert (
        fit_dataset(name, factor_count).objective
        <= min(expected["objective"], expected["tight"]["objective"]) + 1e-9
    )


@pytest.mark.parametrize(("name", "factor_count"), MODELS)
def test_single_start_matches_factanal(name, factor_count):
    r_results = load_r_results(name)
    expected = r_results["factanal"][str(factor_count)]
    fit = fit_dataset(name, factor_count, start_count=1)
    assert_ml_fit_matches(fit, expected["tight"], r_results["columns"])
    # The remaining keys hold R's early-stopped fit, so the tolerance is its distance from R's converged fit.
    for actual, key in (
        (fit.uniquenesses, "uniquenesses"),
        (fit.chi_square, "statistic"),
        (fit.p_value, "p_value"),
    ):
        assert_allclose(
            actual,
            expected[key],
            atol=np.abs(np.subtract(expected[key], expected["tight"][key])).max() + 1e-5,
        )


@pytest.mark.parametrize("method", ["none", "varimax", "promax"])
@pytest.mark.parametrize(("name", "factor_count"), MODELS)
def test_scores_match_factanal(name, factor_count, method):
    r_result = load_r_results(name)["factanal"][str(factor_count)]
    expected = r_result[method] or r_result["none"]
    rows, correlation = load_standardized(name)
    phi = np.array(expected["phi"] or np.eye(factor_count))
    rotated = RotatedLoadings(np.array(expected["loadings"]), phi, np.eye(factor_count))
    uniquenesses = np.array(r_result["uniquenesses"])
    bartlett = rows[:10] @ compute_score_weights(correlation, rotated, uniquenesses, "bartlett")
    assert_allclose(bartlett, expected["scores_bartlett"], atol=1e-9)
    regression = rows[:10] @ compute_score_weights(correlation, rotated, uniquenesses, "regression")
    assert_allclose(regression, expected["scores_regression"] @ phi, atol=1e-9)  # factanal omits Φ


@pytest.mark.parametrize("method", ["varimax", "promax"])
@pytest.mark.parametrize(("name", "factor_count"), [model for model in MODELS if model[1] > 1])
def test_rotations_match_factanal_within_its_tolerance(name, factor_count, method):
    r_result = load_r_results(name)["factanal"][str(factor_count)]
    rotated = align_columns(
        rotate_loadings(np.array(r_result["none"]["loadings"]), method), r_result[method]["loadings"]
    )
    assert_allclose(rotated.loadings, r_result[method]["loadings"], atol=0.02)
    assert_allclose(rotated.correlations, r_result[method]["phi"] or np.eye(factor_count), atol=0.02)


def solve_bounded_least_squares(correlation, start):
    """Return the SLSQP minimum over the loadings: the reference where psych's communality exceeds 0.995."""

    def evaluate_residuals(parameters):
        loadings = parameters.reshape(start.shape)
        residuals = loadings @ loadings.T - correlation
        np.fill_diagonal(residuals, 0)
        return (residuals**2).sum() / 2, 2 * (residuals @ loadings).ravel()

    constraint = {
        "type": "ineq",
        "fun": lambda parameters: 0.995 - (parameters.reshape(start.shape) ** 2).sum(axis=1),
    }
    options = {"ftol": 1e-14, "maxiter": 2000}
    return minimize(
        evaluate_residuals, start.ravel(), jac=True, method="SLSQP", constraints=constraint, options=options
    ).fun


@pytest.mark.parametrize("method", ["minres", "pa"])
@pytest.mark.parametrize(("name", "factor_count"), MODELS)
def test_least_squares_matches_psych_or_bounded_solution(name, factor_count, method):
    r_result = load_r_results(name)["psych_fa"][method][str(factor_count)]
    expected = r_result["tight"] or r_result
    correlation = load_standardized(name)[1]
    fit = fit_dataset(name, factor_count, method=method, start_count=1)
    residual_ss = fit.rms**2 * len(correlation) * (len(correlation) - 1) / 2
    assert fit.dof == expected["dof"]
    assert fit_dataset(name, factor_count, method=method).rms <= fit.rms + 1e-9
    if min(expected["uniquenesses"]) < 0.005:
        assert fit.is_heywood.any()
        assert fit.communalities.max() == pytest.approx(0.995, abs=1e-8)
        assert residual_ss <= solve_bounded_least_squares(correlation, np.array(expected["loadings"])) + 1e-8
        return
    assert expected["residual_ss"] * (1 - 1e-7) < residual_ss < expected["residual_ss"] * (1 + 1e-12)
    tolerance = 1e-5 if r_result["tight"] else 1e-4  # R has no converged minres reference
    assert_allclose(
        fit.loadings * compute_matching_signs(fit.loadings, expected["loadings"]),
        expected["loadings"],
        atol=tolerance,
    )
    assert_allclose(fit.uniquenesses, expected["uniquenesses"], atol=tolerance)
    assert_allclose(
        [fit.rms, fit.rmsea, fit.tli], [expected[key] for key in ("rms", "rmsea", "tli")], atol=1e-5
    )
    assert_allclose([fit.chi_square, fit.bic], [expected["statistic"], expected["bic"]], rtol=1e-5, atol=1e-3)


@pytest.mark.parametrize("method", ["minres", "pa"])
@pytest.mark.parametrize(("name", "factor_count"), [model for model in MODELS if model[1] > 1])
def test_oblimin_matches_psych(name, factor_count, method):
    r_result = load_r_results(name)["psych_fa"][method][str(factor_count)]
    expected = r_result["oblimin"]
    rotated = align_columns(rotate_loadings(np.array(r_result["loadings"]), "oblimin"), expected["loadings"])
    assert_allclose(rotated.loadings, expected["loadings"], atol=1e-4)
    assert_allclose(rotated.correlations, expected["phi"], atol=1e-4)


@pytest.mark.parametrize(("name", "factor_count"), COMPONENTS)
def test_rotated_components_match_principal(name, factor_count):
    expected = load_r_results(name)["principal"][str(factor_count)]
    rows, correlation = load_standardized(name)
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    eigenpairs = eigenvalues[::-1][:factor_count], eigenvectors[:, ::-1][:, :factor_count]
    unrotated = rotate_components(*eigenpairs, "none").loadings
    assert_allclose(
        unrotated * compute_matching_signs(unrotated, expected["unrotated"]), expected["unrotated"], atol=1e-9
    )

    converged = expected["loadings_tight"] or expected["loadings"]
    actual = align_columns(rotate_components(*eigenpairs, "varimax"), converged)
    if name == "cars" and factor_count == 2:
        # With two variables, R starts at a stationary point, the worst varimax value, and does not move.
        assert np.square(actual.loadings).var(axis=0).sum() > np.square(converged).var(axis=0).sum() + 0.1
    else:
        assert_allclose(actual.loadings, converged, atol=1e-5)
        assert_allclose(np.square(actual.loadings).sum(axis=0), np.square(converged).sum(axis=0), atol=1e-5)
    assert_allclose(actual.communalities, expected["communality"], atol=1e-9)
    # R's weights and scores are early-stopped: they differ from the converged ones by a rotation.
    transform = np.linalg.lstsq(actual.loadings, expected["loadings"])[0]
    assert_allclose(((actual.loadings @ transform) ** 2).sum(axis=0), expected["ss_loadings"], atol=1e-9)
    assert_allclose(actual.weights @ transform, expected["weights"], atol=1e-9)
    assert_allclose(rows[:10] @ actual.weights @ transform, expected["scores"], atol=1e-9)
