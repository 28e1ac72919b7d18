"""Discount factors, zero and forward rates, carry and roll-down from quoted yields.

Yields are interpolated linearly in maturity and extrapolated flat. `bond_dv01.sql` differentiates the same
bootstrap, so the two must change together.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eigenhouse.arrays import BoolArray, FloatArray, IntArray

HORIZON_YEARS = 0.25
# Carry needs a financing rate, which a curve that starts later than this does not provide.
MAX_FINANCING_YEARS = 1.0
TIME_TOLERANCE = 1e-9


class CurveRates(NamedTuple):
    """Matrices (dates, tenors), NaN where the yield is missing. Zeros and forwards compound continuously."""

    discount_factor: FloatArray
    zero_pct: FloatArray
    forward_pct: FloatArray
    carry_bp: FloatArray
    rolldown_bp: FloatArray


@dataclass(frozen=True)
class QuotedCurves:
    """Decimal `yields` (tenors, dates) without missing values, at the ascending maturities `years`."""

    years: FloatArray
    yields: FloatArray
    is_par: bool
    compounding: str

    @property
    def period(self) -> float:
        """The coupon and compounding period in years. Continuous par yields have semiannual coupons."""
        return 1.0 if self.compounding == "annual" else 0.5

    @property
    def is_continuous(self) -> bool:
        """Whether the yields compound continuously."""
        return self.compounding == "continuous"

    def interpolate_yields(self, maturity: float) -> FloatArray:
        """Return each date's yield at `maturity`."""
        position = float(np.interp(maturity, self.years, np.arange(len(self.years))))
        lower, upper = int(position), int(np.ceil(position))
        return self.yields[lower] + (position - lower) * (self.yields[upper] - self.yields[lower])

    def bootstrap_coupon_dates(self, maturity: float) -> tuple[FloatArray, FloatArray]:
        """Return the coupon times of the par bond of `maturity`, and their discount factors (times, dates).

        The first period is the short one, so a bill has a single payment with simple interest.
        """
        coupon_count = max(1, int(np.ceil(maturity / self.period - TIME_TOLERANCE)))
        times = maturity - self.period * np.arange(coupon_count, dtype=np.float64)[::-1]
        factors, annuity = np.empty((coupon_count, self.yields.shape[1])), 0.0
        for index, time in enumerate(times.tolist()):
            accrual, coupon = min(time, self.period), self.interpolate_yields(time)
            if self.is_continuous:
                coupon = np.expm1(coupon * accrual) / accrual
            factors[index] = (1 - coupon * annuity) / (1 + coupon * accrual)
            annuity = annuity + accrual * factors[index]
        return times, factors

    def compute_discount_factors(self, maturity: float) -> FloatArray:
        """Return each date's discount factor at `maturity`; NaN if the yields imply no positive one."""
        if self.is_par:
            factors = self.bootstrap_coupon_dates(maturity)[1][-1]
        elif self.is_continuous:
            factors = np.exp(-maturity * self.interpolate_yields(maturity))
        else:
            factors = (1 + self.period * self.interpolate_yields(maturity)) ** (-maturity / self.period)
        return np.where(factors > 0, factors, np.nan)

    def compute_forward_yields(self, start: float, maturity: float) -> FloatArray:
        """Return the forward yield from `start` to `maturity`, in the curve's own type and compounding."""
        start_factors = self.compute_discount_factors(start)
        if self.is_par:
            times, factors = self.bootstrap_coupon_dates(maturity)
            accruals = np.clip(times - start, 0, self.period)
            annuity = sum(accrual * factor for accrual, factor in zip(accruals, factors, strict=True))
            coupon = (start_factors - factors[-1]) / annuity
            return np.log1p(coupon * accruals[-1]) / accruals[-1] if self.is_continuous else coupon
        rates = np.log(start_factors / self.compute_discount_factors(maturity)) / (maturity - start)
        return rates if self.is_continuous else np.expm1(rates * self.period) / self.period


def group_by_quoted_tenors(yields: FloatArray) -> Iterator[tuple[IntArray, BoolArray]]:
    """Yield the row indices and column mask of each distinct non-empty set of finite `yields` in a row."""
    is_quoted = np.isfinite(yields)
    packed = np.ascontiguousarray(np.packbits(is_quoted, axis=1))
    _, groups, counts = np.unique(
        packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True, return_counts=True
    )
    for rows in np.split(np.argsort(groups, kind="stable"), np.cumsum(counts)[:-1]):
        if len(rows) and is_quoted[rows[0]].any():
            yield rows, is_quoted[rows[0]]


def compute_forward_rates(years: FloatArray, zero_rates: FloatArray) -> FloatArray:
    """Return the continuous forward rates (dates, tenors) from each of the ascending `years` to the next."""
    return np.diff(zero_rates * years, prepend=0) / np.diff(years, prepend=0)


def compute_curve_rates(
    years: FloatArray, yields_pct: FloatArray, yield_type: str, compounding: str
) -> CurveRates:
    """Derive each date's rates from that date's `yields_pct` (dates, tenors) alone.

    `years` must be positive and distinct, and can be in any order.
    """
    results = np.full((len(CurveRates._fields), *yields_pct.shape), np.nan)
    order = np.argsort(years)
    for rows, is_quoted in group_by_quoted_tenors(yields_pct):
        columns = order[is_quoted[order]]
        yields = yields_pct.T[np.ix_(columns, rows)] / 100
        curves = QuotedCurves(years[columns], yields, yield_type == "par", compounding)
        with np.errstate(invalid="ignore", divide="ignore"):
            results[:, rows[:, None], columns] = _compute_quoted_rates(curves)
    return CurveRates(*results)


def _compute_quoted_rates(curves: QuotedCurves) -> CurveRates:
    years = curves.years
    factors = np.column_stack([curves.compute_discount_factors(maturity) for maturity in years])
    zero_pct = -100 * np.log(factors) / years
    carry, rolldown = np.full((2, *factors.shape), np.nan)
    for index in np.flatnonzero(years > HORIZON_YEARS + TIME_TOLERANCE):
        maturity, spot_yields = years[index], curves.yields[index]
        if years[0] <= MAX_FINANCING_YEARS:
            carry[:, index] = curves.compute_forward_yields(HORIZON_YEARS, maturity) - spot_yields
        if maturity - HORIZON_YEARS >= years[0] - TIME_TOLERANCE:
            rolldown[:, index] = spot_yields - curves.interpolate_yields(maturity - HORIZON_YEARS)
    return CurveRates(factors, zero_pct, compute_forward_rates(years, zero_pct), 1e4 * carry, 1e4 * rolldown)
