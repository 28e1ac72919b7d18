"""The health of the warehouse, for `status`, notifications and the report. Imports no heavy library."""

import datetime as dt
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from eigenhouse.clock import get_utc_now
from eigenhouse.configs.paths import HomePaths
from eigenhouse.configs.settings import Settings
from eigenhouse.errors import WarehouseLockedError
from eigenhouse.tasks.pipeline.freshness import is_refresh_running
from eigenhouse.tasks.pipeline.problems import (
    Problem,
    ProblemKind,
    QuarantinedValue,
    describe_quarantine,
    find_outdated_fits,
    find_stalled_fits,
    find_unconfigured_sources,
)
from eigenhouse.warehouse.connection import (
    SYNTHETIC_KEY,
    WRITER_TIMEOUT_SECONDS,
    Connection,
    Row,
    acquire_write_lock,
    fetch_rows,
    open_read_only,
    read_metadata,
)
from eigenhouse.warehouse.runs import (
    Run,
    RunKind,
    RunOutcome,
    has_pending_runs,
    load_pending_runs,
)
lazy from eigenhouse.tasks.sources.registry import get_sources

# A running refresh has this long after its last load to refit, before its analyses count as lagging.
REFIT_GRACE_PERIOD = dt.timedelta(minutes=30)
QUARANTINE_QUERY = "FROM quarantined_values ORDER BY source, date, dataset, item"
DATASETS_QUERY = "FROM dataset_status ORDER BY source, dataset"
LAST_RUNS_QUERY = (
    "FROM runs WHERE run_id IN (SELECT max(run_id) FROM runs GROUP BY kind, subject) ORDER BY run_id"
)
ANALYSES_QUERY = """
    SELECT analysis, fit_id, fitted_at, rows_used, rows_dropped, first_observation, last_observation, is_dated
    FROM fits WHERE is_current ORDER BY analysis"""
REJECTED_ROWS_QUERY = """
    SELECT source, dataset, count(*) AS row_count, arg_max(reason, run_id) AS last_reason
    FROM rejected_rows GROUP BY ALL ORDER BY ALL"""


class DatasetStatus(Struct, frozen=True):
    """A row of `dataset_status`."""

    source: str
    dataset: str
    kind: str
    loaded_at: dt.datetime
    stale_after: dt.datetime | None
    row_count: int
    first_date: dt.date | None
    last_date: dt.date | None
    is_stale: bool


class AnalysisStatus(Struct, frozen=True):
    """Selected columns of an analysis's current row of `fits`."""

    analysis: str
    fit_id: int
    fitted_at: dt.datetime
    rows_used: int
    rows_dropped: int
    first_observation: str | None
    last_observation: str | None
    is_dated: bool


class RejectedRowCount(Struct, frozen=True):
    source: str
    dataset: str
    row_count: int
    last_reason: str


class PendingRunStatus(Struct, frozen=True):
    """A run that is not in `runs` yet. `batches` counts its staged batches."""

    run_id: str
    kind: RunKind
    subject: str
    started_at: str
    outcome: RunOutcome
    message: str | None
    batches: int


class Status(Struct, kw_only=True):
    """`locked` is the error message if another process has the warehouse open for writing. Times are UTC."""

    is_healthy: bool = True
    problems: list[Problem] = []
    warehouse: str
    is_synthetic: bool = False
    locked: str | None = None
    datasets: list[DatasetStatus] = []
    last_runs: list[Run] = []
    analyses: list[AnalysisStatus] = []
    rejected_rows: list[RejectedRowCount] = []
    quarantined_values: list[QuarantinedValue] = []
    source_tables: dict[str, list[Row]] = {}
    pending: list[PendingRunStatus] = []

    def get_finished_runs(self) -> list[Run | PendingRunStatus]:
        """Return `last_runs` and the pending runs whose process has exited, oldest first."""
        uncommitted_runs = [run for run in self.pending if run.outcome != RunOutcome.RUNNING]
        return sorted([*self.last_runs, *uncommitted_runs], key=lambda run: run.run_id)


def read_status(settings: Settings, timeout_seconds: float = WRITER_TIMEOUT_SECONDS) -> Status:
    """Read the status without writing, and wait at most `timeout_seconds` for a writer.

    Raises WarehouseError if the home has no warehouse, and no pending run explains why.
    """
    paths = settings.paths
    status = Status(warehouse=str(paths.warehouse))
    deadline = time.monotonic() + timeout_seconds
    # A refresh may end, or start, between this check and the connection's snapshot.
    was_refreshing = is_refresh_running(paths)
    try:
        _read_pending_runs(status, paths, timeout_seconds)
        is_running = any(run.outcome == RunOutcome.RUNNING for run in status.pending)
        if paths.warehouse.exists() or not (
            is_running or status.problems or any(_find_run_problems(status, settings))
        ):
            with open_read_only(paths, writer_timeout_seconds=deadline - time.monotonic()) as connection:
                _populate_status(status, connection, settings, was_refreshing)
    except WarehouseLockedError as error:
        status.locked = str(error)
    for source in get_sources(settings).values():
        for name in source.status_table_names:
            status.source_tables.setdefault(name, [])
    status.problems = [
        *([Problem("warehouse", ProblemKind.LOCKED, status.locked)] if status.locked else []),
        *_find_run_problems(status, settings),
        *_find_stale_datasets(status, settings),
        *status.problems,
        *_find_corrupt_runs(paths),
    ]
    status.is_healthy = not status.problems
    return status


