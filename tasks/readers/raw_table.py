"""A file's table before type inference, with the position of each row in the file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from eigenhouse.arrays import FloatArray, IntArray
from eigenhouse.configs.reading import DecimalMark, ReadOptions
from eigenhouse.tasks.readers.inference.cells import format_cell
from eigenhouse.tasks.readers.inference.raw_column import RawColumn, detect_table_marks
from eigenhouse.tasks.readers.names import find_row_name_columns, make_name_key, make_unique_names


@dataclass(frozen=True)
class RawTable:
    """Columns of Arrow strings, or of numbers and timestamps where the parser already converted them.

    Attributes:
        location: The file name or URL, for messages.
        header: The original column titles.
        data: The cells, with the column names `make_unique_names(header)`.
        locate_row: Maps a row index to its position in the file, such as `line 7`.
        stored_numbers: For each spreadsheet column of mixed types, the numeric cells, NaN elsewhere.
        decimal_marks: The marks of the columns that the parser already converted.
        header_rows: The original rows above the data from which `header` was merged, one cell per column.
        column_locators: Replaces `locate_row` for the columns whose rows were moved to align them.
        notes: What the reader decided, as sentences for the user.
    """

    location: str
    options: ReadOptions
    header: Sequence[str]
    data: pa.Table
    locate_row: Callable[[int], str]
    stored_numbers: Mapping[str, FloatArray] = field(default_factory=dict)
    decimal_marks: frozenset[DecimalMark] = frozenset()
    is_comma_separated: bool = False
    has_quoted_numbers: bool = False
    header_rows: Sequence[Sequence[str]] = ()
    column_locators: Mapping[str, Callable[[int], str]] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def __len__(self) -> int:
        return self.data.num_rows

    @cached_property
    def column_names(self) -> list[str]:
        """The unique column names."""
        return self.data.column_names

    @cached_property
    def row_name_columns(self) -> list[str]:
        """The names of the columns that R or pandas wrote as row names."""
        return find_row_name_columns(self.header, self.column_names)

    def find_column(self, *candidates: str) -> str | None:
        """Return the column that matches the earliest candidate, ignoring case, spaces and punctuation."""
        names_by_key = {make_name_key(name): name for name in reversed(self.column_names)}
        return next(
            (names_by_key[key] for key in map(make_name_key, candidates) if key in names_by_key), None
        )

    def get_column(self, name: str) -> RawColumn:
        """Return the column `name`, without copying its cells."""
        return RawColumn(
            name,
            self.data[name],
            self.location,
            self.options,
            self.column_locators.get(name, self.locate_row),
            lambda: self._table_marks,
            self.stored_numbers.get(name),
            self.is_comma_separated,
            self.has_quoted_numbers,
        )

    def get_columns(self) -> list[RawColumn]:
        """Return all columns in order."""
        return [self.get_column(name) for name in self.column_names]

    def get_row(self, row_index: int | np.integer) -> list[str]:
        """Return the cells of one row as trimmed text."""
        return [format_cell(column[row_index].as_py()) for column in self._columns]

    def take_rows(self, indices: IntArray) -> RawTable:
        """Return the rows at the ascending `indices`, which keep their positions in the file."""
        is_contiguous = len(indices) > 0 and indices[-1] - indices[0] == len(indices) - 1
        return replace(
            self,
            data=self.data.slice(indices[0], len(indices)) if is_contiguous else self.data.take(indices),
            locate_row=lambda row_index: self.locate_row(int(indices[row_index])),
            stored_numbers={name: numbers[indices] for name, numbers in self.stored_numbers.items()},
            column_locators={
                name: lambda row_index, locate=locate: locate(int(indices[row_index]))
                for name, locate in self.column_locators.items()
            },
        )

    def take_columns(self, indices: Sequence[int], titles: Sequence[str] | None = None) -> RawTable:
        """Return the columns at `indices`, with their own titles or with `titles`."""
        header = [self.header[index] for index in indices] if titles is None else titles
        names = dict(
            zip((self.column_names[index] for index in indices), make_unique_names(header), strict=True)
        )
        return replace(
            self,
            header=header,
            data=self.data.select(list(indices)).rename_columns(list(names.values())),
            stored_numbers={names[name]: x for name, x in self.stored_numbers.items() if name in names},
            header_rows=[[row[index] for index in indices] for row in self.header_rows],
            column_locators={names[name]: x for name, x in self.column_locators.items() if name in names},
        )

    def format_location(self, row_index: int | np.integer) -> str:
        """Return the file and position of a row, such as `prices.csv, line 7`."""
        return f"{self.location}, {self.locate_row(int(row_index))}"

    @cached_property
    def _columns(self) -> list[pa.ChunkedArray]:
        return self.data.columns

    @cached_property
    def _table_marks(self) -> frozenset[DecimalMark]:
        return self.decimal_marks | detect_table_marks(self.get_columns())
