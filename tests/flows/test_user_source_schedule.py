"""A user's URL source under `serve`, with a real server and scheduler."""

import pandas as pd
import pytest

from eigenhouse.configs.loader import load_settings
from tests.flows.harness import NO_SCHEDULES, query_home, wait_until
from tests.servers.curves import FileServer, generate_curve
from tests.support import write_config

pytestmark = pytest.mark.slow

TOKEN = "schedule-test-token"
LAST_DATE_QUERY = "SELECT max(date) FROM yield_curve_factors WHERE analysis = 'swaps_changes'"


def test_url_schedule_fires_twice_and_leaks_no_credential(shell, api, start_loopback_server):
    history = generate_curve(pd.bdate_range("2024-01-01", periods=40), ["1Y", "2Y", "5Y", "10Y"])
    server = start_loopback_server(FileServer(history[:-1].to_csv().encode()))
    write_config("""
        serve.prefix = "user-"
        [sources.swaps]
        kind = "curve"
        url = "http://${FILE_HOST}/swaps.csv?token=${SWAPS_TOKEN}"
        cron = ["* * * * * */2"]
    """)
    shell.variables |= NO_SCHEDULES | {"PREFECT_RUNNER_POLL_FREQUENCY": "2", "SWAPS_TOKEN": TOKEN}
    command = shell.start("serve")
    command.wait_for_output("Serving.")

    def list_completed_scheduled_runs():
        runs = api.list_flow_runs("user-swaps")
        return [run for run in runs if run["auto_scheduled"] and run["state_type"] == "COMPLETED"]

    wait_until(list_completed_scheduled_runs)
    assert query_home(shell.home, LAST_DATE_QUERY) == [(history.index[-2].date(),)]
    server.content = history.to_csv().encode()
    wait_until(lambda: query_home(shell.home, LAST_DATE_QUERY) == [(history.index[-1].date(),)])
    wait_until(lambda: len(list_completed_scheduled_runs()) >= 2)

    assert server.requests[0].query == {"token": TOKEN}
    assert api.get_task_states(list_completed_scheduled_runs()[0])["load swaps"] == "COMPLETED"
    assert api.get_deployment("user-ecb")["schedules"] == []
    assert query_home(shell.home, "SELECT DISTINCT subject FROM runs WHERE kind = 'fetch'") == [("swaps",)]
    paths = [path for home in (api.home, shell.home) for path in home.rglob("prefect.db*")]
    assert paths
    assert not any(TOKEN.encode() in path.read_bytes() for path in paths)
    assert TOKEN not in command.stderr + command.stdout
    command.send_ctrl_c()
    command.process.wait()


def test_deploy_stores_no_credential_and_deletes_removed_source(api, use_prefect_settings):
    api.call("POST", "work_pools/", name="user-pool", type="process")
    prefix_config = "serve.prefix = 'deployed-'\n"
    with use_prefect_settings(**api.environment):
        from eigenhouse.flows.deployments import deploy_to_work_pool

        write_config(
            f"{prefix_config}[sources.swaps]\nkind = 'curve'\nurl = 'http://127.0.0.1:9/?token={TOKEN}'"
        )
        deploy_to_work_pool(load_settings(), "user-pool")
        assert TOKEN not in str(api.get_deployment("deployed-swaps"))
        names = {deployment["name"] for deployment in api.call("POST", "deployments/filter")}
        write_config(prefix_config)
        deploy_to_work_pool(load_settings(), "user-pool")
    assert names - {d["name"] for d in api.call("POST", "deployments/filter")} == {"deployed-swaps"}
