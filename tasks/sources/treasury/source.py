"""The `Source` for the US Treasury's par yield curve."""

import datetime as dt
from collections.abc import Iterator
from pathlib import Path
from typing import override

from eigenhouse.tasks.sources.base import SourceSchedule, SourceState
from eigenhouse.tasks.sources.checkpoints import build_checkpoint_query
from eigenhouse.tasks.sources.curves.source import CurveDefinition, CurveSource, build_curve_labels
from eigenhouse.warehouse.schema.sources import TREASURY_YIELDS
lazy from eigenhouse.configs.reading import ImportOptions
lazy from eigenhouse.configs.settings import Settings
lazy from eigenhouse.tasks.sources.treasury.fetch import fetch_yields, replay_yields
lazy from eigenhouse.tasks.sources.treasury.parse import parse_yield_file
lazy from eigenhouse.warehouse.staging import Batch


class TreasurySource(CurveSource):
    """Daily par yields in percent, as the single dataset `treasury`."""

    name = "treasury"
    table = TREASURY_YIELDS
    labels = build_curve_labels("Treasury yields")
    # The `curves` view has this row as a constant.
    definition = CurveDefinition(
        currency="USD",
        yield_type="par",
        compounding="semiannual",
        publisher="US Department of the Treasury",
        credit="Source: US Department of the Treasury, Daily Treasury Par Yield Curve Rates.",
    )
    state_queries = frozendict(
        dates="SELECT DISTINCT date FROM treasury_yields", checkpoints=build_checkpoint_query(name)
    )

    @override
    def fetch_batches(self, settings: Settings, state: SourceState, since: dt.date | None) -> Iterator[Batch]:
        return fetch_yields(settings, state, since)

    @override
    def replay_batches(self, settings: Settings) -> Iterator[Batch]:
        return replay_yields(settings)

    @override
    def parse_file(self, path: Path, options: ImportOptions) -> Batch:
        return parse_yield_file(path, options)

    @override
    def get_schedule(self, settings: Settings) -> SourceSchedule:
        return SourceSchedule(settings.treasury.cron, settings.treasury.timezone)
