"""Refits analyses: plan from the warehouse, fit with no connection open, store in one transaction."""

import logging
from collections.abc import Collection, Generator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from eigenhouse.configs.paths import HomePaths
from eigenhouse.configs.settings import Settings
from eigenhouse.errors import SettingsError, TooFewRowsError, WarehouseError, describe_error
from eigenhouse.tasks.models.curve_store import update_curve_rates
from eigenhouse.tasks.models.job import FitJob
from eigenhouse.tasks.pipeline.fit_lock import acquire_fit_lock
from eigenhouse.tasks.pipeline.freshness import mark_refresh, write_fit_checks
from eigenhouse.tasks.pipeline.interrupts import reraise_interrupt
from eigenhouse.tasks.pipeline.load import commit_pending_runs
from eigenhouse.tasks.pipeline.plan import FitPlan, group_into_stages, plan_fits
from eigenhouse.tasks.pipeline.run_log import log_runs
from eigenhouse.tasks.sources.registry import get_sources
from eigenhouse.warehouse.connection import Connection
from eigenhouse.warehouse.results import FitResult, NewFit, replace_fits
from eigenhouse.warehouse.runs import PendingRun, Run, RunKind, RunOutcome, commit_runs
from eigenhouse.warehouse.transaction import run_transaction

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FitOutcome:
    """The outcome for one analysis. `result` is None if the stored fit is not replaced."""

    analysis: str
    outcome: RunOutcome
    message: str | None = None
    result: FitResult | None = None


def refit_analyses(settings: Settings, source_names: Collection[str], *, force: bool = False) -> list[Run]:
    """Refit the changed analyses of `source_names`, queries and files, and return the recorded runs."""
    with lock_fit_stages(settings, source_names) as stages:
        return _refit_stages(settings, stages, force)


def refit_named(settings: Settings, analysis_names: Collection[str], *, force: bool = False) -> list[Run]:
    """Store any staged rows, then refit the changed analyses among `analysis_names`, or among all if it is empty.

    Raises SettingsError if a name is not an enabled configured analysis.
    """
    enabled_names = [name for name, analysis in settings.analyses.items() if analysis.enabled]
    for name in analysis_names:
        if name not in enabled_names:
            raise SettingsError(f"{name!r} is not an enabled analysis. Enabled: {', '.join(enabled_names)}.")
    # Creates or migrates the warehouse, because an analysis of files needs no load.
    run_transaction(settings.paths, update_curve_rates, settings.lock_wait_seconds)
    commit_pending_runs(settings)
    selected_names = analysis_names or enabled_names
    with mark_refresh(settings.paths), lock_fit_stages(settings, get_sources(settings)) as stages:
        selected_stages = ([name for name in names if name in selected_names] for names in stages)
        return _refit_stages(settings, [names for names in selected_stages if names], force)


def _refit_stages(settings: Settings, stages: Sequence[Sequence[str]], force: bool) -> list[Run]:
    runs: list[Run] = []
    for names in stages:
        plan = plan_fits(settings, names, force)
        with create_fit_runs(settings.paths, plan) as pending_runs:
            runs += store_fits(settings, plan, pending_runs, [run_fit_job(job) for job in plan.jobs])
    return runs


@contextmanager
def lock_fit_stages(settings: Settings, source_names: Collection[str]) -> Generator[list[list[str]]]:
    """Yield the result of `group_into_stages`, holding the fit lock unless it is empty."""
    with ExitStack() as stack:
        if stages := group_into_stages(settings, source_names):
            stack.enter_context(acquire_fit_lock(settings.paths))
        yield stages


@contextmanager
def create_fit_runs(paths: HomePaths, plan: FitPlan) -> Generator[dict[str, PendingRun]]:
    """Yield a pending run per analysis of `plan`. One that is not committed is recorded as interrupted."""
    with ExitStack() as stack:
        pending_runs = {}
        for name in plan.analysis_names:
            pending_runs[name] = PendingRun.create(paths, RunKind.FIT, name)
            stack.callback(pending_runs[name].release_lock)
        yield pending_runs


def run_fit_job(job: FitJob) -> FitOutcome:
    """Fit `job`. It accesses no file and returns every failure as an outcome, so any worker can run it."""
    logger.info("%s: fitting", job.name)
    try:
        result = job.fit()
    except Exception as error:  # a failure of one analysis must not stop the others
        reraise_interrupt(error)
        return _build_failure(job.name, error, has_fit=job.previous is not None)
    return FitOutcome(job.name, RunOutcome.OK, result.record.notes, result)


def store_fits(
    settings: Settings,
    plan: FitPlan,
    pending_runs: Mapping[str, PendingRun],
    job_outcomes: Sequence[FitOutcome],
) -> list[Run]:
    """Store the results of `plan.jobs` and a run per analysis of `plan` in one transaction."""
    if not pending_runs:
        return []
    outcomes = [
        *job_outcomes,
        *(
            _build_failure(name, error, has_fit=name in plan.fitted_names)
            for name, error in plan.errors.items()
        ),
        *(FitOutcome(name, RunOutcome.OK, "There is nothing to refit.") for name in plan.recovered_names),
    ]
    new_fits = []
    for outcome in outcomes:
        pending_run, result = pending_runs[outcome.analysis], outcome.result
        # Set in memory only: on disk the run stays `interrupted` unless the transaction commits.
        pending_run.set_outcome(outcome.outcome, outcome.message, result.record.rows_used if result else 0)
        if result:
            new_fits.append(NewFit(outcome.analysis, pending_run.run_id, result))
    failed_names = {outcome.analysis for outcome in outcomes if outcome.outcome == RunOutcome.FAILED}

    def write_fits(connection: Connection) -> None:
        replace_fits(connection, new_fits)
        write_fit_checks(
            connection, {n: versions for n, versions in plan.checks.items() if n not in failed_names}
        )
        update_curve_rates(connection)  # the commit also stores any staged yields

    try:
        runs = commit_runs(
            settings.paths, list(pending_runs.values()), write_fits, settings.lock_wait_seconds
        )
    except WarehouseError as error:
        for pending_run in pending_runs.values():
            pending_run.save_outcome(RunOutcome.FAILED, str(error))
        runs = [pending_run.build_run() for pending_run in pending_runs.values()]
    return log_runs(runs)


def _build_failure(analysis: str, error: Exception, *, has_fit: bool) -> FitOutcome:
    is_waiting = isinstance(error, TooFewRowsError) and not has_fit
    message = describe_error(error) + (" The previous fit remains current." if has_fit else "")
    return FitOutcome(analysis, RunOutcome.WAITING if is_waiting else RunOutcome.FAILED, message)
