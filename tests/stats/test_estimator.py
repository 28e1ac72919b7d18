import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.stats import multivariate_normal, norm, spearmanr
from sklearn.covariance import LedoitWolf

from eigenhouse.errors import FitError, TooFewRowsError
from eigenhouse.tasks.stats.estimator import Estimator, estimate_moments, estimate_window_covariances
from tests.stats.inputs import assert_close, insert_missing, make_column_names, make_permutation, standardize
from tests.stats.survey_data import (
    RETURN_SHAPES,
    load_peer_results,
    make_returns,
    make_survey,
    read_r_dataset,
)

ITEMS = make_survey().iloc[:, :8].to_numpy()
WEIGHTS = make_survey()["weight"].to_numpy()
RETURNS = make_returns(*RETURN_SHAPES[0])


def estimate(values, row_weights=None, **options):
    return estimate_moments(values, make_column_names(values), Estimator(**options), row_weights)


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("polychoric", ITEMS),
        ("polychoric_gaps", insert_missing(ITEMS)),
        ("tetrachoric", 1.0 * (ITEMS[:40] > 3)),
    ],
)
def test_polychoric_matches_psych(key, values):
    assert_allclose(
        estimate(values, correlation="polychoric").correlation, load_peer_results("r")[key], atol=1e-3
    )


def test_polychoric_matches_psych_on_bfi():
    actual = estimate(read_r_dataset("psych::bfi[1:25]").to_numpy(float), correlation="polychoric")
    assert_allclose(actual.correlation, load_peer_results("r")["polychoric_bfi"], atol=1e-4)


@pytest.mark.parametrize("rho", [-0.97, 0.0, 0.4, 0.95])
def test_polychoric_maximizes_likelihood_with_unequal_levels(rho):
    latent = np.random.default_rng(3).multivariate_normal([0, 0], [[1, rho], [rho, 1]], 600)
    values = np.c_[
        latent[:, 0] > np.median(latent[:, 0]), np.digitize(latent[:, 1], [-0.3, 0.2, 1.5]) ** 2
    ].astype(float)
    table = pd.crosstab(values[:, 0], values[:, 1]).to_numpy()
    h, k = (np.r_[-9, norm.ppf(table.sum(axis).cumsum()[:-1] / 600), 9] for axis in (1, 0))

    def compute_deviance(candidate):
        corners = multivariate_normal(cov=[[1, candidate], [candidate, 1]]).cdf(
            np.dstack(np.meshgrid(h, k, indexing="ij"))
        )
        return -(table * np.log(np.diff(np.diff(corners, axis=0)).clip(1e-300))).sum()

    expected = minimize_scalar(compute_deviance, bounds=(-0.999, 0.999)).x
    assert estimate(values, correlation="polychoric").correlation[0, 1] == pytest.approx(expected, abs=1e-4)


def test_polychoric_of_identical_reversed_and_unrelated_items():
    first, second = np.repeat([1.0, 2, 3], 30), np.tile([1.0, 2, 3], 30)
    correlation = estimate(np.c_[first, first, -first, second], correlation="polychoric").correlation
    assert_allclose(correlation[0], [1, 1, -1, 0], atol=1e-3)


def test_polychoric_refuses_continuous_column():
    with pytest.raises(FitError, match="at most 12 levels, but 'x0' has 250"):
        estimate(RETURNS, correlation="polychoric")


def test_spearman_matches_scipy_and_r():
    assert_close(estimate(ITEMS, correlation="spearman").correlation, spearmanr(ITEMS).statistic)
    actual = estimate(insert_missing(ITEMS), correlation="spearman").correlation
    assert_close(actual, load_peer_results("r")["spearman_gaps"])


def test_weighted_moments_match_cov_wt():
    moments, expected = estimate(ITEMS, WEIGHTS), load_peer_results("r")
    assert_close(moments.mean, expected["weighted_mean"])
    assert_close(moments.covariance, expected["weighted_covariance"])
    assert moments.sample_size == round(WEIGHTS.sum() ** 2 / (WEIGHTS**2).sum())


