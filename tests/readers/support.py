"""Helpers that write a synthetic file to the test's working directory and read it back."""

from pathlib import Path

import openpyxl

from eigenhouse.configs.reading import ReadOptions
from eigenhouse.tasks.readers.reader import read_annotated_frame


def write_file(content, name="table.csv"):
    """Write text or bytes to `name` and return its path."""
    path = Path(name)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_workbook(name="table.xlsx", **sheets):
    """Write one sheet per keyword, each a list of rows, and return the workbook's path."""
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(name)
    return Path(name)


def read_content(content, *, text_columns=(), required_columns=None, **options):
    """Read a path, text or bytes with `read_annotated_frame`."""
    path = content if isinstance(content, Path) else write_file(content)
    return read_annotated_frame(
        path, ReadOptions(**options), text_columns=text_columns, required_columns=required_columns
    ).frame


def read_column(*cells, **options):
    """Read `cells` from a file whose other column determines no decimal mark or date order."""
    body = "".join(f"r{index};{cell}\n" for index, cell in enumerate(cells))
    return read_content("label;x\n" + body, **options)["x"]
