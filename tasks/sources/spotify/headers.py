"""Mapping of an export's columns to the columns of `tracks`."""

import re
from collections.abc import Mapping

from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.names import make_name_key
from eigenhouse.tasks.readers.raw_table import RawTable
from eigenhouse.tasks.sources.spotify.cleaning import (
    CONTINUOUS_FEATURES,
    UNIT_INTERVAL_FEATURES,
    VALID_RANGES,
)

SPOTIFY_ID_PATTERN = r"\b[0-9A-Za-z]{22}\b"
# In order of preference. Matching ignores case, whitespace and punctuation.
HEADER_ALIASES = {
    "track_id": (
        *("track_uri", "spotify_id", "spotify_track_id", "track_id", "uri", "id", "song_id"),
        *("spotify_url", "track_url", "external_urls.spotify", "track_href"),
    ),
    "title": ("track_name", "title", "track_title", "song_name", "song_title", "name", "track", "song"),
    "artist": (
        *("artist_name", "artist", "track_artist", "Artist Name(s)", "artists", "Artist(s) Name"),
        "track_artists",
    ),
    "artist_count": ("artist_count",),
    "artist_id": ("artist_id", "artist_uri", "Artist URI(s)", "artist_ids", "id_artists", "artists_ids"),
    "album": ("album_name", "album", "track_album_name", "album_title"),
    "release_date": (
        *("release_date", "album_release_date", "track_album_release_date", "album_date", "released"),
        *("release_year", "released_year", "year_released", "album_release_year", "date", "year"),
    ),
    "release_precision": ("release_precision", "release_date_precision", "album_release_date_precision"),
    "isrc": ("isrc", "external_ids.isrc"),
    "duration_ms": ("duration_ms", "Track Duration (ms)", "song_duration_ms", "duration", "length"),
    "popularity": ("track_popularity", "popularity", "song_popularity"),
    "danceability": ("danceability",),
    "energy": ("energy",),
    "loudness": ("loudness", "Loudness (dB)"),
    "speechiness": ("speechiness",),
    "acousticness": ("acousticness",),
    "instrumentalness": ("instrumentalness",),
    "liveness": ("liveness",),
    "valence": ("valence", "positiveness", "audio_valence"),
    "tempo": ("tempo", "bpm", "Tempo (BPM)", "beats_per_minute"),
    "key": ("key", "key_name"),
    "mode": ("mode", "mode_name", "audio_mode"),
    "time_signature": ("time_signature", "TSignature"),
    "playlist": ("playlist_name", "playlist", "playlist_title"),
    "playlist_id": ("playlist_id", "playlist_uri", "playlist_url"),
    "added_at": ("added_at",),
    "genre": (
        *("track_genre", "genre", "genres", "playlist_genre", "top_genre", "music_genre"),
        *("artist_genres", "artist_genre", "the genre of the track"),
    ),
    "subgenre": ("subgenre", "subgenres", "playlist_subgenre"),
}
# Matched only by numeric columns, because `live` or `pop` can also title a flag or a label.
HEADER_ABBREVIATIONS = {
    "danceability": ("dnce", "dance", "dancability", "danceable"),
    "energy": ("nrgy",),
    "loudness": ("db", "loud"),
    "speechiness": ("spch", "speech", "speechness"),
    "acousticness": ("acous", "acoustic"),
    "instrumentalness": ("instr", "inst", "instrumental"),
    "liveness": ("live", "liveliness"),
    "valence": ("val", "happy", "happiness", "positivity"),
    "duration_ms": ("dur",),
    "popularity": ("pop",),
}
# What may surround a known header: `audio_features.energy`, `Length (Duration)`, `duration_sec`.
HEADER_DECORATION_PATTERN = re.compile(
    r"(?i)^(?:(?:audio|features?|track|song|spotify)[\W_]+)+|\s*[(\[].*|[\W_]+(?:pct|percent|score|db|ms|s|secs?|seconds|mins?|minutes)\W*$"
)
NON_FEATURE_PATTERN = re.compile(r"number|year|month|day|rank|position|streams|playlists|charts")

