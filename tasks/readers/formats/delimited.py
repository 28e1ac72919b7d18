"""CSV and other delimited text, parsed by Arrow."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Literal

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from eigenhouse.arrays import IntArray
from eigenhouse.configs.reading import DecimalMark, ReadOptions
from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.content import (
    Content,
    build_decoding_error,
    get_size,
    iter_blocks,
    open_arrow_stream,
    open_content,
    read_bytes,
    transcode_to_utf8,
)
from eigenhouse.tasks.readers.formats.dialect import Dialect, detect_delimiter, detect_dialect, split_rows
from eigenhouse.tasks.readers.formats.whitespace import convert_to_tabs, is_aligned
from eigenhouse.tasks.readers.inference.cells import MISSING_VALUES
from eigenhouse.tasks.readers.inference.missing_codes import KEEP_CODES, find_declared_codes
from eigenhouse.tasks.readers.inference.numbers import detect_plain_decimal_mark
from eigenhouse.tasks.readers.layout.rows import is_comment, is_note
from eigenhouse.tasks.readers.layout.sections import BLOCK_SAMPLE_ROW_COUNT, Block, select_section
from eigenhouse.tasks.readers.layout.trimming import (
    MAX_FOOTER_ROWS,
    flag_empty_rows,
    log_skipped_footer,
    trim_table,
)
from eigenhouse.tasks.readers.limits import MAX_CELLS, MAX_COLUMNS, MAX_LINE_BYTES, check_shape
from eigenhouse.tasks.readers.names import ROW_NAME_COLUMN, casefold_names
from eigenhouse.tasks.readers.raw_table import RawTable

BLOCK_BYTES_PER_COLUMN = 8 << 10
# A file of a few megabytes is split into this many blocks, so that it keeps every thread busy.
MIN_BLOCK_COUNT, MIN_BLOCK_BYTES = 8, 1 << 17
# A larger file is searched for further tables only if it does not parse as one.
MAX_SCANNED_BYTES = 1 << 16
QUOTED_COMMA = re.compile(rb'"[^"\n,]*,\d[^"\n,]*"')
EMPTY_LINES = re.compile(rb"\n(?:[ \t,;]*+\r?\n)++")
# Arrow compares each cell with the missing values, which is slow if a negative number starts as one of them does.
DASHLESS_MISSING_VALUES = tuple(value for value in MISSING_VALUES if not value.startswith("-"))


class InvalidRowHandler:
    """Arrow's callback for a row with the wrong field count. Skips blank rows, comments and notes."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        self.invalid_row_count = 0
        # Each note with the number of valid rows above it. Notes are allowed only below the data.
        self.notes: list[tuple[int, list[str]]] = []
        self.has_failed = False

    def __call__(self, invalid_row: arrow_csv.InvalidRow) -> Literal["skip", "error"]:
        row = [cell.strip() for cell in next(csv.reader([invalid_row.text], delimiter=self.delimiter))]
        self.invalid_row_count += 1
        if _is_blank_or_comment(row):
            return "skip"
        if is_note(row) and len(self.notes) < MAX_FOOTER_ROWS:
            self.notes.append((invalid_row.number - self.invalid_row_count, row))
            return "skip"
        self.has_failed = True
        return "error"


def read_delimited(
    content: Content, location: str, options: ReadOptions, text_columns: Collection[str]
) -> RawTable:
    """Read delimited text. Columns of plain floats, except `text_columns`, are converted while parsing.

    Raise `InputError` if the text is undecodable or malformed, or exceeds a size limit.
    """
    # Arrow validates a clean table as it parses, so the other blocks are inspected only for any other file.
    content = transcode_to_utf8(content, location, options.encoding, block_count=1)

    def read_all_text() -> bytes:
        return read_bytes(content if options.encoding else transcode_to_utf8(content, location, None))

    try:
        delimiter = detect_delimiter(content, location)
        options = _add_declared_codes(content, options)
        if delimiter == " " and is_aligned(read_bytes(content, MAX_SCANNED_BYTES)):
            content, delimiter = convert_to_tabs(read_all_text().decode(), location), "\t"
        is_tried_whole = options.table is None and get_size(content) > MAX_SCANNED_BYTES
        if is_tried_whole:
            dialect = _detect_checked_dialect(content, location, delimiter, options)
            if not dialect.has_padded_quotes:
                table = _try_clean_table(content, dialect, location, options, text_columns)
                if table is not None:
                    return table
        text = read_all_text()
        is_tried_whole &= len(text) == get_size(content)
        return _read_section(text, delimiter, location, options, text_columns, is_tried_whole)
    except UnicodeError:
        raise build_decoding_error(location) from None
    except (csv.Error, pa.ArrowInvalid) as error:
        if "UTF8" in str(error):
            raise build_decoding_error(location) from None
        raise InputError(
            f"{location} cannot be split into rows. Check for an unclosed quote, "
            f"or a line of more than {MAX_LINE_BYTES >> 20} MB."
        ) from None


