"""95% confidence intervals from bootstrap replicates, and the alignment that makes replicates comparable."""

from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import linear_sum_assignment
lazy from scipy.special import stdtrit

from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.stats.linalg import divide_or_fill

TAIL_PROBABILITY = 0.025
MIN_PERCENTILE_REPLICATES = 100  # the tail percentiles of fewer replicates are too noisy


class Interval(NamedTuple):
    """Limits with the shape of the estimate. They are NaN where the replicates determine none."""

    lower: FloatArray
    upper: FloatArray


def align_replicates(replicates: FloatArray, reference: FloatArray) -> FloatArray:
    """Return the columns of each of `replicates` (samples, p, m) that match `reference` (p, k), for m ≥ k.

    The matching is one-to-one and maximizes the total absolute congruence. Signs follow `reference`.
    """
    norms = np.linalg.norm(reference, axis=0)[:, None] * np.linalg.norm(replicates, axis=1)[:, None, :]
    congruences = divide_or_fill(reference.T @ replicates, norms, 0)
    matches = np.abs(congruences).argmax(axis=2)
    for index in np.flatnonzero((np.diff(np.sort(matches), axis=1) == 0).any(axis=1)):
        matches[index] = linear_sum_assignment(np.abs(congruences[index]), maximize=True)[1]
    signs = np.where(np.take_along_axis(congruences, matches[:, :, None], axis=2).mT < 0, -1.0, 1.0)
    return np.take_along_axis(replicates, matches[:, None, :], axis=2) * signs


def compute_percentile_interval(replicates: FloatArray, estimate: FloatArray) -> Interval:
    """Return the percentile interval of `replicates` (samples, ...), extended to include `estimate`.

    With few samples, the percentiles are those of a normal distribution, as Student's prediction limits.
    """
    sample_count = len(replicates)
    if sample_count >= MIN_PERCENTILE_REPLICATES:
        probabilities = [TAIL_PROBABILITY, 1 - TAIL_PROBABILITY]
        lower, upper = np.quantile(replicates, probabilities, axis=0, method="weibull")
    else:
        margin = stdtrit(sample_count - 1, 1 - TAIL_PROBABILITY) * replicates.std(axis=0, ddof=1)
        lower, upper = replicates.mean(axis=0) - margin, replicates.mean(axis=0) + margin
    return Interval(np.minimum(lower, estimate), np.maximum(upper, estimate))


def compute_log_basic_interval(replicates: FloatArray, estimate: FloatArray) -> Interval:
    """Return the basic interval of a positive `estimate` on the log scale (Beran and Srivastava 1985).

    Sample eigenvalues are more dispersed than the true ones, and those of `replicates` more still. Reflecting
    the percentiles about the estimate corrects that bias, which the percentile interval would double.
    """
    is_positive = (replicates > 0).all(axis=0) & (estimate > 0)
    log_ratios = np.log(
        divide_or_fill(replicates, estimate), where=is_positive, out=np.zeros(replicates.shape)
    )
    lower, upper = compute_percentile_interval(log_ratios, np.zeros_like(estimate))
    estimate = np.where(is_positive, estimate, np.nan)
    return Interval(estimate * np.exp(-upper), estimate * np.exp(-lower))
