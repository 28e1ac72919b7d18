"""The report's charts as plotly figure objects, for notebooks."""

import textwrap

import plotly.graph_objects as go

from eigenhouse.configs.settings import Settings
from eigenhouse.errors import SettingsError
from eigenhouse.tasks.report.fit_view import FitView, get_source_labels
from eigenhouse.tasks.report.formatting import escape_label, join_sentences
from eigenhouse.tasks.report.plotting import theme
from eigenhouse.tasks.report.plotting.charts import Figure
from eigenhouse.tasks.report.sections.registry import build_sections
from eigenhouse.tasks.sources.registry import SOURCE_CLASSES, get_sources
from eigenhouse.warehouse.connection import Connection, has_synthetic_data
from eigenhouse.warehouse.results import read_current_fits

MAX_TITLE_LENGTH = 200
SUBTITLE_LINE_LENGTH = 110


def build_analysis_figures(
    connection: Connection, analysis: str, settings: Settings | None = None
) -> dict[str, go.Figure]:
    """Build the figures of the current fit of `analysis`, by name.

    The first figure of a card is named by the card's key. Further options of its selector are named
    "key: option", such as "contributions: PC2". Raise `SettingsError` if `analysis` has no fit.

    `settings` provides the nouns of a source that it defines; without it, such a source has "rows".
    """
    records = read_current_fits(connection)
    if analysis not in records:
        raise SettingsError(
            f"Analysis {analysis!r} has no fit. Fitted analyses: {', '.join(records) or 'none'}."
        )
    record = records[analysis]
    sources = get_sources(settings) if settings else SOURCE_CLASSES
    labels_by_source = {name: source.labels for name, source in sources.items()}
    # Extension tables produce table cards only, which have no figure.
    fit = FitView(connection, record, get_source_labels(labels_by_source, record.source), extension_tables=())
    # No publisher is credited with synthetic values.
    origin = "Synthetic data." if has_synthetic_data(connection) else fit.credit
    figures = {}
    for section in build_sections(fit):
        for card in section.cards:
            for index, (option, figure) in enumerate(card.figures.items()):
                title, note = card.get_caption(option)
                subtitle = join_sentences(origin, note, card.footnote)
                name = f"{card.key}: {option}" if index else card.key
                figures[name] = _build_standalone_figure(figure, title, subtitle)
    return figures


def _build_standalone_figure(figure: Figure, title: str, subtitle: str) -> go.Figure:
    """Add the title, subtitle and template that the HTML page otherwise provides."""
    subtitle_lines = textwrap.wrap(subtitle, SUBTITLE_LINE_LENGTH)
    layout = figure["layout"]
    top_margin = 100 + 16 * len(subtitle_lines)
    overrides = {
        "title": {
            "text": escape_label(title, MAX_TITLE_LENGTH),
            "subtitle": {
                "text": "<br>".join(escape_label(line, SUBTITLE_LINE_LENGTH) for line in subtitle_lines),
                "font": {"color": theme.MUTED, "size": 12},
            },
            "font": {"size": 16},
            "x": 0.01,
            "y": 1,
            "yanchor": "top",
            "pad": {"t": 24},
        },
        "template": theme.TEMPLATE,
        "legend": layout.get("legend", {})
        | {"xref": "paper", "yref": "paper", "y": 1.01, "yanchor": "bottom"},
        "margin": layout.get("margin", {}) | {"t": top_margin},
        "height": layout["height"] + top_margin,
    }
    return go.Figure({"data": figure["data"], "layout": layout | overrides})
