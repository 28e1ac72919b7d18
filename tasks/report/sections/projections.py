"""Cards that project variables and categories onto the components."""

from collections.abc import Callable, Sequence

from eigenhouse.tasks.report.document import Card, View, build_selector_card
from eigenhouse.tasks.report.fit_view import FitView, Variable, get_column, get_names, group_rows
from eigenhouse.tasks.report.formatting import escape_label, format_percent, join_sentences
from eigenhouse.tasks.report.plotting import charts, planes, theme

MAX_ARROWS = 20
MAX_CATEGORIES = 20
SIGNIFICANT_V_TEST = 2
UNIT_CIRCLE = {
    "type": "circle",
    "x0": -1,
    "x1": 1,
    "y0": -1,
    "y1": 1,
    "line": {"color": theme.GREY, "width": 1},
}


def format_axis_titles(fit: FitView) -> list[str]:
    """Return the axis title of each selectable component, with its share of variance if the fit has a PCA."""
    shares = [f", {format_percent(component.variance_share)} of variance" for component in fit.components]
    return [fit.get_annotated_label(k) + (shares[k - 1] if shares else "") for k in fit.selectable_components]


def format_plane_titles(fit: FitView, format_title: Callable[[int, int], str]) -> list[list[str]]:
    """Return `Plane.titles`. `format_title` takes the 1-based components on the x and y axes."""
    components = fit.selectable_components
    return [[format_title(i, j) if i != j else "" for j in components] for i in components]


def read_variable_correlations(
    fit: FitView, variables: Sequence[Variable], component_count: int
) -> tuple[str, list[list[float]]]:
    """Return the query and its correlations, with shape (component_count, variables) and 0 for null."""
    sql = f"""
        SELECT component, variable, coalesce(correlation, 0) AS correlation
        FROM pca_loadings JOIN analysis_variables USING (analysis, variable)
        WHERE {fit.sql_filter} AND component <= {component_count}{fit.build_variable_filter(variables)}
        ORDER BY component, position"""
    return sql, [get_column(rows, "correlation") for rows in group_rows(fit.query(sql), "component").values()]


def build_correlation_circle_card(fit: FitView) -> Card | None:
    """Plot the active and supplementary variables as arrows in the unit circle."""
    if not fit.components or len(fit.selectable_components) < 2:
        return None
    variables = fit.select_variables(MAX_ARROWS)
    names = get_names(variables)
    sql, correlations = read_variable_correlations(fit, variables, len(fit.selectable_components))
    supplementary_sql = f"""
        SELECT component, variable, coalesce(correlation, 0) AS correlation FROM pca_supplementary_variables
        WHERE {fit.sql_filter} AND component <= {len(fit.selectable_components)}
        QUALIFY dense_rank() OVER (ORDER BY variable) <= {MAX_ARROWS} ORDER BY component, variable"""
    supplementary = list(group_rows(fit.query(supplementary_sql), "component").values())
    layers = planes.build_arrow_layers(
        names, correlations, {"color": theme.SLATE}, "Active" if supplementary else ""
    )
    if supplementary:
        layers += planes.build_arrow_layers(
            get_column(supplementary[0], "variable"),
            [get_column(rows, "correlation") for rows in supplementary],
            {"color": theme.RED, "dash": "dot"},
            "Supplementary",
        )

    def format_title(i: int, j: int) -> str:
        _, best_name = max(
            (x**2 + y**2, name)
            for x, y, name in zip(correlations[i - 1], correlations[j - 1], names, strict=True)
        )
        suffix = fit.format_subset_suffix(variables)
        return f"{fit.get_label(i)} and {fit.get_label(j)} represent {best_name} best{suffix}"

    axis = {"range": [-1.3, 1.3], "constrain": "domain", "showgrid": False, "dtick": 0.5}
    plane = planes.Plane(
        layout={"height": 420, "xaxis": axis, "yaxis": axis | {"scaleanchor": "x"}, "shapes": [UNIT_CIRCLE]},
        component_labels=list(map(fit.get_label, fit.selectable_components)),
        axis_titles=format_axis_titles(fit),
        titles=format_plane_titles(fit, format_title),
        layers=layers,
        colorings=[],
    )
    has_omitted_arrows = len(fit.get_variables("supplementary")) > MAX_ARROWS
    return Card(
        key="correlation_circle",
        title=plane["titles"][0][1],
        note=join_sentences(
            "Each variable's correlation with two components.",
            "Long arrows in the same direction are positively correlated variables.",
            fit.describe_variable_subset(variables),
            f"Shows the first {MAX_ARROWS} supplementary variables." if has_omitted_arrows else "",
            "Supplementary variables have arrows only on retained components."
            if 0 < len(supplementary) < len(fit.selectable_components)
            else "",
        ),
        queries=[sql, supplementary_sql],
        figures={"": planes.build_plane_figure(plane)},
        plane=plane,
    )


