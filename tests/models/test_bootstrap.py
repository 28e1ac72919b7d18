import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import eigenhouse
from eigenhouse.errors import FitError
from eigenhouse.tasks.stats.factors.exploratory import fit_factors
from eigenhouse.tasks.stats.factors.replicates import refit_factors
from eigenhouse.tasks.stats.intervals import align_replicates
from eigenhouse.tasks.stats.resampling import create_resampler
from eigenhouse.tasks.stats.rotation.methods import ROTATION_METHODS, rotate_loadings, rotate_replicates
from tests.stats.synthetic_scales import (
    PATTERN,
    build_population_correlation,
    generate_items,
    get_matrix,
    load_psych_results,
)


def get_intervals(result, model, *columns):
    table = result["loading_intervals"].query(f"model == '{model}'")
    return [get_matrix(table, column, columns="component") for column in columns]


def flag_covered(result, model, true_loadings):
    estimate, lower, upper = get_intervals(result, model, "estimate", "lower", "upper")
    [expected] = align_replicates(true_loadings[None], estimate)
    return (lower <= expected) & (expected <= upper)


def add_dates(frame):
    return frame.set_index(pd.date_range("2020-01-01", periods=len(frame), name="date"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "rotation", "factor_correlation"), [("ml", "varimax", 0), ("minres", "oblimin", 0.3)]
)
def test_intervals_cover_true_loadings(method, rotation, factor_correlation):
    correlation = build_population_correlation(factor_correlation + (1 - factor_correlation) * np.eye(3))
    options = {"factors": 3, "factor_method": method, "rotation": rotation, "bootstrap": 100}
    is_covered = [
        flag_covered(
            eigenhouse.analyse(generate_items(400, seed, 0, correlation), seed=seed, **options), "fa", PATTERN
        )
        for seed in range(25)
    ]
    assert 0.92 <= np.mean(is_covered) <= 0.98


@pytest.mark.slow
@pytest.mark.parametrize("autocorrelation", [0, 0.6])
def test_intervals_cover_true_weights_and_eigenvalues(autocorrelation):
    eigenvalues = np.array([16, 8, 4, 2, 1, 0.5])
    weights = np.linalg.qr(np.random.default_rng(0).standard_normal((6, 6))).Q
    covered_weights, covered_eigenvalues = [], []
    for seed in range(50):
        noise = np.random.default_rng(seed).standard_normal((1000, 6))
        scores = lfilter([np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], noise, axis=0)
        frame = pd.DataFrame(scores * np.sqrt(eigenvalues) @ weights.T).add_prefix("x")
        frame = add_dates(frame) if autocorrelation else frame
        result = eigenhouse.analyse(frame, scale=False, components=3, bootstrap=100, seed=seed)
        covered_weights.append(flag_covered(result, "pca", weights))
        intervals = result["eigenvalue_intervals"]
        covered_eigenvalues.append((intervals.lower <= eigenvalues) & (eigenvalues <= intervals.upper))
    assert 0.92 <= np.mean(covered_weights) <= 0.98
    assert 0.92 <= np.mean(covered_eigenvalues) <= 0.98


def test_intervals_agree_with_psych():
    result = eigenhouse.analyse(
        generate_items(), factors=3, factor_method="minres", rotation="oblimin", bootstrap=1000
    )
    lower, upper, std_errors = get_intervals(result, "fa", "lower", "upper", "std_error")
    expected = load_psych_results()["bootstrap"]
    assert_allclose(lower, expected["lower"], atol=0.02)
    assert_allclose(upper, expected["upper"], atol=0.02)
    assert_allclose(std_errors, expected["sd"], rtol=0.2)


def test_swaps_and_sign_flips_do_not_widen_intervals():
    # Equally strong factors swap, and loadings that sum to zero flip, under the canonical order.
    pattern = np.kron(np.eye(3), [[0.7], [-0.7], [0.7], [-0.7]])
    items = generate_items(correlation=pattern @ pattern.T + 0.51 * np.eye(12))
    lower, upper = get_intervals(eigenhouse.analyse(items, factors=3, bootstrap=200), "fa", "lower", "upper")
    assert (upper - lower).max() < 0.22


def test_alignment_is_one_to_one():
    reference = np.array([[1.0, 0.9], [0, 0.4], [0, 0]])
    [aligned] = align_replicates(-np.eye(3)[None, :, ::-1], reference)
    assert_allclose(aligned, np.eye(3)[:, :2])


@pytest.mark.parametrize("method", ["ml", "minres", "pa"])
@pytest.mark.parametrize("row_count", [60, 600])
def test_batched_refits_equal_separate_fits(method, row_count):
    items, names = generate_items(row_count).to_numpy(), list("abcdefghijkl")
    resampler, full_correlation = create_resampler(items, seed=1, is_ordered=False), np.corrcoef(items.T)
    correlations = np.array([np.corrcoef(items[resampler.draw_indices(index)].T) for index in range(4)])
    full_fit = fit_factors(full_correlation, row_count, 3, names, method=method)
    refits = refit_factors(correlations, full_correlation, full_fit.uniquenesses, 3, method)
    for correlation, loadings in zip(correlations, refits, strict=True):
        expected = fit_factors(correlation, row_count, 3, names, method=method).loadings
        assert_allclose(loadings @ loadings.T, expected @ expected.T, atol=1e-4)


