import gzip
import json
import logging
import random
import time

import numpy as np
import pandas as pd
import pytest

from eigenhouse.configs.loader import load_settings
from eigenhouse.tasks.demo.generators import FEATURE_PROFILES, generate_track_catalogue
from tests.servers import faults
from tests.servers.music import (
    BASIC_CREDENTIALS,
    CLIENT_SECRET,
    TOKEN_PREFIX,
    ReccoBeatsServer,
    SpotifyServer,
    read_real_catalogue,
)
from tests.shared_data import get_shared_path
from tests.sources.harness import create_harness_fixture

pytestmark = pytest.mark.slow
harness = create_harness_fixture("spotify")
FULL_CATALOGUE = generate_track_catalogue(tracks_per_artist=6)
FIRST_ARTIST_ID, SECOND_ARTIST_ID, THIRD_ARTIST_ID = FULL_CATALOGUE["artist_id"].unique()[:3]
CATALOGUE = FULL_CATALOGUE[
    FULL_CATALOGUE["artist_id"].isin([FIRST_ARTIST_ID, SECOND_ARTIST_ID, THIRD_ARTIST_ID])
]
TRACK_ID = CATALOGUE["track_id"].iloc[1]
RELEASE_TRACKS_PATTERN = r"albums/\w+/tracks"
TRACKS_QUERY = "SELECT * EXCLUDE (run_id, seen_at) FROM tracks ORDER BY track_id"


@pytest.fixture
def reccobeats(harness):
    harness.set_clock("2025-01-04 06:00")
    return harness.start_server(ReccoBeatsServer(CATALOGUE))


@pytest.fixture
def business_api(harness, reccobeats):
    return harness.start_server(SpotifyServer(CATALOGUE))


@pytest.fixture
def personal_api(harness, reccobeats):
    return harness.start_server(SpotifyServer(CATALOGUE, tier="personal"))


def assert_stored_tracks(harness, catalogue=CATALOGUE, feature_source="spotify"):
    stored, expected = harness.query_frame(TRACKS_QUERY), catalogue.sort_values("track_id")
    catalogue_columns = {"track_id": "track_id", "title": "track_name", "artist": "artist_name"}
    for stored_column, catalogue_column in catalogue_columns.items():
        assert list(stored[stored_column]) == list(expected[catalogue_column])
    np.testing.assert_allclose(stored[list(FEATURE_PROFILES)], expected[list(FEATURE_PROFILES)], rtol=1e-9)
    assert list(stored["popularity"]) == list(expected["track_popularity"])
    assert set(stored["feature_source"]) <= (
        {feature_source} if feature_source else {"spotify", "reccobeats"}
    )


def read_artist_outcomes(harness):
    return dict(harness.query_rows("SELECT requested, outcome FROM artists"))


def test_business_tier_uses_only_spotify(harness, business_api, reccobeats):
    harness.refresh()
    assert_stored_tracks(harness)
    assert reccobeats.requests == []
    assert business_api.issued_token_count == 1
    for target in business_api.get_targets(r"/albums\?"):
        assert "market=HU" in target
        assert "include_groups=single" in target
    query = (
        f"SELECT album, release_date::VARCHAR, release_precision FROM tracks WHERE track_id = '{TRACK_ID}'"
    )
    assert harness.query_rows(query) == [("Synthetic Sessions 1", "2015-01-15", "day")]
    assert harness.read_stale_after("spotify") == "2025-01-13 06:00:00"


def test_personal_tier_falls_back_to_reccobeats_after_one_403(harness, personal_api):
    assert "does not provide audio features to this app" in harness.refresh().message
    assert_stored_tracks(harness, feature_source="reccobeats")
    assert len(personal_api.get_targets("audio-features")) == 1
    assert len(personal_api.get_targets("v1/tracks/")) == 2


def test_popularity_is_fetched_per_track_without_batch_support(harness, personal_api, reccobeats):
    personal_api.provides_popularity = True
    harness.refresh()
    assert_stored_tracks(harness, feature_source="reccobeats")
    assert reccobeats.get_targets("/track") == []


def test_missing_credentials_use_reccobeats(harness, reccobeats):
    assert "No Spotify credentials" in harness.refresh().message
    assert_stored_tracks(harness, feature_source="reccobeats")
    assert harness.refresh().rows_read == 0
    assert len(reccobeats.requests) == 3


