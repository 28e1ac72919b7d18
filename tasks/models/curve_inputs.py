"""Records the curve, transform, unit and yields of a curve analysis, which the SQL macros convert with."""

import numpy as np
lazy import pandas as pd

from eigenhouse.configs.analysis import Options
from eigenhouse.configs.units import BP_PER_PERCENT
from eigenhouse.tasks.models.base import ModelOutput
from eigenhouse.tasks.models.context import FitContext
from eigenhouse.tasks.models.tables import build_table
from eigenhouse.tasks.preprocessing.dataset import PreparedDataset
from eigenhouse.tasks.preprocessing.transforms import sample_period_ends
from eigenhouse.tasks.preprocessing.yield_units import infer_percent_per_unit
from eigenhouse.tasks.readers.inference.tenors import parse_tenor
from eigenhouse.tasks.stats.estimator import DEFAULT_HALF_LIFE
from eigenhouse.warehouse.schema.curve import CURVE_ANALYSES, CURVE_ANALYSIS_YIELDS

TABLES = (CURVE_ANALYSES, CURVE_ANALYSIS_YIELDS)


def fit_model(context: FitContext) -> ModelOutput:
    """Describe the analysis, and copy its yields unless its input or a stored curve already holds them."""
    dataset, options, output = context.observed_dataset, context.options, ModelOutput()
    frame, names = dataset.levels, dataset.variable_names
    levels = np.zeros((0, len(names))) if frame is None else frame[names].to_numpy(float, na_value=np.nan)
    bp_per_unit, unit_origin = _resolve_unit(dataset, options)
    output.add_rows(
        CURVE_ANALYSES,
        build_table(
            curve=dataset.curve.name if dataset.curve else None,
            transform=options.transform,
            rate=options.curve_rate,
            bp_per_unit=bp_per_unit,
            unit_origin=unit_origin,
            has_tenors=all(map(parse_tenor, names)),
            is_rolling=options.rolling != "none",
            half_life=(options.half_life or DEFAULT_HALF_LIFE) if options.covariance == "ewma" else None,
            has_yields=bp_per_unit is not None and dataset.dates is not None,
            has_window_scales=True,
        ),
    )
    is_stored = dataset.curve and options.curve_rate == "yield" and not options.frequency
    if frame is None or dataset.dates is None or not bp_per_unit or is_stored or options.transform != "diff":
        return output
    if options.frequency:
        levels, _ = sample_period_ends(levels, frame.index, options.frequency)
    # Both end at `end`, and the dataset has a row for every level but the first and those before `start`.
    levels = levels[len(levels) - len(dataset.index) :]
    yields_pct = levels * (options.multiply * bp_per_unit / BP_PER_PERCENT)
    output.add_rows(CURVE_ANALYSIS_YIELDS, build_table(observation=dataset.ids, yields_pct=yields_pct))
    return output


def _resolve_unit(dataset: PreparedDataset, options: Options) -> tuple[float | None, str | None]:
    """Return `curve_analyses.bp_per_unit` and `unit_origin`."""
    if options.transform not in ("none", "diff") or not options.multiply:
        return None, None
    if dataset.curve:
        return BP_PER_PERCENT / options.multiply, "curve"
    names = dataset.variable_names
    yields = pd.DataFrame(columns=names) if dataset.levels is None else dataset.levels[names]
    if (percent_per_unit := infer_percent_per_unit(yields, options)) is None:
        return None, None
    return BP_PER_PERCENT * percent_per_unit / options.multiply, "option" if options.unit else "values"