@pytest.mark.parametrize("method", [name for name in ROTATION_METHODS if name != "simplimax"])
def test_batched_rotations_equal_separate_rotations(method):
    generator = np.random.default_rng(1)
    loadings = PATTERN + generator.normal(0, 0.1, PATTERN.shape)
    reference = rotate_loadings(loadings, method).loadings
    samples = (loadings + generator.normal(0, 0.003, (3, 12, 3))) @ np.linalg.qr(
        generator.normal(size=(3, 3, 3))
    ).Q
    expected = np.array([rotate_loadings(sample, method).loadings for sample in samples])
    actual = rotate_replicates(samples, reference, method)
    assert_allclose(align_replicates(actual, reference), align_replicates(expected, reference), atol=2e-3)


def test_intervals_are_invariant_to_row_order():
    items = generate_items(200).round()
    items = pd.concat([items, items.head(50)], ignore_index=True).assign(weight=np.arange(250) % 7 + 1)
    options = {"factors": 3, "weights": "weight", "bootstrap": 20}
    expected = eigenhouse.analyse(items, **options)["loading_intervals"]
    actual = eigenhouse.analyse(items.sample(frac=1, random_state=1), **options)["loading_intervals"]
    assert_allclose(actual[["lower", "upper"]], expected[["lower", "upper"]], atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"correlation": "polychoric"},
        {"correlation": "spearman"},
        {"covariance": "ewma", "half_life": 100},
        {"covariance": "ledoit-wolf"},
        {"covariance": "denoised"},
        {"missing": "pairwise"},
        {"missing": "impute"},
    ],
    ids=str,
)
def test_replicates_are_centred_on_the_estimator(options):
    items = add_dates(generate_items(1000, missing_share=0.2 * ("missing" in options)).round().clip(-1, 1))
    result = eigenhouse.analyse(items, factors=3, components=3, bootstrap=40, **options)
    estimate, lower, upper, std_errors = get_intervals(
        result, "fa", "estimate", "lower", "upper", "std_error"
    )
    assert np.mean(np.abs((lower + upper) / 2 - estimate) / std_errors) < 0.4


def test_dated_rows_are_resampled_in_blocks():
    noise = np.random.default_rng(1).standard_normal((1000, 3))
    resampler = create_resampler(noise, seed=1, is_ordered=True)
    assert resampler.block_length == 10
    assert (np.diff(resampler.draw_indices(0).reshape(-1, 10)) % 1000 == 1).all()
    volatility = np.repeat(np.tile([1, 4], 10), 50)[:, None]
    assert create_resampler(noise * volatility, seed=1, is_ordered=True).block_length > 25


def test_random_walks_get_a_note():
    levels = add_dates(generate_items(300).cumsum())
    assert "close to random walks" in eigenhouse.analyse(levels, bootstrap=5)["fits"].notes[0]
    assert eigenhouse.analyse(levels, transform="diff", bootstrap=5)["fits"].notes[0] is None


def test_failed_replicates_are_reported():
    result = eigenhouse.analyse(generate_items(14), factors=1, bootstrap=30)
    assert (
        "30 of 30 bootstrap replicates of the fa model failed, and it has no intervals"
        in result["fits"].notes[0]
    )
    assert result["bootstrap_models"].model.tolist() == ["pca"]
    rare_item = generate_items(50).assign(rare=[1, 1] + [0] * 48)
    result = eigenhouse.analyse(rare_item, bootstrap=100)
    assert 0 < result["bootstrap_models"].failed_replicates[0] < 30
    assert "'rare' is constant" in result["fits"].notes[0]


def test_wide_table_has_intervals_where_samples_have_variance():
    generator = np.random.default_rng(1)
    values = 3 * generator.normal(size=(30, 1)) + generator.normal(size=(30, 400))
    intervals = eigenhouse.analyse(pd.DataFrame(values).add_prefix("x"), bootstrap=20)["eigenvalue_intervals"]
    assert 300 < intervals.lower[0] < intervals.eigenvalue[0] < intervals.upper[0] <= 400
    assert np.isnan(intervals.lower.iloc[-1])


def test_invalid_replicate_counts_raise():
    with pytest.raises(FitError, match="`bootstrap` must be 0 or at least 2"):
        eigenhouse.analyse(generate_items(), bootstrap=1)
    with pytest.raises(FitError, match="`bootstrap` can be at most 59,523"):
        eigenhouse.analyse(generate_items(correlation=np.eye(40)), components=40, bootstrap=100_000)


def test_memory_does_not_grow_with_rows_times_replicates():
    items, peak_bytes = generate_items(20_000), []
    for replicate_count in (10, 10, 200):
        tracemalloc.start()
        eigenhouse.analyse(items, factors=3, bootstrap=replicate_count)
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peak_bytes[2] - peak_bytes[1] < 20_000 * 200  # under one byte per row and replicate
