"""Each dated row of docs/from-r.md runs on synthetic prices, and gives the result of pandas or numpy."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eigenhouse
from tests.support import query_frame, query_value, run_cli_checked

SECTION = (
    (Path(__file__).parents[2] / "docs/from-r.md").read_text().split("## Dated series")[1].split("\n## ")[0]
)
COMMANDS = {
    function: re.findall("`(.*?)`", commands)
    for function, commands in re.findall(r"(?m)^\| `(.*?)`.*? \| (.*) \|$", SECTION)
}
SHOCKS = np.random.default_rng(0).normal(0, 0.01, (400, 4))
PRICES = pd.DataFrame(
    100 * np.exp((SHOCKS[:, :1] + SHOCKS[:, 1:]).cumsum(axis=0)),
    pd.bdate_range("2021-01-04", periods=400, name="date"),
    list("ABC"),
)
RETURNS = np.log(PRICES).diff().dropna()


def analyse_prices(options="", prices=PRICES):
    """Store an analysis of log returns, from a file that lists the newest date first."""
    Path("prices.csv").write_text(prices[::-1].to_csv())
    [transform] = COMMANDS["diff(log(x))"]
    run_cli_checked(
        "analyse", "prices.csv", *shlex.split(f"--no-scale --name us_indices {transform} {options}")
    )


def assert_eigenvalues_match(covariance):
    eigenvalues = query_frame("FROM pca_components ORDER BY component").eigenvalue
    assert_allclose(eigenvalues, np.linalg.eigvalsh(covariance)[::-1], rtol=1e-9)


def test_every_dated_row_has_a_test():
    source = Path(__file__).read_text().replace("'", '"')
    assert len(COMMANDS) > 5
    assert [function for function in COMMANDS if f"[{function!r}]".replace("'", '"') not in source] == []


def test_long_table():
    long_prices = PRICES.melt(var_name="ticker", value_name="price", ignore_index=False)
    analyse_prices(*COMMANDS["pivot_wider"], long_prices)
    assert_eigenvalues_match(RETURNS.cov())


@pytest.mark.parametrize(("index", "rule"), [(0, "W"), (1, "ME")])
def test_frequency(index, rule):
    analyse_prices(COMMANDS["xts::to.weekly"][index])
    assert_eigenvalues_match(np.log(PRICES.resample(rule).last()).diff().cov())


def test_exponential_weights():
    analyse_prices(*COMMANDS["cov.wt"])
    assert_eigenvalues_match(RETURNS.ewm(halflife=60).cov().tail(3))


def test_rolling_windows():
    analyse_prices(*COMMANDS["rollapply"])
    assert query_value("SELECT count(*) FROM pca_rolling_windows") == len(RETURNS) - 252 + 1


def test_block_bootstrap():
    analyse_prices(*COMMANDS['boot::tsboot(sim = "fixed")'])
    [model] = query_frame("FROM bootstrap_models").itertuples()
    assert model.replicates == 1000
    assert model.block_length >= len(RETURNS) ** (1 / 3)


def test_component_risk():
    analyse_prices()
    weights = pd.Series({"A": 0.5, "B": 0.7, "C": -0.2})
    [query] = COMMANDS['PerformanceAnalytics::StdDev(portfolio_method = "component")']
    risk = eigenhouse.sql(query, holdings=weights.rename_axis("ticker").reset_index(name="weight"))
    variances = weights * (RETURNS.cov() @ weights)
    assert_allclose(risk.sort_values("ticker").volatility, variances / np.sqrt(variances.sum()))
