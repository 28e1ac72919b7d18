"""Cards for the principal components: retention, loadings, contributions and cos²."""

from collections.abc import Sequence

from eigenhouse.tasks.report.document import Card, Table, View, build_selector_card
from eigenhouse.tasks.report.fit_view import FitView, get_column, get_names, group_rows
from eigenhouse.tasks.report.formatting import (
    describe_selection_rule,
    format_list,
    format_number,
    format_percent,
    join_sentences,
)
from eigenhouse.tasks.report.plotting import charts, theme
from eigenhouse.tasks.report.sections.intervals import build_eigenvalue_intervals_query
from eigenhouse.warehouse.connection import Row

MAX_SCREE_COMPONENTS = 15
MAX_SHARE_LABELS = 4
MAX_BARS = 15
RETENTION_RULE_NAMES = {
    "cumulative": "Cumulative share",
    "elbow": "Elbow",
    "kaiser": "Kaiser (above the mean eigenvalue)",
    "parallel": "Parallel analysis (above noise)",
}
# (legend name, column of `pca_components`, dash style)
THRESHOLD_LINES = (("Noise", "parallel_threshold", "solid"), ("Mean eigenvalue", "kaiser_threshold", "dot"))
CURVE_EFFECTS = {"Level": "moves all yields together", "Slope": "tilts the curve", "Curvature": "bends it"}


def build_scree_card(fit: FitView) -> Card:
    """Plot the eigenvalues against the retention thresholds, and list each rule's component count."""
    sql = f"""
        SELECT component, eigenvalue, variance_share, is_retained, parallel_threshold, kaiser_threshold
        FROM pca_components WHERE {fit.sql_filter} AND component <= {MAX_SCREE_COMPONENTS} ORDER BY component"""
    rules_sql = (
        f"SELECT rule, components, is_decisive FROM pca_retention WHERE {fit.sql_filter} ORDER BY rule"
    )
    rows, rules = fit.query(sql), fit.query(rules_sql)
    rule_cells = [
        (
            RETENTION_RULE_NAMES[rule["rule"]] + (", applied" if rule["is_decisive"] else ""),
            format_number(rule["components"], "d"),
        )
        for rule in rules
    ]
    figure, queries = _build_scree_figure(fit, rows), [sql, rules_sql]
    intervals_sql = build_eigenvalue_intervals_query(fit)
    if intervals := fit.query(intervals_sql)[: len(rows)]:
        queries.append(intervals_sql)
        figure["data"][0]["error_y"] = charts.build_error_bars(
            *(get_column(intervals, name) for name in ("eigenvalue", "lower", "upper"))
        )
        # The share labels go above the error bars.
        labels = figure["data"][-1]
        labels["y"] = [max(y, row["upper"]) for y, row in zip(labels["y"], intervals, strict=False)]
    has_decisive_rule = any(get_column(rules, "is_decisive"))
    return Card(
        key="scree",
        title=f"{fit.get_label(1)} explains {format_percent(rows[0]['variance_share'])} of the variance",
        note=join_sentences(
            f"The variance of each component. Colour marks the {fit.record.components:,} retained.",
            "Error bars are 95% bootstrap intervals." if intervals else "",
            "" if has_decisive_rule else describe_selection_rule(fit.record.components_rule or ""),
            f"Shows the first {len(rows)} of {len(fit.components):,}."
            if len(fit.components) > len(rows)
            else "",
        ),
        queries=queries,
        figures={"": figure},
        table=Table(("Rule", "Components"), rule_cells, first_numeric_column=1) if rules else None,
    )


