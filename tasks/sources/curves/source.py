"""The base class of every source of a yield curve."""

from collections.abc import Sequence
from typing import NamedTuple, override

import msgspec
lazy import numpy as np
lazy import pandas as pd

from eigenhouse.configs.analysis import Analysis, Compounding, YieldType
from eigenhouse.tasks.readers.inference.tenors import get_tenor_months
from eigenhouse.tasks.sources.base import Source, SourceLabels, query_frame
from eigenhouse.warehouse.schema.quoting import quote_literal
from eigenhouse.warehouse.schema.sources import CURVE_DEFINITIONS, CURVE_QUOTES
lazy from eigenhouse.tasks.readers.analysis_input import AnalysisInput, CurveConventions
lazy from eigenhouse.tasks.readers.pivot import pivot_to_wide
lazy from eigenhouse.tasks.sources.curves.core_tenors import has_irregular_tenor, select_core_tenors
lazy from eigenhouse.tasks.sources.curves.yields import ParsedCurve
lazy from eigenhouse.tasks.sources.validation import require_valid_rows
lazy from eigenhouse.warehouse.connection import Connection
lazy from eigenhouse.warehouse.staging import Batch, DatasetKind


class CurveDefinition(NamedTuple):
    """A curve's conventions and attribution: its row of `curves`, without the name and title."""

    currency: str | None
    yield_type: YieldType
    compounding: Compounding
    publisher: str | None
    credit: str | None


def build_curve_labels(title: str) -> SourceLabels:
    """Return the labels of the curve `title`."""
    return SourceLabels(title, row_noun="yield", observation_noun="day", variable_noun="tenor")


class CurveSource(Source):
    """Yields in percent, as a single dataset that has the name of the source."""

    table = CURVE_QUOTES
    definition: CurveDefinition

    @override
    def read_analysis_input(self, connection: Connection, datasets: Sequence[str]) -> AnalysisInput:
        """Read the yields in percent, with a row per date and a column per tenor, shortest first."""
        query = f"SELECT date, tenor, yield_pct FROM curve_yields WHERE curve = {quote_literal(self.name)}"
        frame = pivot_to_wide(query_frame(connection, query), "date", "tenor", "yield_pct")
        frame = frame.iloc[:, np.argsort([get_tenor_months(tenor) for tenor in frame.columns])]
        conventions = CurveConventions(self.name, self.definition.yield_type, self.definition.compounding)
        return AnalysisInput(frame, is_source=True, curve=conventions)

    @override
    def resolve_analysis(self, analysis: Analysis, analysis_input: AnalysisInput) -> Analysis:
        """Set `columns` to the core tenors if `analysis.tenors` requests them.

        The whole-sample fit imputes an irregular tenor, which would otherwise end it. Windows never do.
        """
        if analysis.columns or analysis.tenors == "all":
            return analysis
        frame = analysis_input.frame
        frame = frame.loc[analysis.start and str(analysis.start) : analysis.end and str(analysis.end)]
        columns = select_core_tenors(frame, analysis.window, excludes_bills=analysis.tenors == "core-bonds")
        components = analysis.components
        if columns and isinstance(components, int):
            components = min(components, len(columns))
        missing = (
            "impute"
            if analysis.missing == "drop" and has_irregular_tenor(frame[columns])
            else analysis.missing
        )
        # `align` acts only under `drop`, so it would make the windows depend on that choice.
        return msgspec.structs.replace(
            analysis, columns=columns, components=components, missing=missing, align=False
        )

    def build_definition_table(self) -> dict[str, pd.DataFrame]:
        """Return the curve's row of `curve_definitions`, as an entry for `Batch.tables`."""
        row = {"curve": self.name, "title": self.labels.title, **self.definition._asdict()}
        return {CURVE_DEFINITIONS.name: pd.DataFrame([row])}

    def build_import_batch(self, curve: ParsedCurve, location: str) -> Batch:
        """Return the batch of the imported file `location`. Raise `InputError` if it has no valid yield."""
        require_valid_rows(curve.yields, curve.rejected, location, "yields")
        tables = {CURVE_QUOTES.name: curve.yields, **self.build_definition_table()}
        return Batch(self.name, DatasetKind.IMPORTED, tables, curve.rejected, curve.notes)
