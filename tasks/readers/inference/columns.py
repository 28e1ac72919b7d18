"""Infers each column's type. An invalid cell is an error; it never silently changes the column's type."""

import math
import re
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pandas as pd

from eigenhouse.arrays import BoolArray, DateArray, FloatArray, IntArray
from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.inference.cells import (
    MISSING_TEXT_VALUES,
    MISSING_VALUES,
    clean_cells,
    format_cell,
    is_text,
    try_cast,
)
from eigenhouse.tasks.readers.inference.dates import (
    DATE_COLUMN_NAME,
    convert_numbers_to_dates,
    is_compact_date,
    is_date,
    parse_formatted_dates,
)
from eigenhouse.tasks.readers.inference.numbers import (
    MAX_EXACT_INTEGER,
    are_identifiers,
    may_have_numbers,
    parse_plain_integers,
)
from eigenhouse.tasks.readers.inference.raw_column import RawColumn
from eigenhouse.tasks.readers.layout.rows import is_number
from eigenhouse.tasks.readers.limits import MAX_VARIABLES, build_variable_limit_error
from eigenhouse.tasks.readers.names import ROW_NAME_COLUMN, casefold_names

type InferredColumn = FloatArray | IntArray | DateArray | pd.Series | pa.ChunkedArray

DATE_SAMPLE_SIZE = 40
CARDINALITY_SAMPLE_SIZE = 1000
MIN_PARALLEL_ROWS, MAX_THREADS = 50_000, 4
MONTH_COLUMN_NAMES = ("month", "yearmonth", "year_month", "ym", "monat", "mois", "mes", "time")


def infer_frame(
    columns: Sequence[RawColumn],
    location: str,
    label_columns: Collection[str],
    required_columns: Collection[str] | None,
) -> pd.DataFrame:
    """Convert `columns` to a DataFrame of numbers, dates and text. Names match case-insensitively.

    Args:
        label_columns: Columns that become dates or text, never numbers.
        required_columns: Columns in which an invalid cell is an error; None means all. Any other
            column with an invalid cell becomes text, unless it is a label or named like a date.

    Raises:
        InputError: There are no rows, a cell is invalid or ambiguous, or all columns are required
            and more than `MAX_VARIABLES` are numeric.
    """
    if not columns or not len(columns[0].values):
        raise InputError(f"{location} has a header but no rows.")
    label_keys = casefold_names(label_columns)
    required_names = [column.name for column in columns] if required_columns is None else required_columns
    required_keys = casefold_names(required_names) | label_keys

    def infer_or_keep_text(column: RawColumn) -> InferredColumn:
        key = column.name.casefold()
        try:
            return infer_column(column, is_label=key in label_keys, is_first=column is columns[0])
        except InputError:
            # Unparsed dates would misorder the rows, even if the column is not required.
            if key in required_keys or DATE_COLUMN_NAME.search(column.name):
                raise
            return column.parse_text()

    with ThreadPoolExecutor(min(pa.cpu_count(), MAX_THREADS)) as pool:  # Arrow releases the GIL
        map_columns = pool.map if len(columns[0].values) >= MIN_PARALLEL_ROWS else map
        inferred = list(map_columns(infer_or_keep_text, columns))
    table = pa.table(inferred, [column.name for column in columns])
    variable_count = sum(map(_is_numeric_type, table.schema.types))
    if variable_count > MAX_VARIABLES and required_columns is None:
        raise build_variable_limit_error(variable_count, location)
    return table.to_pandas()  # consolidates the floats into one block, which a fit uses without a copy


def infer_column(column: RawColumn, *, is_label: bool, is_first: bool) -> InferredColumn:
    """Convert a non-empty `column` to numbers, dates or text; a label never becomes numbers.

    `is_first` marks a table's first column. Raise `InputError` for an invalid or ambiguous cell.
    """
    is_measurement = not (is_label or column.options.na_values or DATE_COLUMN_NAME.fullmatch(column.name))
    if is_measurement and _are_finite_fractions(column.values):
        return column.values
    if (dates := _cast_iso_dates(column)) is not None or (
        dates := _infer_compact_dates(column, is_first)
    ) is not None:
        return dates
    has_date_format = bool(column.options.date_format) and (is_first or is_label)
    is_plain = not (
        is_label or has_date_format or column.missing_codes or DATE_COLUMN_NAME.fullmatch(column.name)
    )
    if is_plain and is_text(column.values) and (integers := parse_plain_integers(column.values)) is not None:
        return integers
    if (dates := _infer_dates(column, is_first)) is not None:
        return dates
    if is_label:
        return column.parse_text(missing_values=("",))  # NA is also the country code of Namibia
    return _infer_numbers_or_text(column)


