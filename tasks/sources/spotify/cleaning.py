"""Validation of track values and parsing of partial release dates, for both fetched and imported tracks."""

import numpy as np
import pandas as pd

from eigenhouse.warehouse.staging import RejectedRow

UNIT_INTERVAL_FEATURES = (
    *("danceability", "energy", "speechiness", "acousticness"),
    *("instrumentalness", "liveness", "valence"),
)
CONTINUOUS_FEATURES = (*UNIT_INTERVAL_FEATURES, "loudness", "tempo")
AUDIO_FEATURES = (*CONTINUOUS_FEATURES, "key", "mode", "time_signature")
INTEGER_COLUMNS = ("key", "mode", "time_signature", "popularity", "duration_ms")
# Inclusive. Wider than Spotify documents, because loudness above 0 and time signatures of 0 and 1 occur.
VALID_RANGES = {
    **dict.fromkeys(UNIT_INTERVAL_FEATURES, (0, 1)),
    "loudness": (-60, 10),
    "tempo": (0, 400),
    "key": (-1, 11),
    "mode": (0, 1),
    "time_signature": (0, 12),
    "popularity": (0, 100),
    "duration_ms": (1, 86_400_000),
}
PRECISION_BY_DATE_LENGTH = {4: "year", 7: "month", 10: "day"}
RELEASE_YEAR_RANGE = ("1000", "2200")


def clean_tracks(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[RejectedRow]]:
    """Return a copy of `frame` with invalid values set to null, and a rejected row per invalid value.

    `frame` has `track_id` and any other columns of `tracks`, with `release_date` in one of Spotify's
    formats: 2019-06-14, 2019-06 or 2019. No track is dropped. `release_precision` is derived.
    """
    tracks = frame.reset_index(drop=True)
    rejected: list[RejectedRow] = []

    def reject_values(is_invalid: pd.Series, column: str, reason: str) -> None:
        for track_id, value in zip(tracks["track_id"][is_invalid], tracks[column][is_invalid], strict=True):
            formatted = f"{value:.10g}" if isinstance(value, float) else value
            rejected.append(RejectedRow(f"track {track_id}", f"{column}: {formatted}", reason))

    feature_columns = [name for name in AUDIO_FEATURES if name in tracks]
    numeric_columns = [name for name in VALID_RANGES if name in tracks]
    for name in numeric_columns:
        values = pd.to_numeric(tracks[name], errors="coerce").astype(float)
        reject_values(values.isna() & tracks[name].notna(), name, "not a number")
        tracks[name] = values
    if "tempo" in tracks:
        is_failed = tracks["tempo"] == 0
        reject_values(is_failed, "tempo", "a tempo of 0 marks a failed audio analysis, so no feature is kept")
        tracks.loc[is_failed, feature_columns] = np.nan
    if "duration_ms" in tracks:  # a removed track has a duration of 0
        tracks["duration_ms"] = tracks["duration_ms"].round().replace(0, np.nan)
    for name in numeric_columns:
        values = tracks[name]
        low, high = VALID_RANGES[name]
        is_integer = name in INTEGER_COLUMNS
        is_invalid = values.notna() & ~(values.between(low, high) & ((values % 1 == 0) | (not is_integer)))
        reject_values(
            is_invalid, name, f"{name} must be {'a whole number ' * is_integer}from {low} to {high:,}"
        )
        valid_values = values.mask(is_invalid)
        tracks[name] = valid_values.astype("Int64") if is_integer else valid_values
    if "feature_source" in tracks:
        has_features = tracks.filter(feature_columns).notna().any(axis=1)
        tracks["feature_source"] = tracks["feature_source"].where(has_features)
    if "release_date" in tracks:
        texts = tracks["release_date"].astype("str").str.strip().str.replace(r"(-00)+$", "", regex=True)
        texts = texts.mask(texts.isin(["", "0000"]))  # Spotify's placeholders for an unknown date
        is_well_formed = texts.str.fullmatch(r"\d{4}(-\d\d){0,2}") & texts.between(*RELEASE_YEAR_RANGE)
        padded_texts = (texts.where(is_well_formed) + "-01-01").str[:10]
        dates = pd.to_datetime(padded_texts, format="%Y-%m-%d", errors="coerce").astype("datetime64[us]")
        reject_values(texts.notna() & dates.isna(), "release_date", "not a date")
        tracks["release_date"] = dates
        precisions = texts.str.len().map(PRECISION_BY_DATE_LENGTH)
        tracks["release_precision"] = precisions.where(dates.notna()).astype("str")
    return tracks, rejected
