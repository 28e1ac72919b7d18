import numpy as np
import pytest
from sklearn import decomposition
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import eigenhouse
from eigenhouse.estimators import PCA, FactorAnalysis, KMeans
from tests.support import make_factor_table


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [PCA(), FactorAnalysis(), KMeans()], ids=repr)
def test_estimator_passes_scikit_learn_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 40
    assert {
        result["check_name"]: result["exception"] for result in results if result["status"] == "failed"
    } == {}


def test_estimators_equal_analyse():
    frame = make_factor_table()
    result = eigenhouse.analyse(frame, factors=2, clusters=3)
    np.testing.assert_allclose(PCA().fit_transform(frame), result.scores)
    np.testing.assert_allclose(FactorAnalysis(2).fit_transform(frame), result.factor_scores)
    np.testing.assert_array_equal(KMeans(3).fit_predict(frame) + 1, result.clusters)


def test_unscaled_pca_equals_scikit_learn():
    frame = make_factor_table()
    actual, expected = PCA(3, scale=False).fit(frame), decomposition.PCA(3).fit(frame)
    np.testing.assert_allclose(actual.explained_variance_ratio_, expected.explained_variance_ratio_)
    np.testing.assert_allclose(
        actual.inverse_transform(actual.transform(frame)),
        expected.inverse_transform(expected.transform(frame)),
    )


def test_factor_of_two_features_reproduces_their_correlation():
    frame = make_factor_table()[["a", "b"]] * [1, -1]
    model = FactorAnalysis().fit(frame)
    assert model.components_.prod() == pytest.approx(frame.a.corr(frame.b))
    np.testing.assert_allclose(frame.corr() @ model.score_weights_, model.components_.T)


def test_pipeline_with_named_output():
    frame = make_factor_table()
    target = frame.sum(axis=1)
    pipeline = make_pipeline(PCA(2), LinearRegression()).set_output(transform="pandas").fit(frame, target)
    assert pipeline.score(frame, target) > 0.99
    assert pipeline[-1].feature_names_in_.tolist() == ["pca0", "pca1"]
