"""`demo` and `run` with a temporary Prefect server."""

import re
import shlex
import signal
import stat
import time
from compression import zstd
from importlib.metadata import version
from importlib.resources import files

import httpx
import pytest

from eigenhouse.configs.paths import HomePaths
from eigenhouse.flows.runtime.environment import TELEMETRY_OPT_OUT
from eigenhouse.flows.runtime.server import get_password_path
from tests.flows.harness import (
    find_free_port,
    query_home,
    query_prefect_database,
    wait_until,
)
from tests.servers import faults
from tests.support import run_cli, run_cli_checked

pytestmark = pytest.mark.slow

RUNNING_TASKS_QUERY = "SELECT name FROM task_run WHERE state_type = 'RUNNING'"


def test_demo_ignores_user_settings_proxy_and_system_time_zones(shell, webhook, shared_server):
    config = "[analyses.yield_levels]\nenabled = false\n[dask]\naddress = 'tcp://127.0.0.1:9'"
    (shell.directory / "eigenhouse.toml").write_text(config)
    home = shell.home / "demo"
    socks_proxy = f"socks5://127.0.0.1:{find_free_port()}"

    # An empty PYTHONTZPATH hides the system's time-zone database.
    first = shell.start("demo", all_proxy=socks_proxy, PYTHONTZPATH="").wait_for_exit(0)

    assert shell.list_processes() == []
    assert list(shell.home.iterdir()) == [home]
    assert list((shell.directory / "user").iterdir()) == []
    assert webhook.messages == []
    assert not [text for text in ("Could not", "No input", " | ", "Warning") if text in first.stderr]
    assert all(text in first.stderr for text in ("Starting", "reading", "fitting", "Writing the report"))
    assert first.stdout.count("(synthetic data)") == 4
    assert all(word in first.stdout for word in ("level", "slope", "curvature", "30 Yr", "cluster_name"))
    assert str(home / "report.html") in first.stdout
    assert query_home(home, "SELECT count(*) FROM fits WHERE analysis = 'sa_indices'") == [(1,)]
    tasks = query_prefect_database(home, "SELECT state_type, count(*) FROM task_run GROUP BY 1")
    assert tasks == [("COMPLETED", 8 + len(query_home(home, "FROM fits")))]
    assert (home / "prefect/server.log").read_text() == ""

    _, *arguments = shlex.split(first.stdout.splitlines()[-1])
    assert "2024-12-31" in run_cli_checked(*arguments).stdout
    assert "holds the demo's synthetic data" in run_cli("run", "--home", home).stderr
    assert shell.start("demo", **shared_server.environment).wait_for_exit(0).stdout == first.stdout


def assert_server_is_private(shell, command):
    (address,) = {c.laddr for c in command.find_server_process().net_connections() if c.status == "LISTEN"}
    assert address.ip == "127.0.0.1"
    assert httpx.post(f"http://127.0.0.1:{address.port}/api/flow_runs/filter", timeout=60).status_code == 401
    path = get_password_path(HomePaths(shell.home))
    assert [stat.S_IMODE(p.stat().st_mode) for p in (path, path.parent)] == [0o600, 0o700]
    assert not any(path.read_text().strip() in " ".join(p.cmdline()) for p in shell.list_processes())


def create_outdated_prefect_database(home):
    """Return the path of the version marker, which makes the next server run Prefect's migrations."""
    directory = HomePaths(home).prefect_directory
    directory.mkdir(parents=True)
    template = files("eigenhouse.flows.runtime").joinpath("prefect.db.zst").read_bytes()
    (directory / "prefect.db").write_bytes(zstd.decompress(template))
    (directory / "migrated-for").write_text("3.9.0")
    return directory / "migrated-for"


def insert_expired_flow_run(home):
    for statement in (
        "INSERT INTO flow (name) VALUES ('old')",
        """INSERT INTO flow_run (flow_id, name, state_type, end_time)
           SELECT id, name, 'COMPLETED', '2020-01-01 00:00:00.000000' FROM flow WHERE name = 'old'""",
        "INSERT INTO artifact (flow_run_id) SELECT id FROM flow_run",
    ):
        query_prefect_database(home, statement)


