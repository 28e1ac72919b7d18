import bz2
import gzip
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.limits import MAX_VARIABLES
from tests.readers.support import read_content, write_file, write_workbook

# Reads each file with 400 MB of address space beyond the imports, and prints each error.
MEMORY_LIMITED_SCRIPT = """
import resource, sys
from pathlib import Path
import psutil, pyarrow.parquet, python_calamine
from eigenhouse.errors import InputError
from eigenhouse.configs.reading import ReadOptions
from eigenhouse.tasks.readers.reader import read_table

read_table(Path("small.parquet"), ReadOptions())
limit = psutil.Process().memory_info().vms + (400 << 20)
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
for name in sys.argv[1:]:
    try:
        read_table(Path(name), ReadOptions())
    except InputError as error:
        print(error)
"""


def make_wide_csv(column_count):
    return (
        ",".join(f"x{index}" for index in range(column_count))
        + "\n"
        + ",".join(["1.5"] * column_count)
        + "\n"
    )


@pytest.mark.slow
def test_variable_limit_is_exact():
    assert read_content(make_wide_csv(MAX_VARIABLES)).shape == (1, MAX_VARIABLES)
    with pytest.raises(InputError, match="2,001 columns, and the limit is 2,000 variables"):
        read_content(make_wide_csv(MAX_VARIABLES + 1))


def write_shared_string_workbook(name, text, row_count):
    """Store `text` once as a shared string, as Excel does. openpyxl would write it into each cell."""
    cells = "".join(
        f'<row r="{index}"><c r="A{index}" t="s"><v>0</v></c></row>' for index in range(1, row_count + 1)
    )
    parts = {
        "xl/sharedStrings.xml": f"<sst><si><t>{text}</t></si></sst>",
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{cells}</sheetData></worksheet>",
    }
    with (
        zipfile.ZipFile(write_workbook(data=[])) as template,
        zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as workbook,
    ):
        for part in {*template.namelist(), *parts}:
            workbook.writestr(part, parts.get(part) or template.read(part))
    return Path(name)


def test_short_shared_string_is_read():
    assert (
        read_content(write_shared_string_workbook("text.xlsx", "word", row_count=3))["word"].tolist()
        == ["word"] * 2
    )


def write_oversized_files():
    """Write files that each require 1 GB or more, and return the expected error text by file name."""
    zeros = b"0,0\n" * (1 << 20)
    write_file(gzip.compress(zeros) * 1000, "bomb.csv.gz")
    write_file(bz2.compress(b"RDX3\nX\n" + bytes(1 << 22)) * 1000, "bomb.rda")
    write_file(make_wide_csv(50_000), "wide.csv")
    write_file("x" * (3 << 20), "line.csv")
    with Path("cells.csv").open("w") as file:
        file.write(make_wide_csv(2000))
        file.writelines(["," * 1999 + "\n"] * 100_000)

    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["BXA1000000"] = 1
    workbook.save("corner.xlsx")
    with (
        zipfile.ZipFile(write_workbook("bomb.xlsx", data=[["a"]]), "a", zipfile.ZIP_DEFLATED) as archive,
        archive.open("xl/padding.xml", "w") as member,
    ):
        member.writelines([zeros] * 12)

    write_shared_string_workbook("text.xlsx", "x" * 32_000, row_count=50_000)

    pq.write_table(pa.table({"x": [1.5]}), "small.parquet")
    nulls = pa.nulls(1_000_000, pa.int8())
    pq.write_table(pa.table({f"x{index}": nulls for index in range(201)}), "cells.parquet")
    long_strings = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * 100_000])
    pq.write_table(
        pa.table({"text": long_strings}), "text.parquet", store_schema=False, write_statistics=False
    )
    return {
        **dict.fromkeys(
            ["bomb.csv.gz", "bomb.rda", "bomb.xlsx", "text.xlsx"], "more than 200 times its size"
        ),
        **dict.fromkeys(["cells.csv", "cells.parquet"], "more than 200,000,000 cells"),
        "wide.csv": "the limit is 2,000 variables",
        "line.csv": "a line of more than 1 MB",
        "corner.xlsx": "more than 25,000,000 cells",
        "text.parquet": "more than 2 GB",
    }


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_oversized_files_are_rejected_under_memory_limit():
    expected = write_oversized_files()
    child = subprocess.run(
        [sys.executable, "-c", MEMORY_LIMITED_SCRIPT, *expected], capture_output=True, text=True
    )
    Path("cells.csv").unlink()
    assert child.returncode == 0, child.stderr
    for message, (name, cause) in zip(child.stdout.splitlines(), expected.items(), strict=True):
        assert message.startswith(name)
        assert cause in message
