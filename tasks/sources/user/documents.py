"""A document is one file, response or query result. Its version, in `source_checks`, decides if it is parsed again."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from eigenhouse.configs.sources import UserSourceSettings
from eigenhouse.tasks.readers.content import Content
from eigenhouse.tasks.sources.checkpoints import CheckpointStore
from eigenhouse.tasks.sources.digests import compute_sha256

DOCUMENT_CHECKPOINT = "document"
# These do not affect how a document is parsed. The credentials among them must not be hashed into a table.
UNHASHED_SETTINGS = ("url", "headers", "database", "path", "directory", "enabled", "timezone")


class Document(NamedTuple):
    """Content to parse.

    Attributes:
        location: Identifies the document in messages and checkpoints. Contains no credential.
        stem: The default ticker of a single price series.
        validators: What detects an unchanged document without reading it, such as its ETag.
        is_query_result: Whether `content` is Parquet whose types are those of a database.
    """

    location: str
    content: Content
    stem: str
    validators: Mapping[str, str] = frozendict()
    is_query_result: bool = False


class DocumentVersion(msgspec.Struct, frozen=True):
    """The `source_checks.detail` of a document that was loaded."""

    settings_digest: str
    content_digest: str
    validators: dict[str, str]


class VersionStore:
    """The versions of a source's loaded documents. With `ignores_stored`, every document counts as changed."""

    def __init__(
        self, checkpoints: CheckpointStore, config: UserSourceSettings, *, ignores_stored: bool
    ) -> None:
        self._checkpoints, self._ignores_stored = checkpoints, ignores_stored
        values = {
            k: v
            for k, v in msgspec.structs.asdict(config).items()
            if k not in UNHASHED_SETTINGS and v is not None
        }
        self.settings_digest = hashlib.sha256(repr(values).encode()).hexdigest()[:16]

    def get_validators(self, location: str) -> Mapping[str, str]:
        """Return the validators with which the document was loaded, if the settings are still the same."""
        version = self._get_version(location)
        return version.validators if version else {}

    def compute_version(self, document: Document) -> DocumentVersion:
        """Return the version that `document` has now."""
        return DocumentVersion(
            self.settings_digest, compute_sha256(document.content), dict(document.validators)
        )

    def is_loaded(self, location: str, version: DocumentVersion) -> bool:
        """Return whether the content of `version` was loaded with the same settings."""
        stored_version = self._get_version(location)
        return stored_version is not None and stored_version.content_digest == version.content_digest

    def record_version(self, location: str, version: DocumentVersion) -> None:
        """Record `version` in the checkpoints, unless it is the stored one."""
        if version != self._get_version(location):
            self._checkpoints.record(DOCUMENT_CHECKPOINT, location, msgspec.json.encode(version).decode())

    def _get_version(self, location: str) -> DocumentVersion | None:
        checkpoint = None if self._ignores_stored else self._checkpoints.get(DOCUMENT_CHECKPOINT, location)
        version = checkpoint and msgspec.json.decode(checkpoint.detail, type=DocumentVersion)
        return version if version and version.settings_digest == self.settings_digest else None
