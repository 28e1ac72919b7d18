"""k-means through `analyse`: the test for structure, row weights and bootstrap stability."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.cluster import KMeans

import eigenhouse
from eigenhouse.tasks.stats.cluster.stability import compute_stability
from tests.r_reference import load_r_matrix
from tests.shared_data import ROOT
from tests.stats.inputs import standardize

pytestmark = pytest.mark.slow

NOISE_GENERATORS = {
    "normal": lambda generator, shape: generator.normal(size=shape),
    "uniform": lambda generator, shape: generator.random(shape),
    "correlated": lambda generator, shape: (
        generator.normal(size=shape) + generator.normal(0, 3, (shape[0], 1))
    ),
    "skewed": lambda generator, shape: generator.lognormal(size=shape),
    "ordinal": lambda generator, shape: generator.integers(3, size=shape) * 1.0,
}


def to_frame(values):
    return pd.DataFrame(values).add_prefix("x")


def load_fpc_results(name):
    return json.loads((ROOT / "tests" / "fixtures" / "fpc" / "results.json").read_text())[name]


def make_separated_clusters(row_count, cluster_count, variable_count):
    labels = np.arange(row_count) % cluster_count
    generator = np.random.default_rng(0)
    centers = generator.normal(0, 8, (cluster_count, variable_count))
    return generator.normal(size=(row_count, variable_count)) + centers[labels]


def select_cluster_count(values, **options):
    fit = eigenhouse.analyse(to_frame(values), clusters="auto", **options)["fits"].iloc[0]
    return fit.clusters, fit.clusters_rule


@pytest.mark.parametrize("shape", [(40, 3), (700, 2), (600, 8)])
@pytest.mark.parametrize("kind", NOISE_GENERATORS)
def test_noise_has_no_structure(kind, shape):
    values = NOISE_GENERATORS[kind](np.random.default_rng(0), shape)
    assert select_cluster_count(values, max_clusters=5) == (1, "no structure")


@pytest.mark.parametrize("missing", ["pairwise", "impute"])
@pytest.mark.parametrize("kind", ["uniform", "correlated"])
def test_noise_with_missing_values_has_no_structure(kind, missing):
    generator = np.random.default_rng(0)
    values = NOISE_GENERATORS[kind](generator, (800, 5))
    values[generator.random(values.shape) < 0.4] = np.nan
    result = eigenhouse.analyse(to_frame(values), clusters="auto", missing=missing)
    assert "There is no cluster structure" in result["fits"].notes.iloc[0]
    assert result["cluster_assignments"].cluster.unique().tolist() == [1]
    assert result["cluster_models"].query("is_chosen").clusters.tolist() == [1]


@pytest.mark.parametrize("cluster_on", ["variables", "scores"])
def test_iris_has_two_clusters(cluster_on):
    assert select_cluster_count(load_r_matrix("iris"), cluster_on=cluster_on) == (2, "silhouette")


@pytest.mark.parametrize("cluster_on", ["variables", "scores"])
def test_mtcars_has_structure(cluster_on):
    assert select_cluster_count(load_r_matrix("mtcars"), cluster_on=cluster_on)[1] == "silhouette"


@pytest.mark.parametrize(
    ("row_count", "cluster_count", "variable_count"), [(18, 3, 4), (30, 3, 60), (900, 6, 5)]
)
def test_separated_clusters_are_found(row_count, cluster_count, variable_count):
    values = make_separated_clusters(row_count, cluster_count, variable_count)
    assert select_cluster_count(values) == (cluster_count, "silhouette")


@pytest.mark.parametrize("row_count", [60, 900, 6000])
def test_weighted_clusters_match_scikit_learn_in_any_row_order(row_count):
    generator = np.random.default_rng(0)
    frame = to_frame(generator.normal(size=(row_count, 3)) * [3, 2, 1])
    weights = np.exp(frame.x0 / 3)
    weights /= weights.mean()
    result, reversed_result = (
        eigenhouse.analyse(rows, clusters=3, weights="weight", scale=False)
        for rows in (frame.assign(weight=weights), frame.assign(weight=weights)[::-1].reset_index(drop=True))
    )
    labels = result["cluster_assignments"].cluster.to_numpy()
    means = np.array([np.average(frame[labels == id], 0, weights[labels == id]) for id in (1, 2, 3)])
    within_ss = weights @ ((frame - means[labels - 1]) ** 2).sum(axis=1)
    assert_allclose(result["cluster_centers"].center, means.ravel())
    assert_allclose(result["clusters"].within_ss.sum(), within_ss)
    assert within_ss < 1.001 * KMeans(3, n_init=10, random_state=0).fit(frame, sample_weight=weights).inertia_
    assert reversed_result["cluster_assignments"].cluster.tolist() == labels[::-1].tolist()


def test_stability_equals_clusterboot_on_its_samples():
    expected = load_fpc_results("same_samples")
    values, samples = standardize(load_r_matrix("iris")), map(np.array, expected["samples"])
    assert_allclose(compute_stability(values, np.array(expected["labels"]), samples), expected["stability"])


def test_bootstrap_stability_is_close_to_clusterboot():
    expected = load_fpc_results("many_samples")
    result = eigenhouse.analyse(to_frame(load_r_matrix("iris")), clusters=3, bootstrap=40)
    stability = result["clusters"].set_index("cluster").stability[result["cluster_assignments"].cluster]
    assert_allclose(stability, np.take(expected["stability"], expected["labels"]), atol=0.04)


def test_stability_is_null_without_bootstrap():
    result = eigenhouse.analyse(to_frame(load_r_matrix("iris")), clusters=3)
    assert result["clusters"].stability.isna().all()
