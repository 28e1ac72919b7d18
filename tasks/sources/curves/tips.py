"""The US Treasury's real par yield curve, from the XML feed or a downloaded CSV."""

import datetime as dt
import re
from collections.abc import Iterator, Sequence
from typing import override

from eigenhouse.configs.curve_analyses import DEFAULT_TENORS
from eigenhouse.configs.reading import ReadOptions
from eigenhouse.errors import InputError
from eigenhouse.tasks.sources.calendars import US_BOND_CALENDAR
from eigenhouse.tasks.sources.curves.published import PublishedCurveSource
from eigenhouse.tasks.sources.curves.source import CurveDefinition, build_curve_labels
lazy from eigenhouse.tasks.readers.inference.tenors import parse_tenor
lazy from eigenhouse.tasks.readers.reader import read_raw_table
lazy from eigenhouse.tasks.sources.curves.client import CurveClient, FetchedCurve
lazy from eigenhouse.tasks.sources.curves.plan import DateRange
lazy from eigenhouse.tasks.sources.curves.yields import ParsedCurve, create_empty_curve
lazy from eigenhouse.tasks.sources.treasury.client import RATES_PATH
lazy from eigenhouse.tasks.sources.treasury.markup import build_feed_table, read_feed_entries
lazy from eigenhouse.tasks.sources.treasury.parse import resolve_us_date_order

FEED_QUERY = "data=daily_treasury_real_yield_curve&field_tdr_date_value="
FEED_TITLE = "DailyTreasuryRealYieldCurveRateData"


class TipsSource(PublishedCurveSource):
    """Real yields of inflation-protected securities. The feed serves a year at a time."""

    name = "tips"
    labels = build_curve_labels("Treasury real yields")
    definition = CurveDefinition(
        currency="USD",
        yield_type="par",
        compounding="semiannual",
        publisher="US Department of the Treasury",
        credit="Source: US Department of the Treasury, Daily Treasury Par Real Yield Curve Rates.",
    )
    calendar = US_BOND_CALENDAR
    first_date = dt.date(2003, 1, 2)
    tenors = DEFAULT_TENORS["tips"]

    @override
    def fetch_ranges(self, client: CurveClient, ranges: Sequence[DateRange]) -> Iterator[FetchedCurve]:
        for date_range in ranges:
            target = f"{RATES_PATH}/pages/xml?{FEED_QUERY}{date_range.start.year}"
            yield FetchedCurve(client.fetch_document(target), [date_range])

    @override
    def parse_document(self, content: bytes, location: str, options: ReadOptions) -> ParsedCurve:
        content = content.removeprefix(b"\xef\xbb\xbf")
        if not re.match(rb"\s*<(\?xml|feed)", content):
            table = read_raw_table(content, location, options)
            return self.extract_yields(table, resolve_date_order=resolve_us_date_order)
        title, entries = read_feed_entries(content, location)
        if title != FEED_TITLE:
            raise InputError(f"{location} is the feed {title[:80]!r}, not the real yield curve's.")
        # A tenor that is not quoted yet has no element.
        field_names = dict.fromkeys(name for entry in entries for name in entry if name.startswith("TC_"))
        tenors = {name: tenor for name in field_names if (tenor := parse_tenor(name.removeprefix("TC_")))}
        return (
            self.extract_yields(build_feed_table(entries, tenors, location))
            if entries
            else create_empty_curve()
        )
