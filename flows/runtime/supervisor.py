"""`serve`: supervises the server and the runners until a signal stops it."""

import logging
import os
import time
from collections.abc import Generator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import partial
from typing import NoReturn

lazy from prefect.states import Crashed

from eigenhouse.configs.paths import HomePaths
from eigenhouse.configs.settings import Settings
from eigenhouse.errors import EigenhouseError, SourceError
from eigenhouse.flows.runtime.discovery import (
    find_served_url,
    select_server_for_serve,
    translate_server_errors,
)
from eigenhouse.flows.runtime.environment import configure_environment
from eigenhouse.flows.runtime.server import ManagedServer, get_password_path
from eigenhouse.flows.runtime.signals import PARENT_PID_VARIABLE, exit_on_signal
from eigenhouse.warehouse.filesystem import acquire_lock, create_home
from eigenhouse.warehouse.runs import INTERRUPTED_MESSAGE
lazy from eigenhouse.concurrency import run_in_background
lazy from eigenhouse.flows.deployments import build_deployments, require_no_name_conflicts
lazy from eigenhouse.flows.logs import enable_log_timestamps
lazy from eigenhouse.flows.runtime.cleanup import finalize_unfinished_runs
lazy from eigenhouse.flows.runtime.proxies import bypass_proxies
lazy from eigenhouse.flows.runtime.runners import start_runners

logger = logging.getLogger(__name__)

CLEANUP_INTERVAL_SECONDS = 600
RETRY_DELAY_SECONDS = 30


def serve_deployments(settings: Settings) -> NoReturn:
    """Run the deployments on their schedules. A signal exits the process with code 0.

    Raise `EigenhouseError` if the home is already served, a schedule or the port is invalid, the managed
    server fails, or an external server is unreachable at startup. Later failures of that server are retried.
    """
    configure_environment(settings)
    paths = settings.paths
    with (
        exit_on_signal(0),
        _acquire_serve_lock(paths),
        select_server_for_serve(paths, settings.serve.port) as server,
    ):
        bypass_proxies()
        deployments = build_deployments(settings)
        if server:
            server.wait_until_ready()
            logger.info("The UI is at %s. Its password is in %s", server.url, get_password_path(paths))
        else:
            with translate_server_errors():
                require_no_name_conflicts(deployments.values())
        enable_log_timestamps()
        os.environ[PARENT_PID_VARIABLE] = str(os.getpid())
        while True:
            try:
                with translate_server_errors(), start_runners(settings, deployments, server) as polling:
                    logger.info("Serving. Press Ctrl-C to stop.")
                    _watch_processes(polling, server)
            except SourceError as error:
                if server:
                    raise
                logger.warning("%s Retrying in %d s.", error, RETRY_DELAY_SECONDS)
                time.sleep(RETRY_DELAY_SECONDS)


@contextmanager
def _acquire_serve_lock(paths: HomePaths) -> Generator[None]:
    create_home(paths)
    with acquire_lock(paths.get_lock_path("serve"), blocking=False) as is_acquired:
        if not is_acquired:
            ui_hint = f", with its UI at {url}" if (url := find_served_url(paths)) else ""
            raise EigenhouseError(f"`serve` is already running for {paths.root}{ui_hint}. Stop it first.")
        yield


def _watch_processes(polling: Future[None], server: ManagedServer | None) -> NoReturn:
    """Restart `server` if it exits and run its periodic cleanup. Raise `SourceError` when polling fails."""
    next_cleanup_at = 0.0
    while not wait([polling], 0.2).done:
        if server and server.process.poll() is not None:
            logger.warning("The Prefect server exited with code %s. Restarting it", server.process.returncode)
            server.start()
            server.wait_until_ready()
        if server and time.monotonic() >= next_cleanup_at:
            next_cleanup_at = time.monotonic() + CLEANUP_INTERVAL_SECONDS
            server.truncate_log()
            # In the background, so that its requests do not delay a restart.
            run_in_background(partial(_finalize_orphaned_runs, server.paths))
    raise SourceError(f"Lost the connection to the Prefect server: {polling.exception()}")


def _finalize_orphaned_runs(paths: HomePaths) -> None:
    """Mark the flow runs of killed commands as Crashed. Each live `run` or `demo` holds a shared lock."""
    with acquire_lock(get_password_path(paths), blocking=False, create=False) as is_acquired:
        if is_acquired:
            finalize_unfinished_runs(Crashed(message=INTERRUPTED_MESSAGE))
