"""Loads a source: fetch or parse, stage the batches on disk, then commit them."""

import datetime as dt
import logging
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from eigenhouse.configs.paths import HomePaths
from eigenhouse.configs.reading import ImportOptions
from eigenhouse.configs.settings import Settings
from eigenhouse.errors import InputError, WarehouseError, WarehouseLockedError, describe_error
from eigenhouse.tasks.models.curve_store import update_curve_rates
from eigenhouse.tasks.pipeline.interrupts import reraise_interrupt
from eigenhouse.tasks.pipeline.run_log import log_runs
from eigenhouse.tasks.pipeline.synthetic_guard import require_real_home
from eigenhouse.tasks.sources.base import Source, SourceState
from eigenhouse.tasks.sources.registry import get_source
from eigenhouse.warehouse.connection import open_read_only, read_metadata
from eigenhouse.warehouse.filesystem import acquire_lock, create_home
from eigenhouse.warehouse.memory import create_memory_warehouse
from eigenhouse.warehouse.runs import PendingRun, Run, RunKind, RunOutcome, commit_runs, has_pending_runs
from eigenhouse.warehouse.staging import Batch, stage_batch

logger = logging.getLogger(__name__)

type FileImport = tuple[Path, ImportOptions]


def fetch_source(settings: Settings, source_name: str, since: dt.date | None = None) -> list[Run]:
    """Fetch and store new rows, or all rows from `since`.

    Returns every run that was committed, including earlier pending ones; the fetch itself is last.
    A failure of the source is returned as a failed run.
    """
    source = get_source(settings, source_name)

    def fetch_batches() -> Iterator[Batch]:
        yield from source.fetch_batches(settings, _read_source_state(settings.paths, source), since)

    with _lock_source(settings.paths, source_name):
        earlier_runs = commit_pending_runs(settings)
        logger.info("%s: fetching", source_name)
        return earlier_runs + _load_batches(settings, RunKind.FETCH, source_name, fetch_batches())


def replay_source(settings: Settings, source_name: str) -> list[Run]:
    """Parse and store the source's cached responses. Returns runs as `fetch_source` does."""
    source = get_source(settings, source_name)
    with _lock_source(settings.paths, source_name):
        return _load_batches(settings, RunKind.REPLAY, source_name, source.replay_batches(settings))


def import_files(settings: Settings, source_name: str, files: Sequence[FileImport]) -> list[Run]:
    """Store all `files`, or none if one cannot be parsed. Returns runs as `fetch_source` does."""
    source = get_source(settings, source_name)

    def parse_files() -> Iterator[Batch]:
        batches = []
        for path, options in files:
            logger.info("%s: reading %s", source_name, path)
            batches.append(replace(_report_rejections(source.parse_file(path, options)), file_name=str(path)))
        yield from batches

    may_replace = any(options.replace for _, options in files)
    return _load_batches(settings, RunKind.IMPORT, source_name, parse_files(), may_replace)


def commit_pending_runs(settings: Settings) -> list[Run]:
    """Commit the runs and staged batches that earlier processes left, unless the warehouse is locked."""
    with suppress(WarehouseLockedError):
        if has_pending_runs(settings.paths):
            return log_runs(commit_runs(settings.paths, operation=update_curve_rates))
    return []


def _report_rejections(batch: Batch) -> Batch:
    """Add a note on the first rejected value. Raise InputError if every value was rejected."""
    if not batch.rejected:
        return batch
    first_rejection = batch.rejected[0].describe()
    if all(frame.empty for frame in batch.tables.values()):
        raise InputError(
            f"Every value was rejected, the first at {first_rejection}. Check the file's columns."
        )
    return replace(batch, notes=[*batch.notes, f"Rejected {first_rejection}. rejected_rows lists all."])


@contextmanager
def _lock_source(paths: HomePaths, source_name: str) -> Generator[None]:
    require_real_home(paths)
    create_home(paths)
    with acquire_lock(
        paths.get_lock_path(f"source-{source_name}"),
        on_wait=lambda: logger.info("%s: waiting for another run to finish", source_name),
    ):
        yield


def _read_source_state(paths: HomePaths, source: Source) -> SourceState:
    """A missing or locked warehouse gives the empty state, so that the source skips nothing."""
    if paths.warehouse.exists():
        with suppress(WarehouseLockedError), open_read_only(paths) as connection:
            if read_metadata(connection):
                return source.read_state(connection)
    with create_memory_warehouse() as connection:
        return source.read_state(connection)


def _load_batches(
    settings: Settings,
    kind: RunKind,
    source_name: str,
    batches: Iterable[Batch],
    may_replace: bool | None = None,
) -> list[Run]:
    pending_run = PendingRun.create(settings.paths, kind, source_name, replace=may_replace)
    try:
        try:
            for batch_index, batch in enumerate(batches):
                stage_batch(pending_run.directory, batch_index, batch)
        except Exception as error:  # a failure of one source must not stop the others
            reraise_interrupt(error)
            pending_run.save_outcome(RunOutcome.FAILED, describe_error(error))
        else:
            pending_run.save_outcome(RunOutcome.OK)
        runs = commit_runs(settings.paths, [pending_run], update_curve_rates, settings.lock_wait_seconds)
        return log_runs(sorted(runs, key=lambda run: run.run_id == pending_run.run_id))
    except (WarehouseError, OSError) as error:
        hint = " The rows are staged, and the next run will store them." if pending_run.batch_paths else ""
        return log_runs(
            [replace(pending_run.build_run(), outcome=RunOutcome.FAILED, message=f"{error}{hint}")]
        )
    finally:
        pending_run.release_lock()
