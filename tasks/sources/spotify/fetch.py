"""Fetch of the configured artists' tracks, with one batch per artist."""

import datetime as dt
import logging
from collections.abc import Iterator

import pandas as pd

from eigenhouse.configs.settings import Settings
from eigenhouse.configs.sources import SpotifySettings
from eigenhouse.errors import SettingsError, SourceError
from eigenhouse.tasks.sources import clock
from eigenhouse.tasks.sources.base import SourceState
from eigenhouse.tasks.sources.checkpoints import CheckpointStore
from eigenhouse.tasks.sources.http.session import SourceSession
from eigenhouse.tasks.sources.http.transport import RetryingAdapter
from eigenhouse.tasks.sources.spotify.artists import Artist, ArtistResolver
from eigenhouse.tasks.sources.spotify.circuit_breaker import CircuitBreaker
from eigenhouse.tasks.sources.spotify.constants import LIVE_DATASET, SOURCE_NAME, CheckpointKind
from eigenhouse.tasks.sources.spotify.reccobeats import ReccoBeatsClient
from eigenhouse.tasks.sources.spotify.tracks import TrackFetcher
from eigenhouse.warehouse.staging import Batch, DatasetKind
lazy from eigenhouse.tasks.sources.spotify.web_api import SpotifyClient, get_token_url

logger = logging.getLogger(__name__)


def fetch_tracks(settings: Settings, state: SourceState, since: dt.date | None) -> Iterator[Batch]:
    """Yield the resolved artists, each found artist's tracks, and finally a batch that sets `stale_after`.

    The catalogue comes from Spotify if credentials are set, otherwise from ReccoBeats. If any request failed,
    raise `SourceError` instead of yielding the last batch. Raise `SettingsError` if only one credential is set.
    """
    config = settings.spotify
    checkpoints = CheckpointStore(SOURCE_NAME, state["checkpoints"])
    breaker = CircuitBreaker()
    cutoff = clock.get_utc_now() - dt.timedelta(days=0 if since else config.recheck_days)
    adapter = RetryingAdapter(settings.http, [settings.reccobeats.url], settings.reccobeats.pause_seconds)
    with SourceSession(settings, SOURCE_NAME, adapter) as session:
        reccobeats = ReccoBeatsClient(session, settings.reccobeats.url)
        spotify = _create_spotify_client(settings, session) if _has_credentials(config) else None
        catalogue_service = spotify or reccobeats

        logger.info("Spotify: looking up %d artists at %s", len(config.artists), catalogue_service.title)
        resolver = ArtistResolver(catalogue_service, state["artists"], checkpoints, breaker, cutoff)
        requested = dict.fromkeys(name for name in config.artists if name.strip())
        artists = [artist for name in requested if (artist := resolver.resolve(name))]
        if artists:
            tables = {"artists": pd.DataFrame(artists), **checkpoints.flush()}
            notes = [artist.format_skip_note() for artist in artists if not artist.is_found]
            yield Batch(LIVE_DATASET, DatasetKind.LIVE, tables, notes=notes)

        artists_by_id = {artist.artist_id: artist for artist in artists if artist.is_found}
        artist_names = {artist_id: artist.artist for artist_id, artist in artists_by_id.items()}
        fetcher = TrackFetcher(
            session, spotify, reccobeats, state["tracks"], checkpoints, breaker, cutoff, since
        )
        # Least recently fetched first, so that a quota too small for one run starves no artist.
        queue = sorted(artists_by_id.values(), key=lambda artist: _get_last_fetch_time(checkpoints, artist))
        for position, artist in enumerate(queue, 1):
            if not fetcher.can_list_tracks():
                break
            logger.info("Spotify: fetching %s (%d of %d)", artist.artist, position, len(queue))
            failure_count = len(breaker.failures)
            tracks = fetcher.fetch_artist_tracks(artist, resolver.get_native_id(artist), artist_names)
            if len(breaker.failures) == failure_count:
                checkpoints.record(CheckpointKind.CATALOGUE, artist.artist_id, catalogue_service.name)
            yield tracks.build_batch(checkpoints.flush())

    if breaker.failures:
        first_failure, *other_failures = breaker.failures
        suffix = f" {len(other_failures)} more requests failed." if other_failures else ""
        raise SourceError(f"Could not load every track. {first_failure}{suffix}")
    stale_after = clock.get_utc_now() + dt.timedelta(days=config.stale_days)
    notes = _describe_fallbacks(spotify)
    if breaker.recovered_failures:
        notes.append(
            f"Used ReccoBeats for the audio features that Spotify did not answer: {breaker.recovered_failures[0]}"
        )
    yield Batch(LIVE_DATASET, DatasetKind.LIVE, notes=notes, stale_after=stale_after)


def _has_credentials(config: SpotifySettings) -> bool:
    has_id = bool(config.client_id.reveal().strip())
    has_secret = bool(config.client_secret.reveal().strip())
    if has_id != has_secret:
        missing = "SPOTIFY_CLIENT_SECRET" if has_id else "SPOTIFY_CLIENT_ID"
        raise SettingsError(f"{missing} is not set. Set both credentials, or neither to use ReccoBeats.")
    return has_id


def _create_spotify_client(settings: Settings, session: SourceSession) -> SpotifyClient:
    """Mount a separate adapter for Spotify's URLs, to which `reccobeats.pause_seconds` does not apply."""
    urls = [f"{settings.spotify.url.rstrip('/')}/v1/", get_token_url(settings.spotify)]
    adapter = RetryingAdapter(settings.http, urls)
    for url in urls:
        session.mount(url, adapter)
    return SpotifyClient(session, settings.spotify)


def _get_last_fetch_time(checkpoints: CheckpointStore, artist: Artist) -> dt.datetime:
    checkpoint = checkpoints.get(CheckpointKind.CATALOGUE, artist.artist_id)
    return checkpoint.checked_at if checkpoint else dt.datetime(1970, 1, 1)


def _describe_fallbacks(spotify: SpotifyClient | None) -> list[str]:
    if not spotify:
        return ["No Spotify credentials are set, so all data was fetched from ReccoBeats."]
    capabilities = {"audio features": spotify.provides_features, "popularity": spotify.provides_popularity}
    return [
        f"Spotify does not provide {name} to this app; used ReccoBeats instead."
        for name, is_provided in capabilities.items()
        if not is_provided
    ]
