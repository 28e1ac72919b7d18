"""The on-disk response cache. Each response is one gzip file: a line of JSON metadata, then the body."""

import datetime as dt
import gzip
import hashlib
import json
import logging
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from eigenhouse.tasks.sources import clock
from eigenhouse.warehouse.filesystem import write_atomically
lazy from eigenhouse.configs.settings import Settings

logger = logging.getLogger(__name__)

# File names start with this, so they sort by fetch time.
TIMESTAMP_FORMAT = "%Y%m%dT%H%M%SZ"
# An older temporary file was left by a process that was killed during a write.
MAX_TEMPORARY_FILE_AGE_SECONDS = 3600


class CachedResponse(NamedTuple):
    """A response body with its URL, its fetch time in naive UTC and the context passed to `store`."""

    url: str
    fetched_at: dt.datetime
    context: Mapping[str, Any]
    content: bytes


class ResponseCache:
    """One source's cached responses, which `replay` parses again."""

    def __init__(self, settings: Settings, source_name: str) -> None:
        self._directory = settings.paths.get_response_directory(source_name)
        self._http_settings = settings.http

    def store(self, url: str, content: bytes, context: Mapping[str, Any]) -> None:
        """Cache `content`, unless `http.keep_days` or `http.keep_mb` is 0.

        `context` holds the JSON values that a replay needs and the body lacks. A failed write is logged and
        not raised, because the load does not depend on the cache.
        """
        if not (self._http_settings.keep_days and self._http_settings.keep_mb):
            return
        now, digest = clock.get_utc_now(), hashlib.sha256(content).hexdigest()
        metadata = {"url": url, "fetched_at": now.isoformat(), "sha256": digest, "context": context}
        path = self._directory / f"{now:{TIMESTAMP_FORMAT}}-{time.time_ns()}-{digest[:8]}.gz"
        compressed = gzip.compress(json.dumps(metadata).encode() + b"\n" + content, compresslevel=5)
        try:
            self._directory.mkdir(parents=True, exist_ok=True)
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(compressed)
        except OSError as error:
            logger.warning("Could not cache the response from %s: %s", url, error)

    def prune(self) -> None:
        """Delete the oldest responses beyond `http.keep_days` or `http.keep_mb`, and old temporary files."""
        cutoff = (
            f"{clock.get_utc_now() - dt.timedelta(days=self._http_settings.keep_days):{TIMESTAMP_FORMAT}}"
        )
        remaining_bytes = self._http_settings.keep_mb * 1e6
        for path in reversed(self._list_paths()):
            with suppress(OSError):  # another run may be pruning concurrently
                remaining_bytes -= path.stat().st_size
                if remaining_bytes < 0 or path.name < cutoff:
                    path.unlink()
        for path in self._directory.glob("*.tmp"):
            with suppress(OSError):
                if path.stat().st_mtime < time.time() - MAX_TEMPORARY_FILE_AGE_SECONDS:
                    path.unlink()

    def __iter__(self) -> Iterator[CachedResponse]:
        """Yield the responses oldest first, skipping files that are corrupt or fail their checksum."""
        for path in self._list_paths():
            try:
                yield _read_cached_response(path)
            except (OSError, EOFError, ValueError, KeyError, zlib.error) as error:
                logger.warning("Skipped the corrupt cached response %s: %s", path, error)

    def _list_paths(self) -> list[Path]:
        return sorted(self._directory.glob("*.gz"))


def _read_cached_response(path: Path) -> CachedResponse:
    metadata_line, _, content = gzip.decompress(path.read_bytes()).partition(b"\n")
    metadata = json.loads(metadata_line)
    if hashlib.sha256(content).hexdigest() != metadata["sha256"]:
        raise ValueError("SHA-256 mismatch")
    fetched_at = dt.datetime.fromisoformat(metadata["fetched_at"])
    return CachedResponse(metadata["url"], fetched_at, metadata["context"], content)
