"""`serve`, with a real server, scheduler and runners."""

import datetime as dt
import os
import socket

import httpx
import pytest

from eigenhouse.tasks.pipeline.load import fetch_source
from tests.flows.harness import (
    NO_SCHEDULES,
    PrefectApi,
    find_free_port,
    query_home,
    query_prefect_database,
    wait_until,
)
from tests.servers import faults
from tests.servers.prices import PinnedFileServer
from tests.support import build_config_enabling, run_cli, write_config

FLOW_PROCESS_MODULE = "eigenhouse.flows.runtime.flow_process"

pytestmark = pytest.mark.slow

LAST_DATE_QUERY = "SELECT max(date) FROM yield_curve_factors WHERE analysis = 'yield_levels'"
FETCH_OUTCOMES_QUERY = (
    "SELECT outcome FROM runs WHERE kind = 'fetch' AND subject = 'treasury' ORDER BY run_id"
)


@pytest.fixture(autouse=True)
def fast_settings(shell):
    shell.variables |= NO_SCHEDULES | {"PREFECT_RUNNER_POLL_FREQUENCY": "2"}
    write_config(build_config_enabling("yield_levels"))


def start_serve(shell):
    command = shell.start("serve")
    command.wait_for_output("Serving.")
    return command


def test_schedule_fires_twice_and_updates_factors(shell, api, start_loopback_server, treasury):
    start_loopback_server(PinnedFileServer())
    first_day, second_day = treasury.history.index[-2:].date
    treasury.end_date = first_day
    write_config(build_config_enabling("yield_levels") + "serve.prefix = 'timed-'")
    shell.variables |= {"EIGENHOUSE_TREASURY_CRON": "* * * * * */2", "EIGENHOUSE_JSE_CRON": "* * * * * */2"}
    with shell.load_settings_in_process() as settings:
        fetch_source(settings, "jse")
    command = start_serve(shell)

    def list_completed_scheduled_runs():
        runs = api.list_flow_runs("timed-treasury")
        return [run for run in runs if run["auto_scheduled"] and run["state_type"] == "COMPLETED"]

    wait_until(list_completed_scheduled_runs)
    assert query_home(shell.home, LAST_DATE_QUERY) == [(first_day,)]
    treasury.end_date = second_day
    wait_until(
        lambda: (
            len(list_completed_scheduled_runs()) >= 2
            and query_home(shell.home, LAST_DATE_QUERY) == [(second_day,)]
        )
    )

    # Runs take longer than the interval, but each deletes the older queued runs when it starts.
    older_runs_filter = {
        "deployment_id": {"any_": [api.get_deployment("timed-treasury")["id"]]},
        "state": {"type": {"any_": ["SCHEDULED"]}},
        "expected_start_time": {"before_": list_completed_scheduled_runs()[-1]["start_time"]},
    }
    assert api.call("POST", "flow_runs/count", flow_runs=older_runs_filter) == 0
    # The pinned file, once loaded, has no schedule; a source without a cron expression never runs.
    assert api.get_deployment("timed-jse")["schedules"] == []
    assert api.list_flow_runs("timed-jse") == api.list_flow_runs("timed-spotify") == []
    assert api.get_deployment("timed-treasury")["schedules"][0]["schedule"]["timezone"] == "America/New_York"
    assert (shell.home / "report.html").exists()

    command.process.terminate()
    command.wait_for_exit(0)
    assert shell.list_processes() == []
    assert not {"PENDING", "RUNNING"} & set(api.list_states("timed-treasury"))
    assert api.get_deployment("timed-treasury")["paused"]
    assert "treasury: fetch ok" in command.stderr


def test_serve_recovers_from_killed_processes(shell, treasury, webhook):
    """The scenarios share one test because each server takes seconds to start."""
    port = find_free_port()
    shell.variables |= {
        "EIGENHOUSE_SERVE_PORT": str(port),
        "EIGENHOUSE_TREASURY_CRON": "0 0 29 2 *",
        "EIGENHOUSE_HTTP_TIMEOUT_SECONDS": "600",  # a shutdown that waits for a request fails the test
    }
    treasury.inject_fault(faults.wait_forever, times=None)
    command = start_serve(shell)
    api = PrefectApi(f"http://127.0.0.1:{port}", shell.home)
    error_output = shell.start("serve").wait_for_exit(1).stderr
    assert f"already running for {shell.home}, with its UI at {api.url}" in error_output

    command = check_catch_up_after_sigkill(shell, command, api, treasury, webhook)
    command.find_server_process().kill()
    command.wait_for_output("Restarting it")
    check_killed_run_notifies_and_releases_lock(shell, api, treasury, webhook)
    check_ctrl_c_cancels_active_run(shell, command, api, treasury)
    assert len(webhook.messages) == 2


