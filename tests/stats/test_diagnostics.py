import numpy as np
import pytest
from scipy.stats import beta

from eigenhouse.tasks.stats.diagnostics import compute_bartlett_test, compute_kmo
from eigenhouse.tasks.stats.outliers import compute_mahalanobis_d2, compute_mahalanobis_threshold
from tests.r_reference import DATASET_NAMES, load_r_matrix, load_r_results
from tests.stats.inputs import assert_close, fit_matrix, make_matrix


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("name", DATASET_NAMES)
def test_diagnostics_match_psych(name, scale):
    values, expected = load_r_matrix(name), load_r_results(name)["diagnostics"]
    pca = fit_matrix(values, scale)
    kmo = compute_kmo(pca.moments)
    assert_close(kmo.overall, expected["kmo"]["overall"])
    assert_close(kmo.per_variable, expected["kmo"]["per_variable"])
    bartlett = compute_bartlett_test(pca.moments)
    assert_close(bartlett.statistic, expected["bartlett"]["statistic"])
    assert_close(bartlett.p_value, expected["bartlett"]["p_value"])
    assert bartlett.dof == expected["bartlett"]["dof"]
    d2, mahalanobis = compute_mahalanobis_d2(pca, values), expected["mahalanobis"]
    assert_close(d2[:10], mahalanobis["d2"])
    assert_close(np.sort(d2)[::-1][:10], mahalanobis["largest_d2"])
    assert_close(d2[np.array(mahalanobis["largest_rows"], dtype=int)], mahalanobis["largest_d2"])


def test_dependent_column_gives_limiting_values():
    values = make_matrix(80, 4)
    dependent_values = np.c_[values, values[:, 0] - values[:, 1]]
    pca = fit_matrix(dependent_values)
    expected_d2 = compute_mahalanobis_d2(fit_matrix(values), values)
    assert_close(compute_mahalanobis_d2(pca, dependent_values), expected_d2)
    assert compute_mahalanobis_threshold(pca, 0.001) == pytest.approx(
        beta.isf(0.001, 4 / 2, 75 / 2) * 79**2 / 80
    )
    bartlett = compute_bartlett_test(pca.moments)
    assert bartlett.statistic == np.inf
    assert bartlett.p_value == 0
    perturbed_pca = fit_matrix(dependent_values + 1e-5 * make_matrix(80, 5, seed=1))
    expected_kmo = compute_kmo(perturbed_pca.moments).per_variable[[0, 1, 4]]
    assert_close(compute_kmo(pca.moments).per_variable[[0, 1, 4]], expected_kmo, 0.05)


def test_wide_input_has_constant_d2_and_undefined_tests():
    values = make_matrix(6, 10)
    pca = fit_matrix(values)
    assert_close(compute_mahalanobis_d2(pca, values), 25 / 6)
    assert np.isnan(compute_kmo(pca.moments).overall)
    assert np.isnan(compute_bartlett_test(pca.moments).p_value)


@pytest.mark.parametrize("scale", [True, False])
def test_diagnostics_of_many_variables_match_the_inverse_matrix(scale):
    values = np.random.default_rng(0).normal(size=(6500, 250)) * np.linspace(1, 3, 250) + 4
    values[:, 1:] += values[:, :1]
    pca, centered = fit_matrix(values, scale), values - values.mean(axis=0)
    precision, correlation = np.linalg.inv(np.cov(values.T)), np.corrcoef(values.T)
    assert_close(compute_mahalanobis_d2(pca, values), np.vecdot(centered @ precision, centered))
    partial_correlation = precision / np.sqrt(np.outer(np.diag(precision), np.diag(precision)))
    correlation_ss, partial_ss = (
        (matrix**2).sum(axis=0) - 1 for matrix in (correlation, partial_correlation)
    )
    assert_close(compute_kmo(pca.moments).per_variable, correlation_ss / (correlation_ss + partial_ss))
