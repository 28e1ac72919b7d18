"""The card that shows a parametric curve's factors beside the principal components."""

import numpy as np

from eigenhouse.tasks.report.document import Card, View, build_selector_card
from eigenhouse.tasks.report.fit_view import FitView
from eigenhouse.tasks.report.formatting import format_number, join_sentences, truncate_text
from eigenhouse.tasks.report.plotting import charts, theme
from eigenhouse.tasks.report.plotting.series import Series, read_series

MODEL_NAMES = {"nelson-siegel": "Nelson-Siegel", "svensson": "Svensson"}
# Series 1 to 3. The slope is negated so that it rises when the curve steepens, as the second component does.
FACTOR_NAMES = ("level (β₀)", "slope (−β₁)", "curvature (β₂)")
MIN_CORRELATED_DATES = 3


def build_curve_model_card(fit: FitView) -> Card | None:
    """Plot each parametric factor above the scores of the component of the same rank."""
    if not (model_name := MODEL_NAMES.get(fit.options.curve_model)) or not fit.record.is_dated:
        return None
    factor_count = len(FACTOR_NAMES)
    series = read_series(
        fit,
        f"""
        SELECT unnest([1, 2, 3]) AS series, date, unnest([beta0, -beta1, beta2]) AS value
        FROM curve_model_fits WHERE {fit.sql_filter}
        UNION ALL SELECT unnest([4, 5, 6]), date, unnest([scores[1], scores[2], scores[3]])
        FROM analysis_observations WHERE {fit.sql_filter}""",
    )
    error_sql = f"SELECT median(rmse_bp) AS median_rmse_bp FROM curve_model_fits WHERE {fit.sql_filter}"
    [error] = fit.query(error_sql)
    views = {}
    for component, factor_name in enumerate(FACTOR_NAMES, start=1):
        if not (factor := series.series.get(component)):
            continue
        name, label = f"{model_name} {factor_name}", fit.get_label(component)
        panels = [(f"{name}, in percent", [series.build_trace(component, name, theme.SLATE)])]
        title = f"The latest {name} is {format_number(factor.latest.value)}%"
        note = f"A separate {model_name} curve for each date; the median error is {error['median_rmse_bp']:.2g} bp."
        if scores := series.series.get(factor_count + component):
            trace = series.build_trace(factor_count + component, label, theme.get_component_color(component))
            panels.append((f"PCA: {label}, in {truncate_text(fit.score_unit, 24)}", [trace]))
            is_change = fit.options.transform != "none"
            # Downsampled series have different dates, and are not a sample of the observations.
            if not series.note and (correlation := _correlate(factor, scores, is_change)) is not None:
                subject = f"Changes in the {name} have" if is_change else f"The {name} has"
                title = f"{subject} a correlation of {format_number(correlation)} with the PCA's {label}"
            note = join_sentences(note, f"The lower panel has the scores of {fit.name}.")
        figure = charts.build_stacked_panels(panels, 150, showlegend=False)
        views[factor_name[0].upper() + factor_name[1:]] = View(title, note, figure)
    if not views:
        return None
    return build_selector_card(
        "curve_model", "Factor", views, [series.sql, error_sql], series.note, is_wide=True
    )


def _correlate(factor: Series, scores: Series, is_change: bool) -> float | None:
    """Correlate `scores` with `factor`, or with its changes, on their common dates."""
    times, values = (factor.times[1:], np.diff(factor.values)) if is_change else factor
    _, factor_indices, score_indices = np.intersect1d(times, scores.times, return_indices=True)
    pairs = np.array([values[factor_indices], scores.values[score_indices]])
    if len(factor_indices) < MIN_CORRELATED_DATES or not pairs.std(axis=1).all():
        return None
    return float(np.corrcoef(pairs)[0, 1])
