"""Drive the report in the Chromium on PATH, with its background networking disabled."""

import shutil
from contextlib import contextmanager
from urllib.parse import quote

lazy from playwright.sync_api import sync_playwright

CHROMIUM_PATH = shutil.which("chromium")
# Starting plotly can exceed Playwright's default of 30 seconds on a loaded machine.
TIMEOUT_MS = 120_000
TALL_VIEWPORT = {"width": 1280, "height": 3200}
# The page embeds five significant digits.
TOLERANCE = {"rtol": 1e-4, "atol": 1e-9}
LAUNCH_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
VISIBLE_CHARTS_DRAWN_JS = """() => [...document.querySelectorAll(".chart")].every(
    (chart) => !chart.offsetParent || chart.getBoundingClientRect().top > innerHeight || chart.matches(".drawn"))"""


@contextmanager
def launch_chromium():
    """Yield a headless Playwright browser."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=LAUNCH_ARGUMENTS)
        yield browser
        browser.close()


@contextmanager
def open_report(browser, report_path, fragment="", **options):
    """Yield a page, and fail on a console error, a dialog or a network request."""
    page = browser.new_page(**options)
    page.set_default_timeout(TIMEOUT_MS)
    page.errors = []
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("dialog", lambda dialog: (page.errors.append("unexpected dialog"), dialog.dismiss()))
    page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
    allowed_prefixes = (report_path.as_uri(), "data:", "blob:")
    page.on(
        "request", lambda request: request.url.startswith(allowed_prefixes) or page.errors.append(request.url)
    )
    page.goto(report_path.as_uri() + fragment)
    yield page
    page.close()
    assert page.errors == []


def open_section(page, analysis, section):
    route = f"{quote(analysis)}/{section}"
    page.evaluate("(route) => { location.hash = route }", route)
    page.wait_for_selector(f'.section.open[data-route="{route}"]')
    page.wait_for_function(VISIBLE_CHARTS_DRAWN_JS)


def get_card(page, key):
    return page.locator(f'.section.open [data-key="{key}"]')


def get_traces(page, key):
    page.wait_for_function(VISIBLE_CHARTS_DRAWN_JS)
    return get_card(page, key).locator(".chart").evaluate("(chart) => chart.data")
