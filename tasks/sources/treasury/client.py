"""Requests periods from the Treasury's endpoints, and validates the responses."""

import datetime as dt
import logging
import re
import threading
from typing import NamedTuple

import pandas as pd

from eigenhouse.errors import InputError, SourceError
from eigenhouse.tasks.sources.calendars import ONE_DAY, US_BOND_CALENDAR
from eigenhouse.tasks.sources.http.errors import RateLimitError, ServiceUnavailableError
from eigenhouse.tasks.sources.http.session import SourceSession
from eigenhouse.tasks.sources.http.urls import resolve_same_origin
from eigenhouse.tasks.sources.treasury.parse import parse_yields
from eigenhouse.tasks.sources.treasury.plan import Endpoint, Period, find_last_gap_end
from eigenhouse.warehouse.staging import RejectedRow

logger = logging.getLogger(__name__)

RATES_PATH = "/resource-center/data-chart-center/interest-rates"
CURVE_QUERY = "type=daily_treasury_yield_curve"
# An archive's name has its last year, which advances as years leave the pages. Later names are tried as needed.
ARCHIVE_PATH_TEMPLATE = (
    RATES_PATH + "/daily-treasury-rate-archives/par-yield-curve-rates-1990-{last_year}.csv"
)
MIN_ARCHIVE_LAST_YEAR = 2023
MAX_PAGES = 30


class FetchedYields(NamedTuple):
    """The rows from one endpoint. Each of `frames` is non-empty and has the columns of `ParsedYields.yields`."""

    endpoint: Endpoint
    frames: list[pd.DataFrame]
    rejected: list[RejectedRow]
    notes: tuple[str, ...] = ()

    def collect_dates(self) -> set[dt.date]:
        """Return the distinct dates in `frames`."""
        return {date for frame in self.frames for date in pd.DatetimeIndex(frame["date"].unique()).date}


def parse_response(content: bytes, url: str, endpoint: Endpoint) -> tuple[FetchedYields, str | None]:
    """Return the rows of a response and its link to the next page.

    Raise `InputError` if `content` is invalid or truncated, or has a date outside the period in `url`.
    """
    parsed = parse_yields(content, url)
    if _is_last_number_truncated(content):
        raise InputError(f"{url} is truncated.")
    fetched = FetchedYields(endpoint, [parsed.yields] if len(parsed.yields) else [], list(parsed.rejected))
    if period_match := re.search(r"field_tdr_date_value(?:_month)?=(\d+)", url):
        period = period_match[1]
        unexpected_dates = [date for date in fetched.collect_dates() if not f"{date:%Y%m}".startswith(period)]
        if unexpected_dates:
            raise InputError(
                f"{url} contains {min(unexpected_dates)}, which is outside the requested period."
            )
    return fetched, parsed.next_page


def _is_last_number_truncated(content: bytes) -> bool:
    """Detect 4.25 truncated to 4.2. The archive ends in a newline, and a year CSV always has two decimals."""
    if not re.search(rb",\d+(\.\d?)?\Z", content[-8:]):
        return False
    return content.startswith(b"date,") or not re.search(rb",\d+(\.\d)?[,\r\n]", content)


