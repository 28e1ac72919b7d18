"""One deployment of the refresh flow per registered source, for `serve` and `deploy`."""

import datetime as dt
import logging
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import cast
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.filters import FlowFilter, FlowFilterName
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType

from eigenhouse.configs.loader import CREDENTIAL_ALIASES, VARIABLE_PREFIX
from eigenhouse.configs.settings import Settings
from eigenhouse.errors import SettingsError
from eigenhouse.flows.refresh import refresh
from eigenhouse.flows.runtime.cleanup import delete_queued_runs
from eigenhouse.flows.runtime.discovery import translate_server_errors
from eigenhouse.flows.runtime.environment import build_worker_environment
from eigenhouse.flows.schedules import build_schedules
from eigenhouse.tasks.sources.registry import get_sources

logger = logging.getLogger(__name__)


def build_deployments(
    settings: Settings, work_pool_name: str | None = None, job_variables: dict[str, object] | None = None
) -> dict[str, RunnerDeployment]:
    """Return the deployments by source name. Raise `SettingsError` if a schedule is invalid.

    They have no concurrency limit: Prefect leaks the slot of a killed run, and file locks serialize the runs.
    """
    return {
        name: RunnerDeployment.from_flow(
            refresh,
            settings.serve.prefix + name,
            # Stored on the server, where it identifies the home: see `require_no_name_conflicts`.
            description=_format_description(settings, name),
            schedules=list(build_schedules(settings, source)),
            parameters={"sources": [name], "report": True},
            paused=False,
            entrypoint_type=EntrypointType.MODULE_PATH,
            work_pool_name=work_pool_name,
            job_variables=job_variables,
        )
        for name, source in get_sources(settings).items()
    }


def require_no_name_conflicts(deployments: Iterable[RunnerDeployment]) -> None:
    """Raise `SettingsError` if the server has a deployment of the same name from another home."""
    with get_client(sync_client=True) as client:
        for deployment in deployments:
            with suppress(ObjectNotFound):
                existing = client.read_deployment_by_name(deployment.full_name)
                if existing.description != deployment.description:
                    raise SettingsError(
                        f"The Prefect server already has {deployment.full_name}: {existing.description!r}. "
                        "Delete that deployment, or set serve.prefix to rename those of this home."
                    )


def register_deployment(deployment: RunnerDeployment, apply: Callable[[RunnerDeployment], object]) -> UUID:
    """Create or update `deployment` with `apply`, delete old schedules and overdue runs, and return its id."""
    # Prefect's methods are typed as returning a coroutine too, which they do only in an event loop.
    deployment_id = cast(UUID, apply(deployment))
    if not deployment.schedules:  # an update without schedules would retain the old ones
        with get_client(sync_client=True) as client:
            for schedule in client.read_deployment_schedules(deployment_id):
                client.delete_deployment_schedule(deployment_id, schedule.id)
    delete_queued_runs(deployment_id, dt.datetime.now(dt.UTC))
    return deployment_id


def format_schedule(deployment: RunnerDeployment) -> str:
    """Return the name of `deployment` and its cron expressions as one line."""
    schedules = [entry.schedule for entry in deployment.schedules or []]
    expressions = "; ".join(f"{s.cron} ({s.timezone})" for s in schedules if isinstance(s, CronSchedule))
    return f"{deployment.name}: {expressions or 'manual runs only'}"


def deploy_to_work_pool(settings: Settings, work_pool_name: str) -> list[str]:
    """Register the deployments on the user's server, and return a line that describes each.

    Raise `SettingsError` if no server is configured, the work pool does not exist or a name is in use, and
    `SourceError` if a request to the server fails.
    """
    if not get_current_settings().api.url:
        raise SettingsError("`deploy` requires a Prefect server. Set PREFECT_API_URL, or use `serve`.")
    environment = build_worker_environment(settings)
    with translate_server_errors():
        job_variables: dict[str, object] = {"env": environment}
        if _read_work_pool_type(work_pool_name) == "process":
            job_variables["working_dir"] = str(Path.cwd())  # contains .env
        deployments = build_deployments(settings, work_pool_name, job_variables).values()
        require_no_name_conflicts(deployments)
        for deployment in deployments:
            register_deployment(deployment, RunnerDeployment.apply)
        _delete_obsolete_deployments(settings)
    setting_names = {
        name for name in os.environ if name.startswith(VARIABLE_PREFIX) or name in CREDENTIAL_ALIASES
    }
    if unsent_names := sorted(setting_names - set(environment)):
        logger.warning(
            "These variables are not sent to the server. Set them for the worker or in .env: %s",
            ", ".join(unsent_names),
        )
    return [f"{deployment.flow_name}/{format_schedule(deployment)}" for deployment in deployments]


def _format_description(settings: Settings, source_name: str) -> str:
    return f"Refreshes {source_name} in {settings.home}"


def _delete_obsolete_deployments(settings: Settings) -> None:
    """Delete this home's deployments of sources that left the settings. Each of their scheduled runs would fail."""
    flow_filter = FlowFilter(name=FlowFilterName(any_=[refresh.name]))
    with get_client(sync_client=True) as client:
        for deployment in client.read_deployments(flow_filter=flow_filter):
            source_name = deployment.name.removeprefix(settings.serve.prefix)
            if (
                deployment.name.startswith(settings.serve.prefix)
                and deployment.description == _format_description(settings, source_name)
                and source_name not in get_sources(settings)
            ):
                logger.info(
                    "Deleting the deployment %s, whose source is no longer configured", deployment.name
                )
                client.delete_deployment(deployment.id)


def _read_work_pool_type(work_pool_name: str) -> str:
    with get_client(sync_client=True) as client:
        try:
            return client.read_work_pool(work_pool_name).type
        except ObjectNotFound:
            raise SettingsError(
                f"The Prefect server has no work pool {work_pool_name!r}. "
                "Create it with `prefect work-pool create NAME --type process`."
            ) from None
