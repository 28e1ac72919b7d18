import sys

import numpy as np
import pandas as pd
import pytest

from eigenhouse.configs.loader import load_settings
from eigenhouse.tasks.pipeline.fit import refit_analyses
from eigenhouse.tasks.sources.http.cache import ResponseCache
from tests.servers import faults
from tests.servers.loopback import LoopbackServer
from tests.servers.prices import (
    CRUMB,
    HISTORY_PATTERN,
    PinnedFileServer,
    YahooServer,
    make_synthetic_etfs,
    make_synthetic_rda,
)
from tests.shared_data import get_shared_path
from tests.sources.harness import create_harness_fixture

pytestmark = pytest.mark.slow
harness = create_harness_fixture("jse")
ETF_PRICES = make_synthetic_etfs("2024-01-01", "2024-06-28")[["SYN40.JO", "SYNFIN.JO"]]


@pytest.fixture
def pinned_server(harness):
    return harness.start_server(PinnedFileServer(make_synthetic_rda("2012-01-01", "2012-01-31")))


@pytest.fixture
def yahoo_server(harness, pinned_server):
    pytest.importorskip("yfinance")
    server = harness.start_server(YahooServer(ETF_PRICES))
    set_current_day(harness, server, "2024-05-15")
    return server


def set_current_day(harness, server, day, utc_time="16:00"):
    server.end_date = day
    harness.set_clock(f"{day} {utc_time}")


def count_rows_by_dataset(harness):
    return dict(harness.query_rows("SELECT dataset, count(*) FROM index_prices GROUP BY ALL"))


def assert_stored_prices(harness, expected):
    rows = harness.query_frame("FROM index_prices WHERE dataset = 'yahoo'")
    stored = rows.pivot(index="date", columns="ticker", values="price")
    assert list(stored.index) == list(expected.index)
    assert list(stored.columns) == list(expected.columns)
    np.testing.assert_allclose(stored, expected, rtol=1e-12)


def test_pinned_file_is_downloaded_once_and_never_stale(harness, pinned_server):
    assert harness.refresh().rows_added == 210
    assert harness.read_stale_after("sa_indexes") is None
    harness.refresh()
    assert pinned_server.requests == []
    assert harness.refresh(since="2012-01-01").rows_read == 210


@pytest.mark.parametrize(
    "fault", [faults.send_empty_body, faults.send_block_page, faults.truncate_body_silently]
)
def test_pinned_file_hash_mismatch_fails(harness, pinned_server, fault):
    pinned_server.inject_fault(fault)
    assert "not the pinned" in harness.refresh("failed").message
    assert count_rows_by_dataset(harness) == {}
    harness.refresh()
    harness.replay_into_new_home()
    assert count_rows_by_dataset(harness) == {"sa_indexes": 210}


def test_real_pinned_file_matches_default_hash(harness, monkeypatch):
    harness.start_server(PinnedFileServer(get_shared_path("reference/SA_Indexes.rda").read_bytes()))
    monkeypatch.delenv("EIGENHOUSE_JSE_SHA256")
    assert harness.refresh().rows_added == 55_675


def test_missing_yahoo_extra_is_reported(harness, pinned_server, monkeypatch):
    harness.set_settings(yahoo_enabled=True)
    monkeypatch.setitem(sys.modules, "yfinance", None)
    monkeypatch.delitem(sys.modules, "eigenhouse.tasks.sources.jse.yahoo_client", raising=False)
    assert "eigenhouse[yahoo]" in harness.refresh("failed").message
    assert count_rows_by_dataset(harness) == {"sa_indexes": 210}


