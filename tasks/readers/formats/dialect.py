"""Detects a delimited file's delimiter, header and first data row from its first lines."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.content import Content, open_content
from eigenhouse.tasks.readers.formats.whitespace import split_fields
from eigenhouse.tasks.readers.layout.header import detect_header
from eigenhouse.tasks.readers.layout.rows import SAMPLE_ROW_COUNT, Row, has_number, is_comment, pad_row
from eigenhouse.tasks.readers.limits import MAX_LINE_BYTES, check_shape
from eigenhouse.tasks.readers.names import make_unique_names

# In tie-break order: the rarer a character is inside cells, the higher its priority.
DELIMITERS = "\t;|,"
REGULAR_SAMPLE_LINE_COUNT = 24
# Excel takes the delimiter from a first line such as `sep=;`.
SEPARATOR_DIRECTIVE = re.compile(r'\ufeff?"?sep=([\t -~])"?\W*')
csv.field_size_limit(MAX_LINE_BYTES)


@dataclass(frozen=True)
class Dialect:
    """The structure of a delimited file.

    Attributes:
        header: One title per field of a data row.
        sample: The first data rows, with trimmed cells.
        data_offset: The number of bytes before the first data row.
        header_line_count: The number of lines before the first data row.
        has_padded_quotes: Whether a space separates a delimiter from an opening quote.
    """

    delimiter: str
    header: list[str]
    sample: list[list[str]]
    data_offset: int
    header_line_count: int
    has_quotes: bool
    has_padded_quotes: bool
    has_quoted_numbers: bool
    header_rows: list[Row]
    notes: list[str]

    @cached_property
    def column_names(self) -> list[str]:
        """The unique names of the titles in `header`."""
        return make_unique_names(self.header)


def detect_delimiter(content: Content, location: str) -> str:
    """Detect the delimiter of UTF-8 `content`. A space stands for any run of whitespace."""
    lines = _read_first_lines(content, location)
    directive = SEPARATOR_DIRECTIVE.fullmatch(lines[0]) if lines else None
    return directive[1] if directive else _detect_delimiter(_clean_lines(lines))


def detect_dialect(content: Content, location: str, delimiter: str, header_row_count: int | None) -> Dialect:
    """Detect the dialect of UTF-8 `content`. `header_row_count` is the option `header_rows`.

    Raise `InputError` if it is empty, has no header or exceeds a size limit, and `csv.Error` if it is malformed.
    """
    lines = _read_first_lines(content, location)
    rows, end_line_numbers = split_rows(_clean_lines(lines), delimiter)
    width, _ = _find_modal_width(rows)
    check_shape(1, width, location)
    table_rows = [[] if _is_preamble(row, width) else row for row in rows]
    header = detect_header(table_rows, location, header_row_count)
    sample = list(filter(any, table_rows[header.end_index :]))
    width, _ = _find_modal_width(sample)
    header_line_count = end_line_numbers[header.end_index - 1] if header.end_index else 0
    titles = _align_header(list(header.titles), [row for row in sample if len(row) == width], delimiter)
    data_text = "".join(lines[header_line_count:])
    return Dialect(
        delimiter,
        titles,
        sample,
        data_offset=len("".join(lines[:header_line_count]).encode(errors="surrogateescape")),
        header_line_count=header_line_count,
        has_quotes='"' in data_text,
        has_padded_quotes=delimiter != " " and f'{delimiter} "' in data_text,
        has_quoted_numbers=bool(re.search(r'"-?\d+\.\d{3}"', data_text)) if '"' in data_text else False,
        header_rows=[pad_row(row, len(titles)) for row in header.rows],
        notes=header.notes if header_row_count is None else [],
    )


def _clean_lines(lines: list[str]) -> list[str]:
    first_lines = [
        "\n" if SEPARATOR_DIRECTIVE.fullmatch(line) else line.removeprefix("\ufeff") for line in lines[:1]
    ]
    return first_lines + lines[1:]


def _read_first_lines(content: Content, location: str) -> list[str]:
    with open_content(content) as stream:
        text = io.TextIOWrapper(stream, "utf-8", "surrogateescape", newline="")
        lines: list[str] = []
        size = 0
        while len(lines) < SAMPLE_ROW_COUNT and (line := text.readline(MAX_LINE_BYTES)):
            size += len(line)
            if size >= MAX_LINE_BYTES:
                if not lines:
                    raise InputError(
                        f"{location} has a line of more than {MAX_LINE_BYTES >> 20} MB, the limit."
                    )
                break
            lines.append(line)
            if len(lines) == REGULAR_SAMPLE_LINE_COUNT and _are_regular(lines):
                break
    return lines


def _are_regular(lines: list[str]) -> bool:
    """Return whether `lines` are one header and rows of numbers, so that a longer sample adds nothing."""
    field_counts = {sum(map(line.count, DELIMITERS)) for line in lines}
    return len(field_counts) == 1 and all(line.rstrip()[-1:].isdigit() for line in lines[1:])


def split_rows(lines: list[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """Return the rows of trimmed cells, and the number of each row's last line."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    records = [(list(map(str.strip, row)), reader.line_num) for row in reader]
    return [row for row, _ in records], [line_number for _, line_number in records]


def _find_modal_width(rows: list[list[str]]) -> tuple[int, int]:
    """Return the most common field count above 1, and the number of rows that have it."""
    widths = Counter(len(row) for row in reversed(rows) if len(row) > 1 and not is_comment(row))
    return widths.most_common(1)[0] if widths else (1, 0)


def _detect_delimiter(lines: list[str]) -> str:
    text = "".join(lines)
    candidates = [delimiter for delimiter in DELIMITERS + " " if delimiter in text]
    if len(candidates) == 1 and candidates != [" "]:
        return candidates[0]
    scores = {
        delimiter: _find_modal_width(split_rows(lines, delimiter)[0])[1]
        for delimiter in candidates
        if delimiter != " "
    }
    best_delimiter = max(DELIMITERS, key=lambda delimiter: scores.get(delimiter, 0))
    # R's write.table uses a space as the delimiter and quotes every name.
    if re.match(r'"[^"]*" "', text):
        return " "
    word_rows = [split_fields(line) for line in lines if not line.isspace()]
    # Decimal commas between spaces are not delimiters, and leave the header without a comma.
    has_decimal_commas = (
        best_delimiter == "," and not re.search(r"\D,|,\D|\d,\d+,", text) and "," not in lines[0]
    )
    if scores.get(best_delimiter) and not (has_decimal_commas and all(len(row) > 1 for row in word_rows)):
        return best_delimiter
    is_regular = _find_modal_width(word_rows)[1] >= max(2, len(word_rows) - 1) and len(word_rows[0]) > 1
    numeric_row_count = sum(len(row) > 2 and has_number(row[-1:]) for row in word_rows)
    return " " if is_regular or 2 * numeric_row_count >= max(len(word_rows), 3) else ","


def _is_preamble(row: list[str], width: int) -> bool:
    return is_comment(row) and (len(row) != width or not all(row))


def _align_header(header: list[str], sample: list[list[str]], delimiter: str) -> list[str]:
    """Resize `header` to the rows' width if a trailing delimiter or R's row names explain the difference."""
    if not sample:
        return header
    width = len(sample[0])
    if len(header) >= width:
        return header if any(header[width:]) else header[:width]
    if not any(any(row[len(header) :]) for row in sample):
        return header + [""] * (width - len(header))
    has_row_names = len({row[0] for row in sample}) == len(sample) and (len(header) > 1 or delimiter != ",")
    return ["", *header] if len(header) == width - 1 and has_row_names else header