@pytest.mark.parametrize("correlation", ["pearson", "spearman", "polychoric"])
@pytest.mark.parametrize("values", [ITEMS, insert_missing(ITEMS)], ids=["complete", "gaps"])
def test_integer_weights_correlate_as_repeated_rows_in_any_order(correlation, values):
    counts, order = np.random.default_rng(0).integers(1, 5, len(values)), make_permutation(len(values))
    expected = estimate(np.repeat(values, counts, axis=0), correlation=correlation)
    actual = estimate(values[order], 1e6 * counts[order], correlation=correlation)
    assert_close(actual.correlation, expected.correlation, 1e-6)
    assert_close(actual.mean, expected.mean)


def test_equal_weights_are_no_weights():
    assert estimate(ITEMS, np.full(len(ITEMS), 2.5)).is_sample


def test_weights_that_leave_one_row_are_refused():
    with pytest.raises(TooFewRowsError, match=r"effective size of 1\.0"):
        estimate(RETURNS, covariance="ewma", half_life=0.1)


def test_ewma_matches_pandas_and_skfolio():
    moments = estimate(RETURNS, covariance="ewma")
    assert_close(moments.covariance, pd.DataFrame(RETURNS).ewm(halflife=40).cov().loc[len(RETURNS) - 1])
    shares = moments.row_weights / len(RETURNS)
    assert_close(moments.covariance * (1 - shares @ shares), load_peer_results("skfolio")["ewma_centered"])


@pytest.mark.parametrize("shape", RETURN_SHAPES)
def test_ledoit_wolf_matches_scikit_learn(shape):
    values, row_count = make_returns(*shape), shape[0]
    expected, actual = LedoitWolf().fit(values), estimate(values, covariance="ledoit-wolf", scale=False)
    assert_close(actual.shrinkage, expected.shrinkage_)
    assert_close(actual.covariance * (row_count - 1) / row_count, expected.covariance_)
    expected, actual = LedoitWolf().fit(standardize(values)), estimate(values, covariance="ledoit-wolf")
    assert_close(actual.correlation * (row_count - 1) / row_count, expected.covariance_)


def test_weighted_ledoit_wolf_ignores_rows_of_negligible_weight():
    weights = np.where(np.arange(len(RETURNS)) < 100, 1, 1e-14)
    expected = estimate(RETURNS[:100], covariance="ledoit-wolf").covariance
    assert_close(estimate(RETURNS, weights, covariance="ledoit-wolf").covariance, expected)


@pytest.mark.parametrize("index", range(len(RETURN_SHAPES)))
def test_denoising_matches_skfolio(index):
    actual = estimate(make_returns(*RETURN_SHAPES[index]), covariance="denoised")
    assert_close(actual.covariance[0], load_peer_results("skfolio")["denoised_first_rows"][index])


@pytest.mark.parametrize("row_weights", [None, WEIGHTS[: len(RETURNS)]], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(
    "options",
    [
        {"covariance": "ewma"},
        {"covariance": "ledoit-wolf"},
        {"covariance": "denoised"},
        {"correlation": "spearman"},
    ],
)
def test_window_covariance_equals_moments_and_allows_constant_column(options, row_weights):
    starts, ends = np.array([0, 1, 2, 2]), len(RETURNS) - np.array([3, 2, 1, 0])
    values = np.c_[RETURNS, np.full(len(RETURNS), 0.1)]
    means, covariances = estimate_window_covariances(values, Estimator(**options), row_weights, starts, ends)
    for rows, mean, covariance in zip(map(slice, starts, ends, strict=True), means, covariances, strict=True):
        expected = estimate(RETURNS[rows], None if row_weights is None else row_weights[rows], **options)
        assert_close(mean, [*expected.mean, 0.1])
        assert_close(covariance, np.pad(expected.covariance, (0, 1)))
        assert not expected.supports_chi_square
