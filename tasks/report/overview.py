"""Build the overview (source status and recent changes)."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from eigenhouse.tasks.pipeline.status import DatasetStatus, ProblemKind, Status
from eigenhouse.tasks.report.document import Page
from eigenhouse.tasks.report.fit_view import FitView, get_source_labels
from eigenhouse.tasks.report.formatting import format_count, format_date, format_list, join_sentences
from eigenhouse.tasks.sources.base import SourceLabels
from eigenhouse.warehouse.staging import DatasetKind

# The keys of the curve cards whose titles are findings.
CURVE_FINDING_KEYS = ("last_move", "residual_ranking")
MAX_CLUSTER_MOVE_EXAMPLES = 3


class DatasetState(StrEnum):
    """The badge of a dataset. The lower-case value is its CSS class."""

    FRESH = "Fresh"
    STALE = "Stale"
    FAILED = "Failed"
    PINNED = "Pinned"
    IMPORTED = "Imported"


class SourceSummary(NamedTuple):
    """The overview's tile for one dataset of a source."""

    title: str
    state: DatasetState
    headline: str
    detail: str


class Finding(NamedTuple):
    """One line of "What changed", with the URL fragment that it links to."""

    topic: str
    text: str
    route: str


def get_display_rank(
    labels_by_source: Mapping[str, SourceLabels], source_name: str | None
) -> tuple[int, str]:
    """Return the sort key for registered sources in registry order, then other sources, then user tables."""
    if source_name is None:
        return len(labels_by_source) + 1, ""
    return [*labels_by_source, source_name].index(source_name), source_name


def summarize_datasets(
    datasets: Sequence[DatasetStatus], status: Status, labels_by_source: Mapping[str, SourceLabels]
) -> list[SourceSummary]:
    """Summarize each of `datasets`, in the display order of the sources."""
    rejected_counts = {
        (rejected.source, rejected.dataset): rejected.row_count for rejected in status.rejected_rows
    }
    failed_subjects = {
        problem.subject
        for problem in status.problems
        if problem.kind in (ProblemKind.FAILED, ProblemKind.INTERRUPTED)
    }
    return [
        _summarize_dataset(
            dataset,
            get_source_labels(labels_by_source, dataset.source),
            _get_dataset_state(dataset, has_failed=dataset.source in failed_subjects),
            rejected_counts.get((dataset.source, dataset.dataset), 0),
        )
        for dataset in sorted(
            datasets, key=lambda dataset: get_display_rank(labels_by_source, dataset.source)
        )
    ]


def _get_dataset_state(dataset: DatasetStatus, *, has_failed: bool) -> DatasetState:
    if dataset.is_stale:
        return DatasetState.STALE
    if dataset.kind == DatasetKind.LIVE:
        return DatasetState.FAILED if has_failed else DatasetState.FRESH
    return DatasetState(dataset.kind.capitalize())


def _summarize_dataset(
    dataset: DatasetStatus, labels: SourceLabels, state: DatasetState, rejected_count: int
) -> SourceSummary:
    row_count = format_count(dataset.row_count, labels.row_noun)
    last_date = dataset.last_date if labels.is_dated else None
    detail = join_sentences(
        "" if dataset.dataset == dataset.source else f"{dataset.dataset}:",
        f"{row_count}, loaded" if last_date else "loaded",
        f"{format_date(dataset.loaded_at)}.",
        f"{format_count(rejected_count, 'value')} rejected." if rejected_count else "",
    )
    return SourceSummary(
        labels.title, state, f"To {format_date(last_date)}" if last_date else row_count, detail
    )


def collect_findings(
    curve_pages: Sequence[Page], pages: Mapping[str, Page], fits: Mapping[str, FitView]
) -> list[Finding]:
    """Collect each curve's last move and residuals, the absorption ratios and the cluster changes."""
    findings = [
        Finding(page.name, " ".join(sentences), page.route)
        for page in curve_pages
        if (sentences := [f"{page.cards[key].title}." for key in CURVE_FINDING_KEYS if key in page.cards])
    ]
    for name, fit in fits.items():
        if not fit.record.is_curve and (card := pages[name].cards.get("absorption_ratio")):
            findings.append(Finding(name, f"{card.title}.", pages[name].format_section_route("Through time")))
        if fit.record.clusters and fit.components and not fit.record.is_adhoc:
            findings.append(
                Finding(
                    name,
                    _describe_cluster_moves(fit, fit.record.clusters),
                    pages[name].format_section_route("Clusters"),
                )
            )
    return findings


def _describe_cluster_moves(fit: FitView, cluster_count: int) -> str:
    [history] = fit.query(
        f"SELECT count(*) AS earlier_fit_count FROM fits WHERE {fit.sql_filter} AND NOT is_current"
    )
    if not history["earlier_fit_count"]:
        return (
            f"The first fit assigned {fit.format_observation_count(fit.record.rows_used)} to "
            f"{format_count(cluster_count, 'cluster')}; there is no earlier fit to compare."
        )
    moves_sql = f"""
        SELECT observation, previous_cluster, cluster, count(*) OVER () AS move_count FROM cluster_moves
        WHERE fit_id = {fit.record.fit_id} ORDER BY observation LIMIT {MAX_CLUSTER_MOVE_EXAMPLES}"""
    if not (rows := fit.query(fit.add_observation_names(moves_sql, "observation"))):
        return f"No {fit.noun} changed cluster in the last fit."
    move_count = rows[0]["move_count"]
    examples = format_list(f"“{row['name']}” ({row['previous_cluster']} to {row['cluster']})" for row in rows)
    separator = ", including" if move_count > len(rows) else ":"
    return (
        f"{fit.format_observation_count(move_count)} changed cluster in the last fit{separator} {examples}."
    )
