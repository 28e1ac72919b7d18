"""Client for Spotify's Web API, built on spotipy and usable by every app tier."""

import logging
from collections.abc import Callable
from typing import Any

import spotipy

from eigenhouse.configs.sources import SpotifySettings
from eigenhouse.errors import SourceError
from eigenhouse.tasks.sources.http.errors import HttpStatusError, ServiceUnavailableError
from eigenhouse.tasks.sources.http.session import SourceSession
from eigenhouse.tasks.sources.http.urls import redact_url
from eigenhouse.tasks.sources.spotify.artists import SearchResult, select_namesakes
from eigenhouse.tasks.sources.spotify.pagination import collect_pages
from eigenhouse.tasks.sources.spotify.payloads import (
    AudioFeaturesResponse,
    Entity,
    Release,
    SearchResponse,
    SpotifyPage,
    Track,
    TracksResponse,
    decode_payload,
    drop_nulls,
)
from eigenhouse.tasks.sources.spotify.rows import TrackRow, build_detail_rows, build_feature_rows

SPOTIFY_URL = "https://api.spotify.com"
SPOTIFY_TOKEN_URL = "https://accounts.spotify.com"
# The largest page of search results or releases that a restricted app may request.
RESTRICTED_PAGE_SIZE = 10
TRACK_PAGE_SIZE = 50
MAX_SEARCH_RESULTS = 1000
# Results are ranked, so a search ends once this many follow the last exact match.
SEARCH_LOOKAHEAD = 50
PREMIUM_ADVICE = (
    "The app's owner needs a Spotify Premium subscription. "
    "Without one, unset SPOTIFY_CLIENT_ID and SPOTIFY_CLIENT_SECRET to use ReccoBeats."
)

# A spotipy method, which returns decoded JSON.
type Endpoint = Callable[..., object]

# These loggers emit the client secret and the token at DEBUG. A filter survives later changes of the level.
for _logger_name in ("spotipy.client", "spotipy.oauth2"):
    logging.getLogger(_logger_name).addFilter(lambda record: record.levelno > logging.DEBUG)


def get_token_url(config: SpotifySettings) -> str:
    """Return the token endpoint on `token_url`. If unset, use Spotify's host, or `url` if that is overridden."""
    default_host = SPOTIFY_TOKEN_URL if config.url.rstrip("/") == SPOTIFY_URL else config.url
    return (config.token_url or default_host).rstrip("/") + "/api/token"


class _PatchedSpotipy(spotipy.Spotify):
    def fetch_releases(self, artist_id: str, **query: str | int | None) -> object:
        """Replace `artist_albums`, which sends `country` where the API now expects `market`."""
        return self._get(f"artists/{self._get_id('artist', artist_id)}/albums", **query)

    def fetch_features(self, track_ids: list[str]) -> object:
        """Replace `audio_features`, which warns on every call and crashes on a response that is not JSON."""
        return self._get("audio-features/?ids=" + ",".join(track_ids))


