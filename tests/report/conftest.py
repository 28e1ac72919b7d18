import pytest

from eigenhouse.tasks.report.builder import build_report
from eigenhouse.tasks.report.render import write_report
from eigenhouse.warehouse.connection import open_read_only
from tests.report.chromium import TALL_VIEWPORT, launch_chromium, open_report
from tests.report.warehouses import build_synthetic_warehouse


@pytest.fixture(scope="session")
def synthetic_settings(tmp_path_factory):
    """The settings of the shared synthetic warehouse, which tests must not modify."""
    return build_synthetic_warehouse(tmp_path_factory.mktemp("report"))


@pytest.fixture(scope="session")
def report(synthetic_settings):
    return build_report(synthetic_settings)


@pytest.fixture(scope="session")
def pages(report):
    return {page.name: page for page in report.analysis_pages}


@pytest.fixture(scope="session")
def report_path(synthetic_settings):
    path = synthetic_settings.home.parent / "report.html"
    write_report(synthetic_settings, path)
    return path


@pytest.fixture
def connection(synthetic_settings):
    with open_read_only(synthetic_settings.paths) as connection:
        yield connection


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as launched_browser:
        yield launched_browser


@pytest.fixture(scope="module")
def shared_page(browser, report_path):
    with open_report(browser, report_path, viewport=TALL_VIEWPORT) as page:
        yield page


@pytest.fixture
def page(shared_page):
    yield shared_page
    errors, shared_page.errors = shared_page.errors, []
    assert errors == []
