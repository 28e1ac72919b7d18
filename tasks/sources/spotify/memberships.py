"""Extraction of the playlists and genres of an export's tracks. A track can have several of each."""

from collections.abc import Mapping

import pandas as pd

from eigenhouse.tasks.readers.raw_table import RawTable

SPOTIFY_PLAYLIST_PATTERN = r"^.*spotify.*playlists?[:/](\w+).*"


def extract_playlist_tracks(
    table: RawTable, columns: Mapping[str, str], track_ids: pd.Series, file_stem: str
) -> pd.DataFrame:
    """Return the rows of `playlist_tracks`, given the `track_ids` of the rows of `table`.

    An export that has `added_at` but names no playlist is one playlist, named `file_stem`.
    """
    default_name = file_stem if "added_at" in columns and "playlist_id" not in columns else None
    names, ids = (
        table.get_column(columns[name]).parse_text()
        if name in columns
        else pd.Series(default_name if name == "playlist" else None, track_ids.index, dtype="str")
        for name in ("playlist", "playlist_id")
    )
    ids = ids.str.replace(SPOTIFY_PLAYLIST_PATTERN, r"\1", regex=True)
    entries = pd.DataFrame(
        {"playlist_id": ids.fillna(names), "playlist": names.fillna(ids), "track_id": track_ids}
    )
    return entries.dropna().drop_duplicates(["playlist_id", "track_id"], keep="last")


def extract_track_genres(table: RawTable, columns: Mapping[str, str], track_ids: pd.Series) -> pd.DataFrame:
    """Return the rows of `track_genres`. A cell may list genres as `a, b`, `a;b` or `['a', 'b']`."""
    frames = [pd.DataFrame(columns=["track_id", "kind", "genre"], dtype="str")]
    for kind in ("genre", "subgenre"):
        if kind in columns:
            cells = table.get_column(columns[kind]).parse_text().dropna()
            genres = cells.str.split(r"[,;|]", regex=True).explode().astype("str").str.strip(" []'\"")
            genres = genres[genres != ""]
            frames.append(
                pd.DataFrame({"track_id": track_ids[genres.index].array, "kind": kind, "genre": genres.array})
            )
    return pd.concat(frames, ignore_index=True).drop_duplicates()
