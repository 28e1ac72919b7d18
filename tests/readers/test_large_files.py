"""Files that are large enough for the block-wise and multithreaded paths, with an oddity near the end."""

import numpy as np
import pandas as pd
import pytest

from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.inference.columns import MIN_PARALLEL_ROWS
from tests.readers.support import read_column, read_content

ROW_COUNT = MIN_PARALLEL_ROWS


@pytest.fixture(scope="module")
def frame():
    generator = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "name": [f"item {index} b" for index in range(ROW_COUNT)],
            "ticker": generator.choice(["GE", "T7", "J200"], ROW_COUNT),
            "price": generator.normal(100, 5, ROW_COUNT).round(4),
            "units": generator.integers(0, 5000, ROW_COUNT),
        }
    )


def test_title_decimal_commas_and_footer_give_the_clean_table(frame):
    text = f"Prices\n\n{frame.to_csv(index=False, sep=';', decimal=',')}Source: synthetic\n"
    assert read_content(text).equals(frame)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("footer", ["", "Source: Société Générale\n"])
def test_first_accent_may_be_in_the_last_row(frame, encoding, footer):
    expected = frame.copy()
    expected.loc[ROW_COUNT - 1, "name"] = "Société Générale"
    assert read_content((expected.to_csv(index=False) + footer).encode(encoding)).equals(expected)


def test_line_may_be_longer_than_a_block(frame):
    expected = frame[:5000].copy()
    expected.loc[4000, "name"] = "x" * 500_000
    assert read_content(expected.to_csv(index=False)).equals(expected)


def test_first_invalid_column_is_reported(frame):
    with pytest.raises(InputError, match=f"line {ROW_COUNT + 2}, column 'price': 'high'"):
        read_content(frame.to_csv(index=False) + "last,GE,high,many\n")


def test_thousands_separator_may_first_occur_after_the_sample():
    assert list(read_column(*["1,5"] * 300, "1.234,5"))[-2:] == [1.5, 1234.5]


def test_dates_are_found_in_a_column_that_is_mostly_empty():
    lines = ["a,b,seen", *(f"{index}.5,1.5,{'31.01.2024' * (index % 997 == 5)}" for index in range(3000))]
    assert read_content("\n".join(lines))["seen"].dropna().tolist() == [pd.Timestamp("2024-01-31")] * 4


@pytest.mark.parametrize("first_cell", ["pending", "ожидание"])
def test_word_above_amounts_is_an_invalid_cell(first_cell):
    with pytest.raises(InputError, match="is not a number"):
        read_column(first_cell, "12.50 zł", "13.25 zł", "14.75 zł")


def test_three_decimals_between_commas_are_fractions():
    assert read_content("a,b\n1.234,2.500\n3.456,4.000\n").to_numpy().tolist() == [[1.234, 2.5], [3.456, 4.0]]


def test_three_digits_beside_a_decimal_comma_are_thousands():
    assert read_content('a,b\n1.234,"2,5"\n3.456,"4,5"\n').to_numpy().tolist() == [[1234, 2.5], [3456, 4.5]]


def test_decimal_comma_may_first_occur_after_the_sample():
    assert set(read_content("a,b\n" + "1.234,2\n" * 300 + '1.234,"4,5"\n')["a"]) == {1234}


@pytest.mark.parametrize("marker", ["-", "--", "NA"])
def test_first_missing_value_may_be_in_the_last_row(frame, marker):
    expected = frame.copy()
    expected.loc[ROW_COUNT - 1, "price"] = np.nan
    assert read_content(expected.to_csv(index=False, na_rep=marker)).equals(expected)
