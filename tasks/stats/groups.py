"""Comparison of group means with the overall mean. Groups are the categories of a label, or clusters."""

from dataclasses import dataclass

import numpy as np

from eigenhouse.arrays import FloatArray, IntArray
from eigenhouse.tasks.stats.linalg import divide_or_fill


@dataclass(frozen=True)
class GroupComparison:
    """Statistics of g groups on p columns: `sizes` (g,), `means` and `v_tests` (g, p), and `eta2` (p,).

    `eta2` is the share of each column's variance that lies between the groups. `effective_size` is
    the number of compared rows or, under weights, Kish's effective size.
    """

    sizes: IntArray
    means: FloatArray
    v_tests: FloatArray
    eta2: FloatArray
    effective_size: float


def compare_groups(
    codes: IntArray, values: FloatArray, row_weights: FloatArray | None = None
) -> GroupComparison:
    """Compare the groups given by zero-based `codes` (N,) on `values` (N, p).

    v = (group mean - mean) / sqrt(s² (N - n) / (N n)), where s² divides by N - 1 (Lebart, Morineau and
    Piron). With `row_weights` (N,), means are weighted and v uses effective sizes. Rows with code -1 are
    ignored. The statistics of an empty group are NaN.
    """
    coded_rows = slice(None) if codes.min(initial=0) >= 0 else codes >= 0
    codes = codes[coded_rows].astype(np.intp, copy=False)
    weights = None if row_weights is None else row_weights[coded_rows]
    sizes = np.bincount(codes)
    totals = sizes.astype(float) if weights is None else np.bincount(codes, weights)
    squared_totals = totals if weights is None else np.bincount(codes, weights**2)
    total, squared_total, column_count = totals.sum(), squared_totals.sum(), values.shape[1]
    overall_means, total_ss = np.zeros(column_count), np.zeros(column_count)
    deviations = np.zeros((len(sizes), column_count))
    for index in range(column_count if total else 0):
        column = values[coded_rows, index]
        centered = column - column[0]
        shift = np.average(centered, weights=weights)
        centered -= shift
        weighted = centered if weights is None else centered * weights
        overall_means[index] = column[0] + shift
        total_ss[index] = np.einsum("i,i", weighted, centered)
        deviations[:, index] = divide_or_fill(np.bincount(codes, weighted), totals)
    # The variance of a group's mean minus the overall mean, per unit of variance of a row.
    variance_factors = divide_or_fill(
        squared_totals * (total - totals) ** 2 + (squared_total - squared_totals) * totals**2,
        (totals * total) ** 2,
    )
    variances = divide_or_fill(total_ss * total, total**2 - squared_total)
    v_tests = divide_or_fill(deviations, np.sqrt(np.outer(variance_factors, variances)))
    eta2 = divide_or_fill(totals @ np.nan_to_num(deviations) ** 2, total_ss).clip(0, 1)
    effective_size = float(divide_or_fill(total**2, squared_total, 0))
    return GroupComparison(sizes, overall_means + deviations, v_tests, eta2, effective_size)
