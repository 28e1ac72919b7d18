import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import hadamard

from eigenhouse.tasks.stats.chunks import MIN_PARALLEL_PASS_CELLS
from tests.r_reference import DATASET_NAMES, compute_matching_signs, load_r_matrix, load_r_results
from tests.stats.inputs import (
    assert_close,
    fit_matrix,
    make_matrix,
    make_permutation,
    matrices,
    reconstruct_rows,
)

parametrize_matrix_kind = pytest.mark.parametrize("kind", ["cov", "cor"])
parametrize_dataset = pytest.mark.parametrize("name", DATASET_NAMES)


@parametrize_matrix_kind
@parametrize_dataset
def test_fit_matches_prcomp(name, kind):
    values, expected = load_r_matrix(name), load_r_results(name)["prcomp"][kind]
    pca = fit_matrix(values, kind == "cor")
    pca = pca.apply_signs(compute_matching_signs(pca.weights, expected["rotation"]))
    assert_close(np.sqrt(pca.eigenvalues), expected["sdev"])
    assert_close(pca.shares, expected["proportion"])
    assert_close(pca.center + pca.moments.sd, expected["center"] + pca.moments.sd)  # some means are about 0
    assert_close(pca.scale, expected["scale"] or 1)
    assert_close(pca.weights, expected["rotation"])
    assert_close(pca.compute_scores(values[:10]), expected["scores"])


@parametrize_dataset
def test_eigenvalues_match_princomp(name):
    pca = fit_matrix(load_r_matrix(name), scale=False)
    assert_close(
        np.sqrt(pca.eigenvalues * (pca.row_count - 1) / pca.row_count), load_r_results(name)["princomp_sdev"]
    )


@parametrize_matrix_kind
@parametrize_dataset
def test_statistics_match_factominer(name, kind):
    values, expected = load_r_matrix(name), load_r_results(name)["factominer"][kind]
    pca = fit_matrix(values, kind == "cor")
    component_count, stored_row_count = len(expected["var"]["cor"][0]), len(expected["ind"]["dist"])
    pca = pca.apply_signs(compute_matching_signs(pca.weights[:, :component_count], expected["var"]["coord"]))
    divisor_correction = np.sqrt((pca.row_count - 1) / pca.row_count)  # FactoMineR divides by n
    variable_factor, row_factor = (1, 1 / divisor_correction) if kind == "cor" else (divisor_correction, 1)
    assert_close(
        np.c_[pca.eigenvalues * variable_factor**2, 100 * pca.shares, 100 * pca.shares.cumsum()],
        expected["eig"],
    )
    assert_close(pca.scale / row_factor, expected["scale"])
    assert_close(pca.variable_coordinates[:, :component_count] * variable_factor, expected["var"]["coord"])
    assert_close(pca.variable_correlations[:, :component_count], expected["var"]["cor"])
    assert_close(pca.variable_cos2[:, :component_count], expected["var"]["cos2"])
    assert_close(pca.variable_contributions_pct[:, :component_count], expected["var"]["contrib"])
    scores, distances = pca.compute_scores(values, component_count), pca.compute_distances(values)
    assert_close(scores[:stored_row_count] * row_factor, expected["ind"]["coord"])
    assert_close(distances[:stored_row_count] * row_factor, expected["ind"]["dist"])
    assert_close(pca.compute_observation_cos2(scores, distances)[:stored_row_count], expected["ind"]["cos2"])
    assert_close(
        100 * scores[:stored_row_count] ** 2 / pca.compute_sums_of_squares(scores), expected["ind"]["contrib"]
    )


@given(matrices, st.booleans())
def test_algebraic_identities_hold(values, scale):
    pca = fit_matrix(values, scale)
    scores = pca.compute_scores(values)
    assert len(pca.eigenvalues) == min(len(values) - 1, values.shape[1])
    assert_close(pca.shares.sum(), 1)
    assert_close(pca.variable_contributions_pct.sum(axis=0), 100)
    assert_close(pca.compute_sums_of_squares(scores) / (len(values) - 1) / pca.total_variance, pca.shares)
    assert_close(pca.variable_cos2.sum(axis=1), 1)
    assert_close(pca.compute_observation_cos2(scores, pca.compute_distances(values)).sum(axis=1), 1)
    assert_close(reconstruct_rows(pca, scores), values)
    assert_close(pca.compute_scores(values[2:3].copy()), scores[2:3])
    residuals = (values - reconstruct_rows(pca, scores[:, :1])) / pca.scale
    assert_close(residuals.var(axis=0).sum() / (values / pca.scale).var(axis=0).sum(), 1 - pca.shares[0])


