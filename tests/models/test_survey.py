"""Weights, groups, estimators and matrix input, from options to result tables."""

import msgspec
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eigenhouse
from eigenhouse.configs.analysis import Options
from eigenhouse.errors import FitError, InputError, SettingsError
from eigenhouse.tasks.models.compatibility import CONFLICTS
from eigenhouse.tasks.models.job import create_fit_job
from eigenhouse.tasks.preprocessing.inputs import read_frame
from tests.r_reference import load_r_table
from tests.stats.inputs import assert_close, insert_missing
from tests.stats.survey_data import (
    load_peer_results,
    make_latent_values,
    make_returns,
    make_survey,
    read_r_dataset,
)

SURVEY = make_survey()
ITEMS = SURVEY.iloc[:, :8]
PATTERN = {"one": ["q1", "q2", "q3", "q4"], "two": ["q5", "q6", "q7", "q8"]}
RETURNS = pd.DataFrame(make_returns(700, 6), pd.bdate_range("2020-01-01", periods=700), list("abcdef"))


def create_job(frame, **options):
    return create_fit_job(
        "test", msgspec.convert(options, Options), lambda options: read_frame(frame, options), None
    )


def fit_tables(frame, **options):
    """Return the result tables as DataFrames by name, and the notes."""
    result = create_job(frame, **options).fit()
    return {name: table.to_pandas() for name, table in result.tables.items()}, result.record.notes or ""


def test_weighted_pca_matches_factominer():
    result = eigenhouse.analyse(
        SURVEY, weights="weight", supplementary_columns=["age"], components=2, factors=2
    )
    expected = load_peer_results("r")["factominer"]

    def read_matrix(table, column):
        return np.abs(
            result[table]
            .query("component <= 2")
            .sort_values("component", kind="stable")[column]
            .to_numpy()
            .reshape(2, -1)
            .T
        )

    assert_close(result["pca_components"]["eigenvalue"], expected["eigenvalues"])
    assert_close(read_matrix("pca_loadings", "correlation"), np.abs(expected["correlations"]))
    assert_close(read_matrix("pca_scores", "contribution_pct")[:10], expected["contributions"], 1e-8)
    assert_close(read_matrix("pca_supplementary_variables", "correlation"), np.abs(expected["age"]))
    assert_close(read_matrix("pca_categories", "eta2")[:1], expected["eta2"])
    assert_close(read_matrix("pca_categories", "cos2"), expected["category_cos2"])
    uniquenesses = result["fa_variables"].query("factors == 2")["uniqueness"]
    assert_allclose(uniquenesses, load_peer_results("r")["weighted_uniquenesses"], atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "weight"},
        {"correlation": "polychoric", "missing": "pairwise"},
        {"missing": "impute"},
        {"covariance": "ledoit-wolf"},
    ],
)
def test_each_group_equals_a_separate_analysis(options):
    frame = SURVEY.copy()
    frame[ITEMS.columns] = insert_missing(ITEMS.to_numpy(), 0.03)
    options = options | {"columns": list(ITEMS), "components": 2, "factors": 2}
    tables, _ = fit_tables(frame, by="region", **options)
    separate, _ = fit_tables(frame[frame["region"] == "west"], **options)
    west = tables["group_loadings"].query("group_name == 'west'")
    assert_close(west.query("model == 'pca'")["loading"].abs(), separate["pca_loadings"]["weight"][:16].abs())
    expected_loadings = separate["fa_loadings"].query("factors == 2")["loading"].abs()
    assert_allclose(
        np.sort(west.query("model == 'fa'")["loading"].abs()), np.sort(expected_loadings), atol=1e-5
    )


def test_integer_weights_impute_and_regress_as_repeated_rows():
    counts = np.random.default_rng(0).integers(1, 4, len(ITEMS))
    frame = ITEMS.mask(np.isnan(insert_missing(ITEMS.to_numpy()))).assign(age=SURVEY["age"])
    options = {"missing": "impute", "target": "age", "regression_components": 2}
    actual, _ = fit_tables(frame.assign(count=counts), weights="count", **options)
    expected, _ = fit_tables(frame.loc[frame.index.repeat(counts)].reset_index(drop=True), **options)
    assert_close(actual["pca_components"]["eigenvalue"], expected["pca_components"]["eigenvalue"], 1e-6)
    assert_close(actual["pcr_slopes"]["slope"], expected["pcr_slopes"]["slope"], 1e-6)
    assert_close(actual["pcr_models"]["r_squared"][1], expected["pcr_models"]["r_squared"][1], 1e-6)
    assert actual["pcr_coefficients"]["p_value"].isna().all()


