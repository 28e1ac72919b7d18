import pandas as pd
import pytest

from eigenhouse.configs.reading import ImportOptions
from eigenhouse.errors import InputError
from eigenhouse.tasks.sources.spotify.cleaning import UNIT_INTERVAL_FEATURES, clean_tracks
from eigenhouse.tasks.sources.spotify.exports import parse_export
from eigenhouse.warehouse.schema.sources import TRACKS
from tests.readers.support import write_file
from tests.shared_data import get_shared_path

TRACK_ID = "0" * 21 + "A"


def parse_text(text):
    return parse_export(write_file(text, "Liked Songs.csv"), ImportOptions())


def parse_column(text, name):
    return [None if pd.isna(value) else value for value in parse_text(text).tables["tracks"][name]]


def parse_real_export(name):
    return parse_export(get_shared_path(f"spotify/tables/{name}"), ImportOptions()).tables["tracks"]


def test_key_mode_and_duration_notation_is_decoded():
    batch = parse_text(
        f"id,name,artist,Positiveness,key,mode,duration\n{TRACK_ID},1989,Made Up,0.5,C#,Minor,3:25\n"
    )
    assert batch.dataset == "liked_songs"
    assert batch.kind == "imported"
    assert batch.rejected == []
    expected = {
        "track_id": TRACK_ID,
        "title": "1989",
        "artist": "Made Up",
        "valence": 0.5,
        "key": 1,
        "mode": 0,
    }
    expected |= {"duration_ms": 205_000, "feature_source": "import"}
    assert batch.tables["tracks"].to_dict("records") == [expected]


@pytest.mark.parametrize(
    "uri", [f"spotify:track:{TRACK_ID}", f"https://open.spotify.com/intl-de/track/{TRACK_ID}?si=1"]
)
def test_id_is_extracted_from_uri_or_url(uri):
    assert parse_column(f"uri,energy\n{uri},0.5\n", "track_id") == [TRACK_ID]


def test_percentage_features_are_rescaled():
    text = "id,danceability,instrumentalness\na,74.7,0.138\nb,50,0\n"
    assert parse_column(text, "danceability") == [0.747, 0.5]
    assert parse_column(text, "instrumentalness") == [0.00138, 0]


def test_single_outlier_does_not_trigger_rescaling():
    text = "id,energy\na,0.5\nb,74\nc,loud\nd,0.25\n"
    assert parse_column(text, "energy") == [0.5, None, None, 0.25]
    assert [row.content for row in parse_text(text).rejected] == ["energy: loud", "energy: 74"]


def test_durations_in_seconds_are_converted():
    assert parse_column("id,energy,duration\na,0.5,205.5\n", "duration_ms") == [205_500]


@pytest.mark.parametrize(
    ("header", "cells", "artist"),
    [
        ("Artist Name(s)", "One;Two", "One"),
        ("Artist Name(s)", '"Tyler, The Creator;Two"', "Tyler, The Creator"),
        ("Artist Name(s),Artist URI(s)", '"A\\, B, C","spotify:artist:a, spotify:artist:c"', "A, B"),
        ("artists", "\"['Earth, Wind & Fire', 'Two']\"", "Earth, Wind & Fire"),
        ("artist", '"Earth, Wind & Fire"', "Earth, Wind & Fire"),
    ],
)
def test_first_artist_is_extracted(header, cells, artist):
    assert parse_column(f"title,{header}\nSong,{cells}\n", "artist") == [artist]


@pytest.mark.parametrize("genres", [[], ["pop"]])
def test_localized_exportify_columns_are_mapped_by_index(genres):
    cells = [
        f"spotify:track:{TRACK_ID}",
        "Lied",
        "spotify:artist:a",
        "Eins",
        "spotify:album:b",
        "Platte",
        "",
        "",
    ]
    cells += ["2020-05", "", "1", "2", "200000", "", "false", "25", "DE0000000001", "", "", *genres]
    cells += ["0.1", "0.2", "3", "-4.5", "1", "0.3", "0.4", "0.5", "0.6", "0.7", "120.5", "4"]
    header = [
        "Track-URI",
        "Track-Name",
        *(f"Spalte {chr(65 + index)}{index}" for index in range(len(cells) - 2)),
    ]
    track = parse_text(f"{','.join(header)}\n{','.join(cells)}\n").tables["tracks"].iloc[0]
    assert track[["track_id", "artist", "album", "release_precision"]].tolist() == [
        TRACK_ID,
        "Eins",
        "Platte",
        "month",
    ]
    assert track[["popularity", "danceability", "valence", "tempo"]].tolist() == [25, 0.1, 0.7, 120.5]


