"""Each kind of model gives the same tables on Dask as in the flow's own process."""

import numpy as np
import pandas as pd
import pytest

from eigenhouse.tasks.demo.generators import generate_yield_history
from eigenhouse.tasks.pipeline.fit import refit_named
from tests.flows.harness import query_home
from tests.support import build_config_enabling, make_factor_table, query_frame, use_home, write_config

pytestmark = pytest.mark.slow

ANALYSES = {
    "bootstrap": "files = ['table.csv'], factors = 2, clusters = 2, bootstrap = 30",
    "groups": "files = ['survey.csv'], factors = 2, by = 'region', weights = 'weight'",
    "polychoric": "files = ['items.csv'], factors = 2, correlation = 'polychoric', rotation = 'geomin'",
    "spearman": "files = ['items.csv'], correlation = 'spearman'",
    "ewma": "files = ['curve.csv'], covariance = 'ewma', transform = 'diff', rolling = 'window', window = 40",
    "shrunk": "files = ['table.csv'], covariance = 'ledoit-wolf'",
    "denoised": "files = ['table.csv'], covariance = 'denoised'",
    "nelson_siegel": "files = ['curve.csv'], curve_model = 'nelson-siegel'",
    "svensson": "files = ['curve.csv'], curve_model = 'svensson'",
    "changing": "files = ['gaps.csv'], transform = 'diff', rolling = 'window', window = 30",
    "matrix": "files = ['matrix.csv'], matrix = 'correlation', observations = 200, factors = 2",
}
MODEL_TABLES = (
    "loading_intervals",
    "group_congruence",
    "reliability",
    "curve_model_fits",
    "pca_rolling_loadings",
)
FIT_TABLES_QUERY = """
    SELECT table_name FROM duckdb_columns() SEMI JOIN duckdb_tables() USING (table_name)
    WHERE column_name = 'fit_id' AND table_name != 'fits'"""


def write_inputs():
    table = make_factor_table()
    table.to_csv("table.csv", index=False)
    table.corr().to_csv("matrix.csv", index_label="variable")
    table.round().clip(-2, 2).astype(int).to_csv("items.csv", index=False)
    survey = table.assign(region=np.resize(["north", "south"], 200), weight=np.resize([1, 2, 3], 200))
    survey.to_csv("survey.csv", index=False)
    curve = generate_yield_history("2024-01-01", "2024-06-30")[
        ["1 Yr", "2 Yr", "3 Yr", "5 Yr", "7 Yr", "10 Yr", "20 Yr", "30 Yr"]
    ]
    curve.to_csv("curve.csv", index_label="date")
    curve.loc["2024-03-15":"2024-04-20", "30 Yr"] = np.nan
    curve.to_csv("gaps.csv", index_label="date")


def read_fit_tables(home):
    with use_home(home):
        return {
            table: query_frame(f"SELECT * EXCLUDE (fit_id) FROM {table} ORDER BY ALL")
            for (table,) in query_home(home, FIT_TABLES_QUERY)
        }


def test_models_give_same_tables_on_dask(shell, api, treasury):
    pytest.importorskip("distributed")
    write_inputs()
    blocks = "".join(f"analyses.{name} = {{{options}}}\n" for name, options in ANALYSES.items())
    write_config(build_config_enabling() + blocks)
    with shell.load_settings_in_process() as settings:
        runs = refit_named(settings, list(ANALYSES))
    assert [(run.subject, run.message) for run in runs if run.outcome != "ok"] == []
    dask_home = shell.directory / "dask"

    variables = {"EIGENHOUSE_DASK_ADDRESS": "local", "EIGENHOUSE_DASK_WORKERS": "1"}
    command = shell.start("run", "treasury", "--home", dask_home, **variables).wait_for_exit(0)

    assert command.stderr.count(": fitting on Dask") == len(ANALYSES)
    expected_tables, actual_tables = read_fit_tables(shell.home), read_fit_tables(dask_home)
    assert set(expected_tables["pca_loadings"]["analysis"]) == set(ANALYSES)
    assert [table for table in MODEL_TABLES if expected_tables[table].empty] == []
    for table, expected in expected_tables.items():
        pd.testing.assert_frame_equal(actual_tables[table], expected, rtol=0, atol=1e-9, obj=table)
