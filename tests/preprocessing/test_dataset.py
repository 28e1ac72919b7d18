"""Reshaping, column roles, transforms and missing values."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

import eigenhouse
from eigenhouse import EigenhouseError
from eigenhouse.configs.analysis import Options
from eigenhouse.tasks.preprocessing.inputs import read_frame
from eigenhouse.tasks.preprocessing.preparation import prepare_dataset
from tests.support import (
    make_factor_table,
)

NAN = np.nan


def prepare_frame(frame, **settings):
    options = Options(**settings)
    return prepare_dataset(read_frame(frame, options), options)


def make_daily_frame(**columns):
    days = pd.date_range("2024-01-01", periods=len(next(iter(columns.values()))))
    return pd.DataFrame({"day": days, **columns})


@pytest.mark.parametrize(
    ("transform", "expected"),
    [("diff", [10, -55]), ("pct-change", [10, -50]), ("log-return", np.log([1.1, 0.5]))],
)
def test_transform_is_chronological_for_any_row_order_and_date_type(transform, expected):
    frame = make_daily_frame(x=[100.0, 110, 55])[::-1]
    with_text_dates = frame.assign(day=frame.day.dt.strftime("%b %d, %Y"))
    by_year = pd.DataFrame({"x": [55.0, 110, 100]}, pd.Index([2003, 2002, 2001], name="year"))
    for table in (frame, frame.set_index("day"), with_text_dates, by_year):
        assert prepare_frame(table, transform=transform).values[:, 0] == pytest.approx(expected)


def test_transform_precedes_row_dropping_and_spans_empty_rows():
    dataset = prepare_frame(
        make_daily_frame(x=[1, 2, NAN, 4, 8, 16, 32], y=[1, 2, NAN, 4, NAN, 16, 32]),
        transform="diff",
        align=False,
    )
    assert dataset.values[dataset.active_rows].tolist() == [[1, 1], [2, 2], [16, 16]]


def test_transform_omits_change_across_date_gap():
    frame = make_daily_frame(x=[1.0, 2, 3, 50, 51, 52])
    frame.loc[3:, "day"] += pd.Timedelta(days=400)
    dataset = prepare_frame(frame, transform="diff")
    assert dataset.values[dataset.active_rows, 0].tolist() == [1, 1, 1, 1]
    assert "gap" in dataset.notes[0]
    assert 47 in prepare_frame(frame, transform="diff", max_gap_days=500).values


def test_date_filters_apply_after_transform():
    dataset = prepare_frame(
        make_daily_frame(x=[1.0, 2, 4, 8, 16, 32]),
        transform="diff",
        start=dt.date(2024, 1, 3),
        end=dt.date(2024, 1, 5),
        exclude_dates=[dt.date(2024, 1, 4)],
    )
    assert dataset.values[dataset.active_rows, 0].tolist() == [2, 8]


def test_long_and_wide_tables_have_equal_digests():
    wide = make_daily_frame(x=[1.0, 2, 4], y=[3.0, 1, 2])
    long = wide.melt("day").sample(frac=1, random_state=1)
    assert prepare_frame(long).compute_digest() == prepare_frame(wide).compute_digest()
    explicit = prepare_frame(long.assign(other=1.0), names_from="VARIABLE", values_from="value")
    assert explicit.compute_digest() == prepare_frame(wide).compute_digest()


def test_text_columns_become_labels_or_categories():
    frame = make_factor_table(6).assign(
        name=list("uvwxyz"), code=["1", "2"] * 3, flag=[True, False] * 3, note=list("pqrsst")
    )
    result = eigenhouse.analyse(frame, columns=["a", "b", "code"])
    roles = result["analysis_variables"].set_index("variable").role.to_dict()
    assert roles == {"a": "active", "b": "active", "code": "category", "flag": "category", "note": "label"}
    assert result["analysis_observations"].observation.tolist() == list("uvwxyz")
    assert result["observation_labels"].query("variable == 'note'").label.tolist() == list("pqrsst")


def test_capped_missing_and_empty_values_are_counted():
    frame = make_factor_table(50).clip(-2, 2).assign(empty=NAN)
    frame.loc[0, "a"], frame.loc[1, "b"], frame.loc[2, ["c", "d"]] = 9, -9, NAN
    result = eigenhouse.analyse(frame, cap=3)
    [fit] = result["fits"].itertuples()
    assert fit.rows_used == 49
    assert fit.rows_dropped == 1
    assert fit.values_missing == 2
    assert fit.values_capped == 2
    assert "no data: empty" in fit.notes
    capped = result["analysis_inputs"].query("adjustment == 'capped'").sort_values("variable")
    assert capped[["observation", "value", "original_value"]].to_numpy().tolist() == [
        ["0", 3, 9],
        ["1", -3, -9],
    ]


def test_pairwise_and_imputed_fits_retain_incomplete_rows():
    complete = make_factor_table()
    frame = complete.mask(np.random.default_rng(1).random(complete.shape) < 0.1)
    options = {"factors": 2, "clusters": 2, "rotate_components": "varimax"}
    pairwise = eigenhouse.analyse(frame, missing="pairwise", **options)
    assert pairwise["pca_components"].eigenvalue.tolist() == pytest.approx(
        np.linalg.eigvalsh(frame.corr())[::-1]
    )
    imputed = eigenhouse.analyse(frame, missing="impute", **options)
    for result in (pairwise, imputed):
        assert result["fits"][["rows_used", "values_missing"]].to_numpy().tolist() == [
            [200, frame.isna().sum().sum()]
        ]
        assert result["fa_scores"].score.notna().sum() == 400
    filled = imputed["analysis_inputs"].query("adjustment == 'imputed'")
    true_values = [complete.loc[int(row.observation), row.variable] for row in filled.itertuples()]
    assert len(true_values) == frame.isna().sum().sum()
    assert np.corrcoef(true_values, filled.value)[0, 1] > 0.6


@pytest.mark.parametrize(
    ("frame", "settings", "message"),
    [
        (make_daily_frame(x=[1.0, 0, 2, 3]), {"transform": "log-return"}, "'x' is 0 at 2024-01-02"),
        (make_daily_frame(x=[1.0, 0, 2, 3]), {"transform": "pct-change"}, "'x' is 0"),
        (make_daily_frame(x=[1.0, 2, 3], y=[5.0, 5, 5]), {}, "'y' is constant"),
        (make_daily_frame(x=[1.0, np.inf, 3], y=[5.0, 6, 5]), {}, "'x' contains inf"),
        (make_daily_frame(x=[1.0, 2, 3, 4], y=[NAN, NAN, 5, 6]), {}, "most in 'y'"),
        (make_daily_frame(x=["a", "b", "c"]), {}, "no numeric column"),
        (
            make_daily_frame(x=[1.0, 2, 4]).iloc[[0, 0, 1, 2]],
            {"transform": "diff"},
            "2024-01-01 identifies more than one row",
        ),
        (
            make_daily_frame(x=[1.0, 2, 4], k="a").assign(day=pd.Timestamp("2024-01-01")),
            {},
            "more than one value",
        ),
        (make_daily_frame(x=[1.0, 2, 4]), {"start": "2030-01-01"}, "No variable has data in the date range"),
        (make_daily_frame(x=[1.0, 2, 4]), {"colums": ["x"]}, "colums"),
        (pd.DataFrame(np.ones((3, 2001))), {}, "2,000 variables"),
        (
            make_factor_table().assign(g=lambda table: table.a + table.b),
            {"factors": 1},
            "'a', 'b', 'g' are linearly dependent",
        ),
        (pd.DataFrame({"x": []}), {}, "No variable has data"),
    ],
)
def test_invalid_input_error_names_the_cause(frame, settings, message):
    with pytest.raises(EigenhouseError, match=message):
        eigenhouse.analyse(frame, **settings)


@pytest.mark.parametrize(
    "names",
    [
        ["10Y", "6 Wk", "6M", "2 years"],
        ["X10.Yr", "X6.Wk", "X6.Mo", "X2.Yr"],
        ["BC_10YEAR", "BC_6WEEK", "BC_6MONTH", "BC_24MONTH"],
    ],
)
def test_tenor_name_variants_are_parsed(names):
    result = eigenhouse.analyse(make_factor_table().iloc[:, :4].set_axis(names, axis=1))
    assert result["analysis_variables"].tenor_months.tolist() == pytest.approx([120, 6 * 12 / 52, 6, 24])
