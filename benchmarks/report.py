"""Rendering and loading the report. These cases have no peer, so their targets are time limits."""

import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

lazy from playwright.sync_api import Browser

from benchmarks.commands import EIGENHOUSE_COMMAND, import_real_files
from benchmarks.generators import generate_table
from benchmarks.harness import Case, Measurement, draw_size, measure_process
from tests.report.chromium import CHROMIUM_PATH, VISIBLE_CHARTS_DRAWN_JS, launch_chromium
from tests.shared_data import SHARED_DATA_DIRECTORY

BASE_ROW_COUNT = 10_000
RECORD_RENDER_TIME_JS = """
const recordTime = (time) => (window.lastRenderTime = Math.max(window.lastRenderTime ?? 0, time));
new PerformanceObserver((paints) => recordTime(paints.getEntries().at(-1).startTime))
    .observe({type: "largest-contentful-paint"});
const isVisibleChart = ({target}) => target.matches(".drawn") && target.getBoundingClientRect().top < innerHeight;
new MutationObserver((mutations) => mutations.some(isVisibleChart) && recordTime(performance.now()))
    .observe(document, {subtree: true, attributeFilter: ["class"]})"""


def build_render_case(directory: Path, description: str, limit_seconds: float | None = None) -> Case:
    """Time `eigenhouse report`. It runs once beforehand, to put the file size in the title."""
    measure_render = partial(measure_process, directory, *EIGENHOUSE_COMMAND, "report")
    measure_render()
    size_mb = (directory / "report.html").stat().st_size / 1e6
    return Case(
        f"`report`, whole process: {description}, {size_mb:.1f} MB",
        measure_render,
        limit_seconds=limit_seconds,
    )


def measure_page_load(browser: Browser, url: str) -> Measurement:
    """Measure, by the page's clock, from the start of navigation until all visible content is rendered."""
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.add_init_script(RECORD_RENDER_TIME_JS)
    page.goto(url)
    page.wait_for_function(VISIBLE_CHARTS_DRAWN_JS)
    seconds = page.evaluate("lastRenderTime") / 1000
    page.close()
    return Measurement(seconds)


def generate_cases(sizes: Sequence[int]) -> Iterator[Case]:
    """Yield the cases for each multiple of the base input size."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        if SHARED_DATA_DIRECTORY.exists():
            import_real_files(directory)
            yield build_render_case(directory, "the real yields, indices and tracks", limit_seconds=5)
        if SHARED_DATA_DIRECTORY.exists() and CHROMIUM_PATH:
            with launch_chromium() as browser:
                url = (directory / "report.html").as_uri()
                yield Case(
                    "First screen in Chromium", partial(measure_page_load, browser, url), limit_seconds=2
                )
                measure_chart_page = partial(measure_page_load, browser, f"{url}#yield_changes")
                yield Case("A chart page in Chromium, including plotly start-up", measure_chart_page)
    for size in sizes:
        with tempfile.TemporaryDirectory() as directory_name:
            directory = Path(directory_name)
            table = generate_table(draw_size(BASE_ROW_COUNT) * size)
            table.to_parquet(directory / "table.parquet")
            argv = ("analyse", "table.parquet", "--name", "table", "--clusters", "3")
            measure_process(directory, *EIGENHOUSE_COMMAND, *argv)
            yield build_render_case(directory, "synthetic {:,} × {}, with clusters".format(*table.shape))
