"""The rates desk's queries on the real Treasury history, or on a synthetic one of equal length without it."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb

from benchmarks.harness import SEED, Case
from eigenhouse.configs.paths import HomePaths
from eigenhouse.tasks.demo.generators import generate_yield_history
from eigenhouse.tasks.demo.treasury_formats import render_archive_csv
from tests.shared_data import SHARED_DATA_DIRECTORY
from tests.support import run_cli_checked, use_home

REAL_HISTORY_PATH = SHARED_DATA_DIRECTORY / "treasury" / "history_1990_2026.csv"
LIMIT_SECONDS = 0.2
RELATIONS = (
    "curve_moves",
    "curve_residuals",
    "rolling_moves()",
    "pca_butterfly('2Y', '5Y', '10Y')",
    "butterfly_screen()",
    "steepener_screen()",
    "dv01_exposure('book')",
    "dv01_hedge('book', ['3Y', '7Y'], method := 'minimum-variance')",
    "book_pnl('book')",
    "book_var('book')",
    "book_var_backtest('book')",
)


def generate_cases(sizes: Sequence[int]) -> Iterator[Case]:
    """Yield one case per query. The history has one length, so `sizes` is ignored."""
    with tempfile.TemporaryDirectory() as directory:
        home, path, origin = Path(directory, "home"), REAL_HISTORY_PATH, "real"
        if not path.exists():
            path, origin = Path(directory, "yields.csv"), "synthetic"
            path.write_bytes(render_archive_csv(generate_yield_history("1990-01-01", "2026-10-15", SEED)))
        with use_home(home):
            run_cli_checked("import", "treasury", path)
        with duckdb.connect(HomePaths(home).warehouse, read_only=True) as connection:
            connection.execute(
                "CREATE TEMP TABLE book(tenor, dv01) AS VALUES ('2Y', -4000), ('15Y', 9000), ('30Y', 2500)"
            )
            for relation in RELATIONS:
                yield Case(
                    f"`{relation}`, {origin} Treasury history",
                    lambda relation=relation: connection.sql(f"FROM {relation}").to_arrow_table(),
                    limit_seconds=LIMIT_SECONDS,
                )