def _cast_iso_dates(column: RawColumn) -> DateArray | None:
    """Return the dates if every cell is an ISO date, which needs no cleaning, else None."""
    if not is_text(column.values) or column.options.date_format or column.get_cell(0)[4:8:3] != "--":
        return None
    timestamps = try_cast(column.values, pa.timestamp("us"))
    return None if timestamps is None else timestamps.to_numpy()


def _infer_compact_dates(column: RawColumn, is_first: bool) -> DateArray | None:
    """Return the dates of a first or month column in which every cell is like 20240131 or 202401, else None."""
    has_month_name = column.name.casefold() in MONTH_COLUMN_NAMES
    if (
        not (is_first or has_month_name)
        or not is_compact_date(column.get_cell(0))
        or column.options.date_format
    ):
        return None
    dates = column.parse_dates().values
    lengths = pc.min_max(pc.binary_length(pc.utf8_trim_whitespace(column.values.cast(pa.string()))))
    if np.isnat(dates).any() or lengths["min"] != lengths["max"]:
        return None
    if has_month_name or column.name == ROW_NAME_COLUMN:
        return dates
    # Under any other name they could be amounts, unless they are ordered like a series.
    if re.search(r"(?i)(id|no|nr|number|code)\W*$", column.name):
        return None
    steps = np.diff(dates).astype(np.int64)
    return dates if len(steps) > 2 and ((steps >= 0).all() or (steps <= 0).all()) else None


def _infer_dates(column: RawColumn, is_first: bool) -> DateArray | pd.Series | None:
    """Return the dates, text if some are partial dates, or None if this is not a date column."""
    if not pa.types.is_timestamp(column.values.type) and not _is_date_like(column, is_first):
        return None
    dates, is_invalid = column.parse_dates()
    if 2 * is_invalid.sum() > (~np.isnat(dates) | is_invalid).sum() and column.options.date_order is None:
        return None
    if not is_invalid.any():
        return dates
    # Seasons such as 2012-13, and bare years among release dates, are labels: no day is imputed.
    partial_date_pattern = r"\d{4}[-/]\d\d" if is_first else r"\d{4}([-/]\d\d)?"
    texts = column.parse_text()
    if texts[is_invalid].str.fullmatch(partial_date_pattern).all():
        return texts
    raise column.build_error(
        int(is_invalid.argmax()),
        "is not a date, unlike the rest of its column. Correct or clear the cell, or set --date-format",
    )


def _is_date_like(column: RawColumn, is_first: bool) -> bool:
    if column.options.date_format and (
        is_first or DATE_COLUMN_NAME.search(column.name) or _has_words(column)
    ):
        sample = clean_cells(column.values.slice(0, DATE_SAMPLE_SIZE).cast(pa.string()))
        if not np.isnat(parse_formatted_dates(sample, column.options.date_format).values).all():
            return True
    if not is_text(column.values) and not DATE_COLUMN_NAME.search(column.name):
        return False
    sample = _sample_cells(column.values)
    # `Sales to date` can be near 45,000, so numbers are dates only if the whole name is a date name.
    is_numeric = bool(sample) and all(cell.replace(".", "", 1).isdecimal() for cell in sample)
    if is_numeric and DATE_COLUMN_NAME.fullmatch(column.name):
        return not np.isnat(convert_numbers_to_dates(np.array(sample, float))).any()
    return 2 * sum(1 for cell in sample if is_date(" ".join(cell.split()))) >= max(len(sample), 1)


