"""The soak's two user-defined sources, both synthetic: a curve behind a URL and a table in a drop directory."""

import datetime as dt
from pathlib import Path

import numpy as np
import pandas as pd

from tests.servers.loopback import LoopbackServer, Request, Response
from tests.servers.treasury import TreasuryServer

SOURCE_NAMES = ("treasury", "swaps", "readings")
SWAP_TENORS = {"1 Yr": "1Y", "2 Yr": "2Y", "5 Yr": "5Y", "7 Yr": "7Y", "10 Yr": "10Y", "30 Yr": "30Y"}
SWAP_DAY_COUNT = 900
CONFIG_TEMPLATE = """
[sources.swaps]
kind = "curve"
url = "{url}/swaps.csv"

[sources.readings]
kind = "table"
path = "drop/*.csv"
key = ["id"]

[analyses.readings]
source = "readings"
"""


class SwapServer(LoopbackServer):
    """Serves the Treasury server's recent yields plus a spread, so that its corrections recur in a second curve."""

    def __init__(self, treasury_server: TreasuryServer) -> None:
        super().__init__()
        self._treasury_server = treasury_server

    def get_published_history(self) -> pd.DataFrame:
        """Return the swap rates up to the Treasury server's end date."""
        start_date = self._treasury_server.history.index[-SWAP_DAY_COUNT]
        yields = self._treasury_server.get_published_history().loc[start_date:, list(SWAP_TENORS)]
        return (yields.rename(columns=SWAP_TENORS) + 0.25).round(2).dropna(how="all")

    def handle_request(self, request: Request) -> Response:
        return Response(self.get_published_history().to_csv(index_label="date").encode())


def write_config(server: SwapServer) -> None:
    """Define both sources in the working directory."""
    Path("eigenhouse.toml").write_text(CONFIG_TEMPLATE.format(url=server.url))
    Path("drop").mkdir()


def write_readings(day: dt.date) -> None:
    """Add the file of `day`, with ten new rows, to the drop directory."""
    generator = np.random.default_rng(day.toordinal())
    values = generator.normal(size=(10, 1)) + generator.normal(size=(10, 4)) * [0.3, 0.6, 0.9, 1.2]
    ids = pd.Index([f"reading {day.toordinal()}/{number}" for number in range(10)], name="id")
    pd.DataFrame(values, ids, list("abcd")).to_csv(f"drop/{day}.csv")
