"""Charts on the plane of two components, which the reader selects in the browser.

A `Plane` holds coordinates for every component. `build_plane_figure` here and `buildPlaneFigure` in
assets/planes.js project it in the same way; a browser test compares the two.
"""

import math
from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict

from eigenhouse.tasks.report.formatting import escape_label
from eigenhouse.tasks.report.plotting import theme
from eigenhouse.tasks.report.plotting.charts import Figure, PlotlyObject

# The Mahalanobis radius that contains 95% of a bivariate normal: the root of the χ²(2) quantile.
ELLIPSE_RADIUS = math.sqrt(-2 * math.log(0.05))
_ANGLES = [step * math.tau / 48 for step in range(49)]
# The x and y coordinates of a closed circle of that radius.
CIRCLE_COORDINATES = [
    [ELLIPSE_RADIUS * function(angle) for angle in _ANGLES] for function in (math.cos, math.sin)
]
# An arrow with |x| / |y| above this ratio is labelled beside its tip instead of above or below it.
SIDE_LABEL_RATIO = 1.5
MAX_ARROW_LABEL_LENGTH = 22
# The trace and annotation, without coordinates, of the observation that a search result marks.
MARKED_POINT = {
    "trace": {
        "type": "scatter",
        "mode": "markers",
        "name": "Marked",
        "zorder": 2,
        "showlegend": False,
        "marker": {"size": 13, "color": theme.FOREGROUND, "line": {"color": theme.BACKGROUND, "width": 3}},
        "hovertemplate": "%{text}<br>%{x:.3~g}, %{y:.3~g}<extra></extra>",
    },
    "annotation": {
        "arrowhead": 0,
        "arrowcolor": theme.FOREGROUND,
        "bgcolor": theme.BACKGROUND,
        "bordercolor": theme.FOREGROUND,
        "borderpad": 4,
    },
}

type ColorMeasure = Literal["cos2", "contribution_pct"]


class Points(TypedDict):
    """The plotted observations. Each measure has shape (components, observations)."""

    name: list[str]
    score: list[list[float]]
    cos2: list[list[float | None]]
    contribution_pct: list[list[float | None]]


class Layer(TypedDict, total=False):
    """A trace without coordinates, and exactly one of three ways to position it.

    - `coordinates`: shape (components, vertices). With `directions` of the same shape, each label is
      positioned on the side that its direction points to.
    - `point_indices`: indices into the plane's `points`. With `color_measure`, the marker colour combines
      that measure over the two components by `weights`, one per component.
    - `mean` and `covariance`: the 95% ellipse of a normal distribution over all components.
    """

    trace: PlotlyObject
    coordinates: Sequence[Sequence[float | None]]
    directions: Sequence[Sequence[float]]
    point_indices: Sequence[int]
    color_measure: ColorMeasure
    weights: Sequence[float]
    mean: Sequence[float]
    covariance: Sequence[Sequence[float]]


class Coloring(TypedDict):
    """One option of the "Colour by" selector, with the card's note while it is selected."""

    label: str
    note: str
    layers: list[Layer]


class Plane(TypedDict):
    """A chart for any two components. `component_labels` and `axis_titles` have one item per component.

    `titles[i][j]` is the card's title with the 0-based components i and j on the x and y axes.
    """

    layout: PlotlyObject
    titles: list[list[str]]
    component_labels: list[str]
    axis_titles: list[str]
    layers: list[Layer]
    colorings: list[Coloring]
    points: NotRequired[Points]


def build_ray_coordinates(tips: Sequence[float]) -> list[float | None]:
    """Return one axis's coordinates for disconnected segments from the origin to each of `tips`."""
    return [coordinate for tip in tips for coordinate in (0, tip, None)]


