"""Sign conventions for components, and the tests for their level, slope and curvature shapes.

Weights have shape (p, k) or, for a stack of fits, (..., p, k). `tenor_months` (p,) may be in any order, and
is None unless the variables form a yield curve.
"""

from dataclasses import dataclass

import numpy as np

from eigenhouse.arrays import BoolArray, FloatArray, IntArray
from eigenhouse.tasks.stats.linalg import WEIGHT_TOLERANCE, compute_canonical_signs, divide_or_fill

# Each component's index is also the number of zero crossings that its shape has.
CURVE_COMPONENTS = LEVEL, SLOPE, CURVATURE = 0, 1, 2
MIN_CROSSING_WEIGHT = 0.15  # in units of 1 / sqrt(p), each tenor's weight in a parallel shift
MIN_LEVEL_COSINE = 0.7  # with a parallel shift


@dataclass(frozen=True)
class Orientation:
    """The `signs` (..., k), each 1 or -1, by which to multiply the weights.

    `has_shape` (..., k) is true where the signed component has the shape of its yield-curve label.
    """

    signs: FloatArray
    has_shape: BoolArray


def orient_by_shape(weights: FloatArray, tenor_months: FloatArray | None) -> Orientation:
    """Sign the first three components by shape if they cross zero 0, 1 and 2 times; else use canonical signs.

    Level is positive when yields rise, slope when the long end rises against the short end, and curvature
    when the belly rises against the wings. Weights near zero do not count as crossings. Without
    `tenor_months`, no component has a shape.
    """
    signs = compute_canonical_signs(weights)
    has_shape = np.zeros(signs.shape, dtype=bool)
    if tenor_months is None:
        return Orientation(signs, has_shape)
    tenor_count = len(tenor_months)
    for component in CURVE_COMPONENTS[: weights.shape[-1]]:
        curve = np.moveaxis(weights[..., np.argsort(tenor_months), component], -1, 0)
        long_end_sign, crossing_count = np.zeros(curve.shape[1:]), np.zeros(curve.shape[1:], dtype=int)
        for tenor_sign in np.sign(curve) * (np.abs(curve) > MIN_CROSSING_WEIGHT / np.sqrt(tenor_count)):
            crossing_count += tenor_sign * long_end_sign < 0
            long_end_sign = np.where(tenor_sign == 0, long_end_sign, tenor_sign)
        matches_shape = crossing_count == component
        if component == LEVEL:
            matches_shape &= long_end_sign * curve.sum(axis=0) > MIN_LEVEL_COSINE * np.sqrt(tenor_count)
        elif component == SLOPE:
            matches_shape &= long_end_sign * (curve[-1] - curve[0]) > 0
        shape_sign = -long_end_sign if component == CURVATURE else long_end_sign
        has_shape[..., component] = matches_shape
        signs[..., component] = np.where(matches_shape, shape_sign, signs[..., component])
    return Orientation(signs, has_shape)


def orient_fit(
    weights: FloatArray, tenor_months: FloatArray | None, previous_weights: FloatArray | None
) -> Orientation:
    """Sign a full-sample fit by shape, else to agree with `previous_weights`, else canonically.

    `previous_weights` has the same variables in the same order (0 or NaN for a new one), and any number of
    components.
    """
    by_shape = orient_by_shape(weights, tenor_months)
    dot_products = np.zeros(by_shape.signs.shape)
    if previous_weights is not None:
        common = slice(min(weights.shape[-1], previous_weights.shape[1]))
        dot_products[..., common] = np.nansum(weights[..., common] * previous_weights[:, common], axis=-2)
    follows_previous = ~by_shape.has_shape & (np.abs(dot_products) > WEIGHT_TOLERANCE)
    return Orientation(np.where(follows_previous, np.sign(dot_products), by_shape.signs), by_shape.has_shape)


def flag_near_ties(eigenvalues: FloatArray, row_counts: int | IntArray) -> BoolArray:
    """Flag eigenvalues within the sampling error λ sqrt(2 / n) of a neighbour (North et al. 1982).

    Their components are arbitrary mixtures. Pass all `eigenvalues` (..., m), and one row count per fit.
    """
    sampling_errors = eigenvalues[..., :-1] * np.sqrt(2 / np.asarray(row_counts))[..., None]
    is_near_next = -np.diff(eigenvalues) <= sampling_errors
    is_near_tie = np.zeros(eigenvalues.shape, dtype=bool)
    is_near_tie[..., :-1] = is_near_next
    is_near_tie[..., 1:] |= is_near_next
    return is_near_tie


def compute_congruence(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return Tucker's Σab / sqrt(Σa² Σb²), (..., j, k), for the columns of (..., p, j) and (..., p, k)."""
    norms = np.linalg.norm(first, axis=-2)[..., :, None] * np.linalg.norm(second, axis=-2)[..., None, :]
    return divide_or_fill(first.mT @ second, norms).clip(-1, 1)
