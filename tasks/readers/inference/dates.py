"""Parses dates, such as `2024-01-31`, `1/31/24`, `31.01.2024`, `Jan 31, 2024` and spreadsheet serials."""

import datetime as dt
import re
from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
lazy import pandas as pd

from eigenhouse.arrays import BoolArray, DateArray, FloatArray, IntArray
from eigenhouse.errors import SettingsError
from eigenhouse.tasks.readers.inference.cells import (
    AmbiguousCellError,
    ParsedColumn,
    flag_non_null,
    mask_cells,
    to_mask,
    try_cast,
)
from eigenhouse.tasks.readers.inference.date_spellings import (
    MONTH_ABBREVIATIONS,
    MONTH_PATTERN,
    standardize_spelling,
)

# Takes the dates under each candidate order; returns the correct order, or None if it is still ambiguous.
type OrderResolver = Callable[[Mapping[str, DateArray]], str | None]
# The text of each named group of DATE_PATTERN, for every cell.
type DateFields = Mapping[str, pa.Array]

_SEPARATOR = r"(?:st|nd|rd|th)?(?:[-/]|[.,] ?|\., | )"
DATE_PATTERN = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<first>\d{{1,4}}|{MONTH_PATTERN}){_SEPARATOR}(?P<middle>\d\d?|{MONTH_PATTERN}){_SEPARATOR}(?P<last>\d{{1,4}})\.?"
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?(?P<meridiem>[ap]m)?"
    r" ?(?P<zone>z|utc|gmt|(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_is_full_date = re.compile(DATE_PATTERN, re.IGNORECASE).fullmatch
_is_plain_number = re.compile(r"-?\d*[.,]?\d*(?:e[-+]?\d+)?").fullmatch
is_compact_date = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])?").fullmatch
DATE_COLUMN_NAME = re.compile(
    r"(^|[\W_])(dates?|day|datetime|timestamp|datum|dátum|fecha|(time[ _])?period|yyyymm(dd)?)($|[\W_])",
    re.IGNORECASE,
)
FUTURE_DATE_NAME = re.compile(r"matur|expir|due|redemption", re.IGNORECASE)
POSITIONS = ("first", "middle", "last")
# The positions of the year, month and day under each order.
POSITIONS_BY_ORDER = {
    "dmy": ("last", "middle", "first"),
    "mdy": ("last", "first", "middle"),
    "ymd": ("first", "middle", "last"),
}
MAX_FORECAST_YEARS = 10
SERIAL_EPOCH = np.datetime64("1899-12-30", "us")
MIN_SERIAL, MAX_SERIAL = 10_000, 73_050  # 1927 to 2099
NOT_A_DATE = np.datetime64("NaT", "us")
# Cells valid only in a minority order are typos if they are this many times rarer; otherwise orders are mixed.
TYPO_RATIO = 10


def is_date(cell: str) -> bool:
    """Return whether the trimmed `cell` is spelled like a date, a month, a quarter or a week."""
    if len(cell) < 4 or _is_plain_number(cell):
        return False
    return bool(_is_full_date(cell) or _is_full_date(standardize_spelling(cell)))