class SpotifyClient:
    """Every method raises `SourceError` for a failed request and `InputError` for a malformed response."""

    name = "spotify"
    title = "Spotify"
    batch_size = 50
    has_endpoint_quotas = True

    def __init__(self, session: SourceSession, config: SpotifySettings) -> None:
        self._config = config
        self._token_cache = spotipy.MemoryCacheHandler()
        client_id = config.client_id.reveal().strip()
        client_secret = config.client_secret.reveal().strip()
        session.secrets.add(client_secret)
        self._auth_manager = spotipy.SpotifyClientCredentials(
            client_id, client_secret, requests_session=session, cache_handler=self._token_cache
        )
        self._auth_manager.OAUTH_TOKEN_URL = get_token_url(config)
        self._api = _PatchedSpotipy(auth_manager=self._auth_manager, requests_session=session)
        self._api.prefix = f"{config.url.rstrip('/')}/v1/"
        # The app's tier cannot be queried, so each capability is assumed until a response disproves it.
        self.provides_features = True
        self.provides_popularity = True
        self.supports_batches = True

    def search_artists(self, name: str) -> SearchResult:
        """Return the artists named `name`, reading until `SEARCH_LOOKAHEAD` results follow the last of them."""
        end_offset = MAX_SEARCH_RESULTS

        def fetch_page(page_index: int) -> tuple[list[Entity | None], bool]:
            nonlocal end_offset
            query = {
                "type": "artist",
                "limit": RESTRICTED_PAGE_SIZE,
                "offset": page_index * RESTRICTED_PAGE_SIZE,
            }
            page = self._fetch(SearchResponse, self._api.search, name, **query).artists
            next_offset = (page_index + 1) * RESTRICTED_PAGE_SIZE
            if select_namesakes(drop_nulls(page.items), name):
                end_offset = next_offset + SEARCH_LOOKAHEAD
            return page.items, bool(page.next) and next_offset < end_offset

        artists = collect_pages(fetch_page, MAX_SEARCH_RESULTS // RESTRICTED_PAGE_SIZE)
        return SearchResult(select_namesakes(artists, name), is_complete=True)

    def find_artists_by_id(self, spotify_id: str) -> list[Entity]:
        """Return the artist with `spotify_id`; none if the id is unknown."""
        return self._find_by_id(Entity, self._api.artist, spotify_id)

    def fetch_releases(self, artist_id: str) -> list[Release]:
        """Return the artist's releases of `spotify.release_types` in `spotify.market`."""
        return self._fetch_all(
            SpotifyPage[Release],
            self._api.fetch_releases,
            artist_id,
            RESTRICTED_PAGE_SIZE,
            include_groups=",".join(self._config.release_types),
            market=self._config.market or None,
        )

    def fetch_release_tracks(self, release_id: str | None) -> list[Track]:
        """Return the release's tracks; none if it is withdrawn but still listed (HTTP 404)."""
        try:
            return self._fetch_all(SpotifyPage[Track], self._api.album_tracks, release_id, TRACK_PAGE_SIZE)
        except HttpStatusError as error:
            if error.status_code != 404:
                raise
            return []

    def fetch_details(self, track_ids: list[str]) -> list[TrackRow]:
        """Return the popularity and ISRC of `track_ids`, and update `provides_popularity`.

        If the batch endpoint returns HTTP 403, clear `supports_batches` and fetch only the first id.
        """
        tracks: list[Track] = []
        if self.supports_batches:
            try:
                tracks = drop_nulls(self._fetch(TracksResponse, self._api.tracks, track_ids).tracks)
            except HttpStatusError as error:
                if error.status_code != 403:
                    raise
                self.supports_batches = False
        if not self.supports_batches:
            tracks = self._find_by_id(Track, self._api.track, track_ids[0])
        self.provides_popularity = not tracks or any(track.popularity is not None for track in tracks)
        return build_detail_rows(tracks)

    def fetch_features(self, track_ids: list[str]) -> list[TrackRow]:
        """Return the audio features of `track_ids`. On HTTP 403, 404 or 410, clear `provides_features`."""
        try:
            response = self._fetch(AudioFeaturesResponse, self._api.fetch_features, track_ids)
        except HttpStatusError as error:
            if error.status_code not in (403, 404, 410):
                raise
            self.provides_features = False
            return []
        return build_feature_rows(response.audio_features, self.name)

    def _fetch_all[T: Entity](
        self,
        schema: type[SpotifyPage[T]],
        endpoint: Endpoint,
        parent_id: str | None,
        page_size: int,
        **query: str | None,
    ) -> list[T]:
        def fetch_page(page_index: int) -> tuple[list[T | None], bool]:
            page = self._fetch(
                schema, endpoint, parent_id, limit=page_size, offset=page_index * page_size, **query
            )
            return page.items, bool(page.next)

        return collect_pages(fetch_page)

    def _find_by_id[T](self, schema: type[T], endpoint: Endpoint, spotify_id: str) -> list[T]:
        try:
            return [self._fetch(schema, endpoint, spotify_id)]
        except HttpStatusError as error:
            if error.status_code not in (400, 404):
                raise
            return []

    def _fetch[T](self, schema: type[T], endpoint: Endpoint, *args: Any, **query: Any) -> T:
        self._ensure_token()
        try:
            try:
                payload = endpoint(*args, **query)
            except HttpStatusError as error:
                if error.status_code != 401:
                    raise
                self._token_cache.save_token_to_cache(
                    None
                )  # spotipy does not renew a token that expires early
                self._ensure_token()
                payload = endpoint(*args, **query)
        except HttpStatusError as error:
            if error.status_code == 403 and b"premium" in error.content.lower():
                # As 401, so that no caller mistakes it for an endpoint that this app's tier lacks.
                raise HttpStatusError(f"{error} {PREMIUM_ADVICE}", 401) from None
            raise
        except spotipy.SpotifyException as error:
            raise SourceError(f"Spotify returned an invalid id: {error.msg}") from None
        return decode_payload(payload, schema, self.title)

    def _ensure_token(self) -> None:
        try:
            self._auth_manager.get_access_token(as_dict=False)
        except HttpStatusError as error:
            advice = "Check SPOTIFY_CLIENT_ID and SPOTIFY_CLIENT_SECRET, or unset both to use ReccoBeats."
            raise HttpStatusError(f"{error} {advice}", 401) from None
        except ValueError, KeyError, TypeError:
            self._token_cache.save_token_to_cache(None)
            token_url = redact_url(self._auth_manager.OAUTH_TOKEN_URL)
            raise ServiceUnavailableError(f"{token_url} returned no access token.") from None
