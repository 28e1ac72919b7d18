from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eigenhouse.configs.reading import ReadOptions
from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.reader import read_raw_table
from eigenhouse.tasks.readers.typed import infer_label_column
from tests.readers.support import read_content


def write_parquet(**columns):
    pq.write_table(pa.table(columns), "table.parquet")
    return Path("table.parquet")


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-01"],
        ["13/01/2024", "01/02/2024"],
        ["007", "12"],
        ["NA", " ZA"],
        ["2011-12", "2012-13"],
    ],
)
def test_label_column_matches_file_id_column(cells):
    text = "id,x\n" + "".join(f"{cell},1\n" for cell in cells)
    expected = read_content(text, text_columns=["id"])["id"]
    pd.testing.assert_series_equal(
        infer_label_column(pa.array(cells), "id", "The table", ReadOptions()), expected
    )


def test_ambiguous_label_column_error_reports_row():
    with pytest.raises(InputError, match=r"The table, row 2, column 'id': '01/02/2024'.*--date-order"):
        infer_label_column(pa.array(["01/01/2024", "01/02/2024"]), "id", "The table", ReadOptions())


def test_parquet_text_columns_share_decimal_mark():
    assert read_content(write_parquet(a=["1.234"], b=["0,5"])).to_dict("list") == {"a": [1234], "b": [0.5]}


def test_parquet_raw_table_reports_row_numbers():
    table = read_raw_table(write_parquet(x=[1.5, 2.5]), "prices", ReadOptions())
    assert table.get_column("x").parse_numbers().values.tolist() == [1.5, 2.5]
    assert table.format_location(1) == "prices, row 2"
