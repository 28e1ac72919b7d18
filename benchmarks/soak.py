"""Check that daily refreshes of three sources under seeded random faults produce the same tables as one clean load."""

import argparse
import datetime as dt
import logging
import multiprocessing
import os
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import AbstractContextManager, ExitStack, chdir
from multiprocessing import forkserver
from pathlib import Path
from unittest.mock import patch

from benchmarks.comparison import compare_homes
from benchmarks.soak_sources import SOURCE_NAMES, SWAP_DAY_COUNT, SwapServer, write_config, write_readings
from eigenhouse.configs.loader import load_settings
from eigenhouse.configs.paths import HomePaths
from eigenhouse.errors import WarehouseLockedError
from eigenhouse.tasks.demo.generators import generate_yield_history
from eigenhouse.tasks.pipeline.fit import refit_analyses
from eigenhouse.tasks.pipeline.load import fetch_source
from eigenhouse.tasks.pipeline.run_log import get_failed_runs, get_loaded_sources
from eigenhouse.tasks.sources import clock
from tests.flows.harness import clear_user_settings
from tests.servers import faults
from tests.servers.treasury import TreasuryServer, read_real_history
from tests.shared_data import SHARED_DATA_DIRECTORY
from tests.support import WarehouseClient, query_rows, query_value, use_home

MAX_WAREHOUSE_MB = 100
FAILED_EXIT_CODE = 2  # an uncaught exception exits with 1
TOLERANCE = 1e-8
SERVER_FAULTS = {
    "500": faults.respond_with_status(500),
    "503": faults.respond_with_status(503),
    "429": faults.respond_with_status(429, retry_after=0),
    "429 for an hour": faults.respond_with_status(429, retry_after=3600),
    "403": faults.respond_with_status(403),
    "timeout": faults.wait_forever,
    "closed connection": faults.close_connection,
    "truncated body": faults.truncate_body,
    "silently truncated body": faults.truncate_body_silently,
    "empty body": faults.send_empty_body,
    "block page": faults.send_block_page,
    "changed markup": faults.replace_table_markup,
}
# The events are independent, so several can occur on one day.
DAILY_PROBABILITIES = {"server": 0.4, "correction": 0.15, "read-only": 0.05, "read-write": 0.04, "kill": 0.12}
SHORT_WAIT_VARIABLES = {"EIGENHOUSE_HTTP_BACKOFF_SECONDS": "0", "EIGENHOUSE_LOCK_WAIT_SECONDS": "0.2"}
NEW_YORK_EVENING_UTC = dt.time(23, 30)
# Each refresh is a process forked after the imports, so that a kill interrupts the refresh and not start-up.
PROCESS_CONTEXT = multiprocessing.get_context("forkserver")
LAZILY_IMPORTED_MODULES = [
    "eigenhouse.tasks.sources.treasury.source",
    "holidays.financial",
    "holidays.countries",
    "scipy.special",
]


def set_clock_to_evening(day: dt.date) -> AbstractContextManager[object]:
    """Patch the sources' clock to the evening of `day` in New York, after the yields are published."""
    return patch.object(clock, "get_utc_now", lambda: dt.datetime.combine(day, NEW_YORK_EVENING_UTC))


def refresh_and_exit(day: dt.date, environment: dict[str, str]) -> None:
    """Fetch and refit in a child process, and exit with `FAILED_EXIT_CODE` on a handled failure."""
    os.environ.update(environment)
    logging.disable()
    with set_clock_to_evening(day):
        settings = load_settings()
        runs = [run for name in SOURCE_NAMES for run in fetch_source(settings, name)]
        try:
            runs += refit_analyses(settings, get_loaded_sources(runs))
        except WarehouseLockedError:
            sys.exit(FAILED_EXIT_CODE)
    sys.exit(FAILED_EXIT_CODE if get_failed_runs(runs) else 0)


def refresh_in_child(day: dt.date, kill_after_seconds: float | None = None, **variables: str) -> str:
    """Run one refresh with the extra environment `variables`. Return ok, failed, killed or crashed."""
    child = PROCESS_CONTEXT.Process(target=refresh_and_exit, args=(day, os.environ | variables))
    child.start()
    child.join(kill_after_seconds)
    child.kill()
    child.join()
    return {0: "ok", FAILED_EXIT_CODE: "failed", -9: "killed"}.get(child.exitcode, "crashed")


