"""Mock servers for Spotify's Web API and ReccoBeats. Both serve a catalogue with spotifyr's columns."""

import base64
import json
import re
import uuid
from collections import defaultdict

import pandas as pd

from eigenhouse.tasks.demo.generators import FEATURE_PROFILES, generate_track_catalogue
from tests.servers.loopback import LoopbackServer, Response, make_json_response
from tests.shared_data import get_shared_path

CLIENT_ID, CLIENT_SECRET = "synthetic-client-id", "synthetic-client-secret-7f3a"
BASIC_CREDENTIALS = base64.b64encode(f"{CLIENT_ID}:{CLIENT_SECRET}".encode()).decode()
TOKEN_PREFIX = "synthetic-access-token-"


def read_real_catalogue():
    """Return 2,304 album tracks by 14 artists. Skip the test if the file is absent."""
    return pd.read_csv(
        get_shared_path("spotify/tables/spotifyr_14_artists_2021.csv"), dtype={"album_release_date": str}
    )


class CatalogueServer(LoopbackServer):
    """Assign to `catalogue` to change it. A track listed under two artists credits both, in that order.

    `extra_artists` maps the ids of artists without tracks to their names. `ids_without_features` holds track
    ids. `captures` maps a regex on the request target to a response body that is served verbatim.
    """

    def __init__(self, catalogue=None, latency=0.0):
        super().__init__(latency)
        self.catalogue = generate_track_catalogue() if catalogue is None else catalogue
        self.extra_artists = {}
        self.ids_without_features = set()
        self.captures = {}

    @property
    def catalogue(self):
        return self._catalogue.copy()

    @catalogue.setter
    def catalogue(self, frame):
        tracks, tracks_by_artist, tracks_by_album = {}, defaultdict(dict), defaultdict(dict)
        for row in json.loads(frame.to_json(orient="records")):
            track = tracks.setdefault(row["track_id"], row | {"credits": []})
            track["credits"].append(row["artist_id"])
            tracks_by_artist[row["artist_id"]][row["track_id"]] = track
            tracks_by_album[row["album_id"]][row["track_id"]] = track
        with self._lock:
            self._catalogue, self._tracks = frame.copy(), tracks
            self._tracks_by_artist, self._tracks_by_album = tracks_by_artist, tracks_by_album
            self._artist_names = dict(zip(frame["artist_id"], frame["artist_name"], strict=True))

    @property
    def environment(self):
        """The server's URL, and the artists and release types of its catalogue."""
        return super().environment | {
            "EIGENHOUSE_SPOTIFY_ARTISTS": ",".join(self._artist_names.values()),
            "EIGENHOUSE_SPOTIFY_RELEASE_TYPES": ",".join(self._catalogue["album_type"].unique()),
        }

    def _find_capture(self, request):
        return next(
            (Response(body) for pattern, body in self.captures.items() if re.search(pattern, request.target)),
            None,
        )

    def _get_artist_names(self):
        return self._artist_names | self.extra_artists

    def _search_artists(self, text):
        """Return inexact matches first, as the real services may."""
        names = {artist_id: name.casefold() for artist_id, name in self._get_artist_names().items()}
        matches = [artist_id for artist_id, name in names.items() if text.casefold() in name]
        return sorted(matches, key=lambda artist_id: names[artist_id] == text.casefold())

    def _get_features(self, track_id):
        track = self._tracks.get(track_id)
        if track and track_id not in self.ids_without_features:
            return {name: track.get(name) for name in (*FEATURE_PROFILES, "key", "mode")}
        return None


