"""Starts and stops the managed Prefect server, and configures the client. Does not import Prefect."""

import errno
import logging
import os
import secrets
import select
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from eigenhouse.configs.paths import HomePaths
from eigenhouse.errors import SettingsError, SourceError
from eigenhouse.flows.runtime.environment import API_URL_VARIABLE
from eigenhouse.flows.runtime.signals import PARENT_PID_VARIABLE, SHUTDOWN_TIMEOUT_SECONDS
from eigenhouse.warehouse.filesystem import acquire_lock, create_home

logger = logging.getLogger(__name__)

HOST = "127.0.0.1"
SERVER_MODULE = "eigenhouse.flows.runtime.server_process"
BIND_TIMEOUT_SECONDS = 2
PROGRESS_INTERVAL_SECONDS = 10
MAX_LOG_BYTES = 1_000_000
# These would direct the client to the user's own server, or send that server's API key to the managed one.
CONFLICTING_VARIABLES = ("PREFECT_PROFILE", "PREFECT_PROFILES_PATH", "PREFECT_API_KEY")


def get_password_path(paths: HomePaths) -> Path:
    """Return the file with the managed server's `user:password`."""
    return paths.prefect_directory / "password"


class ManagedServer:
    """A server subprocess, started on construction. Without `port`, it is temporary and uses a free port.

    This process owns the listening socket, so no other program can bind the port, even during a restart.
    Raises `SettingsError` if `port` cannot be bound.
    """

    def __init__(self, paths: HomePaths, port: int | None = None) -> None:
        self.paths = paths
        self.is_temporary = port is None
        self.log_path = paths.prefect_directory / "server.log"
        self._socket = _bind_socket(port or 0)
        self.url = f"http://{HOST}:{self._socket.getsockname()[1]}"
        configure_client(self.url, paths)
        self.start()

    def start(self) -> None:
        """Spawn the server process, without waiting for it."""
        self.truncate_log()
        descriptor = self._socket.fileno()
        mode = "temporary" if self.is_temporary else "persistent"
        with self.log_path.open("ab") as log_file:
            self.process = subprocess.Popen(
                [sys.executable, "-m", SERVER_MODULE, str(descriptor), mode],
                env=os.environ | {PARENT_PID_VARIABLE: str(os.getpid())},
                cwd=self.paths.prefect_directory,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log_file,
                pass_fds=[descriptor],
                start_new_session=True,  # the server must outlive Ctrl-C to record the cancellation
            )

    def is_starting(self) -> bool:
        """Return whether `wait_until_ready` would block."""
        assert self.process.stdout
        return not select.select([self.process.stdout], [], [], 0)[0]

    def wait_until_ready(self) -> None:
        """Block until the server accepts requests. Raise `SourceError` if it exits first."""
        assert self.process.stdout
        with self.process.stdout as readiness_pipe:
            started_at = time.monotonic()
            while not select.select([readiness_pipe], [], [], PROGRESS_INTERVAL_SECONDS)[0]:
                logger.info("The Prefect server is still starting (%.0f s)", time.monotonic() - started_at)
            if not readiness_pipe.read():
                raise SourceError(
                    f"The Prefect server did not start: see {self.log_path}. Deleting "
                    f"{self.log_path.parent} resets Prefect's history and does not affect the warehouse."
                )

    def truncate_log(self) -> None:
        """If the log exceeds `MAX_LOG_BYTES`, retain only its tail, a tenth of that size."""
        if self.log_path.exists() and self.log_path.stat().st_size > MAX_LOG_BYTES:
            self.log_path.write_bytes(self.log_path.read_bytes()[-MAX_LOG_BYTES // 10 :])

    def close(self) -> None:
        """Stop the server. A temporary one has committed all that it acknowledged, so it is killed at once."""
        self._socket.close()
        try:
            if not self.is_temporary:
                self.process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    self.process.wait(SHUTDOWN_TIMEOUT_SECONDS)
        finally:
            self.process.kill()
            self.process.wait()


def configure_client(url: str, paths: HomePaths) -> None:
    """Set the environment variables that connect Prefect's client to the managed server at `url`."""
    for name in CONFLICTING_VARIABLES:
        os.environ.pop(name, None)
    os.environ |= {
        API_URL_VARIABLE: f"{url}/api",
        "PREFECT_API_AUTH_STRING": _ensure_password(paths),
        "PREFECT_HOME": str(paths.prefect_directory),
        "PREFECT_CLIENT_CSRF_SUPPORT_ENABLED": "false",
        "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "false",
    }


def _ensure_password(paths: HomePaths) -> str:
    """Return the home's `user:password`, the format that Prefect's UI expects. Generate it on first use."""
    create_home(paths)
    path = get_password_path(paths)
    with acquire_lock(paths.get_lock_path("password")):
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.parent.chmod(0o700)
        if not path.exists() or not path.read_text().strip():
            path.write_text(f"eigenhouse:{secrets.token_urlsafe(24)}\n")
        path.chmod(0o600)
        return path.read_text().strip()


def _bind_socket(port: int) -> socket.socket:
    # The server of a killed `serve` holds the port until it detects that its parent has exited.
    deadline = time.monotonic() + BIND_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError):
            return socket.create_server((HOST, port))
        time.sleep(0.1)
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        reason = "it is already in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise SettingsError(
            f"Cannot listen on port {port}: {reason}. Choose another with serve.port or EIGENHOUSE_SERVE_PORT."
        ) from None
