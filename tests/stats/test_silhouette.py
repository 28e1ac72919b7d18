import numpy as np
import pytest
from scipy.spatial.distance import cdist

from eigenhouse.errors import FitError
from eigenhouse.tasks.stats.cluster.silhouette import compute_silhouettes
from tests.stats.inputs import assert_close, make_matrix, make_permutation


def compute_reference_silhouette(values, labels):
    totals = cdist(values, values) @ np.eye(labels.max() + 1)[labels]
    sizes, widths = np.bincount(labels), []
    for total, label in zip(totals, labels, strict=True):
        a, b = total[label] / max(sizes[label] - 1, 1), np.delete(total / sizes, label).min()
        widths.append((b - a) / max(a, b) if sizes[label] > 1 else 0)
    return np.mean(widths)


def label_by_quantile(values, *quantiles):
    return np.searchsorted(np.quantile(values[:, 0], quantiles), values[:, 0])


@pytest.mark.parametrize("row_count", [7, 1300])
def test_multiple_labelings_with_singleton_match_definition(row_count):
    values = make_matrix(row_count, 3) + 1e6
    labelings = [label_by_quantile(values, 0.5), label_by_quantile(values, 0, 0.4, 0.7)]
    for silhouette, labels in zip(compute_silhouettes(values, labelings), labelings, strict=True):
        assert silhouette.row_count == row_count
        assert silhouette.standard_error == 0
        assert_close(silhouette.mean, compute_reference_silhouette(values, labels))


def test_sample_is_order_invariant_with_calibrated_standard_error():
    values = make_matrix(5100, 3)
    labels, order = label_by_quantile(values, 0.3, 0.8), make_permutation(5100)
    exact_mean = compute_silhouettes(values, [labels], max_exact_rows=5100)[0].mean
    samples = [compute_silhouettes(values, [labels], seed=seed)[0] for seed in range(1, 9)]
    assert samples[0].row_count == 2000
    assert_close(compute_silhouettes(values[order], [labels[order]])[0].mean, samples[0].mean)
    assert 0.4 < np.sqrt(np.mean([((s.mean - exact_mean) / s.standard_error) ** 2 for s in samples])) < 2


def test_single_cluster_raises():
    with pytest.raises(FitError, match="at least 2"):
        compute_silhouettes(make_matrix(5, 2), [np.zeros(5, dtype=int)])


@pytest.mark.parametrize("tail_degrees", [2, 30])
def test_reference_sample_changes_mean_by_under_0_001(tail_degrees, monkeypatch):
    values = np.random.default_rng(0).standard_t(tail_degrees, (30_000, 4))
    labelings = [label_by_quantile(values, 0.5), label_by_quantile(values, 0, 0.001, 0.4, 0.7)]
    actual = [silhouette.mean for silhouette in compute_silhouettes(values, labelings)]
    monkeypatch.setattr("eigenhouse.tasks.stats.cluster.silhouette.MAX_REFERENCE_ROWS", len(values))
    expected = [silhouette.mean for silhouette in compute_silhouettes(values, labelings)]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=0.001)


def test_weighted_mean_matches_definition():
    values, weights = make_matrix(50, 3), np.random.default_rng(0).uniform(0.1, 3, 50)
    labels, distances = label_by_quantile(values, 0.4), cdist(values, values)
    is_same = labels[:, None] == labels
    a, b = ((distances * mask) @ weights / (mask @ weights) for mask in (is_same & (distances > 0), ~is_same))
    [silhouette] = compute_silhouettes(values, [labels], row_weights=weights)
    assert_close(silhouette.mean, np.average((b - a) / np.maximum(a, b), weights=weights))
