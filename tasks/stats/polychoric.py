"""Polychoric correlations by two-step maximum likelihood (Olsson 1979), for all pairs at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import ndtr, ndtri, owens_t

from eigenhouse.arrays import FloatArray
from eigenhouse.errors import FitError
from eigenhouse.tasks.stats.linalg import divide_or_fill

MAX_LEVELS = 12
MAX_ITEMS = 500
MAX_CORRELATION = 0.9999
MAX_THRESHOLD = 8.0  # stands for infinity: the normal tail beyond it is below rounding error
MIN_CELL_PROBABILITY = 1e-14  # a smaller difference of distribution functions is rounding error
ZERO_CELL_COUNT = 0.5  # replaces an empty cell of a 2 x 2 table, whose estimate would otherwise be ±1
TOLERANCE = 1e-6
MAX_ITERATIONS = 60
CHUNK_ROWS = 4096
CHUNK_PAIRS = 2048


@dataclass(frozen=True)
class Polychoric:
    """The unsmoothed `correlation` (p, p) of the latent normal variables.

    `information` (p,) is the share of its latent variable's variance that an item's levels retain.
    For independent items, the estimate's variance is 1 / (n · information_i · information_j).
    """

    correlation: FloatArray
    information: FloatArray


def compute_polychoric(
    values: FloatArray, names: Sequence[str], row_weights: FloatArray | None, initial: FloatArray
) -> Polychoric:
    """Correlate the items `values` (n, p), each pair on the rows where neither is NaN.

    As in `psych::polychoric`, thresholds come from all of an item's values. `row_weights` have mean 1, and
    `initial` (p, p) starts the search. Raise `FitError` beyond `MAX_LEVELS` levels or `MAX_ITEMS` items.
    """
    levels = _find_levels(values, names)
    item_count = len(levels)
    tables = _count_level_pairs(values, levels, row_weights)
    margins = np.einsum("iiaa->ia", tables)
    shares = margins / margins.sum(axis=1, keepdims=True)
    is_inner = ~np.isnan(levels[:, 1:])
    thresholds = ndtri(np.where(is_inner, shares.cumsum(axis=1)[:, :-1].clip(0, 1), 1))
    thresholds = thresholds.clip(-MAX_THRESHOLD, MAX_THRESHOLD)
    thresholds[thresholds == 0] = 1e-12  # Owen's formula divides by the threshold
    is_binary = is_inner.sum(axis=1) == 1
    correlation = np.eye(item_count)
    pairs = np.transpose(np.triu_indices(item_count, 1))
    for start in range(0, len(pairs), CHUNK_PAIRS):
        i, j = pairs[start : start + CHUNK_PAIRS].T
        counts = tables[i, j]
        corner = counts[:, :2, :2]
        corner[(corner == 0) & (is_binary[i] & is_binary[j])[:, None, None]] = ZERO_CELL_COUNT
        correlation[i, j] = correlation[j, i] = _maximize_likelihood(
            counts, thresholds[i, :, None], thresholds[j, None, :], initial[i, j]
        )
    densities = np.pad(np.exp(-0.5 * thresholds**2) / np.sqrt(2 * np.pi), ((0, 0), (1, 1)))
    return Polychoric(correlation, divide_or_fill(np.diff(densities) ** 2, shares, 0).sum(axis=1))


def _find_levels(values: FloatArray, names: Sequence[str]) -> FloatArray:
    """Return each item's distinct values in ascending order, padded with NaN: shape (p, levels)."""
    if len(names) > MAX_ITEMS:
        raise FitError(
            f"`correlation = polychoric` supports {MAX_ITEMS} items, got {len(names):,}. "
            "Exclude columns, or set `correlation` to spearman."
        )
    levels = np.full((len(names), MAX_LEVELS), np.nan)
    for index, column in enumerate(values.T):
        distinct = np.unique(column[~np.isnan(column)])
        if len(distinct) > MAX_LEVELS:
            raise FitError(
                f"`correlation = polychoric` requires ordinal items of at most {MAX_LEVELS} levels, but "
                f"{names[index]!r} has {len(distinct):,}. Exclude it, or set `correlation` to spearman."
            )
        levels[index, : len(distinct)] = distinct
    return levels[:, ~np.isnan(levels).all(axis=0)]


