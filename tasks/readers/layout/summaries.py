"""Detects summary rows at either end of a table from their values, so the language of a label does not matter."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from enum import IntEnum
from functools import cache, cached_property
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np

from eigenhouse.arrays import FloatArray
from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.inference.dates import is_date
from eigenhouse.tasks.readers.layout.rows import Row, has_number, is_dated_row, is_number, is_text_cell
from eigenhouse.tasks.readers.raw_table import RawTable

type Statistic = Callable[[Sample], float]
# Returns the numbers of the column at an index, NaN elsewhere.
type ColumnReader = Callable[[int], FloatArray]

MAX_SUMMARY_ROWS = 10
# An unlabelled row is a summary if a data row would match a statistic with at most this probability.
MAX_COINCIDENCE = 1e-3
MAX_MATCHING_SHARE = 0.05
MIN_PROBABILITY = 1e-100
MIN_EXCERPT_ROWS = 5
MIN_PROVEN_STATISTICS = 2
# Each possible start of a block costs a pass over a column.
MAX_ROWS_FOR_UNKNOWN_BLOCKS = 20_000
MAX_UNKNOWN_LEADING_ROWS = 2
DECIMALS = re.compile(r"[.,](\d+)\D*$")
QUARTILE_LABELS = ("25%", "50%", "75%")
MOMENTS: tuple[Statistic, ...] = (
    lambda sample: sample.total,
    lambda sample: sample.total / sample.count,
    lambda sample: math.sqrt(sample.variance),
    lambda sample: math.sqrt(sample.variance * (1 - 1 / sample.count)),
    lambda sample: sample.variance,
    lambda sample: math.sqrt(sample.variance / sample.count),
    lambda sample: sample.compute_quantile(0.5),
)
SUM, MEAN, MEDIAN = MOMENTS[0], MOMENTS[1], MOMENTS[-1]
# An ordinary row can equal these, as the last row of a sorted table does, so they need other evidence.
ORDER_STATISTICS: tuple[Statistic, ...] = (
    lambda sample: float(sample.values.min()),
    lambda sample: float(sample.values.max()),
    lambda sample: sample.count,
    *(lambda sample, share=share: sample.compute_quantile(share) for share in (0.25, 0.75)),
)
_is_weighted_label = re.compile(r"(?i)weighted (average|avg|mean)").match
_is_summary_label = re.compile(
    r"(?i)(grand |sub|weighted )?"
    r"(totals?|totale|totaal|sum|summe|suma|somme|gesamt\w*|összesen|razem|итого|合計|合计|all"
    r"|average|avg|mean|mittelwert|moyenne|m[eé]dia|promedio|median|min(imum)?|max(imum)?|count|n"
    r"|sd|std|st(d|andard)?\.? ?dev(iation)?|variance)[.:]?"
).fullmatch


def drop_summary_rows(table: RawTable) -> RawTable:
    """Return `table` without its leading and trailing summary rows, with a note that lists them."""

    @cache
    def read_numbers(column_index: int) -> FloatArray:
        try:
            return table.get_column(table.column_names[column_index]).parse_numbers().values
        except InputError:  # type inference reports it
            return np.full(len(table), np.nan)

    rows, notes = find_data_rows(len(table), table.get_row, read_numbers)
    if not notes:
        return table
    return replace(table.take_rows(np.arange(rows.start, rows.stop)), notes=(*table.notes, *notes))


def find_data_rows(
    row_count: int, get_row: Callable[[int], Row], read_numbers: ColumnReader
) -> tuple[slice, list[str]]:
    """Return the rows between any leading and trailing summary rows, and the notes on those."""
    get_row = cache(get_row)

    def search_rows(rows: slice, max_row_count: int = MAX_SUMMARY_ROWS) -> list[str]:
        indices = range(row_count)[rows]
        return _find_trailing_rows(
            len(indices),
            lambda index: get_row(indices[index]),
            lambda index: read_numbers(index)[rows],
            max_row_count,
        )

    labelled_count = _count_labelled_rows(row_count, get_row)
    trailing = search_rows(slice(None))
    # A leading summary is not among the values from which a trailing one was computed.
    if not trailing and labelled_count:
        trailing = search_rows(slice(labelled_count, None))
    stop = row_count - len(trailing)
    max_row_count = MAX_SUMMARY_ROWS if labelled_count else MAX_UNKNOWN_LEADING_ROWS
    leading = search_rows(slice(stop - 1, None, -1), max_row_count)[::-1]  # they trail the reversed rows
    labels = leading + trailing
    notes = [_format_summary_note(labels)] if labels else _describe_retained_rows(row_count, get_row)
    return slice(len(leading), stop), notes


def _format_summary_note(labels: Sequence[str]) -> str:
    return f"Summary rows dropped: {', '.join(label[:40] or 'one without a label' for label in labels)}."


def _describe_retained_rows(row_count: int, get_row: Callable[[int], Row]) -> list[str]:
    """Return a note for a first or last row that has numbers and a summary label, but matches no statistic."""
    rows = {"first": get_row(0), "last": get_row(row_count - 1)} if row_count > 2 else {}
    return [
        f"The {position} row, {_get_label(row)!r}, matches no statistic of the others and is read as data."
        for position, row in rows.items()
        if _is_summary_label(_get_label(row)) and has_number(row)
    ]


def _find_trailing_rows(
    row_count: int,
    get_row: Callable[[int], Row],
    read_numbers: ColumnReader,
    max_row_count: int,
) -> list[str]:
    """Return the labels of the trailing rows whose values are statistics of the rows above them."""
    rows = list(islice(_iter_candidate_rows(row_count, get_row), max_row_count))[::-1]
    if not rows:
        return []
    first_row = get_row(0)
    has_ids_as_dates = is_dated_row(first_row)
    text_count = sum(map(is_text_cell, first_row)) if any(row.text_count > 1 for row in rows) else 0
    for start in range(len(rows)):
        block = rows[start:]
        # A row that fills several text columns, as the data rows do, is data, unless labels say otherwise.
        has_summary_labels = sum(row.has_summary_label for row in block) >= MIN_PROVEN_STATISTICS
        is_like_data = any(row.text_count >= max(text_count, 2) for row in block)
        data = DataRows(block[0].row_index, read_numbers)
        if is_like_data and not has_summary_labels:
            if len(block) == 1 and data.is_sum(block[0]):
                return [block[0].label]
            continue
        is_unknown_block = len(block) > 1 and not any(row.has_summary_label for row in block)
        if is_unknown_block and not data.can_open_block(block[0]):
            continue
        verdicts = [data.test_moments(row) for row in block]
        for position, row in enumerate(block):
            is_label_among_dates = has_ids_as_dates and row.label and row.cells[0]
            if is_label_among_dates and (row.has_summary_label or verdicts[position]):
                verdicts[position] = Verdict.CONCLUSIVE
        # Whatever follows two proven statistics, such as a skewness, is a statistic too.
        if verdicts[0] and verdicts.count(Verdict.CONCLUSIVE) >= MIN_PROVEN_STATISTICS:
            return [row.label for row in block]
        if is_like_data:
            continue
        if Verdict.CONCLUSIVE not in verdicts and not any(row.has_summary_label for row in block):
            continue
        verdicts = [
            verdict or data.test_order_statistics(row) for row, verdict in zip(block, verdicts, strict=True)
        ]
        if all(verdicts) and Verdict.CONCLUSIVE in verdicts:
            return [row.label for row in block]
    return []


class Verdict(IntEnum):
    """Whether a row equals a statistic, and whether that is beyond coincidence."""

    DIFFERENT = 0
    CONSISTENT = 1
    CONCLUSIVE = 2


class TrailingRow(NamedTuple):
    """A row that may be a summary. `number_indices` are its columns with numbers."""

    row_index: int
    cells: Row
    label: str
    has_summary_label: bool
    number_indices: list[int]
    text_count: int


class Sample:
    """The numbers of one column, and the sums that its statistics share."""

    def __init__(self, numbers: FloatArray) -> None:
        is_missing = np.isnan(numbers)
        self.values = numbers[~is_missing] if is_missing.any() else numbers
        self.count = len(self.values)

    @cached_property
    def total(self) -> float:
        with np.errstate(all="ignore"):
            return float(self.values.sum())

    @cached_property
    def variance(self) -> float:
        with np.errstate(all="ignore"):
            deviations = self.values - self.total / self.count
            return float(np.einsum("i,i", deviations, deviations)) / (self.count - 1)

    @cached_property
    def sorted_values(self) -> FloatArray:
        return np.sort(self.values)

    def can_be_median(self, low: float, high: float) -> bool:
        """Return whether the median can lie from `low` to `high`, which takes no sort."""
        below_count, above_count = np.count_nonzero(self.values < low), np.count_nonzero(self.values > high)
        return bool(2 * max(below_count, above_count) <= self.count)

    def compute_quantile(self, share: float) -> float:
        index, fraction = divmod(share * (self.count - 1), 1)
        lower, upper = self.sorted_values[int(index) : int(index) + 2].tolist()
        return lower + fraction * (upper - lower)


class DataRows:
    """The first `row_count` rows of a table. A column is read only when a comparison reaches it."""

    def __init__(self, row_count: int, read_numbers: ColumnReader) -> None:
        self.row_count = row_count
        self.read_numbers = read_numbers
        self.samples: dict[int, Sample] = {}

    def can_open_block(self, row: TrailingRow) -> bool:
        """Return whether `row` equals a statistic other than a quartile. Most rows fail in their first column."""
        return any(self._match_row(row, statistic) for statistic in (*MOMENTS, *ORDER_STATISTICS[:3]))

    def is_sum(self, row: TrailingRow) -> bool:
        """Return whether `row` has every sum, beyond coincidence. A single sum also requires a summary label."""
        has_evidence = row.has_summary_label or len(row.number_indices) > 1
        return has_evidence and (self._match_row(row, SUM) or 1) <= MAX_COINCIDENCE

    def test_moments(self, row: TrailingRow) -> Verdict:
        """Compare `row` with the sum, the mean and the measures of spread."""
        indices = row.number_indices
        if not indices:
            return Verdict.DIFFERENT
        for statistic in MOMENTS if row.label else MOMENTS[:2]:
            if probability := self._match_row(row, statistic):
                is_improbable = (
                    len(indices) > 1 and probability <= MAX_COINCIDENCE and not self._is_center(row)
                )
                return Verdict.CONCLUSIVE if row.has_summary_label or is_improbable else Verdict.CONSISTENT
        if not row.has_summary_label:
            return Verdict.DIFFERENT
        if _is_weighted_label(row.label):  # the weights may not be in the table
            return Verdict.CONCLUSIVE
        # A total has sums for amounts, and means or ratios for rates.
        for first, second in (MOMENTS[:2], MOMENTS[2:4]):
            matches = [
                self._match_cell(row, index, first) or self._match_cell(row, index, second)
                for index in indices
            ]
            probabilities = list(filter(None, matches))
            if 2 * len(probabilities) >= len(indices) and math.prod(probabilities) <= MAX_MATCHING_SHARE:
                return Verdict.CONCLUSIVE
        # The total of an excerpt exceeds every sum.
        is_larger = all(
            0 < self._compute(index, SUM) < self.read_numbers(index)[row.row_index] for index in indices
        )
        return Verdict.CONCLUSIVE if is_larger and self.row_count >= MIN_EXCERPT_ROWS else Verdict.DIFFERENT

    def test_order_statistics(self, row: TrailingRow) -> Verdict:
        """Compare `row` with the count, the extremes and the quartiles."""
        if not row.number_indices or not any(
            self._match_row(row, statistic) for statistic in ORDER_STATISTICS
        ):
            return Verdict.DIFFERENT
        return (
            Verdict.CONCLUSIVE
            if row.has_summary_label and len(row.number_indices) > 1
            else Verdict.CONSISTENT
        )

    def _is_center(self, row: TrailingRow) -> bool:
        """Return whether `row` is exactly both the mean and the median, as a baseline among its shocks is."""
        return all(
            math.isclose(
                self._compute(index, statistic), self.read_numbers(index)[row.row_index], abs_tol=1e-9
            )
            for index in row.number_indices
            for statistic in (MEAN, MEDIAN)
        )

    def _compute(self, column_index: int, statistic: Statistic) -> float:
        sample = self._get_sample(column_index)
        return float(statistic(sample)) if sample.count > 1 else math.nan

    def _get_sample(self, column_index: int) -> Sample:
        if column_index not in self.samples:
            self.samples[column_index] = Sample(self.read_numbers(column_index)[: self.row_count])
        return self.samples[column_index]

    def _match_row(self, row: TrailingRow, statistic: Statistic) -> float | None:
        """Return None unless every number of `row` is `statistic`, else the chance that a data row matches."""
        probability = 1.0
        for index in row.number_indices:
            if (cell_probability := self._match_cell(row, index, statistic)) is None:
                return None
            probability = max(probability * cell_probability, MIN_PROBABILITY)
        return probability

    def _match_cell(self, row: TrailingRow, column_index: int, statistic: Statistic) -> float | None:
        """Return None unless the cell is `statistic` after rounding, else the chance that a data cell matches."""
        value = float(self.read_numbers(column_index)[row.row_index])
        decimals = DECIMALS.search(row.cells[column_index])
        decimal_count = len(decimals[1]) if decimals and not value.is_integer() else 0
        tolerance = 0.5 * 10.0**-decimal_count + 1e-9 * abs(value)
        sample = self._get_sample(column_index)
        if statistic is MEDIAN and not sample.can_be_median(value - tolerance, value + tolerance):
            return None
        expected = self._compute(column_index, statistic)
        if statistic is SUM and decimal_count:  # the rounding errors of the terms accumulate
            tolerance *= math.sqrt(self.row_count)
        if not abs(value - expected) <= tolerance < math.inf:
            return None
        values = sample.values
        if np.mean(np.abs(values - expected) <= tolerance) > MAX_MATCHING_SHARE:
            return 1.0
        return min(2 * tolerance / float(max(values.max(), value) - min(values.min(), value)), 1.0)


def _get_label(row: Row) -> str:
    return next(filter(None, row), "")


def _count_labelled_rows(row_count: int, get_row: Callable[[int], Row]) -> int:
    """Return the number of leading rows with a label such as `Total`."""
    labels = (_get_label(get_row(index)) for index in range(min(row_count, MAX_SUMMARY_ROWS)))
    return len(list(takewhile(_is_summary_label, labels)))


def _is_serial_label(label: str, first_row: Row) -> bool:
    """Return whether `label` differs from the first row's label only in digits, as `firm 40` from `firm 1`."""
    return re.sub(r"\d+", "0", label) == re.sub(r"\d+", "0", _get_label(first_row))


