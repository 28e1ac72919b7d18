"""Fetches the planned periods concurrently, and replays the cached responses."""

import datetime as dt
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import pandas as pd

from eigenhouse.configs.settings import Settings
from eigenhouse.errors import InputError, SourceError
from eigenhouse.tasks.sources.base import SourceState
from eigenhouse.tasks.sources.calendars import US_BOND_CALENDAR
from eigenhouse.tasks.sources.checkpoints import CheckpointStore
from eigenhouse.tasks.sources.http.cache import ResponseCache
from eigenhouse.tasks.sources.http.errors import RateLimitError
from eigenhouse.tasks.sources.http.session import SourceSession
from eigenhouse.tasks.sources.http.transport import RetryingAdapter
from eigenhouse.tasks.sources.treasury.client import (
    MIN_ARCHIVE_LAST_YEAR,
    FetchedYields,
    TreasuryClient,
    parse_response,
)
from eigenhouse.tasks.sources.treasury.parse import DATASET
from eigenhouse.tasks.sources.treasury.plan import YEAR_CHECKPOINT, Endpoint, Period, plan_periods
from eigenhouse.warehouse.schema.sources import TREASURY_YIELDS
from eigenhouse.warehouse.staging import Batch, DatasetKind

SOURCE_NAME = "treasury"
MAX_FAILURES = 3


def fetch_yields(settings: Settings, state: SourceState, since: dt.date | None) -> Iterator[Batch]:
    """Yield a batch for the archive and for each later period, oldest first.

    Raise `SourceError`, after yielding the periods that succeeded, if any period failed.
    """
    config, today = settings.treasury, US_BOND_CALENDAR.get_today()
    stored_dates = list(pd.DatetimeIndex(state["dates"]["date"]).date)
    checkpoints = CheckpointStore(SOURCE_NAME, state["checkpoints"])
    collector = _BatchCollector(stored_dates, checkpoints)
    periods = plan_periods(config, stored_dates, checkpoints, since, today)
    last_archive_year = min(MIN_ARCHIVE_LAST_YEAR, today.year - 1)
    archive_years = [year for year, months in periods if not months and year <= last_archive_year]
    # The session closes before the executor, which interrupts the requests that its threads are waiting for.
    with (
        ThreadPoolExecutor(config.parallel_requests) as executor,
        SourceSession(settings, SOURCE_NAME, RetryingAdapter(settings.http, [config.url])) as session,
    ):
        client, breaker = TreasuryClient(session, config.url), _CircuitBreaker(executor)
        archive_future = executor.submit(client.fetch_archive, archive_years) if archive_years else None
        futures = {
            period: breaker.submit(partial(client.fetch_period, period))
            for period in periods
            if period.year not in archive_years
        }
        if archive_future:
            try:
                archive, reason = archive_future.result()
            except RateLimitError as error:
                collector.failures.append(f"The archive: {error}")
            else:
                missing_years = sorted(set(archive_years) - {date.year for date in archive.collect_dates()})
                for year in missing_years:
                    futures[Period(year)] = breaker.submit(partial(client.fetch_year_csv, year))
                if missing_years:
                    collector.notes.append(f"Requested {_format_years(missing_years)} as year CSVs. {reason}")
                if archive.frames:
                    yield collector.collect_rows(archive, set(archive_years) - set(missing_years))
        for period in sorted(futures):
            yield from collector.collect_period(period, futures[period])
    yield from collector.finalize()


def replay_yields(settings: Settings) -> Iterator[Batch]:
    """Yield each cached response's rows from `treasury.first_year` on. An invalid response yields a note."""
    first_date = pd.Timestamp(settings.treasury.first_year, 1, 1)
    for response in ResponseCache(settings, SOURCE_NAME):
        try:
            fetched, _ = parse_response(response.content, response.url, Endpoint.CACHE)
        except InputError as error:
            yield Batch(DATASET, DatasetKind.LIVE, notes=[f"Skipped a cached response. {error}"])
            continue
        frames = [frame[pd.DatetimeIndex(frame["date"]) >= first_date] for frame in fetched.frames]
        fetched = fetched._replace(frames=frames)
        if fetched.collect_dates():
            yield _build_batch(fetched, {}, [])


