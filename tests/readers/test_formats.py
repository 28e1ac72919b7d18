import datetime as dt
import shutil
import subprocess
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eigenhouse.errors import InputError
from tests.readers.support import read_content, write_file, write_workbook
from tests.shared_data import ROOT

DATE = pd.Timestamp("2024-01-31")
TABLE = [["a", "b"], [1.5, 2], [2.5, 3]]


def test_excel_title_margin_and_total_are_skipped():
    rows = [
        [None, "Prices"],
        [],
        [None, "date", "name", "price", 2024],
        [None, dt.date(2024, 1, 31), "007", 0.1 + 0.7, 1],
        [None, "Jan 31, 2024", "12", "N/A", 2],
        [None, "Total", None, 0.8, 3],
    ]
    expected = {"date": [DATE, DATE], "name": ["007", "12"], "price": [0.1 + 0.7, None], "2024": [1, 2]}
    pd.testing.assert_frame_equal(
        read_content(write_workbook(data=rows)), pd.DataFrame(expected), check_exact=True
    )


def test_xls_workbook_is_read():
    expected = {"day": [DATE, pd.Timestamp("2024-02-01")], "name": ["Béta", "Ősz"], "x": [1.25, None]}
    pd.testing.assert_frame_equal(read_content(ROOT / "tests/fixtures/synthetic.xls"), pd.DataFrame(expected))


def test_numeric_cells_ignore_decimal_mark_of_text_cells():
    assert read_content(write_workbook(data=[["a", "b"], [1.234, 1], ["2,5", 1]]))["a"].tolist() == [
        1.234,
        2.5,
    ]


def test_invalid_excel_cell_error_reports_row():
    with pytest.raises(InputError, match="row 5, column 'b': 'oops'"):
        read_content(write_workbook(data=[[], *TABLE, [3.5, "oops"]]))


def test_sheet_selection_skips_notes_and_rejects_multiple_tables():
    assert read_content(write_workbook(notes=[["Made up"], ["Today"]], data=TABLE)).shape == (2, 2)
    path = write_workbook(first=TABLE, second=[["c", "d"], [1, 2]])
    with pytest.raises(InputError, match=r"'first', 'second'.*--sheet"):
        read_content(path)
    with pytest.raises(InputError, match="no sheet 'third'"):
        read_content(path, sheet="third")
    assert list(read_content(path, sheet="Second")) == ["c", "d"]


def test_parquet_types_are_converted():
    columns = {
        "day": [DATE.date()],
        "price": [Decimal("0.30")],
        "kind": pa.array(["x"]).dictionary_encode(),
        "id": [2**53 + 1],
        "flag": [True],
        "tags": [["a"]],
        "__index_level_0__": [4],
    }
    pq.write_table(pa.table(columns), "table.parquet")
    assert read_content(Path("table.parquet")).iloc[0].tolist() == [
        "4",
        DATE,
        0.3,
        "x",
        str(2**53 + 1),
        "TRUE",
        "['a']",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"PAR1\x15junk", "Parquet"), (b"PK\x03\x04junk", "Excel"), (b"\xd0\xcf\x11\xe0junk", "Excel")],
)
def test_corrupt_file_error_reports_format(content, message):
    with pytest.raises(InputError, match=f"cannot be read as.*{message}"):
        read_content(content)


def test_workbook_with_missing_bytes_raises():
    content = write_workbook(data=TABLE).read_bytes()
    with pytest.raises(InputError, match="cannot be read as an Excel"):
        read_content(content[:100] + content[110:])


@pytest.mark.slow
def test_rda_object_selection_and_corrupt_file():
    import rdata

    frame = pd.DataFrame({"x": [1.5, 2.5], "kind": pd.Categorical(["u", "v"])}, pd.Index(["a", "b"], object))
    frame.columns = frame.columns.astype(object)
    frame["kind"] = frame["kind"].cat.rename_categories(pd.Index(["u", "v"], object))
    rdata.write_rda("two.rda", {"one": frame, "two": frame})
    expected = {"row": ["a", "b"], "x": [1.5, 2.5], "kind": ["u", "v"]}
    assert read_content(Path("two.rda"), sheet="two").to_dict("list") == expected
    with pytest.raises(InputError, match="--sheet"):
        read_content(Path("two.rda"))
    with pytest.raises(InputError, match=r"cannot be read as an \.rda"):
        read_content(write_file(b"RDX3\nX\n\0\0"))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("Rscript"), reason="requires R")
def test_files_written_by_r_are_read():
    script = """
        d <- data.frame(day = as.Date(c("2024-01-31", NA)), x = c(0.1, NA), n = c(NA, 2L), i = 1:2,
                        kind = factor(c("u", NA)), word = c(NA, "w"), flag = c(TRUE, NA), row.names = c("a", "b"))
        saveRDS(d, "d.rds"); save(d, file = "d.rda", compress = "xz"); write.csv(d, "d.csv")
        write.csv2(d, "d2.csv"); write.table(d, "d.txt"); saveRDS(as.matrix(mtcars), "m.rds")
        saveRDS(data.frame(t = as.POSIXct("2024-01-31", tz = "Africa/Johannesburg"), x = 1), "t.rds")
        saveRDS(1:2e9, "long.rds"); saveRDS(list(1, "a"), "list.rds")"""
    subprocess.run(["Rscript", "-e", script], check=True)
    expected = {"row": ["a", "b"], "day": [DATE, None], "x": [0.1, None], "n": [None, 2.0], "i": [1, 2]}
    expected |= {"kind": ["u", None], "word": [None, "w"], "flag": ["TRUE", None]}
    for name in ("d.rds", "d.rda", "d.csv", "d2.csv", "d.txt"):
        pd.testing.assert_frame_equal(read_content(Path(name)), pd.DataFrame(expected), obj=name)
    assert read_content(Path("m.rds")).iloc[0, :2].tolist() == ["Mazda RX4", 21]
    assert read_content(Path("t.rds"))["t"][0] == DATE
    for name, message in (("long.rds", "200,000,000 cells"), ("list.rds", "contains no table")):
        with pytest.raises(InputError, match=message):
            read_content(Path(name))
