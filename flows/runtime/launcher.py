"""Runs one flow for `run` or `demo`: selects a server, waits for the flow run, and stops what it started."""

import gc
import logging
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from itertools import takewhile
from typing import Any, Literal
from uuid import UUID

lazy from prefect import Flow, get_client
lazy from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
lazy from prefect.context import SyncClientContext
lazy from prefect.logging.handlers import APILogHandler
lazy from prefect.states import Cancelled

from eigenhouse.concurrency import run_in_background
from eigenhouse.configs.paths import HomePaths
from eigenhouse.configs.settings import Settings
from eigenhouse.flows.runtime.discovery import select_server_for_run, translate_server_errors
from eigenhouse.flows.runtime.environment import configure_environment
from eigenhouse.flows.runtime.server import ManagedServer
from eigenhouse.flows.runtime.signals import SHUTDOWN_TIMEOUT_SECONDS, SignalInterrupt, exit_on_signal
from eigenhouse.imports import defer_unused_submodules
from eigenhouse.warehouse.filesystem import create_home
lazy from eigenhouse.flows import refresh
lazy from eigenhouse.flows.loads import build_demo_loaders, build_fetch_loaders, start_loads
lazy from eigenhouse.flows.runtime.cleanup import finalize_run
lazy from eigenhouse.flows.runtime.proxies import bypass_proxies
lazy from eigenhouse.flows.task_runs import task_run_counts

RECORDING_TIMEOUT_SECONDS = 10
# What the fits, Prefect's encoder of flow parameters and the report would import on first use.
PRELOADED_MODULES = {
    "refresh": ("scipy.linalg", "scipy.special", "fastapi.encoders"),
    "demo": ("scipy.linalg", "scipy.special", "eigenhouse.tasks.report.render"),
}


def launch_flow(
    settings: Settings, paths: HomePaths, flow_name: Literal["refresh", "demo"], **parameters: Any
) -> bool:
    """Run the flow `flow_name`, which writes to the home `paths`, and return whether it completed.

    The flow logs its own failures. Raise `SourceError` if the server does not start or respond, and
    `WarehouseError` if the home is read-only. A signal exits the process with 128 plus the signal's number.
    """
    if settings.paths.root.exists():
        create_home(settings.paths)  # refuses a read-only home, which the demo's is inside
    create_home(paths)
    configure_environment(settings)
    flow_run_ids: list[UUID] = []

    def run_flow(temporary_server: ManagedServer | None) -> bool:
        flow = _import_flow(flow_name).with_options(
            on_running=[lambda flow, flow_run, state: flow_run_ids.append(flow_run.id)]
        )
        with ExitStack() as stack:
            if temporary_server:
                if flow_name == "demo":
                    loaders = build_demo_loaders(settings)
                else:
                    loaders = build_fetch_loaders(settings, parameters["sources"], parameters["since"])
                stack.enter_context(start_loads(paths, loaders))
                _import_while_starting(temporary_server, PRELOADED_MODULES[flow_name])
                stack.enter_context(SyncClientContext())  # each new client would load the CA certificates
                temporary_server.wait_until_ready()
            stack.enter_context(translate_server_errors())
            state = flow(**parameters, return_state=True)
            APILogHandler().flush()
            if temporary_server:
                _wait_until_recorded(flow_run_ids[0])
        return bool(state.is_completed())

    with exit_on_signal(), select_server_for_run(settings.paths, paths) as temporary_server:
        try:
            # The main thread only waits, so no import or library can swallow or convert the interrupt.
            # Outside the main thread, Prefect also installs no signal handlers.
            return run_in_background(partial(run_flow, temporary_server)).result()
        except SignalInterrupt:
            logging.disable()  # the flow's threads continue until the process exits
            with suppress(Exception):  # the flow may not have started, or the server may have exited
                cancel_run = partial(_cancel_run, flow_run_ids[0])
                run_in_background(cancel_run).result(SHUTDOWN_TIMEOUT_SECONDS)
            raise


def _import_flow(flow_name: str) -> Flow:
    """Import Prefect and the flow, which takes about half as long as a temporary server's startup."""
    gc.disable()  # nearly all objects allocated by imports stay reachable
    try:
        bypass_proxies()
        defer_unused_submodules()
        return getattr(refresh, flow_name)
    finally:
        gc.freeze()
        gc.enable()


def _import_while_starting(server: ManagedServer, module_names: Iterable[str]) -> None:
    for name in takewhile(lambda _: server.is_starting(), module_names):
        import_module(name)


def _cancel_run(flow_run_id: UUID) -> None:
    finalize_run(flow_run_id, Cancelled(message="The command was stopped."))


def _wait_until_recorded(flow_run_id: UUID) -> None:
    """Task runs are recorded asynchronously, so a server that stopped immediately would lose the last ones."""
    run_filter = FlowRunFilter.model_validate({"id": {"any_": [flow_run_id]}})
    finished_filter = TaskRunFilter.model_validate({"state": {"type": {"any_": ["COMPLETED", "FAILED"]}}})
    deadline = time.monotonic() + RECORDING_TIMEOUT_SECONDS
    with get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            task_runs = client.read_task_runs(flow_run_filter=run_filter, task_run_filter=finished_filter)
            if len(task_runs) >= task_run_counts[str(flow_run_id)]:
                return
            time.sleep(0.03)
