"""Resolution of the entries of `spotify.artists` to artists. An ambiguous name is skipped."""

import datetime as dt
import re
import unicodedata
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple, Protocol

import pandas as pd

from eigenhouse.tasks.sources.checkpoints import CheckpointStore
from eigenhouse.tasks.sources.spotify.circuit_breaker import CircuitBreaker, Service
from eigenhouse.tasks.sources.spotify.constants import CheckpointKind
from eigenhouse.tasks.sources.spotify.payloads import Entity

# A bare id, a URI or a URL.
ARTIST_ID_PATTERN = re.compile(
    r"(?:spotify:artist:|(?:https?://)?open\.spotify\.com/(?:intl-[\w-]+/)?artist/)?"
    r"([A-Za-z0-9]{22})/?(?:\?.*)?"
)


class SearchResult(NamedTuple):
    """The artists that match. Unless `is_complete`, the service may have others of the same name."""

    artists: list[Entity]
    is_complete: bool


class ArtistService(Service, Protocol):
    """An API client that can look up artists."""

    def search_artists(self, name: str) -> SearchResult:
        """Return the artists whose name equals `name`, ignoring case."""

    def find_artists_by_id(self, spotify_id: str) -> list[Entity]:
        """Return the artists with `spotify_id`; none if the id is unknown."""


class ArtistOutcome(StrEnum):
    """The values of `artists.outcome`."""

    FOUND = "found"
    AMBIGUOUS = "ambiguous"
    NEEDS_ID = "needs id"
    NOT_FOUND = "not found"


class Artist(NamedTuple):
    """A row of `artists`, and the context of the cached responses for that artist."""

    requested: str
    outcome: ArtistOutcome
    artist_id: str = ""
    artist: str = ""
    candidates: str = ""

    @property
    def is_found(self) -> bool:
        """Whether exactly one artist matched."""
        return self.outcome == ArtistOutcome.FOUND

    def format_skip_note(self) -> str:
        """Return the run note for an artist that is skipped."""
        if self.outcome == ArtistOutcome.AMBIGUOUS:
            return (
                f"Skipped {self.requested!r}, which matches several artists: {self.candidates}. "
                "Replace the name in spotify.artists with the intended id."
            )
        if self.outcome == ArtistOutcome.NEEDS_ID:
            return (
                f"Skipped {self.requested!r}: ReccoBeats cannot list every artist of a name that is under three "
                "characters or has very many search results. Replace the name in spotify.artists with the artist's id."
            )
        return f"Skipped {self.requested!r}: no such artist was found. Check the spelling, or specify the id."


class ArtistResolver:
    """Looks up artists. A match is cached indefinitely, a skipped entry until its checkpoint is at `cutoff`."""

    def __init__(
        self,
        service: ArtistService,
        stored_artists: pd.DataFrame,
        checkpoints: CheckpointStore,
        breaker: CircuitBreaker,
        cutoff: dt.datetime,
    ) -> None:
        rows = stored_artists[list(Artist._fields)].fillna("").itertuples(index=False, name=None)
        self._stored_artists = {row[0]: Artist._make(row) for row in rows}
        self._service = service
        self._checkpoints = checkpoints
        self._breaker = breaker
        self._cutoff = cutoff

    def resolve(self, requested: str) -> Artist | None:
        """Return the lookup result for the name, id, URI or URL `requested`, or None if the request failed."""
        stored = self._stored_artists.get(requested)
        checkpoint = self._checkpoints.get(CheckpointKind.ARTIST, requested)
        # The services have different catalogues, so a result is reused only for the service that gave it.
        is_same_service = checkpoint and checkpoint.detail.split()[0] == self._service.name
        is_due = self._checkpoints.is_due(CheckpointKind.ARTIST, requested, self._cutoff)
        if stored and is_same_service and (stored.is_found or not is_due):
            return stored
        result = self._find_matches(requested.strip())
        if result is None:
            return None
        matches = list({artist.spotify_id: artist for artist in result.artists if artist.id}.values())
        if len(matches) == 1 and result.is_complete:
            (match,) = matches
            self._checkpoints.record(CheckpointKind.ARTIST, requested, f"{self._service.name} {match.id}")
            return Artist(requested, ArtistOutcome.FOUND, match.spotify_id, match.name or requested)
        self._checkpoints.record(CheckpointKind.ARTIST, requested, self._service.name)
        if len(matches) > 1:
            outcome = ArtistOutcome.AMBIGUOUS
        else:
            outcome = ArtistOutcome.NOT_FOUND if result.is_complete else ArtistOutcome.NEEDS_ID
        return Artist(requested, outcome, candidates=", ".join(sorted(match.spotify_id for match in matches)))

    def get_native_id(self, artist: Artist) -> str:
        """Return the service's own id of a found `artist`. For ReccoBeats it differs from the Spotify id."""
        checkpoint = self._checkpoints.get(CheckpointKind.ARTIST, artist.requested)
        return checkpoint.detail.split()[-1] if checkpoint else artist.artist_id

    def _find_matches(self, requested: str) -> SearchResult | None:
        service = self._service
        if id_match := ARTIST_ID_PATTERN.fullmatch(requested):
            artists = self._breaker.call(service, service.find_artists_by_id, id_match[1])
            if artists is None:
                return None
            if artists or not requested.isalpha():  # a 22-letter name also matches the pattern
                return SearchResult(artists, is_complete=True)
        return self._breaker.call(service, service.search_artists, requested)


def select_namesakes(artists: Iterable[Entity], name: str) -> list[Entity]:
    """Return those of `artists` whose name equals `name`, ignoring case and spacing."""
    return [artist for artist in artists if _normalize_name(artist.name) == _normalize_name(name)]


def _normalize_name(name: str | None) -> str:
    return " ".join(unicodedata.normalize("NFKC", name or "").casefold().split())
