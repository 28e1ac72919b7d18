"""Checksums of the files in `pending/`. A file that format 1 staged has none, and is read unverified."""

import json
import zlib
from collections.abc import Buffer, Mapping
from pathlib import Path
from typing import Any

from eigenhouse.warehouse.filesystem import write_atomically

CHECKSUM_KEY = "crc32"


def verify_checksum(content: Buffer, expected_checksum: int | None) -> None:
    """Raise `ValueError` unless `expected_checksum` is None or the CRC-32 of `content`."""
    if expected_checksum not in (None, zlib.crc32(content)):
        raise ValueError("checksum mismatch")


def write_checked_json(path: Path, document: Mapping[str, object]) -> None:
    """Write `document` atomically and durably, with its checksum under `CHECKSUM_KEY`."""
    # Not msgspec's encoder, which rejects the lone surrogates that a message may quote from a path.
    checksum = zlib.crc32(json.dumps(document, default=str).encode())
    with write_atomically(path, sync=True) as temporary_path:
        temporary_path.write_text(json.dumps({**document, CHECKSUM_KEY: checksum}, default=str))


def read_checked_json(path: Path) -> dict[str, Any]:
    """Return the document of `write_checked_json`. Raises `ValueError` if the file is corrupt."""
    document = json.loads(path.read_bytes())
    if not isinstance(document, dict):
        raise ValueError("not a JSON object")
    expected_checksum = document.pop(CHECKSUM_KEY, None)
    verify_checksum(json.dumps(document).encode(), expected_checksum)
    return document
