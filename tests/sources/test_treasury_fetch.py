import gzip
import re

import numpy as np
import pandas as pd
import pytest

from eigenhouse.configs.loader import load_settings
from eigenhouse.configs.reading import ImportOptions
from eigenhouse.tasks.demo.generators import generate_yield_history
from eigenhouse.tasks.demo.treasury_formats import render_archive_csv, render_textview_page
from eigenhouse.tasks.pipeline.load import import_files
from tests.servers import faults
from tests.servers.loopback import LoopbackServer
from tests.servers.treasury import (
    ARCHIVE_PATTERN,
    PAGE_PATTERN,
    YEAR_CSV_PATTERN,
    TreasuryServer,
    create_real_treasury_server,
)
from tests.shared_data import get_shared_path
from tests.sources.harness import create_harness_fixture
from tests.support import render_year_csv

pytestmark = pytest.mark.slow
harness = create_harness_fixture("treasury")
HISTORY = generate_yield_history("2022-01-01", "2025-12-31")[["3 Mo", "2 Yr", "10 Yr"]]
FAULTS = {
    "403": faults.respond_with_status(403),
    "404": faults.respond_with_status(404),
    "503": faults.respond_with_status(503),
    "block page": faults.send_block_page,
    "empty": faults.send_empty_body,
    "truncated": faults.truncate_body,
}


@pytest.fixture
def server(harness):
    treasury_server = harness.start_server(TreasuryServer(HISTORY))
    set_current_day(harness, treasury_server, "2024-03-20")
    return treasury_server


def set_current_day(harness, server, day):
    """Set the clock to the evening of `day` in New York, and publish the rows up to `day`."""
    server.end_date = day
    harness.set_clock(f"{day} 23:30")


def assert_stored(harness, history):
    stored = harness.query_frame("FROM treasury_yields").pivot(
        index="date", columns="tenor", values="yield_pct"
    )
    expected = history.dropna(how="all")
    assert list(stored.index) == list(expected.index)
    assert set(stored.columns) == set(expected.columns)
    np.testing.assert_array_equal(stored[expected.columns], expected)


def read_year_endpoints(harness):
    return dict(harness.query_rows("SELECT item, detail FROM source_checks WHERE kind = 'year'"))


def list_requested_periods(server):
    return sorted(
        re.search(r"value(?:_month)?=(\d+)|$", target)[1] or "archive" for target in server.get_targets()
    )


def import_history(history, tmp_path):
    (tmp_path / "saved.csv").write_bytes(render_year_csv(history))
    [run] = import_files(load_settings(), "treasury", [(tmp_path / "saved.csv", ImportOptions())])
    assert run.outcome == "ok"


def test_first_load_requests_archive_and_later_years_concurrently(harness, server):
    set_current_day(harness, server, "2025-02-03")
    server.latency = 0.3
    harness.refresh()
    assert_stored(harness, server.get_published_history())
    assert list_requested_periods(server) == ["2024", "2025", "archive"]
    assert server.max_concurrent_requests == 3
    assert read_year_endpoints(harness) == {
        "2022": "archive",
        "2023": "archive",
        "2024": "page",
        "2025": "page",
    }


@pytest.mark.parametrize(
    ("last_stored_date", "today", "expected"),
    [
        ("2024-03-20", "2024-03-21", ["202403"]),
        ("2024-03-01", "2024-03-04", ["202402", "202403"]),
        ("2023-12-29", "2024-01-02", ["202312", "202401"]),
        ("2024-01-10", "2024-04-10", ["2024"]),
        ("2024-10-15", "2025-01-06", ["2024", "2025"]),
    ],
)
def test_incremental_load_requests_one_or_two_periods(harness, server, last_stored_date, today, expected):
    set_current_day(harness, server, last_stored_date)
    harness.refresh()
    set_current_day(harness, server, today)
    harness.refresh()
    assert list_requested_periods(server) == expected
    assert_stored(harness, server.get_published_history())


