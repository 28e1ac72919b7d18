"""The tables that sources load."""

from eigenhouse.warehouse.schema.relations import (
    DATE_TYPE,
    DOUBLE,
    INTEGER,
    TIMESTAMP,
    VARCHAR,
    Column,
    Lifecycle,
    SeriesKind,
    SourceTable,
    Table,
    View,
)

DATASET = Column("dataset", VARCHAR, "Dataset name. Datasets are never concatenated into one series.")
DATE = Column("date", DATE_TYPE, "Trading day.")
TENOR = Column("tenor", VARCHAR, "Maturity label, such as `3 Mo` or `10 Yr`.")
TENOR_MONTHS = Column("tenor_months", DOUBLE, "Maturity in months.")
YIELD_PCT = Column("yield_pct", DOUBLE, "Par yield, in percent per year.")
CURVE = Column("curve", VARCHAR, "Curve name, which is also the name of its source; references `curves`.")
QUOTED_YIELD_PCT = Column("yield_pct", DOUBLE, "Yield in percent per year, in the conventions of its curve.")
TICKER = Column("ticker", VARCHAR, "Symbol of the index or fund.")
PRICE = Column("price", DOUBLE, "Closing price or index level, in the dataset's unit.")
TRACK_ID = Column(
    "track_id", VARCHAR, "Spotify track id, or an id derived from the row if the file has none."
)
ARTIST = Column("artist", VARCHAR, "Name of the primary artist.")
TITLE = Column("title", VARCHAR, "Track title.")
PROVENANCE_COLUMNS = (
    Column("origin", VARCHAR, "`fetched` or `imported`. Fetched values take precedence over imported ones."),
    Column("run_id", VARCHAR, "Id of the run that loaded the current values; references `runs`."),
    Column("seen_at", TIMESTAMP, "UTC time at which the current values were first stored."),
)

TREASURY_YIELDS = SourceTable(
    "treasury_yields",
    "One row per day and tenor of the US Treasury par yield curve. An unquoted tenor has no row.",
    (DATE, TENOR, TENOR_MONTHS, YIELD_PCT, *PROVENANCE_COLUMNS),
    key=("date", "tenor"),
    item_column="tenor",
    date_column="date",
    value_column="yield_pct",
    series_kind=SeriesKind.YIELD,
)

CURVE_QUOTES = SourceTable(
    "curve_quotes",
    "One row per day and tenor of every curve but the Treasury's. `curve_yields` has all curves.",
    (
        Column("dataset", VARCHAR, "Curve name."),
        DATE,
        TENOR,
        TENOR_MONTHS,
        QUOTED_YIELD_PCT,
        *PROVENANCE_COLUMNS,
    ),
    key=("dataset", "date", "tenor"),
    item_column="tenor",
    date_column="date",
    value_column="yield_pct",
    series_kind=SeriesKind.YIELD,
)

CURVE_DEFINITIONS = Table(
    "curve_definitions",
    "One row per curve that was ever loaded into `curve_quotes`. `curves` has all current curves.",
    (
        Column("curve", VARCHAR, "Curve name, which is also the name of its source."),
        Column("title", VARCHAR, "Display name."),
        Column("currency", VARCHAR, "Currency code, such as `USD`; null if the settings give none."),
        Column("yield_type", VARCHAR, "`par` or `zero`."),
        Column("compounding", VARCHAR, "`annual`, `semiannual` or `continuous`."),
        Column("publisher", VARCHAR, "Publisher of the yields; null if the settings give none."),
        Column("credit", VARCHAR, "Attribution to show with the yields and with results derived from them."),
    ),
    lifecycle=Lifecycle.SOURCE,
    key=("curve",),
)

CURVES = View(
    "curves",
    "One row per curve: the Treasury's, and every other that has yields.",
    CURVE_DEFINITIONS.columns,
)

CURVE_YIELDS = View(
    "curve_yields",
    "One row per curve, day and tenor, the Treasury's included. An unquoted tenor has no row.",
    (CURVE, DATE, TENOR, TENOR_MONTHS, QUOTED_YIELD_PCT, *PROVENANCE_COLUMNS),
)

BREAKEVENS = View(
    "breakevens",
    "One row per day and tenor that both `treasury` and `tips` quote: US breakeven inflation.",
    (
        DATE,
        TENOR,
        TENOR_MONTHS,
        Column("nominal_pct", DOUBLE, "Nominal par yield, in percent per year."),
        Column("real_pct", DOUBLE, "Real par yield, in percent per year."),
        Column("breakeven_pct", DOUBLE, "`nominal_pct` minus `real_pct`."),
    ),
)

