"""Parses yields from a TextView page, a year or archive CSV, the XML feed, or a spreadsheet copy of one."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from eigenhouse.arrays import DateArray, FloatArray
from eigenhouse.configs.reading import ImportOptions, ReadOptions
from eigenhouse.errors import InputError, SettingsError
from eigenhouse.tasks.readers.content import Content, decompress, get_size, read_bytes, transcode_to_utf8
from eigenhouse.tasks.readers.inference.tenors import get_tenor_months
from eigenhouse.tasks.readers.raw_table import RawTable
from eigenhouse.tasks.readers.reader import read_raw_table
from eigenhouse.tasks.sources.curves.yields import build_yield_frame
from eigenhouse.tasks.sources.treasury.columns import find_tenor_columns, reject_other_curves
from eigenhouse.tasks.sources.validation import extract_dated_values, get_latest_date, require_rows
from eigenhouse.warehouse.schema.sources import TREASURY_YIELDS
from eigenhouse.warehouse.staging import Batch, DatasetKind, RejectedRow
lazy from eigenhouse.tasks.sources.treasury.markup import parse_html_page, parse_xml_feed

DATASET = "treasury"
COLUMN_DTYPES = {"date": "datetime64[us]", "tenor": "str", "tenor_months": float, "yield_pct": float}
# Historical yields range from 0 to 17%. The lower bound allows for negative rates.
MIN_YIELD_PCT, MAX_YIELD_PCT = -5, 25
FIRST_DATE = np.datetime64("1962-01-02")
SNIFF_BYTES = 2048
MAX_MARKUP_BYTES = 128 << 20  # a page of all years has about 60 MB
# The keys are stored as `rejected_rows.reason`.
DATE_RULES = {f"dated before the series began on {FIRST_DATE}": lambda dates: dates < FIRST_DATE}
YIELD_RULES = {
    f"a yield outside {MIN_YIELD_PCT} to {MAX_YIELD_PCT}%": (
        lambda yield_pct: (yield_pct < MIN_YIELD_PCT) | (yield_pct > MAX_YIELD_PCT)
    )
}
DEFAULT_OPTIONS = ReadOptions()


class ParsedYields(NamedTuple):
    """The valid rows, with the columns of `COLUMN_DTYPES`, the rejected values and the link to the next page.

    `has_table` is false for an empty body, a feed without entries and a page of the site without a table.
    """

    yields: pd.DataFrame
    rejected: list[RejectedRow]
    next_page: str | None = None
    has_table: bool = True


def parse_yield_file(path: Path, options: ImportOptions) -> Batch:
    """Parse a local file for import.

    Raise `SettingsError` if `options` names a dataset or ticker, `InputError` if the file is invalid or empty.
    """
    if options.dataset or options.ticker:
        raise SettingsError("Treasury yields are a single dataset of tenors. Omit --dataset and --ticker.")
    parsed = parse_yields(path, path.name, options)
    require_rows(parsed.yields, parsed.rejected, path.name, "yields")
    reject_other_curves(parsed.yields["tenor"].unique(), path.name)
    notes = (
        [f"{path.name} is one of several pages; the next is {parsed.next_page}"] if parsed.next_page else []
    )
    return Batch(DATASET, DatasetKind.IMPORTED, {TREASURY_YIELDS.name: parsed.yields}, parsed.rejected, notes)


def parse_yields(content: Content, location: str, options: ReadOptions = DEFAULT_OPTIONS) -> ParsedYields:
    """Detect the format of `content` and parse it. `location` names it in messages and rejected rows.

    Raise `InputError` if it is malformed, too large or not the nominal par yield curve.
    """
    content = decompress(content, location)
    # Removing NUL bytes and byte order marks makes the prefix comparable in UTF-8 and UTF-16.
    prefix = read_bytes(content, SNIFF_BYTES).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if not prefix and get_size(content) <= SNIFF_BYTES:
        return ParsedYields(_create_empty_frame(), [], has_table=False)
    if not prefix.startswith(b"<"):
        return _extract_yields(read_raw_table(content, location, options))

    if get_size(content) > MAX_MARKUP_BYTES:
        raise InputError(f"{location} exceeds {MAX_MARKUP_BYTES >> 20} MB, the limit for a page or feed.")
    is_feed = re.match(rb"(?i)<\?xml|<feed", prefix) and not re.search(rb"(?i)<html", prefix)
    markup = read_bytes(transcode_to_utf8(content, location, options.encoding))
    table, next_page = (parse_xml_feed if is_feed else parse_html_page)(markup, location)
    if table is None:
        return ParsedYields(_create_empty_frame(), [], has_table=False)
    return _extract_yields(table)._replace(next_page=next_page)


def _extract_yields(table: RawTable) -> ParsedYields:
    date_column = table.find_column("date", "new_date", "observation_date", "datum", *table.row_name_columns)
    tenors = find_tenor_columns(table.header, table.location)
    if date_column is None:
        raise InputError(
            f"{table.location} has no Date column. Its columns are {', '.join(table.column_names)[:120]}."
        )
    if not len(table):
        return ParsedYields(_create_empty_frame(), [])
    column_indices = sorted(tenors, key=lambda index: get_tenor_months(tenors[index]))
    series = [(table.column_names[index], tenors[index]) for index in column_indices]
    dates = table.get_column(date_column).parse_dates(resolve_us_date_order)
    extracted = extract_dated_values(table, date_column, dates, series, DATE_RULES, YIELD_RULES)
    _require_percent(extracted.values, table.location)
    return ParsedYields(build_yield_frame(extracted), extracted.rejected)


def _require_percent(yields: FloatArray, location: str) -> None:
    """Reject fractions. The Treasury quotes two decimals, but a spreadsheet stores 4.25% as 0.0425."""
    has_more_decimals = np.abs(yields - yields.round(2)) > 1e-9
    if 2 * has_more_decimals.sum() > len(yields) and yields.max() < MAX_YIELD_PCT / 100:
        raise InputError(
            f"{location} contains yields as fractions, such as {yields[0]:g}. Save them in percent, as in 4.25."
        )


def resolve_us_date_order(candidates: Mapping[str, DateArray]) -> str | None:
    """Return the order whose parse in `candidates` looks like trading days, or None if that is ambiguous.

    The Treasury writes the month first, but a spreadsheet may have swapped day and month.
    """
    dates = {order: values[~np.isnat(values)].astype("datetime64[D]") for order, values in candidates.items()}
    plausible_orders = [
        order for order in dates if (np.is_busday(dates[order]) & (dates[order] <= get_latest_date())).all()
    ]
    if len(plausible_orders) == 1:
        return plausible_orders[0]
    # Daily rows span a short range. If another order gives a shorter range than mdy, the user must choose.
    spans = {order: np.ptp(dates[order]) for order in plausible_orders or dates}
    return "mdy" if "mdy" in spans and spans["mdy"] == min(spans.values()) else None


def _create_empty_frame() -> pd.DataFrame:
    return pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in COLUMN_DTYPES.items()})