def _add_declared_codes(content: Content, options: ReadOptions) -> ReadOptions:
    codes = find_declared_codes(read_bytes(content, 4096).decode(errors="ignore"))
    if not codes or KEEP_CODES in options.na_values:
        return options
    return msgspec.structs.replace(options, na_values=[*options.na_values, *codes])


def _detect_checked_dialect(content: Content, location: str, delimiter: str, options: ReadOptions) -> Dialect:
    dialect = detect_dialect(content, location, delimiter, options.header_rows)
    _check_cell_count(content, dialect, location)
    "".join(dialect.header).encode()  # raises UnicodeError if the header has undecodable bytes
    return dialect


def _read_section(
    text: bytes,
    delimiter: str,
    location: str,
    options: ReadOptions,
    text_columns: Collection[str],
    is_tried_whole: bool,
) -> RawTable:
    """Read the selected one of the tables in `text`. If `is_tried_whole`, all of it is not one clean table."""
    if b"\n" not in text:
        text = text.replace(b"\r", b"\n")
    section = select_section(_iter_text_blocks(text, delimiter), len(text), options.table, location)
    content = _pad_triangle(text[section.start : section.end], delimiter)
    dialect = _detect_checked_dialect(content, location, delimiter, options)
    dialect = replace(
        dialect, header_line_count=dialect.header_line_count + text.count(b"\n", 0, section.start)
    )
    if dialect.has_padded_quotes:
        content, dialect = _remove_quote_padding(content, dialect), replace(dialect, data_offset=0)
    is_unclean = is_tried_whole and content == text
    table = None if is_unclean else _try_clean_table(content, dialect, location, options, text_columns)
    if table is None and len(content) > MAX_SCANNED_BYTES:  # often only a footer is at fault
        table = _try_clean_table(
            content, dialect, location, options, text_columns, InvalidRowHandler(delimiter)
        )
    if table is None:
        handler = InvalidRowHandler(delimiter)
        try:
            data = _parse_rows(content, dialect, invalid_row_handler=handler)
        except pa.ArrowInvalid:
            if not handler.has_failed:
                raise
            raise _build_field_count_error(content, dialect, location) from None
        table = _build_raw_table(content, dialect, location, options, data, notes=handler.notes)
    return replace(table, notes=(*section.notes, *table.notes))


def _iter_text_blocks(text: bytes, delimiter: str) -> Iterator[Block]:
    start = quote_count = scanned_end = 0
    for end, next_start in [*(match.span() for match in EMPTY_LINES.finditer(text)), (len(text), len(text))]:
        quote_count, scanned_end = quote_count + text.count(b'"', scanned_end, end), end
        if quote_count % 2 == 0 or end == len(text):  # else the empty line is inside a quoted cell
            lines = text[start : min(end, start + MAX_LINE_BYTES)].split(b"\n", BLOCK_SAMPLE_ROW_COUNT)
            sample = b"\n".join(lines[:BLOCK_SAMPLE_ROW_COUNT]).decode("utf-8-sig", "replace")
            yield Block(start, end, split_rows(sample.splitlines()[:BLOCK_SAMPLE_ROW_COUNT], delimiter)[0])
            start = next_start


def _pad_triangle(text: bytes, delimiter: str) -> bytes:
    """Pad a lower triangular matrix, in which each row has one more field than the row above."""
    separator = delimiter.encode()
    counts = [line.count(separator) for line in text[:MAX_SCANNED_BYTES].split(b"\n", 4)[:4]]
    if len(counts) < 4 or counts[1:] != [counts[1], counts[1] + 1, counts[1] + 2]:
        return text
    lines = text.rstrip(b"\r\n").split(b"\n", MAX_COLUMNS)
    counts = [line.count(separator) for line in lines]
    if counts[1:] != list(range(counts[1], counts[1] + len(lines) - 1)):
        return text
    return b"\n".join(
        line.rstrip(b"\r") + separator * (counts[-1] - count) * (index > 0 or count < counts[1])
        for index, (line, count) in enumerate(zip(lines, counts, strict=True))
    )