def _count_level_pairs(values: FloatArray, levels: FloatArray, row_weights: FloatArray | None) -> FloatArray:
    """Return every contingency table (p, p, levels, levels), as one cross-product of indicator columns."""
    counts = np.zeros((levels.size, levels.size))
    for start in range(0, len(values), CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        # float32 holds a chunk's counts exactly, and is twice as fast.
        indicators = (values[rows, :, None] == levels).reshape(-1, levels.size).astype(np.float32)
        if row_weights is not None:
            indicators = indicators * np.sqrt(row_weights[rows, None])
        counts += indicators.T @ indicators
    return counts.reshape(*levels.shape, *levels.shape).transpose(0, 2, 1, 3)


def _maximize_likelihood(counts: FloatArray, h: FloatArray, k: FloatArray, initial: FloatArray) -> FloatArray:
    """Solve each table's likelihood equation by Newton's method, bisecting where a step leaves the bracket.

    `counts` is (pairs, levels, levels). The thresholds are `h` (pairs, levels - 1, 1) and `k` (pairs, 1, ...).
    """
    estimates = initial.clip(-0.95, 0.95)
    lower, upper = np.full(len(counts), -MAX_CORRELATION), np.full(len(counts), MAX_CORRELATION)
    pending = np.arange(len(counts))
    for _ in range(MAX_ITERATIONS):
        rho, table = estimates[pending], counts[pending]
        probabilities, slopes, curvatures = _compute_cell_probabilities(h[pending], k[pending], rho)
        is_negligible = probabilities < MIN_CELL_PROBABILITY
        inverses = divide_or_fill(~is_negligible, probabilities, 0)
        score = (table * slopes * inverses).sum(axis=(1, 2))
        information = (table * ((slopes * inverses) ** 2 - curvatures * inverses)).sum(axis=(1, 2))
        # An occupied cell without probability means that |rho| is too large.
        is_overshoot = (is_negligible & (table > 1e-9)).any(axis=(1, 2))
        # Where the likelihood is flat to rounding error, it has its supremum at the nearer bound.
        is_flat = np.abs(score) < 1e-10 * np.abs(rho)
        is_too_low = np.where(is_overshoot, rho < 0, np.where(is_flat, rho > 0, score > 0))
        lower[pending[is_too_low]], upper[pending[~is_too_low]] = rho[is_too_low], rho[~is_too_low]
        proposal = rho + divide_or_fill(score, information)
        is_valid = (proposal >= lower[pending]) & (proposal <= upper[pending]) & ~is_overshoot
        is_valid &= ~is_flat | (information > 1e-3)
        estimates[pending] = np.where(is_valid, proposal, (lower[pending] + upper[pending]) / 2)
        pending = pending[np.abs(estimates[pending] - rho) > TOLERANCE]
        if not len(pending):
            break
    return estimates


def _compute_cell_probabilities(h: FloatArray, k: FloatArray, rho: FloatArray) -> FloatArray:
    """Return (3, pairs, levels, levels): the bivariate normal cell probabilities and two derivatives in rho."""
    rho = rho[:, None, None]
    residual = 1 - rho**2
    root, h_share, k_share = np.sqrt(residual), ndtr(h), ndtr(k)
    corners = np.zeros((3, len(rho), h.shape[1] + 2, h.shape[1] + 2))
    cumulative, density, density_slope = corners[:, :, 1:-1, 1:-1]
    cumulative += (h_share + k_share - (h * k < 0)) / 2  # Owen (1956)
    cumulative -= owens_t(h, (k - rho * h) / (h * root)) + owens_t(k, (h - rho * k) / (k * root))
    corners[0, :, 1:-1, -1], corners[0, :, -1, 1:-1], corners[0, :, -1, -1] = (
        h_share[..., 0],
        k_share[:, 0],
        1,
    )
    distance = (h**2 + k**2 - 2 * rho * h * k) / residual
    density += np.exp(-distance / 2) / (2 * np.pi * root)
    density_slope += density * (rho + h * k - rho * distance) / residual
    return np.diff(np.diff(corners, axis=2), axis=3)
