"""Loopback fakes of the publishers of the curves tips, ecb, jgb and canada, and of a user's file host."""

import hashlib

import numpy as np
import pandas as pd

from eigenhouse.configs.curve_analyses import DEFAULT_TENORS
from eigenhouse.tasks.sources.registry import SOURCE_CLASSES
from tests.servers.loopback import LoopbackServer, Response
from tests.servers.treasury import RATES_PATH

FEED_TEMPLATE = """<?xml version="1.0" encoding="utf-8" standalone="yes" ?>
<feed xmlns:d="urn:d" xmlns:m="urn:m" xmlns="http://www.w3.org/2005/Atom">
<title type="text">DailyTreasuryRealYieldCurveRateData</title>{}</feed>"""
ECB_PATH_PREFIX = "/service/data/YC/B.U2.EUR.4F.G_N_A.SV_C_YM."
ECB_HEADER = (
    "KEY,FREQ,REF_AREA,CURRENCY,PROVIDER_FM,INSTRUMENT_FM,PROVIDER_FM_ID,DATA_TYPE_FM,"
    "TIME_PERIOD,OBS_VALUE\r\n"
)
JGB_PATH = "/english/policy/jgbs/reference/interest_rate"
JGB_FOOTER = ',,,\r\n"  ※If you cannot download the latest csv data, clear the cache.",,,\r\n'.encode("cp932")
VALET_PREAMBLE = (
    '\ufeff"TERMS AND CONDITIONS"\r\n"terms"\r\n\r\n"SERIES"\r\n"id","label"\r\n\r\n"OBSERVATIONS"\r\n'
)


def generate_curve(days, tenors, seed=0):
    """Return synthetic yields in percent, some negative, with a row per day and a column per tenor."""
    generator, grid = np.random.default_rng(seed), np.linspace(-1, 1, len(tenors))
    factors = generator.normal(size=(len(days), 3)).cumsum(axis=0) * [0.04, 0.02, 0.01]
    values = (
        1
        + 1.5 * grid
        + factors @ [grid**0, grid, grid**2]
        + generator.normal(0, 0.004, (len(days), len(grid)))
    )
    return pd.DataFrame(values.round(3), pd.DatetimeIndex(days, name="Date").as_unit("us"), list(tenors))


def generate_published_curve(name, start, end):
    days = [
        day for day in pd.bdate_range(start, end) if SOURCE_CLASSES[name].calendar.is_trading_day(day.date())
    ]
    return generate_curve(days, DEFAULT_TENORS[name])


class CurveServer(LoopbackServer):
    """Serves `history` (a row per day, a column per tenor) up to `end_date`.

    `captures` maps the end of a request's target to a body that is served verbatim.
    """

    def __init__(self, history=None, captures=None):
        super().__init__()
        self.history, self.captures, self.end_date = history, captures or {}, None

    def get_published_history(self):
        return self.history.loc[: self.end_date]

    def handle_request(self, request):
        for suffix, content in self.captures.items():
            if request.target.endswith(suffix):
                return Response(content)
        content = self.render_reply(request)
        return Response(status=404) if content is None else Response(content)


class TipsServer(CurveServer):
    settings_section = "TIPS"

    def render_reply(self, request):
        query = request.query
        if request.path != f"{RATES_PATH}/pages/xml" or query["data"] != "daily_treasury_real_yield_curve":
            return None
        rows = self.get_published_history()
        entries = (
            f"<entry><content><m:properties><d:NEW_DATE>{date.isoformat()}</d:NEW_DATE>"
            + "".join(f"<d:TC_{t[:-3]}YEAR>{value}</d:TC_{t[:-3]}YEAR>" for t, value in row.dropna().items())
            + "</m:properties></content></entry>"
            for date, row in rows[rows.index.year == int(query["field_tdr_date_value"])].iterrows()
        )
        return FEED_TEMPLATE.format("".join(entries)).encode()


class EcbServer(CurveServer):
    settings_section = "ECB"

    def render_reply(self, request):
        codes = request.path.removeprefix(ECB_PATH_PREFIX).split("+")
        if not request.path.startswith(ECB_PATH_PREFIX) or len(codes) > 25:
            return None
        rows = self.get_published_history().loc[request.query["startPeriod"] : request.query["endPeriod"]]
        rows = rows.rename(columns=lambda tenor: "SR_" + tenor[:-1].replace(" ", ""))
        dates = rows.index.strftime("%Y-%m-%d").tolist()
        lines = [
            f"YC.B.U2.EUR.4F.G_N_A.SV_C_YM.{code},B,U2,EUR,4F,G_N_A,SV_C_YM,{code},{date},{value}\r\n"
            for code in sorted(rows.columns.intersection(codes))
            for date, value in zip(dates, rows[code].tolist(), strict=True)
            if not np.isnan(value)
        ]
        return (ECB_HEADER + "".join(lines)).encode() if lines else b""


class JgbServer(CurveServer):
    """`history_end_date` ends the history file before the previous month does, as in a month's first days."""

    settings_section = "JGB"
    history_end_date = None

    def render_reply(self, request):
        rows = self.get_published_history()
        is_current_month = rows.index >= rows.index[-1].replace(day=1)
        if request.path == f"{JGB_PATH}/jgbcme.csv":
            return self._render_table(rows[is_current_month]) + JGB_FOOTER
        if request.path == f"{JGB_PATH}/historical/jgbcme_all.csv":
            return self._render_table(rows[~is_current_month].loc[: self.history_end_date])
        return None

    def _render_table(self, rows):
        rows = rows.rename(columns=lambda tenor: tenor.replace(" Yr", "Y"))
        table = rows.to_csv(na_rep="-", date_format="%Y/%-m/%-d", lineterminator="\r\n")
        return f"Interest Rate,,,(Unit : %)\r\n{table}".encode()


class CanadaServer(CurveServer):
    settings_section = "CANADA"

    def render_reply(self, request):
        if request.path != "/valet/observations/group/bond_yields_benchmark/csv":
            return None
        rows = self.get_published_history().loc[request.query["start_date"] :]
        rows = rows.rename(columns=lambda t: f"BD.CDN.{'LONG' if t == '30 Yr' else t[:-3] + 'YR'}.DQ.YLD")
        table = rows.assign(**{"BD.CDN.RRB.DQ.YLD": -0.4}).to_csv(
            index_label="date", quoting=1, lineterminator="\r\n"
        )
        return f'{VALET_PREAMBLE}{table}\r\n"ERRORS"\r\n'.encode()


CURVE_SERVERS = {"tips": TipsServer, "ecb": EcbServer, "jgb": JgbServer, "canada": CanadaServer}


class FileServer(LoopbackServer):
    """Serves `content` at every path, with an ETag, or with `last_modified` if that is set."""

    def __init__(self, content=b""):
        super().__init__()
        self.content, self.last_modified, self.statuses = content, None, []

    @property
    def environment(self):
        return {"FILE_HOST": self.url.removeprefix("http://")}

    def handle_request(self, request):
        if self.last_modified:
            name, condition_name, value = "Last-Modified", "If-Modified-Since", self.last_modified
        else:
            name, condition_name, value = (
                "ETag",
                "If-None-Match",
                f'"{hashlib.sha256(self.content).hexdigest()}"',
            )
        is_unchanged = request.headers.get(condition_name) == value
        self.statuses.append(304 if is_unchanged else 200)
        return Response(b"" if is_unchanged else self.content, self.statuses[-1], {name: value})
