"""`curve_rates` follows every change of a stored curve, and is updated once per refresh."""

from unittest import mock

import numpy as np
import pytest

from eigenhouse.configs.loader import load_settings
from eigenhouse.tasks.models.curve_store import _rewrite_changed_dates
from eigenhouse.tasks.pipeline.load import fetch_source
from tests.models.desk_support import analyse_curve, generate_curve
from tests.support import (
    WarehouseClient,
    query_frame,
    query_rows,
    query_value,
    run_cli,
    run_cli_checked,
    write_config,
)

CURVE = generate_curve(60)
CONFIG = 'sources.swaps = { kind = "curve", path = "swaps.csv", yield_type = "par", compounding = "annual" }'


@pytest.fixture(autouse=True)
def curve_source(isolated_environment):
    write_config(CONFIG)
    CURVE.to_csv("swaps.csv")


def bootstrap_annual_zeros(par_yields):
    """Return the continuous zero rates in percent at the tenors of the Series `par_yields`."""
    years, factors = par_yields.index.str.removesuffix("Y").astype(int), []
    for coupon in np.interp(np.arange(1, 31), years, par_yields / 100):
        factors.append((1 - coupon * sum(factors)) / (1 + coupon))
    return -100 * np.log(factors)[years - 1] / years


def query_zeros(date):
    return query_frame(f"FROM curve_rates WHERE date = '{date:%F}' ORDER BY tenor_months")["zero_pct"]


def test_rates_omit_a_quarantined_yield_until_it_is_accepted_and_leave_with_the_curve():
    curve, date = CURVE.copy(), CURVE.index[30]
    curve.loc[date, "5Y"] = 0
    curve.to_csv("swaps.csv")
    run_cli_checked("import", "swaps", "swaps.csv")
    np.testing.assert_allclose(query_zeros(date), bootstrap_annual_zeros(curve.loc[date].drop("5Y")))
    run_cli_checked("accept", "swaps", f"{date:%F}")
    np.testing.assert_allclose(query_zeros(date), bootstrap_annual_zeros(curve.loc[date]))
    run_cli_checked("remove", "swaps")
    assert query_rows("FROM curve_rates") == []


def test_rates_follow_changed_conventions():
    fetch_source(load_settings(), "swaps")
    write_config(CONFIG.replace('"par"', '"zero"'))
    fetch_source(load_settings(), "swaps")
    np.testing.assert_allclose(query_zeros(CURVE.index[0]), 100 * np.log1p(CURVE.iloc[0] / 100))


def test_load_and_refit_update_the_rates_once():
    with mock.patch(
        "eigenhouse.tasks.models.curve_store._rewrite_changed_dates", wraps=_rewrite_changed_dates
    ) as update:
        run_cli_checked("import", "swaps", "swaps.csv")
    assert update.call_count == 1
    assert query_value("SELECT count(*) FROM fits") == 2


def test_ad_hoc_analysis_that_stores_staged_yields_also_stores_their_rates():
    run_cli_checked("refit")
    with WarehouseClient(read_only=False):
        assert run_cli("import", "swaps", "swaps.csv").exit_code == 1
    analyse_curve(CURVE, rolling="none")
    assert query_value("SELECT count(*) FROM curve_rates") == CURVE.size
