"""Schemas of the response fields that are read from Spotify and ReccoBeats.

Every field that Spotify withholds from a restricted app is optional.
"""

from collections.abc import Iterable
from typing import TypedDict

import msgspec
from msgspec import Struct

from eigenhouse.errors import InputError


class Entity(Struct, kw_only=True):
    """An artist, release or track. `id` is the id of the service that returned it."""

    id: str | None = None
    href: str | None = None
    name: str | None = None

    @property
    def spotify_id(self) -> str:
        """The Spotify id, or an empty string. ReccoBeats provides it only as the last segment of `href`."""
        url = (self.href or "").partition("?")[0].rstrip("/")
        return url.rpartition("/")[2] if "open.spotify.com/" in url else self.id or ""


class Release(Entity):
    release_date: str | None = None
    artists: list[Entity] = []


class Track(Entity):
    artists: list[Entity] = []
    duration_ms: int | None = None
    popularity: int | None = None
    external_ids: dict[str, str | None] | None = None
    isrc: str | None = None


class ReccoBeatsTrack(Track, rename={"name": "trackTitle", "duration_ms": "durationMs"}):
    name: str | None = None
    duration_ms: int | None = None


class AudioFeatures(TypedDict, total=False):
    """One track's features. Values are unvalidated, so that an invalid one does not fail the whole response."""

    id: object
    href: object
    name: object
    isrc: object
    danceability: object
    energy: object
    speechiness: object
    acousticness: object
    instrumentalness: object
    liveness: object
    valence: object
    loudness: object
    tempo: object
    key: object
    mode: object
    time_signature: object


class SpotifyPage[T](Struct):
    items: list[T | None]
    next: str | None = None


class SearchResponse(Struct):
    artists: SpotifyPage[Entity]


class TracksResponse(Struct):
    tracks: list[Track | None]


class AudioFeaturesResponse(Struct):
    audio_features: list[AudioFeatures | None]


class ReccoBeatsPage[T](Struct, rename="camel"):
    content: list[T | None]
    total_pages: int | None = None
    total_elements: int | None = None


def decode_payload[T](payload: object, schema: type[T], origin: str) -> T:
    """Convert JSON bytes or decoded JSON to `schema`. Raise an `InputError` that names `origin` on a mismatch."""
    try:
        if isinstance(payload, bytes):
            return msgspec.json.decode(payload, type=schema, strict=False)
        return msgspec.convert(payload, schema, strict=False)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise InputError(f"{origin} returned a response that is not the expected JSON: {error}.") from None


def drop_nulls[T](items: Iterable[T | None]) -> list[T]:
    """Return `items` without the nulls that a service returns for unknown ids."""
    return [item for item in items if item is not None]
