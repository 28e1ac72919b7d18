"""The risk, profit and value at risk of a book of DV01, compared with numpy, pandas and scipy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import eigenhouse
from eigenhouse import EigenhouseError
from tests.models.desk_support import (
    BACKTEST_BOOKS,
    MONTHS,
    MOVES,
    analyse_curve,
    build_book,
    compute_eigenvectors,
    generate_curve,
)

pytestmark = pytest.mark.slow

BOOK = build_book({"1M": 30, "18M": -400, "7 yr": -250, "15 Yr": 900, "30Y": 40})
DV01 = np.array([30, 0, -200, -200, 0, 0, -250, 450, 450, 40.0])
PNL = -MOVES @ DV01


@pytest.mark.parametrize(
    ("arguments", "window"),
    [
        ("", MOVES.tail(252)),
        (", as_of := '2022-06-19'", MOVES[:"2022-06-17"].tail(252)),
        (", whole_sample := true", MOVES),
    ],
    ids=["latest", "as_of", "whole_sample"],
)
def test_exposure_uses_the_selected_window(synthetic_home, arguments, window):
    risk = eigenhouse.sql(f"FROM dv01_exposure('book'{arguments})", book=BOOK)
    vectors = compute_eigenvectors(window)[:, :3]
    assert_allclose(risk.exposure[:3].abs(), np.abs(DV01 @ vectors))
    assert_allclose(risk.daily_sd[:3], (window @ vectors).std() * np.abs(DV01 @ vectors))
    assert_allclose(risk.risk_share, risk.daily_sd**2 / (window @ DV01).var())


def test_ewma_risk_weights_the_residuals_too():
    curve = generate_curve()
    analyse_curve(curve, covariance="ewma", half_life=15)
    risk = eigenhouse.sql("FROM dv01_exposure('book', model := 'own')", book=build_book({"5Y": 1, "7Y": -1}))
    pnl = 100 * (curve["5Y"] - curve["7Y"]).diff().tail(60)
    assert np.linalg.norm(risk.daily_sd) == pytest.approx(pnl.ewm(halflife=15).std().iloc[-1])


@pytest.mark.parametrize("months", [[120], [24, 180], [12, 60, 120, 360]])
def test_minimum_variance_hedge_is_the_regression(synthetic_home, months):
    window = MOVES.tail(252)
    legs = np.array([np.interp(months, MONTHS, unit) for unit in np.eye(len(MONTHS))])
    expected = -np.linalg.solve(legs.T @ window.cov() @ legs, legs.T @ window.cov() @ DV01)
    hedges = [f"{count}M" for count in months]
    hedge = eigenhouse.sql(f"FROM dv01_hedge('book', {hedges}, method := 'minimum-variance')", book=BOOK)
    assert_allclose(hedge.dv01, expected)
    assert_allclose(hedge.daily_sd_before, (window @ DV01).std())
    assert_allclose(hedge.daily_sd_after, (window @ (DV01 + legs @ expected)).std())


def test_profit_and_moves_are_attributed_by_the_window_of_their_day(synthetic_home):
    result = eigenhouse.sql("FROM book_pnl('book')", book=BOOK).set_index("date")
    assert_allclose(result.pnl, PNL, atol=1e-8)
    window = MOVES[:"2022-06-15"].tail(252)
    vectors = compute_eigenvectors(window)[:, :3]
    parts = vectors * (window.iloc[-1].to_numpy() @ vectors)
    moves = eigenhouse.sql("FROM rolling_moves() WHERE date = '2022-06-15'")
    assert_allclose(moves[["level_bp", "slope_bp", "curvature_bp"]], parts)
    expected = [*(-DV01 @ parts), PNL["2022-06-15"] + DV01 @ parts.sum(axis=1)]
    assert_allclose(result.loc["2022-06-15", "level":], expected)


def test_day_without_a_tenor_of_the_book_has_no_row():
    curve = generate_curve()
    curve.iloc[:20, 2] = curve.iloc[70:100, 5] = np.nan
    analyse_curve(curve)
    changes = 100 * curve.diff()
    for positions, expected in (
        ({"10Y": 1}, -changes["10Y"]),
        ({"10Y": 1, "30Y": -1}, changes["30Y"] - changes["10Y"]),
        # Before the 5Y is quoted, interpolation would give this butterfly a profit of exactly 0.
        ({"2Y": 2, "5Y": -5, "7Y": 3}, -changes[["2Y", "5Y", "7Y"]] @ [2, -5, 3]),
    ):
        result = eigenhouse.sql("FROM book_pnl('book', model := 'own')", book=build_book(positions))
        assert_allclose(result.pnl, expected.dropna())


@pytest.mark.parametrize("method", ["filtered-historical", "historical", "ewma-normal", "normal"])
def test_value_at_risk_matches_pandas(synthetic_home, method):
    query = f"FROM book_var('book', confidence := 0.975, method := '{method}')"
    result = eigenhouse.sql(query, book=BOOK).set_index("date")
    ewma_sd = np.sqrt((PNL**2).ewm(alpha=0.06).mean()).shift()
    for day in result.index[[0, 500, -1]]:
        is_filtered = method == "filtered-historical"
        losses = -((PNL / ewma_sd * ewma_sd[day])[30:] if is_filtered else PNL)[:day][:-1].tail(1000)
        if method.endswith("normal"):
            sd = ewma_sd[day] if method == "ewma-normal" else np.sqrt((losses**2).mean())
            expected = sd * stats.norm.ppf(0.975), sd * stats.norm.pdf(stats.norm.ppf(0.975)) / 0.025
        else:
            tail = losses.nlargest((len(losses) + 1) // 40)
            expected = np.quantile(losses, 0.975, method="weibull"), tail.mean()
        assert_allclose(result.loc[day, ["value_at_risk", "expected_shortfall"]].astype(float), expected)
    assert result.is_breach.tolist() == (-result.pnl > result.value_at_risk).tolist()
    assert_allclose(result.next_value_at_risk[:-1], result.value_at_risk[1:])


def test_default_passes_kupiec_on_heavy_tails_and_the_normal_method_fails():
    # More days than 0.94 ** -days can represent.
    generator, base = np.random.default_rng(0), generate_curve(12_500)
    regimes = np.exp(0.6 * np.sin(np.arange(len(base)) / 150)) / np.sqrt(
        generator.chisquare(5, len(base)) / 3
    )
    analyse_curve(base.diff().mul(regimes, axis=0).cumsum().dropna(), unit="percent", rolling="none")
    for name, positions in BACKTEST_BOOKS.items():
        query, book = "FROM book_var_backtest('book', model := 'own'{})", build_book(positions)
        result = eigenhouse.sql(query.format(""), book=book).iloc[0]
        likelihoods = stats.binom.logpmf(result.breaches, result.days, [result.breach_share, 0.01])
        assert result.p_value == pytest.approx(stats.chi2.sf(2 * (likelihoods[0] - likelihoods[1]), 1))
        assert result.days > 12_000
        assert not result.is_rejected, name
        assert eigenhouse.sql(query.format(", method := 'normal'"), book=book).is_rejected.item(), name


def test_real_treasury_books(real_home):
    for name, positions in BACKTEST_BOOKS.items():
        result = eigenhouse.sql("FROM book_var_backtest('book')", book=build_book(positions))
        assert result.p_value.item() > 0.05, name
    book = build_book({"2 Yr": -4000, "10 Yr": 9000, "30 Yr": 2500})
    for arguments, expected in (("", 34_111), (", whole_sample := true", 50_227)):
        risk = eigenhouse.sql(f"FROM dv01_exposure('book'{arguments})", book=book)
        assert round(np.linalg.norm(risk.daily_sd)) == expected
    moves = eigenhouse.sql("FROM yield_moves WHERE tenor = '10 Yr' AND strftime(date, '%Y-%m') = '2008-12'")
    assert moves.move_bp.sum() == pytest.approx(-68)


def test_bonds_are_a_book(synthetic_home):
    maturities = pd.to_datetime(["2025-02-15", "2033-05-15", "2054-11-15"])
    bonds = pd.DataFrame({"id": list("abc"), "coupon_pct": 4.0, "maturity": maturities, "face": 1e6})
    book = eigenhouse.sql("FROM bond_dv01('bonds')", bonds=bonds)
    result = eigenhouse.sql("WITH book AS (FROM bond_dv01('bonds')) FROM book_var('book')", bonds=bonds)
    dv01 = book.groupby("tenor").dv01.sum().reindex(MOVES.columns, fill_value=0)
    assert_allclose(result.pnl, (-MOVES @ dv01)[result.date], atol=1e-6)


def test_invalid_arguments_are_refused(synthetic_home):
    books = {
        "book": BOOK,
        "too_long": build_book({"2Y": 1, "40Y": 1}),
        "blank": build_book({"2Y": np.nan}),
        "unknown": build_book({"belly": 1}),
        "flat": build_book({"10Y": 1, "15Y": -2, "20Y": 1}),
        "empty": BOOK.head(0),
    }
    for call, message in {
        "dv01_exposure('too_long')": "40Y is beyond 30 Yr",
        "book_pnl('too_long')": "40Y is beyond",
        "dv01_shock('blank', 1)": "dv01 of 2Y is missing",
        "book_var('unknown')": "tenor belly is not a maturity",
        "book_var('flat')": "nets to zero",
        "book_var('empty')": "has no position",
        "dv01_hedge('empty', ['2Y'])": "has no rows",
        "dv01_exposure('book', as_of := '1999-01-01')": "before the first window",
        "dv01_exposure('book', as_of := '2024-01-01', whole_sample := true)": "cannot be combined",
        "dv01_hedge('book', [])": "at least one tenor",
        "dv01_hedge('book', ['2Y', '24M'])": "different tenors",
        "dv01_hedge('book', ['belly'])": "`hedges` has belly",
        "dv01_hedge('book', ['1Y', '2Y', '5Y', '10Y'])": "at most 3 tenors",
        "dv01_hedge('book', ['2Y'], method := 'best')": "`method` must be",
        "book_var('book', method := 'best')": "`method` must be",
        "book_var('book', confidence := 99)": "`confidence` must be",
        "book_var_backtest('book', confidence := 0.01)": "`confidence` must be",
    }.items():
        with pytest.raises(EigenhouseError, match=message):
            eigenhouse.sql(f"FROM {call}", **books)


def test_short_or_whole_sample_analysis_refuses_what_needs_history():
    analyse_curve(generate_curve(), rolling="none")
    assert eigenhouse.sql("FROM dv01_exposure('book', model := 'own')", book=BOOK).date.isna().all()
    for call, message in {
        "dv01_exposure('book', as_of := '1970-06-01', ": "requires a rolling analysis",
        "book_pnl('book', ": "requires a rolling analysis",
        "book_var('book', ": "requires over 280 days",
    }.items():
        with pytest.raises(EigenhouseError, match=message):
            eigenhouse.sql(f"FROM {call}model := 'own')", book=BOOK)
