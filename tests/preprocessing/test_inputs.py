"""Ids, matrices, several files and DataFrames as the input of an analysis. All data is synthetic."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from eigenhouse.configs.analysis import Options
from eigenhouse.errors import InputError, SettingsError
from eigenhouse.tasks.preprocessing.columns import classify_columns
from eigenhouse.tasks.preprocessing.inputs import read_files, read_frame
from eigenhouse.tasks.preprocessing.preparation import prepare_dataset
from tests.readers.support import write_file

ITEMS = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3)).round(2), columns=list("abc"))
DAYS = pd.date_range("2023-01-02", periods=12)
CORRELATIONS = [[1, 0.5, 0.25], [0.5, 1, -0.125], [0.25, -0.125, 1]]
MATRICES = {
    "full": ",a,b,c\na,1,.5,.25\nb,.5,1,-.125\nc,.25,-.125,1\n",
    "unlabelled": "a,b,c\n1,.5,.25\n.5,1,-.125\n.25,-.125,1\n",
    "lower": ",a,b,c\na,1,,\nb,.5,1,\nc,.25,-.125,1\n",
    "ragged": ",a,b,c\na,1\nb,.5,1\nc,.25,-.125,1\n",
    "upper without diagonal": "item,a,b,c\na,-,.5,.25\nb,,-,-.125\nc,,,-\n",
    "with deviations": ",a,b,c\na,1,,\nb,.5,1,\nc,.25,-.125,1\nSD,2,3,4\n",
    "with means": "item,M,a,b,c\na,7,1,,\nb,8,.5,1,\nc,2,.25,-.125,1\n",
    "aligned": "      a       b  c\na     1\nb   0.5       1\nc  0.25  -0.125  1\n",
    "labels last": "a,b,c,item\n.25,-.125,1,c\n.5,1,-.125,b\n1,.5,.25,a\n",
    "permuted": ",a,b,c\nc,.25,-.125,1\na,1,.5,.25\nb,.5,1,-.125\n",
}


def read_texts(*texts, **settings):
    paths = [write_file(text, f"file{number}.csv") for number, text in enumerate(texts, 1)]
    return read_files(paths, Options(**settings))


def prepend_column(name, values):
    return pd.concat([pd.DataFrame({name: values}), ITEMS], axis=1)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ParticipantID", [7, 3, 19, 4, 8, 1, 30, 2, 11, 12, 5, 6]),
        ("resp_id", [1, 1, *range(2, 12)]),
        ("Lfd. Nr.", range(50, 62)),
        ("anything", range(1, 13)),
        ("Year", [2020, 2021] * 6),
        ("season", range(1990, 2002)),
        ("EndDate", np.linspace(45000.5, 45003, 12)),
    ],
)
def test_identifier_is_not_a_variable_unless_named(name, values):
    text = prepend_column(name, values).to_csv(index=False)
    analysis_input = read_texts(text)
    assert classify_columns(analysis_input.frame).numeric == list("abc")
    assert analysis_input.notes[0].endswith(f"--columns names them: {name}.")
    assert name in classify_columns(read_texts(text, columns=[name, "a"]).frame).numeric


@pytest.mark.parametrize(
    ("name", "values"),
    [("height", range(58, 70)), ("paid", [3, 1] * 6), ("years", range(3, 39, 3)), ("item no", [1, 2] * 6)],
)
def test_integer_measurement_is_a_variable(name, values):
    assert classify_columns(read_frame(prepend_column(name, values), Options()).frame).numeric == [
        name,
        *"abc",
    ]


def test_year_and_month_columns_order_the_rows():
    frame = read_texts("year,month,x,y\n2022,1,3,5\n2021,12,2,4\n2021,11,1,7\n", transform="diff").frame
    assert frame["x"].to_dict() == dict(
        zip(pd.date_range("2021-11", periods=3, freq="MS"), [1, 2, 3], strict=True)
    )


@pytest.mark.parametrize(
    "ids", [("wk 3 of 2021", "wk 2 of 2021"), ("3012021", "2012021"), ("FY21 Q2", "FY21 Q1")]
)
def test_unparsed_dates_are_refused_under_a_transform(ids):
    text = f"date,x,y\n{ids[0]},1,7\n{ids[1]},2,5\n"
    assert len(read_texts(text).frame) == 2
    with pytest.raises(InputError, match="--date-format"):
        read_texts(text, transform="diff")
    assert read_texts(text, transform="diff", exclude=["date"]).frame["x"].tolist() == [1, 2]


def test_probable_code_matters_only_in_variables():
    frame = ITEMS.assign(c=[-999.0, *ITEMS.c[1:]])
    with pytest.raises(InputError, match="--na-values=-999"):
        read_frame(frame, Options())
    assert len(read_frame(frame, Options(columns=["a", "b"])).frame) == 12
    assert read_frame(frame, Options(na_values=[-999.0])).frame["c"].count() == 11
    assert frame["c"][0] == -999


@pytest.mark.parametrize("form", MATRICES)
def test_matrix_is_refused_as_rows_and_read_with_the_option(form):
    with pytest.raises(InputError, match=r"is a correlation matrix.*--matrix correlation.*--observations"):
        read_texts(MATRICES[form])
    frame = read_texts(MATRICES[form], matrix="correlation", observations=50).frame
    pd.testing.assert_frame_equal(frame, pd.DataFrame(CORRELATIONS, list("abc"), list("abc")))


def test_covariance_frame_is_refused_as_rows():
    with pytest.raises(InputError, match="--matrix covariance"):
        read_frame(ITEMS.cov(), Options())
    pd.testing.assert_frame_equal(
        read_frame(ITEMS.cov(), Options(matrix="covariance", observations=12)).frame, ITEMS.cov()
    )


def test_matrix_with_excluded_column_is_refused_as_rows():
    with pytest.raises(InputError, match="--matrix correlation"):
        read_texts(MATRICES["full"], exclude=["b"])


def test_square_table_of_rows_is_not_a_matrix():
    assert read_frame(ITEMS[:3], Options()).frame.shape == (3, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,.5\n.5,1\n.2,.1\n", "3 rows and 2 numeric columns"),
        ("a,b\n1,.5\n.4,1\n", r"\(a, b\) is 0.5, unlike its mirror image"),
        ("a,b\n4,.5\n.5,1\n", "not 1.*--matrix covariance"),
        ("a,b\n1,1.5\n1.5,1\n", "beyond 1"),
        ("a,b,c\n1,,.2\n,1,.3\n.2,.3,1\n", r"\(a, b\) is missing"),
        ("a,b,c\n1,.9,.9\n.9,1,-.9\n.9,-.9,1\n", "negative eigenvalue"),
    ],
)
def test_invalid_matrix_error_names_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        read_texts(text, matrix="correlation", observations=50)


def test_matrix_requires_observations():
    with pytest.raises(SettingsError, match="observations"):
        read_texts(MATRICES["full"], matrix="correlation")


def test_long_table_with_attributes_is_pivoted_to_tenors():
    rows = "".join(
        f"YC.B.SR_{tenor},B,SR_{tenor},2023-01-0{day},{value + day},6\n"
        for tenor, value in (("10Y", 2.5), ("3M", 0.5))
        for day in (2, 3)
    )
    frame = read_texts("KEY,FREQ,TYPE,TIME_PERIOD,OBS_VALUE,DECIMALS\n" + rows).frame
    assert frame.to_dict("list") == {"3 Mo": [2.5, 3.5], "10 Yr": [4.5, 5.5]}


def test_long_table_is_pivoted_on_its_years():
    frame = read_texts("year,country,gdp\n2020,A,1\n2021,A,2\n2020,B,3\n2021,B,5\n").frame
    assert frame.to_dict() == {"A": {2020: 1, 2021: 2}, "B": {2020: 3, 2021: 5}}


def test_files_with_the_same_columns_are_stacked_and_shared_rows_kept_once():
    parts = ("date,x,y\n2023-01-03,2,5\n2023-01-04,3,6\n", "y,date,x\n4,2023-01-02,1\n5,2023-01-03,2\n")
    assert read_texts(*parts).frame.to_dict("list") == {"x": [1, 2, 3], "y": [4, 5, 6]}
    assert read_files([Path()], Options()).frame.shape == (3, 2)
    assert len(read_texts("x,y\n1,2\n1,2\n", "x,y\n1,2\n3,4\n").frame) == 4
    assert len(read_texts(ITEMS.to_csv(), (ITEMS + 1).to_csv()).frame) == 24


def test_files_with_the_same_ids_are_joined():
    first, second = (pd.DataFrame({"date": DAYS, "close": ITEMS[name]}).to_csv(index=False) for name in "ab")
    assert read_texts(first, second).frame.to_dict("list") == {
        "file1:close": ITEMS.a.tolist(),
        "file2:close": ITEMS.b.tolist(),
    }


def test_parts_that_disagree_on_a_shared_row_are_refused():
    frame = ITEMS.assign(date=DAYS)
    with pytest.raises(
        InputError, match=r"file1\.csv and file2\.csv have different values for date 2023-01-07"
    ):
        read_texts(frame[:6].to_csv(index=False), frame[5:].assign(a=0.5).to_csv(index=False))


def test_unaligned_series_in_a_frame_are_refused():
    frame = pd.DataFrame({"Date": DAYS, "x": ITEMS.a, "Date.1": DAYS.shift(1), "y": ITEMS.b})
    with pytest.raises(InputError, match=r"dates of 'Date\.1'"):
        read_frame(frame, Options())
    assert len(read_frame(frame, Options(id="Date")).frame) == 12


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(12),
        pd.Index([5, 3] * 6),
        pd.Index(list("xyz") * 4),
        pd.Index([0.5, 1.5] * 6, name="dose"),
        pd.Index([None, *"abcdefghijk"]),
        DAYS[::-1],
        DAYS.to_period()[::-1],
        DAYS.tz_localize("Asia/Tokyo")[::-1],
        pd.MultiIndex.from_product([[2, 1], list("uvwxyz")]),
    ],
    ids=lambda index: f"{type(index).__name__}-{index.dtype}",
)
def test_row_positions_locate_each_row_in_the_frame(index):
    analysis_input = read_frame(ITEMS.set_axis(index), Options())
    assert classify_columns(analysis_input.frame).numeric == list("abc")
    assert analysis_input.frame["a"].tolist() == ITEMS.a.iloc[analysis_input.row_positions].tolist()
    assert sorted(analysis_input.row_positions) == list(range(12))


def test_pivoted_frame_has_no_row_positions():
    assert read_frame(ITEMS.assign(date=DAYS).melt("date"), Options()).row_positions is None


def test_integer_index_is_the_id_and_keeps_its_order():
    assert read_frame(ITEMS[::-1], Options(transform="diff")).frame.index.tolist() == list(range(11, -1, -1))


def test_compact_dates_in_a_frame_order_the_rows():
    frame = prepend_column("Date", DAYS.strftime("%Y%m%d").astype(int))[::-1]
    assert read_frame(frame, Options()).frame.index.tolist() == DAYS.tolist()


def test_two_level_columns_give_closes_by_ticker():
    frame = pd.concat({"Close": ITEMS, "Volume": ITEMS + 1}, axis=1).set_axis(DAYS)
    for table in (frame, frame.swaplevel(axis=1), frame.reset_index()):
        assert read_frame(table, Options()).frame.to_dict("list") == ITEMS.to_dict("list")
    assert "a:Volume" in read_frame(frame, Options(columns=["a", "a:Volume"])).frame
    assert list(read_frame(pd.concat({"pre": ITEMS, "post": ITEMS}, axis=1), Options()).frame)[2:4] == [
        "pre c",
        "post a",
    ]


def test_margins_of_a_frame_are_dropped():
    frame = ITEMS.set_axis(list("abcdefghijkl"))
    frame.loc["Kaikki"] = frame.mean()
    analysis_input = read_frame(frame, Options())
    assert analysis_input.row_positions.tolist() == list(range(12))
    assert analysis_input.notes == ["Summary rows dropped: Kaikki."]


def test_leading_total_of_a_frame_keeps_the_row_positions():
    frame = ITEMS.rename("firm {}".format)
    frame = pd.concat([frame.sum().to_frame("Total").T, frame])
    assert read_frame(frame, Options()).row_positions.tolist() == list(range(1, 13))
    assert read_frame(frame.reset_index(), Options()).frame.index.tolist() == frame.index[1:].tolist()


def test_summary_row_of_a_typed_file_is_dropped():
    frame = ITEMS.rename("firm {}".format)
    pd.concat([frame, frame.sum().to_frame("Total").T]).to_parquet("table.parquet")
    analysis_input = read_files([Path("table.parquet")], Options())
    assert analysis_input.frame.index.tolist() == frame.index.tolist()
    assert analysis_input.notes == ["Summary rows dropped: Total."]


def test_price_bars_are_noted_in_one_file_and_reduced_to_closes_in_several():
    paths = [Path("XX.csv"), Path("YY.csv")]
    for offset, path in enumerate(paths):
        fields = ("Open", "High", "Low", "Close", "Adj Close", "Volume")
        pd.DataFrame(dict.fromkeys(fields, ITEMS["a"] + offset)).set_axis(DAYS).to_csv(
            path, index_label="Date"
        )
    single, joined = read_files(paths[:1], Options()), read_files(paths, Options(target="XX:Volume"))
    assert list(single.frame) == list(fields)
    assert "prices of one series" in single.notes[0]
    assert list(joined.frame) == ["XX:Close", "XX:Volume", "YY:Close"]
    assert [note[:19] for note in joined.notes] == ["Only closing prices"]


def test_booleans_and_ordered_categories_are_items():
    levels = pd.Categorical(["low", "high"] * 6, ["low", "high"], ordered=True)
    frame = ITEMS.assign(level=levels, flag=[True, False] * 6)
    options = Options(columns=["level", "flag"])
    assert prepare_dataset(read_frame(frame, options), options).values[:2].tolist() == [[1, 1], [2, 0]]
    from_file = read_texts("a,flag\n1.5,TRUE\n2.5,FALSE\n3.5,TRUE\n", columns=["a", "flag"])
    assert prepare_dataset(from_file, Options(columns=["a", "flag"])).values[:, 1].tolist() == [1, 0, 1]


def test_group_and_weights_are_never_the_id():
    frame = read_texts("site,id,a,b\n01,5,1,3\n2,6,2,7\n", by="site", weights="id").frame
    assert frame[["site", "id"]].to_dict("list") == {"site": ["01", "2"], "id": [5, 6]}
    with pytest.raises(InputError, match="column 'w': 'heavy'"):
        read_texts("w,a\n1,1\n2,3\nheavy,2\n", columns=["a"], weights="w")


@pytest.mark.parametrize(
    ("values", "settings", "expected"),
    [
        ([True, False] * 6, {"columns": ["self", "a", "b"]}, [1, 0]),
        (["yes", "no"] * 6, {"correlation": "spearman"}, [1, 0]),
        ([-9.0, 2.5] * 6, {"na_values": ["-9"], "missing": "pairwise"}, [np.nan, 2.5]),
    ],
)
def test_variable_may_be_named_self(values, settings, expected):
    options = Options(**settings)
    dataset = prepare_dataset(read_frame(prepend_column("self", values), options), options)
    assert dataset.variable_names[0] == "self"
    np.testing.assert_array_equal(dataset.values[:2, 0], expected)