def test_cross_validation_ignores_rows_of_negligible_weight():
    frame = ITEMS.assign(y=ITEMS.sum(axis=1), weight=1.0)
    frame.loc[:50, ["y", "weight"]] = [1000, 1e-18]
    tables, _ = fit_tables(frame, target="y", weights="weight")
    assert tables["pcr_models"]["cv_rmse"].iloc[-1] < 1e-5


def test_congruence_detects_the_group_with_another_structure():
    values, groups = make_latent_values(1500), np.repeat([1, 2, 3], 500)
    values[groups == 3] = values[groups == 3][:, [0, 1, 6, 7, 4, 5, 2, 3]]
    tables, _ = fit_tables(
        pd.DataFrame(values, columns=ITEMS.columns).assign(wave=groups), by="wave", factors=2
    )
    congruence = (
        tables["group_congruence"].query("model == 'fa'").groupby(["group_name", "other_group"])["congruence"]
    )
    assert congruence.min()["1", "2"] > 0.97
    assert congruence.max()["1", "3"] < 0.8


def test_small_and_missing_groups_are_noted():
    frame = ITEMS.assign(site=["tiny"] * 2 + [None] * 8 + ["a", "b"] * 195)
    tables, notes = fit_tables(frame, by="site")
    assert dict(tables["group_loadings"][["group_name", "observations"]].to_numpy()) == {"a": 195, "b": 195}
    assert "The group tiny is omitted" in notes
    assert "site is missing: 8" in notes


def test_one_group_is_refused():
    with pytest.raises(FitError, match="`by` requires 2 to 200 groups, but 'site' has 1"):
        fit_tables(ITEMS.assign(site="a"), by="site")


@pytest.mark.parametrize(
    "options",
    [
        {"correlation": "polychoric"},
        {"correlation": "spearman"},
        {"weights": "weight"},
        {"covariance": "ewma"},
        {"covariance": "ledoit-wolf"},
    ],
)
def test_chi_square_is_null_where_its_assumptions_fail(options):
    tables, notes = fit_tables(SURVEY, columns=list(ITEMS), factors=2, confirm=PATTERN, **options)
    assert tables["diagnostics"]["bartlett_p_value"].isna().all()
    assert tables["cfa_models"][["chi_square", "p_value", "rmsea"]].isna().all(axis=None)
    assert tables["cfa_loadings"]["std_error"].isna().all()
    assert tables["fa_models"]["p_value"].isna().all()
    assert "Chi-square tests are omitted" in notes


def test_indefinite_tetrachoric_matrix_is_smoothed_and_can_be_factored():
    tables, notes = fit_tables(1.0 * (ITEMS[:20] > 3), correlation="polychoric", factors=1)
    assert "polychoric correlation matrix was not positive semidefinite and was smoothed" in notes
    assert tables["pca_components"]["eigenvalue"].min() > 0
    assert len(tables["fa_loadings"]) == 8


@pytest.mark.parametrize(
    ("name", "matrix", "row_count", "factor_count"),
    [("Harman74.cor", "correlation", 145, 4), ("ability.cov", "covariance", 112, 2)],
)
def test_matrix_input_matches_r_covmat(name, matrix, row_count, factor_count):
    expected = load_peer_results("r")[name]
    tables, _ = fit_tables(
        read_r_dataset(f"{name}$cov"),
        matrix=matrix,
        observations=row_count,
        factors=factor_count,
        scale=False,
    )
    assert_close(tables["pca_components"]["eigenvalue"], expected["eigenvalues"])
    assert_close(tables["diagnostics"]["bartlett_chi_square"], expected["bartlett"])
    chosen = {
        table: tables[table].query(f"factors == {factor_count}")
        for table in ("fa_models", "fa_variables", "fa_loadings")
    }
    assert_close(chosen["fa_models"]["chi_square"], expected["chi_square"], 1e-5)
    assert_allclose(chosen["fa_variables"]["uniqueness"], expected["uniquenesses"], atol=1e-3)
    assert_allclose(chosen["fa_loadings"]["loading"], np.ravel(expected["loadings"], order="F"), atol=1e-3)


