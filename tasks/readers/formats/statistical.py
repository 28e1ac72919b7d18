"""SPSS, Stata and SAS files, parsed by ReadStat, which makes declared missing values null."""

import io
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyreadstat

from eigenhouse.configs.reading import ReadOptions
from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.limits import check_shape
from eigenhouse.tasks.readers.raw_table import RawTable
from eigenhouse.tasks.readers.typed import build_typed_table

READERS: dict[str, Callable[..., Any]] = {
    "SPSS": pyreadstat.read_sav,
    "Stata": pyreadstat.read_dta,
    "SAS": pyreadstat.read_sas7bdat,
}


def read_statistical(content: bytes, format_name: str, location: str, options: ReadOptions) -> RawTable:
    """Read a file in the format `format_name`. Labelled values keep their codes.

    Raise `InputError` if it is corrupt or exceeds a size limit.
    """
    read = READERS[format_name]
    try:
        _, metadata = read(io.BytesIO(content), metadataonly=True, encoding=options.encoding)
        check_shape(metadata.number_rows or 0, metadata.number_columns, location)
        frame, _ = read(io.BytesIO(content), encoding=options.encoding)
        table = pa.Table.from_pandas(frame, preserve_index=False)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        raise InputError(
            f"{location} cannot be read as {format_name} data ({error}). Save it again, or export it as CSV."
        ) from None
    return build_typed_table(table, location, options)
