"""The stored rolling windows of an analysis, with which a refit skips the unchanged ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from eigenhouse.arrays import DateArray, FloatArray
from eigenhouse.warehouse.connection import Connection
from eigenhouse.warehouse.schema.quoting import quote_literal


@dataclass(frozen=True)
class StoredWindows:
    """Rolling windows in date order.

    `weights` (windows, variables, components) is NaN for a variable or component that a window lacks.
    """

    dates: DateArray
    digests: NDArray[np.uint64]
    weights: FloatArray


def read_stored_windows(
    connection: Connection, analysis_name: str, variable_names: Sequence[str]
) -> StoredWindows | None:
    """Return the windows of `analysis_name` with weights in the order of `variable_names`, or None."""
    condition = f"analysis = {quote_literal(analysis_name)}"
    windows = connection.execute(
        f"SELECT as_of, digest FROM pca_rolling_windows WHERE {condition} ORDER BY as_of"
    ).fetchnumpy()
    if not len(windows["as_of"]):
        return None
    # There can be millions of weights, so DuckDB converts their keys to indices.
    names = ", ".join(f"({quote_literal(name)}, {index})" for index, name in enumerate(variable_names))
    loadings = connection.execute(f"""
        SELECT window_index, variable_index, component - 1 AS component_index, weight
        FROM pca_rolling_loadings
        JOIN (VALUES {names}) AS variables(variable, variable_index) USING (variable)
        JOIN (
            SELECT as_of, (row_number() OVER (ORDER BY as_of) - 1)::INTEGER AS window_index
            FROM pca_rolling_windows WHERE {condition}
        ) USING (as_of)
        WHERE {condition} AND weight IS NOT NULL""").fetchnumpy()
    *indices, values = map(np.asarray, loadings.values())
    weights = np.full((len(windows["as_of"]), len(variable_names), indices[-1].max(initial=-1) + 1), np.nan)
    weights[*indices] = values
    return StoredWindows(
        np.asarray(windows["as_of"]).astype("datetime64[D]"), np.asarray(windows["digest"]), weights
    )
