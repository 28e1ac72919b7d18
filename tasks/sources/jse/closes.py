"""Selection of the closing prices among the numeric columns of a price file."""

import re
from collections import defaultdict
from collections.abc import Mapping

from eigenhouse.arrays import FloatArray
from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.names import make_name_key
from eigenhouse.tasks.sources.jse.bars import CONCLUSIVE_ROW_COUNT, find_bars, find_volumes
from eigenhouse.tasks.sources.jse.fields import CLOSE_FIELDS, Field, parse_bare_field, parse_ticker_field

# The most numeric columns that a table of one series is taken to have.
MAX_BAR_COLUMN_COUNT = 10
# `LOW` and `OPEN` are tickers as well as fields.
TICKER_PATTERN = re.compile(r"[A-Z0-9^.=_-]{1,10}")
LETTER_FIELDS = frozenset("ohlc")


def find_bare_close(titles: Mapping[str, str], location: str) -> str | None:
    """Return the column of the only close among `titles`, by column name, if it has no ticker in its title.

    Raise `InputError` if several columns have that same title.
    """
    fields = {name: parse_bare_field(title) for name, title in titles.items()}
    for close_field in CLOSE_FIELDS:
        names = [name for name, field in fields.items() if field is close_field]
        if len({titles[name] for name in names}) < len(names):
            raise InputError(
                f"{location} has several columns titled {titles[names[0]]!r}. Title each with its ticker."
            )
        if len(names) > 1 and all("(" in titles[name] for name in names):  # `Close (ABC)`, `Close (XYZ)`
            return None
        if names:
            return names[0]
    names_by_key = {make_name_key(title): name for name, title in titles.items()}
    return names_by_key["c"] if names_by_key.keys() >= LETTER_FIELDS and len(titles) < 8 else None


def select_closes(
    titles: Mapping[str, str], samples: Mapping[str, FloatArray], location: str
) -> dict[str, str]:
    """Map each column of closes to its ticker, which is empty for the close of an unnamed bar.

    Args:
        titles: The title of each numeric column. `find_bare_close` has found none among them.
        samples: Values of the same columns, in date order.

    Raises:
        InputError: The columns form a bar whose close is absent or cannot be identified.
    """
    tickers = _select_by_title(titles, location)
    names = list(tickers)
    volume_indices = find_volumes([samples[name] for name in names])
    names = [name for index, name in enumerate(names) if index not in volume_indices]
    bare_fields = {name: field for name in names if (field := parse_bare_field(tickers[name]))}
    has_tickers = all(TICKER_PATTERN.fullmatch(tickers[name]) for name in names)
    bars = find_bars([samples[name] for name in names])
    resolved_bars = [bar for bar in bars if bar.close_index is not None]
    if len({bar.high_index for bar in resolved_bars}) == 1 and len(names) <= MAX_BAR_COLUMN_COUNT:
        return {names[resolved_bars[0].close_index or 0]: ""}
    for bar in resolved_bars or bars:
        # The share classes of one fund are also ordered and close together, so tickers need more evidence.
        if resolved_bars or volume_indices or (not has_tickers and _is_conclusive(bar.row_count, len(names))):
            column_list = ", ".join(titles[names[index]] for index in bar.indices)
            raise InputError(
                f"{location}: the columns {column_list} appear to be the open, high, low and close of one "
                "series. Title the close `Close`, or each field `TICKER Close`, `TICKER Open` and so on. If they "
                "are separate series, use the columns date, ticker and price."
            )
    if has_tickers and len(bare_fields) < len(names):
        return {name: tickers[name] for name in names}
    names = [name for name in names if bare_fields.get(name) not in (Field.VOLUME, Field.OTHER)]
    if len(bare_fields) > 1 or all(name in bare_fields for name in names):
        raise build_missing_column_error(location, "Price or Close", list(titles))
    return {name: tickers[name] for name in names}


def build_missing_column_error(location: str, header: str, column_names: list[str]) -> InputError:
    """Return the error for a table that has no column `header`."""
    return InputError(f"{location} has no {header} column. Its columns are {', '.join(column_names)[:120]}.")


def _is_conclusive(row_count: int, column_count: int) -> bool:
    """Among many columns, some resemble a bar by chance over a few rows."""
    return row_count >= CONCLUSIVE_ROW_COUNT or column_count <= MAX_BAR_COLUMN_COUNT


def _select_by_title(titles: Mapping[str, str], location: str) -> dict[str, str]:
    """Reduce the fields of each ticker to its close. One field alone, as in `T. Rowe Price`, is a name."""
    names_by_ticker: dict[str, dict[Field, str]] = defaultdict(dict)
    for name, title in titles.items():
        if field_title := parse_ticker_field(title):
            names_by_ticker[field_title.ticker].setdefault(field_title.field, name)
    for name, title in titles.items():
        if Field.VOLUME in names_by_ticker.get(title, ()):  # `ABC` beside `ABC Volume`
            names_by_ticker[title].setdefault(Field.PRICE, name)
    tickers = dict(titles)
    for ticker, names in names_by_ticker.items():
        close_name = next((names[field] for field in CLOSE_FIELDS if field in names), None)
        if close_name and len(names) > 1:
            for name in names.values():
                if name != close_name:
                    tickers.pop(name, None)
            tickers[close_name] = ticker
        elif len(names) > 1 and names.keys() != {Field.HIGH, Field.LOW}:  # `Beta High` is a portfolio
            raise build_missing_column_error(location, f"{ticker} Close", list(titles))
    return tickers
