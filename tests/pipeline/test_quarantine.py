"""An implausible value is stored, reported and left out of fits until it is corrected or accepted."""

import numpy as np
import pytest

from eigenhouse.configs.loader import load_settings
from eigenhouse.tasks.demo.generators import generate_yield_history
from eigenhouse.tasks.pipeline.alerts import collect_alerts
from tests.pipeline.support import FUNDS_CONFIG, import_prices, make_prices, read_problems
from tests.shared_data import get_shared_path
from tests.support import (
    build_config_enabling,
    import_yields,
    query_rows,
    query_value,
    run_cli,
    run_cli_checked,
    write_config,
)

pytestmark = pytest.mark.slow

HISTORY = generate_yield_history(end="2019-06-30")
QUARANTINE_QUERY = "SELECT date::VARCHAR, item, value FROM quarantined_values ORDER BY ALL"
ROWS_USED_QUERY = "SELECT rows_used FROM fits WHERE is_current"


def make_zeroed_history(*rows):
    history = HISTORY.copy()
    history.loc[history.index[list(rows)], "10 Yr"] = 0.0
    return history


def test_zero_yield_is_left_out_until_corrected():
    write_config(build_config_enabling("yield_levels"))
    date = str(HISTORY.index[50].date())
    assert f"0 for 10 Yr on {date}" in import_yields(make_zeroed_history(50)).stderr
    assert query_rows(QUARANTINE_QUERY) == [(date, "10 Yr", 0.0)]
    assert query_value("SELECT count(*) FROM treasury_yields") == HISTORY.size
    assert query_value(ROWS_USED_QUERY) == len(HISTORY) - 1
    message = read_problems()["treasury", "quarantined"]
    assert f"eigenhouse accept treasury {date} '10 Yr'" in message
    assert collect_alerts(load_settings(), ["treasury"], None) == [message]
    assert collect_alerts(load_settings(), ["jse"], None) == []
    import_yields(HISTORY[50:51])
    assert query_value(ROWS_USED_QUERY) == len(HISTORY)
    assert read_problems() == {}


def test_accepted_value_is_fitted_and_stays_accepted():
    write_config(build_config_enabling("yield_levels"))
    history, date = make_zeroed_history(50, 51, 52), str(HISTORY.index[50].date())
    import_yields(history[:52])
    assert f"{date} 10 Yr" in run_cli("accept", "treasury", date, "2Y").stderr
    run_cli_checked("accept", "treasury", date, "10Y")
    assert query_value(ROWS_USED_QUERY) == 52
    import_yields(history)
    assert read_problems() == {}
    history.loc[date, "10 Yr"] = 25.0
    import_yields(history)
    assert (date, "10 Yr", 25.0) in query_rows(QUARANTINE_QUERY)


def test_batch_order_does_not_matter():
    write_config(build_config_enabling())
    history = make_zeroed_history(0, 40, 41, 80)
    for rows in (slice(80, None), slice(41, 80), slice(0, 1), slice(1, 41)):
        import_yields(history[rows])
    assert query_rows(QUARANTINE_QUERY) == [
        (str(day.date()), "10 Yr", 0.0) for day in history.index[[0, 40, 41, 80]]
    ]


def test_unadjusted_split_does_not_reach_the_fit():
    write_config(FUNDS_CONFIG)
    prices = make_prices()
    returns = np.log(prices).diff().drop(prices.index[[0, 60, 61]])
    prices.iloc[60:, 0] /= 10
    import_prices(prices)
    eigenvalues = [value for (value,) in query_rows("SELECT eigenvalue FROM pca_components ORDER BY 1")]
    assert eigenvalues == pytest.approx(np.linalg.eigvalsh(returns.cov()))
    run_cli_checked("remove", "funds", "--from", "jse")
    assert read_problems() == {}


def test_real_zero_yield_leaves_the_slope_weight(real_home):
    assert read_problems() == {}
    weight_query = """
        SELECT weight FROM pca_loadings WHERE analysis = 'yield_changes' AND variable = '10 Yr' AND component = 2"""
    expected_weight = query_value(weight_query)
    run_cli_checked("import", "treasury", "--replace", get_shared_path("cases/bad_yield.csv"))
    assert query_rows(QUARANTINE_QUERY) == [("2026-10-07", "10 Yr", 0.0)]
    assert query_value(weight_query) == pytest.approx(expected_weight, abs=1e-3)
