"""The published figures, from the real captures."""

import pytest

from tests.shared_data import ROOT, get_shared_path
from tests.support import query_rows, query_value, run_cli_checked

pytestmark = pytest.mark.slow


def query_shares(analysis):
    query = f"SELECT list(variance_share ORDER BY component)[:3] FROM pca_components WHERE analysis = '{analysis}'"
    return query_value(query)


def test_treasury_counts_and_shares(real_home):
    assert query_rows("SELECT count(*), count(DISTINCT date) FROM treasury_yields") == [(99_810, 9_203)]
    rows_used = dict(query_rows("SELECT analysis, rows_used FROM fits"))
    assert rows_used["yield_levels"] == 1_999
    assert rows_used["yield_changes"] == 7_262
    assert rows_used["yield_history"] == 9_200
    assert query_shares("yield_levels") == pytest.approx([0.95799204, 0.03178713, 0.00900053], abs=5e-9)
    assert query_shares("yield_changes") == pytest.approx([0.76871003, 0.13199839, 0.05520859], abs=5e-9)


def test_importing_other_nominal_captures_is_idempotent(real_home):
    before = query_rows("FROM treasury_yields"), query_rows("FROM fits")
    files = [
        path
        for path in get_shared_path("treasury").rglob("*.*")
        if path.suffix != ".md" and path.parent.name != "other"
    ]
    assert len(files) > 20
    run_cli_checked("import", "treasury", *files)
    assert (query_rows("FROM treasury_yields"), query_rows("FROM fits")) == before
    assert query_rows("FROM corrections") == []


def test_loadings_match_published_values(real_home):
    example = ROOT / "configs/examples/yield_levels_2021.toml"
    run_cli_checked("import", "treasury", get_shared_path("treasury/csv/year_2021.csv"), "--config", example)
    assert query_value("SELECT rows_used FROM fits WHERE analysis = 'yield_levels' AND is_current") == 595
    query = "SELECT level, slope, curvature FROM yield_curve_loadings WHERE analysis = 'yield_levels'"
    assert [
        [round(100 * weight) for weight in column] for column in zip(*query_rows(query), strict=True)
    ] == [
        [32, 32, 32, 32, 32, 31, 31, 29, 27, 25, 21, 20],
        [-38, -35, -31, -23, -10, 5, 12, 22, 29, 36, 40, 36],
        [-26, -21, -18, -4, 18, 43, 45, 26, 8, -16, -39, -44],
    ]


def test_sa_indices(real_home):
    assert query_shares("sa_indices_raw") == pytest.approx(
        [0.6001351322, 0.1395411775, 0.0976162481], abs=1e-10
    )
    assert query_shares("sa_indices") == pytest.approx([0.614, 0.129, 0.102], abs=5e-4)
    raw = "analysis = 'sa_indices_raw'"
    weight = query_value(
        f"SELECT weight FROM pca_loadings WHERE {raw} AND component = 1 AND variable = 'FINI15TR'"
    )
    assert weight == pytest.approx(0.3675187, abs=5e-8)
    assert query_rows(
        f"SELECT round(chi_square, 2), dof, is_chosen FROM fa_models WHERE {raw} ORDER BY factors"
    ) == [
        (7578.74, 35, False),
        (4444.33, 26, True),
        (1198.51, 18, False),
    ]
    assert query_value(f"SELECT count(DISTINCT factors) FROM fa_variables WHERE {raw} AND is_heywood") == 3
    assert query_rows("SELECT DISTINCT date::VARCHAR FROM suspect_prints") == [("2013-06-13",)]


def test_tracks(real_home):
    [(tracks, recordings, clusters)] = query_rows(
        "SELECT count(*), count(DISTINCT recording_id), count(DISTINCT cluster) FROM track_clusters"
    )
    assert tracks == query_value("SELECT count(*) FROM tracks WHERE tempo IS NOT NULL")
    assert clusters == 3
    assert (
        1_179 <= recordings < 1_824
    )  # between one per artist and title, and one per distinct set of features
