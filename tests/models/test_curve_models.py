"""`curve_rates`, `curve_model_fits`, `bond_dv01` and the `curve_rate` option."""

import datetime as dt

import duckdb
import numpy as np
import pandas as pd
import pytest

import eigenhouse
from eigenhouse.tasks.demo.generators import generate_yield_history
from eigenhouse.tasks.stats.curves.rates import compute_curve_rates
from tests.stats.test_curves import CONVENTIONS, YEARS, generate_yields
from tests.support import build_config_enabling, import_yields, query_frame, query_rows, write_config
lazy from tests import quantlib_reference

TENORS = ["1M", "3M", "6M", "9M", "1Y", "2Y", "3Y", "5Y", "7Y", "10Y", "20Y", "30Y"]
YIELDS = pd.DataFrame(generate_yields(30), pd.bdate_range("2024-01-02", periods=30, name="date"), TENORS)
# The rows are independent curves, whose moves are too large for the unit to be inferred.
PERCENT = {"unit": "percent"}
PAR = {"yield_type": "par", "compounding": "semiannual", **PERCENT}


def query_dv01(result, bond_values, arguments=""):
    connection = result._fit.connection
    connection.execute(
        f"CREATE OR REPLACE TEMP TABLE bonds AS FROM (VALUES {bond_values}) t(id, coupon_pct, maturity, face)"
    )
    return connection.execute(f"FROM bond_dv01('bonds', model := 'unnamed' {arguments})").df()


@pytest.fixture(scope="module")
def par_result():
    return eigenhouse.analyse(YIELDS, exclude=["9M"], columns=TENORS[1:], **PAR)


@pytest.mark.parametrize("conventions", CONVENTIONS)
def test_bond_dv01_matches_quantlib(conventions):
    ql = quantlib_reference.ql
    result = eigenhouse.analyse(YIELDS, yield_type=conventions[0], compounding=conventions[1], **PERCENT)
    settlement, yields = ql.Date(13, 1, 2024), YIELDS.loc["2024-01-12"].to_numpy()  # a Saturday
    for maturity, coupon_pct, frequency in [
        ("2024-03-01", 5, 2),
        ("2028-08-31", 4.25, 2),
        ("2031-01-13", 0, 2),
        ("2055-05-15", 3, 1),
    ]:
        arguments = f", as_of := '2024-01-13', coupons_per_year := {frequency}"
        actual = query_dv01(result, f"('a', {coupon_pct}, '{maturity}', 1e6)", arguments)
        bond = settlement, ql.Date.from_date(dt.date.fromisoformat(maturity)), coupon_pct, 1e6, frequency
        prices = np.array(
            [
                quantlib_reference.price_bond(*bond, YEARS, yields + shift, *conventions)
                for shift in np.vstack([-np.eye(len(YEARS)), np.eye(len(YEARS))]) / 1000
            ]
        )
        expected = 5 * np.subtract(*prices.reshape(2, -1))
        dv01 = actual.set_index("tenor")["dv01"].reindex(TENORS, fill_value=0)
        np.testing.assert_allclose(dv01, expected, rtol=1e-6, atol=1e-4)


def test_bond_dv01_uses_the_analysis_tenors_and_omits_matured_bonds(par_result):
    rows = query_dv01(par_result, "(1, 4, '2024-03-01', -100), (2, 4, '2020-01-01', 100)")
    assert rows[["id", "tenor"]].to_numpy().tolist() == [["1", "3M"]]
    assert rows["dv01"].item() == pytest.approx(-102 * 18 / 364 / 1e4, rel=0.01)


@pytest.mark.parametrize(
    ("bond_values", "arguments", "message"),
    [
        ("('a', NULL, '2030-01-01', 1)", "", "a lacks coupon_pct"),
        ("('a', 1, NULL, 1)", "", "a lacks coupon_pct"),
        ("('a', 1, '9999-12-31', 1)", "", "over 150 years"),
        ("('a', 1, '2030-01-01', 1)", ", as_of := '2020-01-01'", "no curve rates on or before 2020-01-01"),
        ("('a', 1, '2030-01-01', 1)", ", coupons_per_year := 4", "must be 1 or 2"),
    ],
)
def test_bond_dv01_refuses_invalid_input(par_result, bond_values, arguments, message):
    with pytest.raises(duckdb.InvalidInputException, match=message):
        query_dv01(par_result, bond_values, arguments)


