"""The biplot card: observations and variables on the plane of any two leading components."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from eigenhouse.tasks.report.document import Card
from eigenhouse.tasks.report.fit_view import FitView, get_column, get_names
from eigenhouse.tasks.report.formatting import escape_label, format_percent, join_sentences
from eigenhouse.tasks.report.plotting import charts, planes, theme
from eigenhouse.tasks.report.plotting.planes import Coloring, Layer, Plane, Points
from eigenhouse.tasks.report.sections.projections import (
    format_axis_titles,
    format_plane_titles,
    read_variable_correlations,
)
from eigenhouse.warehouse.connection import Row
from eigenhouse.warehouse.schema.quoting import quote_literal

MAX_POINTS = 1500
MAX_LARGE_POINTS = 300
MAX_LABELLED_POINTS = 45
MAX_ARROWS = 12
MAX_CATEGORY_VARIABLES = 4
MAX_CATEGORIES = 8
MAX_CLUSTERS = 40
MIN_YEAR_SPAN = 4
ELLIPSE_NOTE = "Each ellipse is the 95% contour of a normal distribution fitted to its group."
# The minimum length of an arrow of correlation 1, in standard deviations of its component.
MIN_ARROW_LENGTH_SD = 3


class Grouping(NamedTuple):
    """A partition of the observations. `sql` selects `observation` and `group_id`."""

    label: str
    description: str
    sql: str
    is_clustering: bool


def build_biplot_card(fit: FitView) -> Card | None:
    """Plot a sample of the scores with the variables' arrows, coloured by group or by a measure."""
    if fit.options.matrix:
        return None
    if len(fit.selectable_components) < 2:
        return Card(
            "biplot", "No biplot is available", "A biplot needs two components, and this fit has one."
        )
    groupings = _list_groupings(fit)
    points_sql = _build_points_query(fit, groupings)
    if not (rows := fit.query(points_sql)):
        return Card("biplot", "No biplot is available", "No row was scored.")
    queries = [points_sql]
    points = _build_points(fit, rows)
    note = join_sentences(
        f"Each point is a {fit.noun}, positioned by its scores ({fit.score_unit}).",
        "Each arrow points in the direction in which its variable increases." if fit.components else "",
    )

    colorings = []
    for index, grouping in enumerate(groupings):
        moments_sql = _build_moments_query(fit, grouping)
        queries.append(moments_sql)
        cluster_names = fit.cluster_names if grouping.is_clustering else None
        group_layers = _build_group_layers(
            get_column(rows, f"group{index}"), fit.query(moments_sql), cluster_names
        )
        colorings.append(
            Coloring(
                label=grouping.label,
                note=f"{note} Colour shows {grouping.description}. {ELLIPSE_NOTE}",
                layers=group_layers,
            )
        )
    colorings += _build_continuous_colorings(fit, rows, note)

    layers = _build_supplementary_layers(rows)
    variables = fit.select_variables(MAX_ARROWS)
    if fit.components:
        correlations_sql, correlations = read_variable_correlations(
            fit, variables, len(fit.selectable_components)
        )
        queries.append(correlations_sql)
        scales = _compute_arrow_scales(fit, points["score"])
        layers += planes.build_arrow_layers(
            get_names(variables), correlations, {"color": theme.FOREGROUND}, scales=scales
        )

    plane = Plane(
        layout={
            "height": 540,
            "legend": {"itemsizing": "constant"},
            "xaxis": {"showgrid": False},
            "yaxis": {"showgrid": False},
        },
        component_labels=list(map(fit.get_label, fit.selectable_components)),
        axis_titles=format_axis_titles(fit),
        titles=format_plane_titles(fit, partial(_format_title, fit)),
        points=points,
        layers=layers,
        colorings=colorings,
    )
    return Card(
        key="biplot",
        title=plane["titles"][0][1],
        note=colorings[0]["note"],
        queries=queries,
        figures={"": planes.build_plane_figure(plane)},
        plane=plane,
        footnote=join_sentences(
            fit.describe_sample(len(rows)),
            fit.describe_variable_subset(variables) if fit.components else "",
            fit.describe_component_subset(),
            fit.describe_component_caveats(fit.plotted_components),
        ),
        is_wide=True,
    )


def _format_title(fit: FitView, x_component: int, y_component: int) -> str:
    labels = f"{fit.get_label(x_component)} and {fit.get_label(y_component)}"
    if not fit.components:
        return f"Scores on {labels} of {fit.options.score_on}"
    share = sum(fit.components[k - 1].variance_share for k in (x_component, y_component))
    return f"{labels} explain {format_percent(share)} of the variance across {fit.plural_noun}"


