"""The single write path: one transaction, either on the file itself or on a copy that then replaces it."""

import fcntl
import logging
import os
import shutil
import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
lazy import tempfile

lazy import duckdb

from eigenhouse.configs.paths import HomePaths
from eigenhouse.errors import WarehouseError, WarehouseLockedError
from eigenhouse.warehouse.connection import (
    CONNECTION_LOCK,
    Connection,
    acquire_write_lock,
    check_format_version,
    connect_file,
    needs_migration,
    read_metadata,
    retry_on_lock,
)
from eigenhouse.warehouse.filesystem import create_home, sync_to_disk
from eigenhouse.warehouse.migrations import migrate_schema
from eigenhouse.warehouse.template import copy_template

logger = logging.getLogger(__name__)

# A client that opened the old file just before the rename must still find it locked.
LOCK_AFTER_RENAME_SECONDS = 0.05
SYNC_INTERVAL_SECONDS = 0.03
COPY_BUFFER_BYTES = 1 << 20
# A working copy needs no write-ahead log, and `_sync_in_background` flushes its rows as they are written.
WORKING_COPY_SETTINGS = """
    SET checkpoint_threshold = '0KB'; SET fsync_mode = 'NONE'; SET write_buffer_row_group_count = 1"""


class _BackupRequiredError(Exception):
    """The file has an older format and has not been backed up."""

    def __init__(self, format_version: str) -> None:
        self.format_version = format_version


def run_transaction[T](
    paths: HomePaths, operation: Callable[[Connection], T], timeout_seconds: float = 0
) -> T:
    """Run `operation` in one transaction and return its result, creating or migrating the warehouse first.

    Read-only clients never block it. Raises `WarehouseLockedError` if a read-write client still holds the
    file after `timeout_seconds`, and `WarehouseError` if the write fails. Either leaves the file unchanged.
    """
    path = paths.warehouse.resolve()

    def write_with_lock() -> T:
        with CONNECTION_LOCK, acquire_write_lock(paths):
            try:
                return _write_file(path, operation, is_backed_up=False)
            except _BackupRequiredError as error:
                _create_backup(path, error.format_version)
                return _write_file(path, operation, is_backed_up=True)

    try:
        create_home(paths)
        return retry_on_lock(write_with_lock, timeout_seconds)
    except (OSError, duckdb.Error) as error:
        raise WarehouseError(f"Cannot write to {path}; its contents are unchanged: {error}") from None


@contextmanager
def create_migrated_copy(paths: HomePaths, timeout_seconds: float) -> Generator[Path]:
    """Yield the path of a temporary copy of the warehouse in the current format. The home is not written."""
    path = paths.warehouse.resolve()
    with tempfile.TemporaryDirectory(prefix="eigenhouse-") as directory:
        copy_path = Path(directory, path.name)
        lock_error = WarehouseLockedError(f"{path} is locked by a read-write client. Close that client.")
        with (
            acquire_write_lock(paths, timeout_seconds, shared=True),
            _acquire_read_lock(path, lock_error) as file,
        ):
            with copy_path.open("wb") as target:
                shutil.copyfileobj(file, target, COPY_BUFFER_BYTES)
            with suppress(FileNotFoundError):
                shutil.copyfile(_get_wal_path(path), _get_wal_path(copy_path))
        with connect_file(copy_path, read_only=False) as connection:
            connection.execute(WORKING_COPY_SETTINGS)
            _migrate_file(connection)
        yield copy_path


def _migrate_file(connection: Connection) -> None:
    connection.begin()
    migrate_schema(connection, read_metadata(connection))
    connection.commit()


def _get_wal_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.wal")