def test_concurrent_runs_serialize_and_private_servers_exit(shell, treasury):
    marker_path = create_outdated_prefect_database(shell.home)
    insert_expired_flow_run(shell.home)
    treasury.inject_fault(faults.wait_forever, times=None)
    commands = [shell.start("run", "treasury", EIGENHOUSE_HTTP_TIMEOUT_SECONDS="600") for _ in range(2)]
    second = wait_until(lambda: next((c for c in commands if "waiting for another run" in c.stderr), None))
    (first,) = set(commands) - {second}
    wait_until(lambda: treasury.requests)
    wait_until(lambda: len(query_prefect_database(shell.home, RUNNING_TASKS_QUERY)) == 2)
    assert_server_is_private(shell, first)
    assert "fetching" not in second.stderr
    assert marker_path.read_text() == version("prefect")

    first.process.kill()
    second.wait_for_output("treasury: fetching")
    assert query_home(shell.home, "SELECT outcome FROM runs") == [("interrupted",)]
    # Prefect's history is retained for 90 days.
    wait_until(lambda: not query_prefect_database(shell.home, "SELECT 1 FROM flow_run WHERE name = 'old'"))
    wait_until(lambda: not query_prefect_database(shell.home, "SELECT 1 FROM artifact"))

    second.process.send_signal(signal.SIGINT)
    second.wait_for_exit(130)
    wait_until(lambda: not shell.list_processes(), timeout_seconds=10)
    assert "The last fetch of treasury was interrupted" in run_cli("status").stdout
    assert ("CANCELLED",) in query_prefect_database(shell.home, "SELECT state_type FROM flow_run")


@pytest.mark.parametrize(
    ("command_name", "output", "delay_seconds"),
    [
        ("run", "Starting a temporary", 0),
        ("run", "Starting a temporary", 0.7),  # during the import of Prefect
        ("run", "treasury: fetching", 0),
        ("demo", "reading", 0),
    ],
)
def test_ctrl_c_during_startup_gives_one_line(shell, treasury, command_name, output, delay_seconds):
    treasury.inject_fault(faults.wait_forever, times=None)
    command = shell.start(command_name)
    command.wait_for_output(output)
    time.sleep(delay_seconds)
    assert_ctrl_c_stops(shell, command)


def test_ctrl_c_during_fits_cancels_flow_run(shell):
    home = shell.home / "demo"
    command = shell.start("demo")
    command.wait_for_output("fitting")
    assert_ctrl_c_stops(shell, command)
    assert query_prefect_database(home, "SELECT state_type FROM flow_run") == [("CANCELLED",)]


def assert_ctrl_c_stops(shell, command):
    for _ in range(2):  # as `timeout` sends it
        command.send_ctrl_c()
    command.wait_for_exit(130)
    assert command.stderr.splitlines()[-1] == "Stopped."
    assert command.stderr.count("Stopped.") == 1
    assert not re.search("failed|Unexpected|Could not|Exception", command.stderr)
    assert shell.list_processes() == []


def test_new_database_has_schema_of_prefect_migrations(shell, shared_server):
    reference_home = shell.directory / "reference"
    variables = TELEMETRY_OPT_OUT | {"PREFECT_HOME": str(HomePaths(reference_home).prefect_directory)}
    HomePaths(reference_home).prefect_directory.mkdir(parents=True)
    shell.start("server", "database", "upgrade", "--yes", module="prefect", **variables).wait_for_exit(0)

    def read_schema(home):
        definitions = query_prefect_database(home, "SELECT name, coalesce(sql, '') FROM sqlite_master")
        # Alembic writes a table's constraints in no fixed order.
        schema = {name: sorted(line.strip(" ,\t") for line in sql.splitlines()) for name, sql in definitions}
        return schema, query_prefect_database(home, "SELECT * FROM alembic_version")

    assert read_schema(shared_server.home) == read_schema(reference_home)
