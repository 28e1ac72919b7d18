"""The card that plots a dated input over time and marks its capped, excluded and imputed values."""

from collections.abc import Sequence

from eigenhouse.tasks.report.document import Card
from eigenhouse.tasks.report.fit_view import MAX_SERIES, FitView, Variable, get_column, group_rows
from eigenhouse.tasks.report.formatting import format_count, format_list, join_sentences
from eigenhouse.tasks.report.plotting import charts, theme
from eigenhouse.tasks.report.plotting.series import read_series

# Per variable and kind of adjustment.
MAX_MARKERS = 100
ADJUSTMENT_MARKERS = {
    "capped": {"symbol": "diamond", "color": theme.RED, "size": 8},
    "excluded": {"symbol": "x", "color": theme.FOREGROUND, "size": 7},
    "imputed": {"symbol": "circle-open", "color": theme.GREEN, "size": 7},
}


def build_input_history_card(fit: FitView) -> Card | None:
    """Plot one panel per variable, or one shared chart for untransformed yields."""
    if not fit.record.is_dated:
        return None
    variables = fit.select_variables(MAX_SERIES)
    series = read_series(fit, fit.build_values_query(variables, "role <> 'excluded'"))
    adjustments_sql = _build_adjustments_query(fit, variables)
    adjustments_by_position = group_rows(fit.query(adjustments_sql), "position")
    is_overlaid = fit.record.is_curve and fit.options.transform == "none"
    panels = []
    legend_entries: set[str] = set()
    has_reached_limit = False
    for index, variable in enumerate(variables):
        color = theme.interpolate_color(index, len(variables)) if is_overlaid else theme.SLATE
        traces = [series.build_trace(variable.position, variable.name, color, showlegend=is_overlaid)]
        for adjustment, rows in group_rows(
            adjustments_by_position.get(variable.position, []), "adjustment"
        ).items():
            traces.append(
                charts.build_marker_trace(
                    [row["date"].isoformat() for row in rows],
                    get_column(rows, "value"),
                    adjustment.capitalize(),
                    ADJUSTMENT_MARKERS[adjustment],
                    legendgroup=adjustment,
                    showlegend=adjustment not in legend_entries,
                )
            )
            legend_entries.add(adjustment)
            has_reached_limit |= len(rows) == MAX_MARKERS
        panels.append((variable.name, traces))
    if is_overlaid:
        figure = charts.build_figure(
            [trace for _, traces in panels for trace in traces],
            height=400,
            xaxis={"type": "date"},
            yaxis=charts.build_axis(fit.append_unit("Value")),
        )
    else:
        figure = charts.build_stacked_panels(
            panels, max(95, 260 // len(panels)), showlegend=bool(legend_entries)
        )
    return Card(
        key="input_history",
        title=_format_title(fit),
        note=f"{fit.append_unit('The prepared input')} over time.",
        queries=[series.sql, adjustments_sql],
        figures={"": figure},
        footnote=join_sentences(
            series.note,
            f"Includes the {fit.plural_noun} dropped for missing values." if fit.record.rows_dropped else "",
            fit.describe_variable_subset(variables),
            f"At most {MAX_MARKERS} values of each kind are marked per variable."
            if has_reached_limit
            else "",
        ),
        is_wide=True,
    )


def _build_adjustments_query(fit: FitView, variables: Sequence[Variable]) -> str:
    return f"""
        WITH adjustments AS (
            SELECT observation, variable, adjustment FROM input_adjustments WHERE {fit.sql_filter}
            UNION ALL SELECT observation, variable, 'excluded'
            FROM analysis_observations o JOIN analysis_variables v USING (analysis)
            WHERE {fit.sql_filter} AND o.role = 'excluded' AND v.role = 'active'
        ), variables AS (
            SELECT variable, position FROM analysis_variables
            WHERE {fit.sql_filter}{fit.build_variable_filter(variables)}
        ), observations AS (
            SELECT observation, {fit.time_expression} AS date, input FROM analysis_observations WHERE {fit.sql_filter}
        ) SELECT variable, position, date, input[position] AS value, adjustment
        FROM adjustments JOIN variables USING (variable) JOIN observations USING (observation)
        QUALIFY row_number() OVER (PARTITION BY variable, adjustment ORDER BY hash(observation)) <= {MAX_MARKERS}
        ORDER BY position, adjustment, date"""


def _format_title(fit: FitView) -> str:
    record = fit.record
    adjustments = [
        f"{format_count(count, noun)} {action}"
        for count, noun, action in (
            (record.values_capped, "value", "capped"),
            (record.rows_excluded, fit.noun, "excluded"),
            (record.rows_dropped, fit.noun, "dropped for missing values"),
        )
        if count
    ]
    summary = format_list(adjustments) if adjustments else "none capped, excluded or dropped"
    return f"The fit uses {fit.format_observation_count(record.rows_used)}, with {summary}"
