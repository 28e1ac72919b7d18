"""`[sources.NAME]` with a URL or a path, on synthetic data."""

import base64
import logging
import os
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests

import eigenhouse
from eigenhouse.configs.loader import load_settings
from eigenhouse.errors import SourceError, describe_error
from eigenhouse.tasks.demo.generators import generate_index_prices
from eigenhouse.tasks.pipeline.fit import refit_analyses
from eigenhouse.tasks.pipeline.status import read_status
from eigenhouse.tasks.sources.curves.core_tenors import select_core_tenors
from tests.servers import faults
from tests.servers.curves import FileServer, generate_curve
from tests.servers.loopback import LoopbackServer
from tests.sources.harness import (
    SourceHarness,
    assert_curve_stored,
    assert_not_stored_or_logged,
    fetch_without_storing,
)
from tests.support import make_factor_table, query_rows, query_value, run_cli, run_cli_checked, write_config

pytestmark = pytest.mark.slow

HISTORY = generate_curve(pd.bdate_range("2024-01-01", periods=40), ["3 Mo", "1 Yr", "2 Yr", "5 Yr", "10 Yr"])
CURVE_URL_CONFIG = "[sources.mine]\nkind = 'curve'\nurl = 'http://${FILE_HOST}/swaps.csv'\n"
CURVE_PATH_CONFIG = "[sources.mine]\nkind = 'curve'\npath = 'drop/*.csv'\n"
TABLE_CONFIG = "[sources.mine]\nkind = 'table'\npath = 'drop'\nkey = ['id']\n"
MIXED_CURVE_ROWS = ("USD,2Y,4.5", "USD,5Y,4.2", "USD,7Y,4.1", "EUR,2Y,2.8", "EUR,5Y,2.4", "EUR,9Y,2.3")
TOKEN = "t0ken+with/odd=characters"


@pytest.fixture
def harness(monkeypatch):
    with ExitStack() as exit_stack:
        yield SourceHarness("mine", monkeypatch, exit_stack)


@pytest.fixture
def server(harness):
    write_config(CURVE_URL_CONFIG)
    return harness.start_server(FileServer(HISTORY.to_csv().encode()))


def write_drop_file(name, text):
    Path("drop").mkdir(exist_ok=True)
    Path("drop", name).write_text(text)


def read_variables(analysis):
    query = f"SELECT DISTINCT variable FROM pca_loadings WHERE analysis = '{analysis}'"
    return {variable for (variable,) in query_rows(query)}


@pytest.mark.parametrize("last_modified", [None, "Mon, 04 Mar 2024 10:00:00 GMT"])
def test_url_is_requested_conditionally_and_replayed(harness, server, last_modified):
    server.last_modified = last_modified
    harness.refresh()
    assert harness.refresh().rows_read == 0
    corrected = HISTORY.copy()
    corrected.iloc[-1, -1] += 0.01
    server.content = corrected.to_csv().encode()
    server.last_modified = last_modified and "Tue, 05 Mar 2024 10:00:00 GMT"
    assert harness.refresh().rows_changed == 1
    assert server.statuses == [200, 304, 200]
    assert query_rows("SELECT dataset, item FROM corrections") == [("mine", "10 Yr")]
    harness.replay_into_new_home()
    assert_curve_stored("mine", corrected)


def test_changed_url_or_settings_are_requested_unconditionally(harness, server):
    harness.refresh()
    write_config(CURVE_URL_CONFIG.replace("swaps", "other"))
    harness.refresh()
    write_config(CURVE_URL_CONFIG.replace("swaps", "other") + "yield_type = 'zero'")
    harness.refresh()
    assert server.statuses == [200, 200, 200]
    assert query_value("SELECT yield_type FROM curves WHERE curve = 'mine'") == "zero"