@pytest.mark.parametrize(("last_day", "today"), [("2024-02-29", "2024-03-01"), ("2023-12-29", "2024-01-02")])
def test_empty_new_month_is_accepted(harness, server, last_day, today):
    server.end_date = last_day
    harness.set_clock(f"{today} 23:15")
    harness.refresh()
    assert harness.refresh().rows_added == 0
    assert len(server.requests) == 2
    assert_stored(harness, server.get_published_history())


def test_stale_after_does_not_advance_without_new_rows(harness, server):
    harness.refresh()
    assert harness.read_stale_after("treasury") == "2024-03-23 04:00:00"
    for day in ("2024-04-15", "2025-06-02"):
        harness.set_clock(f"{day} 23:30")
        harness.refresh()
        assert harness.read_stale_after("treasury") == "2024-03-23 04:00:00"


def test_corrections_zeros_gaps_and_new_tenors_are_stored(harness, server):
    harness.refresh()
    old_yield = server.history.loc["2024-03-18", "10 Yr"]
    server.history.loc["2024-03-18", "10 Yr"] = 9.99
    server.history.loc["2024-03-21", ["3 Mo", "2 Yr", "1.5 Mo"]] = [0.0, np.nan, 4.5]
    set_current_day(harness, server, "2024-03-21")
    run = harness.refresh()
    assert run.rows_added == 3
    assert run.rows_changed == 1
    assert_stored(harness, server.get_published_history())
    assert harness.query_rows("SELECT old_value::DOUBLE, new_value::DOUBLE FROM corrections") == [
        (old_yield, 9.99)
    ]


def test_out_of_range_yield_is_rejected_and_stored_value_retained(harness, server):
    harness.refresh()
    server.history.loc["2024-03-18", "10 Yr"] = 4250.0
    assert harness.refresh().rows_rejected == 1
    assert_stored(harness, HISTORY[:"2024-03-20"])


def test_since_refetches_older_rows(harness, server):
    harness.refresh()
    server.history.loc["2023-05-04", "2 Yr"] = 1.23
    assert harness.refresh().rows_changed == 0
    assert harness.refresh(since="2023-05-01").rows_changed == 1
    assert_stored(harness, server.get_published_history())


def test_pagination_stays_on_configured_host(harness, server):
    with LoopbackServer() as other_server:
        server.page_size, server.pager_host = 20, other_server.url
        harness.refresh()
    assert len(server.get_targets(PAGE_PATTERN)) == 3
    assert other_server.requests == []
    assert_stored(harness, server.get_published_history())


def test_pagination_loop_falls_back_to_csv(harness, server):
    server.page_size, server.has_endless_pager = 20, True
    assert "does not terminate" in harness.refresh().message
    assert len(server.get_targets(PAGE_PATTERN)) == 2
    assert_stored(harness, server.get_published_history())


def test_empty_second_page_loses_no_rows(harness, server):
    server.page_size = 20
    server.inject_fault(faults.send_empty_body, match="page=1")
    harness.refresh()
    assert_stored(harness, server.get_published_history())


PAGE_FAULTS = FAULTS | {
    "changed markup": faults.replace_table_markup,
    "silently truncated": faults.truncate_body_silently,
    "wrong year": faults.replace_body(render_textview_page(HISTORY.loc["2023-01"] + 1)),
}


@pytest.mark.parametrize("fault", PAGE_FAULTS)
def test_faulty_page_falls_back_to_csv(harness, server, fault):
    server.inject_fault(PAGE_FAULTS[fault], match=PAGE_PATTERN, times=None)
    assert "Loaded 2024 from the year CSV" in harness.refresh().message
    assert read_year_endpoints(harness)["2024"] == "csv"
    assert_stored(harness, server.get_published_history())


