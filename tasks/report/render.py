"""Render the report as one self-contained HTML file."""

import datetime as dt
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import jinja2

from eigenhouse.concurrency import run_in_background
from eigenhouse.configs.settings import Settings
from eigenhouse.errors import SettingsError
from eigenhouse.tasks.report import embedding, formatting
from eigenhouse.tasks.report.builder import THREAD_COUNT, Report, build_report
from eigenhouse.tasks.report.plotting import planes, theme
from eigenhouse.warehouse.filesystem import write_atomically

ASSETS_DIRECTORY = Path(__file__).with_name("assets")
# Concatenated into one script; the others use the helpers that report.js defines.
SCRIPT_NAMES = (
    "report.js",
    "state.js",
    "charts.js",
    "planes.js",
    "ranges.js",
    "labels.js",
    "search.js",
    "exports.js",
)
# The `config` object of the scripts.
SCRIPT_CONFIG = {
    "template": theme.TEMPLATE,
    "darkColors": theme.DARK_COLORS,
    "circleCoordinates": planes.CIRCLE_COORDINATES,
    "sideLabelRatio": planes.SIDE_LABEL_RATIO,
    "markedPoint": planes.MARKED_POINT,
}


class PackedScript(NamedTuple):
    """A script's hash for the content security policy, and its text as base64 of gzip."""

    hash: str
    compressed_text: str


def write_report(settings: Settings, path: Path, analyses: Sequence[str] = ()) -> None:
    """Write the report on `analyses` (all if empty) to `path` atomically.

    The caller must ensure that `path` is not the warehouse or an input. Raise `SettingsError` if an analysis
    is unknown, or if `path` is not a regular file or cannot be written. Raise `WarehouseError` if the
    warehouse cannot be read.
    """
    output_path = path.resolve()
    if output_path.exists() and not output_path.is_file():
        raise SettingsError(
            f"Cannot overwrite {path} with the report: it is not a regular file. "
            "Specify an output file, such as report.html."
        )
    plotly_script = run_in_background(_read_plotly_script)
    report = build_report(settings, analyses)
    try:
        with write_atomically(output_path) as temporary_path:
            temporary_path.write_bytes(_render_html(report, plotly_script.result()).encode())
    except OSError as error:
        raise SettingsError(f"Cannot write {path}: {error.strerror}. Specify another path.") from None


def _read_plotly_script() -> PackedScript:
    content = (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    return PackedScript(embedding.compute_script_hash(content), embedding.compress_bytes(content))


def _render_html(report: Report, plotly_script: PackedScript) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    report_script = "\n".join((ASSETS_DIRECTORY / name).read_text(encoding="utf-8") for name in SCRIPT_NAMES)
    # A card that appears on several pages embeds its data once, under its id.
    interactive_cards = dict.fromkeys(
        card
        for page in (*report.curve_pages, *report.analysis_pages)
        for card in page.cards.values()
        if card.figures or card.search_index
    )
    with ThreadPoolExecutor(THREAD_COUNT) as executor:  # zlib releases the GIL
        card_data = list(executor.map(embedding.serialize_card, interactive_cards))
    report_hash = embedding.compute_script_hash(report_script.encode())
    return environment.get_template("page.html").render(
        report=report,
        generated_at=formatting.format_timestamp(dt.datetime.now(dt.UTC)),
        card_ids={card: card_id for card_id, card in enumerate(interactive_cards)},
        card_data=card_data,
        script_config=SCRIPT_CONFIG,
        dark_colors=theme.DARK_COLORS,
        content_security_policy=embedding.build_content_security_policy(report_hash, plotly_script.hash),
        compressed_plotly=plotly_script.compressed_text if interactive_cards else "",
        report_script=report_script,
        format_count=formatting.format_count,
        format_queries=embedding.format_queries,
        serialize_json=embedding.serialize_json,
        truncate_text=formatting.truncate_text,
    )
