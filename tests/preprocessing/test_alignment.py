"""Changes across holidays, weekly and monthly sampling, quarantined cells, weights and ordinal items."""

import datetime as dt
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from eigenhouse import EigenhouseError
from eigenhouse.configs.analysis import Options
from eigenhouse.tasks.preprocessing.inputs import read_frame
from eigenhouse.tasks.preprocessing.preparation import prepare_dataset
from tests.preprocessing.test_dataset import NAN, make_daily_frame, prepare_frame


def make_prices(row_count=120):
    returns = np.random.default_rng(0).normal(scale=0.01, size=(row_count, 3))
    return pd.DataFrame(
        np.exp(returns.cumsum(axis=0)), pd.bdate_range("2024-01-01", periods=row_count), list("xyz")
    )


def test_change_spans_one_markets_holiday():
    prices = make_prices()
    prices.iloc[10, 0] = prices.iloc[11:14, 1] = prices.iloc[50, 2] = NAN
    dataset = prepare_frame(prices, transform="log-return")
    expected = np.log(prices.dropna()).diff().dropna()
    assert dataset.index[dataset.active_rows].tolist() == expected.index.tolist()
    np.testing.assert_allclose(dataset.values[dataset.active_rows], expected)


@pytest.mark.parametrize("blank_rows", [slice(None, 40), slice(40, 70), slice(40, None)])
def test_long_blank_leaves_other_variables_daily(blank_rows):
    prices = make_prices()
    prices.iloc[blank_rows, 0] = NAN
    np.testing.assert_allclose(prepare_frame(prices, transform="diff").values, prices.diff().tail(-1))


def test_max_gap_days_limits_the_holiday():
    frame = make_daily_frame(x=[1, 2, NAN, NAN, 16, 32], y=[1, 2, 4, 8, 16, 32])
    for max_gap_days, expected in ((3, [1, 14, 16]), (2, [1, 16])):
        dataset = prepare_frame(frame, transform="diff", max_gap_days=max_gap_days)
        assert dataset.values[dataset.active_rows, 1].tolist() == expected


@pytest.mark.parametrize(("frequency", "rule"), [("weekly", "W"), ("monthly", "ME")])
def test_frequency_equals_pandas_resampling(frequency, rule):
    prices = make_prices()
    prices.iloc[9, 0] = NAN
    dataset = prepare_frame(prices, transform="pct-change", frequency=frequency)
    np.testing.assert_allclose(dataset.values, 100 * prices.resample(rule).last().pct_change().tail(-1))
    assert dataset.index[-1] == prices.index[-1]


@pytest.mark.parametrize("frequency", [None, "weekly"])
def test_no_change_spans_a_quarantined_split(frequency):
    prices, options = make_prices(), Options(transform="log-return", frequency=frequency)
    prices.loc["2024-03-06":, "y"] /= 10
    analysis_input = replace(read_frame(prices, options), quarantined_cells=[(dt.date(2024, 3, 6), "y")])
    assert np.nanmax(np.abs(prepare_dataset(analysis_input, options).values)) < 0.1


def test_negative_weight_raises():
    with pytest.raises(EigenhouseError, match="'w' is -1"):
        prepare_frame(make_daily_frame(x=[1.0, 2, 4], y=[2.0, 1, 3], w=[1, -1, 1]), weights="w")


def test_booleans_and_ordered_categories_are_items_when_requested():
    levels = pd.Categorical(["low", "high", None, "low"], ["low", "medium", "high"], ordered=True)
    frame = pd.DataFrame({"x": [1.5, 2, 4, 3], "flag": [True, False, True, True], "level": levels})
    assert prepare_frame(frame).variable_names == ["x"]
    for settings in ({"correlation": "spearman"}, {"columns": ["x", "flag", "level"]}):
        np.testing.assert_array_equal(
            prepare_frame(frame, **settings).values[:, 1:], [[1, 1], [0, 3], [1, NAN], [1, 1]]
        )
