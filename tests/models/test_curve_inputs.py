"""Each curve analysis keeps its own unit, yields and tenors, from its input to every macro."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import eigenhouse
from eigenhouse import EigenhouseError
from eigenhouse.tasks.readers.inference.tenors import find_tenor, get_tenor_months
from eigenhouse.warehouse.curve_backfill import backfill_curve_analyses
from eigenhouse.warehouse.memory import create_memory_warehouse
from tests.models.desk_support import (
    YIELDS,
    analyse_curve,
    build_book,
    compute_butterfly_weights,
    compute_eigenvectors,
    generate_curve,
)
from tests.support import build_config_enabling, import_yields, query_rows, query_value, write_config

pytestmark = pytest.mark.slow

CURVE = generate_curve()
BOOK = build_book({"2 Yr": 100, "120M": -300})
BUTTERFLY_QUERY = "FROM pca_butterfly('2 Yr', '60m', '10Y', model := 'own')"
SHOCK_QUERY = "FROM dv01_shock('book', 2, model := 'own')"


def test_sql_and_reader_parse_tenors_alike():
    titles = [
        *("10 Yr", "10y", " 18M ", "1.5 Month", "BC_1_5MONTH", "BC_10YEAR", "X1.5.Mo", "1,5 yr", "13 Weeks"),
        *("2-year", "30 yr (%)", "DGS10", "DGS3MO", "DFII5", "RIFLGFCM03_N.B", "RIFLGFCY10_N.B", "SVENPY05"),
        *(
            "SR_10Y",
            "UST 0.5y yield",
            "5 year (60 months)",
            "1 to 3 year",
            "over 10 years",
            "2Y 10Y",
            "2Y10Y",
        ),
        *("10", "", "long", "2s10s", "10 days"),
    ]
    with create_memory_warehouse() as connection:
        rows = connection.execute("SELECT parse_tenor_months(t) FROM unnest(?) AS u(t)", [titles]).fetchall()
    expected = {title: (tenor := find_tenor(title)) and get_tenor_months(tenor) for title in titles}
    assert {title: months for title, (months,) in zip(titles, rows, strict=True)} == expected


@pytest.mark.parametrize(
    ("factor", "options"),
    [
        (1, {}),
        (1, {"multiply": 100}),
        (100, {"unit": "bp"}),
        (0.01, {"unit": "decimal"}),
        (0.01, {"multiply": 100, "unit": "percent", "start": "1970-02-02"}),
    ],
)
def test_answers_are_in_basis_points_of_the_own_curve(factor, options):
    analyse_curve(CURVE * factor, **options)
    window, legs = 100 * CURVE.diff().tail(60), [1, 2, 4]
    vectors = compute_eigenvectors(window)
    spread = 100 * CURVE.iloc[-1, legs] @ compute_butterfly_weights(vectors[legs])
    assert eigenhouse.sql(BUTTERFLY_QUERY).spread_bp.iloc[-1] == pytest.approx(spread)
    level = np.abs(vectors[:, 0])
    profit = -2 * (window @ level).std() * (100 * level[1] - 300 * level[4])
    assert eigenhouse.sql(SHOCK_QUERY, book=BOOK).profit[0] == pytest.approx(profit)


@pytest.mark.parametrize(
    ("factor", "options", "message"),
    [
        (100, {}, "unit of own is unknown"),
        (0.01, {}, "unit of own is unknown"),
        (1, {"unit": "USD"}, "unit of own is unknown"),
        (1, {"transform": "none"}, "requires an analysis of yield changes"),
        (1, {"transform": "log-return"}, "log-return"),
        (1, {"curve": False}, "not a fitted yield curve"),
    ],
)
def test_unsuitable_analysis_is_refused(factor, options, message):
    analyse_curve(CURVE * factor, **options)
    for query in (SHOCK_QUERY, "FROM book_var('book', model := 'own') WHERE is_breach"):
        with pytest.raises(EigenhouseError, match=message):
            eigenhouse.sql(query, book=BOOK)


def test_correlation_pca_gives_the_same_total_risk_and_neutral_weights():
    analyse_curve(CURVE, scale=True)
    window = 100 * CURVE.diff().tail(60)
    risk = eigenhouse.sql("FROM dv01_exposure('book', model := 'own')", book=BOOK)
    assert np.linalg.norm(risk.daily_sd) == pytest.approx((100 * window["2Y"] - 300 * window["10Y"]).std())
    loadings = compute_eigenvectors(window / window.std()) * window.std().to_numpy()[:, None]
    weights = eigenhouse.sql(BUTTERFLY_QUERY).filter(like="weight").iloc[-1]
    assert_allclose(weights, compute_butterfly_weights(loadings[[1, 2, 4]]))


def test_weekly_analysis_has_the_last_yields_of_each_week():
    curve = CURVE.copy()
    curve.loc["1970-03-06", "2Y"] = np.nan
    analyse_curve(curve, frequency="weekly", window=20)
    yields = eigenhouse.sql("FROM analysis_yields WHERE tenor_months = 24 ORDER BY date").yield_pct
    assert_allclose(yields, curve["2Y"].resample("W").last()[1:])


def test_columns_that_are_not_maturities_match_by_name_only():
    analyse_curve(CURVE.set_axis(list("abcdef"), axis=1), curve=True)
    assert len(eigenhouse.sql("FROM pca_butterfly('a', 'C', 'f', model := 'own')")) == 100
    with pytest.raises(EigenhouseError, match="tenor 2M is not"):
        eigenhouse.sql(SHOCK_QUERY, book=build_book({"2M": 1}))


def test_moves_ignore_capping_and_imputation():
    curve = CURVE.copy()
    curve.iloc[50, 2] = np.nan
    analyse_curve(curve, cap=0.08, missing="impute", rolling="none")
    moves = eigenhouse.sql("FROM analysis_moves ORDER BY date, tenor_months")
    assert_allclose(moves.move_bp, 100 * curve.diff().stack().dropna())


def test_stored_curve_is_converted_not_copied_and_covers_every_quoted_tenor():
    write_config(
        build_config_enabling("yield_changes", "yield_value") + "analyses.yield_value.multiply = 100"
    )
    yields = YIELDS.head(320).copy()
    blank_day, bad_day = yields.index[[280, 300]]
    yields.loc[blank_day, "3 Mo"], yields.loc[bad_day, "10 Yr"] = np.nan, 0
    import_yields(yields)
    assert query_rows("SELECT date, item FROM quarantined_values") == [(bad_day.date(), "10 Yr")]
    yields.loc[bad_day, "10 Yr"] = np.nan
    assert query_value("SELECT count(*) FROM curve_analysis_yields") == 0
    assert query_value("SELECT min(yield_pct) FROM analysis_yields WHERE tenor = '10 Yr'") > 1

    changes = 100 * yields.diff()
    moves = eigenhouse.sql("FROM curve_moves WHERE curve = 'treasury' ORDER BY date, tenor_months")
    assert_allclose(moves.move_bp, changes.stack().dropna(), atol=1e-9)
    vectors = compute_eigenvectors(changes.dropna())[1:, :3]
    scores = np.linalg.lstsq(vectors, changes.loc[blank_day][1:])[0]
    parts = moves.loc[moves.date == blank_day, ["level_bp", "slope_bp", "curvature_bp"]]
    assert_allclose(parts, vectors * scores, atol=1e-9)

    window = 100 * yields.loc[:, "1 Yr":].dropna().tail(252)
    residual_axes = compute_eigenvectors(window)[:, 3:]
    residuals = eigenhouse.sql("FROM curve_residuals ORDER BY date, tenor_months").tail(8)
    expected = (window - window.mean()).iloc[-1] @ residual_axes @ residual_axes.T
    assert_allclose(residuals.residual_bp, expected, atol=1e-8)


def test_backfill_gives_the_same_answers_or_a_refusal(synthetic_home, settings):
    analyse_curve(CURVE, multiply=100, unit="bp")
    analyse_curve(CURVE, name="no_unit")
    queries = ["FROM pca_butterfly('2Y', '5Y', '10Y')", "FROM yield_residuals ORDER BY ALL", SHOCK_QUERY]
    expected = [eigenhouse.sql(query, book=BOOK) for query in queries]
    with duckdb.connect(settings.paths.warehouse) as connection:
        connection.execute("DELETE FROM curve_analyses; DELETE FROM curve_analysis_yields")
        backfill_curve_analyses(connection)
    for query, frame in zip(queries, expected, strict=True):
        assert_frame_equal(eigenhouse.sql(query, book=BOOK), frame)
    with pytest.raises(EigenhouseError, match="own was stored without its yields"):
        eigenhouse.sql(BUTTERFLY_QUERY)
    with pytest.raises(EigenhouseError, match="unit of no_unit is unknown"):
        eigenhouse.sql("FROM dv01_shock('book', 2, model := 'no_unit')", book=BOOK)


def test_cutting_the_history_changes_no_earlier_row():
    curve, book = generate_curve(480), build_book({"18M": 100, "7Y": -40, "9Y": 60})
    curve.iloc[:430, 3] = np.nan  # first quoted after the cut
    curve.iloc[100:140, 5] = np.nan
    cut_date = curve.index[400]
    analyse_curve(curve)
    analyse_curve(curve[:cut_date], name="cut")
    as_of = f"as_of := '{cut_date - pd.Timedelta(days=20):%F}'"
    for call in (
        "pca_butterfly('2Y', '5Y', '10Y', ",
        "pca_steepener('2Y', '30Y', ",
        "rolling_moves(",
        "book_pnl('book', ",
        "book_var('book', ",
        f"butterfly_screen({as_of}, ",
        f"steepener_screen({as_of}, ",
        f"dv01_exposure('book', {as_of}, ",
        f"dv01_shock('book', 3, {as_of}, ",
        f"dv01_hedge('book', ['2Y', '10Y'], {as_of}, ",
    ):
        full, cut = (eigenhouse.sql(f"FROM {call}model := '{name}')", book=book) for name in ("own", "cut"))
        assert len(cut), call
        assert_frame_equal(full[full.date <= cut_date], cut, rtol=1e-8, obj=call)