def test_generated_ids_ignore_row_order_and_extra_columns():
    track_ids = parse_column("country,title,artist,energy\nHU,x,y,0.5\nDE,x,y,0.5\nHU,x,z,0.5\n", "track_id")
    assert len(track_ids) == 2
    assert parse_column("energy;artist;title\n0,5;z;x\n0,50;y;x\n", "track_id") == track_ids[::-1]


def test_duplicate_ids_merge_non_null_values():
    assert parse_column("id,energy,popularity\na,0.5,1\na,,2\n", "energy") == [0.5]


def test_partial_release_dates_keep_precision():
    dates = ["21/07/2023", "2019-06", "2012", "0000", "NA", "soon"]
    text = "id,energy,date\n" + "".join(f"t{index},0.5,{date}\n" for index, date in enumerate(dates))
    expected = [*pd.to_datetime(["2023-07-21", "2019-06-01", "2012-01-01"]), None, None, None]
    assert parse_column(text, "release_date") == expected
    assert parse_column(text, "release_precision") == ["day", "month", "year", None, None, None]
    assert [row.content for row in parse_text(text).rejected] == ["release_date: soon"]


def test_missing_release_date_falls_back_to_year_column():
    text = "id,energy,album_release_date,album_release_year\na,0.5,NA,1999\n"
    assert parse_column(text, "release_date") == [pd.Timestamp("1999-01-01")]


def test_export_without_features_adds_note():
    batch = parse_text("title,artist\nx,y\n")
    assert "feature_source" not in batch.tables["tracks"]
    assert "no audio features" in batch.notes[0]


def test_non_track_table_raises():
    with pytest.raises(InputError, match="not a table of tracks"):
        parse_text("id,name,mpg\n1,Mazda,21\n")


def test_clean_tracks_nulls_invalid_values_and_keeps_rows():
    frame = pd.DataFrame(
        {
            "track_id": ["valid", "failed", "invalid", "empty"],
            "tempo": [120.5, 0, 99, None],
            "energy": [0, 0.3, 1.2, None],
            "loudness": [1.3, -20, -5, None],
            "key": [-1, 1, 2.5, None],
            "release_date": ["2019-06-14", "0000", "2019-02-30", None],
            "feature_source": "spotify",
        }
    )
    original = frame.copy()
    tracks, rejected = clean_tracks(frame)
    assert frame.equals(original)
    assert tracks.iloc[0].tolist() == [
        "valid",
        120.5,
        0,
        1.3,
        -1,
        pd.Timestamp("2019-06-14"),
        "spotify",
        "day",
    ]
    assert tracks.count(axis=1).tolist() == [8, 1, 4, 1]
    assert [row[:2] for row in rejected] == [
        ("track failed", "tempo: 0"),
        ("track invalid", "energy: 1.2"),
        ("track invalid", "key: 2.5"),
        ("track invalid", "release_date: 2019-02-30"),
    ]


@pytest.mark.parametrize("row_count", [0, 1])
def test_clean_tracks_accepts_empty_and_all_null_frames(row_count):
    frame = pd.DataFrame(
        [["a", None, None, None]] * row_count, columns=["track_id", "tempo", "key", "release_date"]
    )
    tracks, rejected = clean_tracks(frame)
    assert len(tracks) == row_count
    assert rejected == []
    assert tracks["release_date"].dtype.kind == "M"


@pytest.mark.parametrize(
    ("name", "track_count", "complete_count"),
    [
        ("spotifyr_14_artists_2021.csv", 2304, 2304),
        ("tidytuesday_spotify_songs.csv.gz", 28_356, 28_355),
        ("exportify_net.csv", 7785, 7784),
        ("exportify_app_no_features.csv", 100, 0),
        ("reccobeats_taylor_swift_2025.csv", 182, 170),
        ("kaggle_taylor_swift_2024.csv", 322, 322),
        ("top50_by_country_2023-11.csv", 1849, 1849),
    ],
)
@pytest.mark.slow
def test_real_exports_are_parsed(name, track_count, complete_count):
    tracks = parse_real_export(name)
    assert len(tracks) == track_count
    assert len(tracks.reindex(columns=UNIT_INTERVAL_FEATURES).dropna()) == complete_count
    assert set(tracks) <= {column.name for column in TRACKS.columns}


@pytest.mark.slow
def test_overlapping_real_exports_have_equal_features():
    rescaled = parse_real_export("bayesrules_spotify_0_to_100.csv").set_index("track_id")[
        list(UNIT_INTERVAL_FEATURES)
    ]
    expected = (
        parse_real_export("tidytuesday_spotify_songs.csv.gz")
        .set_index("track_id")
        .loc[rescaled.index, list(UNIT_INTERVAL_FEATURES)]
    )
    pd.testing.assert_frame_equal(rescaled, expected, rtol=1e-12, atol=0)