def _build_scree_figure(fit: FitView, rows: Sequence[Row]) -> charts.Figure:
    numbers, eigenvalues = get_column(rows, "component"), get_column(rows, "eigenvalue")
    shares = [format_percent(row["variance_share"]) for row in rows]
    colors = [
        theme.get_component_color(row["component"]) if row["is_retained"] else theme.GREY for row in rows
    ]
    traces: list[charts.PlotlyObject] = [
        {
            "type": "bar",
            "x": numbers,
            "y": eigenvalues,
            "marker": {"color": colors, "line": {"width": 0}},
            "hovertext": [
                f"{fit.get_annotated_label(number)}: {share}"
                for number, share in zip(numbers, shares, strict=True)
            ],
            "hovertemplate": "%{hovertext}<br>Eigenvalue %{y:.4~g}<extra></extra>",
            "showlegend": False,
        }
    ]
    for name, column_name, dash in THRESHOLD_LINES:
        if any(thresholds := get_column(rows, column_name)):
            line_style = {"color": theme.MUTED, "width": 1.2, "dash": dash}
            traces.append(
                charts.build_line_trace(numbers, thresholds, name, theme.MUTED, mode="lines", line=line_style)
            )
    # A separate last trace draws the share labels above the threshold lines.
    label_count = min(len(fit.plotted_components), MAX_SHARE_LABELS)
    traces.append(
        charts.build_text_trace(numbers[:label_count], eigenvalues[:label_count], shares[:label_count])
    )
    unit = f" ({fit.record.unit}²)" if fit.record.unit and not fit.record.is_scaled else ""
    return charts.build_figure(
        traces,
        height=270,
        xaxis=charts.build_axis("Component", tickvals=numbers),
        yaxis=charts.build_axis(f"Eigenvalue{unit}"),
        margin={"t": 24},
    )


def build_loadings_card(fit: FitView) -> Card:
    """Plot weights by maturity for a yield curve, and otherwise variable-component correlations."""
    curve_card = _build_curve_weights_card(fit) if fit.record.is_curve else None
    return curve_card or _build_correlation_heatmap_card(fit)


def _build_curve_weights_card(fit: FitView) -> Card | None:
    sql = f"""
        SELECT component, variable, tenor_months, weight
        FROM pca_loadings JOIN analysis_variables USING (analysis, variable)
        WHERE {fit.sql_filter} AND component <= 3 ORDER BY component, tenor_months"""
    rows = fit.query(sql)
    if not all(get_column(rows, "tenor_months")):
        return None
    rows_by_component = group_rows(rows, "component")
    traces = [
        charts.build_line_trace(
            get_column(component_rows, "tenor_months"),
            get_column(component_rows, "weight"),
            fit.get_annotated_label(component),
            theme.get_component_color(component),
        )
        for component, component_rows in rows_by_component.items()
    ]
    figure = charts.build_figure(
        traces,
        height=380,
        xaxis=charts.build_maturity_axis({row["tenor_months"]: row["variable"] for row in rows}),
        yaxis=charts.build_axis("Weight"),
        hovermode="x unified",
    )
    labels = map(fit.get_label, rows_by_component)
    effects = [f"{label} {CURVE_EFFECTS[label]}" for label in labels if label in CURVE_EFFECTS]
    return Card(
        key="loadings",
        title=format_list(effects).capitalize()
        if effects
        else "No component has the shape of level, slope or curvature",
        note=join_sentences(
            f"The weight of each tenor in the components of {fit.name}.",
            fit.describe_component_caveats(list(rows_by_component)),
        ),
        queries=[sql],
        figures={"": figure},
    )


def _build_correlation_heatmap_card(fit: FitView) -> Card:
    variables = fit.select_variables()
    sql = f"""
        SELECT component, variable, correlation FROM pca_loadings
        WHERE {fit.plotted_components_filter}{fit.build_variable_filter(variables)}
        ORDER BY component, abs(correlation) DESC, variable"""
    rows = fit.query(sql)
    cells = {(row["variable"], fit.get_label(row["component"])): row["correlation"] for row in rows}
    labels = list(map(fit.get_label, fit.plotted_components))
    clauses = [
        f"{fit.get_label(component)} {'correlates most ' if component == 1 else ''}with {component_rows[0]['variable']}"
        for component, component_rows in group_rows(rows, "component").items()
    ]
    return Card(
        key="loadings",
        title=", and ".join(clauses[:2]) + fit.format_subset_suffix(variables),
        note=join_sentences(
            "The correlation of each variable with each retained component.",
            fit.describe_variable_subset(variables),
            fit.describe_component_subset(),
            fit.describe_component_caveats(fit.plotted_components),
        ),
        queries=[sql],
        figures={"": charts.build_heatmap(cells, get_names(variables), labels, "Correlation")},
    )


