"""Bootstrapped rates and parametric curves, against identities, QuantLib and published parameters."""

import numpy as np
import pandas as pd
import pytest

from eigenhouse.tasks.stats.curves.parametric import evaluate_curves, fit_parametric_curves
from eigenhouse.tasks.stats.curves.rates import QuotedCurves, compute_curve_rates
from tests.shared_data import get_shared_path
lazy from tests import quantlib_reference

YEARS = np.array([1, 3, 6, 9, 12, 24, 36, 60, 84, 120, 240, 360]) / 12
CONVENTIONS = [
    (kind, compounding) for kind in ("par", "zero") for compounding in ("annual", "semiannual", "continuous")
]


def generate_yields(date_count, noise=0.03):
    """Return synthetic Svensson yields in percent, some negative."""
    generator = np.random.default_rng(0)
    betas = generator.uniform([0, -3, -3, -3], [6, 1, 3, 3], (date_count, 4))
    taus = generator.uniform([0.3, 5], [2.5, 15], (date_count, 2))
    return evaluate_curves(YEARS, betas, taus) + noise * generator.normal(size=(date_count, len(YEARS)))


@pytest.mark.parametrize(("compounding", "period"), [("annual", 1), ("semiannual", 0.5)])
def test_zeros_reprice_par_bonds(compounding, period):
    yields = generate_yields(50)
    curves = QuotedCurves(YEARS, yields.T / 100, True, compounding)
    zero_pct = compute_curve_rates(YEARS, yields, "par", compounding).zero_pct
    for maturity, coupons, zeros in zip(YEARS, yields.T, zero_pct.T, strict=True):
        prices = (100 + coupons * min(maturity, period)) * np.exp(-zeros * maturity / 100)
        for time in np.arange(maturity - period, 1e-9, -period):
            prices += coupons * min(time, period) * curves.compute_discount_factors(time)
        np.testing.assert_allclose(prices, 100, rtol=0, atol=1e-8)


@pytest.mark.parametrize("conventions", CONVENTIONS)
def test_discount_factors_match_quantlib(conventions):
    ql = quantlib_reference.ql
    settlement, is_selected = ql.Date(15, 1, 2024), YEARS % 0.5 == 0
    years, yields = YEARS[is_selected], generate_yields(3)[:, is_selected]
    dates = [settlement + ql.Period(round(12 * maturity), ql.Months) for maturity in years]
    for row, actual in zip(yields, compute_curve_rates(years, yields, *conventions).zero_pct, strict=True):
        curve = quantlib_reference.build_curve(settlement, dates, years, row, *conventions)
        expected = -100 * np.log([curve.discount(date) for date in dates]) / years
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("conventions", CONVENTIONS[3:])
def test_flat_zero_curve_has_no_carry_or_rolldown(conventions):
    rates = compute_curve_rates(YEARS, np.full((1, len(YEARS)), 5.0), *conventions)
    np.testing.assert_allclose(rates.forward_pct, rates.zero_pct)
    np.testing.assert_allclose([rates.carry_bp[:, 2:], rates.rolldown_bp[:, 2:]], 0, atol=1e-9)
    assert np.isnan([rates.carry_bp[:, :2], rates.rolldown_bp[:, :2]]).all()


def test_bill_rates_carry_and_rolldown():
    rates = compute_curve_rates(np.array([0.25, 0.5]), np.array([[4.0, 5.0]]), "par", "semiannual")
    assert rates.discount_factor[0] == pytest.approx([1 / 1.01, 1 / 1.025])
    assert rates.forward_pct[0, 1] == pytest.approx(400 * np.log(1.025 / 1.01))
    assert rates.carry_bp[0, 1] == pytest.approx(40_000 * (1.025 / 1.01 - 1) - 500)
    assert rates.rolldown_bp[0, 1] == pytest.approx(100)


def test_par_carry_is_the_forward_par_yield_minus_the_spot_yield():
    yields = generate_yields(4)
    discount = QuotedCurves(YEARS, yields.T / 100, True, "semiannual").compute_discount_factors
    annuity = 0.25 * discount(0.5) + 0.5 * (discount(1) + discount(1.5) + discount(2))
    expected = 1e4 * (discount(0.25) - discount(2)) / annuity - 100 * yields[:, 5]
    np.testing.assert_allclose(
        compute_curve_rates(YEARS, yields, "par", "semiannual").carry_bp[:, 5], expected
    )


