"""Vectorised operations on columns of text cells."""

from functools import cache
from string import ascii_lowercase
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigenhouse.arrays import BoolArray

# In a text column, `-`, `.` or `None` can be a real value, so fewer markers apply.
MISSING_TEXT_VALUES = ("", "NA", "N/A", "#N/A", "<NA>")
_MISSING_MARKERS = ("na", "n/a", "n.a.", "#n/a", "#n/a n/a", "<na>", "nan", "nat", "null", "none", "nd")
_SPREADSHEET_ERRORS = (
    "#NULL! #DIV/0! #VALUE! #NUM! #REF! #NAME? #NV #WERT! #ZAHL! #BEZUG! #ND #NUL! #VALEUR! #NOMBRE! #NOM? #N/D "
    "#¡NULO! #¡DIV/0! #¡VALOR! #¡NUM! #¡REF! #¿NOMBRE? #NULO! #VALOR! #NÚM! #NOME? #VALORE! #RIF! #N/B #LEEG! "
    "#DEEL/0! #WAARDE! #GETAL! #VERW! #NAAM? #Н/Д #ПУСТО! #ДЕЛ/0! #ЗНАЧ! #ЧИСЛО! #ССЫЛКА! #ИМЯ?"
)
MISSING_VALUES = (
    *("", ".", "..", "-", "--", "–", "—", "?", "NaN", "NaT"),
    # Spreadsheet errors in several languages, Bloomberg's, Eurostat's and Stata's marks.
    *_SPREADSHEET_ERRORS.split(),
    *("k.A.", "k. A.", "n.d.", "n.v.t."),
    *(f"#N/A {reason}" for reason in ("Field Not Applicable", "Invalid Security", "Requesting Data...")),
    *(":", "...", "…", *(f".{letter}" for letter in ascii_lowercase)),
    *(convert(marker) for marker in _MISSING_MARKERS for convert in (str.lower, str.upper, str.title)),
)
MISSING_VALUE_SET = frozenset(MISSING_VALUES)


class ParsedColumn[Values](NamedTuple):
    """Parsed values, shape (rows,), which are NaN or NaT where a cell is missing or invalid."""

    values: Values
    is_invalid: BoolArray


class AmbiguousCellError(Exception):
    """The cell at `row_index` has two interpretations. The caller adds its file and line."""

    def __init__(self, row_index: int, problem: str) -> None:
        super().__init__(problem)
        self.row_index = row_index


def is_text(cells: pa.ChunkedArray) -> bool:
    """Return whether `cells` has the Arrow type `string`."""
    return pa.types.is_string(cells.type)


def clean_cells(cells: pa.ChunkedArray, missing_values: tuple[str, ...] = MISSING_VALUES) -> pa.ChunkedArray:
    """Trim whitespace and replace each of `missing_values` with null."""
    trimmed = pc.utf8_trim_whitespace(cells)
    return mask_cells(trimmed, pc.is_in(trimmed, _get_value_set(missing_values)))


@cache
def _get_value_set(values: tuple[str, ...]) -> pa.Array:
    return pa.array(values)


def mask_cells(cells: pa.ChunkedArray, is_masked: pa.ChunkedArray | BoolArray) -> pa.ChunkedArray:
    """Return `cells` with null where `is_masked` is true."""
    return pc.if_else(is_masked, pa.scalar(None, cells.type), cells) if pc.any(is_masked).as_py() else cells


def normalize_unicode(cells: pa.ChunkedArray, form: Literal["NFC", "NFKC"]) -> pa.ChunkedArray:
    """Convert `cells` to the Unicode normal `form`, and no-break and thin spaces to ASCII spaces."""
    if pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        return cells
    cells = pc.replace_substring_regex(cells, "[\u00a0\u2009\u202f]", " ")
    # Arrow's utf8_normalize decomposes but does not recompose.
    texts = cells.to_pandas()
    is_non_ascii = ~to_mask(pc.string_is_ascii(cells)) & flag_non_null(cells)
    texts[is_non_ascii] = texts[is_non_ascii].str.normalize(form)
    return pa.chunked_array(pa.table({"texts": texts})["texts"].cast(pa.string()))


def to_mask(flags: pa.ChunkedArray) -> BoolArray:
    """Convert Arrow booleans to a numpy mask, with null as false."""
    return np.asarray(pc.fill_null(flags, False) if flags.null_count else flags, dtype=bool)


def flag_non_null(cells: pa.ChunkedArray) -> BoolArray:
    """Return the mask of cells that are not null."""
    return to_mask(pc.is_valid(cells))


def match_cells(cells: pa.ChunkedArray, pattern: str) -> BoolArray:
    """Return the mask of cells that match the regular expression `pattern` in full."""
    return to_mask(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def try_cast(cells: pa.ChunkedArray, data_type: pa.DataType) -> pa.ChunkedArray | None:
    """Cast `cells` to `data_type`, or return None if any cell cannot be cast."""
    try:
        if len(cells) > 1000:  # a failing cast still visits every cell, so test a prefix first
            cells.slice(0, 100).cast(data_type)
        return cells.cast(data_type)
    except pa.ArrowInvalid:
        return None


def format_cell(value: object) -> str:
    """Return `value` as trimmed text: empty for None, and without `.0` for an integral float."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).strip()
