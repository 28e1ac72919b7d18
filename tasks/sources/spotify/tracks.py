"""Incremental fetch of one artist's tracks, popularity and audio features."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

import msgspec
import pandas as pd

from eigenhouse.tasks.sources.checkpoints import CheckpointStore
from eigenhouse.tasks.sources.http.session import SourceSession
from eigenhouse.tasks.sources.spotify.artists import Artist
from eigenhouse.tasks.sources.spotify.circuit_breaker import CircuitBreaker
from eigenhouse.tasks.sources.spotify.constants import CheckpointKind
from eigenhouse.tasks.sources.spotify.payloads import Release
from eigenhouse.tasks.sources.spotify.reccobeats import ReccoBeatsClient
from eigenhouse.tasks.sources.spotify.rows import TrackAccumulator, TrackRow, build_catalogue_rows
lazy from eigenhouse.tasks.sources.spotify.web_api import SpotifyClient


class TrackFetcher:
    """Fetches from `spotify` if given, and falls back to `reccobeats`.

    Popularity and missing features are requested at most once per run, and only for tracks whose checkpoint
    is absent or no later than `cutoff`. Releases from `since` onwards are refetched with their features.
    """

    def __init__(
        self,
        session: SourceSession,
        spotify: SpotifyClient | None,
        reccobeats: ReccoBeatsClient,
        stored_tracks: pd.DataFrame,
        checkpoints: CheckpointStore,
        breaker: CircuitBreaker,
        cutoff: dt.datetime,
        since: dt.date | None,
    ) -> None:
        self._session = session
        self._spotify = spotify
        self._reccobeats = reccobeats
        self._checkpoints = checkpoints
        self._breaker = breaker
        self._cutoff = cutoff
        self._since = since
        self._artist_id_by_track: dict[str, str | None] = dict(
            zip(stored_tracks["track_id"], stored_tracks["artist_id"], strict=True)
        )
        self._stored_ids_by_artist: dict[str | None, list[str]] = defaultdict(list)
        for track_id, artist_id in self._artist_id_by_track.items():
            self._stored_ids_by_artist[artist_id].append(track_id)
        self._ids_with_features = set(stored_tracks["track_id"][stored_tracks["has_features"].astype(bool)])
        self._checked_this_run: set[tuple[CheckpointKind, str]] = set()
        # Memoized, because two artists may share a release.
        self._fetch_release_tracks = cache(spotify.fetch_release_tracks) if spotify else None

    def can_list_tracks(self) -> bool:
        """Return whether the circuits of the endpoints that list an artist's tracks are closed."""
        if self._spotify and self._fetch_release_tracks:
            return not self._breaker.is_open(
                self._spotify, self._spotify.fetch_releases, self._fetch_release_tracks
            )
        return not self._breaker.is_open(self._reccobeats)

    def fetch_artist_tracks(
        self, artist: Artist, native_id: str, artist_names: Mapping[str, str]
    ) -> TrackAccumulator:
        """Return the new and updated tracks of `artist`. Failed requests are recorded in the circuit breaker.

        `native_id` is the service's own id of the artist. `artist_names` maps each configured id to its name.
        """
        tracks = TrackAccumulator()
        self._session.context = context = artist._asdict()
        for row in self._iter_catalogue_rows(artist.artist_id, native_id, artist_names):
            # A track keeps the artist under which it was first stored.
            if self._artist_id_by_track.setdefault(row.track_id, row.artist_id) != row.artist_id:
                row = row.drop_artist()
            if row.popularity is not None:
                self._record_checkpoints(CheckpointKind.POPULARITY, [row.track_id], self._reccobeats.name)
            tracks.add_rows([row])
        self._session.context = context
        track_ids = list(dict.fromkeys([*tracks, *self._stored_ids_by_artist[artist.artist_id]]))
        ids_needing_features = [
            track_id
            for track_id in track_ids
            if track_id not in self._ids_with_features or (self._since and track_id in tracks)
        ]
        self._add_popularity(tracks, self._select_due(CheckpointKind.POPULARITY, track_ids))
        self._add_features(tracks, self._select_due(CheckpointKind.FEATURES, ids_needing_features))
        return tracks

    def _iter_catalogue_rows(
        self, artist_id: str, native_id: str, artist_names: Mapping[str, str]
    ) -> Iterator[TrackRow]:
        spotify, reccobeats = self._spotify, self._reccobeats
        if not (spotify and self._fetch_release_tracks):
            tracks = self._breaker.call(reccobeats, reccobeats.fetch_artist_tracks, native_id) or []
            rows = build_catalogue_rows(tracks, None, artist_id, artist_names)
            yield from (row for row in rows if self._is_due(CheckpointKind.POPULARITY, row.track_id))
            return
        context = self._session.context
        for release in self._breaker.call(spotify, spotify.fetch_releases, artist_id) or []:
            item = f"{artist_id}/{release.id}"
            if self._checkpoints.get(CheckpointKind.RELEASE, item) and not self._should_refetch(release):
                continue
            self._session.context = {**context, "release": msgspec.to_builtins(release)}
            # An empty release gets no checkpoint, so that the next run requests it again.
            if tracks := self._breaker.call(spotify, self._fetch_release_tracks, release.id):
                self._checkpoints.record(CheckpointKind.RELEASE, item, release.name or "")
                yield from build_catalogue_rows(tracks, release, artist_id, artist_names)

    def _should_refetch(self, release: Release) -> bool:
        """Compare the release date with `since` at the release date's precision."""
        release_date = release.release_date or ""
        return self._since is not None and release_date >= self._since.isoformat()[: len(release_date)]

    def _add_popularity(self, tracks: TrackAccumulator, track_ids: list[str]) -> None:
        spotify, reccobeats = self._spotify, self._reccobeats
        offset = 0
        while spotify and spotify.provides_popularity and offset < len(track_ids):
            batch_ids = track_ids[offset : offset + spotify.batch_size]
            rows = self._breaker.call(spotify, spotify.fetch_details, batch_ids)
            if not spotify.supports_batches:
                batch_ids = batch_ids[:1]
            tracks.add_rows(rows or [], batch_ids)
            if spotify.provides_popularity:
                offset += len(batch_ids)
                if rows is not None:
                    self._record_checkpoints(CheckpointKind.POPULARITY, batch_ids, spotify.name)
        for batch_ids in _split_into_batches(track_ids[offset:], reccobeats.batch_size):
            if (rows := self._breaker.call(reccobeats, reccobeats.fetch_details, batch_ids)) is not None:
                tracks.add_rows(rows, batch_ids)
                self._record_checkpoints(CheckpointKind.POPULARITY, batch_ids, reccobeats.name)

    def _add_features(self, tracks: TrackAccumulator, track_ids: list[str]) -> None:
        spotify, reccobeats = self._spotify, self._reccobeats
        fallback_ids = [] if spotify else track_ids
        unanswered_ids: set[str] = set()
        for batch_ids in _split_into_batches(track_ids, spotify.batch_size) if spotify else ():
            rows = []
            if spotify and spotify.provides_features:
                rows = self._breaker.call(spotify, spotify.fetch_features, batch_ids, has_fallback=True)
            if rows is None:
                unanswered_ids.update(batch_ids)
            fallback_ids += self._merge_features(tracks, batch_ids, rows or [], SpotifyClient.name)
        for batch_ids in _split_into_batches(fallback_ids, reccobeats.batch_size):
            if (rows := self._breaker.call(reccobeats, reccobeats.fetch_features, batch_ids)) is not None:
                missing_ids = self._merge_features(tracks, batch_ids, rows, reccobeats.name)
                # Without a checkpoint, the next run requests an unanswered track from Spotify again.
                self._record_checkpoints(
                    CheckpointKind.FEATURES, set(missing_ids) - unanswered_ids, "not found"
                )

    def _merge_features(
        self, tracks: TrackAccumulator, batch_ids: list[str], rows: list[TrackRow], service_name: str
    ) -> list[str]:
        """Merge `rows` into `tracks`, and return the ids in `batch_ids` that have no row."""
        tracks.add_rows(rows, batch_ids)
        returned_ids = {row.track_id for row in rows}
        self._record_checkpoints(CheckpointKind.FEATURES, returned_ids.intersection(batch_ids), service_name)
        return [track_id for track_id in batch_ids if track_id not in returned_ids]

    def _is_due(self, kind: CheckpointKind, track_id: str) -> bool:
        is_checked = (kind, track_id) in self._checked_this_run
        return not is_checked and self._checkpoints.is_due(kind, track_id, self._cutoff)

    def _select_due(self, kind: CheckpointKind, track_ids: Iterable[str]) -> list[str]:
        return [track_id for track_id in track_ids if self._is_due(kind, track_id)]

    def _record_checkpoints(self, kind: CheckpointKind, track_ids: Iterable[str], detail: str) -> None:
        for track_id in track_ids:
            self._checked_this_run.add((kind, track_id))
            self._checkpoints.record(kind, track_id, detail)


def _split_into_batches(track_ids: list[str], batch_size: int) -> list[list[str]]:
    return [track_ids[start : start + batch_size] for start in range(0, len(track_ids), batch_size)]