class SoakSimulation:
    """Injects each day's faults, runs its refresh and counts the outcomes."""

    def __init__(self, server: TreasuryServer, swap_server: SwapServer, seed: int) -> None:
        self.fault_counts: Counter[str] = Counter()
        self.outcome_counts: Counter[str] = Counter()
        self.unexplained_failures: list[str] = []
        self.peak_mb = 0.0
        # Holds a read-only client, which stays connected for several days.
        self.reader_stack = ExitStack()
        self._server, self._swap_server = server, swap_server
        self._random = random.Random(seed)
        self._warehouse_path = load_settings().paths.warehouse
        self._reader_days_left = 0
        self._refresh_seconds: list[float] = []

    def simulate_day(self, day: dt.date) -> None:
        """Publish the yields of `day`, draw its events and run one refresh."""
        self._server.end_date = day
        self._server.clear_faults()
        self._swap_server.clear_faults()
        write_readings(day)
        events = {
            name for name, probability in DAILY_PROBABILITIES.items() if self._random.random() < probability
        }
        if not self._warehouse_path.exists():
            events = {"server"}
        if "correction" in events:
            self._publish_correction()
        variables = self._inject_server_fault() if "server" in events else {}
        self._reader_days_left -= 1
        if self._reader_days_left <= 0 or "read-write" in events:
            self._reader_days_left = 0
            self.reader_stack.close()
        with ExitStack() as writer_stack:
            if "read-write" in events:
                client = writer_stack.enter_context(WarehouseClient(read_only=False))
                client.execute(
                    f"CREATE TABLE IF NOT EXISTS user_table (day DATE); INSERT INTO user_table VALUES ('{day}')"
                )
                self.fault_counts["read-write client"] += 1
            elif "read-only" in events and not self._reader_days_left:
                self.reader_stack.enter_context(WarehouseClient(read_only=True))
                self._reader_days_left = self._random.randint(1, 10)
            self.fault_counts["read-only client"] += self._reader_days_left > 0
            outcome = self._run_refresh(day, "kill" in events, variables)
        self.outcome_counts[outcome] += 1
        if outcome == "crashed" or (outcome == "failed" and not events & {"server", "read-write"}):
            self.unexplained_failures.append(
                f"The refresh of {day} {outcome}, and no injected fault explains it."
            )
        self.peak_mb = max(self.peak_mb, self._warehouse_path.stat().st_size / 1e6)

    def _run_refresh(self, day: dt.date, should_kill: bool, variables: dict[str, str]) -> str:
        kill_after_seconds = self._random.random() * statistics.median(self._refresh_seconds[-9:] or [1])
        start_time = time.monotonic()
        outcome = refresh_in_child(day, kill_after_seconds if should_kill else None, **variables)
        if outcome == "ok":
            self._refresh_seconds.append(time.monotonic() - start_time)
        return outcome

    def _inject_server_fault(self) -> dict[str, str]:
        """Fail one request (a retry recovers), four (the CSV fallback recovers) or all. Return extra variables."""
        name = self._random.choice(list(SERVER_FAULTS))
        times = self._random.choice([1, 4, None])
        self._server.inject_fault(SERVER_FAULTS[name], times=times)
        if name != "changed markup":
            self._swap_server.inject_fault(SERVER_FAULTS[name], times=times)
        self.fault_counts[name] += 1
        return {"EIGENHOUSE_HTTP_TIMEOUT_SECONDS": "0.5"} if name == "timeout" else {}

    def _publish_correction(self) -> None:
        """Change a yield within `treasury.overlap_days`. An older correction would require `--since`."""
        published = self._server.get_published_history().dropna(how="all")
        curve = published.iloc[-self._random.randint(2, 4)].dropna()
        tenor = self._random.choice(list(curve.index))
        self._server.history.loc[curve.name, tenor] = round(
            curve[tenor] + self._random.randint(1, 9) / 100, 2
        )
        self.fault_counts["correction"] += 1


