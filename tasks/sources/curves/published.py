"""The base class of the built-in curves. A subclass supplies its publisher's URLs and format."""

import datetime as dt
from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import override

lazy import pandas as pd

from eigenhouse.configs.reading import ImportOptions, ReadOptions
from eigenhouse.configs.sources import CurveSettings
from eigenhouse.errors import InputError, SettingsError, SourceError
from eigenhouse.progress import track_progress
from eigenhouse.tasks.readers.inference.tenors import parse_tenor
from eigenhouse.tasks.sources.base import SourceSchedule, SourceState
from eigenhouse.tasks.sources.calendars import TradingCalendar
from eigenhouse.tasks.sources.checkpoints import CheckpointStore, build_checkpoint_query
from eigenhouse.tasks.sources.curves.source import CurveSource
from eigenhouse.warehouse.schema.quoting import quote_literal
from eigenhouse.warehouse.schema.sources import CURVE_QUOTES
lazy from eigenhouse.configs.settings import Settings
lazy from eigenhouse.tasks.readers.content import decompress, read_bytes
lazy from eigenhouse.tasks.readers.inference.dates import OrderResolver
lazy from eigenhouse.tasks.readers.raw_table import RawTable
lazy from eigenhouse.tasks.sources.curves.client import (
    SUPERSEDED_KEY,
    CurveClient,
    FetchedCurve,
    parse_response,
)
lazy from eigenhouse.tasks.sources.curves.plan import DateRange, plan_ranges, record_ranges
lazy from eigenhouse.tasks.sources.curves.yields import (
    ParsedCurve,
    TenorResolver,
    create_empty_curve,
    extract_curve,
)
lazy from eigenhouse.tasks.sources.http.cache import ResponseCache
lazy from eigenhouse.tasks.sources.http.session import SourceSession
lazy from eigenhouse.tasks.sources.http.transport import RetryingAdapter
lazy from eigenhouse.warehouse.staging import Batch, DatasetKind

YIELD_RANGE_PCT = (-5, 25)
# Below this, a yield with more than three decimals was probably saved as a fraction.
MAX_FRACTION = 0.2
# A reply without rows for a longer range inside the history is a fault and not a closure.
MAX_EMPTY_RANGE = dt.timedelta(days=31)


