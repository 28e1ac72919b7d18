"""k-means and the silhouette, against scikit-learn, faiss and R."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import faiss
import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from benchmarks.components import describe_input, generate_values, load_returns
from benchmarks.harness import HAS_R, SEED, Case, Implementation, draw_size, measure_r
from eigenhouse.arrays import FloatArray
from eigenhouse.configs.loader import load_settings
from eigenhouse.tasks.stats.cluster.kmeans import fit_kmeans
from eigenhouse.tasks.stats.cluster.silhouette import MAX_EXACT_ROWS, Silhouette, compute_silhouettes
from eigenhouse.tasks.stats.sampling import hash_rows
from tests.shared_data import SHARED_DATA_DIRECTORY

TRACKS_PATH = SHARED_DATA_DIRECTORY / "spotify" / "tables" / "tidytuesday_spotify_songs.csv.gz"
TRACK_COUNT = 28_356
PEER_START_COUNT = 10
# The range of the typical distance between two centres, in standard deviations within a cluster.
CLUSTER_DISTANCES = {
    "overlapping": (1, 3),
    "separated": (6, 12),
    "heavy-tailed": (3, 8),
    "unbalanced": (4, 10),
}


def standardize(values: FloatArray) -> FloatArray:
    """Return the z-scores of `values` (rows, columns) in C order."""
    return np.ascontiguousarray((values - values.mean(axis=0)) / values.std(axis=0, ddof=1))


def load_tracks(size: int) -> tuple[FloatArray, str]:
    """Return the standardized features of the real tracks if available, else synthetic rows, and a label."""
    if size == 1 and TRACKS_PATH.exists():
        features = list(load_settings().analyses["tracks"].columns)
        values, source = pd.read_csv(TRACKS_PATH).drop_duplicates("track_id")[features].to_numpy(), "tracks"
    else:
        values, source = generate_values(draw_size(TRACK_COUNT * size), draw_size(9)), "synthetic"
    return standardize(values), describe_input(values, source)


def generate_clusters(row_count: int, column_count: int, kind: str = "overlapping") -> FloatArray:
    """Return standardized rows from 4 to 9 clusters of one of the `CLUSTER_DISTANCES` kinds."""
    generator = np.random.default_rng([SEED, row_count])
    spread = generator.uniform(*CLUSTER_DISTANCES[kind]) / np.sqrt(2 * column_count)
    centers = generator.normal(0, spread, (generator.integers(4, 10), column_count))
    shares = generator.dirichlet(np.full(len(centers), 0.5)) if kind == "unbalanced" else None
    shape = row_count, column_count
    noise = generator.standard_t(3, shape) if kind == "heavy-tailed" else generator.normal(size=shape)
    return standardize(generator.choice(centers, row_count, p=shares) + noise)


def fit_eigenhouse(values: FloatArray, cluster_count: int) -> float:
    """Return the within-cluster sum of squares. Hashing the rows is timed too, because each analysis does it."""
    return fit_kmeans(values, cluster_count, keys=hash_rows(values)).total_within_ss


def fit_faiss(values: FloatArray, cluster_count: int, **parameters: int) -> float:
    """Return the within-cluster sum of squares of all rows under faiss's centres."""
    rows = values.astype(np.float32)
    model = faiss.Kmeans(values.shape[1], cluster_count, seed=1, **parameters)
    model.train(rows)
    return float(model.assign(rows)[0].sum(dtype=float))


def assert_within_ss_no_worse(actual: float, expected: float) -> None:
    """Assert that the within-cluster sum of squares is at most 0.1% above the peer's."""
    np.testing.assert_array_less(actual, expected * 1.001, "the sum of squares is over 0.1% above the peer's")


def build_kmeans_case(
    values: FloatArray,
    label: str,
    cluster_count: int,
    start_count: int = PEER_START_COUNT,
    target_ratio: float = 4,
) -> Case:
    """Compare the within-cluster sum of squares with peers that use `start_count` starts."""
    peers: dict[str, Implementation] = {
        "scikit-learn": lambda: KMeans(cluster_count, n_init=start_count, random_state=0).fit(values).inertia_
    }
    if HAS_R and values.size <= 9 * TRACK_COUNT:
        call = f"suppressWarnings(kmeans(X, {cluster_count}, nstart = {start_count}, iter.max = 300))$tot.withinss"
        peers["R"] = partial(measure_r, values, call, "set.seed(1)")
    title = f"k-means, k = {cluster_count}, {label}; peers from {start_count} starts"
    return Case(
        title,
        partial(fit_eigenhouse, values, cluster_count),
        peers,
        assert_within_ss_no_worse,
        target_ratio,
    )


