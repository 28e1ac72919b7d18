from contextlib import ExitStack, closing

import pytest

from eigenhouse.flows.runtime.environment import TELEMETRY_OPT_OUT
from tests.flows.harness import (
    NO_SCHEDULES,
    PrefectApi,
    Shell,
    clear_user_settings,
    find_free_port,
    generate_recent_yields,
)
from tests.flows.webhook import Webhook
from tests.servers.prices import PinnedFileServer
from tests.servers.treasury import TreasuryServer

# By default, the scheduler can take a minute to detect a deployment.
FAST_SCHEDULER_VARIABLES = {
    "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "5",
    "PREFECT_SERVER_SERVICES_SCHEDULER_MAX_RUNS": "20",
}


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    """A `serve` without schedules, which other tests use as an external Prefect server."""
    with closing(Shell(tmp_path_factory.mktemp("shared-server"))) as shell:
        port = find_free_port()
        variables = {"EIGENHOUSE_SERVE_PORT": str(port), **NO_SCHEDULES, **FAST_SCHEDULER_VARIABLES}
        (shell.directory / "eigenhouse.toml").write_text("[serve]\nprefix = 'shared-'")
        with clear_user_settings():
            shell.start("serve", **variables).wait_for_output("Serving.")
        yield PrefectApi(f"http://127.0.0.1:{port}", shell.home)


@pytest.fixture
def shell(tmp_path):
    with closing(Shell(tmp_path)) as shell:
        yield shell


@pytest.fixture
def api(shell, shared_server):
    shell.variables |= shared_server.environment
    return shared_server


@pytest.fixture
def use_prefect_settings(monkeypatch, tmp_path):
    """Import Prefect in this process, and return a context manager that overrides its settings."""
    for name, value in {**TELEMETRY_OPT_OUT, "PREFECT_HOME": str(tmp_path / "prefect")}.items():
        monkeypatch.setenv(name, value)
    from prefect import settings

    return lambda **values: settings.temporary_settings({getattr(settings, k): v for k, v in values.items()})


@pytest.fixture
def start_loopback_server(shell):
    """Return a function that starts a loopback server and configures the shell's commands to use it."""
    with ExitStack() as stack:

        def start_server(server):
            shell.variables |= stack.enter_context(server).environment
            return server

        yield start_server


@pytest.fixture
def treasury(start_loopback_server):
    return start_loopback_server(TreasuryServer(generate_recent_yields()))


@pytest.fixture
def prices(start_loopback_server, shell):
    # The synthetic file's dates have no R class, so they parse as spreadsheet serials, 70 years early.
    (shell.directory / "eigenhouse.toml").write_text("[analyses.sa_indices_raw]\nstart = 1900-01-01")
    return start_loopback_server(PinnedFileServer())


@pytest.fixture
def webhook(start_loopback_server):
    return start_loopback_server(Webhook())
