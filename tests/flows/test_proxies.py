"""Proxy variables govern how sources are reached, and never the connection to a loopback Prefect server."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.flows.harness import NO_SCHEDULES, PrefectApi, find_free_port, query_prefect_database, wait_until
from tests.support import build_config_enabling, write_config

pytestmark = pytest.mark.slow


class RefusingProxy(ThreadingHTTPServer):
    """Records the target of each request, and responds with 403."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.targets = []
        self.environment = {
            "http_proxy": f"http://127.0.0.1:{self.server_port}",
            "all_proxy": f"socks5://127.0.0.1:{find_free_port()}",
        }
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception_info):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def refuse_request(self):
        self.server.targets.append(self.path)
        self.send_response_only(403)
        self.end_headers()

    do_GET = do_POST = do_PATCH = do_CONNECT = refuse_request


@pytest.fixture
def proxy(start_loopback_server, shell):
    write_config(build_config_enabling("yield_levels"))
    shell.variables |= {"no_proxy": "", "NO_PROXY": ""}
    return start_loopback_server(RefusingProxy())


def test_wildcard_no_proxy_applies_and_early_load_is_recorded(shell, proxy, treasury):
    shell.start("run", "treasury", no_proxy="*").wait_for_exit(0)

    assert proxy.targets == []
    assert shell.list_processes() == []
    assert query_prefect_database(shell.home, "SELECT state_type FROM flow_run") == [("COMPLETED",)]
    tasks = query_prefect_database(shell.home, "SELECT name FROM task_run WHERE state_type = 'COMPLETED'")
    assert "load treasury" in [name.rpartition("-")[0] for (name,) in tasks]
    logs = query_prefect_database(shell.home, "SELECT message FROM log WHERE flow_run_id IS NOT NULL")
    assert logs.count(("treasury: fetching",)) == 1


def test_run_sends_only_sources_to_proxy(shell, proxy, treasury):
    command = shell.start("run", "treasury").wait_for_exit(1)

    assert "HTTP 403" in command.stderr
    assert {target.startswith(treasury.url) for target in proxy.targets} == {True}
    assert ("FAILED",) in query_prefect_database(shell.home, "SELECT state_type FROM task_run")


def test_serve_sends_only_sources_to_proxy(shell, proxy, treasury):
    port = find_free_port()
    shell.variables |= NO_SCHEDULES | {"EIGENHOUSE_TREASURY_CRON": "0 0 1 1 *", "PYTHONTZPATH": ""}
    command = shell.start("serve", EIGENHOUSE_SERVE_PORT=str(port), PREFECT_RUNNER_POLL_FREQUENCY="2")
    command.wait_for_output("Serving.")
    api = PrefectApi(f"http://127.0.0.1:{port}", shell.home)

    wait_until(lambda: {"FAILED", "CRASHED"} & set(api.list_states("treasury")))

    assert api.get_task_states(api.list_flow_runs("treasury")[0])["load treasury"] == "FAILED"
    assert {target.startswith(treasury.url) for target in proxy.targets} == {True}
    command.send_ctrl_c()
    command.wait_for_exit(0)
