"""The refresh flow: load, plan, fit, store, report, notify. The demo differs only in what it loads."""

import datetime as dt
import logging
from collections.abc import Callable
from functools import partial

from prefect import State, flow
from prefect.artifacts import create_markdown_artifact
from prefect.states import Completed, Failed

from eigenhouse.concurrency import run_concurrently
from eigenhouse.configs.settings import Settings
from eigenhouse.errors import describe_error
from eigenhouse.flows.loads import Loaders, build_demo_loaders, build_fetch_loaders, started_loaders
from eigenhouse.flows.logs import enable_log_timestamps, forward_logs_to_prefect
from eigenhouse.flows.notifications import notify_crash, notify_problems
from eigenhouse.flows.runtime.cleanup import delete_superseded_runs
from eigenhouse.flows.runtime.signals import exit_with_parent
from eigenhouse.flows.task_runs import format_failures, run_optional_task, run_task
from eigenhouse.flows.tasks import run_fit_stages
from eigenhouse.tasks.demo.home import build_demo_settings
from eigenhouse.tasks.pipeline.freshness import mark_refresh
from eigenhouse.tasks.pipeline.run_log import get_loaded_sources
from eigenhouse.tasks.pipeline.run_summary import render_run_summary
from eigenhouse.tasks.pipeline.settings import load_validated_settings
from eigenhouse.warehouse.filesystem import acquire_lock
from eigenhouse.warehouse.runs import Run
lazy from eigenhouse.tasks.report.render import write_report

logger = logging.getLogger(__name__)


@flow(name="eigenhouse-refresh", persist_result=False, on_crashed=[notify_crash])
def refresh(
    sources: list[str] | None = None,
    since: dt.date | None = None,
    refit: bool = False,
    report: bool = False,
) -> State:
    """Fetch new rows and refit the analyses whose input or settings changed.

    Args:
        sources: The sources to refresh. None means the enabled ones; an empty list means none.
        since: Fetch again from this date.
        refit: Also refit unchanged analyses.
        report: Also write report.html in the home.
    """
    if exit_with_parent():
        enable_log_timestamps()

    def run_refresh() -> str | None:
        settings = load_validated_settings()
        delete_superseded_runs()
        loaders = started_loaders.get() or build_fetch_loaders(settings, sources, since)
        return _run_pipeline(settings, loaders, force=refit, report=report)

    return _run_to_state(run_refresh)


@flow(name="eigenhouse-demo", persist_result=False)
def demo() -> State:
    """Load and fit synthetic data in the demo home."""

    def run_demo() -> str | None:
        settings = load_validated_settings()
        loaders = started_loaders.get() or build_demo_loaders(settings)
        return _run_pipeline(build_demo_settings(settings), loaders, force=False, report=True)

    return _run_to_state(run_demo)


def _run_pipeline(settings: Settings, loaders: Loaders, *, force: bool, report: bool) -> str | None:
    """Return the failure message, or None on success."""
    runs: list[Run] = []
    try:
        with mark_refresh(settings.paths):
            runs += _load_sources(loaders)
            runs += run_fit_stages(settings, get_loaded_sources(runs), force)
        failure = format_failures(runs)
    except Exception as error:  # every failure must reach the webhook
        logger.error("%s", failure := describe_error(error))
    if report and settings.paths.warehouse.exists():
        run_optional_task("write report", partial(_write_home_report, settings))
    if settings.notify.url:
        run_optional_task("notify", partial(notify_problems, settings, list(loaders), failure))
    run_optional_task(
        "summarise", lambda: create_markdown_artifact(render_run_summary(settings.paths, runs, failure))
    )
    return failure


def _load_sources(loaders: Loaders) -> list[Run]:
    # A loader's own run is its last; earlier ones are pending runs that it committed.
    tasks = (
        partial(run_task, f"load {name}", loader, lambda runs: format_failures(runs[-1:]))
        for name, loader in loaders.items()
    )
    return [run for runs in run_concurrently(tasks) for run in runs]


def _write_home_report(settings: Settings) -> None:
    logger.info("Writing the report")
    with acquire_lock(settings.paths.get_lock_path("report")):
        write_report(settings, settings.paths.report)


def _run_to_state(function: Callable[[], str | None]) -> State:
    """Convert a failure to a Failed state, because Prefect would log an exception with its traceback."""
    with forward_logs_to_prefect():
        try:
            failure = function()
        except Exception as error:
            logger.error("%s", failure := describe_error(error))
    return Failed(message=failure) if failure else Completed()
