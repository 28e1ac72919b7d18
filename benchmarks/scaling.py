"""Print the time and peak memory of each feature at a usual size and at ten times the rows, and their growth.

Commands are timed as whole processes. A Python expression is timed on its second call, and its memory is
that of its process. Every input is synthetic.
"""

import argparse
import re
import shlex
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import NamedTuple

import duckdb
import pandas as pd
import pyreadstat
import rdata

from benchmarks.generators import generate_prices, generate_ratings, generate_table, generate_yields
from benchmarks.harness import SEED, Measurement, draw_size, format_measurement, measure_process
from eigenhouse.warehouse.workbook import write_workbook

SIZE_MULTIPLE, MAX_GROWTH = 10, 12
PYTHON_SCRIPT = """
import pathlib, sys, timeit
lazy import duckdb, pandas, pyreadstat, rdata, eigenhouse
frame = pandas.read_parquet("input.parquet") if "frame" in sys.argv[1] else None
pathlib.Path("seconds").write_text(str(timeit.repeat(sys.argv[1], number=1, repeat=2, globals=globals())[1]))
"""
SETTINGS = """
[sources]
swaps = { kind = "curve", path = "input.csv" }
daily = { kind = "curve", path = "drop" }
funds = { kind = "prices", path = "input.csv" }
customers = { kind = "table", path = "input.csv", key = ["id"] }
accounts = { kind = "table", database = "sqlite:///input.sqlite", query = "SELECT * FROM input", key = ["id"] }

[analyses]
fund_returns = { source = "funds", transform = "log-return", rolling = "window" }
customer_components = { source = "customers" }
account_components = { source = "accounts" }
"""
BOOK = "WITH book(tenor, dv01) AS (VALUES ('2Y', -4000), ('15Y', 9000), ('30Y', 2500))"
MACRO_CALLS = (
    "rolling_moves(model := 'swaps_changes')",
    "pca_butterfly('2Y', '5Y', '10Y', model := 'swaps_changes')",
    "butterfly_screen(model := 'swaps_changes')",
    "dv01_hedge('book', ['3Y', '7Y'], model := 'swaps_changes')",
    "book_pnl('book', model := 'swaps_changes')",
    "book_var_backtest('book', model := 'swaps_changes')",
)

# Acts in a directory, given the input rows.
type Step = Callable[[Path, pd.DataFrame], object]


class Input(NamedTuple):
    """A generator of rows, and the nominal number of rows at the usual size."""

    generate_frame: Callable[[int], pd.DataFrame]
    row_count: int


class Feature(NamedTuple):
    """One row of the output. The last of `steps` is measured, and `peer` can replace it."""

    title: str
    input: Input
    steps: tuple[Step, ...]
    peer: Step | None = None


@cache
def build_command_step(arguments: str) -> Step:
    """Return a step that measures `eigenhouse ARGUMENTS`."""
    return lambda directory, _: measure_process(
        directory, sys.executable, "-m", "eigenhouse", *shlex.split(arguments)
    )


def build_python_step(expression: str) -> Step:
    """Return a step that measures `expression`, in which `frame` is the content of input.parquet."""

    def measure_expression(directory: Path, _: pd.DataFrame) -> Measurement:
        measurement = measure_process(directory, sys.executable, "-c", PYTHON_SCRIPT, expression)
        return measurement._replace(seconds=float((directory / "seconds").read_text()))

    return measure_expression


def write_parquet(directory: Path, frame: pd.DataFrame) -> None:
    frame.to_parquet(directory / "input.parquet")


def write_excel(directory: Path, frame: pd.DataFrame) -> None:
    write_workbook(directory / "input.xlsx", [("input", duckdb.from_df(frame.reset_index()))])


def write_spss(directory: Path, frame: pd.DataFrame) -> None:
    pyreadstat.write_sav(frame.reset_index(), directory / "input.sav")


def write_rds(directory: Path, frame: pd.DataFrame) -> None:
    rdata.write_rds(directory / "input.rds", frame.reset_index())


def write_european_csv(directory: Path, frame: pd.DataFrame) -> None:
    text = frame.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y")
    (directory / "input.csv").write_text(f"Synthetic prices\n\n{text}\nSource: none\n")


