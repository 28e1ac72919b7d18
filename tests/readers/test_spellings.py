"""Dates, currencies, missing-value marks and missing-value codes. All data is synthetic."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

from eigenhouse.configs.reading import ReadOptions
from eigenhouse.errors import InputError, SettingsError
from eigenhouse.tasks.readers.reader import read_table
from tests.readers.support import read_column, read_content, write_file

NAN = float("nan")


def read_values(values, **options):
    text = "label;x\n" + "".join(f"r{index};{value}\n" for index, value in enumerate(values))
    return read_table(write_file(text), ReadOptions(**options))["x"]


@pytest.mark.parametrize(
    "cell",
    [
        *(
            "Oct 2021",
            "October 2021",
            "Oct-21",
            "2021 Oct",
            "2021M10",
            "2021m10",
            "10/2021",
            "2021/10",
            "2021年10月",
        ),
        *(
            "2021Q4",
            "2021-Q4",
            "Q4 2021",
            "4Q21",
            "01oct2021",
            "1. Oktober 2021",
            "1 de octubre de 2021",
            "okt 2021",
        ),
    ],
)
def test_period_is_read_as_its_first_day(cell):
    assert read_column(cell)[0] == pd.Timestamp("2021-10-01")


def test_days_without_a_year_are_not_months():
    with pytest.raises(InputError, match="day without its year"):
        read_column("Mar-29", "Mar-30", "Mar-31", "Apr-01")


def test_iso_week_is_read_as_its_monday():
    assert read_column("2021-W01")[0] == pd.Timestamp("2021-01-04")


@pytest.mark.parametrize("title", ["", "Date", "month", "t"])
def test_compact_months_are_dates(title):
    table = read_content(f"{title},x\n202111,1\n202112,2\n202201,4\n202202,3\n")
    assert table.iloc[:, 0].tolist() == list(pd.date_range("2021-11-01", periods=4, freq="MS"))


def test_amounts_that_resemble_months_stay_numbers():
    assert read_content("price,x\n200001,1\n195000,2\n")["price"].tolist() == [200001, 195000]


@pytest.mark.parametrize("years", [(1948, 1949, 1950, 1951), (1998, 1999, 2000, 2001), range(1926, 2000)])
def test_two_digit_years_are_continuous(years):
    assert read_column(*(f"1/31/{year % 100:02}" for year in years)).dt.year.tolist() == list(years)


def test_two_digit_years_of_forecasts_and_maturities_are_in_the_future():
    years = list(range(dt.date.today().year - 2, dt.date.today().year + 5))
    assert read_column(*(f"1/31/{year % 100}" for year in years)).dt.year.tolist() == years
    assert read_content("maturity,x\n2/15/54,1\n")["maturity"][0].year == 2054


@pytest.mark.parametrize(
    ("cell", "date_format"), [("1022021", "%d%m%Y"), ("2021|032", "%Y|%j"), ("210201", "%y%m%d")]
)
def test_date_format_parses_other_spellings(cell, date_format):
    table = read_content(f"t,x,y\n{cell},1.5,20210201\n", date_format=date_format)
    assert table.iloc[0].tolist() == [pd.Timestamp("2021-02-01"), 1.5, 20210201]


@pytest.mark.parametrize("date_format", ["%Q", "yyyy"])
def test_invalid_date_format_is_refused(date_format):
    with pytest.raises(SettingsError, match="--date-format"):
        read_content("t,x\n1022021,1\n", date_format=date_format)


@pytest.mark.parametrize(
    "cells",
    [
        ("R59.75", "R1,200.00", "-R3.50"),
        ("R59,75", "R1\u00a0200,00", "R-3,50"),
        ("US$59.75", "US$1,200", "-US$3.50"),
        ("CHF 59.75", "CHF 1'200", "CHF -3.50"),
        ("59,75 zł", "1 200 zł", "-3,50 zł"),
    ],
)
def test_currency_is_removed(cells):
    assert read_column(*cells).tolist() == [59.75, 1200, -3.5]


def test_ids_with_a_currency_letter_stay_text():
    assert read_column("R1", "R2", "R10").tolist() == ["R1", "R2", "R10"]


@pytest.mark.parametrize("mark", ["#NULL!", "#NV", "#DIV/0!", ".a", ".z", ":", "#N/A Invalid Security"])
def test_mark_is_missing(mark):
    np.testing.assert_array_equal(read_column("1.5", mark, "2"), [1.5, NAN, 2])


def test_na_among_unique_labels_is_a_label():
    assert read_content("country,x\nDE,1\nNA,5\nFR,2\n")["country"].tolist() == ["DE", "NA", "FR"]


@pytest.mark.parametrize(
    ("values", "code"),
    [
        ([1.25, -3.5, 2.75], -99.99),
        ([1, 5, 3], 99),
        ([1, 2, 4], -9),
        (range(0, 90_000, 5000), -999),
        ([20, 64], 9999),
    ],
)
def test_probable_code_is_refused_until_decided(values, code):
    with pytest.raises(InputError, match=f"column 'x': {code} is in 1 of.*--na-values={code} "):
        read_values([code, *values])
    np.testing.assert_array_equal(read_values([code, *values], na_values=[str(code)]), [NAN, *values])
    assert read_values([code, *values], na_values=["none"]).tolist() == [code, *values]


@pytest.mark.parametrize(
    "values", [[18, 45, 71, 99], [99.99, 100.01, 100.02], [-9, 4, -2, 7], [99, 500, 900]]
)
def test_value_within_its_column_is_data(values):
    assert read_values(values).tolist() == values


def test_second_code_is_refused():
    with pytest.raises(InputError, match="98 is in 1 of"):
        read_values([1, 2, 98, 99, 3], na_values=[99])


def test_nine_on_several_short_scales_is_refused():
    text = "a,b\n" + "1,2\n2,3\n3,1\n" * 10 + "9,2\n1,9\n"
    with pytest.raises(InputError, match="--na-values=9 "):
        read_table(write_file(text), ReadOptions())


def test_codes_apply_by_column_and_never_to_ids():
    table = read_content(
        "id,a,b\n99,99,99\n2,refused,98\n3,1,97\n", text_columns=["id"], na_values=["A=99", "refused"]
    )
    assert table["id"].tolist() == ["99", "2", "3"]
    np.testing.assert_array_equal(table[["a", "b"]], [[NAN, 99], [NAN, 98], [1, 97]])
