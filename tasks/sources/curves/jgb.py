"""Japanese government bond yields, from the Ministry of Finance's two CSV files."""

import datetime as dt
import re
from collections.abc import Iterator, Sequence
from typing import override

from eigenhouse.configs.curve_analyses import DEFAULT_TENORS
from eigenhouse.configs.reading import ReadOptions
from eigenhouse.tasks.sources.calendars import JAPAN_CALENDAR
from eigenhouse.tasks.sources.curves.published import PublishedCurveSource
from eigenhouse.tasks.sources.curves.source import CurveDefinition, build_curve_labels
lazy from eigenhouse.tasks.readers.reader import read_raw_table
lazy from eigenhouse.tasks.sources.curves.client import CurveClient, FetchedCurve
lazy from eigenhouse.tasks.sources.curves.plan import DateRange
lazy from eigenhouse.tasks.sources.curves.yields import ParsedCurve, create_empty_curve

DIRECTORY_PATH = "/english/policy/jgbs/reference/interest_rate"
MONTH_PATH = f"{DIRECTORY_PATH}/jgbcme.csv"
HISTORY_PATH = f"{DIRECTORY_PATH}/historical/jgbcme_all.csv"
# The table follows a title line. In the month's file it precedes a row of commas and a notice in CP932.
TABLE_PATTERN = re.compile(
    rb'\A(?:\xef\xbb\xbf)?Interest Rate.*\n(Date,(?s:.*?))(?:^,+\r?$|^"|\Z)', re.MULTILINE
)


class JgbSource(PublishedCurveSource):
    """Constant-maturity yields to maturity, which are close to par yields and are treated as such."""

    name = "jgb"
    labels = build_curve_labels("Japanese government bond yields")
    definition = CurveDefinition(
        currency="JPY",
        yield_type="par",
        compounding="semiannual",
        publisher="Ministry of Finance, Japan",
        credit="Source: Ministry of Finance, Japan, Interest Rate. Derived results are not the Ministry's.",
    )
    calendar = JAPAN_CALENDAR
    first_date = dt.date(1974, 9, 24)
    tenors = DEFAULT_TENORS["jgb"]

    @override
    def fetch_ranges(self, client: CurveClient, ranges: Sequence[DateRange]) -> Iterator[FetchedCurve]:
        """Fetch the month's file, and the history only if a requested trading day precedes that file.

        The history is renewed a few days into a month. Days that neither file has then are requested again.
        """
        month = client.fetch_document(MONTH_PATH)
        month_start = month.yields["date"].min().date() if month and len(month.yields) else None
        first_day = self.calendar.get_next_trading_day(ranges[0].start - dt.timedelta(days=1))
        if month_start and month_start <= first_day:
            yield FetchedCurve(month, ranges)
            return
        if month_start:
            yield FetchedCurve(month, ())
        history = client.fetch_document(HISTORY_PATH, superseded_from=month_start)
        yield FetchedCurve(history, ranges if month else ())

    @override
    def parse_document(self, content: bytes, location: str, options: ReadOptions) -> ParsedCurve:
        if match := TABLE_PATTERN.match(content):
            content = match[1]
            if b"\n" not in content.strip():
                return create_empty_curve()
        return self.extract_yields(read_raw_table(content, location, options))