def test_partial_credentials_fail(harness, reccobeats, monkeypatch):
    monkeypatch.setenv("SPOTIFY_CLIENT_ID", "something")
    assert "SPOTIFY_CLIENT_SECRET is not set" in harness.refresh("failed").message


def test_pagination_respects_page_and_batch_limits(harness, personal_api, reccobeats):
    large_catalogue = (
        generate_track_catalogue(tracks_per_artist=130).query("artist_id == @FIRST_ARTIST_ID").copy()
    )
    large_catalogue.iloc[:69, large_catalogue.columns.get_loc("album_id")] = "0LongAlbum000000000000"
    personal_api.catalogue = reccobeats.catalogue = large_catalogue
    personal_api.always_has_next = True
    harness.refresh()
    assert_stored_tracks(harness, large_catalogue, "reccobeats")


def test_incremental_fetch_reads_new_releases_and_rechecks_after_recheck_days(
    harness, business_api, reccobeats
):
    business_api.ids_without_features = reccobeats.ids_without_features = {TRACK_ID}
    business_api.catalogue = CATALOGUE.iloc[:-1]
    harness.refresh()
    assert harness.query_rows("SELECT track_id FROM tracks WHERE feature_source IS NULL") == [(TRACK_ID,)]

    business_api.catalogue = updated_catalogue = CATALOGUE.assign(track_popularity=99)
    business_api.ids_without_features = set()
    harness.set_clock("2025-01-11 06:00")
    run = harness.refresh()
    assert run.rows_read == 1
    assert run.rows_added == 1
    assert len(business_api.get_targets(RELEASE_TRACKS_PATTERN)) == 1
    assert business_api.get_targets("search") == []

    harness.set_clock("2025-02-01 06:00")
    harness.refresh()
    assert_stored_tracks(harness, updated_catalogue)
    assert business_api.get_targets(RELEASE_TRACKS_PATTERN) == []
    assert business_api.get_targets("audio-features") == [f"/v1/audio-features/?ids={TRACK_ID}"]


def test_since_refetches_later_releases(harness, business_api):
    harness.refresh()
    business_api.catalogue = CATALOGUE.assign(energy=0.5)
    harness.set_clock("2025-01-05 06:00")
    assert harness.refresh(since="2024-01-01").rows_changed == 3


def test_missing_features_fall_back_to_reccobeats(harness, business_api):
    business_api.ids_without_features = {TRACK_ID}
    harness.refresh()
    assert harness.query_rows("SELECT track_id FROM tracks WHERE feature_source = 'reccobeats'") == [
        (TRACK_ID,)
    ]


def test_zero_tempo_rejects_features(harness, business_api):
    business_api.catalogue = CATALOGUE.assign(
        tempo=CATALOGUE["tempo"].mask(CATALOGUE["track_id"] == TRACK_ID, 0)
    )
    assert harness.refresh().rows_rejected == 1
    assert harness.query_rows("SELECT track_id FROM tracks WHERE energy IS NULL") == [(TRACK_ID,)]


@pytest.mark.parametrize("server_fixture", ["business_api", "reccobeats"])
def test_ambiguous_artist_name_is_skipped(harness, request, server_fixture):
    server = request.getfixturevalue(server_fixture)
    namesake_id = "1Namesake0000000000000"
    server.extra_artists = {f"2Near{n:017}": f"MC Varimax {n}" for n in range(12)} | {
        namesake_id: "mc varimax"
    }
    harness.set_settings(
        spotify_artists=f"MC Varimax,the eigenvectors,Scree,https://open.spotify.com/intl-hu/artist/{SECOND_ARTIST_ID}?si=1"
    )
    message = harness.refresh().message
    assert f"{THIRD_ARTIST_ID}, {namesake_id}" in message
    assert "'Scree': no such artist" in message
    assert sorted(read_artist_outcomes(harness).values()) == ["ambiguous", "found", "found", "not found"]
    assert harness.query_rows("SELECT DISTINCT artist_id FROM tracks ORDER BY 1") == [
        (FIRST_ARTIST_ID,),
        (SECOND_ARTIST_ID,),
    ]
    assert namesake_id in harness.refresh().message
    assert server.get_targets("search") == []