@pytest.mark.parametrize(
    "fault", [*map(FAULTS.get, ("404", "block page", "empty")), faults.truncate_body_silently]
)
def test_faulty_archive_falls_back_to_csv(harness, server, fault):
    server.inject_fault(fault, match=ARCHIVE_PATTERN, times=None)
    assert "as year CSVs" in harness.refresh().message
    assert read_year_endpoints(harness)["2023"] == "csv"
    assert_stored(harness, server.get_published_history())


def test_incomplete_archive_year_falls_back_to_csv(harness, server):
    server.captures[ARCHIVE_PATTERN] = render_archive_csv(HISTORY[:"2023-06-30"])
    harness.refresh()
    assert read_year_endpoints(harness) == {"2022": "archive", "2023": "csv", "2024": "page"}
    assert_stored(harness, server.get_published_history())


def test_failure_of_all_endpoints_preserves_stored_rows(harness, server):
    harness.refresh()
    stored_history = server.get_published_history()
    set_current_day(harness, server, "2024-03-21")
    for fault in FAULTS.values():
        server.clear_faults()
        server.inject_fault(fault, times=None)
        assert "Could not load the Treasury's yields. 2024" in harness.refresh("failed").message
    assert_stored(harness, stored_history)


def test_csv_truncated_in_last_number_is_rejected(harness, server):
    harness.refresh()
    server.inject_fault(faults.respond_with_status(404), match=PAGE_PATTERN, times=None)
    server.captures[YEAR_CSV_PATTERN] = render_year_csv(HISTORY["2024-03-01":"2024-03-20"])[:-1]
    harness.refresh("failed")
    assert_stored(harness, server.get_published_history())


def test_archive_truncated_in_last_number_is_rejected(harness, server):
    server.captures[ARCHIVE_PATTERN] = render_archive_csv(HISTORY[:"2022-12-31"])[:-2]
    harness.refresh()
    assert read_year_endpoints(harness)["2022"] == "csv"
    assert_stored(harness, server.get_published_history())


def test_timeout_falls_back_to_csv(harness, server):
    harness.refresh()
    harness.set_settings(http_timeout_seconds=1, http_attempts=1)
    server.inject_fault(faults.stream_body_slowly, match=PAGE_PATTERN)
    assert "timed out after 1 s" in harness.refresh().message


def test_repeated_failures_stop_further_requests(harness, server):
    harness.set_settings(treasury_first_year=1990)
    server.inject_fault(faults.respond_with_status(403), times=None)
    assert "403" in harness.refresh("failed").message
    assert len(server.requests) <= 12


def test_empty_site_fails_and_next_run_recovers(harness, server):
    server.inject_fault(faults.send_empty_body, times=None)
    assert "no rows for any year" in harness.refresh("failed").message
    server.clear_faults()
    harness.refresh()
    assert_stored(harness, server.get_published_history())


def test_long_retry_after_stores_other_years_and_next_run_resumes(harness, server):
    server.inject_fault(faults.respond_with_status(429, retry_after=3600), match=ARCHIVE_PATTERN)
    assert "3,600 s" in harness.refresh("failed").message
    assert server.get_targets(YEAR_CSV_PATTERN) == []
    assert_stored(harness, server.get_published_history().loc["2024"])
    harness.refresh()
    assert list_requested_periods(server) == ["202403", "archive"]
    assert_stored(harness, server.get_published_history())


def test_january_is_not_stored_after_december_fails(harness, server):
    harness.set_settings(treasury_overlap_days=0)
    set_current_day(harness, server, "2024-12-30")
    harness.refresh()
    set_current_day(harness, server, "2025-01-02")
    server.inject_fault(faults.respond_with_status(403), match="=2024", times=2)
    harness.refresh("failed")
    harness.refresh()
    assert_stored(harness, server.get_published_history())


def test_imported_history_needs_only_incremental_request(harness, server, tmp_path):
    import_history(HISTORY[:"2024-03-15"], tmp_path)
    harness.refresh()
    assert list_requested_periods(server) == ["202403"]
    assert_stored(harness, server.get_published_history())