class SpotifyServer(CatalogueServer):
    """The `business` tier is unrestricted. The `personal` tier has a page limit of 10, no popularity, and
    HTTP 403 for features and batches. `quota` is the number of remaining API calls, or None for no limit.
    `endpoint_quotas` does the same for the first segment of a path, such as `tracks`.
    """

    settings_section = "SPOTIFY"

    def __init__(self, catalogue=None, *, tier="business", quota=None, latency=0.0):
        super().__init__(catalogue, latency)
        self.provides_features = self.provides_popularity = self.supports_batches = tier == "business"
        self.page_limit = 50 if tier == "business" else 10
        self.quota = quota
        self.endpoint_quotas = {}
        self.has_premium = True
        self.always_has_next = False
        self.issued_token_count = 0
        self._valid_tokens = set()

    @property
    def environment(self):
        return super().environment | {"SPOTIFY_CLIENT_ID": CLIENT_ID, "SPOTIFY_CLIENT_SECRET": CLIENT_SECRET}

    def expire_tokens(self):
        """Invalidate every token issued so far."""
        self._valid_tokens.clear()

    def handle_request(self, request):
        authorization = request.headers.get("Authorization", "")
        if request.method == "POST" and request.path == "/api/token":
            return self._handle_token_request(authorization)
        if authorization.removeprefix("Bearer ") not in self._valid_tokens:
            return make_spotify_error(401, "The access token expired")
        if not self.has_premium:
            return make_spotify_error(403, "Active premium subscription required for the owner of the app")
        segments = request.path.strip("/").split("/")
        endpoint = segments[1]
        if 0 in (self.quota, self.endpoint_quotas.get(endpoint)):
            error = {"status": 429, "message": "Too many requests", "reason": "QUOTA_EXCEEDED"}
            return make_json_response({"error": error}, 429, {"Retry-After": 86400})
        if self.quota:
            self.quota -= 1
        if endpoint in self.endpoint_quotas:
            self.endpoint_quotas[endpoint] -= 1
        return self._find_capture(request) or self._route_request(segments, request.query)

    def _handle_token_request(self, authorization):
        if authorization != f"Basic {BASIC_CREDENTIALS}":
            return make_json_response(
                {"error": "invalid_client", "error_description": "Invalid client secret"}, 400
            )
        self.issued_token_count += 1
        token = f"{TOKEN_PREFIX}{self.issued_token_count}"
        self._valid_tokens.add(token)
        return make_json_response({"access_token": token, "token_type": "Bearer", "expires_in": 3600})

    def _route_request(self, segments, query):
        ids = query.get("ids", "").split(",")
        match segments[1:]:
            case ["search"]:
                matches = [self._build_artist(spotify_id) for spotify_id in self._search_artists(query["q"])]
                return self._make_page_response(matches, query, self.page_limit, wrapper="artists")
            case ["artists", spotify_id] if spotify_id in self._get_artist_names():
                return make_json_response(self._build_artist(spotify_id))
            case ["artists", spotify_id, "albums"] if spotify_id in self._get_artist_names():
                groups = (query.get("include_groups") or "album,single,compilation").split(",")
                albums = {
                    track["album_id"]: track
                    for track in self._tracks_by_artist[spotify_id].values()
                    if track["album_type"] in groups
                }
                return self._make_page_response(
                    [self._build_album(track) for track in albums.values()], query, self.page_limit
                )
            case ["albums", spotify_id, "tracks"] if spotify_id in self._tracks_by_album:
                return self._make_page_response(
                    [
                        self._build_simplified_track(track)
                        for track in self._tracks_by_album[spotify_id].values()
                    ],
                    query,
                    50,
                )
            case ["tracks", spotify_id] if spotify_id in self._tracks:
                return make_json_response(self._build_track(spotify_id))
            case ["tracks"] if not self.supports_batches:
                return make_spotify_error(403, "Forbidden")
            case ["audio-features"] if not self.provides_features:
                return make_json_response({"error": {"status": 403}}, 403)
            case ["tracks"] if len(ids) <= 50:
                return make_json_response(
                    {
                        "tracks": [
                            self._build_track(spotify_id) if spotify_id in self._tracks else None
                            for spotify_id in ids
                        ]
                    }
                )
            case ["audio-features"] if len(ids) <= 100:
                return make_json_response(
                    {"audio_features": [self._build_audio_features(spotify_id) for spotify_id in ids]}
                )
            case ["tracks" | "audio-features"]:
                return make_spotify_error(400, "Too many ids requested")
        return make_spotify_error(404, "Resource not found")

    def _make_page_response(self, items, query, max_limit, wrapper=None):
        limit, offset = int(query.get("limit", 5)), int(query.get("offset", 0))
        if limit > max_limit:
            return make_spotify_error(400, "Invalid limit")
        has_next = self.always_has_next or offset + limit < len(items)
        page = {
            "items": items[offset : offset + limit],
            "limit": limit,
            "offset": offset,
            "total": len(items),
        }
        page["next"] = f"{self.url}/not-to-be-followed" if has_next else None
        return make_json_response({wrapper: page} if wrapper else page)

    def _build_artist(self, spotify_id):
        return {
            "id": spotify_id,
            "name": self._get_artist_names()[spotify_id],
            "href": f"{self.url}/v1/artists/{spotify_id}",
        }

    def _build_album(self, track):
        return {
            "id": track["album_id"],
            "name": track["album_name"],
            "album_type": track["album_type"],
            "release_date": track["album_release_date"],
            "release_date_precision": track["album_release_date_precision"],
            "artists": [self._build_artist(spotify_id) for spotify_id in track["credits"]],
        }

    def _build_simplified_track(self, track):
        artists = [self._build_artist(spotify_id) for spotify_id in track["credits"]]
        fields = {"id": "track_id", "name": "track_name", "duration_ms": "duration_ms"}
        return {name: track[column] for name, column in fields.items()} | {"artists": artists}

    def _build_track(self, spotify_id):
        track = self._tracks[spotify_id]
        popularity = {"popularity": track.get("track_popularity", 50)} if self.provides_popularity else {}
        external_ids = {"isrc": track.get("isrc")} if track.get("isrc") else {}
        return (
            self._build_simplified_track(track)
            | popularity
            | {"album": self._build_album(track), "external_ids": external_ids}
        )

    def _build_audio_features(self, spotify_id):
        features = self._get_features(spotify_id)
        return features and features | {
            "id": spotify_id,
            "time_signature": self._tracks[spotify_id]["time_signature"],
        }


