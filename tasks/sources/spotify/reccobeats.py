"""Client for ReccoBeats, which provides audio features by Spotify id and requires no credentials."""

from urllib.parse import quote

from eigenhouse.tasks.sources.http.session import SourceSession
from eigenhouse.tasks.sources.spotify.artists import SearchResult, select_namesakes
from eigenhouse.tasks.sources.spotify.pagination import collect_pages
from eigenhouse.tasks.sources.spotify.payloads import (
    AudioFeatures,
    Entity,
    ReccoBeatsPage,
    ReccoBeatsTrack,
    decode_payload,
    drop_nulls,
)
from eigenhouse.tasks.sources.spotify.rows import TrackRow, build_detail_rows, build_feature_rows

PAGE_SIZE = 50
# A shorter search text gets HTTP 400.
MIN_SEARCH_LENGTH = 3
MAX_SEARCH_PAGES = 100
# The order of results varies between requests, so one pass over the pages can miss an artist.
MAX_SEARCH_PASSES = 8


class ReccoBeatsClient:
    """Every method raises `SourceError` for a failed request and `InputError` for a malformed response."""

    name = "reccobeats"
    title = "ReccoBeats"
    batch_size = 40
    has_endpoint_quotas = False

    def __init__(self, session: SourceSession, url: str) -> None:
        self._session = session
        self._base_url = f"{url.rstrip('/')}/v1/"

    def search_artists(self, name: str) -> SearchResult:
        """Return the artists named `name`, from every page of the search results.

        The pages are read again while results are missing and fewer than two artists match.
        """
        if len(name) < MIN_SEARCH_LENGTH:
            return SearchResult([], is_complete=False)
        artists_by_id: dict[str | None, Entity] = {}
        page_index = pass_count = 0
        for _ in range(MAX_SEARCH_PAGES):
            page = self._fetch(
                "artist/search", ReccoBeatsPage[Entity], page=page_index, size=PAGE_SIZE, searchText=name
            )
            artists_by_id |= {artist.id: artist for artist in drop_nulls(page.content)}
            page_index += 1
            if page.content and page_index < (page.total_pages or MAX_SEARCH_PAGES + 1):
                continue
            namesakes = select_namesakes(artists_by_id.values(), name)
            is_complete = page_index == 1 or len(artists_by_id) >= (page.total_elements or 0)
            page_index, pass_count = 0, pass_count + 1
            if is_complete or len(namesakes) > 1 or pass_count == MAX_SEARCH_PASSES:
                return SearchResult(namesakes, is_complete)
        return SearchResult(select_namesakes(artists_by_id.values(), name), is_complete=False)

    def find_artists_by_id(self, spotify_id: str) -> list[Entity]:
        """Return the artists with `spotify_id`; none if the id is unknown."""
        return drop_nulls(self._fetch("artist", ReccoBeatsPage[Entity], ids=spotify_id).content)

    def fetch_artist_tracks(self, native_id: str) -> list[ReccoBeatsTrack]:
        """Return all tracks of the artist whose ReccoBeats id is `native_id`."""
        return self._fetch_all(f"artist/{quote(native_id, safe='')}/track", ReccoBeatsPage[ReccoBeatsTrack])

    def fetch_details(self, track_ids: list[str]) -> list[TrackRow]:
        """Return the popularity and ISRC of the known tracks among at most `batch_size` ids."""
        page = self._fetch("track", ReccoBeatsPage[ReccoBeatsTrack], ids=",".join(track_ids))
        return build_detail_rows(page.content)

    def fetch_features(self, track_ids: list[str]) -> list[TrackRow]:
        """Return the audio features of the known tracks among at most `batch_size` ids."""
        page = self._fetch("audio-features", ReccoBeatsPage[AudioFeatures], ids=",".join(track_ids))
        return build_feature_rows(page.content, self.name)

    def _fetch_all[T: Entity](self, path: str, schema: type[ReccoBeatsPage[T]]) -> list[T]:
        def fetch_page(page_index: int) -> tuple[list[T | None], bool]:
            page = self._fetch(path, schema, page=page_index, size=PAGE_SIZE)
            return page.content, page.total_pages is None or page_index + 1 < page.total_pages

        return collect_pages(fetch_page)

    def _fetch[T](self, path: str, schema: type[T], **query: str | int) -> T:
        response = self._session.get(self._base_url + path, params=query)
        return decode_payload(response.content, schema, self.title)
