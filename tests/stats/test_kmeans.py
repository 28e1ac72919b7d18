import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans

from eigenhouse.errors import FitError, TooFewRowsError
from eigenhouse.tasks.stats.cluster.kmeans import find_elbow_cluster_count, fit_kmeans, match_clusters
from eigenhouse.tasks.stats.cluster.shuffle import shuffle_rows
from eigenhouse.tasks.stats.cluster.silhouette import compute_silhouettes
from eigenhouse.tasks.stats.groups import compare_groups
from eigenhouse.tasks.stats.sampling import hash_rows
from tests.r_reference import BUNDLED_DATASET_NAMES, DATASET_NAMES, load_r_matrix, load_r_results
from tests.stats.inputs import (
    assert_close,
    load_real_tracks,
    make_matrix,
    make_permutation,
    matrices,
    standardize,
)


def make_blobs(sizes, spacing=12):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(0).normal(size=(len(labels), len(sizes)))
    return noise + spacing * np.eye(len(sizes))[labels], labels


@pytest.mark.parametrize("cluster_count", range(2, 7))
@pytest.mark.parametrize(
    "name",
    [n if n in BUNDLED_DATASET_NAMES else pytest.param(n, marks=pytest.mark.slow) for n in DATASET_NAMES],
)
def test_full_search_matches_best_of_400_r_starts(name, cluster_count, monkeypatch):
    monkeypatch.setattr("eigenhouse.tasks.stats.cluster.search.MIN_HALVING_ROWS", 5000)
    values, expected = standardize(load_r_matrix(name)), load_r_results(name)["kmeans"][str(cluster_count)]
    fit = fit_kmeans(values, cluster_count)
    assert_close(fit.total_ss, expected["totss"])
    assert fit.total_within_ss <= expected["tot_withinss"] * (1 + 1e-9)
    if expected["share_of_starts"] > 0.01:  # an optimum that R rarely reached may not be global
        fit = fit.assign_ids(match_clusters(np.array(expected["centers"]), fit.centers))
        assert_close(fit.centers, expected["centers"])
        assert_close(fit.within_ss, expected["withinss"])
        assert fit.sizes.tolist() == expected["size"]
        assert fit.labels[:10].tolist() == expected["labels"]
        assert_close(compute_silhouettes(values, [fit.labels])[0].mean, expected["mean_silhouette"])


@pytest.mark.parametrize("cluster_count", range(2, 7))
@pytest.mark.parametrize("name", ["sa_returns", "dowjones30"])
def test_halving_is_within_0_01_percent_of_400_r_starts(name, cluster_count):
    fit = fit_kmeans(standardize(load_r_matrix(name)), cluster_count)
    assert fit.total_within_ss <= load_r_results(name)["kmeans"][str(cluster_count)]["tot_withinss"] * 1.0001


@pytest.mark.parametrize("cluster_count", [3, 5, 8])
@pytest.mark.parametrize("row_count", [721, 2644])
def test_halving_is_within_0_1_percent_of_scikit_learn(row_count, cluster_count):
    values = standardize(make_matrix(row_count, 9))
    expected = KMeans(cluster_count, n_init=10, random_state=0).fit(values).inertia_
    assert fit_kmeans(values, cluster_count).total_within_ss <= expected * 1.001


@pytest.mark.slow
def test_early_stop_on_large_input_is_within_0_1_percent_of_convergence(monkeypatch):
    values, _ = make_blobs((22_000,) * 5, spacing=0.7)
    fit = fit_kmeans(values, 5)
    nearest = ((fit.centers**2).sum(axis=1) - 2 * values @ fit.centers.T).argmin(axis=1)
    assert np.mean(nearest != fit.labels) < 0.005
    monkeypatch.setattr("eigenhouse.tasks.stats.cluster.search.LARGE_INPUT_TOLERANCE", 0)
    assert fit.total_within_ss <= fit_kmeans(values, 5).total_within_ss * 1.001


@pytest.mark.parametrize(("stretch", "keeps_previous"), [(1.0001, True), (1.01, False)])
def test_previous_clusters_are_kept_unless_others_are_materially_better(stretch, keeps_previous):
    values = np.repeat([[-1, -1], [-1, 1], [1, -1], [1, 1]], 10, axis=0) * [stretch, 1]
    assert fit_kmeans(values, 2).centers[:, 1] == pytest.approx([0, 0])
    fit = fit_kmeans(values, 2, previous_centers=np.array([[0, -1.0], [0, 1]]))
    assert np.abs(fit.centers[:, 1]) == pytest.approx([float(keeps_previous)] * 2)


