"""Builds Arrow result tables from vectors and matrices."""

from collections.abc import Mapping, Sequence
from typing import TypeIs

import numpy as np
import pyarrow as pa

from eigenhouse.arrays import IntArray
from eigenhouse.tasks.stats.chunks import has_nan

MAX_CHUNK_COUNT = 64

type Scalar = str | float | np.generic | None
type Vector = Sequence[object] | np.ndarray | pa.Array
type ColumnValues = Scalar | Vector


def to_arrow(values: Vector) -> pa.Array:
    """Convert `values` to an Arrow array. NaN becomes null, and each row of a matrix becomes a list."""
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(to_arrow(values.ravel()), values.shape[1])
    if isinstance(values, np.ma.MaskedArray):
        return pa.array(values)
    if isinstance(values, np.ndarray) and values.dtype == float:
        return pa.array(values, from_pandas=has_nan(values))
    return values if isinstance(values, pa.Array) else pa.array(values, from_pandas=True)


def build_ordinals(count: int) -> IntArray:
    """Return 1, 2, ..., `count` as int32."""
    return np.arange(1, count + 1, dtype=np.int32)


def build_table(**columns: ColumnValues) -> pa.Table:
    """Build a table from vectors of equal length. Scalars are repeated; scalars alone give one row."""
    row_count = next((len(values) for values in columns.values() if _is_vector(values)), 1)
    return pa.table({name: _repeat_scalar(values, row_count) for name, values in columns.items()})


def build_long_table(
    row_labels: Mapping[str, Vector], column_labels: Mapping[str, ColumnValues], **matrices: np.ndarray
) -> pa.Table:
    """Build a table with one row per matrix cell, in column-major order.

    Args:
        row_labels: Output columns with one value per matrix row.
        column_labels: Output columns with one value per matrix column, or a scalar.
        matrices: Output columns, as matrices of equal shape.
    """
    row_count, column_count = next(iter(matrices.values())).shape
    columns = {}
    for name, values in column_labels.items():
        labels = _repeat_scalar(values, column_count)
        columns[name] = labels.take(np.repeat(np.arange(column_count, dtype=np.int32), row_count))
    for name, values in row_labels.items():
        labels = to_arrow(values)
        if column_count <= MAX_CHUNK_COUNT:  # the chunks share one copy of what may be a million ids
            columns[name] = pa.chunked_array([labels] * column_count, labels.type)
        else:
            columns[name] = pa.concat_arrays([labels] * column_count)
    return pa.table(columns | {name: to_arrow(matrix.ravel(order="F")) for name, matrix in matrices.items()})


def _is_vector(values: ColumnValues) -> TypeIs[Vector]:
    return values is not None and not np.isscalar(values)


def _repeat_scalar(values: ColumnValues, count: int) -> pa.Array:
    return to_arrow(values if _is_vector(values) else [values] * count)