def _write_file[T](path: Path, operation: Callable[[Connection], T], *, is_backed_up: bool) -> T:
    def execute(connection: Connection) -> T:
        metadata = read_metadata(connection)
        check_format_version(metadata, path)
        if needs_migration(metadata):
            if not is_backed_up:
                raise _BackupRequiredError(metadata["format_version"])
            # Its own transaction, because DuckDB restricts writes to a table that a transaction has altered.
            _migrate_file(connection)
            metadata = read_metadata(connection)
        connection.begin()
        migrate_schema(connection, metadata)
        result = operation(connection)
        connection.commit()
        return result

    def execute_and_publish(working_path: Path) -> T:
        with _sync_in_background(working_path), connect_file(working_path, read_only=False) as connection:
            connection.execute(WORKING_COPY_SETTINGS)
            result = execute(connection)
            connection.execute("CHECKPOINT")
        _publish_file(working_path, path)
        return result

    if not path.exists():
        with _create_working_path(path) as working_path:
            copy_template(working_path)
            return execute_and_publish(working_path)
    try:
        connection = connect_file(path, read_only=False)
    except WarehouseLockedError as lock_error:
        with _acquire_read_lock(path, lock_error) as original, _create_working_path(path) as working_path:
            _require_replaceable(path, lock_error)
            _copy_file(original, working_path)
            result = execute_and_publish(working_path)
            time.sleep(LOCK_AFTER_RENAME_SECONDS)
        return result
    with connection:
        return execute(connection)


@contextmanager
def _create_working_path(path: Path) -> Generator[Path]:
    """Yield a path with the same file name in a temporary directory.

    `write_atomically` does not fit: DuckDB names the database after the file, and a user's view may refer to
    that name. The directory's name is fixed, so that a write deletes the copy that a killed one left.
    """
    directory = path.with_name(f".{path.name}.draft")
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    try:
        yield directory / path.name
    finally:
        shutil.rmtree(directory, ignore_errors=True)


@contextmanager
def _sync_in_background(working_path: Path) -> Generator[None]:
    """Flush the file periodically while it is written, so that the final `fsync` is short.

    Use it only on a working copy: closing any descriptor of a file releases DuckDB's POSIX lock on it.
    """
    write_finished = threading.Event()

    def sync_until_finished() -> None:
        while not write_finished.wait(SYNC_INTERVAL_SECONDS):
            sync_to_disk(working_path)
        sync_to_disk(working_path)

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(sync_until_finished)
        try:
            yield
        finally:
            write_finished.set()
        future.result()


def _publish_file(working_path: Path, path: Path) -> None:
    working_path.replace(path)
    sync_to_disk(path.parent)


@contextmanager
def _acquire_read_lock(path: Path, lock_error: WarehouseLockedError) -> Generator[BinaryIO]:
    """Take the shared POSIX lock that DuckDB's readers take, which excludes writers, or raise `lock_error`.

    Read only from the yielded file: closing any other descriptor of `path` would release the lock.
    """
    with path.open("rb") as original:
        try:
            fcntl.lockf(original, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError, PermissionError:
            raise lock_error from None
        if os.fstat(original.fileno()).st_ino != path.stat().st_ino:
            raise lock_error
        yield original


def _require_replaceable(path: Path, lock_error: WarehouseLockedError) -> None:
    """Raise `WarehouseLockedError` if renaming a copy over `path` would lose rows."""
    if _get_wal_path(path).exists():
        raise WarehouseLockedError(
            f"{lock_error} An interrupted writer left rows in the .wal file, so read-only clients must "
            "also disconnect once."
        )
    if path.stat().st_nlink > 1:
        raise WarehouseLockedError(
            f"{lock_error} The file has hard links, which a copy would not update, so read-only clients "
            "must also disconnect. Symbolic links have no such limit."
        )


def _copy_file(original: BinaryIO, target_path: Path) -> None:
    file_status = os.fstat(original.fileno())
    with target_path.open("wb") as target:
        os.fchmod(target.fileno(), file_status.st_mode)
        with suppress(PermissionError):  # only root can change a file's owner
            os.fchown(target.fileno(), file_status.st_uid, file_status.st_gid)
        shutil.copyfileobj(original, target, COPY_BUFFER_BYTES)


def _create_backup(path: Path, format_version: str) -> None:
    backup_path = path.with_name(f"{path.stem}.format-{format_version}.backup{path.suffix}")
    lock_error = WarehouseLockedError(
        f"{path} is locked, and must be backed up before its format is migrated."
    )
    with _acquire_read_lock(path, lock_error) as original, _create_working_path(path) as working_path:
        _copy_file(original, working_path)
        sync_to_disk(working_path)
        with suppress(FileNotFoundError):
            shutil.copyfile(_get_wal_path(path), _get_wal_path(backup_path))
        _publish_file(working_path, backup_path)
    logger.info("Backed up the warehouse to %s before migrating from format %s", backup_path, format_version)