INDEX_PRICES = SourceTable(
    "index_prices",
    "One row per dataset, day and ticker.",
    (
        DATASET,
        DATE,
        TICKER,
        PRICE,
        Column("repair", VARCHAR, "Repair applied to the source's price; null if none."),
        *PROVENANCE_COLUMNS,
    ),
    key=("dataset", "date", "ticker"),
    item_column="ticker",
    date_column="date",
    value_column="price",
    series_kind=SeriesKind.PRICE,
)

TRACKS = SourceTable(
    "tracks",
    "One row per dataset and track. Audio features are null if no source provides them.",
    (
        DATASET,
        TRACK_ID,
        ARTIST,
        Column("artist_id", VARCHAR, "Spotify artist id."),
        TITLE,
        Column("album", VARCHAR, "Title of the release that contains the track."),
        Column("release_date", DATE_TYPE, "Release date, truncated to `release_precision`."),
        Column("release_precision", VARCHAR, "Precision of `release_date`: `day`, `month` or `year`."),
        Column("isrc", VARCHAR, "International Standard Recording Code."),
        Column("duration_ms", INTEGER, "Duration in milliseconds."),
        Column("popularity", INTEGER, "Spotify popularity, 0 to 100."),
        Column("danceability", DOUBLE, "Suitability for dancing, 0 to 1."),
        Column("energy", DOUBLE, "Perceived intensity, 0 to 1."),
        Column("loudness", DOUBLE, "Mean loudness in dB."),
        Column("speechiness", DOUBLE, "Presence of spoken words, 0 to 1."),
        Column("acousticness", DOUBLE, "Confidence that the track is acoustic, 0 to 1."),
        Column("instrumentalness", DOUBLE, "Confidence that the track has no vocals, 0 to 1."),
        Column("liveness", DOUBLE, "Confidence that the track was recorded with an audience, 0 to 1."),
        Column("valence", DOUBLE, "Musical positivity, 0 to 1."),
        Column("tempo", DOUBLE, "Tempo in beats per minute."),
        Column("key", INTEGER, "Pitch class, where 0 is C; -1 if no key was detected."),
        Column("mode", INTEGER, "1 for major, 0 for minor."),
        Column("time_signature", INTEGER, "Beats per bar."),
        Column(
            "feature_source", VARCHAR, "Provider of the audio features: `spotify`, `reccobeats` or `import`."
        ),
        *PROVENANCE_COLUMNS,
    ),
    key=("dataset", "track_id"),
    item_column="track_id",
)

ARTISTS = Table(
    "artists",
    "One row per configured artist, with the result of the artist search.",
    (
        Column("requested", VARCHAR, "Name or id as given in the settings."),
        Column(
            "outcome", VARCHAR, "`found`, `ambiguous`, `needs id` or `not found`. Only `found` is loaded."
        ),
        Column("artist_id", VARCHAR, "Spotify artist id; empty unless `outcome` is `found`."),
        Column("artist", VARCHAR, "Artist name at the source; empty unless `outcome` is `found`."),
        Column("candidates", VARCHAR, "Ids of the artists that match a skipped name; otherwise empty."),
    ),
    lifecycle=Lifecycle.SOURCE,
    key=("requested",),
)

SOURCE_CHECKS = Table(
    "source_checks",
    "One row per item requested from a source: the checkpoints from which the next load resumes.",
    (
        Column("source", VARCHAR, "Source name."),
        Column("kind", VARCHAR, "Type of item, such as a year, a release or a track's features."),
        Column("item", VARCHAR, "Identifier of the item."),
        Column("detail", VARCHAR, "Source-specific result, such as the endpoint that served a year."),
        Column("checked_at", TIMESTAMP, "UTC time of the latest request."),
    ),
    lifecycle=Lifecycle.SOURCE,
    key=("source", "kind", "item"),
)

RELATIONS = (
    CURVES,
    CURVE_YIELDS,
    BREAKEVENS,
    TREASURY_YIELDS,
    CURVE_QUOTES,
    CURVE_DEFINITIONS,
    INDEX_PRICES,
    TRACKS,
    ARTISTS,
    SOURCE_CHECKS,
)