def test_artists_resolve_by_id_and_uri(harness, business_api):
    unknown_id = "7" * 22
    harness.set_settings(
        spotify_artists=f"{FIRST_ARTIST_ID},spotify:artist:{SECOND_ARTIST_ID},{THIRD_ARTIST_ID},MC Varimax,{unknown_id}"
    )
    harness.refresh()
    assert_stored_tracks(harness)
    assert read_artist_outcomes(harness)[unknown_id] == "not found"


@pytest.mark.parametrize("order", [(FIRST_ARTIST_ID, SECOND_ARTIST_ID), (SECOND_ARTIST_ID, FIRST_ARTIST_ID)])
def test_shared_track_is_assigned_to_first_credited_artist(harness, business_api, order):
    guest_credit = CATALOGUE[CATALOGUE["track_id"] == TRACK_ID].assign(
        artist_id=SECOND_ARTIST_ID, artist_name="Scree Plot Sisters"
    )
    business_api.catalogue = pd.concat([CATALOGUE, guest_credit])
    harness.set_settings(spotify_artists=",".join(order))
    harness.refresh()
    assert_stored_tracks(harness, CATALOGUE[CATALOGUE["artist_id"] != THIRD_ARTIST_ID])
    assert len(business_api.get_targets(RELEASE_TRACKS_PATTERN)) == len(
        set(business_api.get_targets(RELEASE_TRACKS_PATTERN))
    )


def test_fetch_completes_over_several_runs_with_small_quota(harness, business_api):
    for day in range(4, 8):
        harness.set_clock(f"2025-01-{day:02} 06:00")
        business_api.quota = 6
        assert "quota exceeded" in harness.refresh("failed").message
        # Each of the endpoints for search, releases, tracks, popularity and features is refused at most once.
        assert 6 < len(business_api.get_targets("/v1/")) <= 6 + 5
        assert harness.read_stale_after("spotify") is None
    business_api.quota = 6
    harness.refresh()
    assert_stored_tracks(harness, feature_source=None)


def test_quota_on_tracks_endpoint_ends_only_popularity(harness, business_api, reccobeats):
    business_api.endpoint_quotas["tracks"] = 0
    assert "/v1/tracks/ returned HTTP 429 (quota exceeded)" in harness.refresh("failed").message
    assert harness.query_rows("SELECT count(*), count(energy), count(popularity) FROM tracks") == [
        (21, 21, 0)
    ]
    assert len(business_api.get_targets("v1/tracks/")) == 1
    assert reccobeats.requests == []
    business_api.endpoint_quotas.clear()
    harness.refresh()
    assert_stored_tracks(harness)


def test_unanswered_feature_batches_fall_back_to_reccobeats(harness, business_api, reccobeats):
    business_api.endpoint_quotas["audio-features"] = 0
    reccobeats.ids_without_features = {TRACK_ID}
    assert "Spotify did not answer" in harness.refresh().message
    assert len(business_api.get_targets("audio-features")) == 1
    query = "SELECT feature_source, count(popularity) FROM tracks WHERE energy > 0 GROUP BY ALL ORDER BY ALL"
    assert harness.query_rows(query) == [("reccobeats", 20)]
    business_api.endpoint_quotas.clear()
    harness.refresh()
    assert harness.query_rows(query) == [("reccobeats", 20), ("spotify", 1)]


def test_quota_on_releases_completes_listed_tracks_and_skips_later_artists(harness, business_api):
    business_api.endpoint_quotas["albums"] = 1
    harness.refresh("failed")
    assert harness.query_rows("SELECT count(*) > 0, count(*) = count(energy + popularity) FROM tracks") == [
        (True, True)
    ]
    assert len(business_api.get_targets(r"/albums\?")) == 1
    assert harness.query_rows("FROM source_checks WHERE kind = 'catalogue'") == []


def test_missing_premium_is_not_mistaken_for_a_restricted_endpoint(harness, business_api):
    business_api.inject_fault(
        lambda response: setattr(business_api, "has_premium", False) or response, match="v1/tracks/"
    )
    assert "needs a Spotify Premium subscription" in harness.refresh("failed").message
    assert "audio-features" in business_api.requests[-1].path


