"""Spearman's rank correlation, with row weights and pairwise deletion."""

from itertools import combinations

import numpy as np

from eigenhouse.arrays import FloatArray, IntArray
from eigenhouse.tasks.stats.chunks import CHUNK_CELLS, MIN_PARALLEL_CELLS, map_in_threads
from eigenhouse.tasks.stats.linalg import divide_or_fill


def compute_spearman(values: FloatArray, row_weights: FloatArray | None) -> FloatArray:
    """Return the unsmoothed correlations (p, p) of the mid-ranks of `values` (n, p).

    As in R's `cor`, a pair with NaNs is ranked again on the rows that it shares. A row of weight w has the
    rank that w copies of it would have.
    """
    weights = np.ones(len(values)) if row_weights is None else row_weights
    codes, roots = np.empty(values.shape[::-1], dtype=np.intp), np.empty(values.shape[::-1])

    def rank_columns(columns: slice) -> None:
        codes[columns] = _encode_ranks(np.ascontiguousarray(values.T[columns]))
        roots[columns] = _compute_unit_ranks(codes[columns], weights)

    step = max(1, CHUNK_CELLS // len(values))
    batches = [slice(first, first + step) for first in range(0, len(codes), step)]
    map_in_threads(rank_columns, batches, parallel=values.size >= MIN_PARALLEL_CELLS)
    is_observed = np.ascontiguousarray(~np.isnan(values.T))
    correlation = roots @ roots.T
    has_gaps = (~is_observed.all(axis=1)).tolist()
    for i, j in combinations(range(len(codes)) if any(has_gaps) else (), 2):
        if has_gaps[i] or has_gaps[j]:
            pair_weights = weights * (is_observed[i] & is_observed[j])
            first, second = _compute_unit_ranks(codes[[i, j]], pair_weights)
            correlation[i, j] = correlation[j, i] = first @ second
    return correlation


def _encode_ranks(columns: FloatArray) -> IntArray:
    """Return the dense ranks, from 0, within each of `columns` (c, n). A NaN has the highest value's."""
    order = columns.argsort(axis=1) + columns.shape[1] * np.arange(len(columns))[:, None]
    ordered = columns.take(order)
    codes = np.empty(columns.size, dtype=np.intp)
    codes[order] = np.cumulative_sum(ordered[:, 1:] > ordered[:, :-1], axis=1, include_initial=True)
    return codes.reshape(columns.shape)


def _compute_unit_ranks(codes: IntArray, weights: FloatArray) -> FloatArray:
    """Return the centred mid-ranks of `codes` (c, n) times the root of `weights`, scaled to unit length."""
    column_count, level_count = len(codes), int(codes.max()) + 1
    bins = codes + level_count * np.arange(column_count)[:, None]
    totals = np.bincount(bins.ravel(), np.tile(weights, column_count), column_count * level_count)
    totals = totals.reshape(column_count, level_count)
    cumulative_totals = totals.cumsum(axis=1)
    ranks = cumulative_totals - (totals + cumulative_totals[:, -1:]) / 2
    ranks *= divide_or_fill(1.0, np.sqrt(np.vecdot(totals, ranks**2)), 0)[:, None]
    return ranks.take(bins) * np.sqrt(weights)
