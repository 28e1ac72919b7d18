"""Assigns a role to each column of a reshaped table."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
lazy import pandas as pd

from eigenhouse.arrays import FloatArray
from eigenhouse.configs.analysis import Options
from eigenhouse.errors import SettingsError
from eigenhouse.tasks.preprocessing.columns import find_column, has_date_dtype, match_name
from eigenhouse.tasks.preprocessing.reshape import SAMPLE_ROW_COUNT
from eigenhouse.tasks.readers.inference.tenors import get_tenor_months, parse_tenor
from eigenhouse.tasks.readers.limits import MAX_VARIABLES, build_variable_limit_error

MAX_CATEGORY_LEVELS = 50


@dataclass(frozen=True)
class Roles:
    """Column names by role. Fingerprints hash the `repr`, so renaming a field refits every analysis.

    Attributes:
        active: The variables that determine the fit.
        extra: The supplementary numeric columns, then the target.
        labels: The non-numeric columns, and those that `categories` lists.
        categories: The labels that are supplementary categories.
        absent: Variables without data.
        weights: The column of row weights.
        group: The label that `by` names.
    """

    active: list[str]
    extra: list[str]
    target: str | None
    labels: list[str]
    categories: list[str]
    absent: list[str]
    weights: str | None = None
    group: str | None = None


def assign_roles(
    frame: pd.DataFrame, numeric_columns: Sequence[str], options: Options, *, allow_absent_columns: bool
) -> Roles:
    """Assign the roles that `options` specify, and infer the others from the data types.

    `allow_absent_columns` lets `columns` and `exclude` list a column that `frame` lacks. In a source that
    can be a tenor that is not quoted yet; in a file it is a typo.

    Raises:
        SettingsError: An option names no column, or `target` or `weights` is not numeric.
        InputError: There are more than `MAX_VARIABLES` active variables.
    """

    def resolve_columns(option: str, names: Sequence[str]) -> list[str]:
        names = [name for name in names if not match_name([str(frame.index.name)], name)]
        return list(dict.fromkeys(find_column(frame.columns, name, option) for name in names))

    def is_absent(name: str) -> bool:
        return allow_absent_columns and not match_name(frame.columns, name)

    excluded = set(resolve_columns("exclude", [name for name in options.exclude if not is_absent(name)]))
    group = find_column(frame.columns, options.by, "by") if options.by else None
    weights = find_column(frame.columns, options.weights, "weights") if options.weights else None
    explicit_categories = resolve_columns("categories", options.categories) + ([group] if group else [])
    supplementary = resolve_columns("supplementary_columns", options.supplementary_columns)
    targets = resolve_columns("target", [options.target] if options.target else [])
    numeric = set(numeric_columns) - set(explicit_categories)
    if not numeric.issuperset(targets):
        raise SettingsError(f"`target` names {options.target!r}, which is not a numeric column.")
    if weights:
        if weights not in numeric:
            raise SettingsError(f"`weights` names {options.weights!r}, which is not a numeric column.")
        excluded.add(weights)
    extra = [name for name in supplementary if name in numeric and name not in targets] + targets
    selected = all_names = frame.columns.tolist()
    if options.columns:
        selected = resolve_columns("columns", [name for name in options.columns if not is_absent(name)])
    active = [name for name in selected if name in numeric and name not in excluded and name not in extra]
    if len(active) > MAX_VARIABLES:
        raise build_variable_limit_error(len(active), "The table")
    labels = [name for name in all_names if name not in numeric and name not in excluded]
    categories = [
        name
        for name in labels
        if name in explicit_categories or name in supplementary or _is_categorical(frame[name])
    ]
    absent = [name for name in options.columns if is_absent(name)]
    return Roles(active, extra, next(iter(targets), None), labels, categories, absent, weights, group)


def infer_tenor_months(names: Sequence[str], is_curve: bool | None) -> FloatArray | None:
    """Return each variable's maturity in months, or None if the variables are not a yield curve.

    With `is_curve` None, they are a curve if every name is a tenor. With `is_curve` True and other names,
    the maturities are 1, 2, ... in column order.
    """
    if is_curve is False:
        return None
    tenors = list(filter(None, takewhile(bool, map(parse_tenor, names))))
    if len(tenors) == len(names):
        return np.array(list(map(get_tenor_months, tenors)))
    return np.arange(1.0, len(names) + 1) if is_curve else None


def _is_categorical(column: pd.Series) -> bool:
    if has_date_dtype(column) or column.iloc[:SAMPLE_ROW_COUNT].nunique() > MAX_CATEGORY_LEVELS:
        return False
    return 2 <= column.nunique() <= min(MAX_CATEGORY_LEVELS, len(column) / 2)
