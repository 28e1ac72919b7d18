"""The playlists and genres of tracks, and the views and macros for the `tracks` analysis."""

from eigenhouse.warehouse.schema.clusters import CLUSTER, CLUSTER_NAME, DISTANCE
from eigenhouse.warehouse.schema.history import PREVIOUS_CLUSTER
from eigenhouse.warehouse.schema.relations import (
    DOUBLE,
    INTEGER,
    VARCHAR,
    Column,
    Lifecycle,
    Macro,
    Table,
    View,
)
from eigenhouse.warehouse.schema.sources import ARTIST, DATASET, TITLE, TRACK_ID

PLAYLIST_ID = Column("playlist_id", VARCHAR, "Playlist id, or its name if the file has no id.")
PLAYLIST = Column("playlist", VARCHAR, "Playlist name, or its id if the file has no name.")
GENRE_KIND = Column("kind", VARCHAR, "`genre` or `subgenre`.")
GENRE = Column("genre", VARCHAR, "Genre of the track, its artist or its playlist, as the file gives it.")

PLAYLIST_TRACKS = Table(
    "playlist_tracks",
    "One row per dataset, playlist and track of an imported file. A track can be in several playlists.",
    (DATASET, PLAYLIST_ID, PLAYLIST, TRACK_ID),
    lifecycle=Lifecycle.SOURCE,
    key=("dataset", "playlist_id", "track_id"),
)

TRACK_GENRES = Table(
    "track_genres",
    "One row per dataset, track and genre or subgenre of an imported file.",
    (DATASET, TRACK_ID, GENRE_KIND, GENRE),
    lifecycle=Lifecycle.SOURCE,
    key=("dataset", "track_id", "kind", "genre"),
)

# Their rows are removed with their dataset of `tracks`.
TRACK_DETAIL_TABLES = (PLAYLIST_TRACKS, TRACK_GENRES)

TRACK_CLUSTERS = View(
    "track_clusters",
    "One row per track with audio features. Re-releases share their recording's cluster and scores.",
    (
        TRACK_ID,
        ARTIST,
        TITLE,
        CLUSTER,
        CLUSTER_NAME,
        Column("pc1", DOUBLE, "Score on component 1."),
        Column("pc2", DOUBLE, "Score on component 2."),
        Column("recording_id", VARCHAR, "Track id that represents the recording in the result tables."),
    ),
)

TYPICAL_TRACKS = View(
    "typical_tracks",
    "One row per recording, ranked within its cluster by distance to the centre.",
    (
        CLUSTER,
        CLUSTER_NAME,
        Column("rank", INTEGER, "Rank within the cluster; 1 is nearest to the centre."),
        TRACK_ID,
        ARTIST,
        TITLE,
        DISTANCE,
    ),
)

ARTIST_CLUSTER_MIX = View(
    "artist_cluster_mix",
    "One row per artist and cluster that contains any of the artist's recordings.",
    (
        ARTIST,
        CLUSTER,
        CLUSTER_NAME,
        Column("recordings", INTEGER, "Number of the artist's recordings in the cluster."),
        Column("share", DOUBLE, "`recordings` as a share of all the artist's recordings, 0 to 1."),
    ),
)

PLAYLIST_CLUSTER_MIX = View(
    "playlist_cluster_mix",
    "One row per playlist and cluster that contains any of the playlist's recordings.",
    (
        PLAYLIST_ID,
        PLAYLIST,
        CLUSTER,
        CLUSTER_NAME,
        Column("recordings", INTEGER, "Number of the playlist's recordings in the cluster."),
        Column("share", DOUBLE, "`recordings` as a share of the playlist's clustered recordings, 0 to 1."),
    ),
)

GENRE_CLUSTER_MIX = View(
    "genre_cluster_mix",
    "One row per genre or subgenre and cluster that contains any of its recordings.",
    (
        GENRE_KIND,
        GENRE,
        CLUSTER,
        CLUSTER_NAME,
        Column("recordings", INTEGER, "Number of the genre's recordings in the cluster."),
        Column("share", DOUBLE, "`recordings` as a share of the genre's clustered recordings, 0 to 1."),
    ),
)

TRACK_MOVES = View(
    "track_moves",
    "One row per recording whose cluster changed in the current fit.",
    (TRACK_ID, ARTIST, TITLE, PREVIOUS_CLUSTER, CLUSTER, CLUSTER_NAME),
)

SIMILAR_TRACKS = Macro(
    "similar_tracks",
    "One row for each of the `n` other recordings nearest to the track with id `track`.",
    (
        TRACK_ID,
        ARTIST,
        TITLE,
        CLUSTER,
        Column("distance", DOUBLE, "Euclidean distance over the standardised features."),
    ),
    parameters="track, n",
)

RELATIONS = (
    *TRACK_DETAIL_TABLES,
    TRACK_CLUSTERS,
    TYPICAL_TRACKS,
    ARTIST_CLUSTER_MIX,
    PLAYLIST_CLUSTER_MIX,
    GENRE_CLUSTER_MIX,
    TRACK_MOVES,
    SIMILAR_TRACKS,
)
