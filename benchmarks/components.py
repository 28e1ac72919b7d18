"""PCA, rolling PCA, parallel analysis and regression, against scikit-learn, statsmodels, prince, numpy loops and R."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import prince
from sklearn.decomposition import PCA
from statsmodels.multivariate.pca import PCA as StatsmodelsPCA

import eigenhouse
from benchmarks.generators import generate_values
from benchmarks.harness import HAS_R, SEED, Case, Implementation, draw_size, measure_r
from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.stats.pca.retention import run_component_parallel_analysis
from eigenhouse.tasks.stats.pca.rolling import fit_rolling_pca
from tests.shared_data import SHARED_DATA_DIRECTORY
from tests.stats.inputs import fit_matrix

COMPONENT_COUNT = 3
WINDOW_SIZE = 252
RETURN_ROW_COUNT = 2644
ROLLING_WIDTH_BOUNDS = (31, 48, 80, 140, 230, 253, 350, 501)  # one width is drawn between each pair
REGRESSION_LIMIT_SECONDS = 7

# Emitted by prince's own call to scikit-learn.
warnings.filterwarnings("ignore", "X does not have valid feature names")


def describe_input(values: FloatArray, source: str) -> str:
    """Return the label of `values` in a case title."""
    return f"{source} {len(values):,} × {values.shape[1]:,}"


def load_returns(column_count: int, size: int) -> tuple[FloatArray, str]:
    """Return the real daily returns of 10 indices or 30 shares if available, else synthetic rows, and a label."""
    name = {10: "sa_returns", 30: "dowjones30"}.get(column_count)
    path = SHARED_DATA_DIRECTORY / "reference" / f"{name}.csv"
    if size > 1 or not path.exists():
        values = generate_values(draw_size(RETURN_ROW_COUNT * size), draw_size(column_count))
        return values, describe_input(values, "synthetic")
    values = pd.read_csv(path, index_col=0).to_numpy()
    values = np.diff(np.log(values), axis=0) if name == "dowjones30" else values
    return values, describe_input(values, str(name))


def assert_equal_up_to_sign(actual: FloatArray, expected: FloatArray) -> None:
    """Assert that the absolute values are close."""
    np.testing.assert_allclose(np.abs(actual).ravel(), np.abs(expected).ravel(), rtol=1e-6, atol=1e-9)


def build_pca_case(values: FloatArray) -> Case:
    """Fit all components and score every row. The compared result is the first row's leading scores."""
    rank = min(len(values) - 1, values.shape[1])
    peers: dict[str, Implementation] = {
        "scikit-learn": lambda: PCA().fit_transform(values)[0, :COMPONENT_COUNT].copy()
    }
    if values.size <= 2_000_000:  # on larger inputs these peers take many seconds
        frame = pd.DataFrame(values)
        peers["prince"] = lambda: (
            prince.PCA(n_components=rank, rescale_with_std=False)
            .fit_transform(frame)
            .to_numpy()[0, :COMPONENT_COUNT]
        )
        if values.shape[1] <= 30:
            fit_statsmodels = partial(StatsmodelsPCA, standardize=False, normalize=False, method="eig")
            peers["statsmodels"] = lambda: fit_statsmodels(values).scores[0, :COMPONENT_COUNT].copy()
        if HAS_R:
            peers["R"] = partial(measure_r, values, f"prcomp(X)$x[1, 1:{COMPONENT_COUNT}]")
    return Case(
        f"PCA with scores, {describe_input(values, 'synthetic')}",
        lambda: fit_matrix(values, scale=False).compute_scores(values)[0, :COMPONENT_COUNT].copy(),
        peers,
        assert_equal_up_to_sign,
    )


