"""The built-in curves and the Bank of England's workbook, on real captures."""

import gzip
import os
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest

from eigenhouse.configs.loader import load_settings
from eigenhouse.tasks.pipeline.fit import refit_analyses
from tests.servers.curves import CURVE_SERVERS
from tests.shared_data import get_shared_path
from tests.sources.harness import SourceHarness
from tests.support import query_frame, query_rows, query_value, run_cli_checked, use_home, write_config

pytestmark = pytest.mark.slow

# The files, their days, and the first three variance shares of their daily changes, computed independently.
CAPTURES = {
    "tips": ("ust_real/xml/*.gz", 5906, [86.19, 10.48, 1.58]),
    "ecb": ("ecb/aaa_spot_2005_2020.resaved.csv.gz", 3958, [81.16, 11.18, 3.60]),
    "jgb": ("japan/jgbcme_all.csv", 13208, [76.31, 17.20, 2.82]),
    "canada": ("canada/bond_yields_all.csv", 6310, [89.00, 7.62, 1.29]),
}


def list_capture_paths(pattern):
    return sorted(get_shared_path("curves").glob(pattern))


def assert_days_and_shares(name, expected_day_count, expected_shares):
    assert (
        query_value(f"SELECT count(DISTINCT date) FROM curve_yields WHERE curve = '{name}'")
        == expected_day_count
    )
    shares = query_rows(f"""
        SELECT round(100 * variance_share, 2) FROM pca_components
        WHERE analysis = '{name}_changes' AND component <= 3 ORDER BY component""")
    assert [share for (share,) in shares] == expected_shares


def create_capture_server(name):
    """Return a server of the captures, and the last day that they have."""
    paths = list_capture_paths(CAPTURES[name][0])
    if name == "ecb":  # no long reply was captured, so the re-saved rates are rendered as replies
        history = pd.read_csv(paths[0], index_col=0, parse_dates=True)
        history.columns = history.columns.str.replace("M", " Mo").str.replace("Y", " Yr")
        return CURVE_SERVERS[name](history), "2020-06-30"
    if name == "tips":
        captures = {f"value={path.name[-11:-7]}": gzip.decompress(path.read_bytes()) for path in paths}
        return CURVE_SERVERS[name](captures=captures), "2026-08-11"
    content = paths[0].read_bytes()
    if name == "canada":
        return CURVE_SERVERS[name](captures={"": content}), "2026-03-26"
    lines = content.splitlines(keepends=True)
    footer = get_shared_path("curves/japan/jgbcme_2026-10.csv").read_bytes().splitlines(keepends=True)[-2:]
    month = [*lines[:2], *(line for line in lines if line.startswith(b"2026/4/")), *footer]
    return CURVE_SERVERS[name](
        captures={"jgbcme_all.csv": content, "jgbcme.csv": b"".join(month)}
    ), "2026-04-30"


@pytest.mark.parametrize("name", CAPTURES)
def test_imported_and_fetched_curve_has_reference_days_and_shares(name, monkeypatch, tmp_path):
    pattern, day_count, shares = CAPTURES[name]
    write_config(f"analyses.{name}_changes.rolling = 'none'\nanalyses.{name}_value.enabled = false")
    with use_home(tmp_path / "imported"):
        run_cli_checked("import", name, *list_capture_paths(pattern))
        assert_days_and_shares(name, day_count, shares)
    with ExitStack() as exit_stack:
        harness = SourceHarness(name, monkeypatch, exit_stack)
        server, last_date = create_capture_server(name)
        harness.start_server(server)
        harness.set_clock(f"{last_date} 12:00")
        assert harness.refresh().rows_rejected == 0
        refit_analyses(load_settings(), [name])
        assert_days_and_shares(name, day_count, shares)
        run = harness.refresh()
    assert (run.rows_added, run.rows_changed, len(server.requests)) == (0, 0, 1)
    assert refit_analyses(load_settings(), [name]) == []


@pytest.mark.parametrize(
    ("name", "pattern", "expected_counts"),
    [
        ("tips", "ust_real/*.csv", (21, 75)),
        ("ecb", "ecb/yc_*.csv", (10, 70)),
        ("jgb", "japan/jgbcme_2026-10.csv", (6, 90)),
        ("canada", "canada/*.json", (4, 4)),
    ],
)
def test_format_samples_are_imported(name, pattern, expected_counts):
    write_config(f"analyses.{name}_changes.enabled = false\nanalyses.{name}_value.enabled = false")
    run_cli_checked("import", name, *list_capture_paths(pattern))
    assert query_rows("SELECT count(DISTINCT date), count(*) FROM curve_yields") == [expected_counts]


def test_jgb_butterfly_equals_numpy_calculation():
    path = get_shared_path("curves/japan/jgbcme_all.csv")
    write_config("analyses.jgb_value.enabled = false\nanalyses.jgb_changes.start = 2024-01-01")
    run_cli_checked("import", "jgb", path)
    query = "FROM pca_butterfly('2 Yr', '5 Yr', '10 Yr', model := 'jgb_changes') WHERE date = '2026-03-31'"
    [butterfly] = query_frame(query).itertuples()

    yields = pd.read_csv(path, skiprows=1, index_col=0, parse_dates=True, na_values="-").loc[:"2026-03-31"]
    legs = yields.columns.get_indexer(["2Y", "5Y", "10Y"])
    changes = np.diff(yields.to_numpy()[-253:], axis=0)
    level_and_slope = np.linalg.eigh(np.cov(changes, rowvar=False)).eigenvectors[legs, -2:]
    short_weight, long_weight = np.linalg.solve(level_and_slope[[0, 2]].T, -level_and_slope[1])
    spreads_bp = 100 * yields.to_numpy()[-252:, legs] @ [short_weight, 1, long_weight]
    z_score = (spreads_bp[-1] - spreads_bp.mean()) / spreads_bp.std(ddof=1)
    np.testing.assert_allclose(
        [butterfly.short_weight, butterfly.long_weight, butterfly.spread_bp, butterfly.z_score],
        [short_weight, long_weight, spreads_bp[-1], z_score],
        rtol=1e-8,
    )


def test_bank_of_england_workbook_is_path_curve_with_settings_alone(monkeypatch):
    path = get_shared_path("curves/uk/GLC Nominal daily data_2025 to present.xlsx")
    write_config(f"""
        [sources.uk]
        kind = "curve"
        path = '{os.fspath(path)}'
        sheet = "4. spot curve"
        yield_type = "zero"
        currency = "GBP"
        publisher = "Bank of England"
    """)
    SourceHarness("uk", monkeypatch, None).refresh()
    assert {run.outcome for run in refit_analyses(load_settings(), ["uk"])} == {"ok"}
    assert query_value("SELECT count(DISTINCT tenor) FROM curve_yields") == 80
    assert_days_and_shares("uk", 124, [86.64, 11.88, 0.88])
    assert query_rows("SELECT yield_type, compounding, credit FROM curves WHERE curve = 'uk'") == [
        ("zero", "continuous", "Source: Bank of England.")
    ]
