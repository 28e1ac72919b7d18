"""Build the report's content from the warehouse. The connection is closed before rendering starts."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from eigenhouse.configs.settings import Settings
from eigenhouse.errors import SettingsError, WarehouseLockedError
from eigenhouse.tasks.pipeline.status import ProblemKind, Status, describe_quarantine, read_status
from eigenhouse.tasks.report import overview
from eigenhouse.tasks.report.analysis_page import build_analysis_page
from eigenhouse.tasks.report.curve_page import build_curve_pages
from eigenhouse.tasks.report.document import Page
from eigenhouse.tasks.report.fit_view import FitView, get_source_labels
from eigenhouse.tasks.report.formatting import join_sentences
from eigenhouse.tasks.sources.registry import get_sources
from eigenhouse.warehouse.connection import open_read_only, read_metadata, retry_on_lock
from eigenhouse.warehouse.results import FitRecord, read_current_fits, read_extension_tables
from eigenhouse.warehouse.runs import RunKind, RunOutcome

THREAD_COUNT = 4
# The kinds of run whose subject is an analysis. A removal supersedes an earlier failure.
ANALYSIS_RUN_KINDS = (RunKind.FIT, RunKind.ANALYSE, RunKind.REMOVE)
OUTCOME_MESSAGES = {
    RunOutcome.FAILED: "The last fit failed.",
    RunOutcome.INTERRUPTED: "The last fit was interrupted.",
    RunOutcome.WAITING: "The analysis is waiting for data.",
}
NOT_FITTED_MESSAGE = (
    "The analysis has not been fitted. Load its input with eigenhouse run or eigenhouse import."
)


@dataclass(frozen=True)
class Report:
    """Everything that the templates render. `headline` is empty without a stored curve."""

    is_synthetic: bool
    headline: str
    sources: Sequence[overview.SourceSummary]
    problems: Sequence[str]
    findings: Sequence[overview.Finding]
    curve_pages: Sequence[Page]
    analysis_pages: Sequence[Page]


def build_report(settings: Settings, analyses: Sequence[str] = ()) -> Report:
    """Build the report on `analyses`, or on all if it is empty.

    A restricted report mentions no other analysis, and no source that none of `analyses` reads.
    Raise `SettingsError` for an unknown analysis, and `WarehouseError` if the warehouse is missing or
    still locked after `settings.lock_wait_seconds`.
    """
    status = retry_on_lock(lambda: _read_unlocked_status(settings), settings.lock_wait_seconds)
    fit_problems = _collect_fit_problems(status, settings)
    labels_by_source = {name: source.labels for name, source in get_sources(settings).items()}
    with open_read_only(settings.paths, settings.lock_wait_seconds) as connection:
        records = read_current_fits(connection) if read_metadata(connection) else {}
        extension_tables = read_extension_tables(connection) if records else []
        names = _select_analyses(analyses, [*records, *fit_problems], settings)
        source_names = {name: _get_source_name(name, records, settings) for name in names}
        labels = {name: get_source_labels(labels_by_source, source_names[name]) for name in names}
        fits = {
            name: FitView(connection.cursor(), records[name], labels[name], extension_tables)
            for name in names
            if name in records
        }

        def build_page(name: str) -> Page:
            if name in fits:
                problem = join_sentences(
                    fit_problems.get(name, ""), *_list_input_problems(fits[name], status)
                )
                return build_analysis_page(fits[name], problem)
            return Page(
                name,
                labels[name].title,
                "No fit is available",
                problem=fit_problems.get(name, NOT_FITTED_MESSAGE),
            )

        # Each query is too small for DuckDB to parallelize, so pages are built concurrently instead.
        with ThreadPoolExecutor(THREAD_COUNT) as executor:
            pages = dict(zip(names, executor.map(build_page, names), strict=True))
        subjects = {*names, *source_names.values()}
        source_problems = {
            source: join_sentences(
                *(problem.message for problem in status.problems if problem.subject == source)
            )
            for source in sorted(
                {dataset.source for dataset in status.datasets},
                key=lambda source: overview.get_display_rank(labels_by_source, source),
            )
            if not analyses or source in subjects
        }
        curve_pages = build_curve_pages(connection, source_problems, pages, fits)
        findings = overview.collect_findings(curve_pages, pages, fits)

    datasets = [dataset for dataset in status.datasets if not analyses or dataset.source in subjects]
    names.sort(key=lambda name: overview.get_display_rank(labels_by_source, source_names[name]))
    return Report(
        is_synthetic=status.is_synthetic,
        headline=curve_pages[0].headline if curve_pages else "",
        sources=overview.summarize_datasets(datasets, status, labels_by_source),
        problems=[
            problem.message for problem in status.problems if not analyses or problem.subject in subjects
        ],
        findings=findings,
        curve_pages=curve_pages,
        analysis_pages=[pages[name] for name in names],
    )


def _read_unlocked_status(settings: Settings) -> Status:
    status = read_status(settings)
    if status.locked:
        raise WarehouseLockedError(status.locked)
    return status


def _collect_fit_problems(status: Status, settings: Settings) -> dict[str, str]:
    """Return a message for each ad hoc or enabled analysis whose last run produced no fit."""
    last_runs = {run.subject: run for run in status.get_finished_runs() if run.kind in ANALYSIS_RUN_KINDS}
    return {
        name: join_sentences(OUTCOME_MESSAGES[run.outcome], (run.message or "").partition("\n")[0])
        for name, run in last_runs.items()
        if run.outcome in OUTCOME_MESSAGES
        and (run.kind == RunKind.ANALYSE or settings.is_analysis_enabled(name))
    }


def _list_input_problems(fit: FitView, status: Status) -> list[str]:
    """Return the messages on a lagging or unconfigured fit, and on quarantined values of its variables."""
    source = fit.record.source
    variable_names = {variable.stored_name for variable in fit.variables}
    quarantined_values = [
        value
        for value in status.quarantined_values
        if value.source == source
        and value.dataset in (fit.options.datasets or [value.dataset])
        and not variable_names.isdisjoint({value.item, f"{value.dataset}:{value.item}"})
    ]
    problems = [
        problem
        for problem in status.problems
        if problem.kind in (ProblemKind.LAGGING, ProblemKind.UNCONFIGURED)
        and problem.subject in (fit.name, source)
    ]
    return [problem.message for problem in (*problems, *describe_quarantine(quarantined_values))]


def _select_analyses(
    requested_names: Sequence[str], stored_names: Sequence[str], settings: Settings
) -> list[str]:
    """Return `requested_names` without duplicates, or if it is empty `stored_names` in the settings' order."""
    valid_names = list(dict.fromkeys([*settings.analyses, *stored_names]))
    for name in requested_names:
        if name not in valid_names:
            raise SettingsError(f"Unknown analysis {name!r}. Valid analyses: {', '.join(valid_names)}.")
    return list(dict.fromkeys(requested_names)) or [name for name in valid_names if name in stored_names]


def _get_source_name(analysis: str, records: Mapping[str, FitRecord], settings: Settings) -> str | None:
    if analysis in records:
        return records[analysis].source
    return settings.analyses[analysis].source if analysis in settings.analyses else None