@given(matrices, st.integers(1, 4), st.booleans())
def test_algebraic_identities_hold(values, cluster_count, is_exhaustive):
    fit = fit_kmeans(values, cluster_count, is_exhaustive=is_exhaustive)
    distances = np.linalg.norm(values[:, None] - fit.centers, axis=2)
    assert (np.diff(fit.sizes) <= 0).all()
    assert fit.sizes.min() > 0
    assert (fit.labels == distances.argmin(axis=1)).all()
    np.testing.assert_allclose(fit.distances, distances.min(axis=1), rtol=0, atol=1e-9)
    assert_close(
        fit.total_within_ss + fit.sizes @ ((fit.centers - values.mean(axis=0)) ** 2).sum(axis=1), fit.total_ss
    )


@pytest.mark.parametrize(
    "values",
    [
        make_matrix(300, 4),
        make_matrix(2000, 4),
        make_matrix(20_000, 4),
        np.indices((4, 4)).reshape(2, -1).T * 1.0,
    ],
    ids=["small", "halving", "sampled", "symmetric"],
)
def test_labels_are_invariant_to_row_order(values):
    order = make_permutation(len(values))
    fit, permuted_fit = fit_kmeans(standardize(values), 5), fit_kmeans(standardize(values[order]), 5)
    np.testing.assert_array_equal(permuted_fit.labels, fit.labels[order])


@pytest.mark.parametrize(
    ("sizes", "spacing"),
    [
        ((9000, 6000, 3000), 12),
        ((30_000, 3), 400),
        ((50, 30, 20), 1e6),
        ((2000, 3, 2), 400),
        ((500, 300, 200), 1e6),
    ],
)
def test_separated_clusters_are_recovered_in_size_order(sizes, spacing):
    values, labels = make_blobs(sizes, spacing)
    np.testing.assert_array_equal(fit_kmeans(values + 1e7, len(sizes)).labels, labels)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("row_count", "cluster_count"), [(12_000, 8), (80_000, 3)])
def test_large_unclustered_input_reaches_hartigan_optimum(row_count, cluster_count, seed):
    values = np.random.default_rng(seed).standard_t(5, (row_count, 6))
    fit = fit_kmeans(values, cluster_count, seed=seed)
    squared_distances = ((values[:, None] - fit.centers) ** 2).sum(axis=2)
    own_cluster = np.arange(row_count), fit.labels
    leave_gains = (squared_distances * fit.sizes / (fit.sizes - 1))[own_cluster]
    join_costs = squared_distances * fit.sizes / (fit.sizes + 1)
    join_costs[own_cluster] = np.inf
    assert (leave_gains <= join_costs.min(axis=1) * (1 + 1e-5)).all()


def test_distant_outlier_does_not_affect_other_clusters():
    values, labels = make_blobs((60, 40, 20))
    fit = fit_kmeans(np.vstack([values, [1e7, 0, 0]]), 4)
    np.testing.assert_array_equal(fit.labels, [*labels, 3])


@pytest.mark.parametrize("duplicate_count", [2, 700, 7000])
def test_cluster_count_is_limited_by_distinct_rows(duplicate_count):
    values = np.repeat(make_matrix(4, 2), [duplicate_count, duplicate_count, 1, 1], axis=0)
    assert fit_kmeans(values, 4).sizes.tolist() == [duplicate_count, duplicate_count, 1, 1]
    with pytest.raises(TooFewRowsError, match="5 distinct rows, got 4"):
        fit_kmeans(values, 5)


def test_duplicate_rows_are_sampled_uniformly():
    values = np.random.default_rng(0).integers(5, size=(6000, 2)) * 1.0
    fit = fit_kmeans(values, 25)
    assert fit.total_within_ss < 1e-20
    np.testing.assert_array_equal(fit_kmeans(values[::-1], 6).labels, fit_kmeans(values, 6).labels[::-1])