def test_curve_gets_both_analyses_and_every_view(harness, server):
    write_config(
        CURVE_URL_CONFIG + "[analyses.mine_value]\nwindow = 20\n[analyses.copy]\nlike = 'mine_value'"
    )
    server.inject_fault(faults.respond_with_status(503))
    harness.refresh()
    refit_analyses(load_settings(), ["mine"])
    assert read_variables("mine_changes") == set(HISTORY.columns)
    assert read_variables("mine_value") == read_variables("copy") == set(HISTORY.columns[1:])
    assert query_value("SELECT count(*) FROM curve_moves WHERE curve = 'mine'") == 39 * 5
    assert query_value("SELECT count(*) FROM curve_residuals WHERE curve = 'mine'") == 21 * 4
    assert refit_analyses(load_settings(), ["mine"]) == []


def test_core_tenors_exclude_only_tenors_that_cannot_fill_a_window():
    tenors = ["3 Mo", "1 Yr", "2 Yr", "3 Yr", "5 Yr", "7 Yr", "10 Yr", "30 Yr"]
    yields = generate_curve(pd.bdate_range("2020-01-01", periods=900), tenors)
    yields.iloc[:700, 1] = yields.iloc[::3, 3] = yields.iloc[-40:, 7] = yields.iloc[-2:, 6] = np.nan
    assert select_core_tenors(yields, 252, excludes_bills=False) == [tenors[0], *tenors[2:]]
    assert select_core_tenors(yields, 252, excludes_bills=True) == tenors[2:]


def test_new_and_discontinued_tenors_change_no_earlier_answer():
    tenors = ["1 Yr", "2 Yr", "3 Yr", "5 Yr", "7 Yr", "10 Yr", "20 Yr", "30 Yr"]
    yields = generate_curve(pd.bdate_range("2020-01-01", periods=500), tenors)
    yields.iloc[:340, 6] = yields.iloc[420:, 2] = yields.iloc[200, 1] = np.nan
    write_config(
        CURVE_PATH_CONFIG + "[analyses.mine_changes]\nwindow = 60\n[analyses.mine_value]\nwindow = 60"
    )
    book = pd.DataFrame({"tenor": ["3Y", "10Y"], "dv01": [100.0, -60.0]})
    queries = [
        f"FROM {relation} WHERE date <= '{yields.index[379]:%F}' ORDER BY ALL"
        for relation in (
            "curve_residuals",
            "(FROM rolling_moves(model := 'mine_changes') WHERE level_bp IS NOT NULL)",
            "pca_butterfly('2Y', '3Y', '10Y', model := 'mine_changes')",
            "book_pnl('book', model := 'mine_changes')",
            "book_var('book', model := 'mine_changes')",
        )
    ]
    answers = []
    for row_count in (380, 500):
        yields[:row_count].to_csv("curve.csv")
        run_cli_checked("import", "mine", "curve.csv")
        answers.append([eigenhouse.sql(query, book=book) for query in queries])
    for query, expected, actual in zip(queries, *answers, strict=True):
        assert len(expected), query
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-8, obj=query)
    assert read_variables("mine_changes") == set(tenors)
    assert query_rows("SELECT DISTINCT last_observation FROM fits WHERE is_current") == [
        (f"{yields.index[-1]:%F}",)
    ]
    assert query_value("SELECT max(date) FROM curve_moves WHERE tenor = '3 Yr'") == yields.index[419].date()
    assert read_status(load_settings()).problems == []