class TreasuryClient:
    """Fetches yields from the site at `base_url`. Its methods may run concurrently."""

    def __init__(self, session: SourceSession, base_url: str) -> None:
        self._session = session
        self._base_url = base_url.rstrip("/")
        self._archives: dict[int, FetchedYields | str] = {}
        self._archive_lock = threading.Lock()

    def fetch_archive(self, years: list[int]) -> tuple[FetchedYields, str]:
        """Return those of `years` that are complete in the archive, and the reason why any other is missing.

        Raise only `RateLimitError`. Any other failure gives no rows, and its message as the reason.
        """
        fetched = self._find_archive(max(MIN_ARCHIVE_LAST_YEAR, *years))
        if isinstance(fetched, str):
            return FetchedYields(Endpoint.ARCHIVE, [], []), fetched
        frames = [
            rows
            for frame in fetched.frames
            for year, rows in frame.groupby(pd.DatetimeIndex(frame["date"]).year)
            if year in years
            and not find_last_gap_end(pd.DatetimeIndex(rows["date"].unique()).date, int(str(year)))
        ]
        return fetched._replace(frames=frames), "The archive is incomplete for those years."

    def fetch_period(self, period: Period) -> FetchedYields:
        """Fetch `period` from the TextView pages, else from the CSV of its year, else from a newer archive.

        Raise `RateLimitError` on a rate limit, and `SourceError` if all endpoints fail.
        """
        try:
            fetched = self._fetch_pages_or_csv(period)
        except RateLimitError:
            raise
        except SourceError:
            if archived := self._fetch_archived_year(period.year):
                return archived
            raise
        return fetched if fetched.frames else self._fetch_archived_year(period.year) or fetched

    def _fetch_archived_year(self, year: int) -> FetchedYields | None:
        if year >= US_BOND_CALENDAR.get_today().year:
            return None
        archived, _ = self.fetch_archive([year])
        return archived if archived.frames else None

    def _find_archive(self, min_last_year: int) -> FetchedYields | str:
        """Return the first archive that ends in `min_last_year` or later, or else the first failure's message."""
        failures = []
        with self._archive_lock:
            for last_year in range(min_last_year, max(min_last_year + 1, US_BOND_CALENDAR.get_today().year)):
                if last_year not in self._archives:
                    logger.info("Treasury: fetching the archive to %d", last_year)
                    url = self._base_url + ARCHIVE_PATH_TEMPLATE.format(last_year=last_year)
                    try:
                        self._archives[last_year] = self._fetch_url(url, Endpoint.ARCHIVE)[0]
                    except RateLimitError:
                        raise
                    except ServiceUnavailableError as error:  # another name would fail in the same way
                        return str(error)
                    except (SourceError, InputError) as error:
                        self._archives[last_year] = str(error)
                if not isinstance(archive := self._archives[last_year], str):
                    return archive
                failures.append(archive)
        return failures[0]

    def _fetch_pages_or_csv(self, period: Period) -> FetchedYields:
        months = ", ".join(f"{period.year}-{month:02}" for month in period.months)
        logger.info("Treasury: fetching %s", months or period.year)
        try:
            return self._fetch_pages(period)
        except RateLimitError:
            raise
        except (SourceError, InputError) as error:
            page_failure = str(error)
        try:
            fetched = self.fetch_year_csv(period.year)
        except (SourceError, InputError) as error:
            error_class = RateLimitError if isinstance(error, RateLimitError) else SourceError
            raise error_class(f"{page_failure} The year CSV also failed: {error}") from None
        if not fetched.frames:
            return fetched
        return fetched._replace(notes=(f"Loaded {period.year} from the year CSV. {page_failure}",))

    def fetch_year_csv(self, year: int) -> FetchedYields:
        """Fetch the CSV of `year`. Raise `SourceError` if the request fails, `InputError` if it is invalid."""
        query = f"{CURVE_QUERY}&field_tdr_date_value={year}&page&_format=csv"
        url = f"{self._base_url}{RATES_PATH}/daily-treasury-rates.csv/{year}/all?{query}"
        return self._fetch_url(url, Endpoint.CSV)[0]

    def _fetch_pages(self, period: Period) -> FetchedYields:
        combined = FetchedYields(Endpoint.PAGE, [], [])
        for month in period.months or (None,):
            selector = f"_month={period.year}{month:02}" if month else f"={period.year}"
            url = f"{self._base_url}{RATES_PATH}/TextView?{CURVE_QUERY}&field_tdr_date_value{selector}"
            first_trading_day = US_BOND_CALENDAR.get_next_trading_day(
                dt.date(period.year, month or 1, 1) - ONE_DAY
            )
            # A new period may be empty until its first day is published.
            if not self._collect_pages(url, combined) and first_trading_day < US_BOND_CALENDAR.get_today():
                raise InputError(f"{url} has no rows.")
        return combined

    def _collect_pages(self, first_url: str, combined: FetchedYields) -> bool:
        """Append the rows of `first_url` and its following pages to `combined`. Return whether any exist."""
        url = first_url
        seen_dates: set[dt.date] = set()
        for _ in range(MAX_PAGES):
            page, next_link = self._fetch_url(url, Endpoint.PAGE)
            dates = page.collect_dates()
            if dates and dates <= seen_dates:
                break
            seen_dates |= dates
            combined.frames.extend(page.frames)
            combined.rejected.extend(page.rejected)
            if not (dates and next_link):
                if seen_dates and not dates:
                    raise InputError(f"{url} has no rows, although the previous page links to it.")
                return bool(seen_dates)
            url = resolve_same_origin(url, next_link)
        raise InputError(f"The pagination of {first_url} does not terminate.")

    def _fetch_url(self, url: str, endpoint: Endpoint) -> tuple[FetchedYields, str | None]:
        return parse_response(self._session.get(url).content, url, endpoint)
