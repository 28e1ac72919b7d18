"""The bootstrap of a five-factor model against psych, and simplimax with many factors."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

import eigenhouse
from benchmarks.harness import HAS_R, SEED, Case, draw_size, measure_r
from benchmarks.survey import load_bfi
from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.stats.rotation.methods import rotate_loadings

FACTOR_COUNT = 5
REPLICATE_COUNT = 300
SIMPLIMAX_SHAPE = (draw_size(100), draw_size(10))
SIMPLIMAX_LIMIT_SECONDS = 0.7
REFIT_EXPRESSION = f"""
    reference <- fa(X, {FACTOR_COUNT})$loadings
    apply(replicate(100, {{
      rows <- X[sample(nrow(X), replace = TRUE), ]
      loadings <- fa(cor(rows, use = "pairwise"), {FACTOR_COUNT}, n.obs = nrow(X))$loadings
      congruences <- cor(reference, loadings)
      matches <- max.col(abs(congruences), "first")
      sweep(loadings[, matches], 2, sign(diag(congruences[, matches])), "*")
    }}), 1:2, sd)"""


def generate_loadings(variable_count: int, factor_count: int) -> FloatArray:
    """Return a noisy simple structure (variables, factors)."""
    generator = np.random.default_rng(SEED)
    is_primary = np.eye(factor_count)[np.arange(variable_count) % factor_count]
    noise = generator.normal(0, generator.uniform(0.03, 0.08), is_primary.shape)
    return is_primary * generator.uniform(0.4, 0.8, (variable_count, 1)) + noise


def generate_inputs() -> Iterator[tuple[str, FloatArray]]:
    """Yield psych's bfi with and without its incomplete rows, and synthetic items of a similar shape."""
    bfi = load_bfi()
    yield "bfi, pairwise", bfi
    yield "bfi's complete rows", bfi[~np.isnan(bfi).any(axis=1)]
    generator = np.random.default_rng(SEED)
    row_count, variable_count = int(generator.integers(1500, 3500)), int(generator.integers(20, 31))
    factors = generator.standard_normal((row_count, FACTOR_COUNT))
    noise = 0.75 * generator.standard_normal((row_count, variable_count))
    values = factors @ generate_loadings(variable_count, FACTOR_COUNT).T + noise
    yield f"synthetic {row_count:,} × {variable_count}", values


def bootstrap_loadings(values: FloatArray) -> FloatArray:
    """Return the standard errors of the loadings of psych's default model, from a whole `analyse` call."""
    result = eigenhouse.analyse(
        pd.DataFrame(values).add_prefix("item"),
        factors=FACTOR_COUNT,
        factor_method="minres",
        rotation="oblimin",
        missing="pairwise",
        bootstrap=REPLICATE_COUNT,
    )
    return result["loading_intervals"].query("model == 'fa'").std_error.to_numpy()


def assert_errors_match_refits(values: FloatArray, actual: FloatArray, _peer_errors: FloatArray) -> None:
    """Compare the mean standard error with that of separate psych fits to each sample.

    psych's own bootstrap rotates to a target instead of by the criterion, so its errors are about 15% lower.
    """
    expected = measure_r(values, REFIT_EXPRESSION, "library(psych)").result
    np.testing.assert_allclose(actual.mean(), expected.mean(), rtol=0.1)


def generate_cases(sizes: Sequence[int]) -> Iterator[Case]:
    """Yield the cases, which have one size each."""
    call = f"fa(X, {FACTOR_COUNT}, n.iter = {REPLICATE_COUNT})$cis$sds"
    for label, values in generate_inputs() if HAS_R else ():
        yield Case(
            f"{REPLICATE_COUNT} bootstrap replicates of {FACTOR_COUNT} factors, {label}",
            partial(bootstrap_loadings, values),
            # Both sides use one core.
            {"psych": partial(measure_r, values, call, "library(psych); options(mc.cores = 1)")},
            partial(assert_errors_match_refits, values),
            target_ratio=10,
        )
    vectors, singular_values, _ = np.linalg.svd(generate_loadings(*SIMPLIMAX_SHAPE), full_matrices=False)
    yield Case(
        "simplimax, {} variables, {} factors".format(*SIMPLIMAX_SHAPE),
        partial(rotate_loadings, vectors * singular_values, "simplimax"),
        limit_seconds=SIMPLIMAX_LIMIT_SECONDS,
    )
