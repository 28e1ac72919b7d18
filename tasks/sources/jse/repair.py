"""Repair of price series that switch between a currency and its hundredth, such as rand and cents."""

import numpy as np
import pandas as pd

# A price ratio within this factor of a power of 100 is a unit change. No index or fund moves 70-fold in a day.
RATIO_TOLERANCE = 1.4
JSE_UNITS = "cents and rand"


def repair_units(prices: pd.DataFrame, units: str = JSE_UNITS) -> pd.DataFrame:
    """Convert each ticker's prices to the unit of its earliest price.

    `prices` has the columns date, ticker and price. The result keeps the row order and adds the column
    `repair`, which describes each conversion between `units` and is null elsewhere. Non-positive prices are unchanged.
    """
    ordered = prices.reset_index(drop=True).query("price > 0").sort_values(["ticker", "date"], kind="stable")
    ordered["log_price"] = np.log10(ordered["price"])
    log_ratios = ordered.groupby("ticker")["log_price"].diff()
    nearest_powers = (log_ratios / 2).round()
    unit_changes = nearest_powers.where(
        (log_ratios - 2 * nearest_powers).abs() < np.log10(RATIO_TOLERANCE), 0
    )
    # Each row's unit relative to its ticker's first, as a power of 100.
    exponents = (
        unit_changes.groupby(ordered["ticker"]).cumsum().reindex(range(len(prices)), fill_value=0).to_numpy()
    )
    factors = 100 ** np.abs(exponents)
    values = prices["price"].to_numpy(float, copy=True)
    descriptions = np.full(len(prices), None, object)
    for row in np.flatnonzero(exponents):
        if exponents[row] > 0:
            operation, converted = "divided", values[row] / factors[row]
        else:
            operation, converted = "multiplied", values[row] * factors[row]
        # Round to 15 significant digits, so that 35.35 becomes 3535 and not 3535.0000000000005.
        values[row] = float(f"{converted:.15g}")
        descriptions[row] = f"{operation} by {factors[row]:.0f}: the source switched between {units}"
    return prices.assign(price=values, repair=pd.array(descriptions, dtype="str"))