def _try_clean_table(
    content: Content,
    dialect: Dialect,
    location: str,
    options: ReadOptions,
    text_columns: Collection[str],
    handler: InvalidRowHandler | None = None,
) -> RawTable | None:
    """Convert the floats while parsing, or return None if the cells must be inspected as text."""
    mark, float_columns = _find_float_columns(content, dialect, options, text_columns)
    try:
        data = _parse_float_rows(content, dialect, float_columns, mark, handler)
    except pa.ArrowInvalid:
        return None
    # After conversion to floats, a row of NA, which is data, is indistinguishable from an empty row.
    if float_columns and flag_empty_rows(data).any():
        return None
    return _build_raw_table(content, dialect, location, options, data, mark, handler.notes if handler else ())


def _build_raw_table(
    content: Content,
    dialect: Dialect,
    location: str,
    options: ReadOptions,
    data: pa.Table,
    mark: DecimalMark | None = None,
    notes: Sequence[tuple[int, list[str]]] = (),
) -> RawTable:
    check_shape(data.num_rows, data.num_columns, location)

    @cache
    def read_line_numbers() -> IntArray:
        records = _iter_records(content, dialect)
        return np.fromiter((number for number, row in records if len(row) == len(dialect.header)), np.int64)

    untrimmed = RawTable(
        location,
        options,
        dialect.header,
        data,
        lambda row_index: f"line {read_line_numbers()[row_index]}",
        decimal_marks=frozenset([mark] if mark else []),
        is_comma_separated=dialect.delimiter == ",",
        has_quoted_numbers=dialect.has_quoted_numbers,
        header_rows=dialect.header_rows,
        notes=dialect.notes,
    )
    _check_unclosed_quote(content, untrimmed)
    table, end_index = trim_table(untrimmed)
    for preceding_row_count, note in notes:
        if preceding_row_count < end_index or not end_index:
            raise _build_field_count_error(content, dialect, location)
        log_skipped_footer(location, note)
    return table


def _find_float_columns(
    content: Content, dialect: Dialect, options: ReadOptions, text_columns: Collection[str]
) -> tuple[DecimalMark | None, set[str]]:
    """Return the decimal mark and names of the columns whose sample Arrow can convert to floats directly."""
    label_keys = casefold_names([*text_columns, ROW_NAME_COLUMN])
    rows = [row for row in dialect.sample if len(row) == len(dialect.header)]
    columns = zip(dialect.column_names, zip(*rows, strict=True), strict=False)

    @cache
    def may_group_digits() -> bool:
        """A writer that groups with points has a decimal comma, which it must quote between commas."""
        if dialect.delimiter != "," or dialect.has_quoted_numbers:
            return True
        return any(b'"' in block and QUOTED_COMMA.search(block) for block in iter_blocks(content))

    def detect_mark(cells: Sequence[str]) -> DecimalMark | None:
        if mark := detect_plain_decimal_mark(cells):
            return mark
        mark = detect_plain_decimal_mark(cells, may_group=False)
        return mark if mark == "point" and not may_group_digits() else None

    marks = {name: detect_mark(cells) for name, cells in columns if name.casefold() not in label_keys}
    mark = options.decimal or next(filter(None, marks.values()), None)
    names = {name for name, column_mark in marks.items() if mark and column_mark == mark}
    return (mark if names else None), names


def _parse_float_rows(
    content: Content,
    dialect: Dialect,
    float_columns: Collection[str],
    mark: DecimalMark | None,
    handler: InvalidRowHandler | None,
) -> pa.Table:
    """Parse without the dash markers, unless a float column has one. A `handler` counts rows, so it runs once."""
    if handler is None:
        try:
            return _parse_rows(content, dialect, float_columns, mark, missing_values=DASHLESS_MISSING_VALUES)
        except pa.ArrowInvalid as error:
            if not re.search(r"invalid value '--?'", str(error)):
                raise
    return _parse_rows(content, dialect, float_columns, mark, handler)