def test_reccobeats_requests_are_paced_by_default(harness, reccobeats, monkeypatch):
    monkeypatch.delenv("EIGENHOUSE_RECCOBEATS_PAUSE_SECONDS")
    assert load_settings().reccobeats.pause_seconds == 1.2
    harness.set_settings(spotify_artists="Nobody,Nobody Else")
    start_time = time.monotonic()
    harness.refresh()
    assert len(reccobeats.requests) == 2
    assert time.monotonic() - start_time >= 1.2


@pytest.mark.parametrize("server_fixture", ["business_api", "reccobeats"])
def test_namesake_on_a_later_page_makes_name_ambiguous(harness, request, server_fixture):
    server = request.getfixturevalue(server_fixture)
    # The exact matches are results 100 and 101.
    server.extra_artists = {f"2Near{n:017}": f"MC Varimax {n}" for n in range(99)}
    server.extra_artists["1Namesake0000000000000"] = "MC Varimax"
    harness.set_settings(spotify_artists="MC Varimax")
    harness.refresh()
    assert read_artist_outcomes(harness) == {"MC Varimax": "ambiguous"}


@pytest.mark.parametrize("seed", range(3))
def test_varying_result_order_hides_no_namesake(harness, reccobeats, seed):
    reccobeats.extra_artists = {f"2Near{n:017}": f"MC Varimax {n}" for n in range(70)}
    reccobeats.extra_artists["1Namesake0000000000000"] = "MC Varimax"
    reccobeats.search_shuffler = random.Random(seed)
    harness.set_settings(spotify_artists="MC Varimax")
    harness.refresh()
    assert read_artist_outcomes(harness) == {"MC Varimax": "ambiguous"}


def test_short_name_is_skipped_with_request_for_its_id(harness, reccobeats):
    harness.set_settings(spotify_artists="U2,MC Varimax")
    assert "with the artist's id" in harness.refresh().message
    assert read_artist_outcomes(harness) == {"U2": "needs id", "MC Varimax": "found"}
    assert len(reccobeats.get_targets("search")) == 1


def test_expired_token_is_renewed(harness, business_api):
    business_api.inject_fault(
        lambda response: business_api.expire_tokens() or response, match=RELEASE_TRACKS_PATTERN
    )
    harness.refresh()
    assert_stored_tracks(harness)
    assert business_api.issued_token_count == 2


@pytest.mark.parametrize(
    "fault",
    [
        faults.respond_with_status(500),
        faults.send_empty_body,
        faults.send_block_page,
        faults.replace_body(b'{"error": "text"}'),
        faults.truncate_body,
    ],
)
def test_invalid_response_is_isolated_and_refetched(harness, business_api, fault):
    harness.set_settings(http_attempts=1)
    for path in (RELEASE_TRACKS_PATTERN, "audio-features", r"v1/tracks/"):
        business_api.inject_fault(fault, match=path)
    harness.refresh("failed")
    assert harness.query_rows(f"SELECT count(energy) FROM tracks WHERE artist_id = '{THIRD_ARTIST_ID}'") == [
        (7,)
    ]
    harness.refresh()
    assert_stored_tracks(harness, feature_source=None)


def test_reccobeats_outage_does_not_block_catalogue(harness, personal_api, reccobeats):
    reccobeats.inject_fault(faults.respond_with_status(503), times=None)
    assert "503" in harness.refresh("failed").message
    assert harness.query_rows("SELECT count(*), count(energy) FROM tracks") == [(21, 0)]
    assert len(reccobeats.requests) == 3 * 4
    reccobeats.clear_faults()
    harness.refresh()
    assert_stored_tracks(harness, feature_source="reccobeats")


def test_premium_required_error_stops_after_one_request(harness, business_api):
    error_text = "Active premium subscription required for the owner of the app"
    business_api.inject_fault(
        faults.respond_with_status(403, body=error_text.encode()), match="/v1/", times=None
    )
    assert error_text in harness.refresh("failed").message
    assert len(business_api.get_targets("/v1/")) == 1


def test_invalid_credentials_are_reported(harness, business_api, monkeypatch):
    monkeypatch.setenv("SPOTIFY_CLIENT_SECRET", "wrong")
    assert "Invalid client secret. Check SPOTIFY_CLIENT_ID" in harness.refresh("failed").message
    assert len(business_api.requests) == 1