def build_3d_loadings_card(fit: FitView) -> Card | None:
    """Plot the variables' correlations with the first three components in a 3-D scene."""
    if len(fit.components) < 3:
        return None
    variables = fit.select_variables(MAX_ARROWS)
    names = get_names(variables)
    sql, correlations = read_variable_correlations(fit, variables, 3)
    tips = dict(zip("xyz", correlations, strict=True))
    ray_trace = {
        "type": "scatter3d",
        "mode": "lines",
        "line": {"color": theme.SLATE, "width": 3},
        "hoverinfo": "skip",
        **{axis: planes.build_ray_coordinates(values) for axis, values in tips.items()},
    }
    tip_trace = {
        "type": "scatter3d",
        "mode": "markers",
        **tips,
        "marker": {"color": theme.SLATE, "size": 4},
        "hovertext": [escape_label(name) for name in names],
        "hovertemplate": "%{hovertext}<br>%{x:.2f}, %{y:.2f}, %{z:.2f}<extra></extra>",
    }
    # Annotations instead of trace text: plotly's WebGL text renderer has its own markup parser.
    label_style = {"showarrow": False, "yshift": 11, "font": {"size": 11}}
    annotations = [
        {"x": x, "y": y, "z": z, "text": escape_label(name, planes.MAX_ARROW_LABEL_LENGTH), **label_style}
        for name, x, y, z in zip(names, *correlations, strict=True)
    ]
    scene = {
        **{
            f"{axis}axis": charts.build_axis(fit.get_label(component), nticks=4, tickfont={"size": 10})
            for component, axis in enumerate("xyz", start=1)
        },
        "annotations": annotations,
        "aspectmode": "cube",
        "camera": {"eye": {"x": 1.3, "y": -1.85, "z": 0.95}, "center": {"x": 0, "y": 0, "z": -0.15}},
    }
    figure = charts.build_figure(
        [ray_trace, tip_trace], height=420, scene=scene, showlegend=False, margin=dict.fromkeys("lrtb", 0)
    )
    return Card(
        key="loadings_3d",
        title=f"Three components explain {format_percent(fit.components[2].cumulative_share)} of the variance",
        note=join_sentences(
            "Each variable's correlation with the first three components. Drag to rotate.",
            fit.describe_variable_subset(variables),
        ),
        queries=[sql],
        figures={"": figure},
    )


def build_categories_card(fit: FitView) -> Card | None:
    """Plot the categories with the largest absolute v-test, with one figure per component."""
    if not fit.get_variables("category"):
        return None
    sql = f"""
        SELECT component, variable || ': ' || category AS category, v_test FROM pca_categories
        WHERE {fit.plotted_components_filter} AND isfinite(v_test)
        QUALIFY row_number() OVER (PARTITION BY component ORDER BY abs(v_test) DESC, variable, category)
                <= {MAX_CATEGORIES}
        ORDER BY component, v_test DESC, category"""
    if not (rows := fit.query(sql)):
        return None
    note = (
        f"The distance of each category's mean score from zero, for up to {MAX_CATEGORIES} categories with the "
        f"largest distance. A v-test beyond ±{SIGNIFICANT_V_TEST} is significant at about the 5% level."
    )
    views = {}
    for component, component_rows in group_rows(rows, "component").items():
        names, label = get_column(component_rows, "category"), fit.get_label(component)
        trace = charts.build_bar_trace(
            names, get_column(component_rows, "v_test"), theme.get_component_color(component)
        )
        largest = max(component_rows, key=lambda row: abs(row["v_test"]))
        title = f"No category differs significantly from the mean on {label}"
        if abs(largest["v_test"]) > SIGNIFICANT_V_TEST:
            title = f"“{largest['category']}” differs most from the mean on {label}"
        figure = charts.build_bar_chart(
            names, [trace], charts.build_axis(f"v-test on {label} (standard errors)")
        )
        views[fit.get_annotated_label(component)] = View(title, note, figure)
    return build_selector_card("categories", "Component", views, [sql])
