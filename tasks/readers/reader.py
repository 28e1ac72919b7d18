"""The entry points for reading files. The format is detected from the content, not the file name."""

import logging
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

lazy import pandas as pd

from eigenhouse.configs.reading import ReadOptions
from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.content import Content, decompress, read_bytes
from eigenhouse.tasks.readers.formats.delimited import read_delimited
from eigenhouse.tasks.readers.inference.columns import infer_frame
from eigenhouse.tasks.readers.inference.missing_codes import reject_probable_codes
from eigenhouse.tasks.readers.layout.series import align_series
from eigenhouse.tasks.readers.layout.titles import find_secondary_fields
from eigenhouse.tasks.readers.limits import release_arrow_memory
from eigenhouse.tasks.readers.parts import add_partition_columns, expand_paths, stack_frames
from eigenhouse.tasks.readers.raw_table import RawTable
lazy from eigenhouse.tasks.readers.formats.archive import extract_table
lazy from eigenhouse.tasks.readers.formats.excel import read_excel
lazy from eigenhouse.tasks.readers.formats.parquet import read_feather, read_parquet
lazy from eigenhouse.tasks.readers.formats.rdata import read_rdata
lazy from eigenhouse.tasks.readers.formats.statistical import read_statistical

logger = logging.getLogger(__name__)

ZIP_SIGNATURE = b"PK\x03\x04"
EXCEL_SIGNATURES = (ZIP_SIGNATURE, b"\xd0\xcf\x11\xe0")
RDATA_SIGNATURES = (b"RDX2\n", b"RDX3\n", b"RDA2\n", b"RDA3\n", b"X\n\0\0")
PARQUET_SIGNATURE = b"PAR1\x15"
FEATHER_SIGNATURE = b"ARROW1\0\0"
STATISTICAL_SIGNATURES = {
    "SPSS": rb"\$FL[23]",
    "Stata": rb"<stata_dta>|[\x6e-\x73][\x01\x02]\x01",
    "SAS": rb"\0{12}\xc2\xea\x81\x60",
}
UNSUPPORTED_FORMATS = {
    (b"<!doctype", b"<html", b"<?xml"): "a web page or XML",
    (b"%pdf",): "a PDF",
    (b'{"', b"[{", b"{\n", b"[\n", b"{\r", b"[\r"): "JSON",
}

type Frame = pd.DataFrame


class AnnotatedFrame(NamedTuple):
    """A file's table, and what the reader decided, as sentences for the user."""

    frame: Frame
    notes: Sequence[str]


def read_table(path: Path, options: ReadOptions) -> pd.DataFrame:
    """Read a file, or stack the files of a directory or glob, and log what the reader decided.

    Raise `InputError` as `read_annotated_frame` does, and for a probable missing-value code.
    """
    paths = expand_paths([path])
    frames = []
    for file_path in paths:
        frame, notes = read_annotated_frame(file_path, options)
        _log_notes(file_path.name, notes)
        frames.append(frame if len(paths) == 1 else add_partition_columns(frame, file_path, paths))
    frame = frames[0] if len(frames) == 1 else stack_frames(paths, frames)
    numeric_columns = [str(name) for name, dtype in frame.dtypes.items() if dtype.kind in "fi"]
    reject_probable_codes(frame, numeric_columns, options.na_values, path.name)
    return frame


def read_annotated_frame(
    path: Path,
    options: ReadOptions,
    *,
    text_columns: Collection[str] = (),
    required_columns: Collection[str] | None = None,
) -> AnnotatedFrame:
    """Read the file `path` as columns of numbers, dates or text. Names match case-insensitively.

    Args:
        text_columns: Columns that label rows, and so become dates or text, never numbers. An unnamed
            first column is named `row` and treated in the same way.
        required_columns: If given, an invalid cell in any other column makes that column text
            instead of raising an error.

    Raises:
        InputError: The file is unreadable, malformed or ambiguous, or exceeds a size limit.
    """
    table = _parse_content(path, path.name, options, text_columns)
    label_columns = [*text_columns, *table.row_name_columns]
    frame = infer_frame(table.get_columns(), path.name, label_columns, required_columns)
    notes = table.notes
    del table
    release_arrow_memory(frame.size)
    return AnnotatedFrame(frame, notes)


def read_raw_table(
    content: Content, location: str, options: ReadOptions, text_columns: Collection[str] = ()
) -> RawTable:
    """Read `content` without type inference, for a caller that knows the type of each column.

    `text_columns` of a delimited file are never converted to numbers. Raise `InputError`, naming
    `location`, if the content is unreadable or malformed, or exceeds a size limit.
    """
    table = _parse_content(content, location, options, text_columns)
    _log_notes(location, table.notes)
    # Under a single header row, `a:b` is the user's own name and not a merged ticker and field.
    if len(table.header_rows) > 1 and (fields := find_secondary_fields(table.column_names)):
        return table.take_columns(
            [index for index, name in enumerate(table.column_names) if name not in fields]
        )
    return table


def _log_notes(location: str, notes: Sequence[str]) -> None:
    for note in notes:
        logger.info("%s: %s", location, note)


def _parse_content(
    content: Content, location: str, options: ReadOptions, text_columns: Collection[str]
) -> RawTable:
    content = decompress(content, location)
    if read_bytes(content, 4) == ZIP_SIGNATURE:
        content, options = extract_table(content, location, options)
        content = decompress(content, location)
    prefix = read_bytes(content, 256)
    if prefix.startswith(EXCEL_SIGNATURES):
        return align_series(read_excel(content, location, options))
    if prefix.startswith(RDATA_SIGNATURES):
        return read_rdata(read_bytes(content), location, options)
    if prefix.startswith(PARQUET_SIGNATURE):
        return read_parquet(content, location, options)
    if prefix.startswith(FEATHER_SIGNATURE):
        return read_feather(content, location, options)
    for format_name, signature in STATISTICAL_SIGNATURES.items():
        if re.match(signature, prefix):
            return read_statistical(read_bytes(content), format_name, location, options)
    for signatures, format_name in UNSUPPORTED_FORMATS.items():
        if prefix.lstrip(b"\xef\xbb\xbf \r\n\t").lower().startswith(signatures):
            raise InputError(f"{location} is {format_name}, not a table. Save it as CSV, Excel or Parquet.")
    return align_series(read_delimited(content, location, options, text_columns))