class PublishedCurveSource(CurveSource):
    """A curve whose settings are the `CurveSettings` section that has its name."""

    calendar: TradingCalendar
    first_date: dt.date
    # Content with any other tenor is another curve.
    tenors: Collection[str]

    def __init__(self) -> None:
        self.state_queries = frozendict(
            dates=f"SELECT DISTINCT date FROM curve_quotes WHERE dataset = {quote_literal(self.name)}",
            checkpoints=build_checkpoint_query(self.name),
        )

    @abstractmethod
    def fetch_ranges(self, client: CurveClient, ranges: Sequence[DateRange]) -> Iterator[FetchedCurve]:
        """Request the non-empty `ranges`, and yield each result with the ranges that it covers."""

    @abstractmethod
    def parse_document(self, content: bytes, location: str, options: ReadOptions) -> ParsedCurve:
        """Parse a non-blank, uncompressed response or file. Raise `InputError` if it is invalid."""

    def parse_content(self, content: bytes, location: str, options: ReadOptions) -> ParsedCurve:
        """Parse a response or file. Raise `InputError` if it is invalid or is another curve."""
        content = read_bytes(decompress(content, location))
        if not content.strip():
            return create_empty_curve()
        curve = self.parse_document(content, location, options)
        if unknown_tenors := [tenor for tenor in curve.yields["tenor"].unique() if tenor not in self.tenors]:
            raise InputError(
                f"{location} is not the curve {self.name}, which has no such tenors as "
                f'{", ".join(unknown_tenors[:8])}. Load another curve through a [sources.NAME] with kind = "curve".'
            )
        return curve

    def extract_yields(
        self,
        table: RawTable,
        tenor_resolver: TenorResolver = parse_tenor,
        resolve_date_order: OrderResolver | None = None,
    ) -> ParsedCurve:
        """Return the yields of a wide or long `table` in percent. By default a code such as DGS10 is no tenor."""
        return extract_curve(table, YIELD_RANGE_PCT, "percent", tenor_resolver, resolve_date_order)

    def get_config(self, settings: Settings) -> CurveSettings:
        """Return the source's section of `settings`."""
        return getattr(settings, self.name)

    @override
    def fetch_batches(self, settings: Settings, state: SourceState, since: dt.date | None) -> Iterator[Batch]:
        """Yield a batch per response, then raise `SourceError` if a request failed."""
        config = self.get_config(settings)
        dates = set(pd.DatetimeIndex(state["dates"]["date"]).date)
        checkpoints = CheckpointStore(self.name, state["checkpoints"])
        ranges = plan_ranges(config, self.calendar, self.first_date, dates, checkpoints, since)
        if not ranges:
            raise SourceError(f"{self.name}.first_year is {config.first_year}, which is in the future.")
        empty_ranges: list[DateRange] = []
        with (
            SourceSession(settings, self.name, RetryingAdapter(settings.http, [config.url])) as session,
            track_progress(f"{self.name}: years", len(ranges)) as advance,
        ):
            client = CurveClient(session, config, self.parse_content)
            for curve, covered_ranges in self.fetch_ranges(client, ranges):
                advance(len(covered_ranges))
                if curve is not None and len(curve.yields):
                    dates.update(pd.DatetimeIndex(curve.yields["date"].unique()).date)
                    record_ranges(checkpoints, covered_ranges)
                    yield self._build_live_batch(curve, checkpoints.flush())
                elif curve is not None:
                    empty_ranges += covered_ranges
        failures = list(client.failures)
        if not dates and not failures:
            failures.append("The service returned no rows for any date.")
        for start, end in empty_ranges if dates else ():
            if end - start > MAX_EMPTY_RANGE and min(dates) < start and end < max(dates):
                failures.append(f"The service returned no rows for {start} to {end}.")
            elif not client.failures:
                record_ranges(checkpoints, [DateRange(start, end)])
        if tables := checkpoints.flush():
            yield Batch(self.name, DatasetKind.LIVE, tables)
        if failures:
            suffix = f" {len(failures) - 1} more failed." if len(failures) > 1 else ""
            raise SourceError(f"Could not load {self.labels.title}. {failures[0]}{suffix}")

    @override
    def replay_batches(self, settings: Settings) -> Iterator[Batch]:
        """Yield the rows of each cached response. An invalid response yields a note."""
        first_year = self.get_config(settings).first_year
        for response in ResponseCache(settings, self.name):
            superseded_from = response.context.get(SUPERSEDED_KEY)
            try:
                curve = parse_response(
                    self.parse_content, response.content, response.url, first_year, superseded_from
                )
            except InputError as error:
                yield Batch(self.name, DatasetKind.LIVE, notes=[f"Skipped a cached response. {error}"])
                continue
            if len(curve.yields):
                yield self._build_live_batch(curve, {})

    @override
    def parse_file(self, path: Path, options: ImportOptions) -> Batch:
        if options.dataset or options.ticker:
            raise SettingsError(f"The curve {self.name} is a single dataset. Omit --dataset and --ticker.")
        curve = self.parse_content(read_bytes(path), path.name, options)
        if len(curve.yields):
            yields = curve.yields["yield_pct"]
            if yields.abs().max() < MAX_FRACTION and ((yields - yields.round(3)).abs() > 1e-9).mean() > 0.5:
                raise InputError(
                    f"{path.name} contains yields as fractions. Save them in percent, as in 4.25."
                )
        return self.build_import_batch(curve, path.name)

    @override
    def is_enabled(self, settings: Settings) -> bool:
        return self.get_config(settings).enabled

    @override
    def get_schedule(self, settings: Settings) -> SourceSchedule:
        config = self.get_config(settings)
        return SourceSchedule(config.cron, config.timezone, is_active=config.enabled)

    def _build_live_batch(self, curve: ParsedCurve, tables: dict[str, pd.DataFrame]) -> Batch:
        return Batch(
            self.name,
            DatasetKind.LIVE,
            {CURVE_QUOTES.name: curve.yields, **self.build_definition_table(), **tables},
            curve.rejected,
            curve.notes,
            self.calendar.compute_stale_after(curve.yields["date"].max().date()),
        )