def build_drawn_case(kind: str, generator: np.random.Generator) -> Case:
    """Compare on synthetic clusters of `kind`, with a random shape and k.

    A k above the true count has many optima within 0.2%, so the median of five seeds is checked, not one.
    """
    row_count, column_count = np.exp(generator.uniform(np.log([500, 2]), np.log([30_000, 50]))).astype(int)
    values, cluster_count = generate_clusters(row_count, column_count, kind), int(generator.integers(2, 16))

    def check_results(_: float, expected: float) -> None:
        within_ss = [fit_kmeans(values, cluster_count, seed=seed).total_within_ss for seed in range(5)]
        assert_within_ss_no_worse(float(np.median(within_ss)), expected)

    case = build_kmeans_case(
        values, describe_input(values, f"synthetic {kind}"), cluster_count, target_ratio=2
    )
    return replace(case, check_results=check_results)


def build_faiss_case(values: FloatArray, label: str, cluster_count: int) -> Case:
    """Compare with the fewest faiss starts and rows that come within 0.1% of our sum of squares, or the most."""
    limit = fit_eigenhouse(values, cluster_count) * 1.001
    settings = [
        {"nredo": start_count, "max_points_per_centroid": size}
        for start_count, size in sorted(product((1, 3, 10), (256, 1024, 4096, 16_384)), key=math.prod)
    ]
    parameters = next((p for p in settings if fit_faiss(values, cluster_count, **p) <= limit), settings[-1])
    name = "faiss ({nredo} starts, {max_points_per_centroid} rows per centre)".format(**parameters)
    return Case(
        f"k-means at equal quality, k = {cluster_count}, {label}",
        partial(fit_eigenhouse, values, cluster_count),
        {name: partial(fit_faiss, values, cluster_count, **parameters)},
        assert_within_ss_no_worse,
    )


def build_silhouette_case(values: FloatArray, label: str, is_exact: bool) -> Case:
    """Compare mean silhouettes. When sampling, scikit-learn's sample requires the same number of distances."""
    labels = fit_kmeans(values, 3).labels
    max_exact_rows = len(values) if is_exact else MAX_EXACT_ROWS
    sample_size = (
        None if is_exact else int(np.sqrt(compute_silhouettes(values, [labels])[0].row_count * len(values)))
    )

    def check_results(actual: Silhouette, expected: float) -> None:
        np.testing.assert_allclose(actual.mean, expected, rtol=0, atol=1e-8 + 5 * actual.standard_error)

    return Case(
        f"Silhouette, {'exact' if is_exact else 'sampled'}, {label}",
        lambda: compute_silhouettes(values, [labels], max_exact_rows=max_exact_rows)[0],
        {"scikit-learn": lambda: silhouette_score(values, labels, sample_size=sample_size, random_state=0)},
        check_results,
    )


def generate_cases(sizes: Sequence[int]) -> Iterator[Case]:
    """Yield the cases for each multiple of the base input size."""
    for size in sizes:
        values, label = load_tracks(size)
        for cluster_count in (3, 8) if size <= 10 else (3,):
            yield build_kmeans_case(values, label, cluster_count)
        if size == 1:
            yield from (build_faiss_case(values, label, cluster_count) for cluster_count in (3, 8))
            yield build_silhouette_case(values, label, is_exact=True)
        if size <= 10:
            yield build_silhouette_case(values, label, is_exact=False)
    wide_values = standardize(generate_values(draw_size(TRACK_COUNT), draw_size(90)))
    yield build_kmeans_case(wide_values, describe_input(wide_values, "synthetic"), 3)
    values = generate_clusters(draw_size(400_000), draw_size(17))
    yield build_kmeans_case(values, describe_input(values, "synthetic overlapping"), 5, target_ratio=2)
    generator, (tracks, label) = np.random.default_rng(SEED), load_tracks(1)
    for row_count, cluster_count in product((721, 2644), (3, 8)):
        values = standardize(generator.choice(tracks, row_count, replace=False))
        yield build_kmeans_case(
            values, describe_input(values, label.split()[0]), cluster_count, target_ratio=2
        )
    yield from (build_drawn_case(kind, generator) for kind in CLUSTER_DISTANCES)
    values, label = load_returns(10, 1)
    yield build_kmeans_case(standardize(values), label, 5, target_ratio=2)
    yield build_kmeans_case(standardize(values), label, 5, start_count=400)