def parse_formatted_dates(cells: pa.ChunkedArray, date_format: str) -> ParsedColumn[DateArray]:
    """Parse trimmed `cells` with the strptime `date_format`. Raise `SettingsError` if that is invalid."""
    try:
        if "%" not in date_format:
            raise ValueError("it has no directive such as %Y")
        texts = cells.to_pandas()
        if re.fullmatch("(%[dmyY])+", date_format):  # a spreadsheet drops the leading zero of 01032024
            texts = texts.str.zfill(len(dt.date(2000, 1, 1).strftime(date_format)))
        parsed = pd.to_datetime(texts, format=date_format, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise SettingsError(f"--date-format {date_format} is not a strptime format: {error}.") from None
    dates = parsed.dt.tz_localize(None).to_numpy("datetime64[us]")
    return ParsedColumn(dates, np.isnat(dates) & flag_non_null(cells))


def parse_dates(
    cells: pa.ChunkedArray,
    order: str | None,
    resolve_order: OrderResolver | None = None,
    utc_offset_hours: int = 0,
    is_future: bool = False,
) -> ParsedColumn[DateArray]:
    """Parse trimmed `cells` as datetime64[us].

    Times with a zone are converted to UTC + `utc_offset_hours`, unless all times are midnight.
    `resolve_order` is called if `order` is None and several orders are valid. Raise `AmbiguousCellError`
    if the order is mixed or remains ambiguous. `is_future` marks dates such as maturities, for two-digit years.
    """
    iso_dates = try_cast(cells, pa.timestamp("us"))
    if iso_dates is not None:
        return ParsedColumn(iso_dates.to_numpy(zero_copy_only=False), np.zeros(len(cells), bool))
    encoded = cells.combine_chunks().dictionary_encode(null_encoding="encode")
    codes = encoded.indices.to_numpy()
    try:
        dates = _parse_distinct_dates(encoded.dictionary, order, resolve_order, utc_offset_hours, is_future)[
            codes
        ]
    except AmbiguousCellError as error:
        raise AmbiguousCellError(int((codes == error.row_index).argmax()), str(error)) from None
    return ParsedColumn(dates, np.isnat(dates) & flag_non_null(cells))


def convert_numbers_to_dates(numbers: FloatArray) -> DateArray:
    """Convert compact dates (20240131, 202401) and spreadsheet serials (45322) to dates, other numbers to NaT."""
    bounded = np.where(np.abs(numbers) < 1e8, numbers, 0)
    integers = bounded.astype(np.int64)
    is_integer = bounded == integers
    integers = np.where((integers >= 1900_00) & (integers < 2100_00), 100 * integers + 1, integers)
    compact_dates = _assemble_dates(integers // 10_000, integers // 100 % 100, integers % 100)
    serial_dates = SERIAL_EPOCH + np.round(bounded * 86_400).astype("timedelta64[s]")
    is_compact = is_integer & (integers >= 1900_00_00) & (integers < 2100_00_00)
    is_serial = (bounded >= MIN_SERIAL) & (bounded <= MAX_SERIAL)
    return np.where(is_serial, serial_dates, np.where(is_compact, compact_dates, NOT_A_DATE))


def _parse_distinct_dates(
    texts: pa.Array,
    order: str | None,
    resolve_order: OrderResolver | None,
    utc_offset_hours: int,
    is_future: bool,
) -> DateArray:
    texts = pc.replace_substring_regex(pc.ascii_lower(texts), "[\u00a0\u202f]", " ")
    matches = pc.extract_regex(texts, f"^{DATE_PATTERN}$")
    if matches.null_count > texts.null_count:
        _check_days_without_year(texts)
        texts = pa.array([text and standardize_spelling(text) for text in texts.to_pylist()], pa.string())
        matches = pc.extract_regex(texts, f"^{DATE_PATTERN}$")
    fields = dict(zip((field.name for field in matches.type), matches.flatten(), strict=True))
    dates_by_order = _build_dates_by_order(fields, order, is_future)
    dates = dates_by_order[order or _infer_order(dates_by_order, resolve_order)]
    return dates + _parse_time_of_day(fields, utc_offset_hours)


def _build_dates_by_order(
    fields: DateFields, explicit_order: str | None, is_future: bool
) -> dict[str, DateArray]:
    """Return the dates under each candidate order. A month name or leading 4-digit year fixes a cell's order."""
    is_alpha = {position: to_mask(pc.ascii_is_alpha(fields[position])) for position in POSITIONS}
    lengths = {
        position: pc.fill_null(pc.binary_length(fields[position]), 0).to_numpy() for position in POSITIONS
    }
    values = {position: _parse_field(fields[position], is_alpha[position]) for position in POSITIONS}
    dates = {}
    for order, (year, month, day) in POSITIONS_BY_ORDER.items():
        is_short = (lengths[year] == 2) & ~is_alpha[year]
        century = _infer_centuries(values[year], is_short, is_future)
        is_valid = np.isin(lengths[year], (2, 4)) & (lengths[day] <= 2) & ~is_alpha[year] & ~is_alpha[day]
        dates[order] = _assemble_dates((values[year] + century) * is_valid, values[month], values[day])
    is_year_first = (lengths["first"] == 4) & ~is_alpha["first"]
    has_fixed_order = [is_year_first, is_alpha["first"], is_alpha["middle"] & (explicit_order != "ymd")]
    is_ambiguous = ~np.logical_or.reduce(has_fixed_order) & (lengths["last"] > 0)
    _check_partial_conversion(values, is_year_first, is_ambiguous)
    orders = ["dmy", "mdy"]
    # 24-01-02, 24-01-03: the first field can be a 2-digit year if it has fewer distinct values than the last.
    first_count = len(set(values["first"][is_ambiguous]))
    last_count = len(set(values["last"][is_ambiguous & (lengths["last"] == 2)]))
    if explicit_order == "ymd" or first_count < last_count:
        orders.append("ymd")
    fixed_dates = [dates["ymd"], dates["mdy"], dates["dmy"]]
    return {order: np.select(has_fixed_order, fixed_dates, dates[order]) for order in orders}


def _check_days_without_year(texts: pa.Array) -> None:
    """`Mar-24` is a month, unless the number changes more often than the month, as in `Mar-30`, `Mar-31`, `Apr-01`."""
    is_month = to_mask(pc.match_substring_regex(texts, r"^\pL+-(?:[0-2]\d|3[01])$"))
    months = pc.utf8_slice_codeunits(texts.filter(is_month), 0, 3).to_numpy(zero_copy_only=False)
    if 0 < 2 * np.count_nonzero(months[1:] != months[:-1]) < len(months):
        raise AmbiguousCellError(
            int(is_month.argmax()),
            "may be a month or a day without its year. Add the year, or set --date-format",
        )


def _infer_centuries(years: IntArray, is_short: BoolArray, is_future: bool) -> IntArray:
    """Return 1900 or 2000 for each two-digit year, else 0, so that a series is continuous and has begun."""
    current_year = dt.date.today().year % 100
    last_year = current_year + (60 if is_future else 1)
    distinct_years = np.unique(years[is_short])
    if len(distinct_years) > 1 and not is_future:
        gaps = np.diff(distinct_years, append=distinct_years[0] + 100)
        gap_at_last_year = gaps[np.searchsorted(distinct_years, last_year, "right") - 1]
        if (
            2 * gap_at_last_year < gaps.max()
        ):  # the series crosses the current year: a forecast, or a century ago
            series_end = distinct_years[gaps.argmax()]
            is_forecast = series_end <= current_year + MAX_FORECAST_YEARS
            return (np.where(years <= series_end, 2000, 1900) - 100 * (not is_forecast)) * is_short
    return np.where(years <= last_year, 2000, 1900) * is_short


def _check_partial_conversion(
    values: Mapping[str, IntArray], is_year_first: BoolArray, is_ambiguous: BoolArray
) -> None:
    """Detect a spreadsheet with the other date order, which swaps 01/02 and leaves 01/13 as text."""
    is_swappable = is_year_first & (values["last"] != values["middle"])
    is_unconvertible = np.maximum(values["first"], values["middle"])[is_ambiguous] > 12
    if (
        is_ambiguous.any()
        and is_unconvertible.all()
        and is_swappable.any()
        and (values["last"][is_year_first] <= 12).all()
    ):
        raise AmbiguousCellError(
            int(is_swappable.argmax()),
            "may have had its day and month swapped by a spreadsheet, which left only the dates after "
            "the 12th as text. Use the original file, or write all dates in one format",
        )


def _infer_order(dates_by_order: Mapping[str, DateArray], resolve_order: OrderResolver | None) -> str:
    is_valid = {order: ~np.isnat(dates) for order, dates in dates_by_order.items()}
    best_order = max(is_valid, key=lambda order: is_valid[order].sum())
    best_dates, is_valid_in_best = dates_by_order[best_order], is_valid[best_order]
    alternatives = {}
    for order, dates in dates_by_order.items():
        is_only_in_order = is_valid[order] & ~is_valid_in_best
        is_only_in_best = is_valid_in_best & ~is_valid[order]
        if is_only_in_order.any() and is_only_in_best.sum() < TYPO_RATIO * is_only_in_order.sum():
            raise AmbiguousCellError(
                int(is_only_in_order.argmax()),
                f"is in {order} order, but other dates are in {best_order} order. "
                "Write all dates in one order, or specify the order with --date-order",
            )
        if not is_only_in_best.any() and (dates != best_dates)[is_valid_in_best].any():
            alternatives[order] = dates
    if not alternatives:
        return best_order
    candidates = {best_order: best_dates, **alternatives}
    if resolve_order and (resolved_order := resolve_order(candidates)):
        return resolved_order
    is_different = (next(iter(alternatives.values())) != best_dates) & is_valid_in_best
    row_index = int(is_different.argmax())
    interpretations = " or ".join(str(dates[row_index])[:10] for dates in candidates.values())
    choices = " or ".join(f"--date-order {order}" for order in candidates)
    raise AmbiguousCellError(row_index, f"may be {interpretations}. Specify {choices}")


def _parse_field(field: pa.Array, is_month_name: BoolArray | None = None) -> IntArray:
    """Return digits as integers, month names as 1 to 12 and other text as 0."""
    digits = mask_cells(field, pc.invert(pc.ascii_is_decimal(field)))
    numbers = pc.fill_null(digits.cast(pa.int64()), 0).to_numpy()
    if is_month_name is None or not is_month_name.any():
        return numbers
    month_indices = pc.index_in(pc.utf8_slice_codeunits(field, 0, 3), pa.array(MONTH_ABBREVIATIONS))
    return np.where(is_month_name, pc.fill_null(month_indices, -1).to_numpy() + 1, numbers)


def _assemble_dates(year: IntArray, month: IntArray, day: IntArray) -> DateArray:
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    is_valid = (year >= 1000) & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return np.where(is_valid, days.astype("datetime64[us]"), NOT_A_DATE)


def _parse_time_of_day(fields: DateFields, utc_offset_hours: int) -> NDArray[np.timedelta64]:
    def is_equal(field_name: str, text: str) -> BoolArray:
        return to_mask(pc.equal(fields[field_name], text))

    hour = _parse_field(fields["hour"])
    hour = np.where(is_equal("meridiem", ""), hour, hour % 12 + 12 * is_equal("meridiem", "pm"))
    second = mask_cells(fields["second"], is_equal("second", "")).cast(pa.float64())
    seconds = 3600 * hour + 60 * _parse_field(fields["minute"]) + pc.fill_null(second, 0).to_numpy()
    if seconds.any():
        offset = 3600 * _parse_field(fields["zone_hour"]) + 60 * _parse_field(fields["zone_minute"])
        shift = 3600 * utc_offset_hours - np.where(is_equal("sign", "-"), -offset, offset)
        seconds = seconds + shift * ~is_equal("zone", "")
    return np.where(hour < 24, np.round(seconds * 1e6).astype("timedelta64[us]"), np.timedelta64("NaT", "us"))