def check_catch_up_after_sigkill(shell, command, api, treasury, webhook):
    wait_until(lambda: treasury.requests)
    for days in (1, 2, 3):  # the backlog of three days of downtime
        state_details = {"scheduled_time": (dt.datetime.now(dt.UTC) - dt.timedelta(days)).isoformat()}
        api.create_flow_run(
            "treasury", {"type": "SCHEDULED", "state_details": state_details}, tags=["auto-scheduled"]
        )
    command.process.kill()
    treasury.clear_faults()
    treasury.inject_fault(faults.respond_with_status(403), times=None)

    command = start_serve(shell)
    # Only `serve` and its server remain, so all processes of the killed `serve` have exited.
    wait_until(lambda: "FAILED" in api.list_states("treasury") and len(shell.list_processes()) == 2)
    assert api.list_states("treasury") == ["CRASHED", "FAILED"]
    assert [run["tags"] for run in api.list_flow_runs("treasury")] == [["catch-up"]] * 2
    assert query_home(shell.home, FETCH_OUTCOMES_QUERY) == [("interrupted",), ("failed",)]
    assert ["403" in message["text"] for message in webhook.messages] == [True]
    return command


def start_blocked_run(api, treasury, **fields):
    treasury.clear_faults()
    treasury.inject_fault(faults.wait_forever, times=None)
    treasury.requests.clear()
    api.create_flow_run("treasury", **fields)
    wait_until(lambda: treasury.requests)


def check_killed_run_notifies_and_releases_lock(shell, api, treasury, webhook):
    start_blocked_run(api, treasury, parameters={"since": str(treasury.history.index[0].date())})
    waiting_command = shell.start("run", "treasury")
    waiting_command.wait_for_output("waiting for another run")
    treasury.clear_faults()
    (worker,) = [process for process in shell.list_processes() if FLOW_PROCESS_MODULE in process.cmdline()]
    worker.kill()

    assert "temporary" not in waiting_command.wait_for_exit(0).stderr
    assert api.get_last_command_run()["state_type"] == "COMPLETED"
    assert query_home(shell.home, FETCH_OUTCOMES_QUERY)[2:] == [("interrupted",), ("ok",)]
    assert query_home(shell.home, "SELECT count(*) FROM treasury_yields") == [
        (treasury.history.count().sum(),)
    ]
    wait_until(lambda: webhook.messages[1:] and api.list_states("treasury")[2:] == ["CRASHED"])
    assert "The refresh of treasury crashed" in webhook.messages[1]["text"]


def check_ctrl_c_cancels_active_run(shell, command, api, treasury):
    start_blocked_run(api, treasury)
    assert [p.pid for p in shell.list_processes() if os.getpgid(p.pid) == command.process.pid] == [
        command.process.pid
    ]
    command.send_ctrl_c()
    command.wait_for_exit(0)
    assert shell.list_processes() == []
    assert query_home(shell.home, FETCH_OUTCOMES_QUERY)[4:] == [("interrupted",)]
    assert ("CANCELLED",) in query_prefect_database(shell.home, "SELECT state_type FROM flow_run")


def test_ui_is_served_and_api_requires_password(shared_server):
    with httpx.Client(base_url=shared_server.url, follow_redirects=True, timeout=60) as browser:
        assert "<html" in browser.get("/").text
        assert browser.get("/ui-settings").json()["api_url"] == f"{shared_server.url}/api"
        assert browser.post("/api/deployments/filter").status_code == 401
        assert browser.post("/api/deployments/filter", auth=("eigenhouse", "wrong")).status_code == 401
        preflight_headers = {"Origin": "https://example.com", "Access-Control-Request-Method": "POST"}
        assert browser.options("/api/deployments/filter", headers=preflight_headers).status_code == 400
    server = shared_server.call("GET", "admin/settings")["server"]
    assert server["analytics_enabled"] is False
    assert {"events", "flow_runs"} <= set(server["services"]["db_vacuum"]["enabled"])
    parameters = shared_server.get_deployment("shared-spotify")["parameter_openapi_schema"]["properties"]
    assert set(parameters) == {"sources", "since", "refit", "report"}


def test_port_in_use_is_reported(monkeypatch):
    monkeypatch.setattr("eigenhouse.flows.runtime.server.BIND_TIMEOUT_SECONDS", 0)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        monkeypatch.setenv("EIGENHOUSE_SERVE_PORT", str(port))
        result = run_cli("serve")
    assert result.exit_code == 1
    assert f"Cannot listen on port {port}: it is already in use" in result.stderr