@pytest.mark.parametrize(
    ("settings_text", "expected_text"),
    [
        ("url = 'http://${FILE_HOST}/a.csv?api_key=${VENDOR}'", "api_key=t0ken%2Bwith%2Fodd%3Dcharacters"),
        ("url = 'http://me:${VENDOR}@${FILE_HOST}/a.csv'", base64.b64encode(f"me:{TOKEN}".encode()).decode()),
        ("url = 'http://${FILE_HOST}/a.csv'\nheaders.Authorization = 'Bearer ${VENDOR}'", f"Bearer {TOKEN}"),
        (f"url = 'http://${{FILE_HOST}}/a.csv'\nheaders.X-Api-Key = '{TOKEN}'", TOKEN),
        ("url = 'http://${FILE_HOST}/${VENDOR_TOKEN}/a.csv'", TOKEN),
    ],
)
def test_credentials_are_sent_but_never_stored_or_logged(
    harness, server, caplog, settings_text, expected_text
):
    caplog.set_level(logging.DEBUG, "eigenhouse")
    Path(".env").write_text(f"VENDOR={TOKEN}\nVENDOR_TOKEN={TOKEN}")
    write_config(f"[sources.mine]\nkind = 'curve'\n{settings_text}")
    for fault in (
        faults.respond_with_status(401, body=f"bad token {TOKEN}".encode()),
        faults.respond_with_status(503),
        faults.close_connection,
        faults.redirect_to(f"/loop/{TOKEN}?key={TOKEN}"),
        faults.replace_body(f"Error,Token\ninvalid,{TOKEN}\n".encode()),
    ):
        server.inject_fault(fault, times=None)
        with pytest.raises(SourceError) as failure:
            fetch_without_storing("mine")
        describe_error(failure.value)  # logs the message and traceback
        server.clear_faults()
    server.content = HISTORY.assign(request=expected_text).to_csv().encode()
    harness.refresh()
    assert expected_text in str(server.requests[0])
    assert_not_stored_or_logged(["t0ken", expected_text], caplog.text + repr(load_settings()))


def test_redirect_to_other_host_requires_https(harness, server):
    with LoopbackServer() as other_server:
        server.inject_fault(faults.redirect_to(f"{other_server.url}/swaps.csv"))
        assert "not the configured host" in harness.refresh("failed").message
        assert other_server.requests == []


def test_redirect_to_other_host_drops_configured_headers(harness, server, monkeypatch):
    write_config(CURVE_URL_CONFIG + f"headers.X-Vendor = '{TOKEN}'")
    send = requests.adapters.HTTPAdapter.send

    def send_without_tls(adapter, request, **options):
        request = request.copy()
        request.url = request.url.replace("https://", "http://")
        return send(adapter, request, **options)

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", send_without_tls)
    with FileServer(server.content) as other_server:
        server.inject_fault(faults.redirect_to(other_server.url.replace("http", "https") + "/signed"))
        harness.refresh()
    assert [TOKEN in str(host.requests) for host in (server, other_server)] == [True, False]
    assert_curve_stored("mine", HISTORY)


def test_unset_variable_fails_run_by_name(harness):
    write_config(CURVE_URL_CONFIG)
    assert "sources.mine.url refers to ${FILE_HOST}" in harness.refresh("failed").message


def test_drop_directory_reads_only_new_or_changed_files(harness):
    write_config(CURVE_PATH_CONFIG)
    assert "No file matches" in harness.refresh("failed").message
    write_drop_file("a.csv", HISTORY[:30].to_csv())
    write_drop_file("~$a.csv", "lock")
    assert harness.refresh().rows_read == 150
    Path("drop/a.csv").touch()
    write_drop_file("bad.csv", "nothing,useful\n1,2\n")
    write_drop_file("b.csv", HISTORY[30:].to_csv())
    run = harness.refresh("failed")
    assert "bad.csv" in run.message
    assert run.rows_read == 50
    assert "bad.csv" in harness.refresh("failed").message
    Path("drop/bad.csv").unlink()
    assert harness.refresh().rows_read == 0
    assert harness.refresh(since="2024-01-01").rows_read == 200
    for path in Path("drop").iterdir():
        path.unlink()
    write_config(CURVE_PATH_CONFIG + "currency = 'CHF'")
    harness.refresh()
    assert query_value("SELECT currency FROM curves WHERE curve = 'mine'") == "CHF"
    assert_curve_stored("mine", HISTORY)


def test_latest_file_wins(harness):
    write_config(CURVE_PATH_CONFIG)
    for name, value, seconds in [("a.csv", 4.2, 2), ("b.csv", 4.1, 1)]:
        write_drop_file(name, f"Date,10Y\n2024-03-11,{value}\n")
        os.utime(f"drop/{name}", (seconds, seconds))
    harness.refresh()
    assert query_value("SELECT yield_pct FROM curve_yields") == 4.2


