"""Runs a source's `query` on its `database` through SQLAlchemy."""

import json
import math
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, NoSuchModuleError, SQLAlchemyError

from eigenhouse.configs.settings import Settings
from eigenhouse.configs.sources import UserSourceSettings
from eigenhouse.errors import InputError, SettingsError, SourceError
from eigenhouse.progress import track_progress
from eigenhouse.tasks.readers.limits import check_shape
from eigenhouse.tasks.sources.user.credentials import CredentialMask
from eigenhouse.tasks.sources.user.documents import Document

QUERY_LOCATION = "The query result"
PARTITION_ROW_COUNT = 10_000
# Every cell is a Python object until the result is complete.
MAX_CELLS = 25_000_000
ISO_DATE_PATTERN = r"^\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?$"
SQLITE_INSTRUCTIONS_PER_CHECK = 100_000


def query_document(settings: Settings, source_name: str, mask: CredentialMask) -> Document | None:
    """Return the query's result as Parquet, or None if it has no rows. The transaction is never committed.

    Raise `SettingsError` for an invalid URL or a missing driver, `SourceError` if the connection or the query
    fails, and `InputError` if the result is too large or repeats a column name.
    """
    config = settings.sources[source_name]
    engine = _create_engine(source_name, config, mask, settings.http.timeout_seconds)
    try:
        with engine.connect() as connection:
            _configure_transaction(connection, config.query_timeout_seconds)
            table = _fetch_table(connection, config.query, source_name)
    except SQLAlchemyError as error:
        reason = " ".join(str(getattr(error, "orig", None) or error).split())
        if reason == "interrupted" or "statement timeout" in reason:
            reason = f"it exceeded query_timeout_seconds ({config.query_timeout_seconds:g})"
        raise SourceError(f"The query of {source_name} failed: {mask.mask_text(reason)[:400]}") from None
    finally:
        engine.dispose()
    if not len(table):
        return None
    if engine.name == "sqlite":
        table = pa.table(list(map(_convert_iso_dates, table.columns)), table.column_names)
    stream = pa.BufferOutputStream()
    pq.write_table(table, stream)
    return Document(QUERY_LOCATION, stream.getvalue().to_pybytes(), source_name, is_query_result=True)


def _create_engine(
    source_name: str, config: UserSourceSettings, mask: CredentialMask, connect_timeout_seconds: float
) -> sa.Engine:
    setting = f"sources.{source_name}.database"
    text = re.sub(r"^postgres://", "postgresql://", mask.expand_url(config.database, "database"))
    url = None
    with suppress(ArgumentError, ValueError):  # the messages quote the URL
        url = sa.make_url(text)
    # With an unencoded @ in the password, its remainder would be taken for the host or the database.
    if url is None or (url.password and "@" in f"{url.host}{url.database}"):
        raise SettingsError(
            f"{setting} must have the form dialect://user:password@host/name, with any @ in the password as %40."
        )
    mask.add_credential(url.password or "")
    backend = url.get_backend_name()
    if backend == "sqlite" and url.database and "uri" not in url.query:
        path = Path(config.directory, Path(url.database).expanduser())
        if not path.is_file():
            raise SourceError(f"The SQLite file {path} does not exist. Check {setting}.")
        url = url.set(database=f"file:{quote(str(path))}").update_query_dict({"mode": "ro", "uri": "true"})
    try:
        if url.get_driver_name().startswith("psycopg") and "connect_timeout" not in url.query:
            url = url.update_query_dict({"connect_timeout": str(math.ceil(connect_timeout_seconds))})
        return sa.create_engine(url, poolclass=sa.NullPool)
    except (NoSuchModuleError, ImportError) as error:
        hint = (
            "pip install 'eigenhouse[postgres]'" if url.drivername == "postgresql" else "install it with pip"
        )
        raise SettingsError(f"{setting} needs a driver that is missing ({error}): {hint}.") from None


def _configure_transaction(connection: sa.Connection, timeout_seconds: float) -> None:
    """Make the transaction read-only and limit its duration, on the databases that are known to support it."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET TRANSACTION READ ONLY")
        connection.exec_driver_sql(f"SET LOCAL statement_timeout = {math.ceil(timeout_seconds * 1000)}")
    elif connection.dialect.name == "sqlite" and (
        driver_connection := connection.connection.driver_connection
    ):
        connection.exec_driver_sql("PRAGMA query_only = ON")
        deadline = time.monotonic() + timeout_seconds
        driver_connection.set_progress_handler(
            lambda: time.monotonic() > deadline, SQLITE_INSTRUCTIONS_PER_CHECK
        )


def _fetch_table(connection: sa.Connection, query: str, source_name: str) -> pa.Table:
    # Without parameters, the driver leaves % and : in the query alone.
    options = {"stream_results": True, "no_parameters": True}
    with connection.exec_driver_sql(query.strip().rstrip(";"), execution_options=options) as result:
        names = list(result.keys())
        if repeated_names := [name for name in names if names.count(name) > 1]:
            raise InputError(
                f"{QUERY_LOCATION} has two columns named {repeated_names[0]!r}. Rename one with AS."
            )
        columns: list[list[object]] = [[] for _ in names]
        with track_progress(f"{source_name}: rows") as advance:
            for rows in result.partitions(PARTITION_ROW_COUNT):
                check_shape(len(columns[0]) + len(rows), len(names), QUERY_LOCATION, MAX_CELLS)
                for column, values in zip(columns, zip(*rows, strict=True), strict=True):
                    column.extend(values)
                advance(len(rows))
    return pa.table(list(map(_convert_values, columns)), names)


def _convert_values(values: Sequence[object]) -> pa.Array:
    """Return numbers, booleans, dates and timestamps as such, and any other or mixed values as text."""
    if Decimal in map(type, values):
        decimals = [value for value in values if isinstance(value, Decimal)]
        # A float would round an id of more than 15 digits.
        number_type = int if all(value.as_tuple().exponent == 0 for value in decimals) else float
        values = [number_type(value) if isinstance(value, Decimal) else value for value in values]
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(values)
        is_temporal = pa.types.is_date(array.type) or pa.types.is_timestamp(array.type)
        if is_temporal or array.type in (pa.int64(), pa.float64(), pa.bool_(), pa.string()):
            return array
    return pa.array([None if value is None else _format_value(value) for value in values], pa.string())


def _format_value(value: object) -> str:
    if isinstance(value, dict | list):
        return json.dumps(value, default=str, ensure_ascii=False)
    return value.hex() if isinstance(value, bytes | memoryview) else str(value)


def _convert_iso_dates(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """SQLite has no date type, and stores dates as ISO text."""
    if column.type == pa.string() and pc.all(pc.match_substring_regex(column, ISO_DATE_PATTERN)).as_py():
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.timestamp("us"))
    return column
