"""The result tables match R's values and satisfy the algebraic identities of the methods."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import eigenhouse
from tests.r_reference import (
    DATASET_NAMES,
    compute_matching_signs,
    load_r_matrix,
    load_r_results,
    load_r_table,
)
from tests.support import (
    make_factor_table,
)


def pivot_to_matrix(frame, index, columns, values):
    return frame.pivot(index=index, columns=columns, values=values).loc[frame[index].unique()].to_numpy()


def read_r_frame(name):
    return pd.DataFrame(load_r_matrix(name), columns=load_r_results(name)["columns"])


def assert_close_up_to_signs(actual, expected, atol=1e-9):
    assert_allclose(actual * compute_matching_signs(actual, expected), expected, atol=atol)


@pytest.mark.parametrize("name", DATASET_NAMES)
@pytest.mark.parametrize("kind", ["cor", "cov"])
def test_pca_and_diagnostics_match_r(name, kind):
    r_results = load_r_results(name)
    result = eigenhouse.analyse(read_r_frame(name), scale=kind == "cor", components=2)
    prcomp, factominer = r_results["prcomp"][kind], r_results["factominer"][kind]
    assert_allclose(result["pca_components"].eigenvalue, np.square(prcomp["sdev"]), rtol=1e-9)
    assert_allclose(result["pca_components"].variance_share, prcomp["proportion"], atol=1e-9)
    assert_close_up_to_signs(
        pivot_to_matrix(result["pca_loadings"], "variable", "component", "weight"), prcomp["rotation"]
    )
    assert_close_up_to_signs(result.scores.to_numpy()[:10], np.array(prcomp["scores"])[:, :2])
    for table, index_column, r_key in (
        ("pca_loadings", "variable", "var"),
        ("pca_scores", "observation", "ind"),
    ):
        for column, key in (("cos2", "cos2"), ("contribution_pct", "contrib")):
            expected = np.array(factominer[r_key][key])[:, :2]
            assert_allclose(
                pivot_to_matrix(result[table], index_column, "component", column)[: len(expected), :2],
                expected,
                atol=1e-9,
            )
    diagnostics, [actual] = r_results["diagnostics"], result["diagnostics"].itertuples()
    assert_allclose(
        [actual.kmo, actual.bartlett_chi_square],
        [diagnostics["kmo"]["overall"], diagnostics["bartlett"]["statistic"]],
    )
    assert_allclose(
        result["analysis_observations"].mahalanobis_d2[:10], diagnostics["mahalanobis"]["d2"], rtol=1e-9
    )


def test_iris_categories_and_descriptions_match_r():
    result = eigenhouse.analyse(load_r_table("iris"), components=3)
    factominer = load_r_results("iris")["factominer"]["supplementary"]
    categories = result["pca_categories"]
    assert_close_up_to_signs(
        pivot_to_matrix(categories, "category", "component", "v_test"),
        np.array(factominer["quali_sup"]["v.test"])[:, :3],
    )
    assert_allclose(
        pivot_to_matrix(categories, "category", "component", "eta2")[0],
        factominer["quali_sup"]["eta2"][0][:3],
    )
    descriptions = (
        result["pca_descriptions"].query("component == 2 and kind == 'numeric'").set_index("variable")
    )
    expected = factominer["dimdesc"]["2"]["quanti"]
    assert sorted(descriptions.index) == sorted(expected["names"])
    assert_allclose(descriptions.p_value[expected["names"]], expected["p.value"], rtol=1e-7)


def test_decathlon_supplementary_rows_and_columns_match_r():
    table = load_r_table("decathlon2")
    result = eigenhouse.analyse(
        table,
        components=5,
        supplementary_rows=table.name[23:],
        supplementary_columns=["Rank", "Points", "Competition"],
    )
    factominer = load_r_results("decathlon2")["factominer"]["supplementary"]
    assert_close_up_to_signs(result.scores.to_numpy()[23:] * np.sqrt(23 / 22), factominer["ind_sup"]["coord"])
    actual = pivot_to_matrix(result["pca_supplementary_variables"], "variable", "component", "correlation")
    assert_close_up_to_signs(actual, factominer["quanti_sup"]["cor"])


def test_mtcars_factors_match_r():
    result = eigenhouse.analyse(
        load_r_table("mtcars"), factors="auto", factor_retention="chi-square", factor_scores="bartlett"
    )
    models, expected = result["fa_models"], load_r_results("mtcars")["factanal"]["3"]
    assert_allclose(models.p_value[:3], [1.496220e-17, 4.047510e-04, 0.2051923], rtol=1e-5)
    assert models.is_chosen.tolist() == [False, False, True, False]
    assert_allclose(
        result["fa_variables"].query("factors == 3").uniqueness, expected["tight"]["uniquenesses"], atol=1e-5
    )
    # R's varimax stops at a gain of 1e-5, so its rotated values are this far from convergence.
    loadings = pivot_to_matrix(result["fa_loadings"].query("factors == 3"), "variable", "factor", "loading")
    assert_allclose(loadings, expected["varimax"]["loadings"], atol=5e-3)
    scores = pivot_to_matrix(result["fa_scores"], "observation", "factor", "score")
    assert_allclose(scores[:10], expected["varimax"]["scores_bartlett"], atol=2e-2)


def test_factor_count_falls_back_to_parallel_analysis():
    frame = make_factor_table(5000)
    shared_errors = np.random.default_rng(5).normal(size=(5000, 3)) * 0.25
    result = eigenhouse.analyse(
        frame + np.tile(shared_errors, 2), factors="auto", factor_retention="chi-square"
    )
    [fit] = result["fits"].itertuples()
    assert (result["fa_models"].p_value.dropna() < 0.05).all()
    assert fit.factors == 2
    assert fit.factors_rule.split(",")[0] == "parallel analysis"


def test_mtcars_regression_rotation_and_clusters_match_r():
    r_results = load_r_results("mtcars")
    result = eigenhouse.analyse(load_r_table("mtcars"), target="mpg", regression_components=3)
    expected = r_results["pcr"]["components"]["3"]
    assert_allclose(result["pcr_slopes"].slope, [expected["intercept"], *expected["slopes"]], rtol=1e-9)
    assert_allclose(result["pcr_fitted"].fitted[:10], expected["fitted"], rtol=1e-9)
    result = eigenhouse.analyse(
        load_r_table("mtcars"), components=2, rotate_components="varimax", clusters=3, max_clusters=6
    )
    loadings = pivot_to_matrix(result["pca_rotated_loadings"], "variable", "component", "loading")
    assert_close_up_to_signs(loadings, r_results["principal"]["2"]["loadings_tight"], atol=1e-5)
    for model in result["cluster_models"].itertuples():
        expected = r_results["kmeans"][str(model.clusters)]
        assert_allclose(
            [model.total_within_ss, model.silhouette], [expected["tot_withinss"], expected["mean_silhouette"]]
        )
    means = load_r_table("mtcars").groupby(result["cluster_assignments"].cluster).mpg.mean()
    assert_allclose(result["cluster_centers"].query("variable == 'mpg'").center, means)


def test_confirmatory_model_uses_only_listed_variables():
    result = eigenhouse.analyse(
        make_factor_table().assign(g=np.arange(200.0)), confirm={"one": list("abc"), "two": list("def")}
    )
    assert result["cfa_models"].dof.item() == 8
    assert result["cfa_loadings"].groupby("factor").variable.sum().to_dict() == {"one": "abc", "two": "def"}
    assert (result["cfa_loadings"].loading > 0.7).all()


@pytest.mark.slow
@settings(max_examples=6)
@given(st.integers(0, 10**6), st.integers(3, 30), st.integers(1, 8), st.booleans())
def test_pca_identities_hold(seed, row_count, variable_count, scale):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(
        generator.normal(size=(row_count, variable_count)) * 10 ** generator.uniform(-1, 1, variable_count)
        + 5
    )
    frame.index = [f"r{number}" for number in range(row_count)]
    component_count = min(row_count - 1, variable_count)
    with_copy = pd.concat([frame, frame.head(1).rename(index={"r0": "copy"})])
    result = eigenhouse.analyse(
        with_copy, scale=scale, components=component_count, supplementary_rows=["copy"]
    )
    for table in ("pca_loadings", "pca_scores"):
        assert_allclose(result[table].groupby("component").contribution_pct.sum(), 100)
    assert_allclose(result["pca_reconstruction"].residual, 0, atol=1e-9)
    assert_allclose(result.scores.loc["copy"], result.scores.loc["r0"], atol=1e-12)
    shuffled = eigenhouse.analyse(frame.sample(frac=1, random_state=seed), scale=scale, components=1)
    assert_allclose(shuffled.scores.PC1[frame.index], result.scores.PC1[frame.index], atol=1e-9)
    assert_allclose(
        shuffled["pca_components"].variance_share, result["pca_components"].variance_share, atol=1e-12
    )


@pytest.mark.parametrize("cluster_on", ["variables", "scores"])
def test_scoring_training_rows_reproduces_scores_and_clusters(cluster_on):
    frame = make_factor_table().cumsum().set_axis(pd.date_range("2024-01-01", periods=200))
    result = eigenhouse.analyse(frame, transform="diff", factors=2, clusters=3, cluster_on=cluster_on)
    scored = result.score(frame.tail(20).iloc[:, ::-1])
    pd.testing.assert_frame_equal(scored.scores, result.scores.tail(19))
    for table in ("fa_scores", "cluster_assignments"):
        originals = result[table][result[table].observation.isin(scored[table].observation)]
        pd.testing.assert_frame_equal(scored[table], originals)


def test_row_with_missing_target_is_predicted():
    frame = make_factor_table().assign(y=lambda table: 2 * table.a + 1)
    frame.loc[0, "y"] = np.nan
    fitted = eigenhouse.analyse(frame, target="y")["pcr_fitted"]
    assert_allclose(fitted.fitted, 2 * frame.a + 1, atol=1e-9)


def test_named_analysis_is_stored_and_joins_with_user_frame():
    result = eigenhouse.analyse(make_factor_table(), name="survey", components=np.int64(2))
    selected = eigenhouse.sql(
        "SELECT weight FROM pca_loadings JOIN selection USING (variable) WHERE analysis = ? AND component = 1",
        ["survey"],
        selection=pd.DataFrame({"variable": ["c"]}),
    )
    assert selected.weight.tolist() == [result.weights.PC1["c"]]
    assert eigenhouse.figures("survey").keys() == result.figures().keys() != set()


def test_pca_scores_omit_unscored_rows_and_null_undefined_shares():
    """Row 2 is at the centre, row 5 is incomplete, row 6 is supplementary, and z adds no dimension."""
    frame = pd.DataFrame({"x": [-3, -1, 0, 1, 3, np.nan, 4], "y": [1, -1, 0, -1, 1, 5, 3]}).eval(
        "z = 0 * y + x"
    )
    result = eigenhouse.analyse(frame, scale=False, components=3, supplementary_rows=["6"])
    scores = result["pca_scores"]
    assert list(scores.observation.unique()) == ["0", "1", "2", "3", "4", "6"]
    nan = np.nan
    assert_allclose(pivot_to_matrix(scores, "observation", "component", "score"), result.scores)
    assert_allclose(
        pivot_to_matrix(scores, "observation", "component", "cos2")[:, 0],
        [18 / 19, 2 / 3, nan, 2 / 3, 18 / 19, 32 / 41],
    )
    assert_allclose(
        pivot_to_matrix(scores, "observation", "component", "contribution_pct"),
        [[45, 25, nan], [5, 25, nan], [0, 0, nan], [5, 25, nan], [45, 25, nan], [nan, nan, nan]],
        atol=1e-12,
    )


def test_pairwise_contributions_sum_to_100():
    frame = make_factor_table()
    frame.iloc[::7, 0] = frame.iloc[::5, 1] = np.nan
    scores = eigenhouse.analyse(frame, missing="pairwise", components=2)["pca_scores"]
    assert_allclose(scores.groupby("component").contribution_pct.sum(), [100, 100])


@pytest.mark.slow
def test_large_result_preserves_row_order():
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(300_000, 2)))
    result = eigenhouse.analyse(frame, components=2)
    assert_allclose(result["pca_scores"].score, result.scores.to_numpy().ravel(), rtol=0)
    scored = result.score(pd.concat([frame, -frame], ignore_index=True))
    assert_allclose(scored["pca_scores"].score, scored.scores.to_numpy().ravel(), rtol=0)