@pytest.mark.parametrize(
    ("settings_text", "content"),
    [
        ("", "as_of,tenor,rate\n2024-03-11,6M,4.1\n2024-03-11,10Y,4.25\n2024-03-11,ON,3\n"),
        ("date_order = 'dmy'", "Datum;0.5Y;10 years\n11.03.2024;4,1;4,25\n"),
        ("", "date,tenor_months,yield_pct\n2024-03-11,6,4.1\n2024-03-11,120,4.25\n"),
        ("", "date,Maturity (years),yield\n2024-03-11,0.5,4.1\n2024-03-11,10,4.25\n"),
        ("yield_unit = 'fraction'", "Date,6M,10Y\n2024-03-11,0.041,0.0425\n"),
        ("yield_unit = 'bp'", "Date,6M,10Y\n2024-03-11,410,425\n"),
        ("tenors = { SHORT = '6M', long = '10Y' }", "DATE,SHORT,LONG,2Y\n11 Mar 2024,4.1,4.25,1\n"),
    ],
)
def test_curve_layouts_and_units(settings_text, content):
    write_config(CURVE_PATH_CONFIG + settings_text)
    write_drop_file("a.csv", content)
    [batch] = fetch_without_storing("mine")
    rows = batch.tables["curve_quotes"].sort_values("tenor_months").to_numpy().tolist()
    assert rows == [
        [pd.Timestamp("2024-03-11"), "6 Mo", 6, 4.1],
        [pd.Timestamp("2024-03-11"), "10 Yr", 120, 4.25],
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Date,6M,10Y\n2024-03-11,0.041,0.0425\n", 'yield_unit = "fraction"'),
        ("Date,6M,10Y\n2024-03-11,110,125\n", 'yield_unit = "bp"'),
        ("Date,EUR_10Y,USD_10Y\n2024-03-11,2.1,4.2\n", "two series for 10 Yr"),
        (
            "date,currency,tenor,rate\n" + "".join(f"2024-03-11,{row}\n" for row in MIXED_CURVE_ROWS),
            "several yields per day and tenor",
        ),
        ("Date,10Y\n2999-03-11,4.2\n", "dated in the future"),
        ("Date,10Y\n11.03.2024,4.2\n", "--date-order is the setting date_order"),
    ],
)
def test_doubtful_curve_is_refused(content, message):
    write_config(CURVE_PATH_CONFIG)
    write_drop_file("a.csv", content)
    with pytest.raises(SourceError, match=message):
        fetch_without_storing("mine")


def test_import_uses_source_options_and_remove_deletes_it(harness):
    write_config(CURVE_PATH_CONFIG + "date_order = 'dmy'")
    Path("old.csv").write_text("Date,10Y\n01/02/2024,4.2\n")
    run_cli("import", "mine", "old.csv")
    run_cli("import", "mine", "old.csv", "--date-order", "mdy")
    assert query_rows("SELECT date::VARCHAR FROM curve_yields ORDER BY date") == [
        ("2024-01-02",),
        ("2024-02-01",),
    ]
    run_cli_checked("remove", "mine")
    assert query_rows("FROM curve_yields") == []


@pytest.mark.parametrize(
    ("settings_text", "expected_stale_after"),
    [("", None), ("cron = '0 19 * * 1-5'", "2024-03-02 00:00:00"), ("stale_days = 2", "2024-02-26 00:00:00")],
)
def test_source_with_schedule_or_stale_days_becomes_stale(harness, settings_text, expected_stale_after):
    write_config(CURVE_PATH_CONFIG + settings_text)
    write_drop_file("a.csv", HISTORY.to_csv())
    harness.refresh()
    assert query_value("SELECT stale_after::VARCHAR FROM datasets") == expected_stale_after
    subjects = [
        problem.subject for problem in read_status(load_settings()).problems if problem.kind == "stale"
    ]
    assert subjects == (["mine"] if expected_stale_after else [])