class _CircuitBreaker:
    """Submits requests to an executor, and skips the rest after `MAX_FAILURES` failures or one rate limit."""

    def __init__(self, executor: ThreadPoolExecutor) -> None:
        self._executor = executor
        self._failure_count = 0
        self._lock = threading.Lock()

    def submit(self, fetch: Callable[[], FetchedYields]) -> Future[FetchedYields | None]:
        """Schedule `fetch`. The future's result is None if it was skipped."""
        return self._executor.submit(self._call, fetch)

    def _call(self, fetch: Callable[[], FetchedYields]) -> FetchedYields | None:
        if self._failure_count >= MAX_FAILURES:
            return None
        try:
            return fetch()
        except (SourceError, InputError) as error:
            with self._lock:
                self._failure_count += MAX_FAILURES if isinstance(error, RateLimitError) else 1
            raise


class _BatchCollector:
    """Converts fetched periods, oldest first, to batches, and accumulates notes and failures."""

    def __init__(self, stored_dates: list[dt.date], checkpoints: CheckpointStore) -> None:
        self.notes: list[str] = []
        self.failures: list[str] = []
        self._checkpoints = checkpoints
        self._years_with_rows = {date.year for date in stored_dates}
        self._empty_years: list[int] = []
        self._has_missing_month = False

    def collect_period(self, period: Period, future: Future[FetchedYields | None]) -> Iterator[Batch]:
        """Wait for `future` and yield its batch, or record that `period` failed or was empty."""
        try:
            fetched = future.result()
        except (SourceError, InputError) as error:
            self.failures.append(f"{period.year}: {error}")
            fetched = None
        if fetched and not fetched.frames:
            self._empty_years.append(period.year)
        elif fetched and not self._has_missing_month:
            is_whole_year = not period.months or fetched.endpoint is Endpoint.CSV
            yield self.collect_rows(fetched, {period.year} if is_whole_year else set())
        # The next run starts at the last stored date, so January must not be stored if December is missing.
        self._has_missing_month |= bool(period.months) and not (fetched and fetched.frames)

    def collect_rows(self, fetched: FetchedYields, whole_years: set[int]) -> Batch:
        """Return a batch of `fetched`, with the accumulated notes and a checkpoint for each of `whole_years`."""
        self._years_with_rows |= whole_years
        for year in whole_years:
            self._checkpoints.record(YEAR_CHECKPOINT, str(year), fetched.endpoint.value)
        notes, self.notes = self.notes, []
        return _build_batch(fetched, self._checkpoints.flush(), notes)

    def finalize(self) -> Iterator[Batch]:
        """Yield the remaining notes, then raise `SourceError` if there was a failure.

        An empty year is a failure inside the history, but not before its start or after its end.
        """
        years, empty_years = self._years_with_rows, self._empty_years
        if not years and empty_years and not self.failures:
            self.failures.append(f"{_format_years(empty_years)}: the site returned no rows for any year.")
        leading_years = [year for year in empty_years if years and year < min(years) and not self.failures]
        interior_years = [year for year in empty_years if years and min(years) <= year <= max(years)]
        if interior_years:
            self.failures.append(f"{_format_years(interior_years)}: the site returned no rows.")
        if leading_years:
            self.notes.append(
                f"The site returned no rows for {_format_years(leading_years)}, so the next run retries. "
                "If the history starts later, increase treasury.first_year."
            )
        if self.notes:
            yield Batch(DATASET, DatasetKind.LIVE, notes=self.notes)
        if self.failures:
            suffix = f" {len(self.failures) - 1} more failed." if len(self.failures) > 1 else ""
            raise SourceError(f"Could not load the Treasury's yields. {self.failures[0]}{suffix}")


def _build_batch(fetched: FetchedYields, extra_tables: dict[str, pd.DataFrame], notes: list[str]) -> Batch:
    return Batch(
        DATASET,
        DatasetKind.LIVE,
        tables={TREASURY_YIELDS.name: pd.concat(fetched.frames, ignore_index=True), **extra_tables},
        rejected=fetched.rejected,
        notes=[*notes, *fetched.notes],
        stale_after=US_BOND_CALENDAR.compute_stale_after(max(fetched.collect_dates())),
    )


def _format_years(years: list[int]) -> str:
    """Format sorted `years` as a range if they are three or more and consecutive, else as a list."""
    is_range = len(years) > 2 and years[-1] - years[0] == len(years) - 1
    return f"{years[0]} to {years[-1]}" if is_range else ", ".join(map(str, years))
