"""A loopback fake of home.treasury.gov."""

import re
from urllib.parse import urlencode

import pandas as pd

from eigenhouse.tasks.demo.generators import generate_yield_history
from eigenhouse.tasks.demo.treasury_formats import render_archive_csv, render_textview_page
from tests.servers.loopback import LoopbackServer, Response
from tests.shared_data import get_shared_path
from tests.support import render_year_csv

RATES_PATH = "/resource-center/data-chart-center/interest-rates"
# Regexes for `inject_fault(match=...)` and `get_targets(...)`.
PAGE_PATTERN = "TextView"
YEAR_CSV_PATTERN = r"rates\.csv/"
ARCHIVE_PATTERN = "rate-archives"
ARCHIVE_PATH_PATTERN = rf"{RATES_PATH}/daily-treasury-rate-archives/par-yield-curve-rates-1990-(\d+)\.csv"


def read_real_history():
    """Read the captured history, 1990 to 2026-10-15. Skip the test if the file is absent."""
    path = get_shared_path("treasury/history_1990_2026.csv")
    history = pd.read_csv(path, index_col="Date", parse_dates=True, date_format="%m/%d/%Y")
    return history.rename(columns={"1.5 Month": "1.5 Mo"}).sort_index()


class TreasuryServer(LoopbackServer):
    """Serves `history` (a row per day, a column per tenor) up to and including `end_date`.

    Attributes may be changed while it runs. `page_size` enables pagination; pages before `first_page_year`
    are empty; `captures` maps a regex on the request target to a body that is served verbatim.
    """

    settings_section = "TREASURY"

    def __init__(
        self, history=None, *, end_date=None, page_size=None, has_archive=True, first_page_year=0, latency=0.0
    ):
        super().__init__(latency)
        self.history = generate_yield_history() if history is None else history.copy()
        self.end_date = end_date
        self.page_size = page_size
        self.has_archive = has_archive
        self.first_page_year = first_page_year
        self.archive_last_years = [2023]
        # Earlier years are served by neither the pages nor the year CSVs.
        self.first_unarchived_year = 0
        self.has_endless_pager = False
        self.pager_host = ""
        self.captures = {}

    @property
    def environment(self):
        return super().environment | {"EIGENHOUSE_TREASURY_FIRST_YEAR": str(self.history.index.min().year)}

    def get_published_history(self):
        history = self.history.sort_index()
        return history if self.end_date is None else history[history.index <= pd.Timestamp(self.end_date)]

    def handle_request(self, request):
        for pattern, content in self.captures.items():
            if re.search(pattern, request.target):
                return Response(content)
        rows, query = self.get_published_history(), request.query
        if match := re.fullmatch(ARCHIVE_PATH_PATTERN, request.path):
            if not self.has_archive or int(match[1]) not in self.archive_last_years:
                return Response(status=404)
            return Response(render_archive_csv(rows[rows.index.year <= int(match[1])]))
        rows = rows[rows.index.year >= self.first_unarchived_year]
        period = query.get("field_tdr_date_value_month") or query.get("field_tdr_date_value")
        if not period or query.get("type") != "daily_treasury_yield_curve":
            return Response(status=404)
        if period != "all":
            rows = rows[rows.index.year == int(period[:4])]
            rows = rows[rows.index.month == int(period[4:])] if period[4:] else rows
        if request.path.startswith(f"{RATES_PATH}/daily-treasury-rates.csv/"):
            return Response(status=403) if period == "all" else Response(render_year_csv(rows))
        if request.path == f"{RATES_PATH}/TextView":
            page_size = self.page_size or (300 if period == "all" else 366)
            return self._render_page(rows[rows.index.year >= self.first_page_year], request, page_size)
        return Response(status=404)

    def _render_page(self, rows, request, page_size):
        page_index = int(request.query.get("page") or 0)
        start = 0 if self.has_endless_pager else page_index * page_size
        link = "?" + urlencode(request.query | {"page": page_index + 1})
        link = f"{self.pager_host}{request.path}{link}" if self.pager_host else link
        has_next = self.has_endless_pager or start + page_size < len(rows)
        page = render_textview_page(rows.iloc[start : start + page_size], link if has_next else None)
        return Response(page, headers={"Content-Type": "text/html; charset=UTF-8"})


def create_real_treasury_server(**options):
    """Create a server of the real history that returns the captured archive and year CSVs verbatim."""
    server = TreasuryServer(read_real_history(), **options)
    if server.has_archive:
        server.captures[ARCHIVE_PATTERN] = get_shared_path(
            "treasury/archive/par-yield-curve-rates-1990-2023.csv"
        ).read_bytes()
    for path in get_shared_path("treasury/csv").glob("year_????.csv"):
        server.captures[f"{YEAR_CSV_PATTERN}{path.stem[-4:]}/"] = path.read_bytes()
    return server