def _parse_rows(
    content: Content,
    dialect: Dialect,
    float_columns: Collection[str] = (),
    mark: DecimalMark | None = None,
    invalid_row_handler: InvalidRowHandler | None = None,
    missing_values: Sequence[str] = MISSING_VALUES,
) -> pa.Table:
    names = dialect.column_names
    schema = pa.schema([(name, pa.float64() if name in float_columns else pa.string()) for name in names])
    if not read_bytes(content, 1, dialect.data_offset):
        return schema.empty_table()
    # A line that spans a whole block is an error, so the last attempt has blocks of the line limit.
    size = get_size(content)
    block_bytes = MAX_LINE_BYTES if invalid_row_handler else min(size // MIN_BLOCK_COUNT, MAX_LINE_BYTES)
    block_bytes = max(block_bytes, MIN_BLOCK_BYTES, BLOCK_BYTES_PER_COLUMN * len(names))
    with open_arrow_stream(content) as stream:
        stream.seek(dialect.data_offset)
        return arrow_csv.read_csv(
            stream,
            arrow_csv.ReadOptions(
                column_names=names,
                use_threads=invalid_row_handler is None and size > block_bytes,
                block_size=block_bytes,
            ),
            arrow_csv.ParseOptions(
                delimiter=dialect.delimiter,
                newlines_in_values=dialect.has_quotes or invalid_row_handler is not None,
                invalid_row_handler=invalid_row_handler,
            ),
            # With a complete schema, Arrow frees each block's text as soon as it is converted.
            arrow_csv.ConvertOptions(
                column_types=schema, null_values=missing_values, decimal_point="," if mark == "comma" else "."
            ),
        )


def _iter_records(content: Content, dialect: Dialect) -> Iterator[tuple[int, list[str]]]:
    """Yield each row after the number of its first line, which Arrow does not report."""
    with open_content(content) as stream:
        stream.seek(dialect.data_offset)
        text = io.TextIOWrapper(stream, "utf-8", newline="")
        reader = csv.reader(text, delimiter=dialect.delimiter, skipinitialspace=dialect.has_padded_quotes)
        line_number = dialect.header_line_count + 1
        for row in reader:
            yield line_number, row
            line_number = dialect.header_line_count + reader.line_num + 1


def _remove_quote_padding(content: Content, dialect: Dialect) -> bytes:
    """Rewrite the data rows, because Arrow treats a quote after a space as a literal character."""
    text = io.StringIO()
    csv.writer(text, delimiter=dialect.delimiter).writerows(row for _, row in _iter_records(content, dialect))
    return text.getvalue().encode()


def _is_blank_or_comment(row: list[str]) -> bool:
    return not "".join(row).strip() or is_comment(row)


def _build_field_count_error(content: Content, dialect: Dialect, location: str) -> InputError:
    width = len(dialect.header)
    records = _iter_records(content, dialect)
    line_number, row = next(
        (number, row) for number, row in records if len(row) != width and not _is_blank_or_comment(row)
    )
    is_cut_off = len(row) < width and not any(later_row for _, later_row in records)
    advice = (
        "If the file is truncated, save or download it again; otherwise correct that line."
        if is_cut_off
        else "Correct that line. If the header is wrong, set --header-rows; separate tables with an empty line."
    )
    return InputError(
        f"{location}, line {line_number}: {dialect.delimiter.join(row)[:80]!r} has {len(row)} fields, but the "
        f"header has {width}. {advice}"
    )


def _check_unclosed_quote(content: Content, table: RawTable) -> None:
    """Detect an unclosed quote in the last column, which makes the rest of the file one cell."""
    last_cell = table.data.columns[-1][-1].as_py() if len(table) else None
    if isinstance(last_cell, str) and last_cell:
        unclosed_suffix = b'"' + last_cell.encode()
        if read_bytes(content, offset=max(0, get_size(content) - len(unclosed_suffix))) == unclosed_suffix:
            raise table.get_column(table.column_names[-1]).build_error(
                len(table) - 1, "has no closing quote, so the file may be truncated"
            )


def _check_cell_count(content: Content, dialect: Dialect, location: str) -> None:
    """Count lines before parsing, unless the sample puts the file below a tenth of `MAX_CELLS`."""
    cells = [cell for row in dialect.sample for cell in row]
    sample_bytes = len("".join(cells)) + len(cells)
    if get_size(content) * len(cells) <= sample_bytes * MAX_CELLS / 10:
        return
    line_terminator = read_bytes(content, 1, dialect.data_offset - 1)[0] if dialect.data_offset else ord("\n")
    line_count = -dialect.header_line_count
    for block in iter_blocks(content):
        line_count += int(np.count_nonzero(np.frombuffer(block, np.uint8) == line_terminator))
        check_shape(line_count, len(dialect.header), location)
