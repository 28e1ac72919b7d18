"""Prefect runners for the served deployments: one per source, so that a slow source delays no other."""

import asyncio
import datetime as dt
import logging
import shutil
import tempfile
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import UUID

from prefect import get_client
from prefect.deployments.runner import RunnerDeployment
from prefect.runner import Runner
from prefect.states import Cancelled, Crashed

from eigenhouse.concurrency import run_in_background
from eigenhouse.configs.settings import Settings
from eigenhouse.flows.deployments import format_schedule, register_deployment
from eigenhouse.flows.runtime.cleanup import CATCH_UP_TAG, delete_queued_runs, finalize_unfinished_runs
from eigenhouse.flows.runtime.server import ManagedServer
from eigenhouse.flows.runtime.signals import SHUTDOWN_TIMEOUT_SECONDS, kill_child_processes
from eigenhouse.flows.schedules import find_overdue_sources
from eigenhouse.tasks.pipeline.alerts import read_last_fetch_times
from eigenhouse.tasks.pipeline.load import commit_pending_runs
from eigenhouse.warehouse.runs import INTERRUPTED_MESSAGE

logger = logging.getLogger(__name__)


@contextmanager
def start_runners(
    settings: Settings, deployments: Mapping[str, RunnerDeployment], server: ManagedServer | None
) -> Generator[Future[None]]:
    """Register `deployments`, recover from the last shutdown, queue catch-up runs, and poll for runs.

    The yielded future completes only if polling fails. On exit, running flows are killed and marked
    Cancelled, and the deployments are paused.
    """
    storage_directory = settings.paths.prefect_directory / "runners"
    shutil.rmtree(storage_directory, ignore_errors=True)
    runners: list[Runner] = []
    deployment_ids: dict[str, UUID] = {}
    for source_name, deployment in deployments.items():
        runners.append(runner := _create_runner(source_name, storage_directory))
        deployment_ids[source_name] = register_deployment(deployment, runner.add_deployment)
        logger.info("%s", format_schedule(deployment))
    finalize_unfinished_runs(Crashed(message=INTERRUPTED_MESSAGE), list(deployment_ids.values()))
    commit_pending_runs(settings)
    _create_catch_up_runs(settings, deployment_ids)

    async def poll_for_runs() -> None:
        await asyncio.gather(*(runner.start() for runner in runners))

    loop = asyncio.new_event_loop()
    polling = run_in_background(lambda: loop.run_until_complete(poll_for_runs()))
    try:
        yield polling
    finally:
        # `Runner.stop` waits 30 s for each run, and may report the shutdown as a crash.
        loop.call_soon_threadsafe(loop.stop)
        wait([polling], SHUTDOWN_TIMEOUT_SECONDS)
        kill_child_processes(excluded_pid=server.process.pid if server else None)
        recording = run_in_background(lambda: _record_shutdown(list(deployment_ids.values())))
        commit_pending_runs(settings)
        with suppress(Exception):  # if the server is unreachable, the next start finalizes the runs
            recording.result(SHUTDOWN_TIMEOUT_SECONDS)


def _create_runner(source_name: str, storage_directory: Path) -> Runner:
    # `Runner` has no parameter for its storage. Its constructor picks `runner_storage` in the temporary
    # directory, which the first user of the machine to create it would own.
    previous_directory, tempfile.tempdir = tempfile.tempdir, str(storage_directory)
    try:
        return Runner(name=f"eigenhouse-{source_name}", limit=1, pause_on_shutdown=False)
    finally:
        tempfile.tempdir = previous_directory


def _create_catch_up_runs(settings: Settings, deployment_ids: Mapping[str, UUID]) -> None:
    overdue_names = find_overdue_sources(settings, read_last_fetch_times(settings), dt.datetime.now(dt.UTC))
    with get_client(sync_client=True) as client:
        for source_name in overdue_names:
            logger.info("%s: queuing a catch-up run", source_name)
            client.create_flow_run_from_deployment(deployment_ids[source_name], tags=[CATCH_UP_TAG])


def _record_shutdown(deployment_ids: Sequence[UUID]) -> None:
    finalize_unfinished_runs(Cancelled(message="`serve` was stopped."), deployment_ids)
    with get_client(sync_client=True) as client:
        for deployment_id in deployment_ids:
            client.pause_deployment(deployment_id)
            delete_queued_runs(deployment_id)