def test_yahoo_incremental_fetch_starts_at_overlap(harness, yahoo_server, monkeypatch):
    monkeypatch.setattr(
        "yfinance.cache._TzCacheManager._tz_cache", None
    )  # a singleton that earlier tests fill
    harness.refresh()
    assert_stored_prices(harness, ETF_PRICES[:"2024-05-15"])
    assert harness.read_stale_after("yahoo") == "2024-05-17 22:00:00"
    assert any((harness.home / "yfinance").iterdir())
    set_current_day(harness, yahoo_server, "2024-05-16")
    run = harness.refresh()
    assert run.rows_read == 22
    assert run.rows_added == 2
    assert len(yahoo_server.get_targets(HISTORY_PATTERN)) == 2
    assert not any(CRUMB in response.url for response in ResponseCache(load_settings(), "jse"))


def test_jse_live_analysis_uses_only_yahoo_prices(harness, yahoo_server):
    yahoo_server.prices = make_synthetic_etfs("2024-01-01", "2024-06-28")
    harness.set_settings(yahoo_symbols=",".join(yahoo_server.prices.columns))
    for day in ("2024-05-15", "2024-05-16"):
        set_current_day(harness, yahoo_server, day)
        harness.refresh()
        refit_analyses(load_settings(), ["jse"])
        query = "SELECT last_observation, variables FROM fits WHERE analysis = 'jse_live' AND is_current"
        assert harness.query_rows(query) == [(day, len(yahoo_server.prices.columns))]


def test_unfinished_and_null_bars_are_deferred(harness, yahoo_server):
    set_current_day(harness, yahoo_server, "2024-05-15", "15:29")
    yahoo_server.prices.loc["2024-05-14"] = np.nan
    harness.refresh()
    assert_stored_prices(harness, ETF_PRICES[:"2024-05-13"])
    yahoo_server.prices = ETF_PRICES
    set_current_day(harness, yahoo_server, "2024-05-15", "15:30")
    harness.refresh()
    assert_stored_prices(harness, ETF_PRICES[:"2024-05-15"])


def test_zero_price_is_rejected(harness, yahoo_server):
    yahoo_server.prices.loc["2024-05-14", "SYN40.JO"] = 0
    assert harness.refresh().rows_rejected == 1
    assert harness.query_rows("FROM index_prices WHERE price <= 0") == []


def test_unit_changes_are_converted_to_stored_unit(harness, yahoo_server):
    yahoo_server.prices.loc["2024-03-05", "SYN40.JO"] /= 100
    yahoo_server.prices.loc["2024-04-10":, "SYNFIN.JO"] /= 100
    assert "Repaired the unit of 1 of SYN40.JO's" in harness.refresh().message
    for path in (harness.home / "responses" / "jse").iterdir():
        path.unlink()
    set_current_day(harness, yahoo_server, "2024-06-28")  # every SYNFIN.JO bar in this fetch is in rand
    assert harness.refresh().rows_changed == 0
    assert_stored_prices(harness, ETF_PRICES)
    repair_counts = dict(harness.query_rows("SELECT ticker, count(repair) FROM index_prices GROUP BY ALL"))
    assert repair_counts["SYN40.JO"] == 1
    assert repair_counts["SYNFIN.JO"] == len(ETF_PRICES["2024-04-10":])
    harness.replay_into_new_home()
    assert_stored_prices(harness, ETF_PRICES["2024-05-02":])


def test_split_refetches_full_history(harness, yahoo_server):
    harness.refresh()
    yahoo_server.prices["SYN40.JO"] /= 4
    assert "restated SYN40.JO" in harness.refresh().message
    assert_stored_prices(harness, yahoo_server.prices[:"2024-05-15"])


@pytest.mark.parametrize(
    "fault",
    [
        *map(faults.respond_with_status, (403, 404, 500)),
        faults.send_empty_body,
        faults.send_block_page,
        faults.truncate_body,
        faults.send_gzip_bomb,
    ],
)
def test_symbol_failure_is_isolated(harness, yahoo_server, fault):
    harness.set_settings(http_max_response_mb=1)
    yahoo_server.inject_fault(fault, match="SYN40.*period1", times=None)
    message = harness.refresh("failed").message
    assert "SYN40.JO" in message
    assert "SYNFIN.JO" not in message
    assert_stored_prices(harness, ETF_PRICES.loc[:"2024-05-15", ["SYNFIN.JO"]])


