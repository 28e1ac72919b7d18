"""The Treasury page parser against pandas.read_html, and the table reader against pandas.read_csv."""

import gzip
import io
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv as arrow_csv

from benchmarks.generators import generate_values
from benchmarks.harness import Case, draw_size
from eigenhouse.configs.reading import ReadOptions
from eigenhouse.tasks.readers.reader import read_table
from eigenhouse.tasks.sources.treasury.parse import parse_yields
from tests.shared_data import SHARED_DATA_DIRECTORY

REAL_PAGE_PATH = SHARED_DATA_DIRECTORY / "treasury" / "html" / "textview_2026_rebuilt.html.gz"
ROWS_PER_SIZE = 10_000
MAX_PAGE_MULTIPLE = 10  # a page 100 times as large would contain more days than Treasury has published


def generate_cases(sizes: Sequence[int]) -> Iterator[Case]:
    """Yield the cases for each multiple of the base input size."""
    for size in sizes:
        if size <= MAX_PAGE_MULTIPLE and REAL_PAGE_PATH.exists():
            yield _build_page_case(size)
        with tempfile.TemporaryDirectory() as directory:
            yield from _generate_csv_cases(size * draw_size(ROWS_PER_SIZE), Path(directory))


def _build_page_case(size: int) -> Case:
    head, body, tail = re.split(rb"</?tbody>", gzip.decompress(REAL_PAGE_PATH.read_bytes()))
    table_rows = b"".join(body.replace(b"2026", b"%d" % (2026 - offset)) for offset in range(size))
    page = head + b"<tbody>" + table_rows + b"</tbody>" + tail

    def parse_with_pandas() -> pd.DataFrame:
        wide = pd.read_html(io.BytesIO(page), flavor="lxml")[0]
        wide["Date"] = pd.to_datetime(wide["Date"], format="%m/%d/%Y")
        return wide.melt("Date", var_name="tenor", value_name="yield_pct").dropna()

    def check_results(actual: pd.DataFrame, expected: pd.DataFrame) -> None:
        actual_rows = actual[["date", "tenor", "yield_pct"]].itertuples(index=False, name=None)
        assert sorted(actual_rows) == sorted(expected.itertuples(index=False, name=None))

    return Case(
        f"A Treasury page to rows, {table_rows.count(b'<tr'):,} days",
        lambda: parse_yields(page, "page").yields,
        {"pandas.read_html": parse_with_pandas},
        check_results,
        target_ratio=3,
    )


def _generate_csv_cases(row_count: int, directory: Path) -> Iterator[Case]:
    column_count = draw_size(12)
    numbers = generate_values(row_count, column_count).T
    standard_path, european_path = directory / "standard.csv", directory / "european.csv"
    arrow_csv.write_csv(
        pa.table(list(numbers), [f"x{index}" for index in range(column_count)]), standard_path
    )
    european_path.write_bytes(
        b"Synthetic\n\n" + standard_path.read_bytes().translate(bytes.maketrans(b",.", b";,"))
    )

    def check_results(actual: pd.DataFrame, expected: pd.DataFrame) -> None:
        np.testing.assert_array_equal(actual.to_numpy().T, numbers)
        np.testing.assert_allclose(
            actual, expected, rtol=1e-14, atol=1e-14
        )  # pandas' default parser is inexact

    yield Case(
        f"A CSV to a frame, {row_count:,} × {column_count}",
        lambda: read_table(standard_path, ReadOptions()),
        {"pandas.read_csv": lambda: pd.read_csv(standard_path)},
        check_results,
    )
    yield Case(
        f"The same with a title and decimal commas, {row_count:,} × {column_count}",
        lambda: read_table(european_path, ReadOptions()),
        {"pandas.read_csv": lambda: pd.read_csv(european_path, sep=";", decimal=",", skiprows=2)},
        check_results,
    )
