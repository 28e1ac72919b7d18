"""The matrix that models fit, with the roles of its rows and columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_128
lazy import pandas as pd

from eigenhouse.arrays import BoolArray, DateArray, FloatArray, IntArray
from eigenhouse.tasks.preprocessing.columns import has_date_dtype
from eigenhouse.tasks.preprocessing.roles import Roles
from eigenhouse.tasks.preprocessing.transforms import (
    CappedCells,
)
from eigenhouse.tasks.readers.analysis_input import CurveConventions
from eigenhouse.tasks.readers.limits import release_arrow_memory

DIGEST_CHUNK_ROWS = 100_000

type RowSelector = slice | IntArray
# A dataclass evaluates its annotations, which would import pandas. A type alias defers that.
type Index = pd.Index
type Frame = pd.DataFrame


class RowRole(IntEnum):
    """A row's role. The first two are scored. The lower-case names are stored in `analysis_observations`."""

    ACTIVE = 0
    SUPPLEMENTARY = 1
    EXCLUDED = 2
    INCOMPLETE = 3


@dataclass(frozen=True)
class PreparedDataset:
    """Every row in the date range, after the transforms.

    Attributes:
        index: (rows,) The row ids.
        numeric_values: (rows, columns) The columns `roles.active`, then `roles.extra`. Missing values are NaN.
        row_roles: (rows,) `RowRole` values, as int8.
        labels: The columns `roles.labels`.
        tenor_months: (variables,) The maturities in months, or None if the variables are not a yield curve.
        missing_counts: (columns,) The number of missing values in each column before imputation.
        aliases: The columns `alias` and `observation`, where one observation has several ids.
        row_weights: (rows,) The column `roles.weights`. A row with a zero or missing weight is supplementary.
        row_positions: (rows,) Each row's position in the caller's DataFrame, if there is one.
        matrix: (variables, variables) The input under the `matrix` option. There are then no rows.
        levels: For a curve, every input column up to `end`, before any transform. Quarantined values are NaN.
        curve: The stored curve that `levels` holds, if any.
        quoted_levels: For a file or query with `yield_type`, `levels` before the `curve_rate` conversion.
    """

    index: Index
    numeric_values: FloatArray
    row_roles: IntArray
    roles: Roles
    labels: Frame
    tenor_months: FloatArray | None
    unit: str | None
    missing_counts: IntArray
    notes: Sequence[str]
    capped_cells: CappedCells
    aliases: pa.Table | None = None
    row_weights: FloatArray | None = None
    row_positions: IntArray | None = None
    matrix: FloatArray | None = None
    levels: Frame | None = None
    curve: CurveConventions | None = None
    quoted_levels: Frame | None = None

    @property
    def variable_names(self) -> list[str]:
        """The names of the active variables."""
        return self.roles.active

    @property
    def values(self) -> FloatArray:
        """(rows, variables) The values of the active variables."""
        return self.numeric_values[:, : len(self.variable_names)]

    @property
    def dates(self) -> DateArray | None:
        """(rows,) The ids if they are dates, else None."""
        return self.index.to_numpy() if has_date_dtype(self.index) else None

    @property
    def is_curve(self) -> bool:
        """Whether the variables are the tenors of a yield curve."""
        return self.tenor_months is not None

    @cached_property
    def row_major_values(self) -> FloatArray:
        """`numeric_values` as a C-contiguous array."""
        return np.ascontiguousarray(self.numeric_values)

    @cached_property
    def ids(self) -> pa.Array:
        """(rows,) The ids as text."""
        return to_text_array(self.index)

    @cached_property
    def active_rows(self) -> RowSelector:
        """Selects the rows that determine the fit."""
        return _to_row_selector(self.row_roles == RowRole.ACTIVE)

    @cached_property
    def scored_rows(self) -> RowSelector:
        """Selects the active and supplementary rows."""
        return _to_row_selector(self.row_roles <= RowRole.SUPPLEMENTARY)

    @cached_property
    def active_among_scored(self) -> RowSelector:
        """Selects the active rows from an array of the scored rows."""
        return _to_row_selector(self.row_roles[self.scored_rows] == RowRole.ACTIVE)

    @cached_property
    def scored_ids(self) -> pa.Array:
        """The ids of the scored rows, as text."""
        return self.ids if isinstance(self.scored_rows, slice) else self.ids.take(self.scored_rows)

    def expand_to_all_rows(self, scored_values: pa.Array) -> pa.Array:
        """Expand one value per scored row to one per row, with null for the rows that are not scored."""
        if isinstance(self.scored_rows, slice):
            return scored_values
        is_scored = self.row_roles <= RowRole.SUPPLEMENTARY
        return scored_values.take(pa.array(is_scored.cumsum() - 1, mask=~is_scored))

    def count_rows(self, role: RowRole) -> int:
        """Return the number of rows with `role`."""
        return int(np.count_nonzero(self.row_roles == role))

    def release_unused_memory(self) -> None:
        """If the dataset is large, return the freed copies of its values and ids to the operating system."""
        release_arrow_memory(self.numeric_values.size)

    def compute_digest(self) -> str:
        """Return a 128-bit hexadecimal hash of all the data that can affect a fit."""
        digest = xxh3_128(repr((self.roles, self.notes, self.curve)).encode())
        levels = (
            None if self.levels is None else self.levels[self.variable_names].to_numpy(float, na_value=np.nan)
        )
        arrays = (self.row_major_values, self.row_roles, self.capped_cells.original_values)
        if self.quoted_levels is not None:
            digest.update(
                self.quoted_levels.select_dtypes("number").to_numpy(float, na_value=np.nan).tobytes()
            )
        for array in (*arrays, self.row_weights, self.matrix, levels):
            if array is not None and array.size:
                digest.update(np.ascontiguousarray(array).data)
        text_columns = [self.ids, *(to_text_array(column) for _, column in self.labels.items())]
        for column in (*text_columns, *(self.aliases.columns if self.aliases else ())):
            for start in range(0, len(column), DIGEST_CHUNK_ROWS):  # a slice's buffer may hold other rows
                texts = pa.concat_arrays(pa.chunked_array(column[start : start + DIGEST_CHUNK_ROWS]).chunks)
                digest.update(texts.buffers()[2] or b"")
                digest.update(pc.binary_length(texts).fill_null(-1).to_numpy().tobytes())
        return digest.hexdigest()


def to_text_array(values: pd.Index | pd.Series) -> pa.Array:
    """Convert `values` to an Arrow string array. Timestamps that are all midnight become ISO dates."""
    if has_date_dtype(values):
        timestamps = values.to_numpy()
        dates = timestamps.astype("datetime64[D]")
        if ((timestamps == dates) | np.isnat(timestamps)).all():
            return pa.array(dates, from_pandas=True).cast(pa.string())
    if values.dtype.kind in "iuf" or isinstance(values.dtype, pd.StringDtype):
        array = pa.array(values, from_pandas=True)
    else:
        array = pa.array(values.astype("str"), from_pandas=True)
    return (array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array).cast(pa.string())


def _to_row_selector(mask: BoolArray) -> RowSelector:
    """Return a slice if `mask` selects every row, so that indexing does not copy a large matrix."""
    return slice(None) if mask.all() else np.flatnonzero(mask)
