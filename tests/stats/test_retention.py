import numpy as np
import pytest

from eigenhouse.tasks.stats.pca.retention import (
    evaluate_retention_rules,
    run_component_parallel_analysis,
    run_parallel_analysis,
)
from tests.r_reference import load_r_matrix
from tests.stats.inputs import assert_close, fit_matrix, make_matrix, standardize


def make_factor_matrix(row_count, column_count, factor_count, seed=0):
    generator = np.random.default_rng(seed)
    scores = generator.normal(size=(row_count, factor_count))
    return scores[:, np.arange(column_count) % factor_count] + generator.normal(
        size=(row_count, column_count)
    )


def count_retained(values, scale=True, share=0.8):
    return evaluate_retention_rules(fit_matrix(values, scale), cumulative_share=share, seed=1).counts


def test_rule_counts_on_mtcars():
    # Eigenvalues 6.61, 2.65, 0.63, 0.27, ...
    assert count_retained(load_r_matrix("mtcars")) == {
        "cumulative": 2,
        "elbow": 2,
        "kaiser": 2,
        "parallel": 2,
    }
    assert count_retained(load_r_matrix("mtcars"), share=0.9)["cumulative"] == 4
    assert count_retained(load_r_matrix("mtcars"), share=1)["cumulative"] == 11


@pytest.mark.parametrize("scale", [True, False])
def test_true_component_count_is_recovered_at_any_scale(scale):
    actual = count_retained(make_factor_matrix(500, 12, 3) * 1e-3, scale)
    assert actual["elbow"] == 3
    assert actual["kaiser"] == 3
    assert actual["parallel"] == 3


@pytest.mark.parametrize(("row_count", "column_count", "draw_count"), [(40, 400, 160), (700, 600, 6)])
def test_wide_input_uses_fewer_draws(row_count, column_count, draw_count):
    actual = run_component_parallel_analysis(fit_matrix(make_factor_matrix(row_count, column_count, 4)), 1)
    assert actual.count == 4
    assert actual.draw_count == draw_count
    assert len(actual.thresholds) == min(row_count - 1, column_count)


@pytest.mark.parametrize("kind", ["correlation", "covariance", "statistic"])
@pytest.mark.parametrize("row_count", [30, 5])
def test_five_percent_of_null_eigenvalues_exceed_thresholds(kind, row_count):
    column_count = 6
    values = make_matrix(row_count, column_count)
    noise = standardize(np.random.default_rng(3).normal(size=(row_count, 4000, column_count))).swapaxes(0, 1)
    null_matrices = noise.mT @ noise / (row_count - 1)
    if kind == "statistic":
        rank = min(row_count - 1, column_count)
        actual = run_parallel_analysis(
            fit_matrix(values).moments, lambda matrices: np.linalg.eigvalsh(matrices)[:, ::-1][:, :rank], 1
        )
    else:
        pca = fit_matrix(values, kind == "correlation")
        actual, sd = run_component_parallel_analysis(pca, 1), pca.moments.sd / pca.scale
        null_matrices *= np.outer(sd, sd)
    exceeds_threshold = (
        np.linalg.eigvalsh(null_matrices)[:, ::-1][:, : len(actual.thresholds)] > actual.thresholds
    )
    np.testing.assert_allclose(exceeds_threshold.mean(axis=0), 0.05, atol=0.025)


def test_unequal_variances_alone_retain_no_component():
    values = np.random.default_rng(0).normal(size=(300, 5)) * [100, 10, 3, 1, 1]
    assert count_retained(values, scale=False)["parallel"] == 0


def test_rule_counts_for_single_variable():
    assert count_retained(make_matrix(20, 1)) == {"cumulative": 1, "elbow": 1, "kaiser": 0, "parallel": 0}


def test_thresholds_depend_on_seed_but_not_on_order():
    values = make_matrix(50, 5)
    first, reordered, reseeded = (
        run_component_parallel_analysis(fit_matrix(matrix, scale=False), seed).thresholds
        for matrix, seed in ((values, 1), (values[::-1, ::-1], 1), (values, 2))
    )
    assert_close(reordered, first)
    assert (reseeded != first).all()
