"""Tests of the flows package that need no Prefect server."""

import asyncio
import datetime as dt
import fcntl
import os
from importlib import import_module
from unittest.mock import Mock, patch

import httpx
import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from eigenhouse.cli.main import main
from eigenhouse.configs.loader import load_settings
from eigenhouse.configs.paths import HomePaths
from eigenhouse.errors import SettingsError
from eigenhouse.flows.runtime import middleware
from eigenhouse.flows.runtime.discovery import find_served_url, select_server_for_run, select_server_for_serve
from eigenhouse.flows.runtime.environment import TELEMETRY_OPT_OUT, build_worker_environment
from eigenhouse.flows.runtime.server import ManagedServer, configure_client, get_password_path
from eigenhouse.tasks.pipeline.run_summary import render_run_summary
from eigenhouse.tasks.sources.registry import get_source
from eigenhouse.warehouse.runs import Run, RunKind, RunOutcome
from tests.flows.webhook import Webhook
from tests.nfs import patch_flock_as_nfs
from tests.support import run_cli


def parse_utc(text):
    return dt.datetime.fromisoformat(text).replace(tzinfo=dt.UTC)


@pytest.fixture
def schedules(use_prefect_settings):
    return import_module("eigenhouse.flows.schedules")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fetched_at", "now", "expected"),
    [
        ("2026-01-05 12:00", "2026-01-05 23:14", []),
        ("2026-01-05 12:00", "2026-01-05 23:15", ["treasury"]),  # 18:15 in New York
        ("2026-07-06 12:00", "2026-07-06 22:15", ["treasury"]),  # the same in summer
        ("2026-03-07 20:00", "2026-03-09 22:14", []),  # across the start of daylight saving time
        ("2026-03-07 20:00", "2026-03-09 22:15", ["treasury"]),
        ("2026-01-10 03:30", "2026-01-12 20:00", ["spotify"]),  # over a weekend
        ("2026-01-05 12:00", "2026-06-01 00:00", ["treasury", "spotify"]),
    ],
)
def test_source_is_overdue_after_fire_time(schedules, settings, fetched_at, now, expected):
    fetch_times = dict.fromkeys(("treasury", "jse", "spotify"), parse_utc(fetched_at))
    assert schedules.find_overdue_sources(settings, fetch_times, parse_utc(now)) == expected


