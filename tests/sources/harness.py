"""Runs a source against loopback servers and a real warehouse, with a controllable clock."""

import datetime as dt
import gzip
import shutil
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from eigenhouse.configs.loader import load_settings
from eigenhouse.tasks.pipeline.load import fetch_source, replay_source
from eigenhouse.tasks.sources import clock
from eigenhouse.tasks.sources.registry import get_source
from eigenhouse.warehouse.connection import open_read_only
from eigenhouse.warehouse.transaction import run_transaction
from tests.support import query_frame


class SourceHarness:
    def __init__(self, source_name, monkeypatch, exit_stack):
        self.source_name = source_name
        self._monkeypatch = monkeypatch
        self._exit_stack = exit_stack
        self._servers = []

    def start_server(self, server):
        """Run `server` until the test ends, and point the settings at it."""
        self._servers.append(self._exit_stack.enter_context(server))
        for name, value in server.environment.items():
            self._monkeypatch.setenv(name, value)
        return server

    def set_settings(self, **settings):
        for name, value in settings.items():
            self._monkeypatch.setenv(f"EIGENHOUSE_{name.upper()}", str(value))

    def set_clock(self, utc_time):
        self._monkeypatch.setattr(clock, "get_utc_now", lambda: dt.datetime.fromisoformat(utc_time))

    @property
    def home(self):
        return load_settings().home

    def refresh(self, expected_outcome="ok", since=None):
        """Fetch the source and return its run. The request logs then contain only this run's requests."""
        self._clear_request_logs()
        run = fetch_source(load_settings(), self.source_name, since and dt.date.fromisoformat(since))[-1]
        assert run.outcome == expected_outcome, run.message
        return run

    def replay_into_new_home(self):
        """Switch to a new home with a copy of the response cache, replay it and return the run."""
        original_home = self.home
        self.set_settings(home=original_home.with_name("replayed"))
        shutil.copytree(original_home / "responses", self.home / "responses")
        self._clear_request_logs()
        run = replay_source(load_settings(), self.source_name)[-1]
        assert run.outcome == "ok", run.message
        assert not any(server.requests for server in self._servers)
        return run

    def query_frame(self, query):
        return query_frame(query)

    def query_rows(self, query):
        return list(query_frame(query).itertuples(index=False, name=None))

    def read_stale_after(self, dataset):
        query = f"SELECT stale_after::VARCHAR FROM datasets WHERE dataset = '{dataset}'"
        [(stale_after,)] = self.query_rows(query)
        return stale_after

    def _clear_request_logs(self):
        for server in self._servers:
            server.requests.clear()


def create_harness_fixture(source_name):
    @pytest.fixture
    def harness(monkeypatch, settings):
        run_transaction(settings.paths, lambda connection: None)
        with ExitStack() as exit_stack:
            yield SourceHarness(source_name, monkeypatch, exit_stack)

    return harness


def assert_curve_stored(name, history):
    """Assert that the curve `name` holds exactly `history`, which has a row per day and a column per tenor."""
    stored = query_frame(f"FROM curve_yields WHERE curve = '{name}'").pivot(
        index="date", columns="tenor", values="yield_pct"
    )
    assert list(stored.index) == list(history.index)
    assert set(stored.columns) == set(history.columns)
    np.testing.assert_array_equal(stored[history.columns], history)


def assert_not_stored_or_logged(secrets, log_text):
    """Assert that none of `secrets` is in `log_text`, a warehouse table or a file of the home."""
    contents = {"log": log_text.encode()}
    with open_read_only(load_settings().paths) as connection:
        for (name,) in connection.execute("SELECT table_name FROM duckdb_tables()").fetchall():
            contents[name] = repr(connection.execute(f'FROM "{name}"').fetchall()).encode()
    for path in filter(Path.is_file, load_settings().home.rglob("*")):
        contents[path] = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    assert [name for name, content in contents.items() if any(s.encode() in content for s in secrets)] == []


def fetch_without_storing(source_name):
    """Return the batches of a first load of a user's source, which is faster than committing them."""
    settings = load_settings()
    source = get_source(settings, source_name)
    state = dict.fromkeys(
        source.state_queries, pd.DataFrame(columns=["kind", "item", "detail", "checked_at", "date"])
    )
    return list(source.fetch_batches(settings, state, None))
