"""Small synthetic price files, and the problems that `status` reports."""

import json

from eigenhouse.tasks.demo.generators import generate_index_prices
from tests.support import run_cli

FUNDS_CONFIG = (
    'analyses.funds = { source = "jse", datasets = ["funds"], transform = "log-return", scale = false }\n'
)


def make_prices(seed=2):
    prices = generate_index_prices(end="2012-06-30", seed=seed).iloc[:100, :4]
    return prices.set_axis(list("ABCD"), axis=1)


def import_prices(prices, *options):
    prices.to_csv("funds.csv", index_label="date")
    return run_cli("import", "jse", "funds.csv", *options)


def read_problems():
    """Return each problem's message by its subject and kind."""
    result = run_cli("status", "--format", "json")
    problems = json.loads(result.stdout)["problems"]
    assert result.exit_code == bool(problems)
    return {(problem["subject"], problem["kind"]): problem["message"] for problem in problems}