@given(matrices, st.booleans(), st.booleans())
def test_fit_is_invariant_to_row_order(values, scale, has_duplicates):
    values = np.vstack([values, values[:3]]) if has_duplicates else values
    pca, permuted_pca = fit_matrix(values, scale), fit_matrix(values[make_permutation(len(values))], scale)
    assert_close(permuted_pca.eigenvalues, pca.eigenvalues)
    assert_close(permuted_pca.weights, pca.weights)
    assert_close(pca.weights.T @ pca.weights, np.eye(len(pca.eigenvalues)))


@pytest.mark.parametrize("seed", range(5))
def test_first_of_equal_magnitude_weights_is_positive(seed):
    assert (fit_matrix(make_matrix(30, 2, seed)).weights[0] > 0).all()


@pytest.mark.parametrize("scale", [True, False])
def test_equal_uncorrelated_variances_give_identity_weights(scale):
    noise = make_matrix(200, 6)
    values = np.linalg.qr(noise - noise.mean(axis=0))[0] * 0.013 + 0.002
    assert_close(fit_matrix(values, scale).weights, np.eye(6))


def test_tied_eigenvectors_are_invariant_to_row_order():
    design = hadamard(16)[:, 1:6] * 0.1
    values = design[:, :4] + design[:, 4:]
    weights = fit_matrix(values).weights
    assert_close(weights[:, 0], 0.5)
    for seed in range(5):
        assert_close(fit_matrix(values[make_permutation(16, seed)]).weights, weights)


@pytest.mark.parametrize("shape", [(60, 5), (320_000, 5), (6, 40)])
def test_small_eigenvalues_of_ill_conditioned_input_are_accurate(shape):
    noise, sd = make_matrix(shape[0], 5), np.logspace(0, -6, 5)
    scores = np.linalg.qr(noise - noise.mean(axis=0))[0] * sd * np.sqrt(shape[0] - 1)
    pca = fit_matrix(scores @ np.linalg.qr(make_matrix(shape[1], 5))[0].T, scale=False)
    np.testing.assert_allclose(np.sqrt(pca.eigenvalues), sd, rtol=1e-9)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_dependent_column_gives_exactly_zero_eigenvalue(offset):
    values = make_matrix(500, 3) + offset
    values = np.c_[values, values[:, 0] + 0.3 * values[:, 1]]
    pca = fit_matrix(values)
    assert pca.rank == 3
    assert pca.eigenvalues[3] == 0
    assert pca.compute_sums_of_squares(pca.compute_scores(values))[3] == 0


def test_only_pairwise_fit_scores_incomplete_row():
    values = make_matrix(40, 3)
    incomplete = values.copy()
    incomplete[0, 1] = np.nan
    assert np.isnan(fit_matrix(values).compute_scores(incomplete)[0]).all()
    pca = fit_matrix(incomplete, pairwise=True)
    assert_close(
        pca.compute_scores(incomplete),
        pca.compute_scores(np.where(np.isnan(incomplete), pca.center, incomplete)),
    )


def test_pairwise_fit_of_complete_rows_scores_incomplete_row():
    pca = fit_matrix(make_matrix(40, 3), pairwise=True)
    assert_close(pca.compute_scores(np.array([[np.nan, *pca.center[1:]]])), np.zeros((1, 3)))


@pytest.mark.parametrize("offset", [0, 5, 300, 1e4, 1e9])
def test_scores_are_accurate_at_any_offset(offset):
    values = make_matrix(200, 6) + offset
    pca = fit_matrix(values)
    expected = (values - pca.center) / pca.scale @ pca.weights
    np.testing.assert_allclose(pca.compute_scores(values), expected, rtol=0, atol=1e-12)


def test_row_at_the_center_has_no_cos2():
    noise = make_matrix(30, 4)
    values = np.vstack([noise, -noise, np.zeros(4)]) + np.array([0.1, 7.3, -2.9, 11.7])
    pca = fit_matrix(values)
    cos2 = pca.compute_observation_cos2(pca.compute_scores(values), pca.compute_distances(values))
    assert np.isnan(cos2[-1]).all()
    assert_close(cos2[:-1].sum(axis=1), 1)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("offset", [2, 1e6])
def test_threads_score_every_row_in_the_memory_order_of_the_values(order, offset):
    values = np.asarray(make_matrix(MIN_PARALLEL_PASS_CELLS // 7 + 1, 7) + offset, order=order)
    pca = fit_matrix(values)
    scores = pca.compute_scores(values, 2)
    assert_close(
        scores, (values - values.mean(axis=0)) / values.std(axis=0, ddof=1) @ pca.weights[:, :2], 1e-6
    )
    assert scores.flags[f"{order}_CONTIGUOUS"]