def build_arrow_layers(
    names: Sequence[str],
    correlations: Sequence[Sequence[float]],
    line_style: PlotlyObject,
    legend_name: str = "",
    scales: Sequence[float] = (),
) -> list[Layer]:
    """Build the layers of labelled arrows from the origin.

    `correlations` has shape (components, names). `scales` is the length of a correlation of 1 along each
    component, and defaults to 1.
    """
    tips = [
        [(scales[index] if scales else 1) * value for value in values]
        for index, values in enumerate(correlations)
    ]
    arrow_trace = {
        "type": "scatter",
        "mode": "lines+markers",
        "line": {"width": 1.2, **line_style},
        "marker": {
            "symbol": "arrow",
            "angleref": "previous",
            "size": [0, 9, 0] * len(names),
            "opacity": 1,
            "color": line_style["color"],
            "line": {"width": 0},
        },
        "hoverinfo": "skip",
        "name": legend_name,
        "showlegend": bool(legend_name),
    }
    label_trace = {
        "type": "scatter",
        "mode": "text",
        "text": [escape_label(name, MAX_ARROW_LABEL_LENGTH) for name in names],
        "textfont": {"color": line_style["color"]},
        "hovertext": [escape_label(name) for name in names],
        "hovertemplate": "%{hovertext}<extra></extra>",
        "cliponaxis": False,
        "showlegend": False,
    }
    return [
        Layer(trace=arrow_trace, coordinates=[build_ray_coordinates(values) for values in tips]),
        Layer(trace=label_trace, coordinates=tips, directions=correlations),
    ]


def build_plane_figure(plane: Plane) -> Figure:
    """Project `plane` onto its first two components, with its first colouring."""
    layers = [*(plane["colorings"][0]["layers"] if plane["colorings"] else []), *plane["layers"]]
    axes = {
        axis: plane["layout"][axis] | {"title": {"text": title}}
        for axis, title in zip(("xaxis", "yaxis"), plane["axis_titles"], strict=False)
    }
    traces = [
        layer["trace"] | _project_layer(layer, plane)
        for layer in layers
        if "coordinates" not in layer or len(layer["coordinates"]) > 1
    ]
    return {"data": traces, "layout": plane["layout"] | axes}


def _project_layer(layer: Layer, plane: Plane) -> PlotlyObject:
    if "mean" in layer:
        return _project_ellipse(layer["mean"], layer["covariance"])
    if "point_indices" in layer:
        return _project_points(layer, plane["points"])
    x, y = layer["coordinates"][:2]
    if "directions" not in layer:
        return {"x": x, "y": y}
    x_directions, y_directions = layer["directions"][:2]
    return {
        "x": x,
        "y": y,
        "textposition": list(map(_choose_text_position, x_directions, y_directions, strict=True)),
    }


def _project_points(layer: Layer, points: Points) -> PlotlyObject:
    indices = layer["point_indices"]
    x, y = ([scores[index] for index in indices] for scores in points["score"][:2])
    attributes: PlotlyObject = {"x": x, "y": y, "text": [points["name"][index] for index in indices]}
    if "color_measure" in layer:
        x_values, y_values = points[layer["color_measure"]][:2]
        x_weight, y_weight = layer["weights"][:2]
        # cos² adds up over components; a contribution is an eigenvalue-weighted mean.
        divisor = x_weight + y_weight if layer["color_measure"] == "contribution_pct" else 1
        colors = [(x_weight * (x_values[i] or 0) + y_weight * (y_values[i] or 0)) / divisor for i in indices]
        attributes["marker"] = layer["trace"]["marker"] | {"color": colors}
    return attributes


def _choose_text_position(x: float, y: float) -> str:
    if abs(x) > SIDE_LABEL_RATIO * abs(y):
        return "middle right" if x > 0 else "middle left"
    return "top center" if y >= 0 else "bottom center"


def _project_ellipse(mean: Sequence[float], covariance: Sequence[Sequence[float]]) -> PlotlyObject:
    """Transform the circle by the Cholesky factor [[l11, 0], [l21, l22]] of the 2 × 2 covariance."""
    l11 = math.sqrt(covariance[0][0])
    l21 = covariance[0][1] / l11 if l11 else 0
    l22 = math.sqrt(max(covariance[1][1] - l21**2, 0))
    return {
        "x": [mean[0] + l11 * u for u in CIRCLE_COORDINATES[0]],
        "y": [mean[1] + l21 * u + l22 * v for u, v in zip(*CIRCLE_COORDINATES, strict=True)],
    }