def test_deadline_follows_latest_date_and_lowered_stale_days(harness):
    write_config(CURVE_PATH_CONFIG + "stale_days = 30")
    write_drop_file("new.csv", HISTORY[30:].to_csv())
    harness.refresh()
    write_drop_file("backfill.csv", HISTORY[:30].to_csv())
    harness.refresh()
    assert harness.read_stale_after("mine") == "2024-03-25 00:00:00"
    write_config(CURVE_PATH_CONFIG + "stale_days = 1")
    harness.refresh()
    assert harness.read_stale_after("mine") == "2024-02-25 00:00:00"


def test_prices_are_separate_from_jse_and_quarantined(harness, server):
    prices = generate_index_prices(end="2012-06-30").iloc[:, :3].rename_axis("Date")
    prices.iloc[60, 0] *= 8
    server.content = prices.to_csv().encode()
    write_config(
        CURVE_URL_CONFIG.replace("curve", "prices")
        + "[analyses.ours]\nsource = 'mine'\ntransform = 'log-return'\n[analyses.theirs]\nsource = 'jse'"
    )
    harness.refresh()
    for file_name in ("other.csv", "mine.csv"):
        prices[:50].set_axis(list("abc"), axis=1).to_csv(file_name)
    run_cli_checked("import", "jse", "other.csv")
    assert run_cli("import", "jse", "mine.csv").exit_code == 1
    refit_analyses(load_settings(), ["mine"])
    assert (read_variables("ours"), read_variables("theirs")) == (set(prices.columns), set("abc"))
    assert query_rows("SELECT source, item FROM quarantined_values") == [("mine", prices.columns[0])]
    assert run_cli("remove", "mine", "--from", "jse").exit_code != 0
    run_cli_checked("remove", "other")
    assert query_rows("SELECT dataset, count(*) FROM index_prices GROUP BY ALL") == [("mine", prices.size)]


def test_table_is_upserted_and_gains_columns(harness):
    write_config(TABLE_CONFIG)
    write_drop_file("a.csv", "ID,origin,size\n1,US,2\n2,JP,3\n")
    harness.refresh()
    write_drop_file("b.csv", "id,size,day\n2,3.5,2024-03-11\n3,4,2024-03-12\n")
    run = harness.refresh()
    assert (run.rows_added, run.rows_changed) == (1, 1)
    assert query_rows("SELECT id, origin, size, day::VARCHAR FROM mine ORDER BY id") == [
        (1, "US", 2.0, None),
        (2, "JP", 3.5, "2024-03-11"),
        (3, None, 4.0, "2024-03-12"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,size\nx,2\n", "'id' of mine is missing"),
        ("id,size\n001,large\n", "'size' of mine changed its type"),
    ],
)
def test_lost_key_or_changed_type_fails_and_keeps_rows(harness, content, message):
    write_config(TABLE_CONFIG)
    write_drop_file("a.csv", "id,size\n001,2\n")
    harness.refresh()
    write_drop_file("a.csv", content)
    for _ in range(2):
        assert message in harness.refresh("failed").message
    assert query_rows("SELECT id, size FROM mine") == [("001", 2)]


def test_table_with_composite_key_is_analysed_wide_and_long(harness):
    write_config(
        TABLE_CONFIG.replace("'id'", "'day', 'item'")
        + "[analyses.rows]\nsource = 'mine'\n"
        + "[analyses.pivoted]\nsource = 'mine'\nid = 'day'\nnames_from = 'item'\nvalues_from = 'value'"
    )
    table = make_factor_table(40).assign(day=HISTORY.index).melt("day", var_name="item")
    write_drop_file("a.csv", table.assign(square=table["value"] ** 2).to_csv(index=False))
    harness.refresh()
    assert [run.message for run in refit_analyses(load_settings(), ["mine"]) if run.outcome != "ok"] == []
    assert (read_variables("rows"), read_variables("pivoted")) == ({"value", "square"}, set("abcdef"))
