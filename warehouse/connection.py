"""Opens and queries the warehouse. Imports stay light because `sql` and `status` start here."""

import logging
import re
import threading
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

lazy import duckdb

from eigenhouse.configs.paths import HomePaths
from eigenhouse.errors import NameConflictError, WarehouseError, WarehouseLockedError
from eigenhouse.warehouse.filesystem import acquire_lock
from eigenhouse.warehouse.schema.quoting import quote_literal
lazy from eigenhouse.warehouse.transaction import create_migrated_copy

logger = logging.getLogger(__name__)

type Connection = duckdb.DuckDBPyConnection
# A row of an arbitrary query, by column name.
type Row = dict[str, Any]

FORMAT_VERSION = 2
WRITE_LOCK_NAME = "write"
SYNTHETIC_KEY = "is_synthetic"
RETRY_INTERVAL_SECONDS = 0.1
# Longer than any write of eigenhouse's own, so that only a suspended or hung process exceeds it.
WRITER_TIMEOUT_SECONDS = 300
# DuckDB would otherwise download an extension as soon as a query or a file refers to it.
CONNECTION_CONFIG = frozendict(autoinstall_known_extensions=False)
# DuckDB rejects a mix of read-only and read-write connections to one file within a process.
CONNECTION_LOCK = threading.RLock()


def connect_file(path: Path, *, read_only: bool) -> Connection:
    """Open the database file `path` without taking eigenhouse's own locks.

    Raises `WarehouseLockedError` if another process holds a conflicting lock, and `WarehouseError` on any
    other failure.
    """
    try:
        connection = _connect_database(str(path), read_only=read_only)
    except duckdb.ConnectionException:
        raise WarehouseError(f"This process already has a connection to {path}. Close it first.") from None
    except duckdb.Error as error:
        if "Could not set lock" not in str(error):
            raise WarehouseError(f"Cannot open {path}: {error}") from None
        match = re.search(r"held in (.*?\(PID \d+\))|(PID \d+)", str(error))
        holder = (match[1] or match[2]) if match else "another process"
        raise WarehouseLockedError(
            f"{path} is locked by {holder}. Close that client, or open the file read-only."
        ) from None
    connection.execute("SET enable_progress_bar = false")
    return connection


def connect_memory() -> Connection:
    """Open a new in-memory database."""
    return _connect_database(":memory:", read_only=False)


def _connect_database(database: str, *, read_only: bool) -> Connection:
    with suppress(duckdb.ConnectionException):
        return duckdb.connect(database, read_only=read_only, config=dict(CONNECTION_CONFIG))
    # The caller's own connection to the file can be shared only under its configuration.
    connection = duckdb.connect(database, read_only=read_only)
    connection.execute(";".join(f"SET {name} = {value}" for name, value in CONNECTION_CONFIG.items()))
    return connection


@contextmanager
def acquire_write_lock(
    paths: HomePaths, timeout_seconds: float = WRITER_TIMEOUT_SECONDS, *, shared: bool = False
) -> Generator[None]:
    """Exclude eigenhouse's other writers. A `shared` lock writes nothing, so it works in a read-only home.

    Raises `WarehouseLockedError` if a writer still holds the lock after `timeout_seconds`.
    """
    path = paths.get_warehouse_lock_path(WRITE_LOCK_NAME)
    if shared and not path.exists():
        yield
        return
    with acquire_lock(path, shared=shared, timeout_seconds=timeout_seconds) as is_acquired:
        if not is_acquired:
            raise WarehouseLockedError(
                f"{paths.warehouse} is locked by another eigenhouse process that has not finished its write. "
                "If that process is suspended, resume or end it."
            )
        yield


def retry_on_lock[T](operation: Callable[[], T], timeout_seconds: float) -> T:
    """Call `operation`, retrying on `WarehouseLockedError` until `timeout_seconds` have elapsed."""
    deadline = time.monotonic() + timeout_seconds
    while True:
        try:
            return operation()
        except WarehouseLockedError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(RETRY_INTERVAL_SECONDS)


