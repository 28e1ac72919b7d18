"""Government of Canada benchmark bond yields, from the Bank of Canada's Valet API."""

import datetime as dt
import re
from collections.abc import Iterator, Sequence
from typing import override

import msgspec
lazy import pandas as pd

from eigenhouse.configs.curve_analyses import DEFAULT_TENORS
from eigenhouse.configs.reading import ReadOptions
from eigenhouse.errors import InputError
from eigenhouse.tasks.sources.calendars import CANADA_BOND_CALENDAR
from eigenhouse.tasks.sources.curves.published import PublishedCurveSource
from eigenhouse.tasks.sources.curves.source import CurveDefinition, build_curve_labels
lazy from eigenhouse.tasks.readers.inference.tenors import parse_tenor
lazy from eigenhouse.tasks.readers.reader import read_raw_table
lazy from eigenhouse.tasks.sources.curves.client import CurveClient, FetchedCurve
lazy from eigenhouse.tasks.sources.curves.plan import DateRange
lazy from eigenhouse.tasks.sources.curves.yields import ParsedCurve, create_empty_curve

GROUP_PATH = "/valet/observations/group/bond_yields_benchmark/csv"
# The long benchmark has no fixed tenor, and is issued at 30 years. The real return bond, RRB, is not loaded.
SERIES_TENORS = {
    **{f"BD.CDN.{years}YR.DQ.YLD": f"{years} Yr" for years in (2, 3, 5, 7, 10)},
    "BD.CDN.LONG.DQ.YLD": "30 Yr",
}
# Blocks of metadata precede the table, and a block of errors can follow it.
TABLE_PATTERN = re.compile(
    rb'^"?OBSERVATIONS"?,*\r?\n(.*?)(?:^,*\r?$|^"?ERRORS|\Z)', re.MULTILINE | re.DOTALL
)


class CanadaSource(PublishedCurveSource):
    """Yields of the current benchmark bonds, which are treated as par yields of constant maturity."""

    name = "canada"
    labels = build_curve_labels("Canadian benchmark yields")
    definition = CurveDefinition(
        currency="CAD",
        yield_type="par",
        compounding="semiannual",
        publisher="Bank of Canada",
        credit="Source: Bank of Canada, selected benchmark bond yields. Derived results are not the Bank's.",
    )
    calendar = CANADA_BOND_CALENDAR
    first_date = dt.date(2001, 1, 2)
    tenors = DEFAULT_TENORS["canada"]

    @override
    def fetch_ranges(self, client: CurveClient, ranges: Sequence[DateRange]) -> Iterator[FetchedCurve]:
        """Use one request, because the whole history has less than 1 MB."""
        yield FetchedCurve(client.fetch_document(f"{GROUP_PATH}?start_date={ranges[0].start}"), ranges)

    @override
    def parse_document(self, content: bytes, location: str, options: ReadOptions) -> ParsedCurve:
        if match := TABLE_PATTERN.search(content):
            content = match[1]
        elif content.lstrip().startswith(b"{"):
            content = _convert_json_to_csv(content, location)
        if re.fullmatch(rb'("?date.*)?\s*', content):
            return create_empty_curve()
        return self.extract_yields(read_raw_table(content, location, options), _resolve_series_tenor)


class _ValetReply(msgspec.Struct):
    """Each observation has the date under `d`, and `{"v": value}` under each series id."""

    observations: list[dict[str, str | dict[str, str | None]]]


def _convert_json_to_csv(content: bytes, location: str) -> bytes:
    try:
        observations = msgspec.json.decode(content, type=_ValetReply).observations
    except msgspec.DecodeError as error:
        raise InputError(f"{location} is not a JSON reply of the Valet API: {error}.") from None
    rows = [
        {name: cell.get("v") if isinstance(cell, dict) else cell for name, cell in observation.items()}
        for observation in observations
    ]
    return pd.DataFrame(rows).rename(columns={"d": "date"}).to_csv(index=False).encode()


def _resolve_series_tenor(title: str) -> str | None:
    return SERIES_TENORS.get(title) or parse_tenor(title)
