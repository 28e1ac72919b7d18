"""Batches of parsed rows, and their staging on disk until they are committed.

A staged batch is a JSON manifest, `batch-NNNNNN.json`, and one Arrow file per table, each with a checksum.
"""

import datetime as dt
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

lazy import pandas as pd
lazy import pyarrow as pa

from eigenhouse.errors import InputError
from eigenhouse.warehouse.checksums import read_checked_json, verify_checksum, write_checked_json
from eigenhouse.warehouse.filesystem import sync_to_disk
lazy from eigenhouse.warehouse.schema import catalog
lazy from eigenhouse.warehouse.user_rows import convert_user_rows

# A dataclass evaluates its annotations. These aliases defer the imports.
type Frame = pd.DataFrame
type ArrowTable = pa.Table

ARROW_TYPE_NAMES = {
    "VARCHAR": "string",
    "DOUBLE": "float64",
    "INTEGER": "int32",
    "BIGINT": "int64",
    "BOOLEAN": "bool",
    "DATE": "date32",
    "TIMESTAMP": "timestamp[us]",
}


class DatasetKind(StrEnum):
    """How a dataset is updated, in ascending precedence. A dataset keeps the highest kind ever loaded."""

    IMPORTED = "imported"
    PINNED = "pinned"
    LIVE = "live"


class MissingRows(StrEnum):
    """What a load does with the stored rows of a user table that its last batch lacks."""

    KEEP = "keep"
    REPORT = "report"
    DELETE = "delete"


class RejectedRow(NamedTuple):
    """A row that failed validation: its location in the file or response, its content and the reason."""

    location: str
    content: str
    reason: str

    def describe(self) -> str:
        """Return the location, the start of the content and the reason, for a message."""
        return f"{self.location} ({self.content[:80]!r}): {self.reason}"


@dataclass(frozen=True)
class Batch:
    """Parsed rows of one dataset.

    `tables` maps a source table's name to rows with its declared columns, except `dataset` and the
    provenance columns, which the warehouse adds. An absent column or a null leaves the stored value
    unchanged. If a key repeats within a run, its last value is stored.
    """

    dataset: str
    kind: DatasetKind
    tables: Mapping[str, Frame] = field(default_factory=dict)
    rejected: Sequence[RejectedRow] = ()
    notes: Sequence[str] = ()
    # Naive UTC. A live dataset is stale once the latest `stale_after` of its batches has passed.
    stale_after: dt.datetime | None = None
    # Discard the stored `stale_after`, because the settings that determined it have changed.
    resets_stale_after: bool = False
    # Set if `tables` holds the user table that is named `dataset`: the columns that identify a row of it.
    key: tuple[str, ...] | None = None
    # The imported file, for error messages.
    file_name: str | None = None
    missing_rows: MissingRows = MissingRows.KEEP


class StagedBatch(NamedTuple):
    """A `Batch` read back from disk, with its columns cast to the declared types."""

    dataset: str
    kind: DatasetKind
    tables: dict[str, ArrowTable]
    rejected: list[RejectedRow]
    notes: list[str]
    stale_after: str | None
    resets_stale_after: bool
    key: list[str] | None
    file_name: str | None
    missing_rows: MissingRows


class CorruptFileError(Exception):
    """A file of a pending run is missing, unreadable or fails its checksum."""

    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"The staged file {path.name} is corrupt ({cause}).")


def get_arrow_type(column_type: str) -> pa.DataType | None:
    """Return the Arrow type that stages `column_type`, or None if no source table can have that type."""
    return pa.type_for_alias(ARROW_TYPE_NAMES[column_type]) if column_type in ARROW_TYPE_NAMES else None


def list_batch_paths(directory: Path) -> list[Path]:
    """Return the manifests in `directory`, in staging order."""
    return sorted(directory.glob("batch-*.json"))


def stage_batch(directory: Path, batch_index: int, batch: Batch) -> None:
    """Write `batch` durably to a pending run's `directory`, which holds `batch_index` earlier batches.

    The manifest is written last, so a batch that has one is complete. Raises `InputError` if a value cannot
    be cast to its column's type, or the rows of a user table violate its key.
    """
    manifest_path = directory / f"batch-{batch_index:06}.json"
    checksums = {}
    for name, frame in batch.tables.items():
        if not len(frame):
            continue
        if batch.key is not None and name == batch.dataset:
            table = convert_user_rows(name, batch.key, frame)
        else:
            table = _convert_frame(name, frame)
        stream = pa.BufferOutputStream()
        with pa.ipc.new_file(stream, table.schema) as writer:
            writer.write_table(table)
        content, arrow_path = stream.getvalue(), _get_arrow_path(manifest_path, name)
        checksums[name] = zlib.crc32(content)
        arrow_path.write_bytes(content)
        sync_to_disk(arrow_path)
    write_checked_json(manifest_path, vars(batch) | {"tables": list(checksums), "checksums": checksums})


def read_staged_batch(manifest_path: Path) -> StagedBatch:
    """Read a staged batch. Raises `CorruptFileError` if one of its files is corrupt."""
    path, tables = manifest_path, {}
    try:
        manifest = read_checked_json(path)
        batch = StagedBatch(
            dataset=manifest["dataset"],
            kind=DatasetKind(manifest["kind"]),
            tables=tables,
            rejected=[RejectedRow(*map(str, row)) for row in manifest["rejected"]],
            notes=manifest["notes"],
            stale_after=manifest["stale_after"],
            resets_stale_after=manifest.get("resets_stale_after", False),
            key=manifest.get("key"),
            file_name=manifest.get("file_name"),
            missing_rows=MissingRows(manifest.get("missing_rows", MissingRows.KEEP)),
        )
        for name in manifest["tables"]:
            path = _get_arrow_path(manifest_path, name)
            content = path.read_bytes()
            verify_checksum(content, manifest.get("checksums", {}).get(name))
            tables[name] = pa.ipc.open_file(pa.py_buffer(content)).read_all()
            tables[name].validate(full=True)
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
        raise CorruptFileError(path, getattr(error, "strerror", None) or error) from None
    return batch


def _get_arrow_path(manifest_path: Path, table_name: str) -> Path:
    return manifest_path.with_suffix(f".{table_name}.arrow")


def _convert_frame(table_name: str, frame: Frame) -> ArrowTable:
    """Cast at staging time, so that an invalid value fails its own run and never a later commit."""
    column_types = catalog.TABLES[table_name].column_types
    arrays = {}
    for column_name, values in frame.items():
        column_type = column_types[str(column_name)]
        arrow_type = get_arrow_type(column_type)
        try:
            is_all_null = values.isna().all()
            arrays[column_name] = (
                pa.nulls(len(frame), arrow_type) if is_all_null else pa.array(values).cast(arrow_type)
            )
        except pa.ArrowException as error:
            raise InputError(
                f"A value of {table_name}.{column_name} cannot be stored as {column_type}: {error}"
            ) from None
    return pa.table(arrays)
