"""Build the page of one analysis: its headline, summary and sections."""

import datetime as dt

from eigenhouse.configs.analysis import CURVE_LABELS
from eigenhouse.tasks.report.document import Page
from eigenhouse.tasks.report.fit_view import FitView
from eigenhouse.tasks.report.formatting import (
    format_count,
    format_date,
    format_list,
    format_percent,
    format_timestamp,
    join_sentences,
)
from eigenhouse.tasks.report.sections.registry import build_sections

TRANSFORM_NAMES = {"diff": "changes", "pct-change": "percent changes", "log-return": "log returns"}
ESTIMATOR_NAMES = {
    "ewma": "exponentially weighted covariance",
    "ledoit-wolf": "Ledoit-Wolf shrinkage",
    "denoised": "random-matrix denoising",
}
MAX_DOMINANT_OBSERVATIONS = 3


def build_analysis_page(fit: FitView, problem: str = "") -> Page:
    """Build the page of `fit`. `problem` explains why the fit is outdated or incomplete."""
    return Page(
        name=fit.name,
        group=fit.source_labels.title,
        headline=_format_headline(fit),
        summary=_format_summary(fit),
        sections=build_sections(fit),
        notes=[*_describe_dominant_observations(fit), *(fit.record.notes or "").splitlines()],
        problem=problem,
        scope=_format_scope(fit),
        credit=fit.credit,
    )


def _describe_dominant_observations(fit: FitView) -> list[str]:
    rows = fit.query(f"""
        SELECT observation, component, contribution_pct FROM dominant_observations
        WHERE {fit.sql_filter} ORDER BY component, observation LIMIT {MAX_DOMINANT_OBSERVATIONS}""")
    return [
        f"The {fit.noun} {row['observation']} alone gives {format_percent(row['contribution_pct'] / 100)} "
        f"of the variance of {fit.get_label(row['component'])}."
        for row in rows
    ]


def _describe_estimator(fit: FitView) -> str:
    options = fit.options
    if options.matrix:
        return f"The input is a {options.matrix} matrix, so there are no scores."
    methods = []
    if options.correlation != "pearson":
        methods.append(
            f"{'Spearman' if options.correlation == 'spearman' else options.correlation} correlations"
        )
    if options.covariance in ESTIMATOR_NAMES:
        half_life = f" (half-life {options.half_life:g} rows)" if options.half_life else ""
        methods.append(ESTIMATOR_NAMES[options.covariance] + half_life)
    if options.weights:
        methods.append(f"row weights from {options.weights}")
    return f"Estimated with {format_list(methods)}." if methods else ""


def _format_headline(fit: FitView) -> str:
    if not fit.components:
        observations = fit.format_observation_count(fit.observations.scored_count)
        return f"{observations} scored on the fit of {fit.options.score_on}"
    retained_count = fit.record.components
    labels = [fit.get_label(component).lower() for component in fit.plotted_components]
    is_labelled = set(labels) <= set(CURVE_LABELS)
    subject = format_list(labels).capitalize() if is_labelled else format_count(retained_count, "component")
    verb = "explains" if retained_count == 1 else "explain"
    share = format_percent(fit.components[retained_count - 1].cumulative_share)
    variables = format_count(len(fit.active_variables), fit.source_labels.variable_noun)
    if transform_name := TRANSFORM_NAMES.get(fit.options.transform):
        variables = f"the {transform_name} of {variables}"
    return f"{subject} {verb} {share} of the variance in {variables}"


def _format_scope(fit: FitView) -> str:
    if not fit.components:
        return ""
    record = fit.record
    observations = fit.format_observation_count(record.rows_used)
    if not (record.is_dated and record.first_observation and record.last_observation):
        return observations
    first_date, last_date = (
        format_date(dt.date.fromisoformat(observation[:10]))
        for observation in (record.first_observation, record.last_observation)
    )
    return f"{observations} from {first_date} to {last_date}"


def _format_summary(fit: FitView) -> str:
    record = fit.record
    assert record.fitted_at is not None  # Set when the fit is stored.
    fitted_at = format_timestamp(record.fitted_at)
    if not fit.components:
        return f"Scored on {fitted_at}."
    # Omit a unit that the headline's transform name already contains, such as "percent".
    has_unit = record.unit and record.unit not in TRANSFORM_NAMES.get(fit.options.transform, "")
    unit = f", in {record.unit}" if has_unit else ""
    dropped = fit.format_observation_count(record.rows_dropped)
    return join_sentences(
        f"{'Correlation' if record.is_scaled else 'Covariance'} PCA of {_format_scope(fit)}{unit}.",
        _describe_estimator(fit),
        f"{dropped} dropped for missing values." if record.rows_dropped else "",
        f"Fitted on {fitted_at}.",
    )
