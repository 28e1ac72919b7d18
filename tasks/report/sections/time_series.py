"""Cards for a dated analysis over time: scores, rolling variance shares and stress indicators."""

from eigenhouse.configs.analysis import CURVE_LABELS
from eigenhouse.tasks.report.document import Card, Table
from eigenhouse.tasks.report.fit_view import FitView
from eigenhouse.tasks.report.formatting import (
    format_date,
    format_list,
    format_number,
    format_percent,
    format_plural,
    join_sentences,
    truncate_text,
)
from eigenhouse.tasks.report.plotting import charts, theme
from eigenhouse.tasks.report.plotting.series import Point, SeriesSet, read_series
from eigenhouse.warehouse.connection import Row

MAX_LINES = 3
MAX_TURBULENT_DAYS = 10
STRESS_SERIES_ID = 1


def build_score_history_card(fit: FitView) -> Card | None:
    """Plot the scores of the leading components, one panel each."""
    components = fit.plotted_components[:MAX_LINES]
    series = read_series(
        fit,
        f"""
        SELECT unnest({components}) AS series, {fit.time_expression} AS date,
               unnest(scores[:{len(components)}]) AS value
        FROM analysis_observations WHERE {fit.sql_filter} AND scores IS NOT NULL""",
    )
    if not series.series:
        return None
    panels = [
        (
            f"{fit.get_annotated_label(component)}, in {truncate_text(fit.score_unit, 24)}",
            [series.build_trace(component, fit.get_label(component), theme.get_component_color(component))],
        )
        for component in components
    ]
    max_date = format_date(series.series[1].maximum.date)
    min_date = format_date(series.series[1].minimum.date)
    if fit.options.transform == "none":
        title = f"{fit.get_label(1)} was highest on {max_date} and lowest on {min_date}"
    else:
        title = f"{fit.get_label(1)} rose most on {max_date} and fell most on {min_date}"
    return Card(
        key="score_history",
        title=title,
        note=f"Scores of {fit.name} on the full-sample fit, where zero is the mean.",
        queries=[series.sql],
        figures={"": charts.build_stacked_panels(panels, max(125, 260 // len(panels)), showlegend=False)},
        footnote=join_sentences(series.note, fit.describe_component_caveats(components)),
        is_wide=True,
    )


def _has_rolling_fit(fit: FitView) -> bool:
    return fit.options.rolling != "none" and bool(fit.components)


def build_rolling_shares_card(fit: FitView) -> Card | None:
    """Plot the leading components' variance shares in each rolling window."""
    if not _has_rolling_fit(fit):
        return None
    series = read_series(
        fit,
        f"""SELECT component AS series, as_of AS date, variance_share AS value FROM pca_rolling_components
        WHERE {fit.sql_filter} AND component <= {MAX_LINES}""",
    )
    window_size = fit.format_observation_count(fit.options.window)
    if not series.series:
        return Card(
            "rolling_shares",
            "No rolling window is complete yet",
            f"A window needs {window_size} without a gap.",
        )
    summary_sql = f"""
        SELECT component, avg(has_shape::INTEGER) AS shape_share, avg(is_near_tie::INTEGER) AS near_tie_share,
               arg_max(label, as_of) AS last_label
        FROM pca_rolling_components WHERE {fit.sql_filter} AND component <= {MAX_LINES} GROUP BY ALL ORDER BY ALL"""
    summaries = fit.query(summary_sql)
    traces = [
        series.build_trace(
            summary["component"],
            _format_rolling_legend(summary),
            theme.get_component_color(summary["component"]),
            yhoverformat=".1%",
        )
        for summary in summaries
    ]
    y_axis = charts.build_axis("Share of variance", tickformat=".0%", range=[0, 1.02])
    shares = series.series[1]
    label = summaries[0]["last_label"]
    window = f"the last {window_size}" if fit.options.rolling == "window" else "all data up to that date"
    return Card(
        key="rolling_shares",
        title=f"{label[0].upper()}{label[1:]} explains {format_percent(shares.latest.value)} "
        f"of the variance in the latest window; its range is {format_percent(shares.minimum.value)} "
        f"to {format_percent(shares.maximum.value)}",
        note=f"A separate fit of {fit.name} for each date, on {window}.",
        queries=[series.sql, summary_sql],
        figures={"": charts.build_figure(traces, xaxis={"type": "date"}, yaxis=y_axis)},
        footnote=join_sentences(
            series.note,
            _describe_window_variables(fit),
            *map(_describe_rolling_caveats, summaries),
            "No window spans a gap in the data." if None in traces[0]["y"] else "",
        ),
    )


def _read_window_variable_counts(fit: FitView) -> Row:
    """Read the `minimum`, `maximum` and `latest` number of variables in a window."""
    [counts] = fit.query(f"""
        SELECT min(variable_count) AS minimum, max(variable_count) AS maximum, arg_max(variable_count, as_of) AS latest
        FROM (SELECT as_of, coalesce(variables, {len(fit.active_variables)}) AS variable_count
              FROM pca_rolling_windows WHERE {fit.sql_filter})""")
    return counts


def _describe_window_variables(fit: FitView) -> str:
    counts = _read_window_variable_counts(fit)
    if counts["minimum"] == counts["maximum"]:
        return ""
    return (
        f"Each window has the {format_plural(fit.source_labels.variable_noun)} quoted throughout it: "
        f"from {counts['minimum']} to {counts['maximum']}, and {counts['latest']} in the latest. "
        "The series can jump where that number changes."
    )


def _get_rolling_label(summary: Row) -> str:
    """Return the yield-curve label only if the component has that shape in every window."""
    component = summary["component"]
    return CURVE_LABELS[component - 1].capitalize() if summary["shape_share"] == 1 else f"PC{component}"


def _format_rolling_legend(summary: Row) -> str:
    suffix = (
        f", mostly {CURVE_LABELS[summary['component'] - 1]}"
        if 0.5 < (summary["shape_share"] or 0) < 1
        else ""
    )
    return _get_rolling_label(summary) + suffix


def _describe_rolling_caveats(summary: Row) -> str:
    clauses = []
    if summary["shape_share"] not in (None, 1):
        shape = CURVE_LABELS[summary["component"] - 1]
        clauses.append(f"lacks the shape of {shape} in {format_percent(1 - summary['shape_share'])}")
    if summary["near_tie_share"]:
        clauses.append(f"is nearly tied in {format_percent(summary['near_tie_share'])}")
    return f"{_get_rolling_label(summary)} {format_list(clauses)} of windows." if clauses else ""


def _read_stress_series(fit: FitView, column_name: str) -> SeriesSet | None:
    """Read one column of `market_stress`, or return None if it has no values."""
    if not _has_rolling_fit(fit):
        return None
    sql = f"SELECT {STRESS_SERIES_ID} AS series, date, {column_name} AS value FROM market_stress WHERE {fit.sql_filter}"
    series = read_series(fit, sql)
    return series if series.series else None


def _build_stress_figure(
    trace: charts.PlotlyObject, peak: Point, y_axis: charts.PlotlyObject
) -> charts.Figure:
    peak_trace = charts.build_text_trace(
        [peak.date.isoformat().removesuffix("T00:00:00")], [peak.value], [f"{peak.date:%b %Y}"]
    )
    peak_trace["marker"] = {"color": theme.RED, "size": 7}
    return charts.build_figure(
        [trace, peak_trace],
        height=280,
        xaxis={"type": "date"},
        yaxis=y_axis,
        margin={"t": 24},
        showlegend=False,
    )


def build_absorption_ratio_card(fit: FitView) -> Card | None:
    """Plot the absorption ratio of each rolling window."""
    if not (series := _read_stress_series(fit, "absorption_ratio")):
        return None
    points = series.series[STRESS_SERIES_ID]
    latest, peak = points.latest, points.maximum
    trace = series.build_trace(STRESS_SERIES_ID, "Absorption ratio", theme.SLATE, yhoverformat=".1%")
    return Card(
        key="absorption_ratio",
        title=f"The absorption ratio was {format_percent(latest.value)} on {format_date(latest.date)}, "
        f"against a peak of {format_percent(peak.value)} in {peak.date:%b %Y}",
        note="The share of variance in the first fifth of the components. A high ratio indicates strong co-movement.",
        queries=[series.sql],
        figures={
            "": _build_stress_figure(trace, peak, charts.build_axis("Share of variance", tickformat="~%"))
        },
        footnote=join_sentences(series.note, _describe_window_variables(fit)),
    )


def build_turbulence_card(fit: FitView) -> Card | None:
    """Plot each observation's squared Mahalanobis distance from the preceding window."""
    if not (series := _read_stress_series(fit, "turbulence")):
        return None
    points = series.series[STRESS_SERIES_ID]
    latest, peak = points.latest, points.maximum
    trace = series.build_trace(STRESS_SERIES_ID, "Turbulence", theme.SLATE)
    y_axis = charts.build_axis("Squared distance (log scale)", type="log", dtick=1)
    return Card(
        key="turbulence",
        title=f"Turbulence peaked on {format_date(peak.date)}, at {peak.value:,.0f}; the latest is {latest.value:,.1f}",
        note=f"The squared Mahalanobis distance of each {fit.noun} from the preceding window. "
        f"Its expected value is about {_read_window_variable_counts(fit)['latest']:,}.",
        queries=[series.sql],
        figures={"": _build_stress_figure(trace, peak, y_axis)},
        footnote=join_sentences(series.note, _describe_window_variables(fit)),
    )


def build_turbulent_days_card(fit: FitView) -> Card | None:
    """Rank the observations with the highest turbulence."""
    sql = f"""
        SELECT date, turbulence, absorption_ratio FROM market_stress
        WHERE {fit.sql_filter} AND isfinite(turbulence) ORDER BY turbulence DESC, date LIMIT {MAX_TURBULENT_DAYS}"""
    if not _has_rolling_fit(fit) or not (rows := fit.query(sql)):
        return None
    cells = [
        (
            str(rank),
            format_date(row["date"]),
            format_number(row["turbulence"], ",.1f"),
            format_number(row["absorption_ratio"], ".1%"),
        )
        for rank, row in enumerate(rows, start=1)
    ]
    return Card(
        key="turbulent_days",
        title=f"The most turbulent {fit.noun} was {format_date(rows[0]['date'])}",
        note=f"The {fit.format_observation_count(len(rows))} with the highest turbulence.",
        queries=[sql],
        table=Table(("Rank", "Date", "Turbulence", "Absorption ratio"), cells, first_numeric_column=2),
    )
