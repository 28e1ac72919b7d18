"""Refits the loadings on each calendar year and named period, and compares them by Tucker's congruence."""

from collections.abc import Iterator

import numpy as np

from eigenhouse.arrays import DateArray
from eigenhouse.configs.analysis import Options
from eigenhouse.errors import SettingsError
from eigenhouse.tasks.models.base import ModelOutput
from eigenhouse.tasks.models.context import FitContext
from eigenhouse.tasks.models.subsets import Subset, SubsetComparison
from eigenhouse.warehouse.schema.history import PERIOD_CONGRUENCE, PERIOD_LOADINGS

TABLES = (PERIOD_LOADINGS, PERIOD_CONGRUENCE)

MIN_ROWS_PER_YEAR = 30
MAX_YEAR_COUNT = 200
MAX_VARIABLES_FOR_YEARLY_FITS = 100


def fit_model(context: FitContext) -> ModelOutput:
    """Apply each of `context.loading_estimators` to every period. A period that cannot be fitted gets a note.

    Raises:
        SettingsError: An entry of `periods` is not a first and a last date.
    """
    dataset, options, output = context.dataset, context.options, ModelOutput()
    names = dataset.variable_names
    dates = dataset.index.to_numpy()[dataset.active_rows].astype("datetime64[D]")
    for kind, row_ranges in (
        ("year", _iter_years(dates, len(names))),
        ("named", _iter_named_periods(dates, options)),
    ):
        periods = [Subset(name, rows, _describe_dates(dates[rows])) for name, rows in row_ranges]
        comparison = SubsetComparison("period", "period", *TABLES, constant_columns={"kind": kind})
        output.merge(comparison.compare_subsets(context, periods))
    return output


def _iter_years(dates: DateArray, variable_count: int) -> Iterator[tuple[str, slice]]:
    years, starts, row_counts = np.unique(
        dates.astype("datetime64[Y]"), return_index=True, return_counts=True
    )
    if 1 < len(years) <= MAX_YEAR_COUNT and variable_count <= MAX_VARIABLES_FOR_YEARLY_FITS:
        for year, start, row_count in zip(years, starts, row_counts, strict=True):
            if row_count >= max(MIN_ROWS_PER_YEAR, 2 * variable_count):
                yield str(year), slice(start, start + row_count)


def _iter_named_periods(dates: DateArray, options: Options) -> Iterator[tuple[str, slice]]:
    for name, bounds in options.periods.items():
        if len(bounds) != 2 or bounds[0] > bounds[1]:
            raise SettingsError(
                f"The period {name!r} in `periods` must be a first date and then a last date, "
                f"not [{', '.join(map(str, bounds))}]."
            )
        first_date, last_date = np.array(bounds, dtype="datetime64[D]")
        yield name, slice(np.searchsorted(dates, first_date), np.searchsorted(dates, last_date, "right"))


def _describe_dates(dates: DateArray) -> dict[str, np.datetime64]:
    return {"first_date": dates[0], "last_date": dates[-1]} if len(dates) else {}