def write_long_csv(directory: Path, frame: pd.DataFrame) -> None:
    frame.melt(var_name="ticker", value_name="close", ignore_index=False).to_csv(directory / "input.csv")


def write_sources(directory: Path, frame: pd.DataFrame) -> None:
    """Write `SETTINGS`, and `frame` as the file and the database table that they name."""
    (directory / "eigenhouse.toml").write_text(SETTINGS)
    frame.to_csv(directory / "input.csv")
    with closing(sqlite3.connect(directory / "input.sqlite")) as connection:
        frame.to_sql("input", connection, if_exists="replace")


def write_previous_sources(directory: Path, frame: pd.DataFrame) -> None:
    write_sources(directory, frame.iloc[:-1])


def write_daily_files(directory: Path, frame: pd.DataFrame) -> None:
    (directory / "eigenhouse.toml").write_text(SETTINGS)
    (directory / "drop").mkdir()
    for index in range(len(frame)):
        frame.iloc[[index]].to_csv(directory / "drop" / f"{index}.csv")


def list_features() -> list[Feature]:
    """Return every feature, through each of its interfaces."""
    command, python = build_command_step, build_python_step
    table, ratings = Input(generate_table, 20_000), Input(generate_ratings, 2_500)
    prices, yields = Input(generate_prices, 2_000), Input(generate_yields, 2_000)
    small_table = table._replace(row_count=5_000)
    features = []

    for title, rows, write_file, name, peer in (
        ("Excel", small_table, write_excel, "input.xlsx", "pandas.read_excel({!r}, engine='calamine')"),
        ("Parquet", table, write_parquet, "input.parquet", "pandas.read_parquet({!r})"),
        ("SPSS", ratings, write_spss, "input.sav", "pyreadstat.read_sav({!r})"),
        ("R", table, write_rds, "input.rds", "rdata.read_rds({!r})"),
        ("CSV with a title, decimal commas and dates", prices, write_european_csv, "input.csv",
         "pandas.read_csv({!r}, sep=';', decimal=',', skiprows=2, comment='S', parse_dates=[0], dayfirst=True)"),
        ("long CSV", prices, write_long_csv, "input.csv", "pandas.read_csv({!r}, parse_dates=[0])"),
    ):  # fmt: skip
        read_step = python(f"eigenhouse.read({name!r})")
        features += [
            Feature(f"Python `read`, {title}", rows, (write_file, read_step), python(peer.format(name))),
            Feature(f"`analyse`, {title}", rows, (write_file, command(f"analyse {name}"))),
        ]

    for rows, options in (
        (ratings, {"factors": 3, "bootstrap": 100}),
        (ratings, {"factors": 3, "correlation": "polychoric"}),
        (ratings, {"factors": 3, "missing": "pairwise"}),
        (prices, {"transform": "log-return", "covariance": "ewma", "rolling": "window"}),
        (yields, {"unit": "percent", "curve_model": "nelson-siegel"}),
        (yields, {"unit": "percent", "curve_model": "svensson"}),
    ):
        flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in options.items())
        keywords = ", ".join(f"{name}={value!r}" for name, value in options.items())
        command_step = command(f"analyse input.parquet --name fit {flags}")
        python_step = python(f"eigenhouse.analyse(frame, {keywords}).scores")
        features += [
            Feature(f"`analyse {flags}`", rows, (write_parquet, command_step)),
            Feature(f"Python `analyse({keywords})`", rows, (write_parquet, python_step)),
        ]

    for title, rows, source in (
        ("curve file", yields, "swaps"),
        ("price file", prices, "funds"),
        ("table file", table, "customers"),
        ("SQLite table", table, "accounts"),
    ):
        first_load = (write_previous_sources, command(f"run {source}"))
        features += [
            Feature(f"`run`, first load, {title}", rows, first_load),
            Feature(f"`run`, one new row, {title}", rows, (*first_load, write_sources, first_load[-1])),
        ]

    daily_files = (write_daily_files, command("run daily"))
    features.append(
        Feature("`run`, first load, a curve file per day", yields._replace(row_count=25), daily_files)
    )

    stored_curve = (write_sources, command("import swaps input.csv"))
    stored_prices = (write_sources, command("import funds input.csv"))
    stored_fit = (write_parquet, command("analyse input.parquet --name fit --factors 2 --clusters 3"))
    score_step = python("eigenhouse.analyse(frame, score_on='fit').scores")
    features += [
        Feature("`import`, curve", yields, stored_curve),
        Feature("`import`, prices", prices, stored_prices),
        Feature(
            "`analyse --score-on`", table, (*stored_fit, command("analyse input.parquet --score-on fit"))
        ),
        Feature("Python `analyse(score_on='fit')`", table, (*stored_fit, score_step)),
        Feature("Python `figures`, table", table, (*stored_fit, python("eigenhouse.figures('fit')"))),
    ]
    for call in ("curve_rates", "curve_residuals", *MACRO_CALLS):
        sql_step = command(f'sql "{BOOK} FROM {call}" --output result.parquet')
        features.append(Feature(f"`sql`, {call.partition('(')[0]}", yields, (*stored_curve, sql_step)))
    for title, rows, steps in (
        ("curve", yields, stored_curve),
        ("prices", prices, stored_prices),
        ("table", table, stored_fit),
    ):
        features += [
            Feature(f"`{arguments}`, {title}", rows, (*steps, command(arguments)))
            for arguments in ("status", "report", "export --output parquet")
        ]
    for suffix, rows, peer in (
        ("xlsx", small_table, "frame.to_excel('peer.xlsx', engine='xlsxwriter')"),
        ("parquet", table, "duckdb.sql(\"COPY (FROM 'input.parquet') TO 'peer.parquet'\")"),
    ):
        sql_step = command(f"sql \"FROM 'input.parquet'\" --output result.{suffix}")
        features.append(
            Feature(f"`sql --output result.{suffix}`", rows, (*stored_fit, sql_step), python(peer))
        )
    export_step = command("export --output fit.xlsx")
    features.append(Feature("`export --output fit.xlsx`, table", small_table, (*stored_fit, export_step)))
    return features


