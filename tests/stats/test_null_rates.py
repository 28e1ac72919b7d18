"""On independent normal data, each test rejects at about its nominal rate."""

import numpy as np
import pandas as pd
import pytest

import eigenhouse
from eigenhouse.tasks.stats.diagnostics import compute_bartlett_test
from eigenhouse.tasks.stats.estimator import Estimator, estimate_moments
from eigenhouse.tasks.stats.null import draw_white_spectra
from eigenhouse.tasks.stats.outliers import compute_mahalanobis_d2, compute_mahalanobis_threshold
from eigenhouse.tasks.stats.pca.fit import decompose_moments
from eigenhouse.tasks.stats.pca.retention import run_component_parallel_analysis
from tests.stats.inputs import assert_close, fit_matrix, insert_missing, make_column_names, make_matrix
from tests.stats.survey_data import make_latent_values

pytestmark = pytest.mark.slow

SAMPLE_COUNT = 400
NOMINAL_RATE = pytest.approx(0.05, abs=0.033)  # three binomial standard errors


def fit_noise_samples(shape, estimator, missing_share=0, thresholds=None, row_weights=None):
    """Return PCAs of noise samples that share one pattern of gaps."""
    generator = np.random.default_rng(1)
    samples = generator.normal(size=(SAMPLE_COUNT, *shape))
    if thresholds:
        samples = np.digitize(samples, thresholds).astype(float)
    samples[:, generator.random(shape) < missing_share] = np.nan
    names = make_column_names(samples[0])
    return [
        decompose_moments(estimate_moments(values, names, estimator, row_weights), scale=True)
        for values in samples
    ]


@pytest.mark.parametrize(
    ("shape", "estimator", "design"),
    [
        ((200, 12), Estimator(), {"missing_share": 0.4}),
        ((300, 10), Estimator(), {"missing_share": np.linspace(0, 0.7, 10)}),
        ((400, 25), Estimator(covariance="ewma"), {}),
        ((200, 10), Estimator(), {"row_weights": np.random.default_rng(0).lognormal(0, 0.8, 200)}),
        ((300, 6), Estimator(correlation="polychoric"), {"thresholds": [0.5]}),
    ],
    ids=["gaps", "uneven gaps", "ewma", "weights", "tetrachoric"],
)
def test_parallel_analysis_has_nominal_rate(shape, estimator, design):
    fits = fit_noise_samples(shape, estimator, **design)
    threshold = run_component_parallel_analysis(fits[0], 1).thresholds[0]
    assert np.mean([pca.eigenvalues[0] > threshold for pca in fits]) == NOMINAL_RATE


@pytest.mark.parametrize(
    ("shape", "missing_share"),
    [((200, 12), 0.4), ((200, 12), np.linspace(0, 0.7, 12)), ((100, 30), 0.4), ((100, 50), 0.4)],
    ids=["even", "uneven", "wide", "wider"],
)
def test_pairwise_bartlett_test_has_nominal_rate(shape, missing_share):
    fits = fit_noise_samples(shape, Estimator(), missing_share)
    assert np.mean([compute_bartlett_test(pca.moments).p_value < 0.05 for pca in fits]) == NOMINAL_RATE


@pytest.mark.parametrize(
    ("values", "expected_count"),
    [(np.random.default_rng(0).normal(size=(300, 10)), 0), (make_latent_values(), 2)],
)
def test_imputation_changes_no_test(values, expected_count):
    frame = pd.DataFrame(insert_missing(values, 0.4))
    imputed, pairwise = (eigenhouse.analyse(frame, missing=missing) for missing in ("impute", "pairwise"))
    pd.testing.assert_frame_equal(imputed["diagnostics"], pairwise["diagnostics"])
    for result in (imputed, pairwise):
        assert result["pca_retention"].set_index("rule")["components"]["parallel"] == expected_count


def test_imputation_tests_only_the_pairs_that_were_observed():
    values = make_matrix(200, 6)
    values[:100, 0] = values[100:, 1] = np.nan
    assert (
        eigenhouse.analyse(pd.DataFrame(values), missing="impute")["diagnostics"]["bartlett_dof"].item() == 14
    )


@pytest.mark.parametrize("is_active", [True, False])
def test_mahalanobis_limit_has_nominal_rate_in_a_small_table(is_active):
    rates = []
    for values in np.random.default_rng(0).normal(size=(SAMPLE_COUNT, 54, 10)):
        pca = fit_matrix(values[:27])
        d2 = compute_mahalanobis_d2(pca, values[:27] if is_active else values[27:])
        rates.append(np.mean(d2 > compute_mahalanobis_threshold(pca, 0.05, is_active=is_active)))
    assert np.mean(rates) == pytest.approx(0.05, abs=0.01)


def test_row_of_a_small_table_can_be_an_outlier():
    values = make_matrix(27, 11)
    values[4, 0] += 1000
    observations = eigenhouse.analyse(pd.DataFrame(values))["analysis_observations"]
    assert np.flatnonzero(observations["is_outlier"]).tolist() == [4]


def test_incomplete_row_is_measured_on_its_observed_variables():
    values = insert_missing(make_matrix(300, 6))
    pca = fit_matrix(values, scale=False, pairwise=True)
    expected = []
    for row in values - pca.center:
        observed = np.flatnonzero(~np.isnan(row))
        expected.append(
            row[observed] @ np.linalg.solve(pca.moments.covariance[np.ix_(observed, observed)], row[observed])
        )
    assert_close(compute_mahalanobis_d2(pca, values), expected, 1e-6)


@pytest.mark.parametrize("shape", [(1500, 350), (351, 800)])
def test_bidiagonal_spectra_match_correlations_of_noise(shape):
    samples = np.random.default_rng(0).normal(size=(6, *shape))
    expected = np.mean([np.linalg.eigvalsh(np.corrcoef(values.T))[::-1][:280] for values in samples], axis=0)
    np.testing.assert_allclose(draw_white_spectra(*shape, 1, 20).mean(axis=0)[:280], expected, rtol=0.02)
