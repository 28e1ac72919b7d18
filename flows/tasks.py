"""The load and refit steps as Prefect tasks, for use in your own flows.

Each run reads the settings and secrets itself, and rows go only to the warehouse, so neither reaches Prefect.
"""

import datetime as dt
from collections.abc import Collection
from functools import partial

from prefect import task
from prefect.cache_policies import NO_CACHE

from eigenhouse.configs.settings import Settings
from eigenhouse.errors import FitError, SourceError
from eigenhouse.flows.dask import FitExecutor
from eigenhouse.flows.logs import forward_logs_to_prefect
from eigenhouse.flows.task_runs import format_failures, run_task
from eigenhouse.tasks.pipeline.fit import create_fit_runs, lock_fit_stages, store_fits
from eigenhouse.tasks.pipeline.freshness import mark_refresh
from eigenhouse.tasks.pipeline.load import commit_pending_runs, fetch_source
from eigenhouse.tasks.pipeline.plan import plan_fits
from eigenhouse.tasks.pipeline.settings import load_validated_settings
from eigenhouse.tasks.sources.registry import get_source, get_sources
from eigenhouse.warehouse.runs import Run
from eigenhouse.warehouse.transaction import run_transaction

__all__ = ["load_source", "refit_analyses"]


@task(name="eigenhouse-load", task_run_name="load {source}", cache_policy=NO_CACHE, persist_result=False)
def load_source(source: str, since: dt.date | None = None) -> Run:
    """Fetch and store the new rows of `source`, or all rows from `since`, and return the recorded run.

    Raises `SourceError` if the load fails, so Prefect's retries apply.
    """
    with forward_logs_to_prefect():
        run = fetch_source(load_validated_settings(), source, since)[-1]
    if failure := format_failures([run]):
        raise SourceError(failure)
    return run


@task(name="eigenhouse-refit", task_run_name="refit", cache_policy=NO_CACHE, persist_result=False)
def refit_analyses(sources: str | Collection[str] | None = None, force: bool = False) -> list[Run]:
    """Refit the analyses whose input or settings changed, and return a run for each.

    Raises `FitError` if a fit fails, after the others are stored.

    Args:
        sources: The sources whose analyses are checked; None means all. Analyses of queries and files
            are always checked.
        force: Also refit unchanged analyses.
    """
    settings = load_validated_settings()
    names = get_sources(settings) if sources is None else [sources] if isinstance(sources, str) else sources
    source_names = [get_source(settings, name).name for name in names]
    with forward_logs_to_prefect(), mark_refresh(settings.paths):
        # Creates or migrates the warehouse, because no load need have run.
        run_transaction(settings.paths, lambda _: None, settings.lock_wait_seconds)
        commit_pending_runs(settings)
        runs = run_fit_stages(settings, source_names, force)
    if failure := format_failures(runs):
        raise FitError(failure)
    return runs


def run_fit_stages(settings: Settings, source_names: Collection[str], force: bool) -> list[Run]:
    """Plan, fit and store as task runs. A failed fit is returned as a failed run."""
    runs: list[Run] = []
    with FitExecutor(settings.dask) as executor, lock_fit_stages(settings, source_names) as stages:
        for names in stages:
            plan = run_task("plan fits", partial(plan_fits, settings, names, force))
            if not plan.analysis_names:
                continue
            with create_fit_runs(settings.paths, plan) as pending_runs:
                outcomes = executor.run_jobs(plan.jobs)
                store = partial(store_fits, settings, plan, pending_runs, outcomes)
                runs += run_task("store fits", store, format_failures)
    return runs
