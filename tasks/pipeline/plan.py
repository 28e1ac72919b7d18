"""Decides which analyses need a refit, and reads everything that each fit needs from the warehouse."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from eigenhouse.configs.analysis import Analysis, Options
from eigenhouse.configs.settings import Settings
from eigenhouse.errors import SettingsError, TooFewRowsError
from eigenhouse.tasks.models.job import FitJob, Provenance, create_fit_job
from eigenhouse.tasks.models.stored_fit import StoredFit, read_stored_fit
from eigenhouse.tasks.pipeline.freshness import InputVersions, Versions, write_fit_checks
from eigenhouse.tasks.pipeline.interrupts import reraise_interrupt
from eigenhouse.tasks.pipeline.queries import read_query
from eigenhouse.tasks.preprocessing.inputs import read_files, read_frame
from eigenhouse.tasks.readers.analysis_input import AnalysisInput
from eigenhouse.tasks.sources.registry import get_source
from eigenhouse.warehouse.connection import Connection, open_read_only
from eigenhouse.warehouse.datasets import list_datasets
from eigenhouse.warehouse.quarantine import list_quarantined_values
from eigenhouse.warehouse.results import read_current_fits
from eigenhouse.warehouse.transaction import run_transaction

logger = logging.getLogger(__name__)

FAILED_ANALYSES_QUERY = """
    SELECT subject FROM runs WHERE kind = 'fit' GROUP BY subject
    HAVING arg_max(outcome, run_id) IN ('failed', 'interrupted')"""
LAST_LOADS_QUERY = (
    "SELECT subject, max(run_id) FROM runs WHERE rows_added + rows_changed > 0 GROUP BY subject"
)


@dataclass
class FitPlan:
    """The work of one stage of a refit.

    Attributes:
        fitted_names: The analyses that have a stored fit.
        jobs: The fits to run.
        errors: The analyses whose input could not be read or prepared.
        recovered_names: The analyses that need no refit although their last run failed or was interrupted.
        checks: The dataset versions that were read, for the analyses whose `fit_checks` they change.
    """

    fitted_names: set[str]
    jobs: list[FitJob] = field(default_factory=list)
    errors: dict[str, Exception] = field(default_factory=dict)
    recovered_names: list[str] = field(default_factory=list)
    checks: dict[str, Versions] = field(default_factory=dict)

    @property
    def analysis_names(self) -> list[str]:
        """The analyses for which a run is recorded."""
        return [*(job.name for job in self.jobs), *self.errors, *self.recovered_names]


def group_into_stages(settings: Settings, source_names: Collection[str]) -> list[list[str]]:
    """Return the enabled analyses to check, in stages that may each read the results of earlier ones.

    The stages are the analyses of `source_names`, then those of queries and files, then those with
    `score_on`. There are none without a warehouse.
    """
    if not settings.paths.warehouse.exists():
        return []
    enabled = [(name, analysis) for name, analysis in settings.analyses.items() if analysis.enabled]
    stages = (
        [name for name, analysis in enabled if analysis.source in source_names and not analysis.score_on],
        [name for name, analysis in enabled if not analysis.source and not analysis.score_on],
        [name for name, analysis in enabled if analysis.score_on],
    )
    return [names for names in stages if names]


def plan_fits(settings: Settings, names: Sequence[str], force: bool) -> FitPlan:
    """Plan a job for each analysis in `names` whose fingerprint changed, or for each one if `force`.

    If there is nothing to store but `checks`, they are written here, so that the caller can skip the stage.
    """
    with open_read_only(settings.paths, settings.lock_wait_seconds) as connection:
        planner = _JobPlanner(connection, settings, force)
        failed_names = {name for (name,) in connection.execute(FAILED_ANALYSES_QUERY).fetchall()}
        plan = FitPlan(set(planner.current_fits))
        versions = InputVersions(connection)
        for name in names:
            if versions.find_changes(name, analysis := settings.analyses[name]):
                plan.checks[name] = versions.get_current(analysis)
            try:
                if job := planner.create_job(name):
                    plan.jobs.append(job)
                elif name in failed_names:
                    plan.recovered_names.append(name)
            except Exception as error:  # a failure of one analysis must not stop the others
                reraise_interrupt(error)
                plan.errors[name] = error
    if planner.names_without_input:
        logger.info("No input yet for %s", ", ".join(planner.names_without_input))
    if plan.checks and not plan.analysis_names:
        run_transaction(
            settings.paths, partial(write_fit_checks, checks=plan.checks), settings.lock_wait_seconds
        )
    return plan


def read_reference_fit(connection: Connection, options: Options) -> StoredFit | None:
    """Return the fit that `options.score_on` names, if set. Raise SettingsError if it has no current fit."""
    if not options.score_on:
        return None
    current_fits = read_current_fits(connection)
    if options.score_on not in current_fits:
        raise SettingsError(
            f"`score_on` names {options.score_on!r}, which has no fit. Fitted analyses: {', '.join(current_fits)}."
        )
    return read_stored_fit(connection, current_fits[options.score_on], include_windows=False)


class _JobPlanner:
    """Creates jobs on one connection, reading each source's input once."""

    def __init__(self, connection: Connection, settings: Settings, force: bool) -> None:
        self._connection, self._settings, self._force = connection, settings, force
        self._last_load_ids: dict[str | None, str] = dict(connection.execute(LAST_LOADS_QUERY).fetchall())
        self._source_inputs: dict[tuple[str, ...], AnalysisInput] = {}
        self.current_fits = read_current_fits(connection)
        self.names_without_input: list[str] = []

    def create_job(self, name: str) -> FitJob | None:
        """Return None if the analysis has no input yet or its fit is current."""
        analysis, record = self._settings.analyses[name], self.current_fits.get(name)
        if record is None and not self._has_input(analysis):
            self.names_without_input.append(name)
            return None
        if analysis.source:
            source = get_source(self._settings, analysis.source)
            analysis = source.resolve_analysis(analysis, self._read_input(analysis, analysis))
        reference = read_reference_fit(self._connection, analysis)
        job = create_fit_job(name, analysis, partial(self._read_input, analysis), reference)
        if record is not None:
            if job.fingerprint == record.fingerprint and not self._force:
                logger.info("%s: unchanged", name)
                return None
            job.previous = read_stored_fit(self._connection, record, include_windows=not self._force)
        job.provenance = Provenance(
            is_adhoc=False, source=analysis.source, input_run_id=self._last_load_ids.get(analysis.source)
        )
        return job

    def _has_input(self, analysis: Analysis) -> bool:
        return not analysis.source or bool(
            list_datasets(self._connection, analysis.source, analysis.datasets)
        )

    def _read_input(self, analysis: Analysis, options: Options) -> AnalysisInput:
        if analysis.source:
            key = (analysis.source, *analysis.datasets)
            if key not in self._source_inputs:
                self._source_inputs[key] = self._read_source_input(analysis.source, analysis.datasets)
            analysis_input = self._source_inputs[key]
            return analysis_input if analysis_input.is_source else _read_user_table(analysis_input, options)
        if analysis.query:
            return read_query(self._connection, analysis.query, options)
        return read_files([Path(file) for file in analysis.files], options)

    def _read_source_input(self, source_name: str, selection: Sequence[str]) -> AnalysisInput:
        """Sources share tables, so the source is always told which datasets are its own."""
        if not (datasets := list_datasets(self._connection, source_name, selection)):
            raise TooFewRowsError(
                f"{source_name} has no rows in the dataset {', '.join(selection) or source_name}."
            )
        analysis_input = get_source(self._settings, source_name).read_analysis_input(
            self._connection, datasets
        )
        cells = [
            (date, f"{dataset}:{item}" if f"{dataset}:{item}" in analysis_input.frame.columns else item)
            for dataset, date, item, _ in list_quarantined_values(self._connection, source_name)
            if dataset in datasets
        ]
        return replace(analysis_input, quarantined_cells=cells)


def _read_user_table(analysis_input: AnalysisInput, options: Options) -> AnalysisInput:
    """Apply the rules for a query's result. The index, which is the source's key, is the default id."""
    frame = analysis_input.frame
    if options.id or options.names_from:
        frame = frame.reset_index(drop=frame.index.name in frame.columns)
    return read_frame(frame, options)
