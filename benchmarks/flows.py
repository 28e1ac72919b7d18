"""`eigenhouse run` as a whole process, with and without a running Prefect server, on a mock Treasury server."""

import io
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import requests

from benchmarks.harness import ROUND_COUNT, Case, Measurement
from benchmarks.soak import set_clock_to_evening
from eigenhouse.configs.loader import load_settings
from eigenhouse.flows.runtime.environment import TELEMETRY_OPT_OUT
from eigenhouse.tasks.demo.generators import generate_yield_history
from eigenhouse.tasks.pipeline.fit import refit_analyses
from eigenhouse.tasks.pipeline.load import fetch_source
from eigenhouse.tasks.sources.calendars import US_BOND_CALENDAR
from tests.flows.harness import (
    NO_SCHEDULES,
    PrefectApi,
    Shell,
    clear_user_settings,
    find_free_port,
    query_home,
)
from tests.servers.treasury import RATES_PATH, TreasuryServer, read_real_history
from tests.shared_data import SHARED_DATA_DIRECTORY

LATENCY_SECONDS = 2
ALLOWANCE_SECONDS = 2
NEW_DAY_COUNT = 2 * ROUND_COUNT
TRIVIAL_FLOW = """
from prefect import flow, task

@flow
def trivial():
    task(lambda: 1, name="one")()

trivial()
"""


def generate_cases(sizes: Sequence[int]) -> Iterator[Case]:
    """Yield the flow cases. `sizes` is ignored, because the Treasury's history has a fixed size."""
    yield from _generate_running_server_cases()
    yield from _generate_temporary_server_cases()


def _generate_temporary_server_cases() -> Iterator[Case]:
    """Yield the cases in which eigenhouse and the trivial flow each start their own server."""
    with (
        clear_user_settings(),
        tempfile.TemporaryDirectory() as directory,
        TreasuryServer(_build_history()) as server,
    ):
        peer_variables = {
            "PREFECT_HOME": str(Path(directory, "peer")),
            "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
            "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
        }
        environment = os.environ | server.environment | TELEMETRY_OPT_OUT | peer_variables
        yield from _FlowBenchmark(Path(directory), server, environment).generate_startup_cases()


def _generate_running_server_cases() -> Iterator[Case]:
    with (
        clear_user_settings(),
        tempfile.TemporaryDirectory() as directory,
        closing(Shell(directory)) as shell,
    ):
        port = find_free_port()
        shell.start("serve", **NO_SCHEDULES, EIGENHOUSE_SERVE_PORT=str(port)).wait_for_output("Serving.")
        prefect_variables = PrefectApi(f"http://127.0.0.1:{port}", shell.home).environment
        with TreasuryServer(_build_history()) as server:
            environment = (
                os.environ | shell.variables | prefect_variables | server.environment | TELEMETRY_OPT_OUT
            )
            benchmark = _FlowBenchmark(Path(directory), server, environment)
            yield benchmark.build_first_load_case()
            yield from benchmark.generate_daily_cases()


def _build_history() -> pd.DataFrame:
    """Return the real history if available, extended to today with synthetic days."""
    synthetic_history = generate_yield_history("1990-01-01", str(US_BOND_CALENDAR.get_today()))
    if not SHARED_DATA_DIRECTORY.exists():
        return synthetic_history
    real = read_real_history()
    return pd.concat([real, synthetic_history[synthetic_history.index > real.index[-1]]])


