"""`run` as a real flow on an external server, over HTTP against loopback sources."""

import gzip

import pytest

from eigenhouse.errors import SourceError
from eigenhouse.flows.runtime.discovery import translate_server_errors
from eigenhouse.tasks.demo.generators import generate_yield_history
from eigenhouse.tasks.pipeline.fit import refit_analyses
from eigenhouse.tasks.pipeline.load import fetch_source
from tests.flows.harness import find_free_port, query_home
from tests.flows.webhook import TOKEN
from tests.servers import faults
from tests.servers.music import (
    BASIC_CREDENTIALS,
    CLIENT_SECRET,
    TOKEN_PREFIX,
    ReccoBeatsServer,
    SpotifyServer,
    read_real_catalogue,
)
from tests.servers.prices import PinnedFileServer
from tests.servers.treasury import TreasuryServer, create_real_treasury_server
from tests.shared_data import get_shared_path
from tests.support import build_config_enabling, write_config

pytestmark = pytest.mark.slow

FEATURE_SOURCES = "SELECT feature_source, count(*) FROM tracks GROUP BY ALL"


def query_variance_shares(home, analysis):
    query = f"SELECT variance_share FROM pca_components WHERE analysis = '{analysis}' ORDER BY component"
    return [share for (share,) in query_home(home, query)[:3]]


def assert_secrets_absent(secrets, *directories):
    paths = [
        path
        for directory in directories
        for path in directory.rglob("*")
        if path.is_file() and "ui" not in path.parts
    ]
    assert len(paths) > 5
    for path in paths:
        content = path.read_bytes()
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
        assert not [secret for secret in secrets if secret.encode() in content], path


def test_real_captures_match_published_figures(shell, api, start_loopback_server, webhook):
    start_loopback_server(create_real_treasury_server())
    start_loopback_server(PinnedFileServer(get_shared_path("reference/SA_Indexes.rda").read_bytes()))
    start_loopback_server(SpotifyServer(read_real_catalogue()))
    webhook.status = 500  # a failed notification does not fail the refresh

    shell.start("run").wait_for_exit(0)

    assert "treasury is stale" in webhook.messages[0]["text"]  # the captures end in the past
    assert query_home(shell.home, "SELECT count(*), count(DISTINCT date) FROM treasury_yields") == [
        (99_810, 9_203)
    ]
    for analysis, expected in {
        "yield_levels": [0.95799204, 0.03178713, 0.00900053],
        "yield_changes": [0.76871003, 0.13199839, 0.05520859],
        "sa_indices_raw": [0.6001351322, 0.1395411775, 0.0976162481],
    }.items():
        assert query_variance_shares(shell.home, analysis) == pytest.approx(expected, abs=1e-8)
    clustered = query_home(shell.home, "SELECT count(*), count(DISTINCT cluster) FROM track_clusters")
    assert clustered == [(read_real_catalogue()["track_id"].nunique(), 3)]


def test_each_step_is_a_task_and_no_secret_is_stored(
    shell, api, start_loopback_server, treasury, prices, webhook
):
    start_loopback_server(ReccoBeatsServer())
    spotify = start_loopback_server(SpotifyServer())
    spotify.provides_features = False

    command = shell.start("run", "--verbose", PREFECT_LOGGING_LEVEL="DEBUG").wait_for_exit(0)

    run = api.get_last_command_run()
    fitted = [name for (name,) in query_home(shell.home, "SELECT analysis FROM fits")]
    assert {"yield_levels", "sa_indices", "tracks"} <= set(fitted)
    task_names = [
        "load treasury",
        "load jse",
        "load spotify",
        "plan fits",
        "store fits",
        "notify",
        "summarise",
    ]
    assert api.get_task_states(run) == dict.fromkeys(
        [*task_names, *(f"fit {name}" for name in fitted)], "COMPLETED"
    )
    assert run["state_type"] == "COMPLETED"
    assert "treasury: fetch ok" in command.stderr
    assert "treasury: fetch ok" in api.read_logs(run)
    assert "## Loadings of yield_levels" in api.read_artifact(run)
    assert query_home(shell.home, FEATURE_SOURCES) == [("reccobeats", 612)]
    assert webhook.messages == []
    assert not (shell.home / "prefect").exists()

    assert spotify.issued_token_count
    secrets = (CLIENT_SECRET, BASIC_CREDENTIALS, TOKEN_PREFIX, TOKEN)
    assert_secrets_absent(secrets, shell.directory, api.home)
    # The warehouse's file is compressed, so its tables are read as well.
    for (table,) in query_home(shell.home, "SELECT table_name FROM duckdb_tables()"):
        leak_query = f"SELECT count(*) FROM {table} t WHERE regexp_matches(t::VARCHAR, '{'|'.join(secrets)}')"
        assert query_home(shell.home, leak_query) == [(0,)]


