from dataclasses import astuple

import numpy as np
import pytest

from eigenhouse.errors import FitError, TooFewRowsError
from eigenhouse.tasks.stats.outliers import compute_mahalanobis_d2
from eigenhouse.tasks.stats.pca.rolling import fit_rolling_pca
from tests.stats.inputs import (
    assert_close,
    fit_matrix,
    load_real_yields,
    make_matrix,
    make_windows,
    reconstruct_rows,
)

parametrize_scale = pytest.mark.parametrize("scale", [True, False])


def assert_equals_separate_fits(
    values, starts, ends, scale, component_count=3, checked_windows=slice(None, None, 7)
):
    rolling = fit_rolling_pca(values, starts, ends, component_count, scale=scale)
    for index in np.arange(len(starts))[checked_windows]:
        window = values[starts[index] : ends[index]]
        window = window - window[-1]  # exact for close values, so an offset loses no precision
        pca = fit_matrix(window, scale)
        scores = pca.compute_scores(window, component_count)
        residuals = window - reconstruct_rows(pca, scores)
        assert_close(rolling.eigenvalues[index, : len(pca.eigenvalues)], pca.eigenvalues)
        assert_close(rolling.weights[index], pca.weights[:, :component_count])
        assert_close(rolling.scores[index], scores[-1])
        assert_close(rolling.residuals[index], residuals[-1])
        assert_close(rolling.z_scores[index], residuals[-1] / residuals.std(axis=0, ddof=1))
        assert_close(rolling.absorption_ratio[index], pca.shares[: round(values.shape[1] / 5)].sum())
        if len(window) - 1 > values.shape[1]:
            assert_close(
                rolling.turbulence[index], compute_mahalanobis_d2(fit_matrix(window[:-1]), window[-1:])[0]
            )
        else:
            assert np.isnan(rolling.turbulence[index])


@parametrize_scale
@pytest.mark.parametrize(
    "values",
    [
        make_matrix(200, 6),
        make_matrix(200, 6).cumsum(axis=0),
        make_matrix(200, 6) + 1e9,
        make_matrix(200, 50),
    ],
    ids=["returns", "levels", "offset", "wide"],
)
def test_windows_equal_separate_fits(values, scale):
    assert_equals_separate_fits(values, *make_windows(200, 40), scale)


@parametrize_scale
def test_expanding_and_disjoint_windows_equal_separate_fits(scale):
    values = make_matrix(400, 30)
    assert_equals_separate_fits(
        values, np.zeros(361, dtype=int), np.arange(40, 401), scale, checked_windows=slice(0, None, 36)
    )
    starts = np.array([0, 1, 39, 40, 200, 200, 360])
    assert_equals_separate_fits(values, starts, starts + 40, scale, checked_windows=slice(None))


@parametrize_scale
def test_outlier_does_not_affect_other_windows(scale):
    values = make_matrix(150, 5)
    values[60] *= 1e12
    assert_equals_separate_fits(
        values, *make_windows(150, 30), scale, checked_windows=np.r_[28:31, 61:64, 90, 120]
    )


def test_turbulence_of_outlier_row_is_accurate():
    values = make_matrix(60, 5)
    values[59] *= 1e8
    rolling = fit_rolling_pca(values, *make_windows(60, 30), 2, scale=False)
    assert_close(rolling.turbulence[-1], compute_mahalanobis_d2(fit_matrix(values[30:59]), values[59:])[0])


@parametrize_scale
def test_temporarily_constant_variable_has_zero_weight(scale):
    values = make_matrix(120, 5)
    values[20:80, 2] = 0.1
    rolling, reduced = (
        fit_rolling_pca(matrix, *make_windows(120, 30), 2, scale=scale)
        for matrix in (values, np.delete(values, 2, 1))
    )
    constant_windows = slice(20, 51)
    assert all(np.isfinite(field).all() for field in astuple(rolling))
    assert_close(
        rolling.weights[constant_windows], np.insert(reduced.weights[constant_windows], 2, 0, axis=1)
    )
    assert_close(
        rolling.z_scores[constant_windows], np.insert(reduced.z_scores[constant_windows], 2, 0, axis=1)
    )
    assert_close(rolling.turbulence[20:52], reduced.turbulence[20:52])


