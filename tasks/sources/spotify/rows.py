"""Conversion of API payloads to partial track rows, and merging of those rows by track id."""

from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Self

import msgspec
import pandas as pd

from eigenhouse.tasks.sources.spotify.cleaning import AUDIO_FEATURES, CONTINUOUS_FEATURES, clean_tracks
from eigenhouse.tasks.sources.spotify.constants import LIVE_DATASET
from eigenhouse.tasks.sources.spotify.payloads import (
    AudioFeatures,
    Entity,
    Release,
    Track,
    decode_payload,
    drop_nulls,
)
from eigenhouse.warehouse.staging import Batch, DatasetKind


class TrackRow(msgspec.Struct, frozen=True, kw_only=True):
    """The columns of `tracks` that one response provides. None means not provided."""

    track_id: str
    popularity: int | None = None
    isrc: object = None
    artist_id: str | None = None
    artist: str | None = None
    title: str | None = None
    duration_ms: int | None = None
    album: str | None = None
    release_date: str | None = None
    feature_source: str | None = None
    # Unvalidated values by column name; `clean_tracks` validates them.
    features: Mapping[str, object] = {}

    def drop_artist(self) -> Self:
        """Return a copy that leaves the track's artist unchanged when it is merged or stored."""
        return msgspec.structs.replace(self, artist_id=None, artist=None)

    def to_columns(self) -> dict[str, object]:
        """Return the non-null values by column name."""
        columns = msgspec.structs.asdict(self)
        columns |= columns.pop("features")
        return {name: value for name, value in columns.items() if value is not None}


class TrackAccumulator:
    """Merges partial rows by track id; the last non-null value wins. Iterates over the track ids."""

    def __init__(self) -> None:
        self._columns_by_id: dict[str, dict[str, object]] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns_by_id)

    def __contains__(self, track_id: object) -> bool:
        return track_id in self._columns_by_id

    def add_rows(self, rows: Iterable[TrackRow], requested_ids: Container[str] | None = None) -> None:
        """Merge `rows`. If `requested_ids` is given, ignore the rows of all other tracks."""
        for row in rows:
            if requested_ids is None or row.track_id in requested_ids:
                self._columns_by_id.setdefault(row.track_id, {}).update(row.to_columns())

    def has_artist(self, track_id: str) -> bool:
        """Return whether a merged row has assigned `track_id` to an artist."""
        return "artist_id" in self._columns_by_id.get(track_id, {})

    def build_batch(self, other_tables: Mapping[str, pd.DataFrame]) -> Batch:
        """Return a batch of the validated tracks, if any, and `other_tables`."""
        if not self._columns_by_id:
            return Batch(LIVE_DATASET, DatasetKind.LIVE, other_tables)
        tracks, rejected = clean_tracks(pd.DataFrame(list(self._columns_by_id.values())))
        return Batch(LIVE_DATASET, DatasetKind.LIVE, {"tracks": tracks, **other_tables}, rejected)


def build_detail_rows(tracks: Iterable[Track | None]) -> list[TrackRow]:
    """Return the popularity and ISRC of each of `tracks`."""
    return [
        TrackRow(track_id=track.spotify_id, popularity=track.popularity, isrc=_get_isrc(track))
        for track in drop_nulls(tracks)
    ]


def build_catalogue_rows(
    tracks: Iterable[Track | None], release: Release | None, artist_id: str, artist_names: Mapping[str, str]
) -> list[TrackRow]:
    """Return the rows of `tracks`, which were listed for `artist_id`.

    `artist_names` maps each configured artist's id to its name. A track is assigned to the first configured
    artist in its credits, regardless of fetch order. If `release` belongs to other artists, only the tracks
    that credit `artist_id` are returned.
    """
    release_artist_ids = _get_spotify_ids(release.artists) if release else []
    is_guest = bool(release_artist_ids) and artist_id not in release_artist_ids
    rows = []
    for track in drop_nulls(tracks):
        credited_ids = _get_spotify_ids(track.artists)
        if not track.spotify_id or (is_guest and artist_id not in credited_ids):
            continue
        owner_id = next((credited for credited in credited_ids if credited in artist_names), artist_id)
        rows.append(
            TrackRow(
                track_id=track.spotify_id,
                popularity=track.popularity,
                isrc=_get_isrc(track),
                artist_id=owner_id,
                artist=artist_names[owner_id],
                title=track.name,
                duration_ms=track.duration_ms,
                album=release.name if release else None,
                release_date=release.release_date if release else None,
            )
        )
    return rows


def build_feature_rows(entries: Iterable[AudioFeatures | None], service_name: str) -> list[TrackRow]:
    """Return a row for each entry that has a continuous feature. Raise `InputError` for a malformed id."""
    return [
        TrackRow(
            track_id=decode_payload(entry, Entity, service_name).spotify_id,
            isrc=entry.get("isrc"),
            feature_source=service_name,
            features={name: entry.get(name) for name in AUDIO_FEATURES},
        )
        for entry in drop_nulls(entries)
        if any(entry.get(name) is not None for name in CONTINUOUS_FEATURES)
    ]


def _get_isrc(track: Track) -> str | None:
    return track.isrc or (track.external_ids or {}).get("isrc") or None


def _get_spotify_ids(artists: list[Entity]) -> list[str]:
    return [artist.spotify_id for artist in artists]
