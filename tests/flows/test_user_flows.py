"""The refresh flow and the public tasks as parts of a user's own flow."""

import json

import pytest

from tests.flows.harness import query_home, wait_until
from tests.flows.test_run import assert_secrets_absent
from tests.flows.webhook import TOKEN
from tests.servers import faults
from tests.servers.music import BASIC_CREDENTIALS, CLIENT_SECRET, TOKEN_PREFIX, SpotifyServer
from tests.shared_data import ROOT
from tests.support import build_config_enabling, read_code_blocks, write_config

pytestmark = pytest.mark.slow

EMPTY_REFRESH_SCRIPT = """
from prefect import flow
from eigenhouse.flows.refresh import refresh

@flow
def parent():
    refresh(sources=[])

parent()
"""
FAILING_SCRIPT = """
from prefect import flow
from eigenhouse.flows.tasks import load_source, refit_analyses

@flow
def failing():
    for state in (
        load_source("bonds", return_state=True),
        load_source("jse", return_state=True),
        refit_analyses("jse", return_state=True),
    ):
        print(state.type.value, repr(state.result(raise_on_failure=False))[:40])

failing()
"""


def run_script(shell, script, **variables):
    (shell.directory / "user_flow.py").write_text(script)
    return shell.start(module="user_flow", DO_NOT_TRACK="1", **variables)


def test_documented_flow_records_no_secret_or_rows(
    shell, api, start_loopback_server, treasury, prices, webhook
):
    start_loopback_server(SpotifyServer())
    write_config(build_config_enabling("yield_levels"))
    (script,) = read_code_blocks(ROOT / "docs/operations.md", "python")

    # With persistence on by default, Prefect would write any result to the user's home.
    command = run_script(shell, script, PREFECT_RESULTS_PERSIST_BY_DEFAULT="true").wait_for_exit(0)

    parent, subflow = [run for run in api.list_flow_runs() if not run["deployment_id"]][-2:]
    assert [parent["state_type"], subflow["state_type"]] == ["COMPLETED", "COMPLETED"]
    assert subflow["parent_task_run_id"]
    assert "yield_levels ok" in command.stdout
    assert query_home(shell.home, "SELECT analysis FROM fits ORDER BY ALL") == [
        ("tracks",),
        ("yield_levels",),
    ]
    assert api.get_task_states(subflow)["load jse"] == "COMPLETED"

    def read_task_runs():
        records = api.call("POST", "task_runs/filter", flow_runs={"id": {"any_": [parent["id"]]}})
        return records if {record["state_type"] for record in records} == {"COMPLETED"} else None

    task_runs = wait_until(read_task_runs)
    assert {"load treasury", "load spotify", "refit"} <= {record["name"] for record in task_runs}
    assert {record["state"]["data"] for record in task_runs if "eigenhouse" not in record["name"]} == {None}
    assert max(len(json.dumps(record)) for record in [*task_runs, subflow]) < 4000
    assert api.read_logs(parent).count("treasury: fetch ok") == 1
    assert_secrets_absent((CLIENT_SECRET, BASIC_CREDENTIALS, TOKEN_PREFIX, TOKEN), shell.directory, api.home)


def test_failed_load_or_fit_fails_its_task(shell, api, prices):
    prices.inject_fault(faults.respond_with_status(403), times=None)
    (shell.directory / "one_row.csv").write_text("a,b\n1,2\n")
    write_config("[analyses.broken]\nfiles = ['one_row.csv']\ncolumns = ['missing']")

    command = run_script(shell, FAILING_SCRIPT, PREFECT_LOGGING_LEVEL="CRITICAL").wait_for_exit(0)

    assert [line.partition("(")[0] for line in command.stdout.splitlines()] == [
        "FAILED SettingsError",
        "FAILED SourceError",
        "FAILED FitError",
    ]


def test_empty_source_list_fetches_nothing(shell, api, treasury, prices):
    run_script(shell, EMPTY_REFRESH_SCRIPT).wait_for_exit(0)

    assert api.get_task_states(api.get_last_command_run()) == {"summarise": "COMPLETED"}
    assert treasury.requests == prices.requests == []
