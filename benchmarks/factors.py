"""Factor extraction from the data matrix, and rotations of fitted loadings."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.decomposition import FactorAnalysis
from statsmodels.multivariate.factor import Factor

from benchmarks.harness import HAS_R, SEED, Case, draw_size, measure_r
from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.stats.factors.criteria import compute_deviance
from eigenhouse.tasks.stats.factors.exploratory import FactorFit, fit_factors
from eigenhouse.tasks.stats.moments import compute_moments
from eigenhouse.tasks.stats.rotation.methods import ROTATION_METHODS, RotatedLoadings, rotate_loadings
from tests.shared_data import SHARED_DATA_DIRECTORY

FACTOR_COUNT = 3
ROW_COUNT, COLUMN_COUNT = 2528, 30
MAX_COLUMN_COUNT = 300  # bounds R's run time; larger sizes add rows instead
R_START_COUNT = 30
R_ROTATIONS = {"varimax": "GPForth", "oblimin": "GPFoblq", "simplimax": "GPFoblq"}


def generate_values(row_count: int, column_count: int) -> FloatArray:
    """Return a matrix of about that shape from a model with `FACTOR_COUNT` factors, the first one general."""
    row_count, column_count = draw_size(row_count), draw_size(column_count)
    generator = np.random.default_rng([SEED, row_count, column_count])
    loadings = generator.normal(
        0, generator.uniform(0.2, 0.4, (FACTOR_COUNT, 1)), (FACTOR_COUNT, column_count)
    )
    loadings[0] += generator.uniform(0.2, 0.7)
    noise = generator.normal(0, generator.uniform(0.6, 1, column_count), (row_count, column_count))
    return generator.standard_normal((row_count, FACTOR_COUNT)) @ loadings + noise


def generate_inputs(sizes: Sequence[int]) -> Iterator[tuple[str, FloatArray]]:
    """Yield labelled matrices: the Dow 30 returns if available, else a tall and a wide synthetic one per size."""
    prices_path = SHARED_DATA_DIRECTORY / "reference" / "dowjones30.csv"
    for size in sizes:
        if size == 1 and prices_path.exists():
            yield "Dow 30", np.diff(np.log(pd.read_csv(prices_path, index_col=0).to_numpy()), axis=0)
            continue
        column_count = min(COLUMN_COUNT * size, MAX_COLUMN_COUNT)
        tall_shape = (ROW_COUNT * size, COLUMN_COUNT)
        wide_shape = (ROW_COUNT * size * COLUMN_COUNT // column_count, column_count)
        for shape in dict.fromkeys([tall_shape, wide_shape]):
            values = generate_values(*shape)
            yield f"synthetic {len(values):,} × {values.shape[1]}", values


def fit_unnamed_factors(values: FloatArray, **options: Any) -> FactorFit:
    """Fit factors to the data matrix, with the column indices as variable names."""
    names = [str(column) for column in range(values.shape[1])]
    return fit_factors(
        compute_moments(values, names).correlation, len(values), FACTOR_COUNT, names, **options
    )


def fit_with_scikit_learn(values: FloatArray) -> FloatArray:
    """Return scikit-learn's loadings (variables, factors)."""
    fit = FactorAnalysis(FACTOR_COUNT).fit((values - values.mean(axis=0)) / values.std(axis=0))
    return fit.components_.T


def fit_with_statsmodels(values: FloatArray) -> FloatArray:
    """Return statsmodels' maximum-likelihood loadings (variables, factors)."""
    return Factor(values, FACTOR_COUNT, method="ml").fit().loadings


def assert_same_model(values: FloatArray, fit: FactorFit, loadings: FloatArray) -> None:
    """Compare LL', because peers stop early and rotate differently, and assert that the deviance is no higher."""
    loadings = loadings if loadings.ndim == 2 else loadings.reshape(FACTOR_COUNT, -1).T
    np.testing.assert_allclose(fit.loadings @ fit.loadings.T, loadings @ loadings.T, atol=0.02)
    correlation = np.corrcoef(values.T)
    peer_deviance = compute_deviance(correlation, loadings, 1 - (loadings**2).sum(axis=1))
    assert compute_deviance(correlation, fit.loadings, fit.uniquenesses) < peer_deviance + 1e-6


def generate_extraction_cases(label: str, values: FloatArray) -> Iterator[Case]:
    """Yield the maximum-likelihood and minres cases for `values`."""
    check_results = partial(assert_same_model, values)
    python_peers = {"scikit-learn": partial(fit_with_scikit_learn, values)}
    if values.shape[1] < 2 * COLUMN_COUNT:  # statsmodels is by far the slowest on wide inputs
        python_peers["statsmodels"] = partial(fit_with_statsmodels, values)
    yield Case(
        f"{FACTOR_COUNT} ML factors, restarts, {label}",
        partial(fit_unnamed_factors, values),
        python_peers,
        check_results,
    )
    if not HAS_R:
        return
    factanal = partial(measure_r, values, f"factanal(X, {FACTOR_COUNT}, rotation = 'none')$loadings")
    yield Case(
        f"{FACTOR_COUNT} ML factors, one start, {label}",
        partial(fit_unnamed_factors, values, start_count=1),
        {"R": factanal},
        check_results,
    )
    if values.size < ROW_COUNT * COLUMN_COUNT * 20:
        call = f"fa(cor(X), {FACTOR_COUNT}, n.obs = nrow(X), rotate = 'none')$loadings"
        psych = {"psych": partial(measure_r, values, call, "library(psych)")}
        for search, start_count in (("one start", 1), ("restarts", None)):
            minres = partial(fit_unnamed_factors, values, method="minres", start_count=start_count)
            yield Case(f"{FACTOR_COUNT} minres factors, {search}, {label}", minres, psych, check_results)


def generate_rotation_cases(label: str, loadings: FloatArray) -> Iterator[Case]:
    """Yield a case per rotation. eigenhouse always restarts, so GPArotation gets random starts too."""
    for method, r_function in R_ROTATIONS.items():
        if method == "simplimax" and len(loadings) >= 2 * COLUMN_COUNT:
            continue  # too slow in R
        call = f"""set.seed(1); min(sapply(1:{R_START_COUNT}, function(start) tail(suppressWarnings(
            {r_function}(X, Random.Start(ncol(X)), method = '{method}'))$Table[, 2], 1)))"""

        def assert_criterion_no_worse(
            rotated: RotatedLoadings, peer_criterion: FloatArray, method: str = method
        ) -> None:
            assert ROTATION_METHODS[method].criterion(rotated.loadings[None])[0][0] < peer_criterion[0] + 1e-6

        peer = {
            f"GPArotation, {R_START_COUNT} starts": partial(measure_r, loadings, call, "library(GPArotation)")
        }
        yield Case(
            f"{method}, {label}",
            partial(rotate_loadings, loadings, method, kaiser=False),
            peer,
            assert_criterion_no_worse,
        )


def generate_cases(sizes: Sequence[int]) -> Iterator[Case]:
    """Yield the cases for each multiple of the base input size."""
    for label, values in generate_inputs(sizes):
        yield from generate_extraction_cases(label, values)
        if HAS_R and len(values) < 2 * ROW_COUNT:
            yield from generate_rotation_cases(label, fit_unnamed_factors(values).loadings)
