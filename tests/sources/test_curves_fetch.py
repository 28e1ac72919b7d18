"""The built-in curves, fetched from loopback servers of synthetic yields."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from eigenhouse.configs.loader import load_settings
from eigenhouse.configs.reading import ImportOptions
from eigenhouse.errors import InputError
from eigenhouse.tasks.sources.registry import get_enabled_sources, get_source
from tests.servers import faults
from tests.servers.curves import CURVE_SERVERS, ECB_HEADER, generate_published_curve
from tests.sources.harness import SourceHarness, assert_curve_stored
from tests.support import query_rows, run_cli_checked

pytestmark = pytest.mark.slow


@pytest.fixture
def harness(name, monkeypatch):
    with ExitStack() as exit_stack:
        yield SourceHarness(name, monkeypatch, exit_stack)


@pytest.fixture
def server(name, harness):
    history = generate_published_curve(name, "2024-01-01", "2025-06-30")
    history.loc[:"2024-06-30", history.columns[-1]] = np.nan
    server = harness.start_server(CURVE_SERVERS[name](history))
    harness.set_settings(**{f"{name}_first_year": 2024})
    set_current_day(harness, server, "2025-03-20")
    return server


def set_current_day(harness, server, day):
    server.end_date = day
    harness.set_clock(f"{day} 12:00")


@pytest.mark.parametrize("name", CURVE_SERVERS)
def test_refresh_is_incremental_stores_corrections_and_replays(name, harness, server):
    harness.refresh()
    assert_curve_stored(name, server.get_published_history())
    set_current_day(harness, server, "2025-03-21")
    server.history.loc["2025-03-18", "10 Yr"] = 9.99
    run = harness.refresh()
    tenor_count = server.history.shape[1]
    assert (run.rows_added, run.rows_changed, len(server.requests)) == (tenor_count, 1, 1)
    assert run.rows_read <= 56 * tenor_count  # at most this year's days
    assert query_rows("SELECT dataset, item, new_value FROM corrections") == [(name, "10 Yr", "9.99")]
    harness.replay_into_new_home()
    assert_curve_stored(name, server.get_published_history())


@pytest.mark.parametrize("name", ["ecb", "jgb"])
def test_since_refetches_old_dates(name, harness, server):
    harness.refresh()
    server.history.loc["2024-02-06", "10 Yr"] = 9.99
    assert harness.refresh().rows_changed == 0
    assert harness.refresh(since="2024-02-01").rows_changed == 1


@pytest.mark.parametrize(
    ("name", "fault"),
    list(zip(CURVE_SERVERS, [faults.send_block_page, faults.respond_with_status(404)] * 2, strict=True)),
)
def test_failed_request_is_repeated_by_next_run(name, harness, server, fault):
    server.inject_fault(fault)
    assert "Could not load" in harness.refresh("failed").message
    harness.refresh()
    assert_curve_stored(name, server.get_published_history())


@pytest.mark.parametrize(
    ("name", "last_date", "expected_stale_after"),
    [
        ("tips", "2025-04-16", "2025-04-22 04:00:00"),  # Good Friday
        ("ecb", "2025-04-16", "2025-04-23 22:00:00"),  # Good Friday and Easter Monday
        ("jgb", "2024-12-27", "2025-01-07 15:00:00"),  # 31 December to 3 January
        ("canada", "2024-11-07", "2024-11-14 05:00:00"),  # Remembrance Day
    ],
)
def test_staleness_follows_publisher_calendar(name, harness, server, last_date, expected_stale_after):
    set_current_day(harness, server, last_date)
    harness.refresh()
    assert harness.read_stale_after(name) == expected_stale_after


@pytest.mark.parametrize("name", ["jgb"])
def test_hole_at_turn_of_month_is_filled_when_history_is_renewed(name, harness, server):
    set_current_day(harness, server, "2025-04-02")
    server.history_end_date = "2025-02-28"
    harness.refresh()
    set_current_day(harness, server, "2025-04-11")
    server.history_end_date = None
    harness.refresh()
    assert_curve_stored(name, server.get_published_history())
    harness.refresh()
    assert server.get_targets("historical") == []


@pytest.mark.parametrize("name", ["canada"])
def test_old_gap_in_current_year_is_requested_again_after_30_days(name, harness, server):
    history, server.history = server.history, server.history.drop(pd.Timestamp("2025-01-15"))
    harness.refresh()
    server.history = history
    for day, expected_start_date in [("2025-04-10", "2025-03-13"), ("2025-04-22", "2025-01-15")]:
        set_current_day(harness, server, day)
        harness.refresh()
        assert server.requests[0].query == {"start_date": expected_start_date}
    assert_curve_stored(name, server.get_published_history())


@pytest.mark.parametrize("name", ["jgb"])
def test_month_file_without_rows_leaves_history_to_load(name, harness, server):
    server.captures["jgbcme.csv"] = b"Interest Rate (March 2025),,\r\nDate,1Y,2Y\r\n,,\r\n"
    harness.refresh()
    assert_curve_stored(name, server.history.loc[:"2025-02-28"])


@pytest.mark.parametrize("name", ["ecb"])
def test_no_series_reply_is_empty_range(harness, server):
    harness.refresh()
    server.inject_fault(faults.respond_with_status(404, body=b'{"detail":"No Series was returned"}'))
    assert harness.refresh().rows_read == 0


@pytest.mark.parametrize("name", ["ecb"])
def test_empty_year_inside_history_fails_and_is_requested_again(name, harness, server):
    server.history = generate_published_curve(name, "2023-12-01", "2025-03-20")
    harness.set_settings(ecb_first_year=2023)
    server.inject_fault(faults.send_empty_body, match="startPeriod=2024")
    assert "no rows for 2024-01-01 to 2024-12-31" in harness.refresh("failed").message
    harness.refresh()
    assert_curve_stored(name, server.history)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tips", "Date,1 Mo,5 Yr\n2024-03-11,5.5,4.1", "no such tenors as 1 Mo"),
        ("tips", "Date,DGS5,DGS10\n2024-03-11,4.1,4.1", "neither columns"),
        ("tips", "Date,5 Yr,10 Yr\n2024-03-11,0.0171,0.0182", "fractions"),
        ("canada", "Date,2Y,40Y\n2024-03-11,0.2,1.9", "no such tenors as 40 Yr"),
        ("jgb", "Date,2Y,10Y\n2024-03-11,410,420", "Every value was rejected"),
        ("ecb", ECB_HEADER + "YC.G_N_C.SR_1Y,B,U2,EUR,4F,G_N_C,SV_C_YM,SR_1Y,2024-03-11,3.1", "all issuers"),
        (
            "ecb",
            ECB_HEADER + "YC.G_N_A.PY_1Y,B,U2,EUR,4F,G_N_A,SV_C_YM,PY_1Y,2024-03-11,3.1",
            "neither columns",
        ),
    ],
)
def test_import_refuses_other_data(settings, name, content, message):
    Path("curve.csv").write_text(content + "\n")
    with pytest.raises(InputError, match=message):
        get_source(settings, name).parse_file(Path("curve.csv"), ImportOptions())


def test_curve_is_in_bare_run_and_monitored_only_if_enabled(settings, monkeypatch):
    assert list(get_enabled_sources(settings)) == ["treasury", "jse", "spotify"]
    source = get_source(settings, "jgb")
    assert not source.get_schedule(settings).is_active
    assert not source.is_staleness_monitored(settings, "jgb")
    monkeypatch.setenv("EIGENHOUSE_JGB_ENABLED", "true")
    assert list(get_enabled_sources(load_settings()))[3:] == ["jgb"]
    assert source.get_schedule(load_settings()).is_active


def test_curves_and_breakevens_views(settings):
    Path("nominal.csv").write_text("Date,3 Mo,10 Yr\n2024-03-11,5.4,4.1\n2024-03-12,5.4,4.16\n")
    Path("real.csv").write_text("Date,5 YR,10 YR\n2024-03-12,1.7,1.87\n")
    run_cli_checked("import", "treasury", "nominal.csv")
    run_cli_checked("import", "tips", "real.csv")
    rows = query_rows("SELECT date, tenor, breakeven_pct FROM breakevens")
    assert rows == [(pd.Timestamp("2024-03-12").date(), "10 Yr", 2.29)]
    sources = [get_source(settings, name) for name in ("tips", "treasury")]
    assert query_rows("FROM curves ORDER BY curve") == [
        (s.name, s.labels.title, *s.definition) for s in sources
    ]
    run_cli_checked("remove", "tips")
    assert query_rows("SELECT curve FROM curves") == [("treasury",)]
