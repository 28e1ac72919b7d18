"""Units, size limits and look-ahead of the rates desk's queries, on curves unlike the Treasury's."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import eigenhouse
from eigenhouse.errors import EigenhouseError
from eigenhouse.warehouse.schema.catalog import DERIVED_RELATIONS
from tests.models.desk_support import analyse_curve, build_book, generate_curve
from tests.shared_data import ROOT, get_shared_path
from tests.support import (
    build_config_enabling,
    query_rows,
    run_cli,
    run_cli_checked,
    use_home,
    write_config,
)

CURVE = generate_curve()
# In basis points, its values also look like percent.
LOW_CURVE = 0.15 + (CURVE - CURVE.mean().mean()) / 10
ANNUAL_PAR = {"yield_type": "par", "compounding": "annual"}
SHOCK_QUERY = "FROM dv01_shock('book', 1, model := 'own')"
BOOK = build_book({"2Y": 100, "10Y": -300})


@pytest.mark.parametrize("curve", [100 * LOW_CURVE, CURVE / 100, 12 * CURVE], ids=["low", "decimal", "high"])
def test_macros_and_curve_options_both_refuse_a_doubtful_unit(curve):
    with pytest.raises(EigenhouseError, match="Set `unit`"):
        analyse_curve(curve, **ANNUAL_PAR)
    analyse_curve(curve)
    with pytest.raises(EigenhouseError, match="unit of own is unknown"):
        eigenhouse.sql(SHOCK_QUERY, book=BOOK)


@pytest.mark.parametrize(("factor", "unit"), [(100, "Basis points"), (0.01, "fraction")])
def test_curve_options_know_every_spelling_of_a_unit(factor, unit):
    rates = eigenhouse.analyse(factor * LOW_CURVE, unit=unit, **ANNUAL_PAR)["analysis_curve_rates"]
    yields = rates.pivot(index="date", columns="tenor_months", values="yield_pct")
    np.testing.assert_allclose(yields, LOW_CURVE, atol=1e-12)


def test_monthly_moves_of_40_bp_are_in_percent():
    monthly = 8 + 8 * (CURVE - CURVE.iloc[0])
    monthly.index = pd.date_range("2000-01-31", periods=len(monthly), freq="ME", name="date")
    assert monthly.diff().abs().mean().mean() > 0.3
    analyse_curve(monthly, **ANNUAL_PAR)
    assert query_rows("SELECT bp_per_unit, unit_origin FROM curve_analyses") == [(100, "values")]


def test_source_refuses_a_low_curve_in_basis_points_until_its_unit_is_set():
    (100 * LOW_CURVE).to_csv("low.csv")
    write_config('[sources.low]\nkind = "curve"\npath = "low.csv"\n')
    result = run_cli("import", "low", "low.csv")
    assert result.exit_code == 1
    assert 'Set yield_unit = "bp"' in result.stderr
    write_config('[sources.low]\nkind = "curve"\npath = "low.csv"\nyield_unit = "bp"\n')
    run_cli_checked("import", "low", "low.csv")
    assert query_rows("SELECT max(yield_pct) FROM curve_yields") == [(pytest.approx(LOW_CURVE.max().max()),)]


def test_bond_dv01_on_zeros_is_the_derivative_by_the_zero_rate():
    analyse_curve(CURVE, curve_rate="zero", **ANNUAL_PAR)
    zeros = eigenhouse.sql("FROM analysis_curve_rates WHERE date = '1970-08-12' ORDER BY tenor_months")
    years, times, cash_flows = zeros.tenor_months / 12, np.arange(1, 13), np.r_[[4e4] * 11, 1.04e6]

    def compute_price(zero_pct):
        return cash_flows @ np.exp(-times * np.interp(times, years, zero_pct) / 100)

    expected = [
        5 * (compute_price(zeros.zero_pct - shift) - compute_price(zeros.zero_pct + shift))
        for shift in np.eye(6) / 1000
    ]
    bonds = pd.DataFrame({"id": ["a"], "coupon_pct": 4, "maturity": "1982-08-12", "face": 1e6})
    dv01 = eigenhouse.sql("FROM bond_dv01('bonds', model := 'own')", bonds=bonds).set_index("tenor").dv01
    np.testing.assert_allclose(dv01[CURVE.columns], expected, rtol=1e-6)


def test_oversized_screen_is_refused_and_its_pairs_are_not():
    moves = np.random.default_rng(0).normal(size=(62, 140)).cumsum(axis=1) / 200
    columns = [f"{months}M" for months in range(1, 141)]
    analyse_curve(pd.DataFrame(5 + moves.cumsum(axis=0), CURVE.index[:62], columns), components=3)
    with pytest.raises(EigenhouseError, match="140 tenors of own form 447580 trades over 60 days"):
        eigenhouse.sql("FROM butterfly_screen(model := 'own') WHERE rank = 1")
    assert len(eigenhouse.sql("FROM steepener_screen(model := 'own')")) == 9730


def test_unknown_model_is_refused_with_the_fitted_names():
    analyse_curve(CURVE)
    with pytest.raises(
        EigenhouseError, match=r"yield_changes, which has no fit\. Fitted curve analyses: own"
    ):
        eigenhouse.sql("FROM butterfly_screen()")


def test_internal_macros_are_marked_and_absent_from_the_manual():
    run_cli_checked("refit")
    names = {relation.name for relation in DERIVED_RELATIONS if getattr(relation, "is_internal", False)}
    marked_rows = query_rows("SELECT function_name FROM duckdb_functions() WHERE comment LIKE 'Internal. %'")
    assert "spread_screen" in names
    assert {name for (name,) in marked_rows} == names
    manual = "".join(path.read_text() for path in ROOT.glob("docs/*.md"))
    assert [name for name in names if f"{name}(" in manual] == []


@pytest.mark.slow
def test_cutting_the_real_treasury_history_changes_no_earlier_row(real_home, tmp_path):
    """The cut falls where the 30 Yr is not quoted, and later tenors do not exist yet."""
    history = pd.read_csv(get_shared_path("treasury/history_1990_2026.csv"), index_col=0, parse_dates=True)
    history[history.index <= "2004-06-30"].dropna(axis=1, how="all").to_csv("cut.csv")
    book, as_of = build_book({"18M": 100, "7Y": -40, "15Y": 60}), "as_of := '2004-06-15'"
    bonds = pd.DataFrame({"id": ["a"], "coupon_pct": 4, "maturity": "2014-05-15", "face": 1e6})
    queries = [f"FROM bond_dv01('bonds', {as_of}) ORDER BY ALL"] + [
        f"FROM {relation} WHERE date <= '2004-06-30' ORDER BY ALL"
        for relation in (
            "curve_rates",
            "curve_residuals",
            "rolling_moves()",
            "pca_butterfly('2Y', '5Y', '10Y')",
            "pca_steepener('2Y', '30Y')",
            "book_pnl('book')",
            "book_var('book')",
            f"butterfly_screen({as_of})",
            f"steepener_screen({as_of})",
            f"dv01_exposure('book', {as_of})",
            f"dv01_shock('book', 3, {as_of})",
            f"dv01_hedge('book', ['2Y', '10Y'], {as_of})",
        )
    ]
    expected_frames = [eigenhouse.sql(query, book=book, bonds=bonds) for query in queries]
    write_config(build_config_enabling("yield_changes", "yield_value"))
    with use_home(tmp_path / "cut"):
        run_cli_checked("import", "treasury", "cut.csv")
        for query, expected in zip(queries, expected_frames, strict=True):
            assert len(expected), query
            actual = eigenhouse.sql(query, book=book, bonds=bonds)
            assert_frame_equal(actual, expected, rtol=1e-8, obj=query)
