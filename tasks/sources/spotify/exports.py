"""Parser for track exports: spotifyr, TidyTuesday, Exportify and Kaggle-style files."""

import calendar
import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from eigenhouse.arrays import FloatArray
from eigenhouse.configs.reading import ImportOptions
from eigenhouse.errors import InputError, SettingsError
from eigenhouse.tasks.readers.inference.cells import MISSING_VALUES
from eigenhouse.tasks.readers.names import get_dataset_name, get_file_stem, make_name_key
from eigenhouse.tasks.readers.raw_table import RawTable
from eigenhouse.tasks.readers.reader import read_raw_table
from eigenhouse.tasks.sources.spotify.cleaning import (
    AUDIO_FEATURES,
    CONTINUOUS_FEATURES,
    UNIT_INTERVAL_FEATURES,
    VALID_RANGES,
    clean_tracks,
)
from eigenhouse.tasks.sources.spotify.credits import extract_first_artists
from eigenhouse.tasks.sources.spotify.headers import describe_unrecognised_columns, find_columns
from eigenhouse.tasks.sources.spotify.memberships import extract_playlist_tracks, extract_track_genres
from eigenhouse.warehouse.staging import Batch, DatasetKind, RejectedRow

_NATURAL_PITCH_CLASSES = {"c": 0, "d": 2, "e": 4, "f": 5, "g": 7, "a": 9, "b": 11}
_ACCIDENTAL_SEMITONES = {"": 0, "#": 1, "♯": 1, "b": -1, "♭": -1}
PITCH_CLASSES = {
    note + accidental: (pitch_class + semitones) % 12
    for note, pitch_class in _NATURAL_PITCH_CLASSES.items()
    for accidental, semitones in _ACCIDENTAL_SEMITONES.items()
}
# The numeric code of each lower-case label, by column.
LABEL_CODES = {"key": PITCH_CLASSES, "mode": {"major": 1, "minor": 0, "true": 1, "false": 0}}
MONTH_NUMBERS = {month.name[:3].lower(): str(month.value) for month in calendar.Month}
ID_PREFIX_PATTERN = (
    r"^(?:spotify:(?:track|artist):|https?://[\w.]*spotify\.com/(?:[\w-]+/)*(?:track|artist)s?/)"
)
TEXT_COLUMNS = ("track_id", "artist", "artist_id", "title", "album", "isrc")
# The input of a generated id. Features are included because two recordings can share every text value, and
# some rows have none.
HASHED_COLUMNS = ("artist", "title", "album", "duration_ms", *CONTINUOUS_FEATURES)
# The median of a duration column without a unit in its header selects minutes, seconds or milliseconds.
MIN_MEDIAN_DURATION_SECONDS = 20
MIN_MEDIAN_DURATION_MS = 5_000


def parse_export(path: Path, options: ImportOptions) -> Batch:
    """Parse a table of tracks into one row per track id, with the tracks' playlists and genres.

    Raise `InputError` if the file is not a table of tracks or has no rows, and `SettingsError` if
    `options.ticker` is set.
    """
    if options.ticker:
        raise SettingsError("--ticker applies only to price files. Omit --ticker.")
    dataset = get_dataset_name(path, options)
    table = read_raw_table(path, path.name, options)
    columns = find_columns(table)
    if not len(table):
        raise InputError(f"{table.location} contains no tracks.")
    rejected: list[RejectedRow] = []
    tracks = _parse_text_columns(table, columns)
    for name in VALID_RANGES:
        if name in columns:
            tracks[name], rejected_cells = _parse_numeric_column(table, columns[name], name)
            rejected += rejected_cells
    if "release_date" in columns:
        tracks["release_date"] = _parse_release_dates(table, columns)
    notes = _convert_percentages(tracks, table.location) + _convert_durations(tracks, columns, table.location)
    notes += describe_unrecognised_columns(table, columns)
    tracks["track_id"] = _fill_track_ids(tracks)
    memberships = {
        "playlist_tracks": extract_playlist_tracks(table, columns, tracks["track_id"], get_file_stem(path)),
        "track_genres": extract_track_genres(table, columns, tracks["track_id"]),
    }
    if any(name in tracks for name in AUDIO_FEATURES):
        tracks["feature_source"] = "import"
    else:
        notes.append(f"{table.location} has no audio features, so its tracks cannot be clustered")
    tracks, invalid_values = clean_tracks(tracks)
    rejected += dict.fromkeys(invalid_values)
    # A playlist export repeats a track for each entry. The last non-null value wins.
    tracks = tracks.groupby("track_id", sort=False, as_index=False).last()
    return Batch(dataset, DatasetKind.IMPORTED, {"tracks": tracks, **memberships}, rejected, notes)


