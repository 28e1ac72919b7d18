"""Correlations of ordinal items, and shrinkage of a covariance matrix."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy.stats import spearmanr
from sklearn.covariance import LedoitWolf

from benchmarks.harness import HAS_R, SEED, Case, draw_size, measure_r
from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.stats.estimator import Estimator, estimate_moments


def generate_values(row_count: int) -> FloatArray:
    """Return a standardised factor model's rows, with 20 to 40 columns and 2 to 5 factors."""
    generator = np.random.default_rng(SEED)
    loadings = generator.normal(0, 0.5, (generator.integers(2, 6), generator.integers(20, 41)))
    values = generator.normal(size=(row_count, len(loadings))) @ loadings
    values += generator.normal(size=values.shape)
    return values / values.std(axis=0)


def discretize_values(values: FloatArray) -> FloatArray:
    """Return the standardised `values` as items of 4 to 7 levels."""
    generator = np.random.default_rng([SEED, len(values)])
    thresholds = np.linspace(-1.2, 1.2, generator.integers(3, 7))
    return np.digitize(values, thresholds + generator.uniform(-0.2, 0.2, len(thresholds))) + 1.0


def load_bfi() -> FloatArray:
    """Return the 25 items of the installed psych's bfi, with NaN for a missing answer."""
    bfi = measure_r(np.zeros((1, 1)), "as.matrix(psych::bfi[1:25])").result.reshape(25, -1).T
    return np.where(np.isnan(bfi), np.nan, bfi)  # R's NA is a signalling NaN


def estimate_matrix(values: FloatArray, estimator: Estimator) -> FloatArray:
    """Return the matrix that a PCA under `estimator` decomposes."""
    moments = estimate_moments(values, [str(column) for column in range(values.shape[1])], estimator)
    return moments.correlation if estimator.scale else moments.covariance


def assert_same_matrix(actual: FloatArray, expected: FloatArray) -> None:
    """Compare to 1e-3, which also covers scikit-learn's divisor of n."""
    np.testing.assert_allclose(actual, np.reshape(expected, actual.shape), atol=1e-3)


def build_polychoric_case(title: str, items: FloatArray) -> Case:
    """Return the comparison with psych, which deletes missing values pairwise."""
    return Case(
        f"Polychoric correlations, {title}",
        partial(estimate_matrix, items, Estimator(correlation="polychoric")),
        {"psych": partial(measure_r, items, "polychoric(X)$rho", "library(psych)")} if HAS_R else {},
        assert_same_matrix,
        target_ratio=20,
    )


def generate_cases(sizes: Sequence[int]) -> Iterator[Case]:
    """Yield psych's bfi if R is installed, then synthetic inputs of each size."""
    if HAS_R:
        yield build_polychoric_case("bfi", load_bfi())
    for size in sizes:
        values = generate_values(draw_size(2800 * size))
        items = discretize_values(values)
        title = f"synthetic {len(values):,} × {values.shape[1]}"
        yield build_polychoric_case(title, items)
        yield Case(
            f"Spearman correlations, {title}",
            partial(estimate_matrix, items, Estimator(correlation="spearman")),
            {"scipy": lambda items=items: spearmanr(items).statistic},
            assert_same_matrix,
        )
        yield Case(
            f"Ledoit-Wolf covariance, {title}",
            partial(estimate_matrix, values, Estimator(scale=False, covariance="ledoit-wolf")),
            {"scikit-learn": lambda values=values: LedoitWolf(store_precision=False).fit(values).covariance_},
            assert_same_matrix,
        )
