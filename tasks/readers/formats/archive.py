"""Zip archives that contain tables."""

import lzma
import zipfile
import zlib
from pathlib import PurePosixPath

import msgspec

from eigenhouse.configs.reading import ReadOptions
from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.content import Content, get_size, open_content
from eigenhouse.tasks.readers.layout.sections import format_tables, match_table
from eigenhouse.tasks.readers.limits import check_decompressed_size
from eigenhouse.tasks.readers.names import is_table_file

WORKBOOK_MEMBER = "xl/workbook.xml"
ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, ValueError)


def extract_table(content: Content, location: str, options: ReadOptions) -> tuple[Content, ReadOptions]:
    """Return the archive's only table file, or the one that `options.table` names, and the options for it.

    A workbook, which is also a zip archive, is returned unchanged. Raise `InputError` if the archive is
    corrupt, has no unambiguous table or exceeds a size limit.
    """
    try:
        with open_content(content) as stream, zipfile.ZipFile(stream) as archive:
            if WORKBOOK_MEMBER in archive.namelist():
                return content, options
            names = [name for name in archive.namelist() if is_table_file(PurePosixPath(name))]
            if not names:
                raise InputError(
                    f"{location} is a zip archive but not an .xlsx workbook, and contains no table file. "
                    "Save the table as .xlsx or CSV."
                )
            if len(names) > 1:
                if options.table is None:
                    raise InputError(
                        f"{location} contains multiple files: {format_tables(names)}. Select one with --table."
                    )
                names = [names[match_table(names, options.table, location)]]
                options = msgspec.structs.replace(options, table=None)
            size = archive.getinfo(names[0]).file_size
            check_decompressed_size(size, get_size(content), location)
            with archive.open(names[0]) as member:
                return member.read(size), options
    except InputError:
        raise
    except ARCHIVE_ERRORS as error:
        raise InputError(
            f"{location} cannot be read as an Excel workbook or zip archive ({error}). Save or download it again."
        ) from None
