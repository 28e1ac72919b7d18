"""Inputs and assertions shared by the statistics tests. The real-data loaders skip if a file is absent."""

from functools import cache

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from eigenhouse.configs.loader import load_settings
from eigenhouse.tasks.stats.estimator import Estimator, estimate_moments
from eigenhouse.tasks.stats.moments import compute_moments
from eigenhouse.tasks.stats.pca.fit import decompose_moments
from tests.shared_data import get_shared_path


def make_matrix(row_count, column_count, seed=0):
    """Return correlated columns with different means and variances."""
    generator = np.random.default_rng(seed)
    values = generator.normal(size=(row_count, column_count))
    values += generator.normal(size=(row_count, 2)) @ generator.normal(size=(2, column_count))
    return values * generator.uniform(0.5, 5, column_count) + generator.normal(0, 10, column_count)


matrices = st.builds(make_matrix, st.integers(4, 40), st.integers(2, 12), st.integers(0, 10**6))


def make_column_names(values):
    return [f"x{index}" for index in range(values.shape[1])]


def make_permutation(count, seed=5):
    return np.random.default_rng(seed).permutation(count)


def make_windows(row_count, window_length):
    """Return the starts and exclusive ends of every window of `window_length` rows."""
    ends = np.arange(window_length, row_count + 1)
    return ends - window_length, ends


def insert_missing(values, share=0.15):
    """Return a copy of `values` with NaN in a random `share` of the cells."""
    return np.where(np.random.default_rng(1).random(values.shape) < share, np.nan, values)


def standardize(values):
    return (values - values.mean(axis=0)) / values.std(axis=0, ddof=1)


def fit_matrix(values, scale=True, pairwise=False):
    """Fit a PCA with generated column names. With `pairwise`, NaN is a missing value."""
    names = make_column_names(values)
    moments = estimate_moments(values, names, Estimator()) if pairwise else compute_moments(values, names)
    return decompose_moments(moments, values, scale=scale, pairwise=pairwise)


def reconstruct_rows(pca, scores):
    """Return rows in their original units, from as many components as `scores` has columns."""
    return scores @ pca.weights[:, : scores.shape[1]].T * pca.scale + pca.center


def assert_close(actual, expected, tolerance=1e-9):
    """Compare with a relative `tolerance`, and an absolute one that shrinks if all values are below 1."""
    magnitude = min(1, np.nanmax(np.abs(expected), initial=0)) or 1
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * magnitude)


def load_real_yields(analysis_name):
    """Return the complete rows of a built-in yield analysis, and its tenors in months."""
    analysis = load_settings().analyses[analysis_name]
    table = _load_treasury_history()[list(analysis.columns)]
    tenor_months = [float(tenor.split()[0]) * (12 if tenor.endswith("Yr") else 1) for tenor in table]
    return (table.diff() * 100 if analysis.transform == "diff" else table).dropna(), np.array(tenor_months)


def load_real_tracks():
    """Return the audio features of the distinct real tracks."""
    path = get_shared_path("spotify/tables/tidytuesday_spotify_songs.csv.gz")
    table = pd.read_csv(path).drop_duplicates("track_id")
    return table[list(load_settings().analyses["tracks"].columns)].to_numpy()


@cache
def _load_treasury_history():
    table = pd.read_csv(get_shared_path("treasury/history_1990_2026.csv"), index_col="Date", parse_dates=True)
    return table.dropna(how="all").sort_index()
