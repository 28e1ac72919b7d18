"""Deduplication of tracks into recordings, so that an analysis counts a re-release once."""

import numpy as np
import pyarrow as pa
lazy import pandas as pd
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from eigenhouse.arrays import FloatArray, IntArray
from eigenhouse.warehouse.schema.sources import TRACKS

TRACK_FEATURES = [column.name for column in TRACKS.columns if column.type == "DOUBLE"]
NUMERIC_COLUMNS = [column.name for column in TRACKS.columns if column.type in ("DOUBLE", "INTEGER")]
DURATION_TOLERANCE_MS = 2000


def group_recordings(tracks: pd.DataFrame, features: list[str]) -> tuple[pd.DataFrame, pa.Table]:
    """Return each recording's representative row, indexed by track id, and a table (alias, observation).

    Tracks are linked if they share an id or an ISRC, or share `artist_key` and `title_key` and have either
    durations within 2 s or equal `features`. A recording is a connected component of these links. Its
    representative is the earliest release with complete `features`. The table maps every track id to the
    representative's.
    """
    tracks = tracks.assign(is_incomplete=tracks[features].isna().any(axis=1))
    tracks = tracks.sort_values(["is_incomplete", "release_date", "track_id", "dataset"], ignore_index=True)
    song_groups = tracks.groupby(["artist_key", "title_key"], sort=False).ngroup().fillna(-1).to_numpy()
    feature_groups = tracks.groupby(features, sort=False).ngroup().fillna(-1).to_numpy()
    durations_ms = tracks["duration_ms"].to_numpy(dtype=float, na_value=np.nan)
    edges = [
        _find_adjacent_pairs(pd.factorize(tracks["track_id"])[0]),
        _find_adjacent_pairs(pd.factorize(tracks["isrc"])[0]),
        _find_adjacent_pairs(song_groups, durations_ms, DURATION_TOLERANCE_MS),
        # Without durations, only equal features show that two tracks with one title are the same recording.
        _find_adjacent_pairs(np.where(feature_groups < 0, -1, song_groups), feature_groups),
    ]
    representatives = _find_representatives(len(tracks), np.hstack(edges))
    track_ids = tracks["track_id"]
    aliases = pd.DataFrame({"alias": track_ids, "observation": track_ids.take(representatives).array})
    aliases = aliases.drop_duplicates("alias").sort_values("alias")
    recordings = tracks[representatives == np.arange(len(tracks))].set_index("track_id").sort_index()
    schema = pa.schema({"alias": pa.string(), "observation": pa.string()})
    return recordings, pa.Table.from_pandas(aliases, schema, preserve_index=False)


def _find_adjacent_pairs(
    groups: IntArray | FloatArray, values: IntArray | FloatArray | None = None, tolerance: float = 0
) -> IntArray:
    """Return the row pairs (2, pairs) of one group whose sorted `values` are adjacent and within `tolerance`.

    Rows in group -1 are never paired.
    """
    values = np.zeros(len(groups)) if values is None else values
    order = np.lexsort([values, groups])
    is_same_group = (np.diff(groups[order]) == 0) & (groups[order[1:]] >= 0)
    is_linked = is_same_group & (np.diff(values[order]) <= tolerance)
    return np.array([order[:-1][is_linked], order[1:][is_linked]])


def _find_representatives(row_count: int, edges: IntArray) -> IntArray:
    """Return the lowest row index in each row's connected component."""
    graph = coo_array((np.ones(edges.shape[1]), (edges[0], edges[1])), shape=(row_count, row_count))
    components = connected_components(graph, directed=False)[1]
    return np.unique(components, return_index=True)[1][components]
