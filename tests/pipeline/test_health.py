"""`status` is unhealthy while a fit lags its data, and `refit` catches up."""

import os
from pathlib import Path

import numpy as np
import pytest

from eigenhouse.configs.loader import load_settings
from eigenhouse.tasks.pipeline import fit, load, plan
from eigenhouse.tasks.pipeline.alerts import collect_alerts
from eigenhouse.tasks.pipeline.freshness import mark_refresh
from eigenhouse.warehouse.connection import acquire_write_lock
from tests.pipeline.support import FUNDS_CONFIG, import_prices, make_prices, read_problems
from tests.support import (
    WarehouseClient,
    make_factor_table,
    query_rows,
    query_value,
    run_cli,
    run_cli_checked,
    write_config,
)

pytestmark = pytest.mark.slow

FIT_COUNT_QUERY = "SELECT count(*) FROM fits"


@pytest.fixture(autouse=True)
def funds_config():
    write_config(FUNDS_CONFIG)


def import_until(monkeypatch, module, function_name, prices):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(module, function_name, raise_interrupt)
        assert import_prices(prices).exit_code == 130


def test_stopped_ticker_is_named_until_the_analysis_omits_it():
    prices = make_prices()
    prices.loc[prices.index[60] :, "C"] = np.nan
    import_prices(prices[:63])  # no longer than a holiday
    assert read_problems() == {}
    import_prices(prices)
    message = read_problems()["funds", "lagging"]
    assert f"C stopped on {prices.index[59].date()}" in message
    assert collect_alerts(load_settings(), ["jse"], None) == [message]
    write_config(FUNDS_CONFIG.replace("scale = false", 'columns = ["A", "B", "D"]'))
    run_cli_checked("refit", "funds")
    assert read_problems() == {}


@pytest.mark.parametrize("fitted_row_count", [0, 50])
def test_interrupt_between_load_and_fit(settings, monkeypatch, fitted_row_count):
    if fitted_row_count:
        import_prices(make_prices()[:fitted_row_count])
    import_until(monkeypatch, fit, "plan_fits", make_prices())
    assert "eigenhouse refit" in read_problems()["funds", "lagging"]
    with mark_refresh(settings.paths):
        assert read_problems() == {}
    run_cli_checked("refit")
    assert query_value("SELECT rows_used FROM fits WHERE is_current") == 99
    assert read_problems() == {}


def test_interrupted_query_stops_the_refit(monkeypatch):
    def raise_duckdb_interrupt(*_):
        raise RuntimeError("Query interrupted")

    monkeypatch.setattr(plan, "create_fit_job", raise_duckdb_interrupt)
    assert import_prices(make_prices()).exit_code == 130
    assert list(read_problems()) == [("funds", "lagging")]


def test_interrupted_first_import_is_not_healthy(monkeypatch):
    import_until(monkeypatch, load, "stage_batch", make_prices())
    assert "There is no warehouse" in run_cli("status").stderr


def test_rows_that_an_adhoc_analysis_stores_make_the_fit_lag(monkeypatch):
    import_prices(make_prices()[:50])
    import_until(monkeypatch, load, "commit_runs", make_prices())
    make_factor_table().to_csv("table.csv", index=False)
    run_cli_checked("analyse", "table.csv", "--name", "table")
    assert list(read_problems()) == [("funds", "lagging")]


def test_rows_outside_the_date_range_are_no_lag():
    write_config(FUNDS_CONFIG.replace("scale = false", "end = 2012-02-29"))
    import_prices(make_prices()[:60])
    import_prices(make_prices())
    assert query_value(FIT_COUNT_QUERY) == 1
    assert read_problems() == {}


def test_deleted_block_is_flagged_but_a_disabled_one_is_not():
    import_prices(make_prices())
    write_config(FUNDS_CONFIG.replace("scale = false", "enabled = false"))
    assert read_problems() == {}
    write_config("")
    assert collect_alerts(load_settings(), ["jse"], None) == [read_problems()["funds", "unconfigured"]]
    run_cli_checked("remove", "funds", "--from", "analyses")
    assert read_problems() == {}


def test_refit_selects_analyses_and_needs_no_load():
    make_factor_table().to_csv("table.csv", index=False)
    write_config("".join(f'analyses.{name}.files = ["table.csv"]\n' for name in ("first", "second")))
    run_cli_checked("refit", "second")
    assert query_rows("SELECT analysis FROM fits") == [("second",)]
    run_cli_checked("refit")
    assert query_value(FIT_COUNT_QUERY) == 2
    run_cli_checked("refit", "first", "--force")
    assert query_value(FIT_COUNT_QUERY) == 3
    assert "'third' is not an enabled analysis" in run_cli("refit", "third").stderr


def test_configured_query_cannot_write():
    write_config("analyses.saved.query = \"COPY (SELECT 1) TO 'saved.csv'\"")
    result = run_cli("refit")
    assert result.exit_code == 1
    assert "Only queries are allowed" in result.stderr
    assert not Path("saved.csv").exists()


def test_status_answers_behind_a_writer_that_never_finishes(settings):
    import_prices(make_prices())
    with acquire_write_lock(settings.paths), WarehouseClient(read_only=False):
        assert "suspended" in read_problems()["warehouse", "locked"]


def test_write_to_a_read_only_home_fails_with_one_line(settings, monkeypatch):
    import_prices(make_prices())
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # permissions do not bind root
    for arguments in (
        ["import", "jse", "funds.csv"],
        ["refit"],
        ["replay", "jse"],
        ["remove", "funds", "--from", "jse"],
    ):
        assert run_cli(*arguments).stderr.splitlines() == [
            f"The home {settings.home} is read-only. Make it writable, or choose another with --home."
        ]
    assert read_problems() == {}
