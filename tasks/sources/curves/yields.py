"""Extracts a curve's yields from a wide or long table."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from eigenhouse.arrays import FloatArray
from eigenhouse.configs.units import BP_PER_PERCENT, BP_PER_UNIT, compute_move_limit
from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.inference.dates import OrderResolver
from eigenhouse.tasks.readers.inference.tenors import find_tenor, get_tenor_months, parse_tenor
from eigenhouse.tasks.readers.raw_table import RawTable
from eigenhouse.tasks.sources.validation import CONFLICT_REASON, DatedValues, extract_dated_values
from eigenhouse.warehouse.staging import RejectedRow

# Recognized headers, in order of preference.
DATE_HEADERS = (
    "date", "time_period", "observation_date", "as_of", "as_of_date", "curve_date", "trade_date", "day", "datum",
)  # fmt: skip
SERIES_HEADERS = ("tenor", "maturity", "term", "data_type_fm", "series", "series_id", "key", "code", "ticker")
VALUE_HEADERS = (
    "yield_pct",
    "yield",
    "rate",
    "obs_value",
    "value",
    "zero_rate",
    "par_rate",
    "mid",
    "px_last",
)
# Headers of numeric maturities, with the suffix that makes a tenor of each value.
MATURITY_HEADER_UNITS = {
    f"{prefix}{unit}": unit[0]
    for prefix in ("tenor_", "maturity_", "term_", "")
    for unit in ("months", "years")
}
# A curve whose every yield is below the first, or whose median is above the second, may be in another unit.
MAX_FRACTION, MIN_BASIS_POINTS = 0.25, 60
# Fewer moves could all be those of a crisis.
MIN_MOVE_COUNT = 100
MAX_CONFLICT_RATIO = 0.1

# Returns the canonical tenor of a column title or series name, or None for a series that is not loaded.
type TenorResolver = Callable[[str], str | None]


class ParsedCurve(NamedTuple):
    """The valid rows, with the columns date, tenor, tenor_months and yield_pct, and the rejected values."""

    yields: pd.DataFrame
    rejected: Sequence[RejectedRow] = ()
    notes: Sequence[str] = ()


def create_empty_curve() -> ParsedCurve:
    """Return the result for content that has no rows."""
    return ParsedCurve(
        pd.DataFrame({"date": pd.Series(dtype="datetime64[us]"), "tenor": pd.Series(dtype="str")})
    )


def resolve_tenor(title: str) -> str | None:
    """Return the canonical tenor in `title`, such as `10 Yr` for `10Y` or `DGS10`, and `6 Mo` for `0.5Y`."""
    tenor = parse_tenor(title) or find_tenor(title)
    if tenor and tenor.endswith("Yr") and (months := get_tenor_months(tenor)) < 12:
        return f"{months:g} Mo"
    return tenor


def extract_curve(
    table: RawTable,
    range_pct: tuple[float, float],
    unit: str | None = "percent",
    tenor_resolver: TenorResolver = resolve_tenor,
    resolve_date_order: OrderResolver | None = None,
) -> ParsedCurve:
    """Return the yields of `table`, which has a column per tenor or a row per date and tenor.

    Args:
        range_pct: The lowest and highest valid yield. Other values are rejected.
        unit: A key of `BP_PER_UNIT`. None means percent, provided that the values are plausible as such.

    Raises:
        InputError: There is no date or tenor, the table holds several curves, or the unit is doubtful.
    """
    date_column = table.find_column(*DATE_HEADERS) or table.column_names[0]
    tenors = _resolve_tenors(
        [name for name in table.column_names if name != date_column], tenor_resolver, table
    )
    series: list[tuple[str, str | pd.Series]] = list(tenors.items())
    skipped_names = [name for name in table.column_names if name != date_column and name not in tenors]
    if not tenors:
        table, series, skipped_names = _select_long_series(table, tenor_resolver)
    if not len(table):
        return create_empty_curve()
    dates = table.get_column(date_column).parse_dates(resolve_date_order)
    if unit is None:
        values = np.concatenate([table.get_column(name).parse_numbers().values for name, _ in series])
        _require_percent(values[~np.isnan(values)], table.location)
    scale, (lowest, highest) = BP_PER_UNIT[unit or "percent"] / BP_PER_PERCENT, range_pct
    rules = {
        f"a yield outside {lowest:g} to {highest:g}%": lambda v: (v * scale < lowest) | (v * scale > highest)
    }
    extracted = extract_dated_values(table, date_column, dates, series, {}, rules)
    conflicts = [row for row in extracted.rejected if row.reason == CONFLICT_REASON]
    # The values without a conflict would otherwise form a mixture of curves.
    if len(conflicts) > max(2, MAX_CONFLICT_RATIO * len(extracted.values)):
        raise InputError(
            f"{table.location} has several yields per day and tenor, as at {conflicts[0].location}. "
            "Select the rows of one curve and one time of day."
        )
    if scale != 1:  # rounding removes the binary error of the product
        extracted = extracted._replace(values=np.round(extracted.values * scale, 12))
    notes = [f"{table.location}: skipped the series without a tenor: {', '.join(skipped_names)[:200]}"]
    has_note = skipped_names and tenor_resolver is resolve_tenor
    yields = build_yield_frame(extracted)
    if unit is None:
        _require_percent_moves(yields, table.location)
    return ParsedCurve(yields, extracted.rejected, notes if has_note else [])


def build_yield_frame(extracted: DatedValues) -> pd.DataFrame:
    """Return the rows of `extracted`, whose names are canonical tenors, with the columns of `ParsedCurve`."""
    tenor_codes, distinct_tenors = extracted.names.factorize()
    columns = {
        "date": extracted.dates,
        "tenor": extracted.names,
        "tenor_months": np.array([get_tenor_months(tenor) for tenor in distinct_tenors])[tenor_codes],
        "yield_pct": extracted.values,
    }
    return pd.DataFrame(columns, copy=False)


def _resolve_tenors(names: Sequence[str], tenor_resolver: TenorResolver, table: RawTable) -> dict[str, str]:
    """Return the tenor of each of `names` that has one. Raise `InputError` if two have the same maturity."""
    tenors = {name: tenor for name in names if (tenor := tenor_resolver(name))}
    names_by_months: dict[float, str] = {}
    for name, tenor in tenors.items():
        if (first_name := names_by_months.setdefault(get_tenor_months(tenor), name)) != name:
            raise InputError(
                f"{table.location} has two series for {tenor}, {first_name!r} and {name!r}. "
                "List the series of one curve in the source's `tenors`."
            )
    return tenors


def _select_long_series(
    table: RawTable, tenor_resolver: TenorResolver
) -> tuple[RawTable, list[tuple[str, str | pd.Series]], list[str]]:
    """Return the rows of a long table that have a tenor, its value column with those tenors, and the other series."""
    if value_column := table.find_column(*VALUE_HEADERS):
        for header, unit in (dict.fromkeys(SERIES_HEADERS, "") | MATURITY_HEADER_UNITS).items():
            if (series_column := table.find_column(header)) is None:
                continue
            names = table.get_column(series_column).parse_text().fillna("") + unit
            tenors = _resolve_tenors(list(names.unique()), tenor_resolver, table)
            if tenors or not len(table):
                row_indices = np.flatnonzero(names.isin(tenors))
                row_tenors = names.iloc[row_indices].map(tenors)
                skipped_names = [name for name in names.unique() if name not in tenors]
                return table.take_rows(row_indices), [(value_column, row_tenors)], skipped_names
    raise InputError(
        f"{table.location} has neither columns of this curve's tenors, such as '10Y', nor the columns date, tenor "
        f"(or tenor_months or tenor_years) and yield. Its columns are {', '.join(table.column_names)[:120]}. "
        'In [sources.NAME], `tenors = { COLUMN = "10Y" }` assigns tenors.'
    )


def _require_percent(values: FloatArray, location: str) -> None:
    if not values.any():
        return
    if np.abs(values).max() < MAX_FRACTION:
        probable_unit = "fraction"
    elif np.median(np.abs(values)) > MIN_BASIS_POINTS:
        probable_unit = "bp"
    else:
        return
    raise InputError(
        f"{location} has yields such as {np.median(values):g}, which may not be in percent. "
        f'Set yield_unit = "{probable_unit}" or "percent" in the source\'s settings.'
    )


def _require_percent_moves(yields: pd.DataFrame, location: str) -> None:
    """Detect a low curve in basis points, whose values alone look like percent."""
    if len(yields) <= MIN_MOVE_COUNT:  # spares a daily file the grouping
        return
    steps = yields.sort_values("date").groupby("tenor")[["date", "yield_pct"]].diff().dropna()
    if len(steps) < MIN_MOVE_COUNT:
        return
    median_move = steps["yield_pct"].abs().median()
    if median_move > compute_move_limit(steps["date"].dt.days.median()):
        raise InputError(
            f"{location} has a median move of {median_move:g} between dates, which may not be in percent. "
            'Set yield_unit = "bp" or "percent" in the source\'s settings.'
        )
