"""The Python API: accepted table types, signatures, and the index and contents of a `Result`."""

import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal, assert_index_equal

import eigenhouse
from eigenhouse import EigenhouseError
from eigenhouse.configs.analysis import AdHocOptions
from tests.r_reference import get_reference_path
from tests.support import make_factor_table

ROW_COUNT = 60
SHUFFLED = np.random.default_rng(0).permutation(ROW_COUNT)
INDEXES = {
    "default": pd.RangeIndex(ROW_COUNT),
    "shuffled integers": pd.Index(SHUFFLED * 3),
    "duplicate integers": pd.Index(SHUFFLED // 2),
    "floats": pd.Index(SHUFFLED / 7),
    "text": pd.Index([f"row {number}" for number in SHUFFLED], name="name"),
    "text dates": pd.date_range("2024-01-01", periods=ROW_COUNT)[SHUFFLED].strftime("%Y-%m-%d"),
    "descending dates": pd.date_range("2024-01-01", periods=ROW_COUNT, name="date")[::-1],
    "zoned times": pd.date_range("2024-01-01", periods=ROW_COUNT, freq="h", tz="Asia/Tokyo")[SHUFFLED],
    "periods": pd.period_range("2010-01", periods=ROW_COUNT, freq="M")[::-1],
    "two levels": pd.MultiIndex.from_arrays(
        [[f"group {n % 3}" for n in SHUFFLED], [f"unit {n}" for n in SHUFFLED]]
    ),
}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_per_row_results_have_the_input_index(index):
    frame = make_factor_table(ROW_COUNT).set_axis(index)
    frame.iloc[5, 2] = np.nan
    complete = frame.dropna()
    result = eigenhouse.analyse(frame, factors=2, clusters=2)
    expected_scores = (complete - complete.mean()) / complete.std() @ result.weights
    for fit in (result, result.score(frame)):
        assert_frame_equal(fit.scores, expected_scores, check_freq=False)
        assert_index_equal(fit.factor_scores.index, complete.index)
        assert_index_equal(fit.clusters.index, complete.index)
        long_scores = fit["pca_scores"].query("component == 1").sort_values("score")
        assert long_scores.index.tolist() == expected_scores.sort_values("PC1").index.tolist()
    assert np.corrcoef(result.factor_scores.sum(axis=1), complete.sum(axis=1))[0, 1] > 0.9


def test_join_aligns_scores_when_a_column_is_the_id():
    cars = pd.read_csv(get_reference_path("mtcars", "csv"))
    for frame in (cars, cars.select_dtypes("number")):
        joined = frame.join(eigenhouse.analyse(frame).scores)
        assert abs(joined.cyl.corr(joined.PC1)) == pytest.approx(0.9612, abs=1e-4)


def test_changes_are_indexed_by_the_later_row_of_a_descending_input():
    frame = make_factor_table(20).assign(day=pd.date_range("2024-01-01", periods=20)[::-1])
    result = eigenhouse.analyse(frame, transform="diff", scale=False)
    changes = frame.drop(columns="day").diff(-1).dropna()
    assert_frame_equal(result.scores, (changes - changes.mean()) @ result.weights)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).lazy(),
        pa.Table.from_pandas,
        lambda frame: frame.to_numpy(),
        lambda frame: frame.to_records(index=False),
        lambda frame: frame.to_dict("list"),
        lambda frame: pd.concat({"Close": frame}, axis=1),
    ],
    ids=["polars", "lazy polars", "arrow", "numpy", "records", "dict", "two-level columns"],
)
def test_table_types_give_the_same_scores(convert):
    frame = make_factor_table()
    result = eigenhouse.analyse(data=convert(frame))
    assert_frame_equal(result.scores, eigenhouse.analyse(frame).scores)
    assert_frame_equal(result.score(convert(frame)).scores, result.scores)


