"""Header spellings, lists of artists, split dates, playlists and genres of synthetic track tables."""

import pandas as pd
import pytest

from eigenhouse.tasks.demo.generators import generate_track_catalogue
from tests.sources.test_spotify_exports import parse_column, parse_text
from tests.support import query_frame, query_rows, run_cli_checked


@pytest.mark.parametrize(
    "header",
    [
        "bpm,nrgy,dnce,dB,live,val,dur,acous,spch,pop",
        "Beats Per Minute (BPM),Energy,Danceability,Loudness (dB),Liveness,Valence,Length (Duration),"
        "Acousticness,Speechiness,Popularity",
        "Beats.Per.Minute,Energy,Danceability,Loudness..dB..,Liveness,Valence.,Length.,Acousticness..,"
        "Speechiness.,Popularity",
        "bpm,energy_%,danceability_pct,loudness_db,audio_features.liveness,Happy,duration_sec,Acoustic,Speech,"
        "spotify_popularity",
    ],
)
def test_header_spellings_give_the_same_track(header):
    batch = parse_text(f"title,artist,{header}\nSong,Band,100,50,71,-4,9,30,200,12,4,60\n")
    expected = {"tempo": 100, "energy": 0.5, "danceability": 0.71, "loudness": -4, "liveness": 0.09}
    expected |= {
        "valence": 0.3,
        "duration_ms": 200_000,
        "acousticness": 0.12,
        "speechiness": 0.04,
        "popularity": 60,
    }
    assert batch.tables["tracks"].iloc[0][list(expected)].to_dict() == expected


def test_unrecognised_numeric_column_is_named():
    batch = parse_text("title,artist,energy,Tanzbarkeit,track_number,live\nSong,Band,0.5,0.7,3,yes\n")
    [note] = batch.notes
    assert "columns 'Tanzbarkeit' were not recognised, and no column is titled danceability" in note
    assert batch.rejected == []


@pytest.mark.parametrize(
    ("header", "cells", "artist"),
    [
        ("Artist IDs,Artist Name(s)", '"a,b","Ann Lee,Bob Roy"', "Ann Lee"),
        ("Artist IDs,Artist Name(s)", 'a,"Lee, Ann"', "Lee, Ann"),
        ("Artist IDs,Artist Name(s)", '"a,b","Lee, Ann,Bob Roy"', "Lee, Ann"),
        ("artist_count,artist", '2,"Ann, Bob & Cy"', "Ann"),
        ("artist_count,artist(s)_name", '2,"Earth, Wind & Fire, Bob"', "Earth, Wind & Fire"),
        ("artist_count,artist(s)_name", '3,"Tyler, The Creator, Bob"', "Tyler, The Creator"),
        ("artists", '"Ann Lee, The Band"', "Ann Lee"),
        ("artists", '"Earth, Wind & Fire"', "Earth, Wind & Fire"),
        ("artists", '"10,000 Maniacs"', "10,000 Maniacs"),
        ("artists", "\"['Lee, Ann', 'Bob']\"", "Lee, Ann"),
        ("artist_id,artists", 'a,"Ann, Bob"', "Ann"),
    ],
)
def test_first_of_comma_joined_artists_is_stored(header, cells, artist):
    assert parse_column(f"title,{header}\nSong,{cells}\n", "artist") == [artist]


def test_stray_semicolon_does_not_replace_the_comma_as_delimiter():
    text = "title,artists\nSong,A &amp; B\n" + "".join(f'Song {index},"Ann, Bob"\n' for index in range(6))
    assert parse_column(text, "artist") == ["A &amp; B", *["Ann"] * 6]


@pytest.mark.parametrize("prefix", ["released_", "Release ", ""])
def test_split_release_date_is_joined(prefix):
    rows = ["2021,7,14", "2019,March,", "2018,,5", "2017,0,0", ",1,1", "2021,2,30"]
    text = f"id,energy,{prefix}year,{prefix}month,{prefix}day\n"
    text += "".join(f"t{index},0.5,{row}\n" for index, row in enumerate(rows))
    expected = pd.to_datetime(["2021-07-14", "2019-03-01", "2018-01-01", "2017-01-01"])
    assert parse_column(text, "release_date") == [*expected, None, None]
    assert parse_column(text, "release_precision") == ["day", "month", "year", "year", None, None]
    assert [row.content for row in parse_text(text).rejected] == ["release_date: 2021-02-30"]


def test_exportify_file_is_one_playlist_with_genre_lists():
    tables = parse_text(
        'id,energy,Added At,Genres\na,0.5,,"pop,dance pop"\nb,0.5,,\nc,0.5,,"[\'r&b\']"\n'
    ).tables
    assert tables["playlist_tracks"]["playlist"].tolist() == ["Liked Songs"] * 3
    genres = tables["track_genres"][["track_id", "genre"]].to_numpy().tolist()
    assert genres == [["a", "pop"], ["a", "dance pop"], ["c", "r&b"]]


@pytest.mark.slow
def test_playlist_and_genre_mix_match_pandas_and_are_removed_with_their_dataset():
    tracks = generate_track_catalogue().head(60)
    entries = pd.concat(
        [
            tracks[:40].assign(playlist_id="p1", playlist_name="Mix", playlist_genre="pop"),
            tracks[20:].assign(playlist_id="p2", playlist_name="Mix", playlist_genre="rock"),
            tracks[20:25].assign(playlist_id="p2", playlist_name="Mix", playlist_genre="rock"),
        ]
    )
    entries.to_csv("lists.csv", index=False)
    for _ in range(2):
        run_cli_checked("import", "spotify", "lists.csv")
    assert query_rows("SELECT count(*), count(DISTINCT track_id) FROM playlist_tracks") == [(80, 60)]
    clustered = entries.drop_duplicates().merge(query_frame("FROM track_clusters"), on="track_id")
    for column, query in {
        "playlist_id": "SELECT playlist_id, cluster, share FROM playlist_cluster_mix",
        "playlist_genre": "SELECT genre, cluster, share FROM genre_cluster_mix",
    }.items():
        expected = clustered.groupby(column)["cluster"].value_counts(normalize=True).to_dict()
        assert len(expected) > 2
        assert {(name, cluster): share for name, cluster, share in query_rows(query)} == pytest.approx(
            expected
        )
    run_cli_checked("remove", "lists")
    assert query_rows("SELECT track_id FROM playlist_tracks UNION SELECT track_id FROM track_genres") == []
