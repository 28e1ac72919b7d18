"""Excel workbooks, parsed by calamine."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from itertools import groupby
from string import ascii_letters, digits

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from eigenhouse.arrays import IntArray
from eigenhouse.configs.reading import ReadOptions
from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.content import BLOCK_BYTES, Content, get_size, open_content
from eigenhouse.tasks.readers.formats.selection import select_table
from eigenhouse.tasks.readers.inference.cells import format_cell
from eigenhouse.tasks.readers.layout.header import detect_header
from eigenhouse.tasks.readers.layout.rows import SAMPLE_ROW_COUNT
from eigenhouse.tasks.readers.layout.sections import BLOCK_SAMPLE_ROW_COUNT, Block, select_section
from eigenhouse.tasks.readers.layout.trimming import trim_table
from eigenhouse.tasks.readers.limits import MAX_SHEET_CELLS, check_decompressed_size, check_shape
from eigenhouse.tasks.readers.names import make_unique_names
from eigenhouse.tasks.readers.raw_table import RawTable

# The address of a non-empty cell. A formatted but empty cell is a self-closing element.
CELL_ADDRESS = re.compile(rb"""r=["']([A-Za-z]+\d+)["'][^>/]*>""")
SHARED_STRING = re.compile(rb"<(?:\w+:)?si[ />]")
SHARED_STRING_REFERENCE = re.compile(rb"""t=["']s["'][^>]*>\s*<(?:\w+:)?v>(\d{1,12})<""")
WORKBOOK_ERRORS = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


def read_excel(content: Content, location: str, options: ReadOptions) -> RawTable:
    """Read one sheet of an .xlsx or .xls workbook. A hidden sheet is read only if `options.sheet` names it.

    Raise `InputError` if the workbook is corrupt, has no unambiguous table or exceeds a size limit.
    """
    try:
        with open_content(content) as stream:
            if stream.read(2) == b"PK":
                _check_archive(zipfile.ZipFile(stream), get_size(content), location)
            stream.seek(0)
            workbook = CalamineWorkbook.from_filelike(stream)
        sheets = {
            metadata.name: workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
            for metadata in workbook.sheets_metadata
            if metadata.typ == SheetTypeEnum.WorkSheet
            and (options.sheet is not None or metadata.visible == SheetVisibleEnum.Visible)
        }
    except WORKBOOK_ERRORS as error:
        raise InputError(
            f"{location} cannot be read as an Excel workbook ({error}). Save it again as .xlsx or CSV."
        ) from None
    shapes = {name: (sheet.height - 1, sheet.width) for name, sheet in sheets.items() if sheet.height}
    sheet = sheets[select_table(shapes, options.sheet, location, "sheet")]
    check_shape(sheet.height, sheet.width, location, MAX_SHEET_CELLS)
    return _build_raw_table(sheet.to_python(), (sheet.start or (0, 0))[0], location, options)


def _build_raw_table(
    rows: Sequence[Sequence[object]], row_offset: int, location: str, options: ReadOptions
) -> RawTable:
    section = select_section(_iter_blocks(rows), len(rows), options.table, location)
    rows = rows[section.start : section.end]
    header_row_count = options.header_rows
    if header_row_count and not section.start:  # the option counts from the top of the sheet
        header_row_count = max(header_row_count - row_offset, 0)
    header = detect_header(_format_rows(rows[:SAMPLE_ROW_COUNT]), location, header_row_count)
    names = make_unique_names(header.titles)
    columns, stored_numbers = [], {}
    for name, *cells in zip(names, *rows[header.end_index :], strict=True):
        if set(map(type, cells)) <= {int, float}:
            columns.append(pa.array(np.array(cells, float)))
            continue
        numbers = np.array([cell if type(cell) in (int, float) else np.nan for cell in cells], float)
        is_non_numeric = np.isnan(numbers)
        if is_non_numeric.sum() == cells.count(""):
            columns.append(pa.array(numbers, mask=is_non_numeric))
            continue
        columns.append(pa.array(map(_format_excel_cell, cells), pa.string()))
        if not is_non_numeric.all():
            stored_numbers[name] = numbers
    first_row_number = row_offset + section.start + header.end_index + 1
    table = RawTable(
        location,
        options,
        header.titles,
        pa.table(columns, names),
        lambda row_index: f"row {first_row_number + row_index}",
        stored_numbers,
        header_rows=header.rows,
        notes=[*section.notes, *(header.notes if header_row_count is None else ())],
    )
    return trim_table(table)[0]


def _iter_blocks(rows: Sequence[Sequence[object]]) -> Iterator[Block]:
    for is_empty, group in groupby(range(len(rows)), lambda index: rows[index].count("") == len(rows[index])):
        if not is_empty:
            indices = list(group)
            first_rows = _format_rows([rows[index] for index in indices[:BLOCK_SAMPLE_ROW_COUNT]])
            yield Block(indices[0], indices[-1] + 1, first_rows)


def _format_rows(rows: Sequence[Sequence[object]]) -> list[list[str]]:
    return [[_format_excel_cell(cell) for cell in row] for row in rows]


def _format_excel_cell(cell: object) -> str:
    return str(cell).upper() if isinstance(cell, bool) else format_cell(cell)


def _check_archive(archive: zipfile.ZipFile, compressed_bytes: int, location: str) -> None:
    """Check the size limits first: calamine allocates a sheet's bounding box and copies shared strings."""
    decompressed_bytes = sum(member.file_size for member in archive.infolist())
    check_decompressed_size(decompressed_bytes, compressed_bytes, location)
    string_sizes = _measure_shared_strings(archive)
    for member in archive.infolist():
        row_count, column_letters, overlap = 0, {b"A"}, b""
        with archive.open(member) as stream:  # reading also fails if the declared size is wrong
            while block := stream.read(BLOCK_BYTES):
                if "sheets/" in member.filename and (addresses := CELL_ADDRESS.findall(overlap + block)):
                    joined = b" ".join(addresses)
                    row_numbers = set(joined.translate(None, ascii_letters.encode()).split())
                    row_count = max(row_count, *(int(number[:12]) for number in row_numbers))
                    column_letters.update(joined.translate(None, digits.encode()).split())
                    references = np.array(SHARED_STRING_REFERENCE.findall(overlap + block), "S12")
                    decompressed_bytes += int(
                        string_sizes.take(references.astype(np.int64), mode="clip").sum()
                    )
                    check_decompressed_size(decompressed_bytes, compressed_bytes, location)
                overlap = block[-200:]
        check_shape(row_count, max(map(_parse_column_letters, column_letters)), location, MAX_SHEET_CELLS)


def _measure_shared_strings(archive: zipfile.ZipFile) -> IntArray:
    """Return the size in bytes of each shared string, followed by 0 for out-of-range references."""
    names = [name for name in archive.namelist() if name.lower().endswith("sharedstrings.xml")]
    strings = SHARED_STRING.split(archive.read(names[0]))[1:] if names else []
    return np.array([*map(len, strings), 0])


def _parse_column_letters(letters: bytes) -> int:
    numbered_letters = enumerate(reversed(letters[:6].upper()))
    return sum((letter - ord("A") + 1) * 26**exponent for exponent, letter in numbered_letters)
