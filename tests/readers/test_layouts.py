"""Several header rows, several tables, a date column per series and summary rows. All data is synthetic."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

from eigenhouse.configs.reading import ReadOptions
from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.inference.tenors import find_tenor
from eigenhouse.tasks.readers.reader import read_annotated_frame, read_raw_table
from tests.readers.support import read_content, write_file, write_workbook

DATED_ROWS = "2023-05-15,1.5,20.25\n2023-05-16,1.75,21.5\n2023-05-17,1.25,22.75\n"
VALUES = [[1.5, 20.25], [1.75, 21.5], [1.25, 22.75]]
HEADERS = {
    "H.15": (
        '"Series Description","Yield at 6-month   maturity","Yield at 5-year maturity"\n"Unit:","Percent","Percent"\n'
        '"Multiplier:","1","1"\n"Currency:","NA","NA"\n"Time Period","AB_N.B","CD_N.B"\n',
        ["Date", "6 Mo", "5 Yr"],
    ),
    "H.15 without tenors": (
        "Series Description,Funds rate,Prime rate\nMultiplier:,1,1\nTime Period,FF_N.B,PR_N.B\n",
        ["Time Period", "FF_N.B", "PR_N.B"],
    ),
    "yfinance": ("Price,Close,Close\nTicker,XX,YY\nDate,,\n", ["Date", "XX", "YY"]),
    "yfinance, one ticker": ("Price,Low,Close\nTicker,XX,XX\nDate,,\n", ["Date", "Low", "Close"]),
    "Bloomberg": (
        "Start Date,5/15/2023,\nEnd Date,5/17/2023,\n,,\n,XX Equity,YY Equity\n,Last Price,Last Price\n"
        "Dates,PX_LAST,PX_LAST\n",
        ["Dates", "XX Equity", "YY Equity"],
    ),
    "Qualtrics": (
        'StartDate,Q1,Q2\nStart Date,How happy?,How tired?\n"{""Id"":""start""}","{""Id"":""1""}","{""Id"":""2""}"\n',
        ["StartDate", "Q1", "Q2"],
    ),
    "Valet": (
        '"NAME"\n"Rates"\n\n"SERIES"\n"id","label","description"\n"V1","a","one"\n"V2","b","two"\n\n'
        '"OBSERVATIONS"\n"date","V1","V2"\n',
        ["date", "V1", "V2"],
    ),
    "maturities": (
        ",Spot curve,\nMaturity,,\nyears:,0.25,2.5\nRefresh,Refresh,Refresh\n",
        ["Date", "3 Mo", "2.5 Yr"],
    ),
    "empty row within": (",XX,YY\n,,\nDates,PX_LAST,PX_LAST\n", ["Dates", "XX", "YY"]),
    "units": ("day,mass,length\n,(kg),(m)\n", ["day", "mass", "length"]),
    "metadata": ("Owner,Research,Desk\nDate,x,y\n", ["Date", "x", "y"]),
}
SURVEY = np.random.default_rng(3).integers(1, 8, (20, 3))
SURVEY_CSV = "name,a,b,c\n" + "".join(f"s{index},{a},{b},{c}\n" for index, (a, b, c) in enumerate(SURVEY))


def add_rows(rows, is_leading):
    return SURVEY_CSV.replace("\n", "\n" + rows, 1) if is_leading else SURVEY_CSV + rows


def format_row(label, values):
    return ",".join([label, *(f"{value:.2f}" for value in values)]) + "\n"


@pytest.mark.parametrize("layout", HEADERS)
def test_header_rows_are_merged(layout):
    header, expected_names = HEADERS[layout]
    table = read_content(header + DATED_ROWS)
    assert list(table) == expected_names
    assert table.iloc[:, 1:].to_numpy().tolist() == VALUES
    assert table.iloc[0, 0] == pd.Timestamp("2023-05-15")


def test_question_row_of_undated_table_is_skipped():
    assert read_content("id,Q1,Q2\nId,Happy?,Tired?\nx,1,2\n").to_dict("list") == {
        "id": ["x"],
        "Q1": [1],
        "Q2": [2],
    }


def test_invalid_first_data_row_is_not_a_header():
    with pytest.raises(InputError, match=r"line 2.*'soon' is not a date"):
        read_content("date,a,b\nsoon,1,2\n" + DATED_ROWS)


@pytest.mark.parametrize(
    "text",
    [
        "name,a,b\nu,absent,absent\nv,1,2\nw,3,4\n",
        "name,a,b\nu,1,2\n\nv,absent,absent\nw,3,4\n",
        "name,city,a\nu,Rome,1\n\nv,Oslo,absent\nw,Bern,3\n",
    ],
)
def test_row_of_invalid_cells_is_not_a_header(text):
    with pytest.raises(InputError, match="'absent' is not a number"):
        read_content(text)


def test_tables_with_years_as_titles_are_split():
    text = "country,2019,2020\nA,1,2\nB,3,5\n\nGDP\ncountry,2019,2020\nA,5,6\nB,8,7\n"
    assert read_content(text, table="gdp")["2020"].tolist() == [6, 7]


def test_importers_get_only_the_closes_of_several_tickers():
    path = write_file(
        "Price,Close,Close,Volume,Volume\nTicker,XX,YY,XX,YY\nDate,,,,\n2023-05-15,1.5,2.5,10,20\n"
    )
    assert list(read_content(path)) == ["Date", "XX", "YY", "XX:Volume", "YY:Volume"]
    table = read_raw_table(path, "prices", ReadOptions())
    assert table.header == ["Date", "XX", "YY"]
    assert table.header_rows[0] == ["Price", "Close", "Close"]


@pytest.mark.parametrize(
    ("titles", "expected"),
    [
        ("3 12 24 60", ["3 Mo", "1 Yr", "2 Yr", "5 Yr"]),
        ("0.5 2 5 10", ["6 Mo", "2 Yr", "5 Yr", "10 Yr"]),
        ("400 410 420 430", ["400", "410", "420", "430"]),
    ],
)
def test_only_standard_maturities_become_tenors(titles, expected):
    assert (
        list(read_content(f"Date {titles}\n19800131 1.5 2.5 3.5 4.5 \n19800229 1 2 3 4 \n"))[1:] == expected
    )


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("BD.XYZ.7YR.DQ", "7 Yr"),
        ("YC.B.U2.4F.SR_3M", "3 Mo"),
        ("RIFLGFCM06_N.B", "6 Mo"),
        ("DGS3MO", "3 Mo"),
        ("SVENY05", "5 Yr"),
        ("AVG.1YTO3Y", None),
        ("1 to 3 year", None),
        ("SR_1Y6M", None),
    ],
)
def test_tenor_is_found_in_series_code(title, expected):
    assert find_tenor(title) == expected


def test_header_rows_option_overrides_detection():
    assert read_content("1.5,7\n2.5,3\n", header_rows=0).to_dict("list") == {
        "column_1": [1.5, 2.5],
        "column_2": [7, 3],
    }
    assert read_content("x,y\n10,20\n1,2\n", header_rows=2).to_dict("list") == {"x": [1], "y": [2]}
    path = write_workbook(data=[[], ["x", "y"], [10, 20], [1, 2]])
    assert read_content(path, header_rows=3).to_dict("list") == {"x": [1], "y": [2]}
    with pytest.raises(InputError, match="no data below"):
        read_content("x,y\n1,2\n", header_rows=5)


@pytest.mark.parametrize("row_count", [3, 6000])
def test_one_of_several_tables_is_selected(row_count):
    days = pd.date_range("1990-01-01", periods=row_count).strftime("%Y%m%d")
    text = (
        "Synthetic returns.\nMissing data are indicated by -99.99 or -999.\n\n  Value Weighted\n,a,b\n"
        + "".join(f"{day},  1.25, -99.99\n" for day in days)
        + "\n  Equal Weighted\n,a,b,c\n"
        + "".join(f"{day},  2.50,  0.50,  1.50\n" for day in days)
        + "\nCopyright nobody\n"
    )
    first = read_content(text)
    assert first.shape == (row_count, 3)
    assert first["b"].isna().all()
    assert read_content(text, table="equal")["a"].tolist() == [2.5] * row_count
    assert read_content(text, table=2)["row"][0] == pd.Timestamp("1990-01-01")
    with pytest.raises(
        InputError, match=r"matches 2 of the tables.*1 \(Value Weighted\), 2 \(Equal Weighted\)"
    ):
        read_content(text, table="weighted")


def test_tables_with_cr_line_ends_are_split():
    assert read_content("a,b\r1,2\r\rSecond\rx,y\r3,4\r", table=2).to_dict("list") == {"x": [3], "y": [4]}


def test_error_in_second_table_reports_line_in_file():
    with pytest.raises(InputError, match="line 7, column 'x'"):
        read_content("a,b\n1,2\n\nSecond\nx,y\n1.5,2\noops,3\n2.5,4\n", table=2)


def test_sheet_with_several_tables_is_split():
    path = write_workbook(data=[["a", "b"], [1, 2], [3, 4], [], ["Later"], ["c", "d"], [5, 6]])
    assert read_content(path).to_dict("list") == {"a": [1, 3], "b": [2, 4]}
    assert read_content(path, table="later").to_dict("list") == {"c": [5], "d": [6]}


@pytest.mark.parametrize("separator", ["", "\n"])
def test_repeated_header_continues_the_table(separator):
    assert read_content(f"a,b\n1.5,2\n{separator}a,b\n2.5,3\n")["a"].tolist() == [1.5, 2.5]


@pytest.mark.parametrize(
    "header",
    [
        "Date,XX,,Date,YY",
        "Date,XX,,Date.1,YY",
        "XX date,XX,,YY date,YY",
        "XX,,,YY,\nDate,PX_LAST,,Date,PX_LAST",
        "XX,,,YY,",
    ],
)
def test_each_series_stays_on_its_own_dates(header):
    table = read_content(
        f"{header}\n03/01/2023,1.5,,04/01/2023,7.5\n04/01/2023,2.5,,13/01/2023,8.5\n05/01/2023,3.5,,,\n"
    )
    expected = {
        "Date": pd.to_datetime(["2023-01-03", "2023-01-04", "2023-01-05", "2023-01-13"]).as_unit("us"),
        "XX": [1.5, 2.5, 3.5, None],
        "YY": [None, 7.5, None, 8.5],
    }
    pd.testing.assert_frame_equal(table, pd.DataFrame(expected))


def test_series_in_a_sheet_stay_on_their_own_dates():
    first, second, third = (dt.date(2023, 1, day) for day in (3, 4, 5))
    path = write_workbook(
        data=[["Date", "XX", "Date", "YY"], [first, 1.5, second, 7.5], [second, 2.5, third, 8.5]]
    )
    np.testing.assert_array_equal(read_content(path)["YY"], [np.nan, 7.5, 8.5])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2023-01-05,3,2023-01-04,9", "line 4.*repeated within its series"),
        ("2023-01-05,3,,9", "line 4, column 'YY': '9' has no date"),
        ("2023-01-05,3,2023-01-09,oops", "line 4, column 'YY': 'oops'"),
    ],
)
def test_invalid_series_reports_its_line(row, message):
    with pytest.raises(InputError, match=message):
        read_content(f"Date,XX,Date,YY\n2023-01-03,1,2023-01-02,7\n2023-01-04,2,2023-01-04,8\n{row}\n")


def test_dates_with_different_meanings_are_not_aligned():
    text = "traded,price,settled,fee\n2023-01-03,1,2023-01-05,7\n2023-01-04,2,2023-01-06,8\n"
    assert read_content(text).shape == (2, 4)


@pytest.mark.parametrize(
    "rows",
    [
        format_row("Yhteensä", SURVEY.sum(axis=0)),
        format_row("", SURVEY.sum(axis=0)),
        format_row("Keskiarvo", SURVEY.mean(axis=0)) + format_row("Hajonta", SURVEY.std(axis=0, ddof=1)),
        format_row("Pienin", SURVEY.min(axis=0)) + format_row("平均", SURVEY.mean(axis=0)),
        format_row("Median", np.median(SURVEY, axis=0)) + format_row("N", [20] * 3),
        format_row("Total", [*SURVEY.sum(axis=0)[:2], 4.1]),
        format_row("Weighted average", np.average(SURVEY, 0, np.arange(20))),
        format_row("Total", 2 * SURVEY.sum(axis=0)),
        pd.DataFrame(SURVEY).describe().to_csv(header=False),
    ],
)
@pytest.mark.parametrize("is_leading", [False, True])
def test_summary_rows_are_dropped(rows, is_leading):
    frame = read_content(add_rows(rows, is_leading))
    assert frame[["a", "b", "c"]].to_numpy().tolist() == SURVEY.tolist()


def test_summary_rows_at_both_ends_are_dropped_with_one_note():
    text = add_rows(format_row("Total", SURVEY.sum(axis=0)), True) + format_row("Mean", SURVEY.mean(axis=0))
    frame, notes = read_annotated_frame(write_file(text), ReadOptions())
    assert frame[["a", "b", "c"]].to_numpy().tolist() == SURVEY.tolist()
    assert list(notes) == ["Summary rows dropped: Total, Mean."]


def test_labelled_row_that_matches_no_statistic_is_noted():
    notes = read_annotated_frame(write_file(SURVEY_CSV + "Total,2,6,5\n"), ReadOptions()).notes
    assert notes == ("The last row, 'Total', matches no statistic of the others and is read as data.",)


def test_colon_in_a_single_header_row_drops_no_column():
    table = read_raw_table(b"id,score,score:raw\n1,2,3\n", "table.csv", ReadOptions())
    assert table.column_names == ["id", "score", "score:raw"]


def test_error_below_a_leading_total_has_its_line():
    with pytest.raises(InputError, match="line 5, column 'c'"):
        read_content("date,a,b,c\nTotal,6,60,1\n2024-01-01,1,10,1\n2024-01-02,2,20,2\n2024-01-03,3,30,oops\n")


@pytest.mark.parametrize("level", [0, 500])
def test_baseline_among_symmetric_shocks_is_retained(level):
    shocks = {"base": [0, 0, 0], "up": [90, 70, 50], "down": [-90, -70, -50]}
    shocks |= {"steep": [-40, 20, 80], "flat": [40, -20, -80]}
    assert len(read_content((pd.DataFrame(shocks, list("abc")).T + level).to_csv())) == len(shocks)


@pytest.mark.parametrize(
    "row",
    ["Total,2,6,5\n", format_row("Zed", SURVEY.max(axis=0)), format_row("Zed", SURVEY.mean(axis=0).round())],
)
@pytest.mark.parametrize("is_leading", [False, True])
def test_ordinary_first_or_last_row_is_retained(row, is_leading):
    assert len(read_content(add_rows(row, is_leading))) == len(SURVEY) + 1


def test_random_tables_lose_no_row():
    generator = np.random.default_rng(0)
    for _ in range(150):
        shape = generator.integers(3, 12), generator.integers(1, 5)
        values = generator.normal(generator.choice([0, 3]), generator.choice([1, 10]), shape)
        frame = pd.DataFrame(
            values.round(generator.integers(3)), list("abcdefghijkl")[: shape[0]]
        ).add_prefix("v")
        assert len(read_content(frame.to_csv(), decimal="point")) == shape[0]


@pytest.mark.parametrize(
    "text",
    [
        "  name     a    b\n Mazda   1.5    2\n  Fiat  12.5   30\n",
        "name        a    b\nMazda     1,5    2\nFiat     12,5   30\n",
        "          a  b\nMazda   1.5  2\nFiat   12.5 30\n",
        "Synthetic cars\n\nname        a    b\nMazda     1.5    2\nFiat     12.5   30\n",
    ],
)
def test_space_aligned_text_is_read(text):
    assert read_content(text).to_numpy().tolist() == [["Mazda", 1.5, 2], ["Fiat", 12.5, 30]]


def test_aligned_text_may_have_spaces_in_names_and_blank_cells():
    text = "               a    b\nMazda RX4    1.5    2\nFiat X1 9          30\nValiant      3.5    4\n"
    expected = {"row": ["Mazda RX4", "Fiat X1 9", "Valiant"], "a": [1.5, None, 3.5], "b": [2, 30, 4]}
    pd.testing.assert_frame_equal(read_content(text), pd.DataFrame(expected))


def test_whole_file_is_not_called_truncated():
    with pytest.raises(InputError, match="line 3") as error:
        read_content("a,b,c\n1,2,3\n4,5\n6,7,8\n")
    assert "truncated" not in str(error.value)