@pytest.mark.slow
def test_live_prices_and_unfetched_sources_are_overdue(schedules, settings, monkeypatch):
    now = parse_utc("2026-01-05 17:00")
    assert schedules.find_overdue_sources(settings, {"treasury": None, "spotify": now}, now) == [
        "treasury",
        "jse",
    ]
    monkeypatch.setenv("EIGENHOUSE_YAHOO_ENABLED", "true")
    fetch_times = dict.fromkeys(("treasury", "jse", "spotify"), parse_utc("2026-01-05 12:00"))
    assert schedules.find_overdue_sources(load_settings(), fetch_times, now) == ["jse"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "value"),
    [("cron", "daily"), ("cron", "0 0 31 2 *"), ("timezone", "New York"), ("timezone", "America")],
)
def test_invalid_schedule_raises(schedules, monkeypatch, key, value):
    monkeypatch.setenv(f"EIGENHOUSE_SPOTIFY_{key.upper()}", value)
    settings = load_settings()
    with pytest.raises(SettingsError, match=f"spotify.{key}: '{value[:5]}"):
        schedules.build_schedules(settings, get_source(settings, "spotify"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cron", "fire_time"),
    [
        ("@daily", "2026-01-06 00:00"),
        ("* * * * * */20", "2026-01-05 12:00:20"),  # a sixth field is seconds
        ("0 12 * * *", "2026-01-06 12:00"),  # a fire time equal to the fetch time is not missed
        ("0 0 L * *", "2026-01-31 00:00"),
    ],
)
def test_extended_cron_syntax_sets_fire_time(schedules, monkeypatch, cron, fire_time):
    monkeypatch.setenv("EIGENHOUSE_SPOTIFY_CRON", cron)
    settings = load_settings()
    fetch_times = {"spotify": parse_utc("2026-01-05 12:00")}
    one_second_before = parse_utc(fire_time) - dt.timedelta(seconds=1)
    assert schedules.build_schedules(settings, get_source(settings, "spotify"))
    assert "spotify" not in schedules.find_overdue_sources(settings, fetch_times, one_second_before)
    assert "spotify" in schedules.find_overdue_sources(settings, fetch_times, parse_utc(fire_time))


def test_worker_environment_has_absolute_paths(monkeypatch, tmp_path):
    monkeypatch.setenv("EIGENHOUSE_HOME", "relative")
    assert "EIGENHOUSE_CONFIG" not in build_worker_environment(load_settings())
    (tmp_path / ".env").write_text("EIGENHOUSE_CONFIG=custom.toml\nSPOTIFY_CLIENT_SECRET=synthetic")
    (tmp_path / "custom.toml").touch()
    paths = {
        "EIGENHOUSE_HOME": str(tmp_path / "relative"),
        "EIGENHOUSE_CONFIG": str(tmp_path / "custom.toml"),
    }
    assert build_worker_environment(load_settings()) == paths | TELEMETRY_OPT_OUT


def test_password_is_stable_per_home_and_no_proxy_is_unchanged(settings, monkeypatch):
    monkeypatch.setattr(os, "environ", {"no_proxy": "*", "PREFECT_API_KEY": "synthetic"})
    configure_client("http://127.0.0.1:9", settings.paths)
    password = os.environ["PREFECT_API_AUTH_STRING"]
    assert os.environ["no_proxy"] == "*"
    assert "NO_PROXY" not in os.environ
    assert "PREFECT_API_KEY" not in os.environ
    configure_client("http://127.0.0.1:9", settings.paths)
    assert (
        os.environ["PREFECT_API_AUTH_STRING"]
        == password
        == get_password_path(settings.paths).read_text().strip()
    )
    configure_client("http://127.0.0.1:9", HomePaths(settings.home / "other"))
    assert os.environ["PREFECT_API_AUTH_STRING"] != password


def test_unlocked_address_file_is_ignored(settings):
    settings.paths.prefect_directory.mkdir(parents=True)
    (settings.paths.prefect_directory / "address").write_text("http://127.0.0.1:9")
    assert find_served_url(settings.paths) is None


@pytest.mark.parametrize(
    ("failure_count", "status", "attempt_count"),
    [(0, 200, 1), (3, 200, 4), (99, 503, middleware.MAX_ATTEMPTS)],
)
def test_busy_response_is_retried(monkeypatch, failure_count, status, attempt_count):
    monkeypatch.setattr(middleware, "BACKOFF_SECONDS", 0)
    bodies = []

    async def create(request):
        bodies.append(await request.body())
        if len(bodies) <= failure_count:
            raise OSError("database is locked")
        return Response()

    handlers = {Exception: lambda request, error: Response(status_code=503)}
    app = Starlette(routes=[Route("/", create, methods=["POST"])], exception_handlers=handlers)

    async def post():
        transport = httpx.ASGITransport(middleware.BusyRetryMiddleware(app), raise_app_exceptions=False)
        async with httpx.AsyncClient(transport=transport) as client:
            return await client.post("http://127.0.0.1/", content=b"a run")

    assert asyncio.run(post()).status_code == status
    assert bodies == [b"a run"] * attempt_count


def test_artifact_escapes_markdown(settings):
    now = dt.datetime(2026, 1, 5)
    run = Run("1", RunKind.FIT, "my_name", RunOutcome.OK, now, now, message="a|b\n<b>_c_ ![d](http://e)")
    assert render_run_summary(settings.paths, [run]).splitlines()[-1] == (
        r"| my_name | fit | ok | 0 | 0 | 0 | 0 | a\|b \<b\>\_c\_ \!\[d\](http\://e) |"
    )


def test_invalid_date_fails_before_server_starts(capsys, settings):
    with pytest.raises(SystemExit):
        main(["run", "--since", "May"])
    assert "'May' is not" in capsys.readouterr().err
    assert not settings.home.exists()


def test_unknown_source_fails_before_server_starts(settings):
    result = run_cli("run", "bonds")
    assert "'bonds'" in result.stderr
    assert "treasury" in result.stderr
    assert not settings.home.exists()


@pytest.mark.parametrize("command", ["run", "demo", "serve"])
def test_read_only_home_gives_one_line(command, settings, monkeypatch):
    settings.home.mkdir()
    # Permissions do not apply to root, as which the tests may run.
    monkeypatch.setattr(os, "access", lambda path, mode: not (path == settings.home and mode & os.W_OK))
    with patch.dict(os.environ):
        result = run_cli(command)
    assert result.stderr.splitlines() == [
        f"The home {settings.home} is read-only. Make it writable, or choose another with --home."
    ]
    assert list(settings.home.iterdir()) == []


def test_runtime_locks_follow_nfs_rules(settings, monkeypatch):
    operations = patch_flock_as_nfs(monkeypatch)
    monkeypatch.setattr(ManagedServer, "start", lambda server: setattr(server, "process", Mock()))
    with patch.dict(os.environ), select_server_for_serve(settings.paths, 0) as server:
        del os.environ["PREFECT_API_URL"]
        with select_server_for_run(settings.paths, settings.paths) as temporary_server:
            assert temporary_server is None
            assert os.environ["PREFECT_API_URL"] == f"{server.url}/api"
    assert find_served_url(settings.paths) is None
    assert operations == {fcntl.LOCK_SH, fcntl.LOCK_EX}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sources", "expected"), [(None, "treasury, jse, spotify"), (["ecb"], "ecb"), ([], "no source")]
)
def test_crash_notification_names_the_sources(use_prefect_settings, sources, expected):
    from eigenhouse.flows.notifications import notify_crash

    with Webhook() as webhook, patch.dict(os.environ, webhook.environment):
        notify_crash(Mock(), Mock(parameters={"sources": sources}), Mock(message="killed"))
    assert webhook.messages[0]["problems"] == [f"The refresh of {expected} crashed: killed"]