def build_rolling_case(values: FloatArray, label: str, target_ratio: float) -> Case:
    """Compare each window's last score on component 1. Only eigenhouse also computes residuals and turbulence."""
    ends = np.arange(WINDOW_SIZE, len(values) + 1)

    def score_with_numpy(window: FloatArray) -> float:
        return (window[-1] - window.mean(axis=0)) @ np.linalg.eigh(np.cov(window.T))[1][:, -1]

    def score_windows(score: Callable[[FloatArray], float]) -> FloatArray:
        return np.array([score(values[end - WINDOW_SIZE : end]) for end in ends])

    peers: dict[str, Implementation] = {"numpy loop": partial(score_windows, score_with_numpy)}
    if len(values) < 2 * RETURN_ROW_COUNT and values.shape[1] <= 30:
        peers["scikit-learn loop"] = partial(
            score_windows, lambda window: PCA(COMPONENT_COUNT).fit_transform(window)[-1, 0]
        )
        if HAS_R:
            r_function = f"function(end) prcomp(X[(end - {WINDOW_SIZE - 1}):end, ])$x[{WINDOW_SIZE}, 1]"
            peers["R"] = partial(measure_r, values, f"sapply({WINDOW_SIZE}:nrow(X), {r_function})")
    return Case(
        f"Rolling PCA, window {WINDOW_SIZE}, {label}",
        lambda: fit_rolling_pca(values, ends - WINDOW_SIZE, ends, COMPONENT_COUNT, scale=False).scores[:, 0],
        peers,
        assert_equal_up_to_sign,
        target_ratio,
    )


def build_parallel_analysis_case(values: FloatArray, label: str) -> Case:
    """Compare the eigenvalue thresholds. Peers use the same number of draws where feasible."""
    draw_count = run_component_parallel_analysis(fit_matrix(values, scale=True), 1).draw_count

    def simulate_thresholds(count: int) -> FloatArray:
        generator = np.random.default_rng(1)
        null_eigenvalues = [
            np.linalg.eigvalsh(np.corrcoef(generator.standard_normal(values.shape[::-1])))
            for _ in range(count)
        ]
        return np.quantile(null_eigenvalues, 0.95, axis=0)[::-1]

    # A peer that would take minutes makes fewer draws, which biases the ratio in its favour.
    peer_draw_count = int(np.clip(3e8 // values.size, 20, draw_count))
    peers: dict[str, Implementation] = {
        f"numpy loop ({peer_draw_count} draws)": partial(simulate_thresholds, peer_draw_count)
    }
    if HAS_R and values.size <= 100_000:
        call = 'fa.parallel(X, fa = "pc", n.iter = 100, sim = FALSE, plot = FALSE)$pc.simr'
        peers["psych (100 draws)"] = partial(measure_r, values, call, "library(psych)")
    return Case(
        f"Parallel analysis, {draw_count:,} draws, {label}",
        lambda: run_component_parallel_analysis(fit_matrix(values, scale=True), 1).thresholds,
        peers,
        lambda actual, expected: np.testing.assert_allclose(actual, expected, atol=2 / np.sqrt(len(values))),
        target_ratio=20,
    )


def build_regression_case(values: FloatArray) -> Case:
    """Regress the first column on the components of the others, with a cross-validated count."""
    frame = pd.DataFrame(values).add_prefix("x")
    return Case(
        f"Regression on components, {describe_input(values, 'synthetic')}",
        lambda: eigenhouse.analyse(frame, target="x0")["pcr_models"],
        limit_seconds=REGRESSION_LIMIT_SECONDS,
    )


def generate_cases(sizes: Sequence[int]) -> Iterator[Case]:
    """Yield the cases for each multiple of the base input size."""
    for size in sizes:
        yield build_pca_case(generate_values(draw_size(10_000 * size), draw_size(12)))
        yield build_pca_case(generate_values(draw_size(1000 * size), draw_size(200)))
        yield build_pca_case(generate_values(draw_size(100), draw_size(round(200 * size**0.5))))
    for size in sizes:
        yield build_rolling_case(*load_returns(10, size), target_ratio=5)
        if size <= 10:
            yield build_rolling_case(*load_returns(30, size), target_ratio=2)
    for size in sizes:
        yield build_parallel_analysis_case(*load_returns(10, size))
    yield build_rolling_case(*load_returns(100, 1), target_ratio=2)
    for bounds in pairwise(ROLLING_WIDTH_BOUNDS):
        column_count = int(np.random.default_rng([SEED, *bounds]).integers(*bounds))
        values = generate_values(draw_size(700), column_count)
        yield build_rolling_case(values, describe_input(values, "synthetic"), target_ratio=2)
    yield build_parallel_analysis_case(*load_returns(100, 1))
    yield build_regression_case(generate_values(draw_size(3000), min(draw_size(2000), 2000)))