def make_spotify_error(status, message):
    """Return an error response in Spotify's format."""
    return make_json_response({"error": {"status": status, "message": message}}, status)


class ReccoBeatsServer(CatalogueServer):
    """Omits unknown ids, does not preserve the order of ids, and rejects Python's default User-Agent.

    `search_shuffler`, a `random.Random`, reorders the search results on every request.
    """

    settings_section = "RECCOBEATS"
    search_shuffler = None

    def handle_request(self, request):
        if request.headers.get("User-Agent", "python").lower().startswith("python"):
            return Response(status=403)
        query = request.query
        ids = query.get("ids", "").split(",")[::-1]
        if len(ids) > 40 or int(query.get("size", 25)) > 50:
            return make_json_response(
                {"status": 4004, "errors": [{"message": "size must be between 1 and 40"}]}, 400
            )
        return self._find_capture(request) or self._route_request(
            request.path.strip("/").split("/"), query, ids
        )

    def _route_request(self, segments, query, ids):
        artists = {_make_native_id(spotify_id): spotify_id for spotify_id in self._get_artist_names()}
        match segments[1:]:
            case ["artist", "search"] if len(query["searchText"]) < 3:
                return make_json_response({"status": 4004, "errors": [{"path": "searchText"}]}, 400)
            case ["artist", "search"]:
                matches = self._search_artists(query["searchText"])
                if self.search_shuffler:
                    self.search_shuffler.shuffle(matches)
                return self._make_page_response(list(map(self._build_artist, matches)), query)
            case ["artist"]:
                return make_json_response(
                    {
                        "content": [
                            self._build_artist(spotify_id)
                            for spotify_id in ids
                            if spotify_id in self._get_artist_names()
                        ]
                    }
                )
            case ["artist", native_id, "track"] if native_id in artists:
                return self._make_page_response(
                    [
                        self._build_track(spotify_id)
                        for spotify_id in self._tracks_by_artist[artists[native_id]]
                    ],
                    query,
                )
            case ["track"]:
                return make_json_response(
                    {
                        "content": [
                            self._build_track(spotify_id) for spotify_id in ids if spotify_id in self._tracks
                        ]
                    }
                )
            case ["audio-features"]:
                known_ids = [spotify_id for spotify_id in ids if self._get_features(spotify_id)]
                return make_json_response(
                    {
                        "content": [
                            self._build_track_identifiers(spotify_id) | self._get_features(spotify_id)
                            for spotify_id in known_ids
                        ]
                    }
                )
        return make_json_response({"status": 4041, "error": "Not found"}, 404)

    def _make_page_response(self, items, query):
        page_index, size = int(query.get("page", 0)), int(query.get("size", 25))
        totals = {
            "page": page_index,
            "size": size,
            "totalElements": len(items),
            "totalPages": -(-len(items) // size),
        }
        return make_json_response({"content": items[page_index * size : (page_index + 1) * size], **totals})

    def _build_artist(self, spotify_id):
        return {
            "id": _make_native_id(spotify_id),
            "name": self._get_artist_names()[spotify_id],
            "href": f"https://open.spotify.com/artist/{spotify_id}",
        }

    def _build_track_identifiers(self, spotify_id):
        url = f"https://open.spotify.com/track/{spotify_id}"
        return {"id": _make_native_id(spotify_id), "href": url, "isrc": self._tracks[spotify_id].get("isrc")}

    def _build_track(self, spotify_id):
        track = self._tracks[spotify_id]
        return self._build_track_identifiers(spotify_id) | {
            "trackTitle": track["track_name"],
            "artists": [self._build_artist(artist) for artist in track["credits"]],
            "durationMs": track["duration_ms"],
            "availableCountries": "",
            "popularity": track.get("track_popularity", 50),
        }


def _make_native_id(spotify_id):
    return str(uuid.uuid5(uuid.NAMESPACE_URL, spotify_id))
