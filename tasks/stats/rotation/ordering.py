"""The canonical order and signs of factors, which neither extraction nor rotation determines."""

import numpy as np

from eigenhouse.arrays import FloatArray, IntArray
from eigenhouse.tasks.stats.linalg import compute_canonical_signs

TIE_DECIMALS = 7


def compute_canonical_order(loadings: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return the `order` (k,) and `signs` (k,) for which `loadings[:, order] * signs` matches `factanal`.

    Columns have descending sums of squares and positive sums. If a symmetric input ties either rule, the
    first of a column's largest loadings breaks the tie, so the result does not depend on rounding.
    """
    scaled = loadings / (np.abs(loadings).max() or 1)
    peak_indices = np.abs(scaled).round(TIE_DECIMALS).argmax(axis=0)
    order = np.lexsort((peak_indices, -(scaled**2).sum(axis=0).round(TIE_DECIMALS)))
    sums = scaled.sum(axis=0).round(TIE_DECIMALS)
    return order, np.where(sums == 0, compute_canonical_signs(scaled), np.sign(sums))[order]