def test_invalid_response_is_not_reused_by_next_run(harness, yahoo_server):
    yahoo_server.inject_fault(faults.send_block_page, times=None)
    harness.refresh("failed")
    yahoo_server.clear_faults()
    harness.refresh()
    assert_stored_prices(harness, ETF_PRICES[:"2024-05-15"])


def test_unknown_and_lagging_symbols_are_reported(harness, yahoo_server):
    harness.set_settings(yahoo_symbols="NOSUCH.JO,SYN40.JO,SYNFIN.JO")
    yahoo_server.prices.loc["2024-04-01":, "SYN40.JO"] = np.nan
    message = harness.refresh("failed").message
    assert "NOSUCH.JO" in message
    assert "prices end on 2024-03-28" in message
    assert_stored_prices(harness, yahoo_server.prices[:"2024-05-15"])


def test_yahoo_retries_until_retry_after_exceeds_limit(harness, yahoo_server):
    yahoo_server.inject_fault(faults.respond_with_status(503), match=HISTORY_PATTERN, times=2)
    yahoo_server.inject_fault(faults.respond_with_status(429, retry_after=9999), match="SYNFIN.*period1")
    assert "9,999 s" in harness.refresh("failed").message
    assert_stored_prices(harness, ETF_PRICES.loc[:"2024-05-15", ["SYN40.JO"]])
    harness.refresh()
    assert_stored_prices(harness, ETF_PRICES[:"2024-05-15"])


def test_fetch_succeeds_without_crumb_and_blocks_cross_origin_redirect(harness, yahoo_server):
    with LoopbackServer() as other_server:
        yahoo_server.inject_fault(
            faults.respond_with_status(403), match=HISTORY_PATTERN
        )  # makes yfinance request a new cookie and crumb
        yahoo_server.inject_fault(faults.respond_with_status(429), match="getcrumb", times=None)
        yahoo_server.inject_fault(faults.redirect_to(other_server.url), match="consent", times=None)
        harness.refresh()
    assert yahoo_server.get_targets("getcrumb|consent")
    assert other_server.requests == []
    assert_stored_prices(harness, ETF_PRICES[:"2024-05-15"])


def test_yahoo_and_pinned_file_fail_independently(harness, pinned_server, yahoo_server):
    pinned_server.inject_fault(faults.respond_with_status(404))
    assert "SA_Indexes.rda" in harness.refresh("failed").message
    assert set(count_rows_by_dataset(harness)) == {"yahoo"}
    yahoo_server.inject_fault(faults.respond_with_status(500), times=None)
    harness.refresh("failed")
    assert set(count_rows_by_dataset(harness)) == {"yahoo", "sa_indexes"}


def test_real_charts_are_parsed_and_repaired(harness, yahoo_server):
    bars = pd.read_csv(get_shared_path("jse/yahoo_ssw_100x_error.csv"))
    yahoo_server.prices = pd.DataFrame(
        {"SSW.JO": bars["Close"].to_numpy()}, index=pd.to_datetime(bars["Date"].str[:10])
    )
    yahoo_server.captures["WSU.DE"] = get_shared_path("jse/yahoo_chart_xetra.json").read_bytes()
    for symbol, row_count in (("SSW.JO", 29), ("WSU.DE", 3)):
        harness.set_settings(yahoo_symbols=symbol)
        harness.refresh()
        assert harness.query_rows(f"SELECT count(*) FROM index_prices WHERE ticker = '{symbol}'") == [
            (row_count,)
        ]
    [(min_price, repair_count)] = harness.query_rows(
        "SELECT min(price), count(repair) FROM index_prices WHERE ticker = 'SSW.JO'"
    )
    assert min_price == pytest.approx(3362)
    assert repair_count == 7
