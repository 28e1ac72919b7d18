"""The `spotify` source."""

import datetime as dt
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import override

from eigenhouse.tasks.sources.base import Source, SourceLabels, SourceSchedule, SourceState, query_frame
from eigenhouse.tasks.sources.checkpoints import build_checkpoint_query
from eigenhouse.tasks.sources.spotify.constants import LIVE_DATASET, SOURCE_NAME
from eigenhouse.warehouse.schema.sources import TRACKS
lazy from eigenhouse.configs.reading import ImportOptions
lazy from eigenhouse.configs.settings import Settings
lazy from eigenhouse.tasks.readers.analysis_input import AnalysisInput
lazy from eigenhouse.tasks.sources.spotify.exports import parse_export
lazy from eigenhouse.tasks.sources.spotify.fetch import fetch_tracks
lazy from eigenhouse.tasks.sources.spotify.recordings import NUMERIC_COLUMNS, TRACK_FEATURES, group_recordings
lazy from eigenhouse.tasks.sources.spotify.replay import replay_tracks
lazy from eigenhouse.warehouse.connection import Connection, Row, fetch_rows
lazy from eigenhouse.warehouse.staging import Batch


class SpotifySource(Source):
    """Tracks with their audio features, stored in `tracks`."""

    name = SOURCE_NAME
    table = TRACKS
    labels = SourceLabels(
        "Music",
        row_noun="track",
        observation_noun="recording",
        variable_noun="audio feature",
        is_dated=False,
        name_columns=("artist", "title"),
        variable_units=frozendict(loudness="dB", tempo="BPM"),
        has_artists=True,
    )
    state_queries = frozendict(
        artists="SELECT requested, outcome, artist_id, artist, candidates FROM artists",
        tracks=f"""
            SELECT track_id, artist_id, danceability IS NOT NULL AS has_features
            FROM tracks WHERE dataset = '{LIVE_DATASET}' ORDER BY track_id""",
        checkpoints=build_checkpoint_query(SOURCE_NAME),
    )
    status_table_names = ("artists",)

    @override
    def fetch_batches(self, settings: Settings, state: SourceState, since: dt.date | None) -> Iterator[Batch]:
        return fetch_tracks(settings, state, since)

    @override
    def replay_batches(self, settings: Settings) -> Iterator[Batch]:
        return replay_tracks(settings)

    @override
    def parse_file(self, path: Path, options: ImportOptions) -> Batch:
        return parse_export(path, options)

    @override
    def read_analysis_input(self, connection: Connection, datasets: Sequence[str]) -> AnalysisInput:
        """Read one row per recording, with an alias for every track id."""
        query = f"""
            SELECT *,
                lower(nfc_normalize(trim(artist))) AS artist_key,
                lower(nfc_normalize(trim(title))) AS title_key
            FROM tracks WHERE {self.table.build_dataset_filter(datasets)}"""
        recordings, aliases = group_recordings(query_frame(connection, query), TRACK_FEATURES)
        frame = recordings[["artist", "title"]].join(recordings[NUMERIC_COLUMNS].astype(float))
        return AnalysisInput(frame, is_source=True, aliases=aliases)

    @override
    def get_schedule(self, settings: Settings) -> SourceSchedule:
        return SourceSchedule(settings.spotify.cron, settings.spotify.timezone)

    @override
    def read_status_tables(self, connection: Connection, settings: Settings) -> dict[str, list[Row]]:
        """Read the rows of `artist_coverage` for the artists that are still in `spotify.artists`."""
        rows = fetch_rows(connection, "FROM artist_coverage ORDER BY requested")
        return {"artists": [row for row in rows if row["requested"] in settings.spotify.artists]}
