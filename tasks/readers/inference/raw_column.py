"""One column before type inference: the input that files and typed tables share."""

from collections.abc import Callable, Collection, Generator, Iterable
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pandas as pd

from eigenhouse.arrays import DateArray, FloatArray
from eigenhouse.configs.reading import DecimalMark, ReadOptions
from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.inference.cells import (
    MISSING_TEXT_VALUES,
    MISSING_VALUES,
    AmbiguousCellError,
    ParsedColumn,
    clean_cells,
    format_cell,
    is_text,
    mask_cells,
    match_cells,
    normalize_unicode,
    try_cast,
)
from eigenhouse.tasks.readers.inference.dates import (
    FUTURE_DATE_NAME,
    OrderResolver,
    convert_numbers_to_dates,
    parse_dates,
    parse_formatted_dates,
)
from eigenhouse.tasks.readers.inference.missing_codes import mask_codes, select_codes
from eigenhouse.tasks.readers.inference.numbers import detect_decimal_mark, parse_numbers


def format_row_number(row_index: int) -> str:
    """Return the 1-based position of a row in a table that has no line numbers."""
    return f"row {row_index + 1}"


@dataclass(frozen=True)
class RawColumn:
    """A column of Arrow strings, numbers or timestamps, with the context for parsing it and for errors.

    Attributes:
        location: The file or table, for messages.
        locate_row: Maps a row index to its position in `location`, such as `line 7`.
        get_table_marks: Returns the decimal marks that the table's columns determine. It is called
            only if this column's mark is ambiguous.
        stored_numbers: For a spreadsheet column of mixed types, the numeric cells, NaN elsewhere.
    """

    name: str
    values: pa.ChunkedArray
    location: str
    options: ReadOptions
    locate_row: Callable[[int], str] = format_row_number
    get_table_marks: Callable[[], Collection[DecimalMark]] = frozenset
    stored_numbers: FloatArray | None = None
    is_comma_separated: bool = False
    has_quoted_numbers: bool = False

    @property
    def missing_codes(self) -> tuple[str, ...]:
        """The entries of the option `na_values` for this column."""
        return select_codes(self.options.na_values, self.name)

    def get_cell(self, row_index: int | np.integer) -> str:
        """Return the cell at `row_index` as trimmed text."""
        return format_cell(self.values[int(row_index)].as_py())

    def build_error(self, row_index: int, problem: str) -> InputError:
        """Return an error that gives the position and text of the cell at `row_index`, then `problem`."""
        position = f"{self.location}, {self.locate_row(int(row_index))}, column {self.name!r}"
        return InputError(f"{position}: {self.get_cell(row_index)[:80]!r} {problem}.")

    def get_text_cells(self) -> pa.ChunkedArray:
        """Return the trimmed cells, null where a cell is missing or stored as a number."""
        cells = clean_cells(self.values.cast(pa.string()), MISSING_VALUES + self.missing_codes)
        return cells if self.stored_numbers is None else mask_cells(cells, ~np.isnan(self.stored_numbers))

    def parse_text(self, missing_values: tuple[str, ...] = MISSING_TEXT_VALUES) -> pd.Series:
        """Return the cells as trimmed NFC strings, with each of `missing_values` as missing."""
        values = self.values
        if pa.types.is_floating(values.type):  # Arrow would format a large integral float as 1e+10
            values = try_cast(values, pa.int64()) or values
        texts = normalize_unicode(clean_cells(values.cast(pa.string()), missing_values), "NFC")
        return pd.Series(pd.array(texts, dtype="str"))

    def parse_numbers(self) -> ParsedColumn[FloatArray]:
        """Parse the cells as float64. Raise `InputError` if the decimal mark is ambiguous."""
        if pa.types.is_integer(self.values.type) or pa.types.is_floating(self.values.type):
            numbers = self.values.cast(pa.float64(), safe=False).to_numpy()
            numbers = mask_codes(numbers, self.missing_codes)
            is_infinite = np.isinf(numbers)
            return ParsedColumn(
                np.where(is_infinite, np.nan, numbers) if is_infinite.any() else numbers, is_infinite
            )
        with self._translate_ambiguity():
            numbers, is_invalid = parse_numbers(
                self.get_text_cells(), self.options.decimal, self._resolve_mark
            )
        if self.stored_numbers is not None:
            numbers = np.where(np.isnan(self.stored_numbers), numbers, self.stored_numbers)
        return ParsedColumn(mask_codes(numbers, self.missing_codes), is_invalid)

    def is_mostly_numeric(self) -> bool:
        """Return whether the column has a number, and at least as many numbers as invalid cells."""
        numbers, is_invalid = self.parse_numbers()
        return bool(np.isfinite(numbers).sum() >= max(is_invalid.sum(), 1))

    def parse_dates(
        self, resolve_order: OrderResolver | None = None, utc_offset_hours: int = 0
    ) -> ParsedColumn[DateArray]:
        """Parse the cells as datetime64[us]; the parameters are those of `dates.parse_dates`.

        Serial numbers are accepted too, so call this only on a column that should contain dates.
        Raise `InputError` if the date order is mixed or ambiguous.
        """
        if pa.types.is_timestamp(self.values.type):
            return ParsedColumn(
                _drop_time_zone(self.values, utc_offset_hours), np.zeros(len(self.values), bool)
            )
        cells = clean_cells(self.values.cast(pa.string()))
        if self.options.date_format:
            formatted = parse_formatted_dates(cells, self.options.date_format)
            if not np.isnat(formatted.values).all():  # else this column has another format
                return formatted
        with self._translate_ambiguity():
            dates, is_invalid = parse_dates(
                cells,
                self.options.date_order,
                resolve_order,
                utc_offset_hours,
                bool(FUTURE_DATE_NAME.search(self.name)),
            )
        if is_invalid.any():
            serials = mask_cells(cells, ~match_cells(cells, r"\d{5,8}(?:\.\d+)?"))
            dates = np.where(
                is_invalid, convert_numbers_to_dates(serials.cast(pa.float64()).to_numpy()), dates
            )
        return ParsedColumn(dates, is_invalid & np.isnat(dates))

    def _resolve_mark(self) -> DecimalMark | None:
        table_marks = self.get_table_marks()
        if len(table_marks) == 1:
            return next(iter(table_marks))
        has_commas = pc.any(pc.match_substring(self.values, ",")).as_py()
        # A writer that quotes numbers may use a decimal comma: then "1.234" beside "987" has a separator.
        is_mixed = self.has_quoted_numbers and match_cells(self.get_text_cells(), r"-?[1-9]\d\d").any()
        return "point" if self.is_comma_separated and not has_commas and not is_mixed else None

    @contextmanager
    def _translate_ambiguity(self) -> Generator[None]:
        try:
            yield
        except AmbiguousCellError as error:
            raise self.build_error(error.row_index, str(error)) from None


def detect_table_marks(columns: Iterable[RawColumn]) -> set[DecimalMark]:
    """Return the decimal marks that the text columns among `columns` determine."""
    marks = (detect_decimal_mark(column.get_text_cells()) for column in columns if is_text(column.values))
    return {mark for mark in marks if mark}


def _drop_time_zone(timestamps: pa.ChunkedArray, utc_offset_hours: int) -> DateArray:
    """Return naive times at UTC + `utc_offset_hours`, or the local dates if all times are local midnight."""
    if timestamps.type.tz is None:
        return timestamps.to_numpy()
    local_times = pc.local_timestamp(timestamps).to_numpy()
    if ((local_times == local_times.astype("datetime64[D]")) | np.isnat(local_times)).all():
        return local_times
    return timestamps.to_numpy() + np.timedelta64(utc_offset_hours, "h")
