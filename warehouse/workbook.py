"""Writes query results as an Excel workbook. Text is always written as text, never as a formula or link.

Worksheets are rendered a column at a time with Arrow, because XlsxWriter makes several Python calls per cell.
XlsxWriter writes the other parts of the package.
"""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from html import escape
from itertools import count, groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyRelation
from xlsxwriter import Workbook
from xlsxwriter.utility import xl_col_to_name

from eigenhouse.errors import InputError

# Excel's limits.
MAX_DATA_ROWS = 1_048_575
MAX_COLUMNS = 16_384
MAX_TEXT_LENGTH = 32_767
MAX_SHEET_NAME_LENGTH = 31

FETCH_ROW_COUNT = 10_000
# A cell's `s` attribute is a position in this tuple, from 1.
STYLES = ({"bold": True}, {"num_format": "yyyy-mm-dd"}, {"num_format": "yyyy-mm-dd hh:mm:ss"})
# A character that XML forbids or normalises, or an underscore that would begin the escape of one.
ESCAPED_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9a-fA-F]{4})")
SHEET_START = (
    '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
    '<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main">'
    '<sheetViews><sheetView workbookViewId="0">'
    '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>'
    '</sheetView></sheetViews><cols>{columns}</cols><sheetData><row r="1">{header}</row>'
)
SHEET_END = "</sheetData></worksheet>"


class CellType(NamedTuple):
    """A value that meets the SQL `condition` is stored as `number`, in a cell with `attributes`. Any other is text."""

    condition: str
    number: str = "{0}::DOUBLE"
    attributes: str = ""


TEXT = CellType("false", "NULL::DOUBLE")
# Earlier dates are absent from Excel or, in 1900, off by one. 25569 is the serial number of 1970-01-01.
DATE = CellType("year({0}) BETWEEN 1901 AND 9999", "epoch({0}) / 86400 + 25569", ' s="2"')
EXACT_NUMBER_TYPES = (
    "decimal",
    *(
        f"{sign}{name}"
        for sign in ("", "u")
        for name in ("tinyint", "smallint", "integer", "bigint", "hugeint")
    ),
)
CELL_TYPES = {
    "boolean": CellType("true", attributes=' t="b"'),
    "date": DATE,
    **dict.fromkeys(("double", "float"), CellType("isfinite({0})")),
    **dict.fromkeys(EXACT_NUMBER_TYPES, CellType("abs({0}::DOUBLE) < 1e15")),
    **{f"timestamp{unit}": DATE._replace(attributes=' s="3"') for unit in ("", "_s", "_ms", "_ns")},
}


def write_workbook(
    path: Path,
    relations: Iterable[tuple[str, DuckDBPyRelation]],
    advance: Callable[[float], None] = lambda _: None,
) -> None:
    """Write one sheet per name and relation, in constant memory. Rows past Excel's limit continue on further sheets.

    `advance` receives the number of rows written. Raises InputError if a text or a row exceeds Excel's limits.
    """
    sheet_names: list[str] = []
    with (
        ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive,
        TemporaryDirectory() as directory,
        ThreadPoolExecutor(1) as executor,  # compresses one sheet while the next is rendered
    ):
        compression = executor.submit(lambda: None)
        for name, relation in relations:
            if len(relation.columns) > MAX_COLUMNS:
                raise InputError(
                    f"{name} has more than Excel's {MAX_COLUMNS:,} columns. Write Parquet instead."
                )
            cell_types = [CELL_TYPES.get(column_type.id, TEXT) for column_type in relation.types]
            for _, batches in groupby(_iter_batches(relation, cell_types), itemgetter(0)):
                sheet_names.append(_choose_sheet_name(name, sheet_names))
                sheet_path = Path(directory, f"sheet{len(sheet_names)}.xml")
                with sheet_path.open("wb") as file:
                    file.write(_render_sheet_start(relation.columns).encode())
                    for _, row_offset, batch in batches:
                        file.write(_render_rows(batch, cell_types, row_offset + 2, sheet_names[-1]))
                        advance(len(batch))
                    file.write(SHEET_END.encode())
                compression.result()
                compression = executor.submit(_move_sheet, sheet_path, archive)
        compression.result()
        _write_other_parts(archive, sheet_names)


def _choose_sheet_name(name: str, sheet_names: Sequence[str]) -> str:
    name = re.sub(r"[][:*?/\\']", "_", name)
    used_names = {*map(str.casefold, sheet_names), "history"}
    suffixes = (f" {number}" if number > 1 else "" for number in count(1))
    candidates = (name[: MAX_SHEET_NAME_LENGTH - len(suffix)] + suffix for suffix in suffixes)
    return next(candidate for candidate in candidates if candidate.casefold() not in used_names)