def test_curve_without_short_end_has_no_carry():
    rates = compute_curve_rates(YEARS[7:], generate_yields(2)[:, 7:], "par", "semiannual")
    assert np.isnan(rates.carry_bp).all()
    assert np.isnan(rates.rolldown_bp[0]).tolist() == [True, False, False, False, False]


def test_each_date_depends_only_on_its_own_quoted_tenors():
    yields = generate_yields(12)
    yields[np.random.default_rng(1).random(yields.shape) < 0.15] = np.nan
    rates = np.array(compute_curve_rates(YEARS[::-1], yields[:, ::-1], "par", "annual"))[:, :, ::-1]
    fits = fit_parametric_curves(YEARS, yields, 2)
    for index, row in enumerate(yields):
        is_quoted = np.isfinite(row)
        arguments = YEARS[is_quoted], row[None, is_quoted]
        expected = np.array(compute_curve_rates(*arguments, "par", "annual"))[:, 0]
        np.testing.assert_array_equal(rates[:, index, is_quoted], expected)
        np.testing.assert_allclose(
            fits.betas[index], fit_parametric_curves(*arguments, 2).betas[0], rtol=1e-9
        )


def test_svensson_recovers_exact_curves():
    """The search is not exhaustive: docs/methods-curves.md states these bounds."""
    rmse_bp = 100 * fit_parametric_curves(YEARS, generate_yields(200, noise=0), 2).rmse
    assert np.quantile(rmse_bp, 0.8) < 1e-6
    assert rmse_bp.max() < 0.4


def test_nelson_siegel_is_no_worse_than_any_fixed_decay():
    yields = generate_yields(100)
    fixed = [fit_parametric_curves(YEARS, yields, 1, tau).rmse for tau in np.geomspace(0.03, 100, 200)]
    assert (fit_parametric_curves(YEARS, yields, 1).rmse <= np.min(fixed, axis=0) * (1 + 1e-5)).all()


def test_flat_curve_is_fitted_exactly():
    fits = fit_parametric_curves(YEARS, np.array([[0.0], [2.5]]) * np.ones(len(YEARS)), 2)
    np.testing.assert_allclose(fits.betas, [[0, 0, 0, 0], [2.5, 0, 0, 0]], atol=1e-8)


def evaluate_published_parameters(table, years):
    return evaluate_curves(years, table.filter(like="BETA").to_numpy(), table[["TAU1", "TAU2"]].to_numpy())


def test_fed_parameters_give_published_yields():
    path = get_shared_path("curves/fed/feds200628_2026-11_tail.csv")
    table = pd.read_csv(path, skiprows=9).dropna(subset="BETA0")
    assert len(table) == 5
    actual = evaluate_published_parameters(table, np.arange(1.0, 31))
    np.testing.assert_allclose(actual, table.filter(like="SVENY"), rtol=0, atol=1e-4)


def test_ecb_parameters_give_published_yields():
    table = pd.read_csv(get_shared_path("curves/ecb/aaa_svensson_2005_2020.resaved.csv"), index_col=0)
    yields = pd.read_csv(get_shared_path("curves/ecb/aaa_spot_2005_2020.resaved.csv.gz"), index_col=0)
    years = np.array([float(name[:-1]) / (12 if name[-1] == "M" else 1) for name in yields])
    np.testing.assert_allclose(evaluate_published_parameters(table, years), yields, rtol=0, atol=1e-4)


def test_diebold_li_factor_means():
    table = pd.read_csv(get_shared_path("curves/diebold_li/FBFitted.txt"), sep=r"\s+", index_col=0)
    table = table.loc[19850101:].drop(columns="1")
    fits = fit_parametric_curves(table.columns.to_numpy(float) / 12, table.to_numpy(), 1, 1 / 0.0609 / 12)
    assert fits.betas.mean(axis=0) == pytest.approx([7.580, -2.099, -0.164], abs=5e-4)
