"""The interface between the pipeline and a data source.

`status` and `--help` import every source class. This module and each `source.py` must therefore import
pandas, numpy, pyarrow, requests and lxml lazily.
"""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

lazy import pandas as pd

from eigenhouse.errors import SettingsError
lazy from eigenhouse.configs.analysis import Analysis
lazy from eigenhouse.configs.reading import ImportOptions
lazy from eigenhouse.configs.settings import Settings
lazy from eigenhouse.tasks.readers.analysis_input import AnalysisInput
lazy from eigenhouse.warehouse.connection import Connection, Row
lazy from eigenhouse.warehouse.schema.relations import SourceTable
lazy from eigenhouse.warehouse.staging import Batch

# The result of each of `Source.state_queries`, under the same key.
type SourceState = Mapping[str, pd.DataFrame]


class SourceLabels(NamedTuple):
    """How `status` and the report present a source. Nouns are singular."""

    title: str
    # A row of the source table.
    row_noun: str = "row"
    # A row and a column of the analysis input.
    observation_noun: str = "row"
    variable_noun: str = "variable"
    # Whether the rows form a time series, so that the last date shows how current a dataset is.
    is_dated: bool = True
    # Label variables that are displayed instead of an observation's id.
    name_columns: tuple[str, ...] = ()
    variable_units: Mapping[str, str] = frozendict()
    # Short descriptions that the report shows beside variables whose names are codes.
    variable_titles: Mapping[str, str] = frozendict()
    # Whether the source fills the tables behind the report's artist cards.
    has_artists: bool = False


class SourceSchedule(NamedTuple):
    """When `serve` refreshes a source. If `is_active` is false, `cron` is validated but not deployed."""

    cron: tuple[str, ...] = ()
    timezone: str = "UTC"
    is_active: bool = True


class Source(ABC):
    """A publisher of rows for one source table. Instances are stateless and cheap to create."""

    name: str
    table: SourceTable
    labels: SourceLabels
    # SQL for the stored rows that `fetch_batches` needs, by key.
    state_queries: Mapping[str, str] = frozendict()
    # The keys of `read_status_tables`, which `status` also lists when the warehouse cannot be read.
    status_table_names: tuple[str, ...] = ()

    def read_state(self, connection: Connection) -> SourceState:
        """Read what `fetch_batches` needs from the warehouse, so that no connection is held during a fetch."""
        return {key: connection.execute(query).df() for key, query in self.state_queries.items()}

    @abstractmethod
    def fetch_batches(self, settings: Settings, state: SourceState, since: dt.date | None) -> Iterator[Batch]:
        """Yield the rows that `state` lacks, and refetch those from `since` onwards.

        Raise `SourceError` if the fetch fails. Batches yielded before an exception are still stored.
        """

    def replay_batches(self, settings: Settings) -> Iterator[Batch]:
        """Parse the cached responses again, oldest first, without network access."""
        return iter(())

    def parse_file(self, path: Path, options: ImportOptions) -> Batch:
        """Parse a local file. Raise `InputError` for invalid content, `SettingsError` for invalid options."""
        raise SettingsError(f"Source {self.name!r} does not support importing files.")

    @abstractmethod
    def read_analysis_input(self, connection: Connection, datasets: Sequence[str]) -> AnalysisInput:
        """Read `datasets` (all if empty) with one row per observation and one column per variable."""

    def resolve_analysis(self, analysis: Analysis, analysis_input: AnalysisInput) -> Analysis:
        """Return `analysis` with the options set that depend on the stored data, `analysis_input`."""
        return analysis

    def is_enabled(self, settings: Settings) -> bool:
        """Return whether a `run` without source names fetches the source, and `serve` schedules it."""
        return True

    def get_schedule(self, settings: Settings) -> SourceSchedule:
        """Return the refresh schedule. By default the source runs only on demand."""
        return SourceSchedule()

    def is_staleness_monitored(self, settings: Settings, dataset: str) -> bool:
        """Return whether `status` reports a problem when `dataset` is stale."""
        return self.is_enabled(settings)

    def read_status_tables(self, connection: Connection, settings: Settings) -> dict[str, list[Row]]:
        """Read the rows that `status` shows for each of `status_table_names`."""
        return {}


def query_frame(connection: Connection, query: str) -> pd.DataFrame:
    """Return the result of `query` through Arrow, which creates no Python object per string or date."""
    return connection.sql(query).to_arrow_table().to_pandas(date_as_object=False)
