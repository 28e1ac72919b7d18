"""`export` and `sql --output`, and the protection of inputs from outputs."""

import datetime as dt
import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

from eigenhouse.warehouse import workbook
from tests.support import make_factor_table, query_frame, query_rows, run_cli, run_cli_checked

UNSAFE_TEXTS = ["=1+1", "https://example.com/x", "@SUM(A1)", "007", "{=A1}", "<r><t>x</t></r>"]


@pytest.fixture(scope="module")
def two_analyses_template(tmp_path_factory):
    home = tmp_path_factory.mktemp("export")
    for name, row_count in (("first", 30), ("second", 20)):
        make_factor_table(row_count).set_axis(UNSAFE_TEXTS, axis=1).to_parquet(home / "table.parquet")
        run_cli_checked("analyse", home / "table.parquet", "--name", name, "--home", home)
    return home


@pytest.fixture(autouse=True)
def two_analyses(two_analyses_template, settings):
    shutil.copytree(two_analyses_template, settings.home)


def test_parquet_directory_has_every_table_and_view():
    run_cli_checked("export", "--output", "results")
    expected_names = {name for (name,) in query_rows("SHOW TABLES")} | {"eigenhouse_contents"}
    assert {path.stem for path in Path("results").iterdir()} == expected_names
    pd.testing.assert_frame_equal(
        pd.read_parquet("results/pca_loadings.parquet"), query_frame("FROM pca_loadings")
    )
    row_counts = pd.read_parquet("results/eigenhouse_contents.parquet").set_index("name").row_count
    assert row_counts["analysis_observations"] == 50


def test_workbook_has_one_analysis_and_text_stays_text():
    run_cli_checked("export", "--output", "results.xlsx", "--analysis", "second")
    sheets = pd.read_excel("results.xlsx", sheet_name=None)
    assert sheets.pop("eigenhouse_contents").set_index("name").row_count.to_dict() == {
        name: len(rows) for name, rows in sheets.items()
    }
    assert {name for rows in sheets.values() for name in rows.analysis} == {"second"}
    expected = query_frame("FROM pca_components WHERE analysis = 'second'").eigenvalue
    assert sheets["pca_components"].eigenvalue.tolist() == pytest.approx(expected.tolist(), rel=1e-15)
    cells = openpyxl.load_workbook("results.xlsx")["analysis_variables"]["C"][1:]
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in cells] == [
        (text, "s", None) for text in UNSAFE_TEXTS
    ]


@pytest.mark.parametrize(
    ("suffix", "read_file"),
    [("csv", pd.read_csv), ("json", pd.read_json), ("parquet", pd.read_parquet), ("XLSX", pd.read_excel)],
)
def test_sql_output_format_follows_the_suffix(suffix, read_file):
    result = run_cli_checked(
        "sql", "SELECT analysis, rows_used FROM fits ORDER BY 1", "--output", f"fits.{suffix}"
    )
    assert result.stdout == ""
    assert read_file(f"fits.{suffix}").to_numpy().tolist() == [["first", 30], ["second", 20]]


def test_workbook_cell_types():
    expected_values = {
        "DATE '2024-01-02'": dt.datetime(2024, 1, 2),
        "TIMESTAMP_NS '2024-01-02 03:04:05'": dt.datetime(2024, 1, 2, 3, 4, 5),
        "DATE '1850-01-01'": "1850-01-01",
        "DATE 'infinity'": "infinity",
        "1234567890123456789": "1234567890123456789",
        "7::UTINYINT": 7,
        "1.5": 1.5,
        "0.1::DOUBLE + 0.2": 0.30000000000000004,
        "true": True,
        "false": False,
        "'inf'::DOUBLE": "inf",
        "[1, 2]": "[1, 2]",
        "NULL": None,
    }
    run_cli_checked("sql", f"SELECT {', '.join(expected_values)}", "--output", "types.xlsx")
    sheet = openpyxl.load_workbook("types.xlsx").active
    assert [(cell.value, type(cell.value)) for cell in sheet[2]] == [
        (value, type(value)) for value in expected_values.values()
    ]
    assert [cell.number_format for cell in sheet[2][:3]] == ["yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "General"]
    assert (sheet["A1"].font.bold, sheet.freeze_panes) == (True, "A2")


def test_workbook_text_round_trips():
    texts = ["a & <b>", " padded ", "line\r\nbreak", "bell\x07", "_x0041_", "Dzsúdló 🎵", "a & <b>"]
    pd.DataFrame({"<text>": texts}).to_parquet("texts.parquet")
    run_cli_checked("sql", "FROM 'texts.parquet'", "--output", "texts.xlsx")
    sheet = CalamineWorkbook.from_path("texts.xlsx").get_sheet_by_index(0, load_merged_cells=False)
    assert sheet.to_python() == [[text] for text in ("<text>", *texts)]


def test_workbook_of_an_empty_result_has_its_header():
    run_cli_checked("sql", "SELECT 1 AS a, 'x' AS b LIMIT 0", "--output", "empty.xlsx")
    assert list(openpyxl.load_workbook("empty.xlsx").active.values) == [("a", "b")]


def test_rows_past_the_sheet_limit_continue_on_further_sheets(monkeypatch):
    monkeypatch.setattr(workbook, "MAX_DATA_ROWS", 4)
    monkeypatch.setattr(workbook, "FETCH_ROW_COUNT", 3)
    run_cli_checked("sql", "FROM range(8)", "--output", "long.xlsx")
    sheets = pd.read_excel("long.xlsx", sheet_name=None)
    assert {name: rows.range.tolist() for name, rows in sheets.items()} == {
        "result": [0, 1, 2, 3],
        "result 2": [4, 5, 6, 7],
    }


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["sql", "SELECT repeat('x', 40000)", "--output", "old.xlsx"], "32,767"),
        (["sql", "SELECT error('late') FROM fits", "--output", "old.xlsx"], "late"),
        (["sql", "SELECT 1", "--output", "result.txt"], ".csv, .json, .parquet, .xlsx"),
        (["sql", "SELECT 1", "--output", "absent/result.csv"], "does not exist"),
        (["export", "--output", "old.xlsx", "--analysis", "third"], "first, second"),
        (["export", "--output", "result.csv"], "sql --output"),
        (["report", "--output", "home/warehouse.duckdb"], "would overwrite"),
        (["analyse", "old.xlsx", "--name", "a", "--report", "./old.xlsx"], "would overwrite"),
    ],
)
def test_invalid_output_is_rejected_and_changes_no_file(arguments, expected_text):
    Path("old.xlsx").write_text("old")
    result = run_cli(*arguments)
    assert result.exit_code == 1
    assert expected_text in result.stderr
    assert sorted(path.name for path in Path().iterdir()) == ["home", "old.xlsx"]
    assert Path("old.xlsx").read_text() == "old"
    assert len(query_rows("FROM fits")) == 2
