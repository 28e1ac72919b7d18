"""The run log: pending runs on disk, and their exactly-once commit to the `runs` table.

A pending run is in progress, was interrupted, or has staged batches that await the next write. Each is a
directory under `pending/` that its process keeps locked. Imports stay light for `status`.
"""

import datetime as dt
import logging
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import astuple, dataclass, replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Self

import msgspec
lazy import duckdb

from eigenhouse.clock import get_utc_now
from eigenhouse.configs.paths import HomePaths
from eigenhouse.errors import InputError
from eigenhouse.warehouse.checksums import read_checked_json, write_checked_json
from eigenhouse.warehouse.connection import Connection, Row
from eigenhouse.warehouse.filesystem import acquire_lock, create_home
lazy from eigenhouse.warehouse.quarantine import list_quarantined_values
lazy from eigenhouse.warehouse.staging import CorruptFileError, list_batch_paths, read_staged_batch
lazy from eigenhouse.warehouse.transaction import run_transaction
lazy from eigenhouse.warehouse.upsert import LoadContext, Origin, upsert_batches

logger = logging.getLogger(__name__)

RECORD_FILE_NAME = "attempt.json"
# NFS cannot lock the directory itself.
LOCK_FILE_NAME = "lock"
INTERRUPTED_MESSAGE = "The process exited before the run finished."


class RunKind(StrEnum):
    """The values of `runs.kind`."""

    FETCH = "fetch"
    IMPORT = "import"
    REPLAY = "replay"
    FIT = "fit"
    ANALYSE = "analyse"
    ACCEPT = "accept"
    REMOVE = "remove"


class RunOutcome(StrEnum):
    """The values of `runs.outcome`, and `RUNNING`, which `status` reports but is never stored."""

    OK = "ok"
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    WAITING = "waiting"
    RUNNING = "running"


@dataclass(frozen=True)
class Run:
    """A row of `runs`. Times are naive UTC."""

    run_id: str
    kind: RunKind
    subject: str
    outcome: RunOutcome
    started_at: dt.datetime
    finished_at: dt.datetime
    rows_read: int = 0
    rows_added: int = 0
    rows_changed: int = 0
    rows_rejected: int = 0
    message: str | None = None

    @classmethod
    def from_row(cls, row: Row) -> Self:
        """Convert a row that was fetched from `runs`."""
        return msgspec.convert(row, cls)


