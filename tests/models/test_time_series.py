"""Rolling windows and per-period fits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eigenhouse
from eigenhouse.tasks.demo.generators import generate_yield_history
from tests.support import (
    build_config_enabling,
    import_yields,
    make_factor_table,
    query_rows,
    query_value,
    use_home,
    write_config,
)

HISTORY = generate_yield_history(end="2019-06-30")
SHORT_WINDOW_CONFIG = build_config_enabling("yield_changes", "yield_value") + "".join(
    f"analyses.{name}.window = 30\n" for name in ("yield_changes", "yield_value")
)
ROLLING_TABLES = (
    "pca_rolling_windows",
    "pca_rolling_components",
    "pca_rolling_loadings",
    "pca_rolling_residuals",
)


def add_date_index(frame):
    return frame.set_axis(pd.bdate_range("2020-01-01", periods=len(frame)))


def read_rolling_tables(end_date="2200-01-01"):
    query = "SELECT * EXCLUDE (fit_id) FROM {} WHERE analysis LIKE 'yield%' AND as_of <= '{}' ORDER BY ALL"
    return [eigenhouse.sql(query.format(table, end_date)) for table in ROLLING_TABLES]


def assert_frames_close(actual_frames, expected_frames):
    for actual, expected in zip(actual_frames, expected_frames, strict=True):
        assert len(actual)
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("rolling", ["window", "expanding"])
@pytest.mark.parametrize("scale", [True, False])
def test_each_window_equals_separate_fit(rolling, scale):
    frame = add_date_index(make_factor_table(60))
    result = eigenhouse.analyse(frame, rolling=rolling, window=40, scale=scale)
    components, loadings = result["pca_rolling_components"], result["pca_rolling_loadings"]
    assert components.as_of.unique().tolist() == frame.index[39:].tolist()
    for day in frame.index[39::10]:
        window = frame[:day].tail(40 if rolling == "window" else 99)
        separate_fit = eigenhouse.analyse(window, scale=scale, components=3)
        weights = loadings[loadings.as_of == day].pivot(
            index="variable", columns="component", values="weight"
        )
        signs = np.sign((weights.to_numpy() * separate_fit.weights.to_numpy()).sum(axis=0))
        assert_allclose(weights * signs, separate_fit.weights, atol=1e-9)
        assert_allclose(
            components[components.as_of == day].score * signs, separate_fit.scores.iloc[-1], atol=1e-9
        )


def test_windows_do_not_span_date_gap():
    frame = add_date_index(make_factor_table(120))
    frame.iloc[50:80] = np.nan
    windows = eigenhouse.analyse(frame, rolling="window", window=30, missing="impute")["pca_rolling_windows"]
    assert windows.as_of.tolist() == [*frame.index[29:50], *frame.index[109:]]


@pytest.mark.slow
def test_incremental_loads_with_corrections_equal_single_load(tmp_path):
    write_config(SHORT_WINDOW_CONFIG)
    erroneous = HISTORY.copy()
    erroneous.iloc[45, 7] += 0.9
    for day_count in (20, 60, 61, 62, 110):
        import_yields(erroneous.head(day_count))
    written_count_query = "SELECT count(*) FROM pca_rolling_windows JOIN fits USING (fit_id) WHERE is_current"
    import_yields(erroneous.head(111))
    assert query_value(written_count_query) == 2
    import_yields(HISTORY.head(111))
    assert (
        30 + 31 <= query_value(written_count_query) < query_value("SELECT count(*) FROM pca_rolling_windows")
    )
    incremental_tables = read_rolling_tables()
    with use_home(tmp_path / "single load"):
        import_yields(HISTORY)
        assert_frames_close(incremental_tables, read_rolling_tables(HISTORY.index[110].date()))


def test_correction_rewrites_only_affected_windows():
    write_config(
        build_config_enabling()
        + '[analyses.t]\nsource = "treasury"\nrolling = "window"\nwindow = 30\nscale = false'
    )
    import_yields(HISTORY)
    corrected = HISTORY.copy()
    corrected.iloc[45, 7] += 0.01
    import_yields(corrected)
    assert query_rows("SELECT min(as_of), count(*) FROM pca_rolling_windows WHERE fit_id = 2") == [
        (HISTORY.index[45].date(), 30)
    ]


@pytest.mark.slow
def test_real_history_has_no_look_ahead_or_sign_flips(real_home, tmp_path):
    from tests.servers.treasury import read_real_history

    full_history_tables = read_rolling_tables("2020-12-31")
    cosine_query = """
        SELECT sum(weight * previous_weight) FROM (
            SELECT *, lag(weight) OVER (PARTITION BY analysis, component, variable ORDER BY as_of) AS previous_weight
            FROM pca_rolling_loadings) GROUP BY analysis, as_of, component"""
    assert query_value(f"SELECT count(*) FROM ({cosine_query}) t(cosine) WHERE cosine < -0.9") == 0
    assert query_value("SELECT max(as_of - first_date) FROM pca_rolling_windows") < 380
    assert (
        query_rows(
            "FROM pca_rolling_components WHERE (NOT has_shape OR is_near_tie) AND label NOT LIKE 'PC_'"
        )
        == []
    )
    with use_home(tmp_path / "earlier"):
        for end in ("2020-12-29", "2020-12-30", "2020-12-31"):
            import_yields(read_real_history()[:end].tail(1 if end > "2020-12-29" else 10**5))
        assert_frames_close(read_rolling_tables(), full_history_tables)


def test_period_congruence_detects_structural_change():
    frame = make_factor_table(780)
    frame.iloc[523:] = frame.iloc[523:, [0, 1, 3, 2, 4, 5]].to_numpy()
    periods = {"before": ["2020-01-01", "2021-12-31"], "after": ["2022-01-03", "2022-12-31"]}
    result = eigenhouse.analyse(add_date_index(frame), factors=2, periods=periods)
    congruence = result["period_congruence"].groupby(["model", "period", "other_period"]).congruence.min()
    for model in ("pca", "fa"):
        assert congruence[model, "2020", "2021"] > 0.95
        assert congruence[model, "2021", "2022"] < 0.85
        assert congruence[model, "before", "after"] == congruence[model, "after", "before"] < 0.85
    actual = result["period_loadings"].query("model == 'pca' and period == '2021' and component == 1").loading
    assert_allclose(
        actual.abs(), eigenhouse.analyse(add_date_index(frame).loc["2021"]).weights.PC1.abs(), atol=1e-9
    )
