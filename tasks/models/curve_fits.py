"""Fits a Nelson-Siegel or Svensson curve to every date."""

import numpy as np
import pyarrow as pa

from eigenhouse.errors import FitError, SettingsError
from eigenhouse.tasks.models.base import ModelOutput
from eigenhouse.tasks.models.context import FitContext
from eigenhouse.tasks.models.tables import build_table
from eigenhouse.tasks.preprocessing.curve_rates import read_yield_matrix
from eigenhouse.tasks.stats.curves.parametric import (
    MAX_TAU_RATIO,
    MIN_TAU_RATIO,
    count_parameters,
    fit_parametric_curves,
)
from eigenhouse.warehouse.schema.curve_models import CURVE_MODEL_FITS

TABLES = (CURVE_MODEL_FITS,)

DECAY_COUNTS = {"nelson-siegel": 1, "svensson": 2}


def fit_model(context: FitContext) -> ModelOutput:
    """Fit the levels of the active tenors, before any transform, on each date from `start` to `end`.

    Raises:
        FitError: No date has as many tenors as the model has parameters.
        SettingsError: `tau` is out of range for the tenors.
    """
    dataset, options, output = context.dataset, context.options, ModelOutput()
    if dataset.levels is None:
        raise FitError("`curve_model` requires a yield curve: every variable must be a tenor.")
    matrix = read_yield_matrix(dataset.levels, dataset.variable_names, dataset.curve, options)
    years, dates = matrix.months / 12, dataset.levels.index.to_numpy().astype("datetime64[D]")
    min_tau, max_tau = MIN_TAU_RATIO * years[0], MAX_TAU_RATIO * years[-1]
    if options.tau and not min_tau <= options.tau <= max_tau:
        raise SettingsError(
            f"`tau` must be {min_tau:.3g} to {max_tau:.3g} years for these tenors, not {options.tau:g}."
        )
    is_selected = ~np.isin(dates, np.array(options.exclude_dates, dtype="datetime64[D]"))
    if options.start:
        is_selected &= dates >= np.datetime64(options.start)
    dates, yields_pct = dates[is_selected], matrix.yields_pct[is_selected]

    decay_count = DECAY_COUNTS[options.curve_model]
    tenor_counts, min_count = np.isfinite(yields_pct).sum(axis=1), count_parameters(decay_count, options.tau)
    is_fitted = tenor_counts >= min_count
    if not is_fitted.any():
        raise FitError(
            f"`curve_model` {options.curve_model} requires {min_count} tenors on a date, and no date has more "
            f"than {tenor_counts.max(initial=0)}."
        )
    if skipped_count := np.count_nonzero(tenor_counts[~is_fitted]):
        output.notes.append(
            f"Dates without a {options.curve_model} fit, for fewer than {min_count} tenors: {skipped_count}."
        )
    fits = fit_parametric_curves(years, yields_pct, decay_count, options.tau)
    rows = build_table(
        date=dates,
        model=options.curve_model,
        **{f"beta{index}": values for index, values in enumerate(fits.betas.T)},
        **{f"tau{index}": values for index, values in enumerate(fits.taus.T, 1)},
        rmse_bp=100 * fits.rmse,
        tenors=tenor_counts,
    )
    output.add_rows(CURVE_MODEL_FITS, rows.filter(pa.array(is_fitted)))
    return output