@pytest.mark.parametrize("row_count", [100, 300, 3000])
def test_close_clusters_within_distant_groups_are_recovered(row_count):
    values, labels = make_blobs((row_count + 3, row_count + 2, row_count + 1, row_count), 20)
    values[:, 0] += 1e6 * (labels % 2)
    np.testing.assert_array_equal(fit_kmeans(values, 4).labels, labels)


@pytest.mark.parametrize("row_count", [900, 9000])
def test_starts_vary_when_a_row_is_all_zeros(row_count):
    values = np.vstack([[0], 200 + make_matrix(row_count, 1), [900], [2000]])
    assert fit_kmeans(values, 3, keys=hash_rows(values)).sizes.tolist() == [row_count + 1, 1, 1]


def test_distant_rows_with_low_weights_form_clusters():
    values = np.vstack([make_matrix(9000, 1), [1e5], [1e6], [1e7]])
    weights = np.append(np.ones(9000), [1e-3] * 3)
    assert fit_kmeans(values, 4, row_weights=weights).sizes.tolist() == [9000, 1, 1, 1]


def test_cluster_count_over_limit_raises():
    with pytest.raises(FitError, match="from 1 to 200, got 201"):
        fit_kmeans(make_matrix(300, 2), 201)


def test_nan_raises():
    with pytest.raises(FitError, match="missing or infinite"):
        fit_kmeans(np.array([[1.0], [np.nan], [2]]), 2)


@pytest.mark.parametrize(
    ("previous_centers", "centers", "expected_ids"),
    [
        ([0, 10, 20], [21, 1, 9], [2, 0, 1]),
        ([0, 10], [4, 3], [1, 0]),
        ([0, 10], [30, 11, 1], [2, 1, 0]),
        ([0, 10, 20], [19, 1], [1, 0]),
        ([0, 10, 20], [11, 19], [1, 0]),
    ],
)
def test_ids_match_previous_centers(previous_centers, centers, expected_ids):
    assert match_clusters(np.c_[previous_centers], np.c_[centers]).tolist() == expected_ids


def test_v_test_equals_scaled_indicator_correlation():
    values, labels = make_blobs((40, 30, 30, 20))
    expected = np.corrcoef(labels == 1, values.T)[0, 1:] * np.sqrt(119)
    assert_close(compare_groups(labels, values).v_tests[1], expected)


def test_elbow_finds_true_cluster_count():
    values, _ = make_blobs((40, 30, 30, 20))
    assert (
        find_elbow_cluster_count(
            {cluster_count: fit_kmeans(values, cluster_count) for cluster_count in range(2, 9)}
        )
        == 4
    )


def test_row_hashes_are_uniform_and_stable_when_rows_are_added():
    values = np.indices((100, 102)).reshape(2, -1).T * 1.0
    keys = hash_rows(values)
    assert len(set(keys)) == len(keys)
    assert np.histogram(keys, 10, (0, 1))[0].min() > 900
    samples = [row_keys.argsort()[:1000] for row_keys in (keys, hash_rows(values[:10_000]))]
    assert len(np.intersect1d(*samples)) > 960


def test_keys_that_differ_only_in_low_bits_are_sorted():
    keys = 0.5 + make_permutation(1000) * 2.0**-53
    order, sorted_keys = shuffle_rows(np.zeros((1000, 1)), 1, keys)
    np.testing.assert_array_equal(order, keys.argsort())
    np.testing.assert_array_equal(sorted_keys, np.sort(keys))


@pytest.mark.parametrize("row_count", [900, 9000])
def test_many_unbalanced_clusters_are_recovered(row_count):
    sizes = (row_count * 0.7 ** np.arange(12) * 0.3).astype(int)
    values, labels = make_blobs(sizes, spacing=14)
    np.testing.assert_array_equal(fit_kmeans(values, 12).labels, labels)


@pytest.mark.slow
def test_ids_are_stable_after_adding_two_percent_of_tracks():
    tracks = load_real_tracks()
    new_fit = fit_kmeans(standardize(tracks), 3, keys=hash_rows(tracks))
    for seed in range(10):
        previous_rows = make_permutation(len(tracks), seed)[: round(len(tracks) / 1.02)]
        previous_fit = fit_kmeans(
            standardize(tracks[previous_rows]), 3, keys=hash_rows(tracks[previous_rows])
        )
        labels = match_clusters(previous_fit.centers, new_fit.centers)[new_fit.labels]
        assert np.mean(labels[previous_rows] == previous_fit.labels) >= 0.95
