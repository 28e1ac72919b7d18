import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from eigenhouse.errors import FitError, TooFewRowsError
from eigenhouse.tasks.stats import newton
from eigenhouse.tasks.stats.factors.criteria import LeastSquaresCriterion, LikelihoodCriterion
from eigenhouse.tasks.stats.factors.exploratory import compute_max_factor_count, fit_factors
from eigenhouse.tasks.stats.factors.pattern import PatternModel
from eigenhouse.tasks.stats.factors.scores import compute_score_weights
from eigenhouse.tasks.stats.rotation.methods import rotate_loadings
from tests.shared_data import get_shared_path

METHODS = ("ml", "minres", "pa")


def fit_correlation(correlation, factor_count, row_count=200, **options):
    return fit_factors(
        correlation, row_count, factor_count, [f"x{i}" for i in range(len(correlation))], **options
    )


def generate_values(seed, variable_count=8, factor_count=2, row_count=60):
    rng = np.random.default_rng(seed)
    common = rng.standard_normal((row_count, factor_count)) @ rng.standard_normal(
        (factor_count, variable_count)
    )
    return common + rng.standard_normal((row_count, variable_count)) * rng.uniform(0.1, 2, variable_count)


def build_exact_model(variable_count, factor_count):
    loadings = np.random.default_rng(1).uniform(-0.5, 0.55, (variable_count, factor_count))
    uniquenesses = 1 - (loadings**2).sum(axis=1)
    return loadings @ loadings.T + np.diag(uniquenesses), uniquenesses


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("variable_count", [9, 120])
def test_exact_model_is_recovered(method, variable_count):
    correlation, uniquenesses = build_exact_model(variable_count, 3)
    result = fit_correlation(correlation, 3, method=method)
    assert_allclose(result.uniquenesses, uniquenesses, atol=1e-7)
    assert result.p_value == pytest.approx(1, abs=1e-8)
    assert result.rmsea == pytest.approx(0, abs=1e-8)
    assert result.rms == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize("method", METHODS)
def test_heywood_case_is_flagged_with_communality_below_one(method):
    result = fit_correlation(np.array([[1, 0.9, 0.8], [0.9, 1, 0.6], [0.8, 0.6, 1]]), 1, method=method)
    assert list(result.is_heywood) == [True, False, False]
    assert result.uniquenesses[0] == pytest.approx(0.005)
    assert (result.loadings**2).max() < 1
    assert result.dof == 0
    assert {result.chi_square, result.p_value, result.rmsea, result.tli, result.bic} == {None}


@pytest.mark.parametrize("method", METHODS)
@given(seed=st.integers(0, 999), factor_count=st.integers(1, 3))
def test_fit_is_admissible_and_invariant_to_row_order(method, seed, factor_count):
    values = generate_values(seed)
    result = fit_correlation(np.corrcoef(values.T), factor_count, method=method)
    assert (result.loadings**2).sum(axis=1).max() < 1
    assert result.uniquenesses.min() >= 0.005
    assert_allclose(result.communalities + result.uniquenesses, 1, atol=0.005)
    assert_allclose(
        fit_correlation(np.corrcoef(values[::-1].T), factor_count, method=method).loadings,
        result.loadings,
        atol=1e-6,
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("common_correlation", [0, 0.5])
def test_overfactored_model_has_finite_score_weights(method, common_correlation):
    correlation = common_correlation + (1 - common_correlation) * np.eye(6)
    result = fit_correlation(correlation, 3, method=method)
    assert result.rms < 1e-7
    for score_method in ("regression", "bartlett"):
        weights = compute_score_weights(
            correlation, rotate_loadings(result.loadings, "promax"), result.uniquenesses, score_method
        )
        assert np.isfinite(weights).all()


def test_oblique_rotation_preserves_score_reconstruction():
    correlation = np.corrcoef(generate_values(1).T)
    result = fit_correlation(correlation, 2)
    unrotated, oblique = rotate_loadings(result.loadings, "none"), rotate_loadings(result.loadings, "promax")
    for method in ("regression", "bartlett"):
        before, after = (
            compute_score_weights(correlation, r, result.uniquenesses, method) for r in (unrotated, oblique)
        )
        assert_allclose(after @ oblique.loadings.T, before @ unrotated.loadings.T, atol=1e-10)


def test_yield_levels_converge_with_heywood_cases():
    yields = pd.read_csv(get_shared_path("treasury/history_1990_2026.csv"), index_col=0)
    correlation = yields.drop(columns=["1.5 Month", "4 Mo"]).dropna().corr().to_numpy()
    fits = [fit_correlation(correlation, count, row_count=1999) for count in range(1, 6)]
    assert (np.diff([result.objective for result in fits]) < 1e-9).all()
    assert fits[-1].is_heywood.sum() > 6


@pytest.mark.parametrize("name", ["likelihood", "least squares", "pattern"])
def test_derivatives_equal_finite_differences(name):
    correlation = np.corrcoef(generate_values(2).T)
    pattern = np.repeat(np.eye(3, dtype=bool), [4, 3, 1], axis=0)
    pattern[0, 1] = True
    objective, parameter_count = {
        "likelihood": (LikelihoodCriterion(correlation, 2, np.linalg.slogdet(correlation).logabsdet), 8),
        "least squares": (LeastSquaresCriterion(correlation, 2), 8),
        "pattern": (PatternModel(correlation, pattern), 19),
    }[name]
    point, offsets = (
        np.random.default_rng(3).uniform(0.3, 0.6, (1, parameter_count)),
        1e-6 * np.eye(parameter_count),
    )
    _, gradients, compute_hessians = objective(point)
    above, below = objective(point + offsets), objective(point - offsets)
    assert_allclose(gradients[0], (above.values - below.values) / 2e-6, rtol=1e-6, atol=1e-6)
    assert_allclose(
        compute_hessians(np.array([0]))[0], (above.gradients - below.gradients) / 2e-6, rtol=1e-6, atol=1e-6
    )


def test_max_factor_count_has_nonnegative_dof():
    for variable_count in range(1, 300):
        allowed = [k for k in range(variable_count) if (variable_count - k) ** 2 >= variable_count + k]
        assert compute_max_factor_count(variable_count) == max(allowed)


@pytest.mark.parametrize("method", METHODS)
def test_singular_matrix_error_names_dependent_columns(method):
    values = generate_values(4)
    values[:, 5] = values[:, 0] - 2 * values[:, 3]
    with pytest.raises(FitError, match=r"singular: 'x0', 'x3', 'x5' are linearly dependent\. Exclude 1 of"):
        fit_correlation(np.corrcoef(values.T), 2, method=method)


def test_invalid_input_and_nonconvergence_raise(monkeypatch):
    correlation = np.corrcoef(generate_values(4).T)
    with pytest.raises(FitError, match=r"5 factors are too many for 8 variables\. Choose from 1 to 4"):
        fit_correlation(correlation, 5)
    with pytest.raises(FitError, match="at least 3 variables, got 2"):
        fit_correlation(correlation[:2, :2], 1)
    with pytest.raises(TooFewRowsError, match="at least 9 rows, got 8"):
        fit_correlation(correlation, 1, row_count=8)
    with pytest.raises(FitError, match="not positive semidefinite"):
        fit_correlation(np.array([[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]]), 1)
    monkeypatch.setattr(newton, "MAX_ITERATIONS", 1)
    with pytest.raises(FitError, match="did not converge"):
        fit_correlation(correlation, 2)
