"""Cards for the correlations between input variables: the heatmap and the scatter matrix."""

from collections.abc import Sequence

from eigenhouse.tasks.report.document import Card
from eigenhouse.tasks.report.fit_view import IS_SCORED, FitView, Variable, get_column, get_names
from eigenhouse.tasks.report.formatting import (
    escape_label,
    format_list,
    format_number,
    format_p_value,
    join_sentences,
    truncate_text,
)
from eigenhouse.tasks.report.plotting import charts, theme
from eigenhouse.warehouse.connection import Row

MAX_PAIRS_VARIABLES = 5
MAX_PAIRS_ROWS = 250
# A fraction of the figure's width and height.
PANEL_PADDING = 0.018
PANEL_AXIS_STYLE = {
    "nticks": 3,
    "tickangle": 0,
    "zeroline": False,
    "anchor": "free",
    "position": 0,
    "tickfont": {"size": 10},
}
PANEL_LABEL_STYLE = {
    "xref": "paper",
    "yref": "paper",
    "xanchor": "left",
    "yanchor": "middle",
    "showarrow": False,
    "font": {"size": 9},
}


def _build_pair_filter(fit: FitView, variables: Sequence[Variable]) -> str:
    return (
        fit.sql_filter
        + fit.build_variable_filter(variables)
        + fit.build_variable_filter(variables, "other_variable")
    )


def build_correlations_card(fit: FitView) -> Card | None:
    """Plot the correlation matrix, with the KMO measure and Bartlett's test."""
    if len(fit.active_variables) < 2:
        return None
    variables = fit.select_variables()
    sql = f"""
        SELECT variable, other_variable, correlation FROM correlations
        WHERE {_build_pair_filter(fit, variables)} ORDER BY ALL"""
    diagnostics_sql = (
        f"SELECT kmo, bartlett_p_value FROM diagnostics WHERE {fit.sql_filter} AND kmo IS NOT NULL"
    )
    cells = {(row["variable"], row["other_variable"]): row["correlation"] for row in fit.query(sql)}
    if not (pairs := [pair for pair, value in cells.items() if pair[0] != pair[1] and value is not None]):
        return None
    strongest_pair = max(pairs, key=lambda pair: abs(cells[pair]))
    diagnostics = [
        f"Sampling adequacy (KMO) is {format_number(row['kmo'])}"
        + (
            "."
            if row["bartlett_p_value"] is None
            else f", and Bartlett's p is {format_p_value(row['bartlett_p_value'])}."
        )
        for row in fit.query(diagnostics_sql)
    ]
    names = get_names(variables)
    return Card(
        key="correlations",
        title=f"The strongest correlation is {format_number(cells[strongest_pair], '.3f')}, "
        f"between {format_list(strongest_pair)}{fit.format_subset_suffix(variables)}",
        note=join_sentences(
            "The correlations of the input matrix."
            if fit.options.matrix
            else f"{fit.options.correlation.capitalize()} correlations.",
            *diagnostics,
            fit.describe_variable_subset(variables),
        ),
        queries=[sql, diagnostics_sql],
        figures={"": charts.build_heatmap(cells, names, names, "Correlation")},
    )


def build_pairs_card(fit: FitView) -> Card | None:
    """Plot a scatter matrix of a row sample, labelled with the correlations of the full fit."""
    variable_count = len(fit.active_variables)
    if variable_count < 2:
        return None
    variables = _select_pairs_variables(fit)
    positions = [variable.position for variable in variables]
    sql = f"""
        SELECT observation, list_select(input, {positions}) AS input FROM analysis_observations
        WHERE {fit.sql_filter} AND {IS_SCORED}
        ORDER BY hash(observation) LIMIT {MAX_PAIRS_ROWS}"""
    if not (rows := fit.query(sql)):
        return None
    pairs_sql = f"""
        SELECT variable, other_variable, correlation FROM correlations
        WHERE {_build_pair_filter(fit, variables)} AND variable < other_variable
          AND correlation IS NOT NULL ORDER BY abs(correlation), variable, other_variable"""
    pairs = fit.query(pairs_sql)
    title = "Pairwise scatter plots"
    if pairs:
        weakest = pairs[0]
        title = (
            f"The {'weakest ' if len(variables) > 2 else ''}correlation shown is "
            f"{format_number(weakest['correlation'])}, between {weakest['variable']} and {weakest['other_variable']}"
        )
    return Card(
        key="pairs",
        title=title,
        note=f"{fit.append_unit('Values')} of each pair of variables, with their correlation in the fit. "
        "A component summarises a linear relationship, but not curvature or separate groups.",
        queries=[sql, pairs_sql],
        figures={"": _build_scatter_matrix(get_names(variables), rows, pairs)},
        footnote=join_sentences(
            f"Shows {len(variables)} of {variable_count:,} variables."
            if len(variables) < variable_count
            else "",
            fit.describe_sample(len(rows)),
        ),
    )


def _select_pairs_variables(fit: FitView) -> list[Variable]:
    if not fit.record.is_curve or len(fit.active_variables) <= MAX_PAIRS_VARIABLES:
        return fit.select_variables(MAX_PAIRS_VARIABLES)
    # Adjacent tenors are nearly collinear, so space the selection evenly.
    step = (len(fit.active_variables) - 1) / (MAX_PAIRS_VARIABLES - 1)
    return [fit.active_variables[round(index * step)] for index in range(MAX_PAIRS_VARIABLES)]


def _build_scatter_matrix(names: Sequence[str], rows: Sequence[Row], pairs: Sequence[Row]) -> charts.Figure:
    """Build the lower triangle: the panel in row r and column c plots variable r + 1 against variable c."""
    values = [list(column) for column in zip(*get_column(rows, "input"), strict=True)]
    grid_size = len(names) - 1
    titles = [truncate_text(name, charts.MAX_LINE_LENGTH // grid_size) for name in names]
    marker = {"color": theme.SLATE, "size": 3 if len(rows) > 100 and grid_size > 2 else 5, "opacity": 0.55}
    traces = []
    layout: charts.PlotlyObject = {"showlegend": False, "margin": {"l": 60, "b": 55}, "annotations": []}
    for column in range(grid_size):
        suffix = charts.format_axis_suffix(column)
        start, end = column / grid_size + PANEL_PADDING, (column + 1) / grid_size - PANEL_PADDING
        layout[f"xaxis{suffix}"] = charts.build_axis(titles[column], domain=[start, end], **PANEL_AXIS_STYLE)
        layout[f"yaxis{suffix}"] = charts.build_axis(
            titles[column + 1], domain=[1 - end, 1 - start], **PANEL_AXIS_STYLE
        )
        for row in range(column, grid_size):
            x_name, y_name = escape_label(names[column]), escape_label(names[row + 1])
            traces.append(
                charts.build_marker_trace(
                    values[column],
                    values[row + 1],
                    "",
                    marker,
                    xaxis=f"x{suffix}",
                    yaxis=f"y{charts.format_axis_suffix(row)}",
                    hovertemplate=f"{x_name}: %{{x:.4~g}}<br>{y_name}: %{{y:.4~g}}<extra></extra>",
                )
            )
    for pair in pairs:
        x_index, y_index = sorted([names.index(pair["variable"]), names.index(pair["other_variable"])])
        layout["annotations"].append(
            {
                "text": f"r = {format_number(pair['correlation'])}",
                "x": x_index / grid_size + PANEL_PADDING,
                "y": 1 - (y_index - 1) / grid_size - PANEL_PADDING,
                **PANEL_LABEL_STYLE,
            }
        )
    return charts.build_figure(traces, height=430, **layout)
