"""Runs the command line in subprocesses, and queries a real Prefect server."""

import datetime as dt
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
import uuid
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import httpx
import psutil

from eigenhouse.configs.loader import load_settings
from eigenhouse.configs.paths import HomePaths
from eigenhouse.flows.runtime.server import get_password_path
from eigenhouse.tasks.demo.generators import generate_yield_history
from eigenhouse.tasks.sources.calendars import US_BOND_CALENDAR
from eigenhouse.warehouse.connection import open_read_only

TIMEOUT_SECONDS = 240
MARKER_VARIABLE = "TEST_PROCESS_MARK"
NO_SCHEDULES = {f"EIGENHOUSE_{source}_CRON": ";" for source in ("TREASURY", "JSE", "SPOTIFY")}


def wait_until(condition, timeout_seconds=TIMEOUT_SECONDS):
    deadline, poll_interval = time.monotonic() + timeout_seconds, 0.05
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Timed out after {timeout_seconds} s"
        time.sleep(poll_interval := min(poll_interval * 1.3, 0.5))  # back off: polling competes for CPU
    return result


def clear_user_settings():
    """Hide the user's settings from code that runs outside the per-test isolation."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("EIGENHOUSE_", "PREFECT_"))}
    return patch.dict(os.environ, environment, clear=True)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def generate_recent_yields():
    """Return synthetic yields from the start of last year to today, so that they are not stale."""
    today = US_BOND_CALENDAR.get_today()
    return generate_yield_history(str(dt.date(today.year - 1, 1, 1)), str(today))


def query_home(home, query):
    with open_read_only(HomePaths(home)) as connection:
        return connection.execute(query).fetchall()


class Command:
    """A subprocess whose stdout and stderr are redirected to files."""

    def __init__(self, arguments, directory, environment):
        self._stdout_path, self._stderr_path = (
            directory / f"{uuid.uuid4().hex}.{name}" for name in ("out", "err")
        )
        with self._stdout_path.open("w") as stdout_file, self._stderr_path.open("w") as stderr_file:
            self.process = subprocess.Popen(
                arguments,
                cwd=directory,
                env=environment,
                stdout=stdout_file,
                stderr=stderr_file,
                start_new_session=True,
            )

    @property
    def stdout(self):
        return self._stdout_path.read_text()

    @property
    def stderr(self):
        return self._stderr_path.read_text()

    def wait_for_output(self, text):
        wait_until(lambda: text in self.stderr or self.process.poll() is not None)
        assert text in self.stderr, self.stderr

    def wait_for_exit(self, exit_code):
        assert self.process.wait(TIMEOUT_SECONDS) == exit_code, self.stderr
        assert "Traceback" not in self.stderr or "--verbose" in self.process.args, self.stderr
        return self

    def send_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)

    def find_server_process(self):
        children = psutil.Process(self.process.pid).children()
        return next(
            (c for c in children if "eigenhouse.flows.runtime.server_process" in _get_command_line(c)), None
        )


class Shell:
    """Starts commands with `variables` added, and tracks their descendants by an environment variable."""

    def __init__(self, directory):
        self.directory, self.home = Path(directory), Path(directory) / "home"
        self.variables = {MARKER_VARIABLE: uuid.uuid4().hex, "EIGENHOUSE_HOME": str(self.home)}
        self.variables["HOME"] = str(self.directory / "user")
        (self.directory / "user").mkdir()

    def start(self, *arguments, module="eigenhouse", **variables):
        arguments = [sys.executable, "-m", module, *map(str, arguments)]
        return Command(arguments, self.directory, os.environ | self.variables | variables)

    @contextmanager
    def load_settings_in_process(self, **variables):
        """Yield the settings that a command would load, for calls that need no subprocess."""
        with patch.dict(os.environ, self.variables | variables):
            del os.environ[MARKER_VARIABLE]
            yield load_settings()

    def list_processes(self):
        candidates = psutil.process_iter(["environ"])
        return [
            p
            for p in candidates
            if (p.info["environ"] or {}).get(MARKER_VARIABLE) == self.variables[MARKER_VARIABLE]
        ]

    def close(self):
        for process in self.list_processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()


class PrefectApi:
    def __init__(self, url, home):
        self.url, self.home = url, home
        self.password = get_password_path(HomePaths(home)).read_text().strip()
        self.environment = {"PREFECT_API_URL": f"{url}/api", "PREFECT_API_AUTH_STRING": self.password}
        self._client = httpx.Client(
            base_url=f"{url}/api/",
            auth=tuple(self.password.split(":")),
            headers={"Connection": "close"},  # the server may be restarted between calls
            timeout=TIMEOUT_SECONDS,
            trust_env=False,
        )

    def call(self, method, path, **body):
        response = self._client.request(method, path, json=body)
        return response.raise_for_status().json() if response.status_code != 204 else None

    def list_flow_runs(self, deployment=None):
        """Return the flow runs that are no longer Scheduled, oldest first."""
        deployment_filter = {"deployments": {"name": {"any_": [deployment]}}} if deployment else {}
        started_filter = {"state": {"type": {"not_any_": ["SCHEDULED"]}}}
        return self.call(
            "POST",
            "flow_runs/filter",
            flow_runs=started_filter,
            sort="EXPECTED_START_TIME_ASC",
            **deployment_filter,
        )

    def list_states(self, deployment=None):
        return [run["state_type"] for run in self.list_flow_runs(deployment)]

    def get_last_command_run(self):
        """Return the latest flow run without a deployment."""
        return [run for run in self.list_flow_runs() if not run["deployment_id"]][-1]

    def create_flow_run(self, deployment, state=None, **fields):
        path = f"deployments/{self.get_deployment(deployment)['id']}/create_flow_run"
        return self.call("POST", path, state=state or {"type": "SCHEDULED"}, **fields)

    def get_deployment(self, name):
        return self.call("GET", f"deployments/name/eigenhouse-refresh/{name}")

    def get_task_states(self, run):
        """Wait until the last task is recorded, and return the state types by task name."""

        def read_task_states():
            records = self.call("POST", "task_runs/filter", flow_runs={"id": {"any_": [run["id"]]}})
            task_states = {task["name"].rpartition("-")[0]: task["state_type"] for task in records}
            return task_states if task_states.get("summarise") == "COMPLETED" else None

        return wait_until(read_task_states)

    def read_logs(self, run):
        records = self.call("POST", "logs/filter", logs={"flow_run_id": {"any_": [run["id"]]}})
        return "\n".join(line["message"] for line in records)

    def read_artifact(self, run):
        (artifact,) = self.call("POST", "artifacts/filter", artifacts={"flow_run_id": {"any_": [run["id"]]}})
        return artifact["data"]


def query_prefect_database(home, query):
    with (
        closing(sqlite3.connect(HomePaths(home).prefect_directory / "prefect.db", timeout=30)) as database,
        database,
    ):
        return database.execute(query).fetchall()


def _get_command_line(process):
    with suppress(psutil.NoSuchProcess):
        return process.cmdline()
    return []