def _build_points(fit: FitView, rows: Sequence[Row]) -> Points:
    """Derive cos² and contributions as the view `pca_scores` does, for every selectable component."""
    sums = ", ".join(f"sum(weight * scores[{k}] ^ 2)" for k in fit.selectable_components)
    [totals] = fit.query(f"SELECT [{sums}] AS sums FROM ({fit.build_scores_query()}) WHERE role = 'active'")
    scores = [list(values) for values in zip(*get_column(rows, "scores"), strict=True)]
    return Points(
        name=[escape_label(row["name"]) for row in rows],
        score=scores,
        cos2=[
            [
                (score / row["distance"]) ** 2 if row["distance"] else None
                for score, row in zip(values, rows, strict=True)
            ]
            for values in scores
        ],
        contribution_pct=[
            [
                100 * row["weight"] * score**2 / total if total and row["role"] == "active" else None
                for score, row in zip(values, rows, strict=True)
            ]
            for values, total in zip(scores, totals["sums"], strict=True)
        ],
    )


def _compute_arrow_scales(fit: FitView, scores: Sequence[Sequence[float]]) -> list[float]:
    """Scale every component by the same number of standard deviations, more if outliers extend both axes."""
    deviations = [math.sqrt(max(component.eigenvalue, 0)) for component in fit.components[: len(scores)]]
    extent_sd = min(max(map(abs, scores[index])) / (deviations[index] or 1) for index in (0, 1))
    return [max(MIN_ARROW_LENGTH_SD, 0.7 * extent_sd) * deviation for deviation in deviations]


def _list_groupings(fit: FitView) -> list[Grouping]:
    groupings = []
    if fit.cluster_names:
        sql = f"SELECT observation, cluster AS group_id FROM cluster_assignments WHERE {fit.sql_filter}"
        groupings.append(Grouping("Cluster", "its cluster", sql, is_clustering=True))
    for variable in fit.get_variables("category")[:MAX_CATEGORY_VARIABLES]:
        sql = (
            "SELECT observation, label AS group_id FROM observation_labels "
            f"WHERE {fit.sql_filter} AND variable = {quote_literal(variable.stored_name)}"
        )
        groupings.append(
            Grouping(f"Category: {variable.name}", f"its {variable.name}", sql, is_clustering=False)
        )
    return groupings


def _build_points_query(fit: FitView, groupings: Sequence[Grouping]) -> str:
    """Select a hash-based sample, with a column `group<index>` for each of `groupings`."""
    group_columns = "".join(f", g{index}.group_id AS group{index}" for index in range(len(groupings)))
    group_joins = "".join(
        f"\nLEFT JOIN ({grouping.sql}) g{index} USING (observation)"
        for index, grouping in enumerate(groupings)
    )
    sample_sql = f"""
        SELECT observation, role, year(date) AS year, distance, weight, scores{group_columns}
        FROM ({fit.build_scores_query(MAX_POINTS)}){group_joins}"""
    return fit.add_observation_names(sample_sql, "hash(observation)")


def _build_moments_query(fit: FitView, grouping: Grouping) -> str:
    """Select the size, mean and covariance of the scores of the largest groups, over all rows."""
    components = fit.selectable_components
    scores = ", ".join(f"scores[{k}] AS pc{k}" for k in components)
    means = ", ".join(f"avg(pc{k})" for k in components)
    covariance_rows = [", ".join(f"covar_samp(pc{i}, pc{j})" for j in components) for i in components]
    covariance = ", ".join(f"[{row}]" for row in covariance_rows)
    max_groups = MAX_CLUSTERS if grouping.is_clustering else MAX_CATEGORIES
    return f"""
        SELECT group_id, count(*) AS size, [{means}] AS mean,
               [{covariance}] AS covariance
        FROM (SELECT observation, {scores} FROM ({fit.build_scores_query()}))
        JOIN ({grouping.sql}) USING (observation)
        WHERE group_id IS NOT NULL GROUP BY group_id ORDER BY size DESC, group_id LIMIT {max_groups}"""