def _iter_candidate_rows(row_count: int, get_row: Callable[[int], Row]) -> Iterator[TrailingRow]:
    """Yield rows from the last upwards. A block of summaries has labels, and they are not serial numbers."""
    for index in range(row_count - 1, 0, -1):
        cells = get_row(index)
        first_cell = _get_label(cells)
        label = first_cell if is_text_cell(first_cell) or first_cell in QUARTILE_LABELS else ""
        has_summary_label = bool(_is_summary_label(label))
        is_plain_label = bool(label) and not _is_serial_label(label, get_row(0))
        can_be_in_block = has_summary_label or (is_plain_label and row_count <= MAX_ROWS_FOR_UNKNOWN_BLOCKS)
        # Sums and means of single digits, as in a survey, are not single digits themselves.
        are_digits = not label and all(len(cell) == 1 for cell in cells)
        if are_digits or is_date(first_cell) or not (can_be_in_block or index == row_count - 1):
            return
        number_indices = [
            position for position, cell in enumerate(cells) if is_number(cell) and cell != label
        ]
        other_cells = [cells[position] for position in set(range(len(cells))).difference(number_indices)]
        if any(map(is_date, other_cells)):
            return
        text_count = sum(map(is_text_cell, other_cells))
        yield TrailingRow(index, cells, label, has_summary_label, number_indices, text_count)
        if not can_be_in_block:
            return