@contextmanager
def open_read_only(
    paths: HomePaths,
    timeout_seconds: float = 0,
    *,
    writer_timeout_seconds: float = WRITER_TIMEOUT_SECONDS,
    migrate: bool = True,
    backfill: Callable[[Connection], None] | None = None,
) -> Generator[Connection]:
    """Yield a read-only connection. Close it promptly: while it is open, a write must copy the file.

    A file with an older format is not modified: with `migrate`, the connection is to a migrated temporary copy,
    in which `backfill` first fills the tables that this package cannot compute.

    Raises `WarehouseLockedError` if a read-write client still holds the file after `timeout_seconds` or a
    writer of eigenhouse's after `writer_timeout_seconds`, and `WarehouseError` if the file is missing, has a
    newer format, or a query in the block fails.
    """
    if not paths.warehouse.exists():
        raise WarehouseError(
            f"There is no warehouse at {paths.warehouse}. Create one with `eigenhouse run`, `import` or `analyse`."
        )
    with CONNECTION_LOCK, ExitStack() as stack:
        connection = stack.enter_context(
            retry_on_lock(lambda: _connect_read_only(paths, writer_timeout_seconds), timeout_seconds)
        )
        metadata = read_metadata(connection)
        check_format_version(metadata, paths.warehouse)
        try:
            if migrate and needs_migration(metadata):
                connection.close()
                try:
                    path = stack.enter_context(create_migrated_copy(paths, writer_timeout_seconds))
                except NameConflictError as error:
                    logger.warning("%s Until then, only the tables of the older format can be read.", error)
                    path = paths.warehouse
                else:
                    if backfill:
                        with connect_file(path, read_only=False) as writer:
                            backfill(writer)
                connection = stack.enter_context(connect_file(path, read_only=True))
            yield connection
        except duckdb.Error as error:
            raise WarehouseError(str(error)) from None


def _connect_read_only(paths: HomePaths, writer_timeout_seconds: float) -> Connection:
    try:
        return connect_file(paths.warehouse, read_only=True)
    except WarehouseLockedError:
        # eigenhouse's own writes are short, so wait for the write lock. A remaining lock is a client's.
        with acquire_write_lock(paths, writer_timeout_seconds, shared=True):
            return connect_file(paths.warehouse, read_only=True)


def fetch_rows(connection: Connection, query: str) -> list[Row]:
    """Return the rows of `query`. It takes no parameters, because binding one makes DuckDB import pandas."""
    cursor = connection.execute(query)
    column_names = [column[0] for column in cursor.description]
    return [dict(zip(column_names, row, strict=True)) for row in cursor.fetchall()]


def read_metadata(connection: Connection) -> dict[str, str]:
    """Return the entries of `eigenhouse_meta`; empty if eigenhouse has never written to the file."""
    try:
        return dict(connection.execute("SELECT key, value FROM eigenhouse_meta").fetchall())
    except duckdb.CatalogException:
        return {}


def write_metadata(connection: Connection, key: str, value: str) -> None:
    """Insert or replace one entry of `eigenhouse_meta`."""
    connection.execute(f"DELETE FROM eigenhouse_meta WHERE key = {quote_literal(key)}")
    connection.execute(f"INSERT INTO eigenhouse_meta VALUES ({quote_literal(key)}, {quote_literal(value)})")


def check_format_version(metadata: Mapping[str, str], path: Path) -> None:
    """Raise `WarehouseError` if the file's `format_version` exceeds `FORMAT_VERSION`."""
    if int(metadata.get("format_version", 0)) > FORMAT_VERSION:
        raise WarehouseError(
            f"{path} has format {metadata['format_version']}, but this version of eigenhouse supports formats "
            f"up to {FORMAT_VERSION}. The file was not modified. Upgrade eigenhouse."
        )


def needs_migration(metadata: Mapping[str, str]) -> bool:
    """Return whether the file is initialized and has an older format."""
    return bool(metadata) and int(metadata["format_version"]) < FORMAT_VERSION


def has_synthetic_data(connection: Connection) -> bool:
    """Return whether `eigenhouse demo` created this warehouse."""
    return SYNTHETIC_KEY in read_metadata(connection)