class PendingRunRecord(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The content of a pending run's JSON file. A later release must still be able to read it."""

    kind: RunKind
    subject: str
    started_at: str
    # For imports: whether the rows may replace fetched values.
    replace: bool | None = None
    outcome: RunOutcome
    message: str | None
    # For fits. A load's row counts come from the upsert.
    rows_read: int | None = None
    # Set once a load has staged everything, so that a lost batch is detected.
    batch_count: int | None = None


class _RefusedRunError(Exception):
    """The staged rows of a run cannot be stored. The transaction is repeated without them."""

    def __init__(self, run_id: str, cause: Exception) -> None:
        self.run_id, self.cause = run_id, cause


class PendingRun:
    """A run that is not in `runs` yet. `lock` holds its lock file, if this process has it."""

    def __init__(self, directory: Path, record: PendingRunRecord, lock: ExitStack | None) -> None:
        self.directory = directory
        self.record = record
        self._lock = lock

    @classmethod
    def create(cls, paths: HomePaths, kind: RunKind, subject: str, *, replace: bool | None = None) -> Self:
        """Create and lock the directory of a new run. Raises `OSError` if it cannot be written.

        The outcome on disk is `interrupted` until `save_outcome`, which is correct if the process dies.
        """
        create_home(paths)
        started_at = get_utc_now()
        directory = paths.pending_directory / f"{started_at:%Y%m%dT%H%M%S.%f}-{os.urandom(3).hex()}"
        directory.mkdir(parents=True)
        lock = ExitStack()
        lock.enter_context(acquire_lock(directory / LOCK_FILE_NAME))
        record = PendingRunRecord(
            kind=kind,
            subject=subject,
            started_at=str(started_at),
            replace=replace,
            outcome=RunOutcome.INTERRUPTED,
            message=INTERRUPTED_MESSAGE,
        )
        pending_run = cls(directory, record, lock)
        try:
            pending_run._write_record()
        except OSError:
            pending_run.delete()
            raise
        return pending_run

    @property
    def run_id(self) -> str:
        """The directory's name. Ids sort by start time."""
        return self.directory.name

    @property
    def batch_paths(self) -> list[Path]:
        """The manifests of the batches to store, in staging order.

        An import or replay stores all its batches or none: half a replay would restore outdated values.
        """
        is_complete = self.record.kind == RunKind.FETCH or self.record.outcome == RunOutcome.OK
        return list_batch_paths(self.directory) if is_complete else []

    @property
    def holds_lock(self) -> bool:
        """Whether this object holds the directory's lock."""
        return self._lock is not None

    def set_outcome(
        self, outcome: RunOutcome, message: str | None = None, rows_read: int | None = None
    ) -> None:
        """Set the outcome in memory only, so that it takes effect only if the commit succeeds."""
        self.record = msgspec.structs.replace(
            self.record,
            outcome=outcome,
            message=message,
            rows_read=self.record.rows_read if rows_read is None else rows_read,
        )

    def save_outcome(self, outcome: RunOutcome, message: str | None = None) -> None:
        """Set the outcome and write it to disk."""
        self.set_outcome(outcome, message)
        self.record = msgspec.structs.replace(self.record, batch_count=len(self.batch_paths) or None)
        self._write_record()

    def build_run(self, notes: Sequence[str] = ()) -> Run:
        """Return the run as finished now. Its message is the record's followed by the distinct `notes`."""
        record = self.record
        message_lines = filter(None, dict.fromkeys([record.message, *notes]))
        return Run(
            run_id=self.run_id,
            kind=record.kind,
            subject=record.subject,
            outcome=record.outcome,
            started_at=dt.datetime.fromisoformat(record.started_at),
            finished_at=get_utc_now(),
            rows_read=record.rows_read or 0,
            message="\n".join(message_lines) or None,
        )

    def release_lock(self) -> None:
        """Release the lock, if held. The next write then commits the run."""
        if self._lock is not None:
            self._lock.close()
            self._lock = None

    def delete(self) -> None:
        """Delete the directory and release the lock."""
        (self.directory / RECORD_FILE_NAME).unlink(missing_ok=True)
        self.release_lock()  # first, because NFS keeps an open file in its directory
        shutil.rmtree(self.directory, ignore_errors=True)

    def _write_record(self) -> None:
        write_checked_json(self.directory / RECORD_FILE_NAME, msgspec.to_builtins(self.record))


def has_pending_runs(paths: HomePaths) -> bool:
    """Return whether any run is pending, without taking a lock."""
    return any(paths.pending_directory.glob(f"*/{RECORD_FILE_NAME}"))


def load_pending_runs(
    paths: HomePaths, on_corrupt: Callable[[Path, Exception], None], *, shared: bool = False
) -> list[PendingRun]:
    """Return the pending runs, oldest first, and call `on_corrupt` with the directory of an unreadable one.

    A run that its process has abandoned is returned with `holds_lock` true, and the caller must call its
    `release_lock` or `delete`. With `shared`, nothing is written.
    """
    pending_runs = []
    for path in sorted(paths.pending_directory.glob(f"*/{RECORD_FILE_NAME}")):
        lock_path = path.with_name(LOCK_FILE_NAME)
        # The owner may commit and delete the run after the glob.
        with suppress(FileNotFoundError), ExitStack() as lock:
            # A run that format 1 left has no lock file. The caller's write lock then suffices.
            is_abandoned = not lock_path.exists() or lock.enter_context(
                acquire_lock(lock_path, shared=shared, blocking=False, create=False)
            )
            try:
                record = msgspec.convert(read_checked_json(path), PendingRunRecord)
                dt.datetime.fromisoformat(record.started_at)
            except (ValueError, msgspec.ValidationError) as error:
                if is_abandoned:
                    on_corrupt(path.parent, CorruptFileError(path, error))
                continue
            pending_runs.append(PendingRun(path.parent, record, lock.pop_all() if is_abandoned else None))
    return pending_runs


def commit_runs(
    paths: HomePaths,
    pending_runs: Sequence[PendingRun] = (),
    operation: Callable[[Connection], None] | None = None,
    timeout_seconds: float = 0,
) -> list[Run]:
    """Commit `pending_runs`, all abandoned runs, their staged batches and `operation` in one transaction.

    A run whose rows are refused or corrupt is recorded as failed, and none of its rows is stored. Returns the
    inserted runs, oldest first. Raises `WarehouseError` as `run_transaction` does, in which case every
    directory remains for the next write.
    """
    abandoned_runs: list[PendingRun] = []
    refusals: dict[str, Exception] = {}

    def insert_runs(connection: Connection) -> list[Run]:
        for pending_run in abandoned_runs:  # of an earlier attempt
            pending_run.release_lock()
        abandoned_runs[:] = [
            run for run in load_pending_runs(paths, partial(_move_corrupt_run, paths)) if run.holds_lock
        ]
        # A process may have died between its commit and the deletion of its directory.
        committed_rows = connection.execute(
            "SELECT run_id FROM runs WHERE run_id IN (SELECT unnest(?::VARCHAR[]))",
            [[run.run_id for run in abandoned_runs]],
        ).fetchall()
        committed_ids = {run_id for (run_id,) in committed_rows}
        runs = [
            _insert_run(connection, pending_run, refusals.get(pending_run.run_id))
            for pending_run in sorted([*abandoned_runs, *pending_runs], key=lambda run: run.run_id)
            if pending_run.run_id not in committed_ids
        ]
        if operation:
            operation(connection)
        return runs

    try:
        runs = None
        while runs is None:
            try:
                runs = run_transaction(paths, insert_runs, timeout_seconds)
            except _RefusedRunError as error:  # DuckDB has no savepoints
                refusals[error.run_id] = error.cause
        for pending_run in (*abandoned_runs, *pending_runs):
            if isinstance(cause := refusals.get(pending_run.run_id), CorruptFileError):
                _move_corrupt_run(paths, pending_run.directory, cause)
            pending_run.delete()
        return runs
    finally:
        for pending_run in abandoned_runs:
            pending_run.release_lock()


def _move_corrupt_run(paths: HomePaths, directory: Path, error: Exception) -> None:
    paths.corrupt_directory.mkdir(exist_ok=True)
    target = paths.corrupt_directory / directory.name
    shutil.rmtree(target, ignore_errors=True)
    shutil.move(directory, target)
    logger.warning("%s Its run was moved to %s, and none of its rows was stored.", error, target)


def commit_operation(
    paths: HomePaths,
    kind: RunKind,
    subject: str,
    operation: Callable[[Connection, str], None],
    timeout_seconds: float,
    *,
    message: str | None = None,
    rows_read: int | None = None,
) -> list[Run]:
    """Commit `operation(connection, run_id)` with a new successful run, as `commit_runs` does.

    If it raises, neither the operation's changes nor the run remain.
    """
    pending_run = PendingRun.create(paths, kind, subject)
    pending_run.set_outcome(RunOutcome.OK, message, rows_read)
    try:
        return commit_runs(
            paths,
            [pending_run],
            lambda connection: operation(connection, pending_run.run_id),
            timeout_seconds,
        )
    finally:
        pending_run.delete()


def _insert_run(connection: Connection, pending_run: PendingRun, refusal: Exception | None) -> Run:
    if refusal:
        run = replace(pending_run.build_run(), outcome=RunOutcome.FAILED, message=str(refusal))
    else:
        try:
            run = _store_batches(connection, pending_run)
        except (InputError, CorruptFileError, duckdb.DataError) as error:
            # Rows that can never be stored must not block every later write.
            raise _RefusedRunError(pending_run.run_id, error) from None
    values = astuple(run)
    connection.execute(f"INSERT INTO runs VALUES ({', '.join('?' * len(values))})", values)
    return run


def _store_batches(connection: Connection, pending_run: PendingRun) -> Run:
    batches = [read_staged_batch(path) for path in pending_run.batch_paths]
    record = pending_run.record
    if record.batch_count not in (None, len(batches)):
        raise CorruptFileError(
            Path(RECORD_FILE_NAME), f"{len(batches)} of its {record.batch_count} batches exist"
        )
    is_import = record.kind == RunKind.IMPORT
    context = LoadContext(
        run_id=pending_run.run_id,
        source_name=record.subject,
        origin=Origin.IMPORTED if is_import else Origin.FETCHED,
        can_replace=not is_import or bool(record.replace),
        loaded_at=get_utc_now(),
    )
    quarantined_values = list_quarantined_values(connection, record.subject) if batches else []
    result = upsert_batches(connection, context, batches)
    notes = [note for batch in batches for note in batch.notes] + result.notes
    if result.conflicting:
        notes.append(
            f"{result.conflicting:,} rows conflict with fetched rows and were skipped. --replace overwrites them."
        )
    if result.added or result.changed:
        new_values = set(list_quarantined_values(connection, record.subject)).difference(quarantined_values)
        if new_values:
            _, date, item, value = min(new_values)
            notes.append(
                f"Quarantined as implausible: {len(new_values):,}, the first {value:g} for {item} on {date}. "
                "`eigenhouse status` lists all."
            )
    run = pending_run.build_run(notes)
    if batches:
        run = replace(
            run,
            rows_read=result.read,
            rows_added=result.added,
            rows_changed=result.changed,
            rows_rejected=result.rejected,
        )
    return run
