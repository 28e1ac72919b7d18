"""The views and macros, compared with independent numpy calculations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import hadamard

import eigenhouse
from eigenhouse import EigenhouseError
from eigenhouse.tasks.demo.generators import generate_index_prices, generate_yield_history
from tests.models.desk_support import compute_eigenvectors, compute_half_life
from tests.support import (
    build_config_enabling,
    query_rows,
    run_cli_checked,
    write_config,
)

pytestmark = pytest.mark.slow

YIELDS = generate_yield_history()
MOVES = 100 * YIELDS.loc[:, "3 Mo":].diff().dropna()
BOOK = pd.DataFrame({"tenor": ["2 Yr", "7 yr", "30 Yr", "2 Yr"], "dv01": [100.0, -250, 40, 20]})


def test_curve_loadings_follow_sign_convention(synthetic_home):
    for _, curve in eigenhouse.sql("FROM yield_curve_loadings").groupby("analysis"):
        assert (curve.level > 0).all()
        assert curve.slope.iloc[0] < 0 < curve.slope.iloc[-1]
        assert curve.curvature.iloc[[0, -1]].max() < 0 < curve.curvature.iloc[len(curve) // 2]


def test_yield_moves_are_projections_that_sum_to_the_move(synthetic_home):
    decomposition = eigenhouse.sql("FROM yield_moves ORDER BY date, tenor_months")
    assert_allclose(decomposition.move_bp, MOVES.to_numpy().ravel(), atol=1e-9)
    assert_allclose(
        decomposition.level_bp
        + decomposition.slope_bp
        + decomposition.curvature_bp
        + decomposition.residual_bp,
        decomposition.move_bp,
        atol=1e-9,
    )
    for axis, name in zip(
        compute_eigenvectors(MOVES).T, ("level_bp", "slope_bp", "curvature_bp"), strict=False
    ):
        assert_allclose(decomposition[name], np.outer(MOVES @ axis, axis).ravel(), atol=1e-9)


def test_yield_residuals_use_trailing_window(synthetic_home):
    window = YIELDS.loc[:"2022-06-15", "1 Yr":].tail(252)
    residual_axes = compute_eigenvectors(window)[:, 3:]
    residuals = 100 * (window - window.mean()).to_numpy() @ residual_axes @ residual_axes.T
    actual = eigenhouse.sql("FROM yield_residuals WHERE date = '2022-06-15' ORDER BY tenor_months")
    assert_allclose(actual.residual_bp, residuals[-1], atol=1e-9)
    assert_allclose(actual.z_score, residuals[-1] / residuals.std(axis=0, ddof=1), atol=1e-9)


def test_butterfly_is_pc_neutral_without_look_ahead(synthetic_home):
    legs = ["2 Yr", "5 Yr", "10 Yr"]
    butterflies = eigenhouse.sql("FROM pca_butterfly(?, ?, ?)", legs).set_index("date")
    assert butterflies.index.tolist() == MOVES.index[251:].tolist()
    for day, butterfly in butterflies.iloc[[0, 400, -1]].iterrows():
        weights = butterfly[["short_weight", "belly_weight", "long_weight"]].to_numpy(dtype=float)
        window = MOVES[:day].tail(252)
        assert_allclose(
            weights @ compute_eigenvectors(window)[window.columns.get_indexer(legs), :2], 0, atol=1e-9
        )
        spread = 100 * YIELDS.loc[window.index, legs] @ weights
        expected = [
            spread.iloc[-1],
            (spread.iloc[-1] - spread.mean()) / spread.std(),
            compute_half_life(spread, critical_value=-2.873125),
        ]
        assert_allclose(butterfly["spread_bp":"half_life_days"].astype(float), expected, rtol=1e-6)


def test_dv01_exposure_and_shock_match_numpy(synthetic_home):
    dv01 = BOOK.groupby(BOOK.tenor.str.title()).dv01.sum().reindex(MOVES.columns, fill_value=0)
    risk = eigenhouse.sql("FROM dv01_exposure('book', whole_sample := true)", book=BOOK)
    assert_allclose(risk.exposure.abs(), np.abs(dv01 @ compute_eigenvectors(MOVES)))
    assert_allclose(risk.risk_share, risk.daily_sd**2 / (MOVES @ dv01).var())
    long_book = pd.DataFrame({"tenor": ["10 Yr"], "dv01": [1000]})
    [level_shock_profit] = eigenhouse.sql(
        "SELECT profit FROM dv01_shock('book', 2, whole_sample := true) WHERE label = 'level'", book=long_book
    ).profit
    level_axis = compute_eigenvectors(MOVES)[:, 0]
    assert level_shock_profit == pytest.approx(-1000 * 2 * (MOVES @ level_axis).std() * abs(level_axis[7]))


@pytest.mark.parametrize("hedges", [["10 Yr"], ["10 Yr", "2 Yr"], ["1 Yr", "5 Yr", "30 Yr"]])
def test_dv01_hedge_neutralizes_leading_components(synthetic_home, hedges):
    hedge = eigenhouse.sql(f"FROM dv01_hedge('book', {hedges})", book=BOOK)
    assert hedge.tenor.tolist() == hedges
    net_risk = eigenhouse.sql("FROM dv01_exposure('book')", book=pd.concat([BOOK, hedge[["tenor", "dv01"]]]))
    assert_allclose(net_risk.exposure[: len(hedges)], 0, atol=1e-9)
    assert net_risk.daily_sd[len(hedges)] > 0.01
    assert_allclose(hedge.daily_sd_after, np.linalg.norm(net_risk.daily_sd))


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("FROM dv01_exposure('invalid_book')", "40 Yr is beyond"),
        ("FROM dv01_hedge('invalid_book', ['2 Yr'])", "40 Yr is beyond"),
        ("FROM dv01_exposure('book', model := 'nothing')", "nothing"),
        ("FROM dv01_hedge('book', ['2 Yr', '2 Yr'])", "different tenors"),
        ("FROM pca_butterfly('2 Yr', '4 Yr', '10 Yr')", "different tenors"),
        ("FROM pca_butterfly('2 Yr', '5 Yr', '10 Yr', model := 'yield_levels')", "rolling"),
        ("FROM similar_tracks('nothing', 3)", "no track with id nothing"),
    ],
)
def test_invalid_macro_argument_raises(synthetic_home, query, message):
    with pytest.raises(EigenhouseError, match=message):
        eigenhouse.sql(query, book=BOOK, invalid_book=BOOK.replace("30 Yr", "40 Yr"))


def test_effective_bets_counts_equal_uncorrelated_risks():
    returns = pd.DataFrame(hadamard(16)[:, 1:6] * 0.013 + 0.001, columns=list("vwxyz"))
    eigenhouse.analyse(returns, scale=False, name="assets")
    for weights, bets in (([0.2] * 5, 5), ([1, 0, 0, 0, 0], 1)):
        holdings = pd.DataFrame({"ticker": returns.columns, "weight": weights})
        assert eigenhouse.sql(
            "FROM effective_bets('holdings', model := 'assets')", holdings=holdings
        ).bets.item() == pytest.approx(bets)


def test_market_stress_and_principal_portfolios_match_numpy(synthetic_home):
    returns = (
        np.log(generate_index_prices()).diff().dropna().drop(pd.to_datetime(["2013-06-13", "2013-06-14"]))
    )
    window = returns.tail(252)
    last = eigenhouse.sql("FROM market_stress WHERE analysis = 'sa_indices' ORDER BY date").iloc[-1]
    eigenvalues, deviation = np.linalg.eigvalsh(window.cov()), window.iloc[-1] - window[:-1].mean()
    assert last.absorption_ratio == pytest.approx(eigenvalues[-2:].sum() / eigenvalues.sum())
    assert last.turbulence == pytest.approx(deviation @ np.linalg.solve(window[:-1].cov(), deviation))
    holdings = pd.DataFrame({"ticker": returns.columns, "weight": 0.1})
    assert eigenhouse.sql(
        "FROM principal_portfolios('holdings')", holdings=holdings
    ).variance.sum() == pytest.approx(returns.mean(axis=1).var())


def test_suspect_prints_flags_reversed_price_spike():
    write_config(build_config_enabling())
    prices = pd.DataFrame(
        {"blip": [100, 70, 101, 102], "crash": [100, 70, 71, 69]}, pd.bdate_range("2024-01-02", periods=4)
    )
    prices.rename_axis("date").to_csv("prices.csv")
    run_cli_checked("import", "jse", "prices.csv")
    assert query_rows("SELECT ticker, price FROM suspect_prints") == [("blip", 70)]