# Exportify localizes its headers but not its column order, so these indices hold for every language.
EXPORTIFY_COLUMN_INDICES = {
    "track_id": 0,
    "title": 1,
    "artist_id": 2,
    "artist": 3,
    "album": 5,
    "release_date": 8,
    "duration_ms": 12,
    "popularity": 15,
    "isrc": 16,
    "added_at": 18,
}
EXPORTIFY_URI_TYPES = {0: "track", 2: "artist", 4: "album"}
EXPORTIFY_FIXED_COLUMN_COUNT = 19
EXPORTIFY_FEATURES = (
    *("danceability", "energy", "key", "loudness", "mode", "speechiness", "acousticness"),
    *("instrumentalness", "liveness", "valence", "tempo", "time_signature"),
)


def find_columns(table: RawTable) -> dict[str, str]:
    """Map each column of `tracks` that `table` provides to its name in `table`.

    Raise `InputError` if `table` has no audio features, no track ids, and no titles with artists or albums.
    """
    columns = {
        name: column for name, aliases in HEADER_ALIASES.items() if (column := table.find_column(*aliases))
    }
    columns |= _find_variant_columns(table, columns)
    if not columns.keys() >= {"artist", "release_date"} and _is_exportify(table):
        indices = dict(EXPORTIFY_COLUMN_INDICES)
        if start := _find_first_feature_index(table):
            indices |= {name: index for index, name in enumerate(EXPORTIFY_FEATURES, start)}
        return {name: table.column_names[index] for name, index in indices.items()} | columns
    has_features = any(name in columns for name in UNIT_INTERVAL_FEATURES)
    has_names = "title" in columns and ("artist" in columns or "album" in columns)
    has_ids = (
        "track_id" in columns
        and table.get_column(columns["track_id"]).parse_text().str.contains(SPOTIFY_ID_PATTERN).any()
    )
    if not (has_features or has_names or has_ids):
        raise InputError(
            f"{table.location} is not a table of tracks: it has no audio features, track ids, or titles with "
            f"artists. Its columns are {', '.join(table.column_names)[:120]}."
        )
    return columns


def describe_unrecognised_columns(table: RawTable, columns: Mapping[str, str]) -> list[str]:
    """Return a note if `columns` lacks a continuous feature that another numeric column of `table` may hold."""
    absent_features = [name for name in CONTINUOUS_FEATURES if name not in columns]
    known_names = {*columns.values(), *table.row_name_columns}
    candidates = [
        name
        for name in (table.column_names if absent_features else ())
        if name not in known_names
        and not NON_FEATURE_PATTERN.search(make_name_key(name))
        and _is_numeric(table, name)
    ]
    if not candidates:
        return []
    return [
        f"{table.location}: the numeric columns {', '.join(map(repr, candidates))} were not recognised, and no "
        f"column is titled {', '.join(absent_features)}. Rename any that holds one of these features."
    ]


def _find_variant_columns(table: RawTable, columns: Mapping[str, str]) -> dict[str, str]:
    """Match the numeric columns of `tracks` that `columns` lacks to an abbreviated or decorated title."""
    names_by_key = {
        make_name_key(HEADER_DECORATION_PATTERN.sub("", name)): name
        for name in reversed(table.column_names)
        if name not in columns.values()
    }
    variants = {}
    for name in VALID_RANGES:
        matches = [names_by_key.get(make_name_key(alias)) for alias in HEADER_ALIASES[name]]
        abbreviated = filter(None, map(names_by_key.get, HEADER_ABBREVIATIONS.get(name, ())))
        matches += [column for column in abbreviated if _is_numeric(table, column)]
        if name not in columns and (column := next(filter(None, matches), None)):
            variants[name] = column
    return variants


def _is_numeric(table: RawTable, name: str) -> bool:
    try:
        return table.get_column(name).is_mostly_numeric()
    except InputError:  # numbers with an ambiguous decimal mark, which matters only if the column is loaded
        return True


def _is_exportify(table: RawTable) -> bool:
    return len(table.column_names) >= EXPORTIFY_FIXED_COLUMN_COUNT and all(
        table.get_column(table.column_names[index]).parse_text().str.startswith(f"spotify:{uri_type}:").any()
        for index, uri_type in EXPORTIFY_URI_TYPES.items()
    )


def _find_first_feature_index(table: RawTable) -> int | None:
    """Locate Exportify's optional features, the only 12 consecutive numeric columns after the fixed ones."""
    feature_count = len(EXPORTIFY_FEATURES)
    is_numeric = [table.get_column(name).is_mostly_numeric() for name in table.column_names]
    for index in range(EXPORTIFY_FIXED_COLUMN_COUNT, len(is_numeric)):
        if is_numeric[index : index + feature_count] == [True] * feature_count:
            return index
    return None
