"""Parser for the responses of Yahoo's chart endpoint."""

import datetime as dt

import msgspec
import pandas as pd
from msgspec import Struct

from eigenhouse.errors import InputError
from eigenhouse.warehouse.staging import RejectedRow

# Exchange-local time of day. The JSE closes at 17:00, and Yahoo updates the day's bar until 17:30.
BAR_FINAL_TIME = pd.Timedelta(hours=17, minutes=30)


class _Meta(Struct, rename="camel"):
    exchange_timezone_name: str


class _Quote(Struct):
    close: list[float | None] = []


class _Indicators(Struct):
    quote: tuple[_Quote]


class _Result(Struct):
    meta: _Meta
    indicators: _Indicators
    timestamp: list[int] = []


class _Chart(Struct):
    result: tuple[_Result]


class _ChartResponse(Struct):
    chart: _Chart


def parse_chart(
    content: bytes, symbol: str, fetched_at: dt.datetime
) -> tuple[pd.DataFrame, list[RejectedRow]]:
    """Return the closes (date, ticker, price) in date order, and a rejected row per non-positive price.

    Null bars and bars that were not final at `fetched_at` (naive UTC) are dropped. Adjusted closes are
    ignored because every dividend restates them. Raise `InputError` if `content` is not a chart.
    """
    try:
        (result,) = msgspec.json.decode(content, type=_ChartResponse).chart.result
        timezone = result.meta.exchange_timezone_name
        timestamps = pd.to_datetime(result.timestamp, unit="s", utc=True)
        dates = timestamps.tz_convert(timezone).tz_localize(None).normalize()
        closes = pd.array(result.indicators.quote[0].close, dtype="float64")
        bars = pd.DataFrame({"date": dates, "ticker": symbol, "price": closes})
    except (msgspec.MsgspecError, ValueError, KeyError, OverflowError, RecursionError) as error:
        raise InputError(f"Yahoo's response is not a valid chart: {error}.") from None
    local_time = pd.Timestamp(fetched_at, tz="UTC").tz_convert(timezone).tz_localize(None)
    is_final = bars["date"] + BAR_FINAL_TIME <= local_time
    bars = bars.where(is_final).dropna().drop_duplicates("date", keep="last")
    is_invalid = bars["price"] <= 0
    rejected = [
        RejectedRow(f"{symbol} on {date:%Y-%m-%d}", str(price), "A price must be above zero.")
        for date, price in zip(bars["date"][is_invalid], bars["price"][is_invalid], strict=True)
    ]
    return bars.mask(is_invalid).dropna().sort_values("date", ignore_index=True), rejected