def test_rows_missing_from_import_are_backfilled_once(harness, server, tmp_path):
    import_history(HISTORY["2024-03-01":"2024-03-15"], tmp_path)
    harness.refresh()
    assert list_requested_periods(server) == ["2024", "archive"]
    assert_stored(harness, server.get_published_history())
    harness.refresh()
    assert list_requested_periods(server) == ["202403"]


def test_gap_in_published_page_is_rechecked_monthly(harness, server):
    server.history = HISTORY.drop(HISTORY.loc["2024-02"].index)
    harness.refresh()
    set_current_day(harness, server, "2024-04-15")
    harness.refresh()
    assert list_requested_periods(server) == ["202403", "202404"]
    set_current_day(harness, server, "2024-04-22")
    harness.refresh()
    assert list_requested_periods(server) == ["2024"]


@pytest.mark.parametrize(
    "csv_body", [b"", render_year_csv(HISTORY["2022-07-01":"2022-12-31"])], ids=["empty", "half"]
)
def test_incomplete_year_is_requested_by_every_run(harness, server, csv_body):
    server.inject_fault(
        faults.replace_body(render_archive_csv(HISTORY.loc["2023"])), match=ARCHIVE_PATTERN, times=None
    )
    server.inject_fault(faults.replace_body(csv_body), match="csv/2022", times=None)
    for _ in range(3):
        message = harness.refresh().message
        assert "2022" in list_requested_periods(server)
        assert ("no rows for 2022, so the next run retries" in message) == (not csv_body)
    server.clear_faults()
    harness.refresh()
    assert_stored(harness, server.get_published_history())
    harness.refresh()
    assert list_requested_periods(server) == ["202403"]


def test_replay_rebuilds_rows_with_corrections(harness, server):
    harness.refresh()
    server.history.loc["2024-03-18", "10 Yr"] = 9.99
    server.inject_fault(faults.send_block_page, match=PAGE_PATTERN)
    harness.refresh()
    assert "Skipped a cached response" in harness.replay_into_new_home().message
    assert_stored(harness, server.get_published_history())


@pytest.mark.parametrize("options", [{}, {"has_archive": False, "first_page_year": 2026, "page_size": 100}])
def test_real_history_loads_completely(harness, options):
    server = harness.start_server(create_real_treasury_server(**options))
    harness.set_clock("2026-10-15 23:30")
    assert harness.refresh().rows_added == 99_810
    assert_stored(harness, server.history)
    assert len(server.requests) == (43 if options else 4)
    harness.refresh()
    assert list_requested_periods(server) == ["202610"]


@pytest.mark.parametrize("archive_last_years", [[2024], [2023, 2024], [2025]])
def test_first_load_finds_year_that_moved_into_newer_archive(harness, server, archive_last_years):
    server.history = generate_yield_history("2022-01-01", "2026-03-20")[HISTORY.columns]
    server.archive_last_years, server.first_unarchived_year = archive_last_years, archive_last_years[-1] + 1
    set_current_day(harness, server, "2026-03-20")
    harness.refresh()
    assert_stored(harness, server.history)
    assert read_year_endpoints(harness)["2024"] == "archive"
    assert len(server.get_targets(f"1990-{archive_last_years[-1]}")) == 1


def test_real_page_is_parsed(harness):
    server = harness.start_server(create_real_treasury_server())
    server.captures["value=2026$"] = gzip.decompress(
        get_shared_path("treasury/html/textview_2026_rebuilt.html.gz").read_bytes()
    )
    harness.set_settings(treasury_first_year=2026)
    harness.set_clock("2026-09-05 12:00")
    harness.refresh()
    assert_stored(harness, server.history[pd.Timestamp("2026-01-01") :].head(171))
    assert read_year_endpoints(harness) == {"2026": "page"}
