"""The entry point of the managed server's process.

The arguments are the descriptor of a listening socket and `temporary` or `persistent`. The working directory
is the home's Prefect directory. The process writes `ready` to stdout once it accepts requests.
"""

import asyncio
import gc
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import override

from eigenhouse.flows.runtime.environment import API_URL_VARIABLE
from eigenhouse.flows.runtime.middleware import BusyRetryMiddleware
from eigenhouse.flows.runtime.signals import exit_with_parent

RETENTION_DAYS = 90
PERSISTENT_ONLY_SERVICES = (
    "CANCELLATION_CLEANUP",
    "CLEANUP_RECONCILER",
    "EVENT_PERSISTER",
    "FOREMAN",
    "LATE_RUNS",
    "PAUSE_EXPIRATIONS",
    "REPOSSESSOR",
    "SCHEDULER",
    "TRIGGERS",
)
# The server imports these at startup, but does not use them to record a flow run.
DEFERRED_MODULES = ("amplitude", "asyncpg", "key_value", "pathspec", "prefect.blocks.notifications")
# The modules of `prefect.server.api` that a flow run calls. Its start waits for the first four.
FLOW_RUN_ROUTERS = ("root", "flows", "flow_runs", "admin", "task_runs", "logs", "artifacts", "events")


def _build_server_environment(directory: Path, *, is_temporary: bool) -> dict[str, str]:
    api_url = os.environ[API_URL_VARIABLE]
    origin = api_url.removesuffix("/api")
    variables = {
        "API_AUTH_STRING": os.environ["PREFECT_API_AUTH_STRING"],
        "API_BASE_PATH": "/api",
        "API_CORS_ALLOWED_ORIGINS": f"{origin},{origin.replace('127.0.0.1', 'localhost')}",
        "API_CSRF_PROTECTION_ENABLED": "false",  # a web page cannot send the password
        "DATABASE_CONNECTION_URL": "sqlite+aiosqlite:///prefect.db",
        "DATABASE_MIGRATE_ON_START": "false",
        "SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
        "SERVICES_DB_VACUUM_RETENTION_PERIOD": f"P{RETENTION_DAYS}D",
        "UI_API_URL": api_url,
        "UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "UI_STATIC_DIRECTORY": str(directory / "ui"),
    }
    if is_temporary:
        # Not Prefect's "ephemeral" mode, which never deletes old runs.
        variables |= {f"SERVICES_{name}_ENABLED": "false" for name in PERSISTENT_ONLY_SERVICES}
        # Memoization would import every installed Prefect integration, even with no block to register.
        disabled_features = ("REGISTER_BLOCKS_ON_START", "MEMOIZE_BLOCK_AUTO_REGISTRATION", "UI_ENABLED")
        variables |= dict.fromkeys(disabled_features, "false")
    return {f"PREFECT_SERVER_{name}": value for name, value in variables.items()}


def _import_temporary_server() -> None:
    """Import Prefect's server, and postpone the startup work that a single flow run does not need."""
    sys.set_lazy_imports_filter(
        lambda importer, name, _: name.startswith(DEFERRED_MODULES) and not str(importer).startswith(name)
    )
    sys.set_lazy_imports("all")
    from prefect.server import api
    from prefect.server.api import server
    from prefect.settings import Settings

    sys.set_lazy_imports("normal")
    sys.set_lazy_imports_filter(None)
    # FastAPI tries the routers in order, and builds each one's routes when a request first reaches it.
    with suppress(AttributeError):  # only slower, if a later Prefect renames any of these
        first_routers = [getattr(api, name).router for name in FLOW_RUN_ROUTERS]
        other_routers = [router for router in server.API_ROUTERS if router not in first_routers]
        setattr(server, "API_ROUTERS", (*first_routers, *other_routers))  # noqa: B010
    # The key of Prefect's cache of apps, which serializes every setting. This process creates one app.
    setattr(Settings, "hash_key", lambda _: "")  # noqa: B010


def main(descriptor: int, *, is_temporary: bool) -> None:
    """Serve Prefect's API on the socket `descriptor` until terminated or the parent process exits."""
    exit_with_parent()
    directory = Path.cwd()
    os.environ |= _build_server_environment(directory, is_temporary=is_temporary)
    os.environ["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "WARNING"
    readiness_pipe = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # all other output goes to the log
    gc.disable()  # nearly all objects allocated during startup stay reachable
    if is_temporary:
        _import_temporary_server()
    import uvicorn
    from prefect.server.api.server import create_app

    from eigenhouse.flows.runtime.database import migrate_database

    class Server(uvicorn.Server):
        @override
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await migrate_database(directory)
            await super().startup(sockets)
            gc.freeze()
            gc.set_threshold(100_000)  # the first requests still build routes and queries
            gc.enable()
            with readiness_pipe:
                readiness_pipe.write("ready" if self.started else "")

    app = BusyRetryMiddleware(create_app())
    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=1)
    asyncio.run(Server(config).serve([socket.socket(fileno=descriptor)]))


if __name__ == "__main__":
    main(int(sys.argv[1]), is_temporary=sys.argv[2] == "temporary")