def build_contributions_card(fit: FitView) -> Card:
    """Plot the largest contributions, in percent, with one figure per component."""
    sql = f"""
        SELECT component, variable, contribution_pct FROM pca_loadings
        WHERE {fit.plotted_components_filter}
        QUALIFY row_number() OVER (PARTITION BY component ORDER BY contribution_pct DESC, variable) <= {MAX_BARS}
        ORDER BY component, contribution_pct DESC, variable"""
    rows = fit.query(sql)
    variable_count = len(fit.active_variables)
    uniform_line = charts.build_reference_line("x", 100 / variable_count, "Equal contribution")
    views = {}
    for component, component_rows in group_rows(rows, "component").items():
        names, label = get_column(component_rows, "variable"), fit.get_label(component)
        contributions = get_column(component_rows, "contribution_pct")
        views[fit.get_annotated_label(component)] = View(
            title=f"The largest contribution to {label} is from {names[0]}: {format_percent(contributions[0] / 100)}",
            note=join_sentences(
                f"Each variable's share of the variance of {label}.",
                f"Shows the largest {MAX_BARS} of {variable_count:,}." if variable_count > MAX_BARS else "",
            ),
            figure=charts.build_bar_chart(
                names,
                [charts.build_bar_trace(names, contributions, theme.get_component_color(component))],
                charts.build_axis(f"Contribution to {label} (%)"),
                shapes=[uniform_line],
                showlegend=True,
            ),
        )
    return build_selector_card("contributions", "Component", views, [sql])


def build_cos2_card(fit: FitView) -> Card:
    """Plot each variable's quality of representation (cos²), stacked by component."""
    variables = fit.select_variables(MAX_BARS)
    sql = f"""
        SELECT component, variable, cos2, sum(cos2) OVER (PARTITION BY variable) AS total FROM pca_loadings
        WHERE {fit.plotted_components_filter}{fit.build_variable_filter(variables)}
        ORDER BY component, total DESC, variable"""
    rows_by_component = group_rows(fit.query(sql), "component")
    names = get_column(rows_by_component[1], "variable")
    traces = [
        charts.build_bar_trace(
            names, get_column(rows, "cos2"), theme.get_component_color(component), fit.get_label(component)
        )
        for component, rows in rows_by_component.items()
    ]
    highest, lowest = rows_by_component[1][0], rows_by_component[1][-1]
    if highest is lowest:
        title = f"The only component is {highest['variable']} itself"
    else:
        title = (
            f"The components represent {highest['variable']} best ({format_percent(highest['total'] or 0)}) and "
            f"{lowest['variable']} least ({format_percent(lowest['total'] or 0)}){fit.format_subset_suffix(variables)}"
        )
    return Card(
        key="cos2",
        title=title,
        note=join_sentences(
            "The share of each variable's variance that each retained component explains (cos²).",
            fit.describe_variable_subset(variables),
            fit.describe_component_subset(),
        ),
        queries=[sql],
        figures={"": charts.build_bar_chart(names, traces, charts.build_share_axis("Share represented"))},
    )


def build_rotated_loadings_card(fit: FitView) -> Card | None:
    """Plot the loadings of the rotated components, if `rotate_components` is set."""
    if fit.options.rotate_components == "none":
        return None
    variables = fit.select_variables()
    sql = f"""
        SELECT 'RC' || component AS rotated, variable, loading FROM pca_rotated_loadings
        WHERE {fit.plotted_components_filter}{fit.build_variable_filter(variables)}
        ORDER BY component, abs(loading) DESC, variable"""
    if not (rows := fit.query(sql)):
        return None
    cells = {(row["variable"], row["rotated"]): row["loading"] for row in rows}
    return Card(
        key="rotated",
        title=f"The first rotated component loads most on {rows[0]['variable']}{fit.format_subset_suffix(variables)}",
        note=join_sentences(
            f"Loadings after {fit.options.rotate_components} rotation.",
            fit.describe_variable_subset(variables),
        ),
        queries=[sql],
        figures={"": charts.build_loadings_heatmap(cells, get_names(variables))},
    )
