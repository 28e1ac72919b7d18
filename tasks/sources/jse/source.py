"""The `jse` source."""

import datetime as dt
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import override

from eigenhouse.tasks.sources.base import Source, SourceLabels, SourceSchedule, SourceState, query_frame
from eigenhouse.tasks.sources.jse.constants import INDEX_TITLES, PINNED_DATASET, SOURCE_NAME, YAHOO_DATASET
from eigenhouse.warehouse.schema.sources import INDEX_PRICES
lazy from eigenhouse.configs.reading import ImportOptions
lazy from eigenhouse.configs.settings import Settings
lazy from eigenhouse.tasks.readers.analysis_input import AnalysisInput
lazy from eigenhouse.tasks.readers.pivot import pivot_to_wide
lazy from eigenhouse.tasks.sources.jse.fetch import fetch_prices, replay_prices
lazy from eigenhouse.tasks.sources.jse.files import parse_price_file
lazy from eigenhouse.warehouse.connection import Connection
lazy from eigenhouse.warehouse.staging import Batch


class JseSource(Source):
    """Daily closing prices, stored in `index_prices`."""

    name = SOURCE_NAME
    table = INDEX_PRICES
    labels = SourceLabels(
        "SA indices",
        row_noun="price",
        observation_noun="day",
        variable_noun="index",
        variable_titles=INDEX_TITLES,
    )
    state_queries = frozendict(
        pinned=f"SELECT ticker FROM index_prices WHERE dataset = '{PINNED_DATASET}' LIMIT 1",
        yahoo=f"SELECT date, ticker, price FROM index_prices WHERE dataset = '{YAHOO_DATASET}'",
    )

    @override
    def fetch_batches(self, settings: Settings, state: SourceState, since: dt.date | None) -> Iterator[Batch]:
        return fetch_prices(settings, state, since)

    @override
    def replay_batches(self, settings: Settings) -> Iterator[Batch]:
        return replay_prices(settings)

    @override
    def parse_file(self, path: Path, options: ImportOptions) -> Batch:
        return parse_price_file(path, options)

    @override
    def read_analysis_input(self, connection: Connection, datasets: Sequence[str]) -> AnalysisInput:
        """Read prices by date and ticker. A ticker in several datasets gets a column `dataset:ticker` for each."""
        condition = self.table.build_dataset_filter(datasets)
        query = f"""
            WITH tickers AS (
                SELECT ticker, count(DISTINCT dataset) AS dataset_count
                FROM index_prices WHERE {condition} GROUP BY ticker
            )
            SELECT date, CASE WHEN dataset_count > 1 THEN dataset || ':' || ticker ELSE ticker END AS ticker, price
            FROM index_prices JOIN tickers USING (ticker) WHERE {condition}"""
        prices = pivot_to_wide(query_frame(connection, query), "date", "ticker", "price")
        return AnalysisInput(prices, is_source=True)

    @override
    def get_schedule(self, settings: Settings) -> SourceSchedule:
        """Return a schedule that is active only with `yahoo.enabled`, because the pinned file never changes."""
        return SourceSchedule(settings.jse.cron, settings.jse.timezone, is_active=settings.yahoo.enabled)

    @override
    def is_staleness_monitored(self, settings: Settings, dataset: str) -> bool:
        return dataset != YAHOO_DATASET or settings.yahoo.enabled