def _iter_batches(
    relation: DuckDBPyRelation, cell_types: Sequence[CellType]
) -> Iterator[tuple[int, int, pa.RecordBatch]]:
    """Yield a sheet's index, a row offset in it and a batch. Each column becomes one of numbers and one of texts."""
    projection = ", ".join(
        f"CASE WHEN {condition} THEN {number} END, CASE WHEN {condition} THEN NULL ELSE {{0}}::VARCHAR END".format(
            f"#{position}"
        )
        for position, (condition, number, _) in enumerate(cell_types, 1)
    )
    reader = relation.project(projection).to_arrow_reader(FETCH_ROW_COUNT)
    yield 0, 0, pa.RecordBatch.from_pylist([], reader.schema)  # a result without rows has a sheet too
    row_count = 0
    for batch in reader:
        start = 0
        while start < len(batch):
            sheet_index, row_offset = divmod(row_count + start, MAX_DATA_ROWS)
            yield sheet_index, row_offset, batch.slice(start, MAX_DATA_ROWS - row_offset)
            start += MAX_DATA_ROWS - row_offset
        row_count += len(batch)


def _render_sheet_start(titles: Sequence[str]) -> str:
    widths = (max(len(title) + 2, 19 if title.endswith("_at") else 12) for title in titles)
    return SHEET_START.format(
        columns="".join(
            f'<col min="{number}" max="{number}" width="{min(width + 1, 255)}" customWidth="1"/>'
            for number, width in enumerate(widths, 1)
        ),
        header="".join(
            f'<c r="{xl_col_to_name(index)}1" s="1{_render_text(title[:MAX_TEXT_LENGTH])}'
            for index, title in enumerate(titles)
        ),
    )


def _render_rows(
    batch: pa.RecordBatch, cell_types: Sequence[CellType], first_row_number: int, sheet_name: str
) -> pa.Buffer | bytes:
    """Return the `row` elements of a batch of `_iter_batches`."""
    if not len(batch):
        return b""
    row_numbers = pa.arange(first_row_number, first_row_number + len(batch)).cast(pa.large_string())
    cells = []
    for index, cell_type in enumerate(cell_types):
        numbers, texts = batch.column(2 * index), batch.column(2 * index + 1)
        cell_start = (f'<c r="{xl_col_to_name(index)}', row_numbers)
        if numbers.null_count < len(batch):
            values = numbers.cast(pa.large_string())
            cells.append(_concatenate(*cell_start, f'"{cell_type.attributes}><v>', values, "</v></c>"))
        if texts.null_count < len(batch):
            encoded = texts.dictionary_encode()
            distinct_texts = encoded.dictionary.to_pylist()
            if len(longest_text := max(distinct_texts, key=len)) > MAX_TEXT_LENGTH:
                raise InputError(
                    f"Row {first_row_number + texts.index(longest_text).as_py()} of {sheet_name} has a text of "
                    f"{len(longest_text):,} characters, and an Excel cell holds {MAX_TEXT_LENGTH:,}. "
                    "Write Parquet instead."
                )
            rendered_texts = pa.array(list(map(_render_text, distinct_texts)), pa.large_string())
            cells.append(_concatenate(*cell_start, rendered_texts.take(encoded.indices)))
    rows = _concatenate('<row r="', row_numbers, '">', *cells, "</row>", null_handling="replace")
    return rows.buffers()[2][: pc.sum(pc.binary_length(rows)).as_py()]


def _render_text(text: str) -> str:
    """Return a text cell, from the closing quote of its preceding attribute."""
    text = ESCAPED_PATTERN.sub(lambda match: f"_x{ord(match[0]):04X}_", escape(text, quote=False))
    attribute = "" if text == text.strip() else ' xml:space="preserve"'
    return f'" t="inlineStr"><is><t{attribute}>{text}</t></is></c>'


def _concatenate(*parts: str | pa.Array, null_handling: str = "emit_null") -> pa.LargeStringArray:
    arguments = (
        pa.scalar(part, pa.large_string()) if isinstance(part, str) else part for part in (*parts, "")
    )
    return pc.binary_join_element_wise(*arguments, null_handling=null_handling)


def _move_sheet(sheet_path: Path, archive: ZipFile) -> None:
    """A file, unlike a stream, has a known size, so a small one avoids Zip64, which some spreadsheets cannot read."""
    archive.write(sheet_path, f"xl/worksheets/{sheet_path.name}")
    sheet_path.unlink()


def _write_other_parts(archive: ZipFile, sheet_names: Sequence[str]) -> None:
    """Copy every part but the worksheets from an empty workbook that has `sheet_names` and `STYLES`."""
    buffer = io.BytesIO()
    with Workbook(buffer, {"in_memory": True}) as workbook:
        sheets = [workbook.add_worksheet(name) for name in sheet_names]
        for index, style in enumerate(STYLES):  # styles are numbered in the order of their first use
            sheets[0].write_blank(index, 0, None, workbook.add_format(style))
    with ZipFile(buffer) as template:
        for name in template.namelist():
            if not name.startswith("xl/worksheets/"):
                archive.writestr(name, template.read(name))