def _parse_text_columns(table: RawTable, columns: Mapping[str, str]) -> pd.DataFrame:
    texts = {name: table.get_column(columns[name]).parse_text() for name in TEXT_COLUMNS if name in columns}
    tracks = pd.DataFrame(texts, range(len(table)))
    if "track_id" in tracks:
        tracks["track_id"] = _strip_id_prefixes(tracks["track_id"])
    if "artist_id" in tracks:
        first_ids = tracks["artist_id"].str.replace(r"^\[['\"]|['\",;].*", "", regex=True)
        tracks["artist_id"] = _strip_id_prefixes(first_ids)
    if "artist" in tracks:
        tracks["artist"] = extract_first_artists(table, columns)
    return tracks


def _strip_id_prefixes(ids: pd.Series) -> pd.Series:
    """Reduce Spotify URIs and URLs to ids."""
    return ids.str.replace(ID_PREFIX_PATTERN + r"(\w+).*", r"\1", regex=True)


def _parse_numeric_column(
    table: RawTable, file_column: str, name: str
) -> tuple[FloatArray, list[RejectedRow]]:
    """Return the values (rows,) of `file_column` as the column `name` of `tracks`, and the unparsable cells."""
    column = table.get_column(file_column)
    values, is_invalid = column.parse_numbers()
    if not is_invalid.any():
        return values, []
    decoded = _decode_notation(column.parse_text().str.lower(), name)
    values = np.where(is_invalid, decoded.to_numpy(float, na_value=np.nan), values)
    rejected = [
        RejectedRow(table.format_location(row), f"{name}: {column.get_cell(row)}", "not a number")
        for row in np.flatnonzero(is_invalid & np.isnan(values)).tolist()
    ]
    return values, rejected


def _decode_notation(texts: pd.Series, name: str) -> pd.Series:
    """Convert lower-case durations (3:25, 205000 ms), time signatures (3/4), keys (c#/db) and modes to numbers."""
    if name == "duration_ms":
        parts = texts.str.extract(r"^(\d+):([0-5]\d)$").astype(float)
        milliseconds = texts.str.extract(r"^(\d+) ?ms$")[0].astype(float)
        return ((60 * parts[0] + parts[1]) * 1000).fillna(milliseconds)
    if name == "time_signature":
        return texts.str.extract(r"^(\d+)/4$")[0]
    return texts.str.replace(r"/.*| m(aj|in)or$", "", regex=True).map(LABEL_CODES.get(name, {}))


def _parse_release_dates(table: RawTable, columns: Mapping[str, str]) -> pd.Series:
    """Return the dates as YYYY, YYYY-MM or YYYY-MM-DD. Unparsable text is unchanged, for `clean_tracks` to reject."""
    column = table.get_column(columns["release_date"])
    texts = (
        column.parse_text(MISSING_VALUES).str.replace(r"^(\d{4})\.0$", r"\1", regex=True).replace("0", "0000")
    )
    texts = _append_month_and_day(texts, table, columns["release_date"])
    is_partial = texts.str.fullmatch(r"\d{4}(-\d\d)?(-00)?").to_numpy(bool)
    full_date_texts = pa.chunked_array(pa.array(texts.mask(is_partial)).cast(pa.string()))
    dates = replace(column, values=full_date_texts).parse_dates().values
    iso_dates = pd.Series(np.datetime_as_string(dates, "D"), dtype="str").mask(np.isnat(dates), texts)
    if "release_precision" in columns:  # R pads a bare year to January 1
        precision = table.get_column(columns["release_precision"]).parse_text().str.lower()
        iso_dates = iso_dates.mask(precision == "year", iso_dates.str[:4])
        iso_dates = iso_dates.mask(precision == "month", iso_dates.str[:7])
    if year_column := table.find_column(
        "album_release_year"
    ):  # R writes NA for a bare year that it cannot parse
        iso_dates = iso_dates.fillna(table.get_column(year_column).parse_text(MISSING_VALUES))
    return iso_dates


