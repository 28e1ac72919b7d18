"""Builders for the axes, traces and figures that the cards share.

Every function takes names unescaped and escapes them. Extra keyword arguments are plotly attributes.
Heights are in pixels.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from eigenhouse.tasks.report.formatting import escape_label
from eigenhouse.tasks.report.plotting import theme

# An object of plotly's JSON schema. `plotly.graph_objects` validates every value, which takes longer
# than building the whole report.
type PlotlyObject = dict[str, Any]
# Values by (row name, column name).
type HeatmapCells = Mapping[tuple[str, str], float | None]

MAX_TICK_LENGTH = 22
MAX_LEGEND_LENGTH = 44
# The number of characters that fit across a chart on a phone.
MAX_LINE_LENGTH = 48
MAX_ANNOTATED_COLUMNS = 12
PANEL_TITLE_HEIGHT = 26
MAX_MATURITY_TICKS = 19
PREFERRED_TICK_MONTHS = (1, 2, 3, 6, 12, 24, 60, 120, 360)


class Figure(TypedDict):
    """A plotly figure as JSON."""

    data: list[PlotlyObject]
    layout: PlotlyObject


def build_figure(traces: Iterable[PlotlyObject], height: int = 320, **layout: Any) -> Figure:
    """Build a figure from `traces` and layout attributes."""
    return {"data": list(traces), "layout": {"height": height, **layout}}


def build_axis(title: str, **attributes: Any) -> PlotlyObject:
    """Build an axis with a title."""
    return {"title": {"text": escape_label(title)}, **attributes}


def build_share_axis(title: str) -> PlotlyObject:
    """Build an axis from 0% to 100%, padded for a marker at 0% and the tick label at 100%."""
    return build_axis(title, tickformat=".0%", hoverformat=".1%", range=[-0.015, 1.06], dtick=0.25)


def build_category_axis(names: Sequence[str], **attributes: Any) -> PlotlyObject:
    """Build a numeric axis with `names` at 0, 1, 2...; plotly would parse some names as dates or numbers."""
    return {
        "tickvals": list(range(len(names))),
        "ticktext": [escape_label(name, MAX_TICK_LENGTH) for name in names],
        "showgrid": False,
        "zeroline": False,
        "fixedrange": True,
        **attributes,
    }


def build_row_axis(names: Sequence[str]) -> PlotlyObject:
    """Build a vertical category axis with the first name at the top."""
    return build_category_axis(names, range=[len(names) - 0.5, -0.5])


def format_short_tenor(tenor: str) -> str:
    """Abbreviate a tenor: "3 Mo" becomes "3M" and "10 Yr" becomes "10Y"."""
    return tenor.replace(" Mo", "M").replace(" Yr", "Y")


def build_maturity_axis(tenors_by_months: Mapping[float, str]) -> PlotlyObject:
    """Build a logarithmic axis in months, with a tick for each tenor that is not crowded by a preferred one."""
    maturities = [months for months in tenors_by_months if months > 0]
    min_spacing = math.log(max(maturities, default=1) / min(maturities, default=1)) / MAX_MATURITY_TICKS
    ticks: list[float] = []
    for months in sorted(maturities, key=lambda months: (months not in PREFERRED_TICK_MONTHS, months)):
        if all(abs(math.log(months / tick)) >= min_spacing for tick in ticks):
            ticks.append(months)
    ticks.sort()
    return build_axis(
        "Maturity (log scale)",
        type="log",
        tickvals=ticks,
        ticktext=[escape_label(format_short_tenor(tenors_by_months[months])) for months in ticks],
        tickfont={"size": 10},
        showgrid=False,
    )


def build_line_trace(
    x: Collection[Any], y: Collection[Any], name: str, color: str, **attributes: Any
) -> PlotlyObject:
    """Build a line with markers. None or NaN in `y` breaks the line."""
    return {
        "type": "scatter",
        "mode": "lines+markers",
        "x": x,
        "y": y,
        "name": escape_label(name, MAX_LEGEND_LENGTH),
        "line": {"color": color, "width": 2},
        "yhoverformat": ".4~g",
        **attributes,
    }


def build_marker_trace(
    x: Sequence[Any], y: Sequence[Any], name: str, marker: PlotlyObject, **attributes: Any
) -> PlotlyObject:
    """Build a scatter trace of markers."""
    return {
        "type": "scatter",
        "mode": "markers",
        "x": x,
        "y": y,
        "name": escape_label(name, MAX_LEGEND_LENGTH),
        "marker": marker,
        **attributes,
    }


def build_text_trace(x: Sequence[Any], y: Sequence[Any], texts: Sequence[str]) -> PlotlyObject:
    """Build a trace that draws each text just above its point."""
    return {
        "type": "scatter",
        "mode": "markers+text",
        "x": x,
        "y": y,
        "text": [escape_label(text) for text in texts],
        "textposition": "top center",
        "marker": {"color": theme.TRANSPARENT},
        "cliponaxis": False,
        "hoverinfo": "skip",
        "showlegend": False,
    }


def build_selection_marker(x: float, y: float | None) -> PlotlyObject:
    """Build the open circle that marks the selected model on a line of candidates."""
    marker = {"symbol": "circle-open", "size": 15, "color": theme.FOREGROUND, "line": {"width": 2}}
    return build_marker_trace([x], [y], "Chosen", marker, hoverinfo="skip")


def build_reference_line(axis: Literal["x", "y"], value: float, label: str) -> PlotlyObject:
    """Build a dashed layout shape that crosses the chart at `value` on `axis`."""
    other_axis = "y" if axis == "x" else "x"
    return {
        "type": "line",
        f"{axis}0": value,
        f"{axis}1": value,
        f"{other_axis}0": 0,
        f"{other_axis}1": 1,
        f"{other_axis}ref": "paper",
        "line": {"color": theme.MUTED, "width": 1.2, "dash": "dash"},
        "name": label,
        "showlegend": True,
    }


def build_bar_trace(
    categories: Sequence[str], values: Sequence[Any], color: str | list[str], name: str = ""
) -> PlotlyObject:
    """Build one horizontal bar per category. A non-empty `name` adds a legend entry."""
    return {
        "type": "bar",
        "orientation": "h",
        "y": list(range(len(categories))),
        "x": values,
        "hovertext": [escape_label(category) for category in categories],
        "hovertemplate": "%{hovertext}: %{x}" + ("" if name else "<extra></extra>"),
        "marker": {"color": color, "line": {"width": 0}},
        "name": escape_label(name, MAX_LEGEND_LENGTH),
        "showlegend": bool(name),
    }


def build_bar_chart(
    categories: Sequence[str], traces: Sequence[PlotlyObject], x_axis: PlotlyObject, **layout: Any
) -> Figure:
    """Build a stacked horizontal bar chart. If a category is too long for a tick, all go above their bars."""
    row_height = 22
    row_layout: PlotlyObject = {"yaxis": build_row_axis(categories), "bargap": 0.3}
    if any(len(category) > MAX_TICK_LENGTH for category in categories):
        row_height = 30
        row_layout = {
            "yaxis": build_category_axis(
                categories, range=[len(categories) - 0.6, -0.8], showticklabels=False
            ),
            "bargap": 0.66,
            "annotations": [
                _build_heading(
                    escape_label(category, MAX_LINE_LENGTH),
                    index - 0.17,
                    font={"size": 11, "color": theme.MUTED},
                )
                for index, category in enumerate(categories)
            ],
        }
    height = max(110 + row_height * len(categories), 200)
    x_axis = {"hoverformat": ".4~g", **x_axis}
    return build_figure(traces, height, xaxis=x_axis, barmode="relative", **row_layout, **layout)


def _build_heading(text: str, y: float, **attributes: Any) -> PlotlyObject:
    """Build an annotation at the left edge, just above `y`. `text` must be escaped already."""
    return {
        "text": text,
        "xref": "paper",
        "x": 0,
        "xanchor": "left",
        "y": y,
        "yanchor": "bottom",
        "borderpad": 0,
        "showarrow": False,
        **attributes,
    }


def build_colorbar(title: str) -> PlotlyObject:
    """Build a horizontal colour bar above the top right corner of a chart."""
    return {
        "title": {"text": escape_label(title), "side": "top", "font": {"size": 12, "color": theme.MUTED}},
        "orientation": "h",
        "y": 1.01,
        "yanchor": "bottom",
        "ypad": 4,
        "x": 1,
        "xanchor": "right",
        "lenmode": "pixels",
        "len": 210,
        "thickness": 8,
        "outlinewidth": 0,
        "tickfont": {"size": 11, "color": theme.MUTED},
        "tickangle": 0,
        "nticks": 5,
    }


def build_heatmap(
    cells: HeatmapCells, rows: Sequence[str], columns: Sequence[str], colorbar_title: str, **attributes: Any
) -> Figure:
    """Build a heatmap. The scale is [-1, 1] unless the trace `attributes` set `zmin` or `zmax`."""
    trace: PlotlyObject = {
        "type": "heatmap",
        "z": [[cells.get((row, column)) for column in columns] for row in rows],
        "zmin": -1,
        "zmax": 1,
        "colorscale": theme.DIVERGING_SCALE,
        "colorbar": build_colorbar(colorbar_title),
        "xgap": 1,
        "ygap": 1,
        "hoverongaps": False,
        "hovertemplate": "%{y}, %{x}: %{z:.3f}<extra></extra>",
    }
    if any(len(name) > MAX_TICK_LENGTH for name in (*rows, *columns)):
        trace["hovertext"] = [
            [f"{escape_label(row)}<br>{escape_label(column)}" for column in columns] for row in rows
        ]
        trace["hovertemplate"] = "%{hovertext}: %{z:.3f}<extra></extra>"
    if len(columns) <= MAX_ANNOTATED_COLUMNS:
        trace |= {"texttemplate": "%{z:.2f}", "textfont": {"color": theme.FOREGROUND}}
    height = 150 + min(26 * len(rows), max(330, 15 * len(rows)))
    return build_figure(
        [trace | attributes], height, xaxis=build_category_axis(columns), yaxis=build_row_axis(rows)
    )


def build_loadings_heatmap(cells: HeatmapCells, variables: Sequence[str]) -> Figure:
    """Build a heatmap of variables by factors, with each variable grouped under its largest absolute loading.

    The scale widens for oblique or unscaled loadings above 1.
    """
    limit = max(1, *(abs(value or 0) for value in cells.values()))
    factors = list(dict.fromkeys(factor for _, factor in cells))

    def get_sort_key(variable: str) -> tuple[int, float]:
        magnitudes = [abs(cells.get((variable, factor)) or 0) for factor in factors]
        return magnitudes.index(max(magnitudes)), -max(magnitudes)

    rows = sorted(variables, key=get_sort_key)
    figure = build_heatmap(cells, rows, factors, "Loading", zmin=-limit, zmax=limit)
    figure["layout"]["shapes"] = [
        build_reference_line("y", index - 0.5, "")
        | {"showlegend": False, "line": {"color": theme.FOREGROUND, "width": 1}}
        for index in range(1, len(rows))
        if get_sort_key(rows[index])[0] != get_sort_key(rows[index - 1])[0]
    ]
    return figure


def build_error_bars(
    estimates: Sequence[float], lower: Sequence[float], upper: Sequence[float]
) -> PlotlyObject:
    """Build a trace's `error_x` or `error_y` from the bounds of each interval."""
    return {
        "array": [bound - estimate for estimate, bound in zip(estimates, upper, strict=True)],
        "arrayminus": [estimate - bound for estimate, bound in zip(estimates, lower, strict=True)],
        "color": theme.FOREGROUND,
        "thickness": 1.2,
        "width": 3,
    }