@pytest.mark.parametrize("curve_rate", ["zero", "forward"])
def test_pca_runs_on_the_published_rates(curve_rate):
    result = eigenhouse.analyse(YIELDS, curve_rate=curve_rate, scale=False, **PAR)
    rates = result["analysis_curve_rates"].pivot(index="date", columns="tenor")
    np.testing.assert_allclose(rates["yield_pct"][TENORS], YIELDS)
    expected = np.linalg.eigvalsh(rates[f"{curve_rate}_pct"].cov())[::-1]
    np.testing.assert_allclose(result["pca_components"]["eigenvalue"], expected, atol=1e-10)


def test_decimal_input_gives_the_same_rates_and_fits():
    options = {"curve_model": "nelson-siegel", "tau": 2, "transform": "diff", **PAR}
    expected = eigenhouse.analyse(YIELDS, **options)
    actual = eigenhouse.analyse(YIELDS / 100, multiply=10_000, **options | {"unit": "bp"})
    for name in ("analysis_curve_rates", "curve_model_fits"):
        pd.testing.assert_frame_equal(actual[name], expected[name])


def test_curve_model_skips_dates_with_too_few_tenors():
    frame = YIELDS.copy()
    frame.iloc[5, 5:] = frame.iloc[6, 8:] = np.nan
    fits = eigenhouse.analyse(frame, curve_model="svensson", start="2024-01-04", **PERCENT)[
        "curve_model_fits"
    ]
    assert fits["date"].tolist() == frame.index[2:].delete(3).tolist()
    assert fits["tenors"].tolist()[2:5] == [12, 8, 12]
    assert 1 < fits["rmse_bp"].median() < 3


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (YIELDS, {"tau": 2}, "`tau` requires `curve_model`"),
        (YIELDS, {"tau": 2, "curve_model": "svensson"}, "`tau` requires `curve_model`"),
        (YIELDS, {"tau": 1e6, "curve_model": "nelson-siegel", **PERCENT}, "`tau` must be"),
        (YIELDS, {"curve_rate": "zero"}, "both `yield_type`"),
        (YIELDS, {"yield_type": "par"}, "both `yield_type`"),
        (YIELDS, {"curve_rate": "forward", "curve_model": "svensson", **PAR}, "Set `curve_rate`"),
        (YIELDS[TENORS[:5]], {"curve_model": "svensson", **PERCENT}, "requires 6 tenors"),
        (YIELDS.rename(columns={"1M": "other"}), {"curve_model": "svensson"}, "'other' is not"),
        (YIELDS.rename(columns={"1M": "12M"}), PAR, "same tenor"),
        (YIELDS.reset_index(drop=True), {"curve_model": "svensson"}, "one row per day"),
        (YIELDS / 100, PAR | {"unit": None}, "Set `unit`"),
    ],
)
def test_invalid_options_are_refused(frame, options, message):
    with pytest.raises(eigenhouse.EigenhouseError, match=message):
        eigenhouse.analyse(frame, **options)


@pytest.mark.slow
def test_stored_rates_follow_new_and_corrected_yields():
    write_config(build_config_enabling("yield_levels", "yield_history"))
    history = generate_yield_history(end="2019-06-30").head(40)
    assert import_yields(history.head(30)).exit_code == 0
    early_query = f"FROM curve_rates WHERE date < '{history.index[29]}' ORDER BY ALL"
    early_rows = query_rows(early_query)
    history.loc[history.index[29], "10 Yr"] += 0.02
    assert import_yields(history, "--replace").exit_code == 0
    assert query_rows(early_query) == early_rows
    zeros = query_frame("FROM curve_rates").pivot(index="date", columns="tenor_months", values="zero_pct")
    yields = query_frame("FROM curve_yields").pivot(index="date", columns="tenor_months", values="yield_pct")
    expected = compute_curve_rates(yields.columns.to_numpy() / 12, yields.to_numpy(), "par", "semiannual")
    assert len(zeros) == 40
    np.testing.assert_allclose(zeros, expected.zero_pct)
