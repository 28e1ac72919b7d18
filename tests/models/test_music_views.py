"""Grouping of tracks into recordings, their clusters, and the views on them."""

import numpy as np
import pandas as pd
import pytest

import eigenhouse
from eigenhouse.tasks.demo.generators import generate_track_catalogue
from eigenhouse.tasks.sources.spotify.recordings import TRACK_FEATURES, group_recordings
from tests.shared_data import get_shared_path
from tests.support import (
    query_rows,
    query_value,
    run_cli_checked,
)

CLUSTERS_QUERY = "SELECT track_id, cluster FROM track_clusters"


def test_recordings_are_linked_by_isrc_duration_or_features():
    tracks = pd.DataFrame(
        [
            ("a1", "song", 200_000, None, 0.1, "2020"),
            ("a2", "song", 202_000, "X", 0.2, "2019"),
            ("a3", "retitled", 100_000, "X", None, "2001"),
            ("live", "song", 204_001, None, 0.3, "2021"),
            ("b1", "untimed", None, None, 0.4, "2020"),
            ("b2", "untimed", None, None, 0.4, "2021"),
            ("b3", "untimed", None, None, 0.5, "2021"),
            ("n1", None, 200_000, None, 0.6, "2020"),
            ("n2", None, 200_000, None, 0.6, "2020"),
        ],
        columns=["track_id", "title_key", "duration_ms", "isrc", "energy", "release_date"],
    ).assign(artist_key="x", dataset="d")
    expected = {
        "a1": "a2",
        "a2": "a2",
        "a3": "a2",
        "b1": "b1",
        "b2": "b1",
        "b3": "b3",
        "live": "live",
        "n1": "n1",
        "n2": "n2",
    }
    for ordered_tracks in (tracks, tracks[::-1]):
        recordings, aliases = group_recordings(ordered_tracks, ["energy"])
        assert dict(zip(*aliases.to_pydict().values(), strict=True)) == expected
        assert recordings.index.tolist() == sorted(set(expected.values()))


@pytest.mark.slow
def test_re_releases_count_once_and_share_a_cluster(synthetic_home):
    assert query_rows("SELECT count(*), count(DISTINCT recording_id) FROM track_clusters") == [(612, 600)]
    assert query_value("SELECT sum(size) FROM clusters WHERE analysis = 'tracks'") == 600
    assert (
        query_rows("SELECT artist, title FROM track_clusters GROUP BY ALL HAVING count(DISTINCT cluster) > 1")
        == []
    )


@pytest.mark.slow
def test_cluster_names_and_track_views_match_pandas(synthetic_home):
    tracks = generate_track_catalogue().head(600).set_index("track_id")
    scaled = (tracks[TRACK_FEATURES] - tracks[TRACK_FEATURES].mean()) / tracks[TRACK_FEATURES].std()
    cluster = pd.Series(dict(query_rows(CLUSTERS_QUERY)))[tracks.index]
    acoustic_cluster = tracks.acousticness.groupby(cluster).mean().idxmax()
    assert "acoustic" in query_value(f"SELECT cluster_name FROM clusters WHERE cluster = {acoustic_cluster}")
    squared_distances = ((scaled - scaled.groupby(cluster).transform("mean")) ** 2).sum(axis=1)
    assert (
        dict(query_rows("SELECT cluster, track_id FROM typical_tracks WHERE rank = 1"))
        == squared_distances.groupby(cluster).idxmin().to_dict()
    )
    cluster_shares = dict(
        query_rows("SELECT cluster, share FROM artist_cluster_mix WHERE artist = 'MC Varimax'")
    )
    assert cluster_shares == pytest.approx(
        cluster[tracks.artist_name == "MC Varimax"].value_counts(normalize=True).to_dict()
    )
    nearest = np.sqrt(((scaled - scaled.iloc[0]) ** 2).sum(axis=1)).nsmallest(6)[1:]
    re_release = generate_track_catalogue().track_id[600]
    similar = eigenhouse.sql("FROM similar_tracks(?, 5)", [re_release])
    assert similar.track_id.tolist() == nearest.index.tolist()
    assert similar.distance.tolist() == pytest.approx(nearest.tolist())


@pytest.mark.slow
def test_track_moves_lists_reassigned_track(synthetic_home):
    previous_clusters, tracks = dict(query_rows(CLUSTERS_QUERY)), generate_track_catalogue()
    other_index = next(
        index
        for index, track in enumerate(tracks.track_id)
        if previous_clusters[track] != previous_clusters[tracks.track_id[1]]
    )
    tracks.loc[1, TRACK_FEATURES] = tracks.loc[other_index, TRACK_FEATURES]
    tracks.to_csv("corrected.csv", index=False)
    run_cli_checked("import", "spotify", "corrected.csv", "--dataset", "synthetic_tracks")
    expected_move = (
        tracks.track_id[1],
        previous_clusters[tracks.track_id[1]],
        previous_clusters[tracks.track_id[other_index]],
    )
    assert query_rows("SELECT track_id, previous_cluster, cluster FROM track_moves") == [expected_move]


@pytest.mark.slow
def test_cluster_ids_are_stable_after_adding_two_percent_of_real_tracks():
    path = get_shared_path("spotify/tables/tidytuesday_spotify_songs.csv.gz")
    tracks = pd.read_csv(path, dtype=str).drop_duplicates("track_id")
    tracks.sample(frac=1 / 1.02, random_state=1).to_csv("subset.csv", index=False)
    run_cli_checked("import", "spotify", "subset.csv", "--dataset", "tidy")
    previous_clusters = dict(query_rows(CLUSTERS_QUERY))
    run_cli_checked("import", "spotify", path, "--dataset", "tidy")
    current_clusters = dict(query_rows(CLUSTERS_QUERY))
    assert len(current_clusters) > len(previous_clusters) > 27_000
    assert (
        np.mean([current_clusters[track] == cluster for track, cluster in previous_clusters.items()]) >= 0.95
    )
