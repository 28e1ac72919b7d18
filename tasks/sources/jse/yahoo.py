"""Incremental fetch and replay of the `yahoo` dataset, with one batch per symbol."""

import datetime as dt
import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from eigenhouse.configs.settings import Settings
from eigenhouse.errors import InputError, SourceError
from eigenhouse.tasks.sources import clock
from eigenhouse.tasks.sources.calendars import JSE_CALENDAR, ONE_DAY
from eigenhouse.tasks.sources.http.cache import CachedResponse
from eigenhouse.tasks.sources.http.errors import RateLimitError
from eigenhouse.tasks.sources.jse.chart import parse_chart
from eigenhouse.tasks.sources.jse.constants import YAHOO_DATASET
from eigenhouse.tasks.sources.jse.repair import repair_units
from eigenhouse.warehouse.staging import Batch, DatasetKind

if TYPE_CHECKING:
    from eigenhouse.tasks.sources.jse.yahoo_client import YahooSession

logger = logging.getLogger(__name__)

HISTORY_START_DATE = dt.date(1990, 1, 1)
# A symbol whose last price trails the most recent symbol's by more than this is reported as a failure.
MAX_SYMBOL_LAG = pd.Timedelta(days=14)
# A larger median relative change in the overlapping prices means that Yahoo restated the history.
RESTATEMENT_THRESHOLD = 0.02


def fetch_yahoo_prices(settings: Settings, stored: pd.DataFrame, since: dt.date | None) -> Iterator[Batch]:
    """Yield a batch per symbol, from `yahoo.overlap_days` before its last stored date or from an earlier `since`.

    `stored` has the columns date, ticker and price. Symbols fail independently, except that a rate limit
    skips the remaining ones. Raise one `SourceError` at the end that names every failed symbol.
    """
    failures: dict[str, str] = {}
    last_dates: dict[str, pd.Timestamp] = {}
    with _create_session(settings) as session:
        for symbol in dict.fromkeys(symbol.strip().upper() for symbol in settings.yahoo.symbols):
            logger.info("JSE: fetching %s from Yahoo", symbol)
            stored_prices = stored[stored["ticker"] == symbol].set_index("date")["price"].sort_index()
            start_date = HISTORY_START_DATE
            if len(stored_prices):
                start_date = stored_prices.index[-1].date() - settings.yahoo.overlap_days * ONE_DAY
            try:
                batch = _fetch_symbol(session, symbol, stored_prices, min(start_date, since or start_date))
            except (SourceError, InputError) as error:
                failures[symbol] = str(error)
                if isinstance(error, RateLimitError):
                    break
            else:
                last_dates[symbol] = batch.tables["index_prices"]["date"].max()
                yield batch
    for symbol, last_date in last_dates.items():
        if max(last_dates.values()) - last_date > MAX_SYMBOL_LAG:
            failures[symbol] = (
                f"Its prices end on {last_date:%Y-%m-%d}. If it is delisted, remove it from yahoo.symbols."
            )
    if failures:
        raise SourceError(
            " ".join(f"Could not load {symbol} from Yahoo. {reason}" for symbol, reason in failures.items())
        )


def replay_yahoo_prices(responses: Iterable[CachedResponse]) -> Iterator[Batch]:
    """Yield a batch per cached chart. An invalid response yields an empty batch with a note."""
    for response in responses:
        symbol = response.context["symbol"]
        try:
            yield _build_batch(response.content, response.fetched_at, symbol, response.context["anchor"])
        except InputError as error:
            note = f"Skipped a cached response for {symbol}. {error}"
            yield Batch(YAHOO_DATASET, DatasetKind.LIVE, notes=[note])


def _fetch_symbol(session: YahooSession, symbol: str, stored_prices: pd.Series, start_date: dt.date) -> Batch:
    """Fetch from `start_date`, or the full history if `stored_prices` (sorted by date) were restated."""
    anchor_price = None
    if len(stored_prices):
        earlier_prices = stored_prices[stored_prices.index < pd.Timestamp(start_date)]
        anchor_price = float(earlier_prices.iloc[-1] if len(earlier_prices) else stored_prices.iloc[0])
    session.context = {"symbol": symbol, "anchor": anchor_price}
    batch = _build_batch(session.fetch_chart(symbol, start_date), clock.get_utc_now(), symbol, anchor_price)
    ratios = (batch.tables["index_prices"].set_index("date")["price"] / stored_prices).dropna()
    if start_date > HISTORY_START_DATE and len(ratios) and abs(ratios.median() - 1) > RESTATEMENT_THRESHOLD:
        note = f"Yahoo restated {symbol}, as it does after a split, so its full history was refetched."
        full_history = _fetch_symbol(session, symbol, stored_prices, HISTORY_START_DATE)
        return replace(full_history, notes=[note, *full_history.notes])
    return batch


def _build_batch(content: bytes, fetched_at: dt.datetime, symbol: str, anchor_price: float | None) -> Batch:
    """Parse a chart and convert it to the unit of `anchor_price`, the stored price that precedes it."""
    bars, rejected = parse_chart(content, symbol, fetched_at)
    if bars.empty:
        raise InputError("Yahoo's response contains no closing price.")
    anchor_bar = bars.head(1).assign(
        date=bars["date"].min() - ONE_DAY, price=anchor_price or bars["price"].iloc[0]
    )
    prices = repair_units(pd.concat([anchor_bar, bars], ignore_index=True)).tail(-1)
    repair_count = prices["repair"].count()
    notes = [f"Repaired the unit of {repair_count:,} of {symbol}'s prices."] if repair_count else []
    stale_after = JSE_CALENDAR.compute_stale_after(bars["date"].max().date())
    return Batch(YAHOO_DATASET, DatasetKind.LIVE, {"index_prices": prices}, rejected, notes, stale_after)


def _create_session(settings: Settings) -> YahooSession:
    try:
        from eigenhouse.tasks.sources.jse.yahoo_client import YahooSession
    except ImportError as error:
        raise SourceError(
            f"yahoo.enabled requires the `yahoo` extra ({error}): pip install 'eigenhouse[yahoo]'"
        ) from None
    return YahooSession(settings)
