"""The rule that finds implausible yields and prices, on synthetic series and on real histories."""

import numpy as np
import pandas as pd
import pytest

from eigenhouse.tasks.demo.generators import generate_index_prices, generate_yield_history
from eigenhouse.warehouse.screening import find_excursions
from tests.shared_data import get_shared_path


@pytest.fixture
def yields():
    return generate_yield_history(end="2019-12-31").iloc[:200].copy()


@pytest.fixture
def prices():
    return generate_index_prices(end="2012-12-31").iloc[:200].copy()


def find_cells(frame, *, is_yield):
    days = frame.index.to_numpy().astype("datetime64[D]").astype(int)
    excursions = find_excursions(frame.to_numpy(float), days, is_yield=is_yield)
    return {(int(row), excursion.column) for excursion in excursions for row in excursion.rows}


@pytest.mark.parametrize(
    ("rows", "columns", "factor"),
    [
        pytest.param([100], [9], 0, id="zero"),
        pytest.param([0], [9], 0, id="zero on the first day"),
        pytest.param([199], [0], 0, id="zero on the last day"),
        pytest.param(range(3), [9], 0, id="leading zeros"),
        pytest.param(range(50, 120), [9], 0, id="stuck at zero"),
        pytest.param([100], [8, 9], 0, id="adjacent zeros"),
        pytest.param([100], range(12), 0, id="a day of zeros"),
        pytest.param([100], [7], 1.5, id="typing error"),
        pytest.param([0], [7], 10, id="decimal shift on the first day"),
        pytest.param(range(100, 104), [11], 10, id="decimal shift for four days"),
        pytest.param([100], range(12), 100, id="a day in basis points"),
        pytest.param(range(150, 200), range(12), 0.01, id="switch to decimals"),
    ],
)
def test_exactly_the_bad_yields_are_found(yields, rows, columns, factor):
    yields.iloc[list(rows), list(columns)] *= factor
    assert find_cells(yields, is_yield=True) == {(row, column) for row in rows for column in columns}


def test_move_of_the_whole_curve_is_plausible(yields):
    yields.iloc[100:] += np.linspace(2.0, 0.6, 12)
    yields.iloc[150] -= 1.0
    assert find_cells(yields, is_yield=True) == set()


def test_tenor_that_returns_after_a_gap_is_plausible(yields):
    yields.iloc[20:180, 11] = np.nan
    yields.iloc[180:, 11] += 1.0
    assert find_cells(yields, is_yield=True) == set()


@pytest.mark.parametrize("ticker_count", [1, 2, 8])
@pytest.mark.parametrize("row", [100, 195, 199])
@pytest.mark.parametrize("ratio", [2, 10, 100, 0.2])
def test_split_affects_only_its_first_price(prices, ticker_count, row, ratio):
    prices.iloc[row:, 0] /= ratio
    assert find_cells(prices.iloc[:, :ticker_count], is_yield=False) == {(row, 0)}


def test_bad_prices_are_found_without_their_reversal(prices):
    prices.iloc[100:103, 2] *= 10
    assert find_cells(prices, is_yield=False) == {(100, 2), (101, 2), (102, 2)}


def test_crashes_are_plausible(prices):
    prices.iloc[50:, 0] *= 0.62
    prices.iloc[100:] *= 0.78
    prices.iloc[100:, 1] *= 0.65  # half its value in all, on the market's worst day
    assert find_cells(prices, is_yield=False) == set()


@pytest.mark.parametrize(
    ("name", "skipped_row_count", "is_yield"),
    [
        ("treasury/history_1990_2026.csv", 0, True),
        ("curves/fed/FRB_H15.csv", 5, True),
        ("curves/japan/jgbcme_all.csv", 1, True),
        ("curves/ecb/aaa_spot_2005_2020.resaved.csv.gz", 0, True),
        ("reference/dowjones30.csv", 0, False),
    ],
)
def test_real_history_is_plausible(name, skipped_row_count, is_yield):
    path = get_shared_path(name)
    frame = pd.read_csv(
        path, index_col=0, parse_dates=True, skiprows=skipped_row_count, na_values=["-", "ND"]
    )
    assert len(frame) > 2500
    assert find_cells(frame.sort_index(), is_yield=is_yield) == set()
