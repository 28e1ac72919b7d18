"""Colours and the plotly template of every chart. The palette is Okabe and Ito's colour-blind-safe set."""

FOREGROUND, MUTED, GREY, GRID, BACKGROUND = "#1c2430", "#5a6473", "#a9b1bd", "#e6e9ee", "#ffffff"
BLUE, ORANGE, GREEN, PINK = "#0072b2", "#e69f00", "#009e73", "#cc79a7"
SKY, RED, OLIVE, VIOLET = "#56b4e9", "#d55e00", "#999933", "#5d3a9b"
SLATE = "#51708f"
TRANSPARENT = "rgba(0,0,0,0)"

_COMPONENT_COLORS = (BLUE, ORANGE, GREEN, PINK, SKY, RED, OLIVE, VIOLET)
_GROUP_COLORS = (VIOLET, RED, SKY, OLIVE, PINK, GREEN, ORANGE, BLUE)
_GROUP_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "cross")

DIVERGING_SCALE = [[0, "#d9772f"], [0.5, "#f6f6f4"], [1, "#3f8fc5"]]
CONGRUENCE_SCALE = [[0, "#d9772f"], [0.83, "#f6f6f4"], [1, "#a9cde6"]]
SEQUENTIAL_SCALE = [[0, "#e3c23c"], [0.5, "#21918c"], [1, "#46237a"]]

# The browser substitutes these colours in the dark theme.
DARK_COLORS = {
    FOREGROUND: "#e8ebf0",
    MUTED: "#a3adbb",
    GREY: "#667181",
    GRID: "#2b333f",
    BACKGROUND: "#191e26",
    BLUE: "#3d9be0",
    VIOLET: "#a78be8",
    SLATE: "#8aa7c4",
    "#d9772f": "#b85c17",
    "#f6f6f4": "#222831",
    "#3f8fc5": "#2a77ad",
    "#a9cde6": "#27516f",
    "#e3c23c": "#6a55a8",
    "#46237a": "#f2d74b",
}

_AXIS = {
    "automargin": True,
    "ticks": "",
    "ticklabelstandoff": 3,
    "gridcolor": GRID,
    "linecolor": GREY,
    "zerolinecolor": GREY,
    "tickfont": {"color": MUTED},
    "title": {"font": {"size": 12, "color": MUTED}, "standoff": 8},
}
_SCENE_AXIS = {"gridcolor": GRID, "zerolinecolor": GREY, "showbackground": False, "color": MUTED}
TEMPLATE = {
    "layout": {
        "font": {
            "family": "system-ui, 'Segoe UI', 'Liberation Sans', sans-serif",
            "size": 12,
            "color": FOREGROUND,
        },
        "paper_bgcolor": BACKGROUND,
        "plot_bgcolor": BACKGROUND,
        "margin": {"l": 8, "r": 12, "t": 12, "b": 8},
        "xaxis": _AXIS | {"autotickangles": [0, -45, -90]},
        "yaxis": _AXIS,
        "scene": dict.fromkeys(("xaxis", "yaxis", "zaxis"), _SCENE_AXIS),
        "legend": {
            "orientation": "h",
            "x": 0,
            "xref": "container",
            "y": 1,
            "yref": "container",
            "yanchor": "top",
            "bgcolor": TRANSPARENT,
            "traceorder": "normal",
        },
        "hovermode": "closest",
        "hoverlabel": {
            "bgcolor": BACKGROUND,
            "bordercolor": GREY,
            "font": {"color": FOREGROUND},
            "namelength": -1,
        },
        "modebar": {"bgcolor": TRANSPARENT, "color": GREY, "activecolor": FOREGROUND, "orientation": "v"},
    }
}


def get_component_color(component: int) -> str:
    """Return the colour of a 1-based component; slate once the palette is exhausted."""
    return _COMPONENT_COLORS[component - 1] if component <= len(_COMPONENT_COLORS) else SLATE


def get_group_color(group: int) -> str:
    """Return the colour of a 1-based cluster or category. The palette repeats."""
    return _GROUP_COLORS[(group - 1) % len(_GROUP_COLORS)]


def get_group_symbol(group: int) -> str:
    """Return the marker symbol of a 1-based group, which distinguishes groups of the same colour."""
    return _GROUP_SYMBOLS[(group - 1) // len(_GROUP_COLORS) % len(_GROUP_SYMBOLS)]


def interpolate_color(index: int, count: int) -> str:
    """Return the colour at `index` of `count` ordered series, on an orange-green-blue gradient."""
    stops = [bytes.fromhex(color[1:]) for color in (ORANGE, GREEN, "#4a6fd0")]
    position = 2 * index / max(count - 1, 1)
    segment = min(int(position), 1)
    channels = zip(stops[segment], stops[segment + 1], strict=True)
    return "#" + bytes(round(start + (end - start) * (position - segment)) for start, end in channels).hex()
