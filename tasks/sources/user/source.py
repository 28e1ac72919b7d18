"""The base class of a user's sources, which reads documents from a URL, files or a database."""

import datetime as dt
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import override
lazy from statistics import median

import msgspec

from eigenhouse.configs.reading import ImportOptions, ReadOptions
from eigenhouse.configs.sources import UserSourceSettings
from eigenhouse.errors import EigenhouseError, InputError, SettingsError, SourceError
from eigenhouse.tasks.sources import clock
from eigenhouse.tasks.sources.base import Source, SourceSchedule, SourceState
from eigenhouse.tasks.sources.checkpoints import CheckpointStore, build_checkpoint_query
lazy from eigenhouse.configs.settings import Settings
lazy from eigenhouse.tasks.readers.names import get_file_stem
lazy from eigenhouse.tasks.sources.http.cache import ResponseCache
lazy from eigenhouse.tasks.sources.user.credentials import CredentialMask
lazy from eigenhouse.tasks.sources.user.database import query_document
lazy from eigenhouse.tasks.sources.user.documents import Document, VersionStore
lazy from eigenhouse.tasks.sources.user.download import download_document
lazy from eigenhouse.tasks.sources.user.files import iter_file_documents
lazy from eigenhouse.warehouse.staging import Batch, DatasetKind, MissingRows

# Without `stale_days`, a scheduled series is stale after the longer of these.
DEFAULT_STALE_DAYS, DEFAULT_STALE_INTERVALS = 7, 3
# The interval is that of the latest dates, because a series can change its frequency.
RECENT_DATE_COUNT = 25


