import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from eigenhouse.errors import InputError
from tests.readers.support import read_column, read_content

NAN = float("nan")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "1,000"], [1234.5, 1000]),
        (["1.234,5", "1.000"], [1234.5, 1000]),
        (["1.234.567", "1.000"], [1234567, 1000]),
        (["1\u00a0234,5", "12 000"], [1234.5, 12000]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["(1.5)", "2.5-", "−3.5", "+4.5"], [-1.5, -2.5, -3.5, 4.5]),
        (["4.5%", "-1 %"], [4.5, -1]),
        (["$1,200.50", "-$3", "($4)"], [1200.5, -3, -4]),
        (["1,5E-3", "２"], [0.0015, 2]),
        (["1.5", "NA", "N/A", ".", "", "#N/A", "null", "NaN", "-"], [1.5] + [NAN] * 8),
        (["01.5", "02"], [1.5, 2]),
    ],
)
def test_number_formats_are_parsed(cells, expected):
    np.testing.assert_array_equal(read_column(*cells), expected)


@pytest.mark.parametrize(("cell", "point", "comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)])
def test_ambiguous_decimal_mark_requires_option(cell, point, comma):
    with pytest.raises(InputError, match=rf"line 3, column 'x': '{cell}'.*--decimal"):
        read_column("5", cell)
    assert read_column("5", cell, decimal="point")[1] == point
    assert read_column("5", cell, decimal="comma")[1] == comma


def test_other_columns_determine_decimal_mark():
    assert read_content("a;b\n1.234;0,5\n")["a"][0] == 1234
    assert read_content("a;b\n1.234;0.5\n")["a"][0] == 1.234
    assert read_content("a,b\n1.234,5\n")["a"][0] == 1.234


@pytest.mark.parametrize("invalid_cell", ["oops", "inf", "2,5", "5%", "10²", "0x10", "2024-01-31"])
def test_invalid_cell_in_numeric_column_raises(invalid_cell):
    with pytest.raises(InputError, match=f"line 3, column 'x': '{invalid_cell}' is not a number"):
        read_column("1.5", invalid_cell, "2.5", "3.5")


def test_repeated_invalid_text_in_numeric_column_raises():
    with pytest.raises(InputError, match="'missing' is not a number"):
        read_column("1.5", "2.5", *["missing"] * 5)


def test_invalid_cell_is_allowed_in_label_or_optional_column():
    text = "id,x,y\n1,1.5,1\n2,2.5,2\n3b,3.5,none yet\n"
    table = read_content(text, text_columns=["ID"], required_columns=["X"])
    assert table.to_dict("list") == {
        "id": ["1", "2", "3b"],
        "x": [1.5, 2.5, 3.5],
        "y": ["1", "2", "none yet"],
    }


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "120"],
        ["9007199254740993", "1"],
        ["1989", "Red", "Lover"],
        ["3 Mo", "6 Mo"],
        ["2010-11", "2011-12", "2012-13"],
        ["TRUE", "FALSE"],
    ],
)
def test_identifiers_and_words_remain_text(cells):
    assert read_column(*cells).tolist() == cells


def test_decimal_like_ids_remain_text():
    assert read_content("item,x\n1.1,1\n1.10,2\n", text_columns=["item"])["item"].tolist() == ["1.1", "1.10"]


def test_na_is_a_valid_id():
    assert read_content("code,x\nNA,1\nZA,2\n", text_columns=["code"])["code"].tolist() == ["NA", "ZA"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(".,"))
def test_doubles_round_trip_exactly(numbers, mark):
    numbers = [0.5, *numbers]
    assert read_column(*(repr(number).replace(".", mark) for number in numbers)).tolist() == numbers


def test_rows_beyond_sample_affect_inference():
    numbers = np.random.default_rng(0).normal(size=50_000).tolist()
    text = "id,x\n" + "".join(f"{index + 1},{number!r}\n" for index, number in enumerate(numbers))
    assert read_content(text)["x"].tolist() == numbers
    assert read_content(text + "007,1.5\n")["id"].iloc[-1] == "007"
    assert read_content(text + '8,"1,234.5"\n')["x"].tolist() == [*numbers, 1234.5]
    with pytest.raises(InputError, match="line 50002, column 'x': 'inf'"):
        read_content(text + "8,inf\n")


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-01-31", "2024/1/31", "2024. 01. 31.", "1/31/24", "01/31/2024", "31.01.2024", "31-Jan-24"),
        *("Jan 31, 2024", "31st January 2024", "Wed, 31 JAN 2024", "2024-01-31 00:00:00+02:00"),
        "1/31/2024 12:00:00 AM",
    ],
)
def test_date_formats_are_parsed(cell):
    dates = read_column(cell, "NA")
    assert dates[0] == pd.Timestamp("2024-01-31")
    assert dates[1] is pd.NaT


def test_mixed_time_zones_are_converted_to_utc():
    dates = read_column("2024-01-31T23:30:00-05:00", "2024-02-01T10:00+0530", "2024-02-01 4:30 pm")
    assert dates.astype(str).tolist() == ["2024-02-01 04:30:00"] * 2 + ["2024-02-01 16:30:00"]


def test_numbers_are_dates_only_in_exactly_named_column():
    table = read_content("Date,day,sales to date\n45322,20240131,45322\n")
    assert table.iloc[0].tolist() == [pd.Timestamp("2024-01-31"), pd.Timestamp("2024-01-31"), 45322]


def test_ambiguous_date_order_requires_option():
    with pytest.raises(
        InputError, match=r"line 3.*'01/02/2024' may be 2024-02-01 or 2024-01-02.*--date-order"
    ):
        read_column("01/01/2024", "01/02/2024")
    assert read_column("01/02/2024", date_order="dmy")[0] == pd.Timestamp("2024-02-01")
    assert read_column("01/02/2024", date_order="mdy")[0] == pd.Timestamp("2024-01-02")
    assert read_column("01/02/2024", "13/02/2024")[0] == pd.Timestamp("2024-02-01")


def test_two_digit_year_can_be_first():
    with pytest.raises(InputError, match="--date-order ymd"):
        read_column("24-01-15", "24-01-16")
    assert read_column("24-01-15", date_order="ymd")[0] == pd.Timestamp("2024-01-15")


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["13/01/2024", "01/14/2024"], {}, "line 3.*mdy order, but other dates"),
        (["2024-02-28", "2024-02-30", "2024-03-01"], {}, "line 3.*is not a date"),
        (["2024-12-01", "01/13/2024"], {}, "line 2.*swapped by a spreadsheet"),
        (["2024-02-28", "soon", "2024-03-01"], {}, "line 3.*'soon' is not a date"),
        (["13/01/2024"], {"date_order": "mdy"}, "line 2.*is not a date"),
    ],
)
def test_invalid_dates_raise(cells, options, message):
    with pytest.raises(InputError, match=message):
        read_column(*cells, **options)


def test_bare_years_keep_date_column_as_text():
    assert read_column("2019-06-14", "2012", "2020-01-31").tolist() == ["2019-06-14", "2012", "2020-01-31"]