def run_soak(server: TreasuryServer, swap_server: SwapServer, day_count: int, seed: int) -> list[str]:
    """Simulate the last `day_count` days, print the statistics, and return a message per failed check."""
    days = server.history.index[-day_count:].date
    home = load_settings().home
    simulation = SoakSimulation(server, swap_server, seed)
    with simulation.reader_stack:
        for position, day in enumerate(days, 1):
            simulation.simulate_day(day)
            outcomes = _format_counts(simulation.outcome_counts)
            print(f"{position}/{day_count} {day}: {outcomes}, {simulation.peak_mb:.0f} MB", file=sys.stderr)
    server.clear_faults()
    swap_server.clear_faults()
    final_outcomes = [refresh_in_child(days[-1])]
    with use_home(clean_home := home.with_name("clean")):
        final_outcomes.append(refresh_in_child(days[-1]))

    comparisons = compare_homes(home, clean_home)
    inserted_count = simulation.fault_counts["read-write client"]
    preserved_count = query_value("SELECT count(*) FROM user_table") if inserted_count else 0
    yield_count = query_value("SELECT count(*) FROM curve_yields")
    correction_count = query_value("SELECT count(*) FROM corrections")
    run_counts = dict(query_rows("SELECT kind || ' ' || outcome, count(*) FROM runs GROUP BY 1"))
    compared_count = sum(comparison.row_count for comparison in comparisons)
    final_mb, clean_mb = (HomePaths(root).warehouse.stat().st_size / 1e6 for root in (home, clean_home))
    peak_mb = max(simulation.peak_mb, final_mb)
    summary = {
        "Refreshes": f"{day_count}, from {days[0]} to {days[-1]}: {_format_counts(simulation.outcome_counts)}",
        "Days with each fault": _format_counts(simulation.fault_counts),
        "Runs": _format_counts(run_counts),
        "Yields": f"{yield_count:,}, with {correction_count} corrections recorded",
        "Compared with one clean load": f"{compared_count:,} rows of {len(comparisons)} tables",
        "Largest difference": f"{max(comparison.max_difference for comparison in comparisons):.1e}",
        "Rows inserted by clients": f"{preserved_count} of {inserted_count} preserved",
        "File": f"{final_mb:.1f} MB at the end, {peak_mb:.1f} MB at peak; {clean_mb:.1f} MB after one clean load",
    }
    print(*(f"| {name} | {value} |" for name, value in summary.items()), sep="\n")

    published_count = sum(
        publisher.get_published_history().count().sum() for publisher in (server, swap_server)
    )
    reading_count = query_value("SELECT count(*) FROM readings")
    checks = {
        f"The last refresh and the clean load ended {final_outcomes}.": final_outcomes == ["ok", "ok"],
        f"{yield_count} of {published_count} published yields are stored.": yield_count == published_count,
        "Rows of the drop directory were lost.": reading_count == 10 * day_count,
        "Rows inserted by a client were lost.": preserved_count == inserted_count,
        f"The warehouse file reached the limit of {MAX_WAREHOUSE_MB} MB.": peak_mb < MAX_WAREHOUSE_MB,
    }
    for name, _, max_difference, column in comparisons:
        checks[f"{name} differs by {max_difference:.1e} in {column}."] = max_difference <= TOLERANCE
    return [*simulation.unexplained_failures, *(message for message, passed in checks.items() if not passed)]


def _format_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name}: {count}" for name, count in sorted(counts.items()))


def main() -> int:
    """Run the soak test and return the exit code."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--days", type=int, default=250, help="number of daily refreshes")
    parser.add_argument("--seed", type=int, default=1, help="random seed for the faults")
    parser.add_argument(
        "--keep", type=Path, metavar="DIRECTORY", help="new directory in which to keep both homes"
    )
    arguments = parser.parse_args()
    loaded_modules = [name for name in sys.modules if name.startswith(("eigenhouse.", "tests."))]
    PROCESS_CONTEXT.set_forkserver_preload([*loaded_modules, *LAZILY_IMPORTED_MODULES])
    forkserver.ensure_running()  # before chdir, while `tests` is importable from the working directory
    has_real_data = SHARED_DATA_DIRECTORY.exists()
    history = read_real_history() if has_real_data else generate_yield_history("1990-01-01", "2025-12-31")
    if not 0 < arguments.days <= SWAP_DAY_COUNT // 2:
        parser.error(f"--days must be from 1 to {SWAP_DAY_COUNT // 2}")
    print(
        f"| History | {'real' if has_real_data else 'synthetic'}, {history.notna().any(axis=1).sum():,} days |"
    )
    with (
        clear_user_settings(),
        tempfile.TemporaryDirectory() as temporary_directory,
        TreasuryServer(history) as server,
        SwapServer(server) as swap_server,
    ):
        directory = (arguments.keep or Path(temporary_directory, "homes")).absolute()
        directory.mkdir(parents=True)
        os.environ |= server.environment | SHORT_WAIT_VARIABLES
        with chdir(directory), use_home(directory / "soaked"):
            write_config(swap_server)
            failures = run_soak(server, swap_server, arguments.days, arguments.seed)
    print("\n".join(failures) or "Passed.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
