"""The ECB's spot curve of AAA-rated euro area government bonds, from its data API."""

import datetime as dt
import re
from collections.abc import Iterator, Sequence
from typing import override

from eigenhouse.configs.curve_analyses import DEFAULT_TENORS
from eigenhouse.configs.reading import ReadOptions
from eigenhouse.errors import InputError
from eigenhouse.tasks.sources.calendars import TARGET_CALENDAR
from eigenhouse.tasks.sources.curves.published import PublishedCurveSource
from eigenhouse.tasks.sources.curves.source import CurveDefinition, build_curve_labels
lazy from eigenhouse.tasks.readers.inference.tenors import parse_tenor
lazy from eigenhouse.tasks.readers.reader import read_raw_table
lazy from eigenhouse.tasks.sources.curves.client import CurveClient, FetchedCurve
lazy from eigenhouse.tasks.sources.curves.plan import DateRange
lazy from eigenhouse.tasks.sources.curves.yields import ParsedCurve
lazy from eigenhouse.tasks.sources.http.errors import HttpStatusError

# G_N_A selects AAA issuers, and SR_ spot rates.
SERIES_PREFIX = "B.U2.EUR.4F.G_N_A.SV_C_YM."
# The service refuses very long keys. 25 codes are known to work.
SERIES_CODES = [f"SR_{tenor[:-1].replace(' ', '')}" for tenor in (*DEFAULT_TENORS["ecb"], "15 Yr", "25 Yr")]
DATA_TARGET = f"/service/data/YC/{SERIES_PREFIX}{'+'.join(SERIES_CODES)}?format=csvdata&detail=dataonly"
SPOT_CODE_PATTERN = re.compile(rf"(?:(?:YC\.)?{re.escape(SERIES_PREFIX)})?SR_(?:(\d+)Y)?(?:(\d+)M)?")


def _format_tenor(months: int) -> str:
    return f"{months} Mo" if months % 12 else f"{months // 12} Yr"


class EcbSource(PublishedCurveSource):
    """Zero rates of a Svensson curve, published around noon for the previous TARGET day."""

    name = "ecb"
    labels = build_curve_labels("Euro area AAA yields")
    definition = CurveDefinition(
        currency="EUR",
        yield_type="zero",
        compounding="continuous",
        publisher="European Central Bank",
        credit="Source: ECB statistics, euro area yield curves. Derived results are not the ECB's.",
    )
    calendar = TARGET_CALENDAR
    first_date = dt.date(2004, 9, 6)
    tenors = frozenset(map(_format_tenor, range(3, 361)))

    @override
    def fetch_ranges(self, client: CurveClient, ranges: Sequence[DateRange]) -> Iterator[FetchedCurve]:
        for date_range in ranges:
            target = f"{DATA_TARGET}&startPeriod={date_range.start}&endPeriod={date_range.end}"
            yield FetchedCurve(client.fetch_document(target, is_empty_reply=_is_empty_reply), [date_range])

    @override
    def parse_document(self, content: bytes, location: str, options: ReadOptions) -> ParsedCurve:
        if b"G_N_C" in content:
            raise InputError(
                f"{location} contains the curve of all issuers (G_N_C), not of AAA issuers (G_N_A)."
            )
        return self.extract_yields(read_raw_table(content, location, options), _resolve_spot_tenor)


def _resolve_spot_tenor(title: str) -> str | None:
    """Return None for the par yields, forward rates and parameters that the same dataset has."""
    if match := SPOT_CODE_PATTERN.fullmatch(title):
        return _format_tenor(12 * int(match[1] or 0) + int(match[2] or 0))
    return parse_tenor(title)


def _is_empty_reply(error: HttpStatusError) -> bool:
    """A query without data gets an empty body, or a 404 that differs from that of a wrong URL only in its text."""
    return error.status_code == 404 and bool(re.search(rb"(?i)no (series|results)", error.content))
