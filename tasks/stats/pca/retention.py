"""Rules for the number of components or factors: cumulative share, elbow, Kaiser and parallel analysis."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.stats.linalg import SINGULAR_EIGENVALUE, divide_or_fill
from eigenhouse.tasks.stats.moments import Moments
from eigenhouse.tasks.stats.null import draw_white_spectra, map_null_roots, simulate_null
from eigenhouse.tasks.stats.pca.fit import PcaFit

NULL_QUANTILE = 0.95
MIN_DRAWS = 5
MAX_DRAWS = 1000
MAX_SIMULATED_CELLS = 2_500_000  # allows MAX_DRAWS for up to 50 variables
MIN_QUANTILE_DRAWS = 20  # with fewer draws, the threshold is a normal prediction bound
MIN_BIDIAGONAL_RANK = 350  # from here on, the model's bias is below the sampling error of so few draws
PREDICTION_BOUND = 2.34  # one-sided 95% bound for a sixth normal draw, in standard deviations of five
TOLERANCE = 1e-12  # relative; keeps rounding error from deciding a comparison


class RetentionRule(StrEnum):
    """The values of the `retention` option."""

    CUMULATIVE = "cumulative"
    ELBOW = "elbow"
    KAISER = "kaiser"
    PARALLEL = "parallel"


@dataclass(frozen=True)
class ParallelAnalysis:
    """The first `count` of `eigenvalues` exceed their `thresholds`, the 95th percentiles of the null."""

    count: int
    eigenvalues: FloatArray
    thresholds: FloatArray
    draw_count: int


@dataclass(frozen=True)
class Retention:
    """The number of components that each rule retains. The Kaiser and parallel counts can be 0."""

    counts: dict[RetentionRule, int]
    kaiser_threshold: float
    parallel: ParallelAnalysis


def evaluate_retention_rules(pca: PcaFit, *, cumulative_share: float, seed: int) -> Retention:
    """Apply every rule to `pca`. `cumulative_share`, from 0 to 1, is the cumulative rule's target."""
    mean_eigenvalue = pca.total_variance / len(pca.center)
    parallel = run_component_parallel_analysis(pca, seed)
    cumulative_count = int(np.sum(np.cumsum(pca.shares) < cumulative_share - TOLERANCE)) + 1
    counts = {
        RetentionRule.CUMULATIVE: min(cumulative_count, pca.rank),
        RetentionRule.ELBOW: max(1, find_elbow_index(pca.eigenvalues)),
        RetentionRule.KAISER: int(np.sum(pca.eigenvalues > mean_eigenvalue * (1 + TOLERANCE))),
        RetentionRule.PARALLEL: parallel.count,
    }
    return Retention(counts, mean_eigenvalue, parallel)


def find_elbow_index(curve: FloatArray) -> int:
    """Return the index of the value farthest below the line from `curve[0]` to `curve[-1]`."""
    depths = np.linspace(curve[0], curve[-1], len(curve)) - curve
    return int(np.argmax(depths >= depths.max() - TOLERANCE * curve[0]))


def run_component_parallel_analysis(pca: PcaFit, seed: int) -> ParallelAnalysis:
    """Run Horn's (1965) test against independent normal data with the same design and variances.

    After imputation, shrinkage or denoising, the observed matrix is tested. Each threshold is then rescaled
    to be the same multiple of `pca`'s eigenvalue as it is of the observed one.
    """
    moments, component_count = pca.moments.observed or pca.moments, len(pca.eigenvalues)
    sd = np.ones(len(moments.sd)) if pca.is_scaled else moments.sd
    rank = min(len(sd), moments.row_count - 1)
    draw_count = _choose_draw_count(len(sd) * rank)
    if pca.is_scaled and moments.is_sample and rank >= MIN_BIDIAGONAL_RANK:
        draws = draw_white_spectra(moments.row_count, len(sd), seed, draw_count)
    elif moments.compute_error_ratios() is None:
        sorted_sd = np.sort(sd)[:, None]  # makes the draws invariant to column order

        def compute_eigenvalues(roots: FloatArray) -> FloatArray:
            roots *= sorted_sd
            is_wide = roots.shape[2] <= len(sd)
            return np.linalg.eigvalsh(roots.mT @ roots if is_wide else roots @ roots.mT)[:, ::-1]

        draws = map_null_roots(moments, compute_eigenvalues, seed, draw_count)
    else:
        sd_products, draw_count = np.outer(sd, sd), _choose_draw_count(len(sd) ** 2)
        draws = simulate_null(
            moments, lambda matrices: np.linalg.eigvalsh(matrices * sd_products)[:, ::-1], seed, draw_count
        )
    thresholds = np.pad(_compute_thresholds(draws), (0, component_count))[:component_count]
    if pca.moments.observed:
        observed = np.linalg.eigvalsh(moments.correlation if pca.is_scaled else moments.covariance)[::-1]
        is_positive = observed[:component_count] > SINGULAR_EIGENVALUE * observed[0]
        thresholds = pca.eigenvalues * divide_or_fill(thresholds, observed[:component_count] * is_positive, 1)
    return _compare_with_thresholds(pca.eigenvalues, thresholds, draw_count)


def run_parallel_analysis(
    moments: Moments,
    compute_eigenvalues: Callable[[FloatArray], FloatArray],
    seed: int,
    max_draw_count: int = MAX_DRAWS,
) -> ParallelAnalysis:
    """Run Horn's test on `compute_eigenvalues`, which maps correlations (d, p, p) to descending values (d, p).

    The correlations before any imputation, shrinkage or denoising are tested.
    """
    moments = moments.observed or moments
    draw_count = min(max_draw_count, _choose_draw_count(len(moments.sd) ** 2))
    thresholds = _compute_thresholds(simulate_null(moments, compute_eigenvalues, seed, draw_count))
    return _compare_with_thresholds(
        compute_eigenvalues(moments.correlation[None].copy())[0], thresholds, draw_count
    )


def _choose_draw_count(cells_per_draw: int) -> int:
    return int(np.clip(MAX_SIMULATED_CELLS // cells_per_draw, MIN_DRAWS, MAX_DRAWS))


def _compute_thresholds(draws: FloatArray) -> FloatArray:
    if len(draws) >= MIN_QUANTILE_DRAWS:
        return np.quantile(draws, NULL_QUANTILE, axis=0, method="weibull")
    return draws.mean(axis=0) + PREDICTION_BOUND * draws.std(axis=0, ddof=1)


def _compare_with_thresholds(
    eigenvalues: FloatArray, thresholds: FloatArray, draw_count: int
) -> ParallelAnalysis:
    is_significant = eigenvalues > np.maximum(thresholds, 0) * (1 + TOLERANCE)
    return ParallelAnalysis(int(np.cumprod(is_significant).sum()), eigenvalues, thresholds, draw_count)