def _sample_cells(cells: pa.ChunkedArray) -> list[str]:
    """Return up to `DATE_SAMPLE_SIZE` evenly spaced cells that are not missing."""

    def take_sample(cells: pa.ChunkedArray) -> list[str]:
        step = len(cells) // DATE_SAMPLE_SIZE + 1
        return [format_cell(cells[index].as_py()) for index in range(0, len(cells), step)]

    if set(sample := take_sample(cells)).isdisjoint(MISSING_VALUES):  # spares a pass over the column
        return sample
    return take_sample((clean_cells(cells) if is_text(cells) else cells).drop_null())


def _has_words(column: RawColumn) -> bool:
    return is_text(column.values) and not re.fullmatch(r"[-+]?\d*[.,]?\d*", column.get_cell(0))


def _parse_labels(column: RawColumn) -> pd.Series:
    """Return the column as text. Among unique values, such as country codes, `NA` is a value too."""
    texts = column.parse_text(MISSING_TEXT_VALUES + column.missing_codes)
    is_missing = texts.isna().to_numpy()
    has_one_na = is_missing.sum() == 1 and column.get_cell(is_missing.argmax()) == "NA"
    if has_one_na and len(texts) > 2 and texts.is_unique:
        return texts.fillna("NA")
    return texts


def _infer_numbers_or_text(column: RawColumn) -> InferredColumn:
    cells = column.values
    if is_text(cells) and _has_no_numbers(column):
        return _parse_labels(column)
    numbers, is_invalid = column.parse_numbers()
    if is_text(cells):
        if is_invalid.any() and _is_mostly_text(cells, numbers, is_invalid):
            return _parse_labels(column)
        if are_identifiers(pc.utf8_trim_whitespace(cells), numbers):
            return column.parse_text()
    if is_invalid.any():
        raise column.build_error(
            int(is_invalid.argmax()),
            "is not a number, unlike the rest of its column. "
            "Correct or clear the cell, or omit the column with --columns. If it means a missing value, set --na-values"
            + (". If this row is part of the header, set --header-rows" if is_invalid[0] else ""),
        )
    if _are_integers(numbers[:100]) and _are_integers(numbers):
        return numbers.astype(np.int64)
    is_identifier = pa.types.is_integer(cells.type) and (np.abs(numbers) >= MAX_EXACT_INTEGER).any()
    return column.parse_text() if is_identifier else numbers


def _has_no_numbers(column: RawColumn) -> bool:
    """One pass that spares a column of names the search for units and decimal marks."""
    first_cell = column.get_cell(0)
    is_missing = first_cell in MISSING_VALUES + column.missing_codes
    if is_missing or not re.search(r"[^\W\d]", first_cell) or is_number(first_cell):
        return False
    sample = column.values.slice(0, CARDINALITY_SAMPLE_SIZE)
    has_repeats = 2 * len(sample.unique()) <= len(sample)
    return not may_have_numbers(pa.chunked_array([column.values.unique()]) if has_repeats else column.values)


def _is_numeric_type(data_type: pa.DataType) -> bool:
    return pa.types.is_floating(data_type) or pa.types.is_integer(data_type)


def _are_finite_fractions(cells: pa.ChunkedArray) -> bool:
    """Return whether `cells` are floats that need no conversion. A sum is finite only if every value is."""
    if not pa.types.is_floating(cells.type):
        return False
    total = pc.sum(cells, min_count=0).as_py()
    return math.isfinite(total) and not (total.is_integer() and _are_integers(cells.slice(0, 100).to_numpy()))


def _are_integers(numbers: FloatArray) -> bool:
    return bool(((numbers == np.floor(numbers)) & (np.abs(numbers) < MAX_EXACT_INTEGER)).all())


def _is_mostly_text(cells: pa.ChunkedArray, numbers: FloatArray, is_invalid: BoolArray) -> bool:
    """Compare distinct values too: varied numbers among repeats of `missing` are still a numeric column."""
    valid_numbers = numbers[~np.isnan(numbers)]
    if len(valid_numbers) >= is_invalid.sum():
        return False
    if not len(valid_numbers):
        return True
    return len(np.unique(valid_numbers)) <= pc.count_distinct(cells.filter(is_invalid)).as_py()