@pytest.mark.parametrize("covariance", ["sample", "denoised"])
def test_lower_triangle_gives_the_same_models_as_its_rows(covariance):
    options = {"factors": 2, "confirm": PATTERN, "rotate_components": "varimax", "covariance": covariance}
    triangle = ITEMS.cov().where(np.tri(8, dtype=bool))
    actual, _ = fit_tables(triangle, matrix="covariance", observations=len(ITEMS), **options)
    expected, _ = fit_tables(ITEMS, **options)
    for name in ("pca_retention", "pca_rotated_loadings", "fa_models", "cfa_models", "cfa_loadings"):
        pd.testing.assert_frame_equal(actual[name], expected[name], atol=1e-5)
    assert actual.keys().isdisjoint({"analysis_observations", "fa_scores", "pca_rotated_scores"})


@pytest.mark.parametrize(
    ("cells", "value", "message"),
    [
        (([0], [1]), 0.9, "mirror image"),
        (([0], [0]), 2, "not 1"),
        (([0, 1], [1, 0]), 1.5, "beyond 1"),
        (([0, 1], [1, 0]), np.nan, "missing"),
    ],
)
def test_invalid_matrix_is_refused_with_its_cell(cells, value, message):
    matrix = ITEMS.corr().to_numpy(copy=True)
    matrix[cells] = value
    with pytest.raises(InputError, match=rf"entry \(q1, .*{message}"):
        fit_tables(pd.DataFrame(matrix, ITEMS.columns, ITEMS.columns), matrix="correlation", observations=100)


def test_rows_cannot_be_scored_on_a_matrix():
    with pytest.raises(FitError, match="`matrix`, so it has no means"):
        eigenhouse.analyse(ITEMS.corr(), matrix="correlation", observations=100).score(ITEMS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"matrix": "correlation"}, "`matrix = correlation` requires `observations`"),
        ({"half_life": 10}, "`half_life = 10.0` requires `covariance = ewma`"),
        ({"matrix": "correlation", "observations": 9, "clusters": 2}, "combined with `clusters = 2`"),
        ({"correlation": "spearman", "scale": False}, "combined with `scale = false`"),
        ({"correlation": "polychoric", "missing": "impute"}, "combined with `missing = impute`"),
    ],
)
def test_meaningless_combination_is_refused_by_name(options, message):
    with pytest.raises(SettingsError, match=message):
        create_job(ITEMS, **options)


def test_conflicts_name_existing_options():
    conditions = [
        condition for conflict in CONFLICTS for condition in (conflict.option, *conflict.others.split())
    ]
    assert {condition.partition("=")[0] for condition in conditions} <= set(Options.__struct_fields__)


def test_ewma_is_refused_for_rows_without_a_time_order():
    with pytest.raises(SettingsError, match="requires rows in time order"):
        fit_tables(load_r_table("mtcars"), covariance="ewma")


def test_scoring_inherits_preprocessing():
    prices = np.exp(RETURNS.cumsum())
    result = eigenhouse.analyse(
        prices, transform="log-return", frequency="weekly", multiply=100, covariance="ewma"
    )
    assert_close(result.score(prices).scores, result.scores)


def test_replicate_of_every_row_in_any_order_equals_the_fit():
    frame = RETURNS.mask(np.isnan(insert_missing(RETURNS.to_numpy(), 0.05)))
    context = create_job(frame, covariance="ewma", missing="impute").context
    replicate = context.estimate_replicate(np.arange(len(frame))[::-1])
    assert_close(replicate.covariance, context.pca.moments.covariance, 1e-6)


def test_row_that_dominates_a_component_is_stored():
    frame = RETURNS.copy()
    assert "dominant_observations" not in fit_tables(frame, scale=False)[0]
    frame.loc["2021-03-01", "c"] = -2.3  # an unadjusted 10:1 split
    [row] = fit_tables(frame, scale=False)[0]["dominant_observations"].itertuples()
    assert (row.observation, row.component) == ("2021-03-01", 1)
    assert row.contribution_pct > 90


@pytest.mark.parametrize("name", ["cars", "mtcars", "iris"])
def test_small_table_has_no_dominant_row(name):
    assert "dominant_observations" not in fit_tables(load_r_table(name))[0]