def _append_month_and_day(years: pd.Series, table: RawTable, year_column: str) -> pd.Series:
    """Extend `years` from the columns that are titled like `year_column`, such as `released_month`."""
    year_key = make_name_key(year_column)
    dates = years
    is_extensible = years.str.fullmatch(r"\d{4}")
    for unit in ("month", "day"):
        if "year" not in year_key or not (name := table.find_column(year_key.replace("year", unit))):
            break
        parts = table.get_column(name).parse_text(MISSING_VALUES).str.replace(r"\.0$", "", regex=True)
        parts = parts.str[:3].str.lower().map(MONTH_NUMBERS).astype("str").fillna(parts).str.zfill(2)
        is_extensible &= parts.notna() & (parts != "00")
        dates = dates.mask(is_extensible, dates + "-" + parts)
    return dates


def _convert_percentages(tracks: pd.DataFrame, location: str) -> list[str]:
    """Rescale features from 0-100 to 0-1 in place. Return a note if they were rescaled."""
    features = tracks.filter(UNIT_INTERVAL_FEATURES)
    is_percentage = (features > 1).sum() > features.count() / 2
    if not is_percentage.any():
        return []
    # Instrumentalness is mostly below 1 on either scale, so only a column that is clearly on 0-1 is exempt.
    is_unit_scale = (features.max() <= 1) & (features.median() > 0.01) & (features.count() >= 10)
    for name in features.columns[~is_unit_scale]:
        distinct_values = features[name].dropna().unique()
        # Round to 15 significant digits, so that 74.7 becomes 0.747 and not 0.7470000000000001.
        tracks[name] = features[name].map({value: float(f"{value / 100:.15g}") for value in distinct_values})
    return [f"{location}: features on a scale of 0 to 100 were divided by 100"]


def _convert_durations(tracks: pd.DataFrame, columns: Mapping[str, str], location: str) -> list[str]:
    """Convert durations from seconds or minutes to milliseconds in place. Return a note if they were converted."""
    if "duration_ms" not in tracks or "ms" in make_name_key(columns["duration_ms"]):
        return []
    median = tracks["duration_ms"].dropna().median() if tracks["duration_ms"].count() else np.inf
    if median < MIN_MEDIAN_DURATION_MS:
        unit, milliseconds = (
            ("minutes", 60_000) if median < MIN_MEDIAN_DURATION_SECONDS else ("seconds", 1000)
        )
        tracks["duration_ms"] *= milliseconds
        return [f"{location}: durations were interpreted as {unit}"]
    return []


def _fill_track_ids(tracks: pd.DataFrame) -> pd.Series:
    """Return the ids, with a hash of `HASHED_COLUMNS` for each missing one, which is the same in every file."""
    ids = tracks["track_id"] if "track_id" in tracks else pd.Series(index=tracks.index, dtype="str")
    if not ids.isna().any():
        return ids
    hashed_values = tracks.reindex(columns=list(HASHED_COLUMNS))[ids.isna()]
    rows = hashed_values.astype(object).where(hashed_values.notna(), None).to_numpy().tolist()
    generated_ids = [f"row-{hashlib.sha256(json.dumps(row).encode()).hexdigest()[:18]}" for row in rows]
    return ids.fillna(pd.Series(generated_ids, hashed_values.index, dtype="str"))