def test_failed_source_is_isolated_and_reported(shell, api, start_loopback_server, prices, webhook):
    treasury = start_loopback_server(TreasuryServer(generate_yield_history("2024-01-01", "2024-12-31")))
    start_loopback_server(ReccoBeatsServer())
    with shell.load_settings_in_process() as settings:
        fetch_source(settings, "treasury")
        refit_analyses(settings, ["treasury"])
    treasury.history.loc["2024-06-03", "10 Yr"] += 0.01
    prices.inject_fault(faults.respond_with_status(403), times=None)
    webhook.status = 500
    move_password_to_profile(shell)

    command = shell.start("run", "--since", "2024-06-01").wait_for_exit(1)

    run = api.get_last_command_run()
    tasks, artifact = api.get_task_states(run), api.read_artifact(run)
    assert run["state_type"] == "FAILED"
    assert run["parameters"]["since"] == "2024-06-01"
    assert {name for name, state in tasks.items() if state != "COMPLETED"} == {"load jse", "notify"}
    assert "fit tracks" in tasks
    assert query_home(shell.home, FEATURE_SOURCES) == [("reccobeats", 612)]
    assert "jse: fetch failed" in command.stderr
    assert "returned HTTP 403" in command.stderr
    assert "prefect" not in command.stderr.lower()
    assert " | " not in command.stderr
    assert command.stdout == ""
    assert "returned HTTP 403" in artifact
    assert "| treasury | 2024-06-03 | 10 Yr | yield_pct |" in artifact
    assert "## Congruence with the previous fit" in artifact
    (message,) = webhook.messages
    failure, staleness = message["problems"]
    assert failure.partition(":")[0] == "jse"
    assert staleness.partition(":")[0] == "treasury is stale"
    assert "returned HTTP 403" in message["text"]
    assert "notify.url returned HTTP 500" in command.stderr
    assert TOKEN not in command.stderr + api.read_logs(run)


def move_password_to_profile(shell):
    password = shell.variables.pop("PREFECT_API_AUTH_STRING")
    profile = shell.directory / "user/.prefect/profiles.toml"
    profile.parent.mkdir()
    profile.write_text(f"active = 'custom'\n[profiles.custom]\nPREFECT_API_AUTH_STRING = '{password}'")


def test_wrong_password_raises(api, use_prefect_settings):
    expected_error = pytest.raises(SourceError, match=r"returned HTTP 401\. Check PREFECT_API_AUTH_STRING")
    with use_prefect_settings(PREFECT_API_URL=f"{api.url}/api"), expected_error, translate_server_errors():
        pass


def test_unreachable_server_raises(use_prefect_settings):
    url = f"http://127.0.0.1:{find_free_port()}/api"
    expected_error = pytest.raises(SourceError, match=f"^The Prefect server at {url}.* is unreachable")
    with use_prefect_settings(PREFECT_API_URL=url), expected_error, translate_server_errors():
        pass


def test_lagging_fit_and_quarantined_value_reach_webhook(shell, api, treasury, webhook):
    write_config(build_config_enabling("yield_levels"))
    bad_date = treasury.history.index[100]
    treasury.history.loc[bad_date, "10 Yr"] = 0.0
    treasury.history.loc[treasury.history.index[-40:], "7 Yr"] = float("nan")

    shell.start("run", "treasury").wait_for_exit(0)

    (message,) = webhook.messages
    assert len(message["problems"]) == 2
    assert f"10 Yr of treasury on {bad_date.date()} is quarantined" in message["text"]
    assert "yield_levels lags its data" in message["text"]
    assert f"7 Yr stopped on {treasury.history.index[-41].date()}" in message["text"]
