"""QuantLib's discount factors and bond prices, under the conventions of docs/methods-curves.md."""

import numpy as np
import pytest

ql = pytest.importorskip("QuantLib")

DAY_COUNT = ql.ActualActual(ql.ActualActual.ISMA)


def build_schedule(start, maturity, frequency):
    is_month_end = ql.Date.isEndOfMonth(maturity)
    return ql.Schedule(
        start, maturity, ql.Period(12 // frequency, ql.Months), ql.NullCalendar(),
        ql.Unadjusted, ql.Unadjusted, ql.DateGeneration.Backward, is_month_end,
    )  # fmt: skip


def compute_year_fraction(settlement, date):
    """Return Actual/Actual (ICMA) on the half-year periods that end at `date`."""
    schedule = build_schedule(settlement - 400, date, 2)
    return ql.ActualActual(ql.ActualActual.ISMA, schedule).yearFraction(settlement, date)


def build_curve(settlement, dates, years, yields_pct, yield_type, compounding):
    """Return a curve with a node at each of `dates`, and at the earlier coupon dates of their par bonds."""
    ql.Settings.instance().evaluationDate = settlement
    frequency = 1 if compounding == "annual" else 2
    nodes = sorted({node for date in dates for node in list(build_schedule(settlement, date, frequency))[1:]})
    times = [compute_year_fraction(settlement, node) for node in nodes]
    rates = np.interp(times, years, yields_pct) / 100
    if yield_type == "zero":
        rule = ql.Continuous if compounding == "continuous" else ql.Compounded
        factors = [
            ql.InterestRate(rate, DAY_COUNT, rule, frequency).discountFactor(time)
            for rate, time in zip(rates, times, strict=True)
        ]
        return ql.DiscountCurve([settlement, *nodes], [1, *factors], ql.Actual365Fixed())
    helpers = []
    for node, time, rate in zip(nodes, times, rates, strict=True):
        if compounding == "continuous":
            quote = ql.InterestRate(rate, DAY_COUNT, ql.Continuous, frequency)
            rate = quote.equivalentRate(ql.Simple, frequency, min(time, 0.5)).rate()
        payment_dates = list(build_schedule(settlement, node, frequency))[1:]
        accruals = [time - (len(payment_dates) - 1) / frequency] + [1 / frequency] * (len(payment_dates) - 1)
        amounts = 100 * rate * np.array(accruals)
        amounts[-1] += 100
        cash_flows = [ql.SimpleCashFlow(*payment) for payment in zip(amounts, payment_dates, strict=True)]
        bond = ql.Bond(0, ql.NullCalendar(), 100, node, settlement, cash_flows)
        helpers.append(ql.BondHelper(ql.QuoteHandle(ql.SimpleQuote(100)), bond))
    return ql.PiecewiseLogLinearDiscount(settlement, helpers, ql.Actual365Fixed())


def price_bond(settlement, maturity, coupon_pct, face, frequency, *curve_arguments):
    """Return the dirty value of a seasoned fixed-coupon bond."""
    schedule = build_schedule(settlement - 800, maturity, frequency)
    curve = build_curve(settlement, [date for date in schedule if date > settlement], *curve_arguments)
    bond = ql.FixedRateBond(0, face, schedule, [coupon_pct / 100], DAY_COUNT)
    bond.setPricingEngine(ql.DiscountingBondEngine(ql.YieldTermStructureHandle(curve)))
    return bond.NPV()