@parametrize_scale
def test_constant_input_gives_zero_eigenvalues(scale):
    rolling = fit_rolling_pca(np.full((12, 3), 0.3), *make_windows(12, 10), 2, scale=scale)
    assert not np.any([rolling.eigenvalues, rolling.residuals, rolling.z_scores])
    assert np.isnan(rolling.absorption_ratio).all()


def test_retaining_all_components_gives_zero_residuals():
    rolling = fit_rolling_pca(make_matrix(30, 2), *make_windows(30, 10), 3, scale=True)
    assert rolling.weights.shape == (21, 2, 2)
    assert not np.any([rolling.residuals, rolling.z_scores])


def test_window_is_independent_of_other_windows_and_later_rows():
    values = make_matrix(300, 5)
    all_windows = fit_rolling_pca(values, *make_windows(300, 50), 3, scale=False)
    single_window = fit_rolling_pca(values[:170], [120], [170], 3, scale=False)
    for actual, expected in zip(astuple(single_window), astuple(all_windows), strict=True):
        assert_close(actual[0], expected[120])


@pytest.mark.parametrize("analysis_name", ["yield_changes", "yield_value", "yield_levels"])
def test_real_yield_windows_equal_separate_fits(analysis_name):
    values = load_real_yields(analysis_name)[0].to_numpy()
    assert_equals_separate_fits(
        values, *make_windows(len(values), 252), False, checked_windows=slice(None, None, 61)
    )


def test_no_windows_gives_empty_result():
    assert fit_rolling_pca(make_matrix(20, 3), [], [], 2, scale=True).weights.shape == (0, 3, 2)


def test_short_or_non_finite_window_raises():
    values = make_matrix(20, 3)
    with pytest.raises(TooFewRowsError, match="got 2"):
        fit_rolling_pca(values, [0], [2], 2, scale=True)
    values[4, 1] = np.nan
    with pytest.raises(FitError, match="missing or infinite"):
        fit_rolling_pca(values, [0], [10], 2, scale=True)


@parametrize_scale
@pytest.mark.parametrize("variable_count", [40, 58, 59, 60, 90])
@pytest.mark.parametrize("kind", ["returns", "levels", "outlier", "low rank", "mixed units"])
def test_wide_windows_equal_full_decomposition(kind, variable_count, scale, monkeypatch):
    generator = np.random.default_rng(variable_count)
    noise = generator.normal(size=(90, variable_count))
    common = generator.normal(size=(90, 3)) @ generator.normal(size=(3, variable_count))
    values = {
        "returns": common + noise,
        "levels": (common + noise).cumsum(axis=0) + 1e6,
        "outlier": (common + noise) * np.where(np.arange(90) == 70, 1e5, 1)[:, None],
        "low rank": common + 1e-6 * noise,
        "mixed units": (common + noise) * np.logspace(-2, 2, variable_count),
    }[kind]
    values[:65, 5] = values[0, 5]
    monkeypatch.setattr("eigenhouse.tasks.stats.pca.rolling.MIN_WIDE_VARIABLES", 1)
    actual = fit_rolling_pca(values, *make_windows(90, 60), 3, scale=scale)
    monkeypatch.setattr("eigenhouse.tasks.stats.pca.rolling.MIN_WIDE_VARIABLES", 1000)
    expected = fit_rolling_pca(values, *make_windows(90, 60), 3, scale=scale)
    np.testing.assert_allclose(actual.shares, expected.shares, rtol=0, atol=1e-12)
    np.testing.assert_allclose(actual.turbulence, expected.turbulence, rtol=1e-7)
    for name in ("weights", "scores", "residuals", "z_scores", "divisors"):
        assert_close(getattr(actual, name), getattr(expected, name), 1e-7)
