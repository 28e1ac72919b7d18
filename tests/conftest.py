import contextlib
import os
import shutil
from unittest import mock

import pytest
from hypothesis import settings as hypothesis_settings

from tests.shared_data import get_shared_path
from tests.support import run_cli_checked
lazy from eigenhouse.configs.loader import load_settings
lazy from eigenhouse.tasks.demo.files import write_demo_files

hypothesis_settings.register_profile(
    "seeded", derandomize=True, max_examples=20, deadline=None, database=None
)
hypothesis_settings.load_profile("seeded")

CLOSED_PORT_URL = "http://127.0.0.1:9"


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    """Give each test its own working directory and home, no credentials, and only loopback URLs."""
    for name in os.environ:
        if name.startswith(("EIGENHOUSE_", "SPOTIFY_", "SPOTIPY_", "PREFECT_")):
            monkeypatch.delenv(name)
    for service in ("TREASURY", "TIPS", "ECB", "JGB", "CANADA", "JSE", "YAHOO", "SPOTIFY", "RECCOBEATS"):
        monkeypatch.setenv(f"EIGENHOUSE_{service}_URL", CLOSED_PORT_URL)
    monkeypatch.setenv("EIGENHOUSE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("EIGENHOUSE_HTTP_BACKOFF_SECONDS", "0")
    monkeypatch.setenv("EIGENHOUSE_RECCOBEATS_PAUSE_SECONDS", "0")
    monkeypatch.setenv("EIGENHOUSE_LOCK_WAIT_SECONDS", "0.3")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def settings(isolated_environment):
    return load_settings()


def _populate_home(home, imports):
    with mock.patch.dict(os.environ, clear=True, EIGENHOUSE_HOME=str(home)), contextlib.chdir(home):
        for arguments in imports:
            run_cli_checked("import", *arguments)
    return home


@pytest.fixture(scope="session")
def synthetic_home_template(tmp_path_factory):
    home = tmp_path_factory.mktemp("synthetic")
    (home / "eigenhouse.toml").write_text('analyses.sa_indices_raw.datasets = ["synthetic_prices"]')
    imports = [
        [
            source_name,
            *(path for path, _ in files),
            *(["--dataset", files[0][1].dataset] if files[0][1].dataset else []),
        ]
        for source_name, files in write_demo_files(home / "files").items()
        if source_name != "tips"
    ]
    return _populate_home(home, imports)


@pytest.fixture(scope="session")
def real_home_template(tmp_path_factory):
    imports = [
        ["treasury", get_shared_path("treasury/history_1990_2026.csv")],
        ["jse", get_shared_path("reference/SA_Indexes.rda")],
        ["spotify", get_shared_path("spotify/tables/spotifyr_14_artists_2021.csv")],
    ]
    return _populate_home(tmp_path_factory.mktemp("real"), imports)


@pytest.fixture
def synthetic_home(synthetic_home_template, settings):
    """The test's home, populated with the demo's synthetic data, except its second curve, and its fits."""
    return shutil.copytree(synthetic_home_template, settings.home)


@pytest.fixture
def real_home(real_home_template, settings):
    """The test's home, populated with the real Treasury history, the SA file and 14 artists' tracks."""
    return shutil.copytree(real_home_template, settings.home)
