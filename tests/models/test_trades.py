"""Butterflies, steepeners and their screens, compared with numpy and scipy."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import eigenhouse
from eigenhouse import EigenhouseError
from eigenhouse.warehouse.memory import create_memory_warehouse
from tests.models.desk_support import (
    MOVES,
    YIELDS,
    analyse_curve,
    compute_butterfly_weights,
    compute_eigenvectors,
    compute_half_life,
    generate_curve,
)
from tests.shared_data import get_shared_path
from tests.support import build_config_enabling, run_cli_checked, write_config

pytestmark = pytest.mark.slow


# The critical values are statsmodels' `mackinnoncrit(series_count, nobs=99)` at 5%.
@pytest.mark.parametrize(("series_count", "critical_value"), [(1, -2.891208), (2, -3.398544), (3, -3.828235)])
def test_half_life_requires_the_dickey_fuller_test_to_reject(series_count, critical_value):
    generator, sums, expected = np.random.default_rng(0), [], []
    for persistence in np.linspace(0.6, 1, 100):
        series = np.convolve(generator.normal(size=100), persistence ** np.arange(100))[:100]
        (sxx, sxy), (_, syy) = np.cov(series[:-1], series[1:]) * 98
        sums.append((sxx, sxy, syy))
        expected.append(compute_half_life(series, critical_value))
    with create_memory_warehouse() as connection:
        connection.register("sums", pd.DataFrame(sums, columns=["xx", "xy", "yy"]))
        actual = connection.sql(f"SELECT compute_half_life(99, xx, xy, yy, {series_count}) FROM sums").df()
    assert_allclose(actual.squeeze(), expected)


@pytest.mark.parametrize("transform", ["diff", "none"])
def test_random_walks_rarely_have_a_half_life(transform):
    analyse_curve(generate_curve(6000), transform=transform, unit="percent")
    history = eigenhouse.sql("FROM pca_butterfly('2Y', '5Y', '10Y', model := 'own')")
    assert history.half_life_days.notna().mean() < 0.08


def test_profit_is_that_of_the_previous_weights(synthetic_home):
    legs = ["2 Yr", "5 Yr", "10 Yr"]
    history = eigenhouse.sql("FROM pca_butterfly(?, ?, ?)", legs).set_index("date")
    held = history.filter(like="weight").shift().to_numpy()
    assert_allclose(history.pnl_bp, (held * MOVES.loc[history.index, legs].to_numpy()).sum(axis=1), atol=1e-9)


def test_steepener_is_neutral_to_level(synthetic_home):
    last = eigenhouse.sql("FROM pca_steepener('2Y', '10Y')").iloc[-1]
    level = compute_eigenvectors(MOVES.tail(252))[:, 0]
    assert last.short_weight == pytest.approx(-level[7] / level[3])
    spread = 100 * (YIELDS["10 Yr"] + last.short_weight * YIELDS["2 Yr"]).tail(252)
    assert last.z_score == pytest.approx((spread.iloc[-1] - spread.mean()) / spread.std())


@pytest.mark.parametrize(("kind", "leg_count"), [("butterfly", 3), ("steepener", 2)])
def test_screen_ranks_every_trade_with_its_history_and_carry(synthetic_home, kind, leg_count):
    screen = eigenhouse.sql(f"FROM {kind}_screen(as_of := '2023-03-12')")
    assert screen["rank"].tolist() == list(range(1, math.comb(10, leg_count) + 1))
    assert screen.z_score.abs().fillna(-1).is_monotonic_decreasing
    rates = eigenhouse.sql("FROM curve_rates WHERE curve = 'treasury' AND date = '2023-03-10'")
    rates = rates.set_index("tenor")[["carry_bp", "rolldown_bp"]]
    for index in (0, 20, len(screen) - 1):
        trade = screen.iloc[[index]].reset_index(drop=True)
        legs = trade.iloc[0, 1 : leg_count + 1].tolist()
        history = eigenhouse.sql(f"FROM pca_{kind}{tuple(legs)} WHERE date = '2023-03-10'")
        assert_frame_equal(trade[history.columns], history, rtol=1e-6)
        expected = -trade.filter(like="weight").to_numpy() @ rates.loc[legs].to_numpy()
        assert_allclose(trade[rates.columns], expected)
    assert screen.carry_bp.notna().mean() > 0.5


def test_screen_and_history_agree_after_a_blank_day():
    curve = generate_curve()
    curve.iloc[[-30, -3], 2] = np.nan
    analyse_curve(curve, align=False)
    history = eigenhouse.sql("FROM pca_butterfly('2Y', '5Y', '10Y', model := 'own')")
    screen = eigenhouse.sql(
        "FROM butterfly_screen(model := 'own') WHERE short_wing[1] = '2' AND belly[1] = '5'"
    )
    trade = screen[screen.long_wing.str.startswith("10")][history.columns]
    assert_frame_equal(trade.reset_index(drop=True), history.tail(1).reset_index(drop=True), rtol=1e-6)
    weights = history.filter(like="weight").iloc[-2].to_numpy()
    move = 100 * (curve.iloc[-1] - curve.iloc[-4])[["2Y", "5Y", "10Y"]]
    assert history.pnl_bp.iloc[-1] == pytest.approx(move @ weights)


def test_butterfly_with_nearly_identical_wings_is_flagged_and_ranks_last():
    curve = generate_curve()[["1Y", "2Y", "5Y", "30Y"]]
    analyse_curve(curve.assign(**{"30Y": 0.999 * curve["1Y"] + 0.001 * curve["30Y"]}))
    screen = eigenhouse.sql("FROM butterfly_screen(model := 'own')")
    assert screen.is_ill_conditioned.tolist() == [False, False, True, True]
    assert screen.loc[2:, ["short_weight", "spread_bp", "z_score", "pnl_bp"]].isna().all(axis=None)


def test_invalid_legs_are_refused_under_any_filter(synthetic_home):
    for call, message in {
        "pca_butterfly('2Y', '10Y', '5Y')": "belly 10Y must lie between",
        "pca_butterfly('2Y', '24M', '5Y')": "3 different tenors",
        "pca_steepener('10Y', '2Y')": "must be shorter",
        "pca_steepener('2Y', 'long')": "2 different tenors",
        "butterfly_screen(as_of := '2000-01-01')": "before the first window",
        "steepener_screen(model := 'nothing')": "nothing, which has no fit",
        "butterfly_screen(model := 'sa_indices')": "not a fitted yield curve",
    }.items():
        with pytest.raises(EigenhouseError, match=message):
            eigenhouse.sql(f"FROM {call} WHERE z_score > 2 AND date > '2022-01-01'")


def test_real_treasury_butterflies(real_home):
    history = eigenhouse.sql("FROM pca_butterfly('2 Yr', '5 Yr', '10 Yr')").set_index("date")
    assert history.z_score["2002":"2007"].resample("YE").count().min() >= 249
    assert round(history.spread_bp.diff()["2021-03-10"]) == 45
    assert round(history.pnl_bp["2021-03-10"], 1) == -1.8
    screen = eigenhouse.sql("FROM butterfly_screen(as_of := '2014-07-23')")
    [trade] = screen.query("short_wing == '3 Mo' and belly == '5 Yr' and long_wing == '30 Yr'").itertuples()
    assert trade.is_ill_conditioned
    assert np.isnan(trade.short_weight)
    assert trade.rank > screen.z_score.count()


def test_real_jgb_butterfly_matches_numpy():
    path = get_shared_path("curves/japan/jgbcme_all.csv")
    write_config(build_config_enabling() + "analyses.jgb_value.enabled = false")
    run_cli_checked("import", "jgb", path)
    actual = eigenhouse.sql("FROM pca_butterfly('2Y', '5Y', '10Y', model := 'jgb_changes')").set_index("date")
    tenors = eigenhouse.sql("SELECT tenor_months FROM yield_curve_loadings").tenor_months
    yields = pd.read_csv(path, skiprows=1, index_col=0, na_values="-", parse_dates=True, encoding="latin-1")
    yields = 100 * yields.loc[:"2026-03-31", [f"{months / 12:g}Y" for months in tenors]].tail(253)
    legs = yields.columns.get_indexer(["2Y", "5Y", "10Y"])
    spread = yields.iloc[1:, legs] @ compute_butterfly_weights(compute_eigenvectors(yields.diff())[legs])
    assert actual.spread_bp["2026-03-31"] == pytest.approx(spread.iloc[-1])
    assert actual.z_score["2026-03-31"] == pytest.approx((spread.iloc[-1] - spread.mean()) / spread.std())
