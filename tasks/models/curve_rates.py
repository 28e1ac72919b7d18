"""Zero and forward rates of an analysis of a file or query. A stored curve's are in `curve_store`."""

import numpy as np
import pyarrow as pa

from eigenhouse.arrays import DateArray
from eigenhouse.tasks.models.base import ModelOutput
from eigenhouse.tasks.models.context import FitContext
from eigenhouse.tasks.models.tables import build_long_table
from eigenhouse.tasks.preprocessing.curve_rates import (
    YieldMatrix,
    get_conventions,
    list_quoted_tenors,
    read_yield_matrix,
)
from eigenhouse.tasks.stats.curves.rates import compute_curve_rates
from eigenhouse.warehouse.schema.curve_models import INPUT_CURVE_RATES

TABLES = (INPUT_CURVE_RATES,)


def fit_model(context: FitContext) -> ModelOutput:
    """Derive the rates of every quoted tenor and date of the input."""
    dataset, options, output = context.dataset, context.options, ModelOutput()
    frame = dataset.quoted_levels
    if frame is not None:
        matrix = read_yield_matrix(frame, list_quoted_tenors(frame, None, options), None, options)
        dates = frame.index.to_numpy().astype("datetime64[D]")
        output.add_rows(INPUT_CURVE_RATES, _build_rate_rows(dates, matrix, *get_conventions(None, options)))
    return output


def _build_rate_rows(dates: DateArray, matrix: YieldMatrix, yield_type: str, compounding: str) -> pa.Table:
    """Return one row per quoted yield of `matrix`, ordered by date and maturity."""
    rates = compute_curve_rates(matrix.months / 12, matrix.yields_pct, yield_type, compounding)
    rows = build_long_table(
        {"tenor": matrix.tenors, "tenor_months": matrix.months},
        {"date": dates, "yield_type": yield_type, "compounding": compounding},
        yield_pct=matrix.yields_pct.T,
        **{name: values.T for name, values in rates._asdict().items() if name != "discount_factor"},
    )
    return rows.filter(pa.array(np.isfinite(matrix.yields_pct).ravel()))
