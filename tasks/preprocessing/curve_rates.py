"""Validates the curve options, and converts quoted yields to the zero or forward rates of `curve_rate`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from eigenhouse.arrays import FloatArray
from eigenhouse.configs.analysis import Compounding, Options, YieldType
from eigenhouse.errors import InputError, SettingsError
from eigenhouse.tasks.preprocessing.columns import classify_columns, has_date_dtype
from eigenhouse.tasks.preprocessing.yield_units import infer_percent_per_unit
from eigenhouse.tasks.readers.analysis_input import CurveConventions
from eigenhouse.tasks.readers.inference.tenors import get_tenor_months, parse_tenor
lazy from eigenhouse.tasks.stats.curves.rates import compute_curve_rates, compute_forward_rates


class YieldMatrix(NamedTuple):
    """`yields_pct` (dates, tenors) is the input times `percent_per_unit`; `months` is ascending."""

    tenors: list[str]
    months: FloatArray
    yields_pct: FloatArray
    percent_per_unit: float


def get_conventions(curve: CurveConventions | None, options: Options) -> tuple[YieldType, Compounding]:
    """Return the yield type and compounding of the stored `curve`, or else of `options`.

    Raises:
        SettingsError: An option contradicts `curve`, or is missing without one.
    """
    if curve:
        for name in ("yield_type", "compounding"):
            if getattr(options, name) not in (None, getattr(curve, name)):
                raise SettingsError(
                    f"`{name}` is {getattr(options, name)!r}, but the curve {curve.name} has "
                    f"{getattr(curve, name)!r}. Remove the option."
                )
        return curve.yield_type, curve.compounding
    if not options.yield_type or not options.compounding:
        raise SettingsError(
            "Zero and forward rates require both `yield_type` (par or zero) and `compounding` "
            "(annual, semiannual or continuous)."
        )
    return options.yield_type, options.compounding


def read_yield_matrix(
    frame: pd.DataFrame, names: Sequence[str], curve: CurveConventions | None, options: Options
) -> YieldMatrix:
    """Return the tenor columns `names` of `frame`, in percent.

    Raises:
        InputError: A maturity is zero or repeated, or the unit is unknown and the values are not like percent.
    """
    names_by_months: dict[float, str] = {}
    for name in names:
        months = get_tenor_months(parse_tenor(name) or name)
        if not months:
            raise InputError(f"The tenor {name!r} has a maturity of 0. Omit it with `exclude`.")
        if names_by_months.setdefault(months, name) != name:
            raise InputError(
                f"{names_by_months[months]!r} and {name!r} are the same tenor. Omit one with `exclude`."
            )
    ordered_months = sorted(names_by_months)
    tenors = [names_by_months[months] for months in ordered_months]
    values = frame[tenors].to_numpy(dtype=float, na_value=np.nan)
    scale = 1.0 if curve else infer_percent_per_unit(frame[tenors], options)
    if scale is None:
        raise InputError(
            f"The unit of the yields is unknown; the largest is {np.nanmax(np.abs(values), initial=0):g}. "
            "Set `unit` to percent, bp or decimal: the unit of the values after `multiply`, with `transform` "
            "none or diff."
        )
    return YieldMatrix(tenors, np.array(ordered_months), values * scale, scale)


def list_quoted_tenors(frame: pd.DataFrame, curve: CurveConventions | None, options: Options) -> list[str]:
    """Return the columns to bootstrap from: every tenor, except those of a file that `exclude` lists."""
    excluded = set() if curve else {name.casefold() for name in options.exclude}
    return [
        name
        for name in classify_columns(frame).numeric
        if parse_tenor(name) and name.casefold() not in excluded
    ]


def convert_curve_rates(
    frame: pd.DataFrame, active_names: Sequence[str], curve: CurveConventions | None, options: Options
) -> pd.DataFrame:
    """Return `frame` with the columns `active_names` converted to `options.curve_rate`, in the input's unit.

    A forward rate starts at the previous active tenor, so that its interval is the same on every date.

    The options must have passed `validate_curve_options`. Raises InputError as `read_yield_matrix` does.
    """
    if options.curve_rate == "yield" or not active_names:
        return frame
    matrix = read_yield_matrix(frame, list_quoted_tenors(frame, curve, options), curve, options)
    years = matrix.months / 12
    is_active = np.isin(matrix.tenors, active_names)
    rates = compute_curve_rates(years, matrix.yields_pct, *get_conventions(curve, options)).zero_pct
    rates = rates[:, is_active]
    if options.curve_rate == "forward":
        rates = compute_forward_rates(years[is_active], rates)
    converted = frame.copy()
    converted[[name for name in matrix.tenors if name in active_names]] = rates / matrix.percent_per_unit
    return converted


def validate_curve_options(
    frame: pd.DataFrame, active_names: Sequence[str], curve: CurveConventions | None, options: Options
) -> None:
    """Raise SettingsError if a curve option contradicts another option or the input.

    Also raises InputError as `read_yield_matrix` does, so that a deferred fit cannot fail later.
    """
    if options.tau is not None and options.curve_model != "nelson-siegel":
        raise SettingsError(f"`tau` requires `curve_model` nelson-siegel, not {options.curve_model}.")
    if options.curve_model != "none" and options.curve_rate == "forward":
        raise SettingsError("`curve_model` fits yields or zero rates. Set `curve_rate` to yield or zero.")
    defaults = {"curve_rate": "yield", "curve_model": "none", "yield_type": None, "compounding": None}
    used_options = [name for name, default in defaults.items() if getattr(options, name) != default]
    if not used_options:
        return
    option = used_options[0]
    if options.matrix or options.curve is False:
        conflict = "`matrix`" if options.matrix else "`curve` = false"
        raise SettingsError(f"`{option}` cannot be combined with {conflict}.")
    if other_names := [name for name in active_names if not parse_tenor(name)]:
        raise SettingsError(
            f"`{option}` requires every variable to be a tenor, such as 3M or 10 Yr, and {other_names[0]!r} "
            "is not. Rename it, or omit it with `exclude`."
        )
    if used_options != ["curve_model"]:
        get_conventions(curve, options)
    if len(frame) and not (has_date_dtype(frame.index) and _has_one_row_per_day(frame.index)):
        raise SettingsError(f"`{option}` requires one row per day. Name the date column with `id`.")
    if len(frame) and active_names:
        names = active_names if used_options == ["curve_model"] else list_quoted_tenors(frame, curve, options)
        read_yield_matrix(frame, names, curve, options)


def _has_one_row_per_day(index: pd.Index) -> bool:
    return len(np.unique(index.to_numpy().astype("datetime64[D]"))) == len(index)