class UserSource(Source):
    """The source that `config`, the section `[sources.<name>]`, defines. Its one dataset is `name`."""

    def __init__(self, name: str, config: UserSourceSettings) -> None:
        self.name, self.config = name, config
        dates_query = "SELECT NULL::DATE AS date LIMIT 0"
        if config.kind != "table":
            dates_query = f"""
                SELECT DISTINCT date FROM {self.table.name} WHERE {self.table.build_dataset_filter([name])}
                ORDER BY date DESC LIMIT {RECENT_DATE_COUNT}"""
        self.state_queries = frozendict(checkpoints=build_checkpoint_query(name), dates=dates_query)

    @abstractmethod
    def parse_document(self, document: Document, options: ImportOptions) -> Batch:
        """Return the rows of `document` as an imported batch. Raise `InputError` if it has no valid row."""

    @override
    def fetch_batches(self, settings: Settings, state: SourceState, since: dt.date | None) -> Iterator[Batch]:
        """Yield a batch per new or changed document, or per document if `since` is set.

        An invalid file does not stop the others. It fails the run, and the next run reads it again.
        """
        checkpoints = CheckpointStore(self.name, state["checkpoints"])
        versions = VersionStore(checkpoints, self.config, ignores_stored=since is not None)
        # Every document is then read again, and a deadline from an earlier `stale_days` no longer applies.
        has_new_settings = not any(
            versions.settings_digest in text for text in state["checkpoints"]["detail"]
        )
        failures, recent_dates = [], sorted(state["dates"]["date"])
        for document in self._read_documents(settings, versions, has_rows=len(state["checkpoints"]) > 0):
            batch = Batch(self.name, DatasetKind.LIVE)
            try:
                version = versions.compute_version(document)
                if not versions.is_loaded(document.location, version):
                    self._cache_document(settings, document)
                    batch = self._build_live_batch(document, clock.get_utc_now(), recent_dates)
            except InputError as error:
                failures.append(str(error))
                continue
            versions.record_version(document.location, version)
            if tables := {**batch.tables, **checkpoints.flush()}:
                yield replace(batch, tables=tables, resets_stale_after=has_new_settings)
        if failures:
            suffix = f" {len(failures) - 1} more files failed." if len(failures) > 1 else ""
            if option := re.search(r"(?<= )--([a-z-]+)", failures[0]):
                suffix += (
                    f" In [sources.{self.name}], {option[0]} is the setting {option[1].replace('-', '_')}."
                )
            raise SourceError(f"Could not load {self.name}. {failures[0]}{suffix}")

    @override
    def replay_batches(self, settings: Settings) -> Iterator[Batch]:
        """Parse the cached responses and query results again. Files are not cached, and are read in place."""
        if self.config.path:
            documents = (
                (document, None) for document in iter_file_documents(self.name, self.config, has_rows=True)
            )
        else:
            documents = (
                (Document(response.url, response.content, self.name, **response.context), response.fetched_at)
                for response in ResponseCache(settings, self.name)
            )
        recent_dates: list[dt.datetime] = []
        for document, changed_at in documents:
            try:
                yield self._build_live_batch(document, changed_at, recent_dates)
            except InputError as error:
                yield Batch(self.name, DatasetKind.LIVE, notes=[f"Skipped a document. {error}"])

    @override
    def parse_file(self, path: Path, options: ImportOptions) -> Batch:
        """Parse `path` with the source's reader options, except those that `options` sets."""
        if options.dataset not in (None, self.name) or (options.ticker and self.config.kind != "prices"):
            raise SettingsError(f"The source {self.name} is a single dataset. Omit --dataset and --ticker.")
        overrides = {k: v for k, v in msgspec.structs.asdict(options).items() if v not in (None, (), [])}
        options = msgspec.structs.replace(self._get_read_options(), **overrides)
        return self.parse_document(Document(path.name, path, get_file_stem(path)), options)

    @override
    def is_enabled(self, settings: Settings) -> bool:
        return self.config.enabled

    @override
    def get_schedule(self, settings: Settings) -> SourceSchedule:
        return SourceSchedule(self.config.cron, self.config.timezone, is_active=self.config.enabled)

    @override
    def is_staleness_monitored(self, settings: Settings, dataset: str) -> bool:
        return self.config.enabled and self._has_deadline

    @property
    def _has_deadline(self) -> bool:
        return self.config.stale_days is not None or (bool(self.config.cron) and self.labels.is_dated)

    def _get_read_options(self) -> ImportOptions:
        options = {name: getattr(self.config, name) for name in ReadOptions.__struct_fields__}
        return ImportOptions(**options, ticker=self.config.ticker)

    def _read_documents(
        self, settings: Settings, versions: VersionStore, *, has_rows: bool
    ) -> list[Document]:
        """Return the documents that may have changed."""
        if self.config.path:
            documents = iter_file_documents(self.name, self.config, has_rows=has_rows)
            return [file for file in documents if file.validators != versions.get_validators(file.location)]
        mask = CredentialMask(self.name)
        try:
            if self.config.url:
                document = download_document(settings, self.name, versions, mask)
            else:
                document = query_document(settings, self.name, mask)
        except EigenhouseError:
            raise
        except Exception as error:  # a driver's message or traceback may quote the URL
            reason = mask.mask_text(f"{type(error).__name__}: {error}")
            raise SourceError(f"Could not load {self.name}. {reason}") from None
        return [document] if document else []

    def _cache_document(self, settings: Settings, document: Document) -> None:
        if isinstance(document.content, bytes):
            cache = ResponseCache(settings, self.name)
            cache.store(document.location, document.content, {"is_query_result": document.is_query_result})
            cache.prune()

    def _build_live_batch(
        self, document: Document, changed_at: dt.datetime | None, recent_dates: list[dt.datetime]
    ) -> Batch:
        """Parse `document`, and merge its dates into `recent_dates`: one file may not show their interval."""
        # The reader's options describe files, and a query result is already a typed table.
        options = (
            ImportOptions(ticker=self.config.ticker) if document.is_query_result else self._get_read_options()
        )
        batch = self.parse_document(document, options)
        if self.labels.is_dated:
            dates = batch.tables[self.table.name]["date"].drop_duplicates().sort_values()
            recent_dates[:] = sorted({*recent_dates, *dates.iloc[-RECENT_DATE_COUNT:]})[-RECENT_DATE_COUNT:]
        stale_after = self._compute_stale_after(recent_dates, changed_at) if self._has_deadline else None
        return replace(
            batch, kind=DatasetKind.LIVE, stale_after=stale_after, missing_rows=self._get_missing_rows()
        )

    def _get_missing_rows(self) -> MissingRows:
        if self.config.delete_missing:
            return MissingRows.DELETE
        # One of several files is expected to lack the rows of the others.
        has_several_files = self.config.path and not Path(self.config.path).is_file()
        return MissingRows.KEEP if has_several_files else MissingRows.REPORT

    def _compute_stale_after(
        self, dates: Sequence[dt.datetime], changed_at: dt.datetime | None
    ) -> dt.datetime | None:
        """Count from the end of the last of `dates` in UTC, or from `changed_at` for a table, if that is known."""
        stale_days = self.config.stale_days
        if not self.labels.is_dated:
            return changed_at and changed_at + dt.timedelta(days=stale_days or 0)
        if stale_days is None:
            interval_days = median([(later - earlier).days for earlier, later in pairwise(dates)] or [1])
            stale_days = max(DEFAULT_STALE_DAYS, DEFAULT_STALE_INTERVALS * interval_days)
        return dt.datetime.combine(dates[-1], dt.time()) + dt.timedelta(days=stale_days + 1)