class _FlowBenchmark:
    def __init__(self, directory: Path, server: TreasuryServer, environment: dict[str, str]) -> None:
        self.directory = directory
        self.server = server
        self.environment = environment
        self.home = directory / "measured"

    def build_first_load_case(self) -> Case:
        self.server.latency = LATENCY_SECONDS
        self.server.end_date = self.server.history.index[-NEW_DAY_COUNT - 1]

        def measure_first_load() -> Measurement:
            shutil.rmtree(self.home, ignore_errors=True)
            return self._measure_run()

        def check_results(stored_count: int, parsed_count: int) -> None:
            assert stored_count == parsed_count

        title = f"First Treasury load with all fits, {LATENCY_SECONDS} s latency"
        return Case(
            title,
            measure_first_load,
            {"sequential page reads": self._read_pages_sequentially},
            check_results,
            target_ratio=5,
        )

    def generate_daily_cases(self) -> Iterator[Case]:
        self.server.latency = 0
        self._measure_run()  # untimed: the first load, if `--match` skipped its case
        days = iter(self.server.history.index[-NEW_DAY_COUNT:])

        def measure_refresh() -> Measurement:
            measurement = self._measure_run()
            assert measurement.result == self.server.get_published_history().count().sum()
            return measurement

        def measure_refresh_with_new_day() -> Measurement:
            self.server.end_date = next(days)
            return measure_refresh()

        def refresh_in_process() -> None:
            self.server.end_date = next(days)
            previous_request_count = len(self.server.requests)
            with patch.dict(os.environ, self.environment, EIGENHOUSE_HOME=str(self.home)):
                settings = load_settings()
            with set_clock_to_evening(self.server.end_date.date()):
                runs = fetch_source(settings, "treasury") + refit_analyses(settings, ["treasury"])
            assert [run.outcome for run in runs] == ["ok"] * 5
            assert len(self.server.requests) - previous_request_count <= 2

        def measure_trivial_flow() -> Measurement:
            return Measurement(self._time_python("-c", TRIVIAL_FLOW) + ALLOWANCE_SECONDS)

        peers = {f"a trivial flow, plus {ALLOWANCE_SECONDS} s": measure_trivial_flow}
        yield Case("`run treasury`, no new data", measure_refresh, peers, target_ratio=1)
        yield Case(
            "`run treasury`, a new day and all fits", measure_refresh_with_new_day, peers, target_ratio=1
        )
        yield Case(
            "The same refresh without start-up and Prefect, in at most two requests",
            refresh_in_process,
            limit_seconds=1,
        )

    def generate_startup_cases(self) -> Iterator[Case]:
        def measure_first_demo() -> Measurement:
            shutil.rmtree(self.home, ignore_errors=True)
            return Measurement(self._time_python("-m", "eigenhouse", "demo", "--home", str(self.home)))

        def measure_trivial_flow() -> Measurement:
            return Measurement(self._time_python("-c", TRIVIAL_FLOW))

        def measure_first_trivial_flow() -> Measurement:
            shutil.rmtree(self.environment["PREFECT_HOME"], ignore_errors=True)
            return measure_trivial_flow()

        peers = {"a first trivial flow": measure_first_trivial_flow}
        yield Case("The first `demo`, with no server up", measure_first_demo, peers, target_ratio=1.5)

        # Untimed: the first load, and the first migration on both sides.
        self.server.end_date, *new_days = self.server.history.index[-ROUND_COUNT - 1 :]
        self._measure_run()
        measure_trivial_flow()

        def measure_daily_run() -> Measurement:
            self.server.end_date = new_days.pop(0)
            measurement = self._measure_run()
            assert measurement.result == self.server.get_published_history().count().sum()
            return measurement

        title = "`run treasury`, a new day and all fits, with no server up"
        yield Case(title, measure_daily_run, {"a trivial flow": measure_trivial_flow})

    def _measure_run(self) -> Measurement:
        seconds = self._time_python("-m", "eigenhouse", "run", "treasury", "--home", str(self.home))
        return Measurement(seconds, query_home(self.home, "SELECT count(*) FROM treasury_yields")[0][0])

    def _time_python(self, *arguments: str) -> float:
        start_time = time.perf_counter()
        command = [sys.executable, *arguments]
        subprocess.run(command, cwd=self.directory, env=self.environment, check=True, capture_output=True)
        return time.perf_counter() - start_time

    def _read_pages_sequentially(self) -> int:
        query = {"type": "daily_treasury_yield_curve", "field_tdr_date_value": "all"}
        yield_count = 0
        for page_index in itertools.count():
            page = requests.get(
                f"{self.server.url}{RATES_PATH}/TextView", query | {"page": page_index}, timeout=60
            )
            table = pd.read_html(io.StringIO(page.text), flavor="lxml")[0]
            yield_count += table.filter(regex=r"^[\d.]+ (Mo|Yr)").count().sum()
            if 'rel="next"' not in page.text:
                break
        return yield_count