@pytest.mark.parametrize(
    "data",
    [
        None,
        "cars.csv",
        [[1, 2], [3, 4]],
        np.ones(5),
        np.ones((2, 2, 2)),
        pd.Series([1.0]),
        {"a": 1},
        {"a": [1], "b": [1, 2]},
    ],
)
def test_other_types_raise(data):
    with pytest.raises(EigenhouseError, match="`data` must"):
        eigenhouse.analyse(data)


def test_signature_and_docstring_list_every_keyword():
    parameters = inspect.signature(eigenhouse.analyse).parameters
    assert list(parameters) == ["data", *AdHocOptions.__struct_fields__]
    assert parameters["rotation"].default == "varimax"
    assert parameters["rotation"].kind == inspect.Parameter.KEYWORD_ONLY
    assert "rotation: The rotation of the factors." in eigenhouse.analyse.__doc__
    assert "decimal" in inspect.signature(eigenhouse.read).parameters


@pytest.mark.parametrize("keywords", [{}, {"factors": 2, "clusters": 2}])
def test_result_pickles_at_any_time(keywords):
    frame = make_factor_table()
    result = eigenhouse.analyse(frame, **keywords)
    for use_result in (lambda: None, lambda: result.score(frame), lambda: result.tables, result.figures):
        use_result()
        restored = pickle.loads(pickle.dumps(result))
        assert_frame_equal(restored["pca_loadings"], result["pca_loadings"])
        assert_frame_equal(restored.scores, result.scores)
    assert_frame_equal(pickle.loads(pickle.dumps(result.score(frame))).scores, result.scores)


def test_result_lists_the_tables_that_have_rows():
    result = eigenhouse.analyse(make_factor_table(), factors=2)
    assert "fa_loadings" in result
    assert "pca_scores" in result
    assert "clusters" not in result
    assert list(result) == result.tables
    assert [name for name in result if result[name].empty] == []


def test_shortcuts_are_those_of_the_chosen_model():
    result = eigenhouse.analyse(make_factor_table(), factors=2, max_factors=3, clusters=3)
    loadings = (
        result["fa_loadings"]
        .query("factors == 2")
        .pivot(index="variable", columns="factor", values="loading")
    )
    scores = result["fa_scores"].pivot(columns="factor", values="score")
    np.testing.assert_array_equal(result.loadings, loadings)
    np.testing.assert_array_equal(result.factor_scores, scores)
    assert result.clusters.to_dict() == result["cluster_assignments"].cluster.to_dict()


def test_shortcuts_without_their_model():
    frame = make_factor_table()
    result = eigenhouse.analyse(frame)
    np.testing.assert_allclose(result.loadings.PC2, frame.corrwith(result.scores.PC2))
    for name in ("factor_scores", "clusters"):
        with pytest.raises(EigenhouseError, match="requires"):
            getattr(result, name)


def test_html_repr_has_tables_and_escapes_names():
    html = eigenhouse.analyse(make_factor_table().rename(columns={"a": "<img src=x>"}))._repr_html_()
    assert "<th>eigenvalue</th>" in html
    assert "<td>&lt;img src=x&gt;</td>" in html
    assert "<img" not in html


def test_single_value_stands_for_a_list():
    assert eigenhouse.analyse(make_factor_table(), exclude="a").weights.index.tolist() == list("bcdef")


@pytest.mark.parametrize("convert", [np.array, lambda values: pd.DataFrame(values).add_prefix("x")])
def test_later_writes_to_the_input_do_not_change_the_result(convert):
    values = np.random.default_rng(0).normal(size=(40, 4))
    data = convert(values)
    result, expected = eigenhouse.analyse(data), eigenhouse.analyse(convert(values))
    getattr(data, "iloc", data)[:30, 0] = 100.0
    assert_frame_equal(result.scores, expected.scores)
    assert_frame_equal(result["analysis_inputs"], expected["analysis_inputs"])


def test_score_omits_the_missing_value_codes_of_the_fit():
    survey = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (60, 4))).add_prefix("q")
    survey.iloc[1, 2] = 9
    result = eigenhouse.analyse(survey, na_values=[9], components=2)
    assert_frame_equal(result.score(survey.head()).scores, result.scores.head(4))