@pytest.mark.parametrize("content", [b"", b"[]", b'{"expires_in": 3600}'])
def test_token_response_without_token_fails(harness, business_api, content):
    business_api.inject_fault(faults.replace_body(content), match="token", times=None)
    assert "returned no access token" in harness.refresh("failed").message


def test_secrets_are_absent_from_logs_tables_and_files(harness, business_api, caplog, tmp_path):
    for name in ("", "spotipy", "spotipy.client", "spotipy.oauth2", "urllib3"):
        caplog.set_level(logging.DEBUG, name)
    echoed_secrets = f"{CLIENT_SECRET} {BASIC_CREDENTIALS}".encode()
    business_api.inject_fault(faults.respond_with_status(400, body=echoed_secrets), match="token")
    harness.refresh("failed")
    business_api.inject_fault(
        faults.respond_with_status(400, body=echoed_secrets + f" {TOKEN_PREFIX}2".encode()),
        match=RELEASE_TRACKS_PATTERN,
    )
    assert "*** *** ***" in harness.refresh("failed").message
    harness.refresh()

    texts = [caplog.text.encode(), harness.query_frame("FROM runs").to_csv().encode()]
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        texts.append(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
    assert "POST /api/token" in caplog.text
    assert len(texts) > 20
    assert not any(
        secret.encode() in text
        for text in texts
        for secret in (CLIENT_SECRET, BASIC_CREDENTIALS, TOKEN_PREFIX)
    )
    assert not (tmp_path / ".cache").exists()


@pytest.mark.parametrize("server_fixture", ["business_api", "personal_api", "reccobeats"])
def test_replay_rebuilds_identical_rows(harness, request, server_fixture):
    request.getfixturevalue(server_fixture)
    harness.refresh()
    tracks, artists = harness.query_frame(TRACKS_QUERY), read_artist_outcomes(harness)
    harness.replay_into_new_home()
    pd.testing.assert_frame_equal(harness.query_frame(TRACKS_QUERY), tracks)
    assert read_artist_outcomes(harness) == artists


def read_capture(name):
    return get_shared_path(f"spotify/{name}.json").read_bytes()


def test_real_search_response_is_ambiguous(harness, business_api):
    business_api.captures["search"] = read_capture("spotify_api/search_artist_arctic_2017")
    harness.set_settings(spotify_artists="Arctic")
    harness.refresh()
    [(outcome, candidates)] = harness.query_rows("SELECT outcome, candidates FROM artists")
    assert outcome == "ambiguous"
    assert len(candidates.split(", ")) == 5


def test_real_responses_are_parsed(harness, business_api, reccobeats):
    artist = json.loads(read_capture("spotify_api/artist_2026"))
    album_tracks = json.loads(read_capture("spotify_api/album_tracks_2026"))
    album_tracks["items"][0]["id"] = "3n3Ppam7vgaVa1iaRUc9Lp"  # a track in the ReccoBeats capture
    business_api.captures = {
        RELEASE_TRACKS_PATTERN: json.dumps(album_tracks).encode(),
        r"/albums\?": read_capture("spotify_api/artist_albums_2026"),
        "/artists/": read_capture("spotify_api/artist_2026"),
        "/tracks/": read_capture("spotify_api/several_tracks_with_null"),
        "audio-features": read_capture("spotify_api/several_audio_features_2016"),
    }
    reccobeats.captures = {"audio-features": read_capture("reccobeats_api/audio_features")}
    harness.set_settings(spotify_artists=artist["id"])
    assert harness.refresh().rows_added == len(album_tracks["items"])
    assert harness.query_rows("SELECT artist, tempo, isrc FROM tracks WHERE tempo > 0") == [
        (artist["name"], 148.114, "GBFFP0300052")
    ]


@pytest.mark.parametrize("has_credentials", [True, False])
def test_real_catalogue_is_loaded_completely(harness, has_credentials):
    catalogue = read_real_catalogue().assign(track_popularity=50)
    harness.start_server(ReccoBeatsServer(catalogue))
    if has_credentials:
        harness.start_server(SpotifyServer(catalogue, tier="personal"))
    assert harness.refresh().rows_added == 2304
    assert_stored_tracks(harness, catalogue, "reccobeats")