def _populate_status(
    status: Status, connection: Connection, settings: Settings, was_refreshing: bool
) -> None:
    if not (metadata := read_metadata(connection)):
        return
    status.is_synthetic = SYNTHETIC_KEY in metadata
    status.datasets = [DatasetStatus(**row) for row in fetch_rows(connection, DATASETS_QUERY)]
    status.last_runs = [Run.from_row(row) for row in fetch_rows(connection, LAST_RUNS_QUERY)]
    status.analyses = [AnalysisStatus(**row) for row in fetch_rows(connection, ANALYSES_QUERY)]
    status.rejected_rows = [RejectedRowCount(**row) for row in fetch_rows(connection, REJECTED_ROWS_QUERY)]
    for source in get_sources(settings).values():
        status.source_tables |= source.read_status_tables(connection, settings)
    status.quarantined_values = [QuarantinedValue(**row) for row in fetch_rows(connection, QUARANTINE_QUERY)]
    status.problems += describe_quarantine(status.quarantined_values)
    if status.is_synthetic:  # the demo has its own settings
        return
    status.problems += [
        *find_stalled_fits(connection, settings),
        *find_unconfigured_sources(connection, settings),
    ]
    is_recent = any(dataset.loaded_at > get_utc_now() - REFIT_GRACE_PERIOD for dataset in status.datasets)
    if not (is_recent and (was_refreshing or is_refresh_running(settings.paths))):
        # A failed refit is the cause of the lag, and is reported as such.
        failed_names = {problem.subject for problem in _find_run_problems(status, settings)}
        status.problems += [
            p for p in find_outdated_fits(connection, settings) if p.subject not in failed_names
        ]


def _read_pending_runs(status: Status, paths: HomePaths, timeout_seconds: float) -> None:
    def report_corrupt_run(directory: Path, error: Exception) -> None:
        message = f"{error} The next write will move {directory} to {paths.corrupt_directory}."
        status.problems.append(Problem("warehouse", ProblemKind.CORRUPT, message))

    if not has_pending_runs(paths):
        return
    # Without the write lock, a writer would take the locks acquired here for those of running processes.
    with acquire_write_lock(paths, timeout_seconds, shared=True):
        for run in load_pending_runs(paths, report_corrupt_run, shared=True):
            record = run.record
            outcome, message = (
                (record.outcome, record.message) if run.holds_lock else (RunOutcome.RUNNING, None)
            )
            status.pending.append(
                PendingRunStatus(
                    run.run_id,
                    record.kind,
                    record.subject,
                    record.started_at,
                    outcome,
                    message,
                    len(run.batch_paths),
                )
            )
            run.release_lock()


def _find_corrupt_runs(paths: HomePaths) -> Iterator[Problem]:
    for directory in sorted(paths.corrupt_directory.glob("*/")):
        message = (
            f"{directory} holds a staged run with a corrupt file, whose rows were not stored. "
            "Repeat that import or fetch, then delete the directory."
        )
        yield Problem("warehouse", ProblemKind.CORRUPT, message)


def _find_run_problems(status: Status, settings: Settings) -> Iterator[Problem]:
    finished_runs = status.get_finished_runs()
    for run in finished_runs:
        if isinstance(run, PendingRunStatus) and run.batches:
            message = f"Rows of a {run.subject} {run.kind} are staged on disk. The next run will store them."
            yield Problem(run.subject, ProblemKind.STAGED, message)
    for (kind, subject), run in {(run.kind, run.subject): run for run in finished_runs}.items():
        is_scheduled = (kind == RunKind.FETCH and subject in get_sources(settings)) or (
            kind == RunKind.FIT and settings.is_analysis_enabled(subject)
        )
        if is_scheduled and run.outcome in (RunOutcome.FAILED, RunOutcome.INTERRUPTED):
            verb = "failed" if run.outcome == RunOutcome.FAILED else "was interrupted"
            reason = (run.message or "").partition("\n")[0]
            yield Problem(subject, ProblemKind(run.outcome), f"The last {kind} of {subject} {verb}: {reason}")


def _find_stale_datasets(status: Status, settings: Settings) -> Iterator[Problem]:
    sources = get_sources(settings)
    for dataset in status.datasets:
        source = sources.get(dataset.source)
        if dataset.is_stale and source and source.is_staleness_monitored(settings, dataset.dataset):
            message = (
                f"{dataset.dataset} is stale: newer data was due by {dataset.stale_after:%Y-%m-%d %H:%M} UTC."
            )
            if source.labels.is_dated:
                message += f" It ends on {dataset.last_date}."
            yield Problem(dataset.source, ProblemKind.STALE, message)