@cache
def generate_input(rows: Input, multiple: int) -> pd.DataFrame:
    """Return the rows at `multiple` times their usual size."""
    return rows.generate_frame(draw_size(rows.row_count) * multiple)


@cache
def run_steps(root: Path, rows: Input, multiple: int, steps: tuple[Step, ...]) -> tuple[Path, object]:
    """Return a new directory after `steps`, and the last step's result. Features share their common first steps."""
    directory = Path(tempfile.mkdtemp(dir=root))
    if len(steps) > 1:
        shutil.copytree(run_steps(root, rows, multiple, steps[:-1])[0], directory, dirs_exist_ok=True)
    return directory, steps[-1](directory, generate_input(rows, multiple))


def measure_feature(root: Path, feature: Feature, multiple: int, last_step: Step) -> Measurement:
    """Measure `last_step` after the feature's other steps."""
    _, measurement = run_steps(root, feature.input, multiple, (*feature.steps[:-1], last_step))
    assert isinstance(measurement, Measurement)
    return measurement


def format_row(root: Path, feature: Feature) -> str:
    """Measure `feature` and return its table row, with a marker on any growth above `MAX_GROWTH`."""
    usual, large = (measure_feature(root, feature, size, feature.steps[-1]) for size in (1, SIZE_MULTIPLE))
    ratios = (large.seconds / usual.seconds, (large.peak_mb or 1) / (usual.peak_mb or 1))
    cells = (
        feature.title,
        "{:,} × {}".format(*generate_input(feature.input, 1).shape),
        *map(format_measurement, (usual, large)),
        *(f"{ratio:.1f}x" + " **missed**" * (ratio > MAX_GROWTH) for ratio in ratios),
        format_measurement(measure_feature(root, feature, SIZE_MULTIPLE, feature.peer))
        if feature.peer
        else "",
    )
    return f"| {' | '.join(cells)} |"


def main() -> None:
    """Measure the features whose title matches."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--match", default="", metavar="REGEX", help="run only the cases whose title matches")
    pattern = parser.parse_args().match
    print(f"BENCHMARK_SEED={SEED}\n")
    print("| Case | Input | Usual size | 10 times the rows | Time growth | Memory growth | Peer, 10 times |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as root:
        for feature in list_features():
            if re.search(pattern, feature.title):
                print(format_row(Path(root), feature), flush=True)


if __name__ == "__main__":
    main()