def format_axis_suffix(index: int) -> str:
    """Return plotly's suffix for the axis at a 0-based `index`: "", "2", "3" and so on."""
    return str(index + 1) if index else ""


def build_stacked_panels(
    panels: Sequence[tuple[str, Sequence[PlotlyObject]]], panel_height: int, **layout: Any
) -> Figure:
    """Stack (title, traces) panels that share a date axis and have separate value axes."""
    traces, titles = [], []
    panel_share = 1 / len(panels)
    title_share = PANEL_TITLE_HEIGHT / (panel_height * len(panels))
    for index, (title, panel_traces) in enumerate(panels):
        suffix, top = format_axis_suffix(index), 1 - index * panel_share
        traces += [trace | {"yaxis": f"y{suffix}"} for trace in panel_traces]
        domain = [max(top - panel_share, 0), top - title_share]
        layout[f"yaxis{suffix}"] = {"domain": domain, "nticks": 5, "fixedrange": True}
        titles.append(
            _build_heading(f"<b>{escape_label(title, MAX_LINE_LENGTH)}</b>", domain[1], yref="paper")
        )
    date_axis = {"type": "date", "anchor": "free", "position": 0}
    height = 60 + panel_height * len(panels)
    return build_figure(traces, height, xaxis=date_axis, annotations=titles, margin={"b": 30}, **layout)