def _build_point_trace(name: str, marker: charts.PlotlyObject, point_count: int) -> charts.PlotlyObject:
    """Build a trace without coordinates, styled for a chart with `point_count` points in total."""
    is_sparse = point_count <= MAX_LARGE_POINTS
    is_labelled = point_count <= MAX_LABELLED_POINTS
    return {
        "type": "scatter",
        "mode": "markers+text" if is_labelled else "markers",
        "textposition": "top center",
        "cliponaxis": not is_labelled,
        # Labels stay legible above the ellipses and arrows.
        "zorder": int(is_labelled),
        "textfont": {"size": 11, "color": theme.MUTED},
        "marker": {"size": 8 if is_sparse else 5, "opacity": 0.85 if is_sparse else 0.5, **marker},
        "name": escape_label(name, charts.MAX_LEGEND_LENGTH),
        "showlegend": bool(name),
        "hovertemplate": "%{text}<br>%{x:.3~g}, %{y:.3~g}<extra></extra>",
    }


def _build_supplementary_layers(rows: Sequence[Row]) -> list[Layer]:
    indices = [index for index, row in enumerate(rows) if row["role"] == "supplementary"][: len(rows) - 1]
    if not indices:
        return []
    marker = {"symbol": "circle-open", "size": 11, "color": theme.FOREGROUND}
    trace = _build_point_trace("Supplementary", marker, len(rows)) | {"mode": "markers"}
    return [Layer(trace=trace, point_indices=indices)]


def _build_group_layers(
    point_groups: Sequence[int | str | None], groups: Sequence[Row], cluster_names: dict[int, str] | None
) -> list[Layer]:
    """Build the points and the ellipse of each of `groups`. Points in no listed group are "Other"."""
    indices_by_group: dict[int | str | None, list[int]] = {group["group_id"]: [] for group in groups}
    other_indices: list[int] = []
    for index, group_id in enumerate(point_groups):
        indices_by_group.get(group_id, other_indices).append(index)
    point_count = len(point_groups)
    point_layers, ellipse_layers = [], []
    if other_indices:
        other_trace = _build_point_trace("Other", {"color": theme.GREY}, point_count)
        point_layers.append(Layer(trace=other_trace, point_indices=other_indices))
    for rank, group in enumerate(sorted(groups, key=lambda group: group["group_id"]), start=1):
        group_id = group["group_id"]
        # A cluster has the same colour in every chart.
        style_number, name = (group_id, cluster_names[group_id]) if cluster_names else (rank, group_id)
        color = theme.get_group_color(style_number)
        marker = {"color": color, "symbol": theme.get_group_symbol(style_number)}
        point_trace = _build_point_trace(name, marker, point_count) | {"legendgroup": str(rank)}
        point_layers.append(Layer(trace=point_trace, point_indices=indices_by_group[group_id]))
        if group["size"] > 2:
            ellipse_trace = {
                "type": "scatter",
                "mode": "lines",
                "line": {"color": color, "width": 2},
                "legendgroup": str(rank),
                "hoverinfo": "skip",
                "showlegend": False,
            }
            ellipse_layers.append(
                Layer(trace=ellipse_trace, mean=group["mean"], covariance=group["covariance"])
            )
    return point_layers + ellipse_layers


def _build_continuous_colorings(fit: FitView, rows: Sequence[Row], note: str) -> list[Coloring]:
    """Build the colourings by year, cos² and contribution."""
    indices = list(range(len(rows)))
    component_count = len(fit.selectable_components)

    def build_trace(colorbar_title: str, **marker: Any) -> charts.PlotlyObject:
        scale = {"colorscale": theme.SEQUENTIAL_SCALE, "colorbar": charts.build_colorbar(colorbar_title)}
        return _build_point_trace("", scale | marker, len(rows))

    layers = {}
    years = get_column(rows, "year")
    if None not in years and max(years) - min(years) >= MIN_YEAR_SPAN:
        layers["Year"] = Layer(trace=build_trace("Year", color=years), point_indices=indices)
    layers["Quality (cos²)"] = Layer(
        trace=build_trace("Share of the row on this plane (cos²)", cmin=0, cmax=1),
        point_indices=indices,
        color_measure="cos2",
        weights=[1] * component_count,
    )
    if fit.components:
        layers["Contribution"] = Layer(
            trace=build_trace("Contribution to this plane (%)"),
            point_indices=indices,
            color_measure="contribution_pct",
            weights=[component.eigenvalue for component in fit.components[:component_count]],
        )
    descriptions = {
        "Year": "its year",
        "Quality (cos²)": "the share of its squared distance from the mean that lies on this plane",
        "Contribution": "its share of the variance on this plane",
    }
    return [
        Coloring(label=label, note=f"{note} Colour shows {descriptions[label]}.", layers=[layer])
        for label, layer in layers.items()
    ]
