"""Ids, dates, codes, summaries and matrices in other spellings, and look-alikes that are data. All synthetic."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eigenhouse
from eigenhouse.configs.analysis import Options
from eigenhouse.errors import InputError
from eigenhouse.tasks.preprocessing.inputs import read_files
from tests.readers.support import read_column, read_content, write_file

ROW_COUNT = 40
GENERATOR = np.random.default_rng(1)
TRAIT = GENERATOR.normal(size=(ROW_COUNT, 1))
ITEMS = pd.DataFrame(
    np.round(3 + TRAIT + GENERATOR.normal(size=(ROW_COUNT, 4))).clip(1, 5).astype(int), columns=list("abcd")
)
AMOUNTS = pd.DataFrame(
    (50 + 10 * TRAIT + 5 * GENERATOR.normal(size=(ROW_COUNT, 3))).round(2), columns=list("xyz")
)
IDS = 1000 + GENERATOR.choice(9000, ROW_COUNT, replace=False)
MONTHS = pd.date_range("2015-01-01", periods=ROW_COUNT, freq="MS")[::-1]
QUARTERS = pd.date_range("2010-01-01", periods=ROW_COUNT, freq="QS")[::-1]


def read_input(frame, **options):
    return read_files([write_file(frame.to_csv(index=False))], Options(**options))


def list_variables(frame):
    return read_input(frame).frame.select_dtypes("number").columns.tolist()


def prepend_columns(frame, **columns):
    return pd.DataFrame({name: list(values) for name, values in columns.items()}).join(frame)


def insert_code(frame, code, column_names):
    frame = frame.astype(object)
    frame.loc[[3, 9], list(column_names)] = code
    return frame


@pytest.mark.parametrize("name", ["idno", "lfdn", "Nº", "Numéro", "Respondent #", "CNTSTUID", "schoolNR"])
def test_named_id_is_not_a_variable(name):
    assert list_variables(prepend_columns(ITEMS, **{name: IDS})) == list(ITEMS)


@pytest.mark.parametrize(
    ("ids", "frame"), [(np.sort(IDS), ITEMS), (17 + np.cumsum(1 + IDS % 2), AMOUNTS)], ids=["sparse", "dense"]
)
def test_sorted_first_column_is_an_id_under_any_name(ids, frame):
    assert list_variables(prepend_columns(frame, deltagare=ids)) == list(frame)


@pytest.mark.parametrize(
    "frame",
    [
        prepend_columns(AMOUNTS, population=np.sort(IDS)),
        prepend_columns(ITEMS, income=IDS),
        prepend_columns(AMOUNTS, USDCNY=7.1950 + (IDS % 100) / 10_000),
        AMOUNTS.assign(**{"Cetane number": IDS, "Sales per year": 1700 + IDS % 300, "Prepaid": IDS}),
    ],
)
def test_measurement_that_resembles_an_id_is_a_variable(frame):
    assert list_variables(frame) == list(frame)


def test_limesurvey_metadata_is_not_a_variable():
    frame = prepend_columns(
        ITEMS, submitdate=MONTHS, lastpage=3 + IDS % 2, startlanguage=["en"] * ROW_COUNT, seed=IDS
    )
    assert list_variables(frame) == list(ITEMS)
    assert list_variables(frame.rename(columns=str.upper)) == list("ABCD")


@pytest.mark.parametrize(
    ("columns", "dates"),
    [
        ({"Jahr": QUARTERS.year, "Quartal": QUARTERS.quarter}, QUARTERS),
        ({"Year": QUARTERS.year, "Quarter": [f"Q{quarter}" for quarter in QUARTERS.quarter]}, QUARTERS),
        ({"Year": MONTHS.year, "Month": MONTHS.month_name()}, MONTHS),
        ({"año": MONTHS.year, "mes": MONTHS.strftime("M%m")}, MONTHS),
        ({"Periode": MONTHS.strftime("%m.%Y")}, MONTHS),
        ({"Periode": MONTHS.strftime("%Y:%m")}, MONTHS),
        ({"Periode": [f"{date.year}-T{date.quarter}" for date in QUARTERS]}, QUARTERS),
        ({"Periode": [f"{date.quarter}. Quartal {date.year}" for date in QUARTERS]}, QUARTERS),
    ],
)
def test_periods_listed_newest_first_are_sorted(columns, dates):
    frame = read_input(prepend_columns(AMOUNTS, **columns), transform="diff").frame
    assert frame.index.tolist() == dates[::-1].tolist()
    assert_allclose(frame.select_dtypes("number"), AMOUNTS[::-1])


def test_fractional_years_order_the_rows():
    frame = prepend_columns(AMOUNTS, time=QUARTERS.year + (QUARTERS.quarter - 1) / 4)
    assert_allclose(read_input(frame, transform="diff").frame, AMOUNTS[::-1])


def test_transform_of_a_panel_is_refused():
    panel = prepend_columns(AMOUNTS, country=np.repeat(list("ABCD"), 10), year=np.tile(range(2000, 2010), 4))
    with pytest.raises(InputError, match=r"year 2000 is in more than one row.*--names-from"):
        read_input(panel, transform="diff")
    assert len(read_input(panel, transform="diff", exclude=("year",)).frame) == ROW_COUNT
    pivoted = read_input(panel, transform="diff", id="year", names_from="country", values_from="x").frame
    assert_allclose(pivoted, AMOUNTS.x.to_numpy().reshape(4, 10).T)


def test_frequency_without_transform_has_a_note():
    frame = prepend_columns(AMOUNTS, date=MONTHS)
    assert "does not compound returns" in read_input(frame, frequency="monthly").notes[0]
    assert not read_input(frame, frequency="monthly", transform="log-return").notes


@pytest.mark.parametrize(
    ("frame", "code", "column_names"),
    [
        (ITEMS, -1, "a"),
        (ITEMS - 1, -8, "a"),
        (ITEMS, 8, "ab"),
        (ITEMS, 9, "a"),
        (ITEMS // 4, 9, "ab"),
        (ITEMS, 66, "a"),
        (AMOUNTS, -2147483648, "x"),
        (AMOUNTS, -1e30, "x"),
        (2 * (AMOUNTS - 50), -99.99, "x"),
    ],
)
def test_probable_code_is_refused_until_listed(frame, code, column_names):
    coded_frame = insert_code(frame, code, column_names)
    with pytest.raises(InputError, match="probably a missing-value code") as error:
        read_input(coded_frame)
    suggested_code = str(error.value).split("--na-values=")[1].split()[0]
    assert float(suggested_code) == code
    assert read_input(coded_frame, na_values=(suggested_code,)).frame.isna().any(axis=1).sum() == 2


@pytest.mark.parametrize(
    "frame",
    [
        ITEMS - 3,
        ITEMS - 2,
        (ITEMS - 3).replace(0, 3).replace(-2, -3),
        pd.DataFrame(np.random.default_rng(0).poisson(2.5, (500, 30))).add_prefix("count"),
    ],
    ids=["bipolar", "asymmetric", "without zero", "counts"],
)
def test_scale_without_codes_is_kept(frame):
    assert_allclose(read_input(frame).frame, frame)


@pytest.mark.parametrize("mark", ["#VALEUR!", "#BEZUG!", "#¡DIV/0!", "#ЗНАЧ!", "k.A."])
def test_localized_mark_is_missing(mark):
    assert_allclose(read_column("1.5", mark, "2.5"), [1.5, np.nan, 2.5])


def test_unknown_mark_names_na_values():
    with pytest.raises(InputError, match="set --na-values"):
        read_column("1.5", "NC", "2.5")


@pytest.mark.parametrize(
    "summaries",
    [
        {"Mediana": AMOUNTS.median()},
        {"Summa": AMOUNTS.sum(), "EU-27": AMOUNTS.mean()},
        {"Mean": AMOUNTS.mean(), "SD": AMOUNTS.std(), "Skewness": AMOUNTS.skew(), "Kurtosis": AMOUNTS.kurt()},
    ],
)
def test_summary_block_is_dropped(summaries):
    rows = AMOUNTS.set_axis([f"firm {index}" for index in range(ROW_COUNT)])
    content = pd.concat([rows, pd.DataFrame(summaries).T.round(2)]).to_csv(index_label="name")
    assert read_content(content)["name"].tolist() == rows.index.tolist()


def test_summary_block_may_fill_a_second_text_column():
    rows = AMOUNTS.set_axis([f"firm {index}" for index in range(ROW_COUNT)])
    table = pd.concat([rows, rows.agg(["mean", "std"]).round(2)]).assign(source="survey")
    assert read_content(table.to_csv(index_label="name"))["name"].tolist() == rows.index.tolist()


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("label", ["Total", "World"])
@pytest.mark.parametrize(("multiplier", "is_dropped"), [(1, True), (2, False)])
def test_total_that_fills_a_second_text_column_needs_the_exact_sums(multiplier, is_dropped, label, step):
    total = (multiplier * AMOUNTS.sum()).round(2).to_frame(label).T
    table = pd.concat([total, AMOUNTS.rename("firm {}".format)][::step]).assign(sector="energy")
    assert len(read_content(table.to_csv(index_label="name"))) == len(table) - is_dropped


def test_rows_of_transformation_codes_belong_to_the_header():
    header = "sasdate,x,y,z\nfactors,0,1,1\ntransform,5,5,2\n"
    frame = read_content(header + AMOUNTS.set_axis(MONTHS).to_csv(header=False))
    assert_allclose(frame[list(AMOUNTS)], AMOUNTS)


PUBLISHED_MATRIX = """Variable,M,SD,1,2,3
1. Anxiety,3.1,0.9,—,,
2. Stress,2.8,1.1,.52**,—,
3. Sleep,3.4,1.2,−.31*,-.20,—
4. Mood,3.0,0.8,.10,.15,.44***
"""


def test_published_matrix_is_refused_as_rows():
    with pytest.raises(InputError, match="is a correlation matrix"):
        read_files([write_file(PUBLISHED_MATRIX.replace("*", ""))], Options())


def test_published_matrix_is_read_with_its_stars_and_margins():
    matrix = read_files([write_file(PUBLISHED_MATRIX)], Options(matrix="correlation", observations=90)).frame
    assert list(matrix) == ["Anxiety", "Stress", "Sleep", "Mood"]
    assert_allclose(
        matrix,
        [[1, 0.52, -0.31, 0.1], [0.52, 1, -0.2, 0.15], [-0.31, -0.2, 1, 0.44], [0.1, 0.15, 0.44, 1]],
    )


def test_answers_in_words_get_a_hint():
    with pytest.raises(InputError, match="ordered categories"):
        eigenhouse.analyse(
            ITEMS.map(lambda level: "agree" if level > 3 else "disagree"), correlation="polychoric"
        )
