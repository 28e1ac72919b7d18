"""Rolling windows whose variables are listed, delisted or briefly blank."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import eigenhouse
from eigenhouse.errors import SettingsError
from eigenhouse.tasks.demo.generators import generate_yield_history
from eigenhouse.tasks.stats.pca.windows import find_windows, orient_windows
from tests.models.test_time_series import (
    ROLLING_TABLES,
    add_date_index,
    assert_frames_close,
    read_rolling_tables,
)
from tests.support import (
    build_config_enabling,
    import_yields,
    make_factor_table,
    query_value,
    use_home,
    write_config,
)


def make_listings():
    """Return 150 days on which column 0 is delisted, 1 is listed late, 2 is suspended and 3 has one blank."""
    frame = add_date_index(make_factor_table(150))
    frame.iloc[120:, 0] = frame.iloc[:20, 1] = frame.iloc[60:80, 2] = frame.iloc[90, 3] = np.nan
    return frame


def get_window_variables(result, day):
    return result["pca_rolling_residuals"].query("as_of == @day").variable.tolist()


@pytest.mark.parametrize("missing", ["drop", "impute"])
@pytest.mark.parametrize("scale", [True, False])
def test_each_window_equals_numpy_on_its_quoted_variables(scale, missing):
    frame = make_listings()
    result = eigenhouse.analyse(frame, rolling="window", window=30, scale=scale, missing=missing)
    windows = result["pca_rolling_windows"].set_index("as_of").sort_index()
    residuals = result["pca_rolling_residuals"].set_index(["as_of", "variable"]).sort_index()
    assert windows.index.tolist() == frame.index[29:].tolist()
    omitted_by_row = {29: [1], 48: [1], 49: [], 60: [2], 90: [2, 3], 91: [2], 111: [], 120: [0], 149: [0]}
    for row, omitted in omitted_by_row.items():
        day = frame.index[row]
        window = frame[:day].drop(columns=frame.columns[omitted]).dropna().tail(30)
        divisors = window.std() if scale else 1
        centered = (window - window.mean()) / divisors
        discarded = np.linalg.eigh(centered.cov())[1][:, :-3]
        expected = centered.iloc[-1].to_numpy() @ discarded @ discarded.T * divisors
        assert get_window_variables(result, day) == window.columns.tolist()
        assert windows.loc[day, ["first_date", "variables"]].tolist() == [window.index[0], window.shape[1]]
        assert_allclose(residuals.residual[day][window.columns], expected, atol=1e-9)
        assert_allclose(residuals.scale[day][window.columns], divisors if scale else np.nan)


@pytest.mark.parametrize("rolling", ["window", "expanding"])
def test_windows_are_independent_of_later_rows(rolling):
    frame = make_listings()
    full = eigenhouse.analyse(frame, rolling=rolling, window=30)
    for day in frame.index[[62, 90, 121]]:
        truncated = eigenhouse.analyse(frame[:day], rolling=rolling, window=30)
        assert_frames_close(
            [truncated[name] for name in ROLLING_TABLES],
            [full[name][full[name].as_of <= day].reset_index(drop=True) for name in ROLLING_TABLES],
        )


def test_expanding_window_omits_late_listing_and_notes_it():
    frame = make_listings()
    result = eigenhouse.analyse(frame, rolling="expanding", window=30)
    assert get_window_variables(result, frame.index[-1]) == frame.columns[3:].tolist()
    assert result["pca_rolling_windows"].observations.iloc[-1] == 149
    assert f"not quoted throughout: {', '.join(frame.columns[:3])}." in result["fits"].notes.iloc[0]


def test_incomplete_supplementary_row_is_in_no_window():
    frame = make_listings()
    result = eigenhouse.analyse(
        frame, rolling="window", window=30, supplementary_rows=[str(frame.index[130].date())]
    )
    assert frame.index[29:].difference(result["pca_rolling_windows"].as_of).tolist() == [frame.index[130]]


def test_sign_follows_shared_variables_when_largest_weight_is_delisted():
    weights = np.array([[0.9, -0.3, -0.3], [np.nan, 0.7, 0.7], [0.9, -0.3, -0.3]])[..., None]
    assert orient_windows(weights, None).signs.ravel().tolist() == [1, -1, 1]


@pytest.mark.parametrize("is_expanding", [False, True])
@pytest.mark.parametrize("blank_share", [0.01, 0.1])
def test_scattered_blanks_give_complete_windows_without_look_ahead(blank_share, is_expanding):
    is_quoted = np.random.default_rng(0).random((120, 30)) > blank_share
    is_quoted[:, :2] = True

    def list_windows(row_count):
        groups = find_windows(is_quoted[:row_count], np.arange(row_count), 20, 5, is_expanding=is_expanding)
        return [
            (group.rows[start:end].tolist(), group.columns.tolist())
            for group in groups
            for start, end in zip(group.starts, group.ends, strict=True)
        ]

    windows = list_windows(120)
    assert [rows[-1] for rows, _ in windows] == list(range(19, 120))
    assert all(is_quoted[np.ix_(*window)].all() and len(window[0]) >= 20 for window in windows)
    assert [list_windows(row_count)[-1] for row_count in range(20, 121, 7)] == windows[::7]


def test_window_with_fewer_variables_than_components_has_fewer_components():
    frame = add_date_index(make_factor_table(60)).iloc[:, :3]
    frame.iloc[50:, 2] = np.nan
    components = eigenhouse.analyse(frame, rolling="window", window=30)["pca_rolling_components"]
    assert components.groupby("as_of").size().tolist() == [3] * 21 + [2] * 10


def test_polychoric_correlation_is_refused_by_name():
    with pytest.raises(SettingsError, match=r"polychoric.*`rolling"):
        eigenhouse.analyse(make_listings().round(), rolling="window", window=30, correlation="polychoric")


@pytest.mark.parametrize(
    "options",
    [
        {"covariance": "ewma", "half_life": 10, "scale": False},
        {"covariance": "ledoit-wolf"},
        {"covariance": "ledoit-wolf", "scale": False},
        {"covariance": "denoised", "scale": False},
        {"correlation": "spearman"},
        {"weights": "weight"},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_window_with_estimator_equals_whole_sample_fit_of_its_rows(options):
    frame = add_date_index(make_factor_table(46))
    frame["weight"] = np.random.default_rng(0).uniform(0.2, 3, len(frame))
    result = eigenhouse.analyse(frame, rolling="window", window=40, components=2, **options)
    expected = eigenhouse.analyse(frame.tail(40), components=2, **options)
    actual = result["pca_rolling_components"].tail(2)
    assert_allclose(actual.eigenvalue, expected["pca_components"].eigenvalue[:2], rtol=1e-7)
    assert_allclose(actual.score.abs(), expected.scores.iloc[-1].abs(), rtol=1e-6)


def test_ewma_turbulence_and_z_scores_match_pandas():
    frame = add_date_index(make_factor_table(45))
    result = eigenhouse.analyse(
        frame, rolling="window", window=40, components=2, scale=False, covariance="ewma", half_life=10
    )

    def estimate_moments(rows):
        smoother = rows.ewm(halflife=10)
        return (frame.iloc[-1] - smoother.mean().iloc[-1]).to_numpy(), smoother.cov().loc[rows.index[-1]]

    deviation, covariance = estimate_moments(frame[-40:-1])
    assert_allclose(
        result["pca_rolling_windows"].turbulence.iloc[-1], deviation @ np.linalg.solve(covariance, deviation)
    )
    deviation, covariance = estimate_moments(frame[-40:])
    discarded = np.linalg.eigh(covariance)[1][:, :-2]
    projector = discarded @ discarded.T
    assert_allclose(
        result["pca_rolling_residuals"].z_score.tail(frame.shape[1]),
        projector @ deviation / np.sqrt(np.diag(projector @ covariance.to_numpy() @ projector)),
    )


@pytest.mark.slow
def test_incremental_loads_across_unquoted_tenors_equal_single_load(tmp_path):
    write_config(build_config_enabling("yield_value") + "analyses.yield_value.window = 30\n")
    history = generate_yield_history(end="2019-06-30").head(120)
    history.loc[history.index[45:65], "30 Yr"] = history.loc[history.index[:70], "20 Yr"] = np.nan
    for day_count in (40, 50, 75, 118, 119):
        import_yields(history.head(day_count))
    import_yields(history)
    assert (
        query_value("SELECT count(*) FROM pca_rolling_windows JOIN fits USING (fit_id) WHERE is_current") == 1
    )
    assert query_value("SELECT list(DISTINCT variables ORDER BY variables) FROM pca_rolling_windows") == [
        6,
        7,
        8,
    ]
    incremental_tables = read_rolling_tables()
    with use_home(tmp_path / "single load"):
        write_config(build_config_enabling("yield_value") + "analyses.yield_value.window = 30\n")
        import_yields(history)
        assert_frames_close(incremental_tables, read_rolling_tables())
