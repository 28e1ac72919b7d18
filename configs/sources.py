"""Settings for external services. The defaults are in default.toml."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta

from eigenhouse.configs.analysis import Compounding, YieldType
from eigenhouse.configs.reading import ReadOptions
from eigenhouse.configs.section import Secret, Section, describe

BaseUrl = Annotated[str, describe("Scheme and host of the service.")]
CronExpressions = Annotated[
    tuple[str, ...], describe("Cron schedules on which `serve` refreshes this source. Empty disables them.")
]
TimeZone = Annotated[str, describe("The time zone of `cron`.")]
ReleaseType = Literal["single", "album", "compilation", "appears_on"]


class HttpSettings(Section, frozen=True):
    """The `[http]` section, shared by all sources."""

    timeout_seconds: Annotated[float, describe("Timeout of one request.", ge=0.01)]
    attempts: Annotated[int, describe("Maximum attempts per request on a timeout, 429 or 5xx.", ge=1)]
    backoff_seconds: Annotated[float, describe("Delay before the first retry; doubles on each retry.", ge=0)]
    max_retry_after_seconds: Annotated[
        float, describe("Maximum `Retry-After` to wait for. Above it, the next run resumes the fetch.", ge=0)
    ]
    max_response_mb: Annotated[float, describe("Maximum size of a response after decompression.", ge=0)]
    keep_days: Annotated[int, describe("Retention period of cached responses.", ge=0)]
    keep_mb: Annotated[float, describe("Maximum size of one source's response cache.", ge=0)]


class TreasurySettings(Section, frozen=True):
    """The `[treasury]` section."""

    url: BaseUrl
    first_year: Annotated[int, describe("The first year to load.", ge=1990)]
    overlap_days: Annotated[int, describe("Stored days that each load fetches again, for corrections.", ge=0)]
    parallel_requests: Annotated[int, describe("Maximum number of concurrent requests.", ge=1, le=16)]
    cron: CronExpressions
    timezone: TimeZone


class CurveSettings(Section, frozen=True):
    """The `[tips]`, `[ecb]`, `[jgb]` and `[canada]` sections."""

    enabled: Annotated[bool, describe("Fetch it in a `run` without source names, and on `cron`.")]
    url: BaseUrl
    first_year: Annotated[int, describe("The first year to load.", ge=1970, le=9999)]
    overlap_days: Annotated[
        int, describe("Stored days that each load fetches again, for corrections.", ge=0, le=36_500)
    ]
    cron: CronExpressions
    timezone: TimeZone


class JseSettings(Section, frozen=True):
    """The `[jse]` section."""

    url: BaseUrl
    sha256: Annotated[str, describe("Expected SHA-256 of the pinned `SA_Indexes.rda`.")]
    cron: Annotated[
        tuple[str, ...],
        describe("Cron schedules on which `serve` refreshes live prices, if `yahoo.enabled`."),
    ]
    timezone: TimeZone


class YahooSettings(Section, frozen=True):
    """The `[yahoo]` section."""

    enabled: Annotated[bool, describe("Refresh the `yahoo` dataset. Requires the `yahoo` extra.")]
    url: BaseUrl
    symbols: Annotated[tuple[str, ...], describe("Yahoo symbols to load.")]
    overlap_days: Annotated[int, describe("Stored days that each load fetches again, for late bars.", ge=0)]


class SpotifySettings(Section, frozen=True):
    """The `[spotify]` section."""

    url: BaseUrl
    token_url: Annotated[
        str,
        describe("Scheme and host of the token service. Default: Spotify's, or `url` if that is overridden."),
    ]
    client_id: Annotated[Secret, describe("Also read from `SPOTIFY_CLIENT_ID` or `SPOTIPY_CLIENT_ID`.")]
    client_secret: Annotated[
        Secret, describe("Also read from `SPOTIFY_CLIENT_SECRET` or `SPOTIPY_CLIENT_SECRET`.")
    ]
    artists: Annotated[tuple[str, ...], describe("Artists by name, Spotify id, URI or link.")]
    release_types: Annotated[tuple[ReleaseType, ...], describe("Release types to fetch.")]
    market: Annotated[str, describe("Country code of the catalogue to fetch.")]
    recheck_days: Annotated[
        float, describe("Age at which popularity and missing features are requested again.", ge=0)
    ]
    stale_days: Annotated[float, describe("Days without a complete refresh until the data is stale.", ge=0)]
    cron: CronExpressions
    timezone: TimeZone


class ReccoBeatsSettings(Section, frozen=True):
    """The `[reccobeats]` section."""

    url: BaseUrl
    pause_seconds: Annotated[float, describe("Minimum interval between requests.", ge=0)]


class UserSourceSettings(ReadOptions, frozen=True, kw_only=True):
    """A `[sources.NAME]` section. The reader's options apply to its files and responses."""

    kind: Annotated[
        Literal["curve", "prices", "table"],
        describe("Load into `curve_yields`, `index_prices` or a table named NAME. Required."),
    ]
    url: Annotated[Secret, describe("The HTTP(S) URL of a file. `${VARIABLE}` is expanded.")] = Secret()
    headers: Annotated[
        Mapping[str, Secret], describe("Request headers for `url`. `${VARIABLE}` is expanded.")
    ] = {}
    path: Annotated[str, describe("A file, directory or glob, relative to the settings file.")] = ""
    database: Annotated[Secret, describe("A SQLAlchemy URL. `${VARIABLE}` is expanded.")] = Secret()
    query: Annotated[str, describe("The query to run on `database`.")] = ""
    query_timeout_seconds: Annotated[
        float, describe("Timeout of `query` on PostgreSQL and SQLite.", ge=0.01, le=2e6)
    ] = 600
    enabled: Annotated[bool, describe("Fetch it in a `run` without source names, and on `cron`.")] = True
    cron: CronExpressions = ()
    timezone: TimeZone = "UTC"
    stale_days: Annotated[
        Annotated[float, Meta(ge=0, le=36_500)] | None,
        describe("Days after the last date, or after a table's last change, until the data is stale."),
    ] = None
    title: Annotated[str | None, describe("The name to display. Default: NAME.")] = None

    yield_type: Annotated[YieldType | None, describe("For a curve: its kind of yield. Default: par.")] = None
    compounding: Annotated[
        Compounding | None,
        describe("For a curve. Default: semiannual for par yields, continuous for zero rates."),
    ] = None
    yield_unit: Annotated[
        Literal["percent", "decimal", "fraction", "bp"] | None,
        describe("For a curve: the unit of its values. Default: percent, unless the values suggest another."),
    ] = None
    tenors: Annotated[
        Mapping[str, str],
        describe('For a curve: the series to load, each with its tenor, as in `{ IUDMNPY = "10Y" }`.'),
    ] = {}
    currency: Annotated[str | None, describe("For a curve: its currency code.")] = None
    publisher: Annotated[str | None, describe("For a curve: whom to credit.")] = None
    ticker: Annotated[
        str | None, describe("For prices of a single series: its ticker. Default: the file name, or NAME.")
    ] = None
    key: Annotated[tuple[str, ...], describe("For a table: the columns that identify a row. Required.")] = ()
    delete_missing: Annotated[
        bool,
        describe("For a table: delete the stored rows that the latest file, response or query result lacks."),
    ] = False
    text_columns: Annotated[
        tuple[str, ...], describe("For a table from files: columns that are never read as numbers.")
    ] = ()
    # The directory of the settings file, which the loader sets. It anchors a relative SQLite path.
    directory: str = ""
