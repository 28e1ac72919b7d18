"""Mock servers for the pinned price file and for Yahoo's chart API."""

import hashlib
import tempfile
from functools import cache
from pathlib import Path

import pandas as pd

from eigenhouse.tasks.demo.files import melt_prices
from eigenhouse.tasks.demo.generators import generate_index_prices
from tests.servers.loopback import LoopbackServer, Response, make_json_response

TIMEZONE = "Africa/Johannesburg"
CRUMB = "synthetic-crumb"
# Matches price-history requests in `inject_fault` and `get_targets`.
HISTORY_PATTERN = "/chart/.*period1"


@cache
def make_synthetic_rda(start="2012-01-01", end="2014-12-31"):
    """Return the bytes of an .rda file with the layout of SA_Indexes.rda."""
    import rdata

    rows = melt_prices(generate_index_prices(start, end))
    rows["date"] = (rows["date"] - pd.Timestamp("1970-01-01")).dt.days.astype(float)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "SA_Indexes.rda")
        rdata.write_rda(path, {"SA_Indexes": rows.astype({"Tickers": object, "ShareName": object})})
        return path.read_bytes()


class PinnedFileServer(LoopbackServer):
    """Serves `content`, by default a synthetic .rda file, and sets `jse.sha256` to its hash."""

    settings_section = "JSE"

    def __init__(self, content=None, latency=0.0):
        super().__init__(latency)
        self.content = make_synthetic_rda() if content is None else content

    @property
    def environment(self):
        return super().environment | {"EIGENHOUSE_JSE_SHA256": hashlib.sha256(self.content).hexdigest()}

    def handle_request(self, request):
        return (
            Response(self.content) if request.path.endswith("/data/SA_Indexes.rda") else Response(status=404)
        )


def make_synthetic_etfs(start="2023-01-01", end="2024-12-31"):
    """Return prices with a row per trading day and a column for each of four symbols."""
    prices = generate_index_prices(start, end)[["JALSHTR", "FINI15TR", "INDI25TR", "RESI20TR"]]
    return prices.set_axis(["SYN40.JO", "SYNFIN.JO", "SYNIND.JO", "SYNRES.JO"], axis="columns")


class YahooServer(LoopbackServer):
    """Serves `prices` (a row per day, a column per symbol, NaN for a null bar) up to `end_date`.

    `captures` maps a symbol to a response body that is served verbatim.
    """

    settings_section = "YAHOO"

    def __init__(self, prices=None, *, end_date=None, latency=0.0):
        super().__init__(latency)
        self.prices = make_synthetic_etfs() if prices is None else prices.copy()
        self.end_date = end_date
        self.captures = {}

    @property
    def environment(self):
        symbols = ",".join(self.prices.columns)
        return super().environment | {"EIGENHOUSE_YAHOO_ENABLED": "true", "EIGENHOUSE_YAHOO_SYMBOLS": symbols}

    def handle_request(self, request):
        if request.path == "/v1/test/getcrumb":
            return Response(CRUMB.encode())
        if not request.path.startswith("/v8/finance/chart/"):
            return Response(status=404, headers={"Set-Cookie": "A3=synthetic; Path=/"})
        symbol = request.path.rpartition("/")[2]
        if symbol in self.captures:
            return Response(self.captures[symbol])
        if symbol not in self.prices:
            error = {"code": "Not Found", "description": "No data found, symbol may be delisted"}
            return make_json_response({"chart": {"result": None, "error": error}}, 404)
        closes = self.prices[symbol].sort_index().loc[: self.end_date]
        timestamps = (closes.index + pd.Timedelta(hours=9)).tz_localize(TIMEZONE).as_unit("s").asi8
        is_requested = timestamps >= int(request.query.get("period1", timestamps.max(initial=0)))
        values = [None if pd.isna(close) else close for close in closes[is_requested]]
        return make_json_response(
            {
                "chart": {
                    "result": [_build_chart(symbol, timestamps[is_requested].tolist(), values)],
                    "error": None,
                }
            }
        )


def _build_chart(symbol, timestamps, closes):
    meta = {
        "currency": "ZAc",
        "symbol": symbol,
        "exchangeName": "JNB",
        "instrumentType": "ETF",
        "gmtoffset": 7200,
        "timezone": "SAST",
        "exchangeTimezoneName": TIMEZONE,
        "priceHint": 2,
        "dataGranularity": "1d",
        "validRanges": ["1d", "5d", "1mo", "1y", "max"],
    }
    if not timestamps:
        return {"meta": meta, "indicators": {"quote": [{}], "adjclose": [{}]}}
    quote = dict.fromkeys(("open", "high", "low", "close"), closes) | {"volume": [1000] * len(closes)}
    adjusted_closes = [close and close * 0.97 for close in closes]
    return {
        "meta": meta,
        "timestamp": timestamps,
        "indicators": {"quote": [quote], "adjclose": [{"adjclose": adjusted_closes}]},
    }
