"""Runs the product through its public interfaces, and generates small synthetic inputs."""

import logging
import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd

lazy from eigenhouse.cli.main import main
lazy from eigenhouse.configs.loader import load_settings
lazy from eigenhouse.warehouse.connection import open_read_only


class CommandResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


def run_cli(*arguments):
    """Run a command in this process, then restore the environment and the logging configuration."""
    logger = logging.getLogger("eigenhouse")
    with (
        tempfile.TemporaryFile("w+") as stdout,
        tempfile.TemporaryFile("w+") as stderr,
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        mock.patch.dict(os.environ),
        mock.patch.multiple(logger, handlers=[], propagate=True, level=logger.level),
    ):
        exit_code = main([str(argument) for argument in arguments])
        stdout.seek(0)
        stderr.seek(0)
        return CommandResult(exit_code, stdout.read(), stderr.read())


def run_cli_checked(*arguments):
    result = run_cli(*arguments)
    assert result.exit_code == 0, result.stderr
    return result


@contextmanager
def use_home(path):
    with mock.patch.dict(os.environ, EIGENHOUSE_HOME=str(path)):
        yield


def query_rows(query):
    with open_read_only(load_settings().paths) as connection:
        return connection.execute(query).fetchall()


def query_frame(query):
    with open_read_only(load_settings().paths) as connection:
        return connection.execute(query).df()


def query_value(query):
    [(value,)] = query_rows(query)
    return value


def write_config(text):
    Path("eigenhouse.toml").write_text(text)


def build_config_enabling(*names):
    """Return TOML that disables the shipped yield and SA analyses except `names`, to keep a test fast."""
    shipped_names = (
        "yield_levels",
        "yield_history",
        "yield_changes",
        "yield_value",
        "sa_indices_raw",
        "sa_indices",
    )
    return "".join(f"analyses.{name}.enabled = false\n" for name in shipped_names if name not in names)


def render_year_csv(history):
    """Render the Treasury's year CSV: quoted tenors only, newest row first, no final newline."""
    if history.empty:
        return b""
    table = history.sort_index(ascending=False).dropna(axis="columns", how="all")
    header = ",".join(["Date", *(f'"{tenor}"'.replace("1.5 Mo", "1.5 Month") for tenor in table.columns)])
    rows = table.to_csv(header=False, date_format="%m/%d/%Y", float_format="%.2f", lineterminator="\n")
    return f"{header}\n{rows.rstrip()}".encode()


def import_yields(history, *options):
    Path("yields.csv").write_bytes(render_year_csv(history))
    return run_cli("import", "treasury", "yields.csv", *options)


def read_code_blocks(path, language):
    return re.findall(rf"```{language}\n(.*?)```", path.read_text(), re.DOTALL)


def make_factor_table(row_count=200, seed=0):
    """Return six variables: a, b and c load on one factor; d, e and f on another."""
    generator = np.random.default_rng(seed)
    loadings = np.kron(np.eye(2), [0.9, 0.8, 0.7]) + 0.1
    values = generator.normal(size=(row_count, 2)) @ loadings + 0.5 * generator.normal(size=(row_count, 6))
    return pd.DataFrame(values, columns=list("abcdef"))


class WarehouseClient:
    """A second process that holds the warehouse open, as a user's SQL client does."""

    SCRIPT = """
import sys, duckdb
connection = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "True")
print("open", flush=True)
for line in sys.stdin:
    print(connection.execute(line).fetchall(), flush=True)
connection.close()
"""

    def __init__(self, *, read_only):
        command = [sys.executable, "-c", self.SCRIPT, str(load_settings().paths.warehouse), str(read_only)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout.readline() == "open\n"

    def execute(self, query):
        print(query, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()
