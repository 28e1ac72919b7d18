"""Reconstruction of tracks and artists from cached responses."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from urllib.parse import urlsplit

import pandas as pd

from eigenhouse.configs.settings import Settings
from eigenhouse.errors import InputError
from eigenhouse.tasks.sources.http.cache import CachedResponse, ResponseCache
from eigenhouse.tasks.sources.spotify.artists import Artist
from eigenhouse.tasks.sources.spotify.constants import SOURCE_NAME
from eigenhouse.tasks.sources.spotify.payloads import (
    AudioFeatures,
    AudioFeaturesResponse,
    ReccoBeatsPage,
    ReccoBeatsTrack,
    Release,
    SpotifyPage,
    Track,
    TracksResponse,
    decode_payload,
)
from eigenhouse.tasks.sources.spotify.rows import (
    TrackAccumulator,
    TrackRow,
    build_catalogue_rows,
    build_detail_rows,
    build_feature_rows,
)
from eigenhouse.warehouse.staging import Batch


def replay_tracks(settings: Settings) -> Iterator[Batch]:
    """Yield one batch from all cached responses, or none if they name no artist.

    A malformed response is skipped with a note.
    """
    cache = ResponseCache(settings, SOURCE_NAME)
    artists = {
        response.context["requested"]: Artist._make(response.context[field] for field in Artist._fields)
        for response in cache
        if response.context
    }
    artist_names = {artist.artist_id: artist.artist for artist in artists.values()}
    tracks = TrackAccumulator()
    notes = []
    for response in cache:
        try:
            for row in _parse_response(response, artist_names):
                # As in a fetch, a track keeps its first artist.
                tracks.add_rows([row.drop_artist() if tracks.has_artist(row.track_id) else row])
        except InputError as error:
            notes.append(f"Skipped a cached response. {error}")
    if artists:
        yield replace(tracks.build_batch({"artists": pd.DataFrame(list(artists.values()))}), notes=notes)


def _parse_response(response: CachedResponse, artist_names: Mapping[str, str]) -> list[TrackRow]:
    """Dispatch on the endpoint. Searches and release lists give no rows; their results are in the contexts."""

    def decode_body[T](schema: type[T]) -> T:
        return decode_payload(response.content, schema, response.url)

    path = urlsplit(response.url).path.rpartition("/v1/")[2]
    if re.fullmatch(r"albums/\w+/tracks/?", path):
        release = decode_payload(response.context["release"], Release, response.url)
        tracks = decode_body(SpotifyPage[Track]).items
        return build_catalogue_rows(tracks, release, response.context["artist_id"], artist_names)
    if re.fullmatch(r"artist/.+/track", path):
        tracks = decode_body(ReccoBeatsPage[ReccoBeatsTrack]).content
        return build_catalogue_rows(tracks, None, response.context["artist_id"], artist_names)
    if path == "tracks/":
        return build_detail_rows(decode_body(TracksResponse).tracks)
    if path.startswith("tracks/"):
        return build_detail_rows([decode_body(Track)])
    if path == "track":
        return build_detail_rows(decode_body(ReccoBeatsPage[ReccoBeatsTrack]).content)
    if path == "audio-features/":
        return build_feature_rows(decode_body(AudioFeaturesResponse).audio_features, "spotify")
    if path == "audio-features":
        return build_feature_rows(decode_body(ReccoBeatsPage[AudioFeatures]).content, "reccobeats")
    return []
