"""The run log, rejected rows, corrections, dataset freshness and the file's metadata."""

from eigenhouse.warehouse.schema.relations import (
    BOOLEAN,
    DATE_TYPE,
    DOUBLE,
    INTEGER,
    TIMESTAMP,
    VARCHAR,
    Column,
    Lifecycle,
    Macro,
    Table,
    View,
)
from eigenhouse.warehouse.schema.sources import ARTISTS, DATASET, DATE, TENOR, YIELD_PCT

SOURCE = Column("source", VARCHAR, "Source name, such as `treasury`.")
RUN_ID = Column("run_id", VARCHAR, "Run id; references `runs`.")

RUNS = Table(
    "runs",
    "One row per run: an attempt to load a source, fit an analysis, accept a value or remove a name.",
    (
        Column("run_id", VARCHAR, "Run id. Ids sort by start time."),
        Column(
            "kind", VARCHAR, "`fetch`, `import`, `replay`, `fit`, `analyse` (ad hoc), `accept` or `remove`."
        ),
        Column("subject", VARCHAR, "Name of the source or analysis."),
        Column("outcome", VARCHAR, "`ok`, `failed`, `interrupted`, or `waiting` (too few rows to fit)."),
        Column("started_at", TIMESTAMP, "UTC start time."),
        Column("finished_at", TIMESTAMP, "UTC time at which the run was recorded."),
        Column("rows_read", INTEGER, "Number of source rows parsed, or of rows fitted."),
        Column("rows_added", INTEGER, "Number of source rows inserted."),
        Column("rows_changed", INTEGER, "Number of source rows updated or deleted."),
        Column("rows_rejected", INTEGER, "Number of rows that failed validation; see `rejected_rows`."),
        Column("message", VARCHAR, "Error message, if any, followed by notes, one per line."),
    ),
    lifecycle=Lifecycle.APPEND_ONLY,
    key=("run_id",),
)

REJECTED_ROWS = Table(
    "rejected_rows",
    "One row per value that failed validation, recorded by the first run that read it.",
    (
        RUN_ID,
        SOURCE,
        DATASET,
        Column("location", VARCHAR, "Location in the file or response."),
        Column("content", VARCHAR, "Rejected content, as text."),
        Column("reason", VARCHAR, "Reason for the rejection."),
    ),
    lifecycle=Lifecycle.APPEND_ONLY,
)

CORRECTIONS = Table(
    "corrections",
    "One row per stored value that a later load replaced or, under `delete_missing`, deleted.",
    (
        Column("table_name", VARCHAR, "Name of the source table."),
        DATASET,
        Column("date", DATE_TYPE, "Trading day; null if the key has no date."),
        Column("item", VARCHAR, "Tenor, ticker, track id, or the key of a row of a user's table."),
        Column("column_name", VARCHAR, "Name of the changed column."),
        Column("old_value", VARCHAR, "Previous value, as text."),
        Column("new_value", VARCHAR, "New value, as text; null if it was cleared or deleted."),
        Column("old_seen_at", TIMESTAMP, "UTC time at which `old_value` was first stored."),
        Column("replaced_at", TIMESTAMP, "UTC time at which `old_value` was replaced."),
        RUN_ID,
    ),
    lifecycle=Lifecycle.APPEND_ONLY,
)

DATASETS = Table(
    "datasets",
    "One row per loaded dataset.",
    (
        SOURCE,
        DATASET,
        Column("kind", VARCHAR, "`live`, `pinned` or `imported`. The last two are static and never stale."),
        Column("loaded_at", TIMESTAMP, "UTC time of the latest load."),
        Column("stale_after", TIMESTAMP, "UTC deadline for newer rows, adjusted for weekends and holidays."),
        Column("row_count", INTEGER, "Number of stored rows."),
        Column("first_date", DATE_TYPE, "Earliest trading day or release date."),
        Column("last_date", DATE_TYPE, "Latest trading day or release date."),
        Column("table_name", VARCHAR, "Name of the table that holds the rows; null if it has none yet."),
        Column("changed_by", VARCHAR, "Id of the latest run that changed the rows or their quarantine."),
    ),
    lifecycle=Lifecycle.STATE,
    key=("source", "dataset"),
)

VALUE_COLUMNS = (
    SOURCE,
    DATASET,
    DATE,
    Column("item", VARCHAR, "Tenor or ticker."),
    Column("value", DOUBLE, "The stored yield, in percent, or price."),
)

IMPLAUSIBLE_VALUES = Table(
    "implausible_values",
    "One row per stored yield or price that its neighbours make implausible, whether accepted or not.",
    (*VALUE_COLUMNS, Column("reason", VARCHAR, "Why the value is implausible.")),
    lifecycle=Lifecycle.STATE,
    key=("source", "dataset", "date", "item"),
)

ACCEPTED_VALUES = Table(
    "accepted_values",
    "One row per value that `eigenhouse accept` released. A different value for that day is screened again.",
    (*VALUE_COLUMNS, RUN_ID),
    lifecycle=Lifecycle.APPEND_ONLY,
)

QUARANTINED_VALUES = View(
    "quarantined_values",
    "One row per implausible value that fits leave out until it is corrected or accepted.",
    IMPLAUSIBLE_VALUES.columns,
)

FIT_CHECKS = Table(
    "fit_checks",
    "One row per configured analysis and input dataset, with the version that the last refit checked.",
    (
        Column("subject", VARCHAR, "Name of the analysis."),
        SOURCE,
        DATASET,
        Column(
            "changed_by", VARCHAR, "`datasets.changed_by` at that refit. If it differs now, the fit lags."
        ),
    ),
    lifecycle=Lifecycle.STATE,
    key=("subject", "source", "dataset"),
)

EIGENHOUSE_META = Table(
    "eigenhouse_meta",
    "One row per metadata entry: `format_version`, `is_synthetic` and the objects that eigenhouse owns.",
    (Column("key", VARCHAR, "Entry name."), Column("value", VARCHAR, "Entry value.")),
    lifecycle=Lifecycle.STATE,
    key=("key",),
)

DATASET_STATUS = View(
    "dataset_status",
    "One row per dataset, with its row count, date range and current staleness.",
    (
        *DATASETS.columns[:-2],
        Column("is_stale", BOOLEAN, "Whether `stale_after` has passed."),
    ),
)

ARTIST_COVERAGE = View(
    "artist_coverage",
    "One row per configured artist, with the number of fetched tracks that have audio features.",
    (
        *ARTISTS.columns,
        Column("tracks", INTEGER, "Number of fetched tracks."),
        Column("tracks_with_features", INTEGER, "Number of fetched tracks with audio features."),
    ),
)

TREASURY_YIELDS_AT = Macro(
    "treasury_yields_at",
    "One row per day and tenor, with the yield as stored at the UTC time `known_at`.",
    (DATE, TENOR, YIELD_PCT),
    parameters="known_at",
)

RELATIONS = (
    RUNS,
    REJECTED_ROWS,
    CORRECTIONS,
    DATASETS,
    IMPLAUSIBLE_VALUES,
    ACCEPTED_VALUES,
    QUARANTINED_VALUES,
    FIT_CHECKS,
    EIGENHOUSE_META,
    DATASET_STATUS,
    ARTIST_COVERAGE,
    TREASURY_YIELDS_AT,
)
