import numpy as np
import pandas as pd
import pytest
from scipy.cluster.vq import kmeans2

from eigenhouse.tasks.demo.files import write_demo_files
from eigenhouse.tasks.demo.generators import (
    FEATURE_PROFILES,
    generate_index_prices,
    generate_track_catalogue,
    generate_yield_history,
)
from eigenhouse.tasks.sources.registry import get_source


@pytest.fixture(scope="module")
def demo_files(tmp_path_factory):
    return write_demo_files(tmp_path_factory.mktemp("demo"))


def parse_demo_table(demo_files, settings, source_name, table):
    source = get_source(settings, source_name)
    batches = [source.parse_file(path, options) for path, options in demo_files[source_name]]
    assert not any(batch.rejected for batch in batches)
    return pd.concat([batch.tables[table] for batch in batches])


def test_files_are_deterministic_and_prefixed_synthetic(demo_files, tmp_path):
    for source_name, rewritten_files in write_demo_files(tmp_path).items():
        for (path, _), (rewritten_path, _) in zip(demo_files[source_name], rewritten_files, strict=True):
            assert path.name.startswith("synthetic_")
            assert path.read_bytes() == rewritten_path.read_bytes()


def test_yields_have_level_slope_and_curvature(demo_files, settings):
    tenors = list(settings.analyses["yield_levels"].columns)
    yields = parse_demo_table(demo_files, settings, "treasury", "treasury_yields").pivot(
        index="date", columns="tenor", values="yield_pct"
    )
    np.testing.assert_array_equal(yields[tenors], generate_yield_history())
    weights = np.linalg.eigh(yields[tenors].cov()).eigenvectors[:, :-4:-1]
    assert list(np.count_nonzero(np.diff(np.sign(weights), axis=0), axis=0)) == [0, 1, 2]


def test_prices_have_configured_tickers_and_two_factors(demo_files, settings):
    prices = parse_demo_table(demo_files, settings, "jse", "index_prices").pivot(
        index="date", columns="ticker", values="price"
    )
    assert list(prices.columns) == list(settings.analyses["sa_indices_raw"].columns)
    first, second, third = np.linalg.eigvalsh(np.log(prices).diff().corr())[:-4:-1]
    assert first > second > 1.5 * third


def test_tracks_have_three_clusters_and_rereleases(demo_files, settings):
    tracks = parse_demo_table(demo_files, settings, "spotify", "tracks")
    assert tracks["track_id"].nunique() == 612
    assert tracks.duplicated(["artist", "title"]).sum() == 12
    features = tracks[list(FEATURE_PROFILES)]
    scaled = ((features - features.mean()) / features.std()).to_numpy()

    def compute_within_sum_of_squares(cluster_count):
        fits = (kmeans2(scaled, cluster_count, minit="++", seed=seed) for seed in range(5))
        return min(((scaled - centres[labels]) ** 2).sum() for centres, labels in fits)

    assert compute_within_sum_of_squares(3) < 0.6 * compute_within_sum_of_squares(2)
    assert compute_within_sum_of_squares(4) > 0.85 * compute_within_sum_of_squares(3)


@pytest.mark.parametrize("generate", [generate_yield_history, generate_index_prices])
def test_later_end_only_appends_rows(generate):
    short_history, long_history = generate("2020-01-01", "2020-06-30"), generate("2020-01-01", "2020-12-31")
    pd.testing.assert_frame_equal(long_history[:"2020-06-30"], short_history, check_freq=False)


def test_synthetic_ids_have_spotify_format():
    ids = generate_track_catalogue()[["artist_id", "album_id", "track_id"]].stack()
    assert ids.str.fullmatch(r"0Synthetic[A-Za-z0-9]{12}").all()
