"""Parser for price files: SA_Indexes.rda, long or wide tables, and tables of bars."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from eigenhouse.arrays import DateArray
from eigenhouse.configs.loader import DEFAULTS_PATH, read_toml
from eigenhouse.configs.reading import ImportOptions
from eigenhouse.errors import InputError, SettingsError
from eigenhouse.tasks.readers.content import Content
from eigenhouse.tasks.readers.names import get_dataset_name, get_file_stem, make_name_key, normalize_name
from eigenhouse.tasks.readers.raw_table import RawTable
from eigenhouse.tasks.readers.reader import read_raw_table
from eigenhouse.tasks.sources.digests import compute_sha256
from eigenhouse.tasks.sources.jse.bars import describe_returns
from eigenhouse.tasks.sources.jse.closes import build_missing_column_error, find_bare_close, select_closes
from eigenhouse.tasks.sources.jse.constants import PINNED_DATASET
from eigenhouse.tasks.sources.jse.fields import parse_bare_field
from eigenhouse.tasks.sources.jse.repair import JSE_UNITS, repair_units
from eigenhouse.tasks.sources.validation import extract_dated_values, require_rows
from eigenhouse.warehouse.staging import Batch, DatasetKind

# Recognized headers, in order of preference.
DATE_HEADERS = ("date", "dates", "datetime", "timestamp", "day", "trade date", "observation_date", "datum")
TICKER_HEADERS = ("ticker", "tickers", "symbol", "code", "security", "instrument", "series", "index", "name")
LONG_TABLE_PRICE_HEADERS = ("value", "level")
BLOOMBERG_TICKER_PATTERN = re.compile(r"\S+( \w\w)? (Index|Equity|Curncy|Comdty)")
YAHOO_CLOSE_PATTERN = re.compile(r"(?i)(.+\.)?(adj\W?)?close\**")
# The latest rows, from which bars and volumes are recognised.
SAMPLE_ROW_COUNT = 250
PRICE_RULES = {"a price that is not above zero": lambda price: price <= 0}


class Market(NamedTuple):
    """The UTC offset at which a timestamp becomes a date, and the two units between which prices can switch."""

    utc_offset_hours: int
    units: str


JSE_MARKET = Market(2, JSE_UNITS)
ANY_MARKET = Market(0, "a currency and its hundredth")


class PriceColumn(NamedTuple):
    """A column of prices, with one ticker for the whole column or one per row."""

    name: str
    ticker: str | pd.Series


def parse_price_file(path: Path, options: ImportOptions) -> Batch:
    """Parse a price file. A file with the default `jse.sha256` goes to the pinned dataset, whatever its name.

    Raise `InputError` if the file has no dates or prices or targets the pinned dataset with another hash,
    and `SettingsError` if `options.ticker` is set for a file with several series.
    """
    if path.is_file() and compute_sha256(path) == read_toml(DEFAULTS_PATH)["jse"]["sha256"]:
        if options.ticker:
            raise _build_ticker_option_error(path.name)
        return _parse_pinned_file(path, path.name)
    dataset = get_dataset_name(path, options)
    if dataset == PINNED_DATASET:
        raise InputError(
            f"{path.name} is not the pinned SA_Indexes.rda, so it cannot be imported into the dataset "
            f"{PINNED_DATASET}. Choose another with --dataset."
        )
    return parse_prices(path, path.name, dataset, options, get_file_stem(path), JSE_MARKET)


def parse_pinned_content(content: bytes) -> Batch:
    """Parse the bytes of SA_Indexes.rda. The caller verifies their hash."""
    return _parse_pinned_file(content, "SA_Indexes.rda")


def parse_prices(
    content: Content,
    location: str,
    dataset: str,
    options: ImportOptions,
    file_stem: str = "",
    market: Market = ANY_MARKET,
) -> Batch:
    """Parse closing prices into an imported batch. `file_stem` names a single series that has no ticker.

    Raise `InputError` if `content` has no dates or closes or has returns, and `SettingsError` if
    `options.ticker` is set for several series.
    """
    table = read_raw_table(content, location, options)
    date_column = _find_date_column(table)
    parsed_dates = table.get_column(date_column).parse_dates(utc_offset_hours=market.utc_offset_hours)
    # Investing.com names an export `<ticker> Historical Data`.
    default_ticker = _find_header_ticker(table) or re.sub(r"(?i)[ _-]*historical[ _-]data.*", "", file_stem)
    price_columns, notes = _find_price_columns(table, date_column, parsed_dates.values, default_ticker)
    if options.ticker:
        price_columns = _override_ticker(price_columns, options.ticker, location)
    dates, tickers, values, rejected = extract_dated_values(
        table, date_column, parsed_dates, price_columns, {}, PRICE_RULES
    )
    _reject_returns(table, price_columns)
    prices = pd.DataFrame({"date": dates, "ticker": tickers, "price": values}, copy=False)
    require_rows(prices, rejected, location, "prices")
    # A Close column indicates data from Yahoo, which switches units.
    titles = [price_columns[0].name, *(cell for row in table.header_rows for cell in row)]
    if any(map(YAHOO_CLOSE_PATTERN.fullmatch, titles)):
        prices = repair_units(prices, market.units)
        if repair_count := prices["repair"].count():
            notes.append(
                f"{location}: repaired {repair_count:,} prices that had switched between {market.units}"
            )
    return Batch(dataset, DatasetKind.IMPORTED, {"index_prices": prices}, rejected, notes)


def _parse_pinned_file(content: Content, location: str) -> Batch:
    batch = parse_prices(content, location, PINNED_DATASET, ImportOptions(), market=JSE_MARKET)
    return replace(batch, kind=DatasetKind.PINNED)


def _find_date_column(table: RawTable) -> str:
    """Return the column with a date header, or else the first column that has dates and no numbers."""
    if (name := table.find_column(*DATE_HEADERS)) is not None:
        return name
    for column in map(table.get_column, table.column_names if len(table) else ()):
        # Any five-digit price also parses as a spreadsheet serial date.
        if np.isnan(column.parse_numbers().values).all() and not np.isnat(column.parse_dates().values).all():
            return column.name
    raise build_missing_column_error(table.location, "Date", table.column_names)


def _find_header_ticker(table: RawTable) -> str | None:
    """Return the ticker that yfinance or Bloomberg writes above the fields of a single series."""
    for label, *cells in table.header_rows:
        is_ticker_row = make_name_key(label) in ("ticker", "tickers", "symbol", "symbols", "security")
        names = cells if is_ticker_row else filter(BLOOMBERG_TICKER_PATTERN.fullmatch, [label, *cells])
        if len(tickers := set(filter(None, names))) == 1:
            return _normalize_tickers(pd.Series(list(tickers), dtype="str"))[0]
    return None


def _find_price_columns(
    table: RawTable, date_column: str, dates: DateArray, default_ticker: str
) -> tuple[list[PriceColumn], list[str]]:
    """Return the price columns of a long, single-series or wide table, and notes on the skipped columns."""
    titles = {
        name: normalize_name(title)
        for name, title in zip(table.column_names, table.header, strict=True)
        if name != date_column and name not in table.row_name_columns
    }
    ticker_candidates = (name for key in TICKER_HEADERS if (name := table.find_column(key)) in titles)
    ticker_column = next(
        (name for name in ticker_candidates if name and _is_ticker_column(table, name)), None
    )
    close_column = find_bare_close(titles, table.location)
    if ticker_column:
        return [_find_long_price_column(table, list(titles), ticker_column, close_column)], []
    if close_column:
        return [PriceColumn(close_column, default_ticker)], []

    numeric_titles = {
        name: title for name, title in titles.items() if table.get_column(name).is_mostly_numeric()
    }
    if not numeric_titles:
        raise InputError(
            f"{table.location} contains no prices. Its columns are {', '.join(table.column_names)[:120]}."
        )
    sample_rows = np.argsort(dates, kind="stable")[-SAMPLE_ROW_COUNT:]
    samples = {name: table.get_column(name).parse_numbers().values[sample_rows] for name in numeric_titles}
    closes = select_closes(numeric_titles, samples, table.location)
    notes = [
        f"{table.location}: skipped the column {name!r}, which contains no prices"
        for name in titles
        if name not in numeric_titles
    ]
    if skipped_names := [name for name in numeric_titles if name not in closes]:
        notes.append(
            f"{table.location}: skipped {', '.join(skipped_names)[:200]}, which are not closing prices"
        )
    tickers = _normalize_tickers(
        pd.Series([ticker or default_ticker for ticker in closes.values()], dtype="str")
    )
    return [PriceColumn(name, ticker) for name, ticker in zip(closes, tickers, strict=True)], notes


def _find_long_price_column(
    table: RawTable, candidates: list[str], ticker_column: str, close_column: str | None
) -> PriceColumn:
    price_column = close_column or table.find_column(*LONG_TABLE_PRICE_HEADERS)
    if not price_column:
        numeric_columns = [name for name in candidates if table.get_column(name).is_mostly_numeric()]
        if len(numeric_columns) != 1 or parse_bare_field(numeric_columns[0]):
            raise build_missing_column_error(table.location, "Price or Close", table.column_names)
        price_column = numeric_columns[0]
    tickers = _parse_tickers(table, ticker_column)
    names = tickers.dropna().unique().tolist()
    if len(names) > 2 and all(map(parse_bare_field, names)):
        raise InputError(
            f"{table.location}: the column {ticker_column!r} names the fields of a bar ({', '.join(names)}), "
            "not tickers. Keep only the rows of closes."
        )
    return PriceColumn(price_column, tickers)


def _reject_returns(table: RawTable, price_columns: list[PriceColumn]) -> None:
    """Raise `InputError` if a series has returns, whose positive values would pass as prices."""
    for name, ticker in price_columns:
        values = table.get_column(name).parse_numbers().values
        groups = [] if isinstance(ticker, str) else ticker.groupby(ticker).indices.values()
        for series_values in (values, *(values[rows] for rows in groups)):
            if evidence := describe_returns(series_values):
                raise InputError(
                    f"{table.location}, column {name!r}: {evidence}, so these are returns, not prices. "
                    "Import prices, or pass the returns to `eigenhouse analyse`."
                )


def _is_ticker_column(table: RawTable, name: str) -> bool:
    """A numeric column named Index or Series contains index levels or row numbers instead of tickers."""
    return make_name_key(name) not in ("index", "series") or not table.get_column(name).is_mostly_numeric()


def _parse_tickers(table: RawTable, ticker_column: str) -> pd.Series:
    return _normalize_tickers(table.get_column(ticker_column).parse_text(missing_values=("",)))


def _normalize_tickers(names: pd.Series) -> pd.Series:
    """Use each ticker's most frequent letter case, and strip Bloomberg's sector suffix (`TOP40TR Index`)."""
    ticker_by_key: dict[str, str] = {}
    ticker_by_name = {}
    for name in map(str, names.value_counts().index):
        ticker = re.sub(r"(?i)^(\S+) index$", r"\1", unicodedata.normalize("NFKC", name))
        ticker_by_name[name] = ticker_by_key.setdefault(ticker.casefold(), ticker)
    codes, distinct_names = pd.factorize(names)
    distinct_tickers = pd.array([ticker_by_name[name] for name in distinct_names], dtype="str")
    return pd.Series(distinct_tickers.take(codes, allow_fill=True))


def _override_ticker(price_columns: list[PriceColumn], ticker: str, location: str) -> list[PriceColumn]:
    column = price_columns[0]
    if len(price_columns) > 1 or (not isinstance(column.ticker, str) and column.ticker.nunique() > 1):
        raise _build_ticker_option_error(location)
    return [PriceColumn(column.name, ticker)]


def _build_ticker_option_error(location: str) -> SettingsError:
    return SettingsError(f"{location} contains several series with their own tickers. Omit --ticker.")
