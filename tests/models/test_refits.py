"""Change detection, stability of signs and cluster ids across refits, and the fit history."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import eigenhouse
from eigenhouse.tasks.demo.generators import generate_index_prices, generate_yield_history
from tests.support import (
    build_config_enabling,
    import_yields,
    make_factor_table,
    query_rows,
    query_value,
    run_cli,
    run_cli_checked,
    write_config,
)

HISTORY = generate_yield_history(end="2019-06-30")


def test_refit_requires_changed_input_or_setting():
    write_config(build_config_enabling("yield_levels"))
    import_yields(HISTORY.head(50))
    assert "yield_levels: unchanged" in import_yields(HISTORY.head(50)).stderr
    write_config(build_config_enabling("yield_levels") + "analyses.yield_levels.end = 2019-02-28")
    import_yields(HISTORY.head(50))
    import_yields(HISTORY)  # adds only dates after `end`
    assert query_rows("SELECT rows_used, is_current FROM fits ORDER BY fit_id") == [(50, False), (40, True)]


def test_failed_fit_reports_error_and_preserves_stored_fit():
    write_config(build_config_enabling("yield_levels"))
    import_yields(HISTORY.head(50))
    stored_loadings = query_rows("FROM pca_loadings")
    result = import_yields(HISTORY.head(50).assign(**{"1 Mo": 2.0}), "--replace")
    assert result.exit_code == 1
    assert "'1 Mo' is constant" in result.stderr
    assert query_rows("FROM pca_loadings") == stored_loadings
    assert "'1 Mo' is constant" in run_cli("status").stdout
    import_yields(HISTORY.head(50), "--replace")
    assert run_cli("status").exit_code == 0


def test_history_macros_return_earlier_fit():
    write_config(build_config_enabling("yield_levels"))
    import_yields(HISTORY.head(50))
    fitted_at, loadings = (
        query_value("SELECT fitted_at FROM fits"),
        query_rows("FROM pca_loadings WHERE component <= 3"),
    )
    import_yields(HISTORY)
    assert sorted(query_rows(f"FROM pca_loadings_at('{fitted_at}')")) == sorted(loadings)
    input_run_query = (
        f"SELECT r.rows_added FROM fits_at('{fitted_at}') f JOIN runs r ON r.run_id = f.input_run_id"
    )
    assert query_value(input_run_query) == 50 * 12
    assert query_value("SELECT count(DISTINCT fit_id) FROM pca_scores") == 1
    dot_product_query = """SELECT sum(a.weight * b.weight) FROM pca_loadings_history a JOIN pca_loadings_history b
                  USING (component, variable) WHERE a.fit_id = 1 AND b.fit_id = 2 AND component = 2"""
    assert query_value("SELECT congruence FROM fit_drift WHERE component = 2") == pytest.approx(
        query_value(dot_product_query)
    )


def test_signs_follow_previous_fit_where_default_rule_flips():
    generator = np.random.default_rng(0)
    common, noise = generator.normal(size=(500, 1)), 0.1 * generator.normal(size=(500, 2))
    first, second = (pd.DataFrame(common * weights + noise) for weights in ([1.1, -1], [1, -1.1]))
    independent = [eigenhouse.analyse(frame, scale=False).weights.PC1 for frame in (first, second)]
    assert independent[0] @ independent[1] < 0
    stored = [eigenhouse.analyse(frame, scale=False, name="t").weights.PC1 for frame in (first, second)]
    assert stored[0] @ stored[1] > 0.99


def test_cluster_ids_follow_centers_and_moves_are_recorded():
    def make_blobs(low_count, high_count):
        values = (
            np.random.default_rng(low_count).normal(size=(low_count + high_count, 2))
            + np.repeat([0, 10], [low_count, high_count])[:, None]
        )
        return pd.DataFrame(
            values, [f"low{n}" for n in range(low_count)] + [f"high{n}" for n in range(high_count)]
        )

    eigenhouse.analyse(make_blobs(30, 20), clusters=2, name="t")
    updated = make_blobs(31, 60)
    updated.loc["low0"] += 10
    eigenhouse.analyse(updated, clusters=2, name="t")
    assert query_rows("SELECT cluster, size, cluster_name[:3] FROM clusters ORDER BY 1") == [
        (1, 30, "low"),
        (2, 61, "hig"),
    ]
    assert query_rows("SELECT observation, previous_cluster, cluster FROM cluster_moves") == [("low0", 1, 2)]
    assert query_value("SELECT count(DISTINCT fit_id) FROM cluster_centers_history") == 2


def test_analysis_name_is_reusable_with_other_data_and_models():
    eigenhouse.analyse(make_factor_table(), factors=2, clusters=2, rotate_components="promax", name="t")
    eigenhouse.analyse(make_factor_table(seed=1), factors=2, clusters=3, rotate_components="promax", name="t")
    assert min(query_value("SELECT list(congruence) FROM fit_drift WHERE model = 'fa'")) > 0.95
    eigenhouse.analyse(make_factor_table().add_prefix("x"), name="t")
    assert query_rows("FROM fa_loadings") == query_rows("FROM clusters") == []
    assert query_rows("SELECT DISTINCT fit_id FROM pca_loadings") == [(3,)]


def test_ticker_in_two_datasets_gives_two_variables():
    write_config(build_config_enabling() + '[analyses.both]\nsource = "jse"\ntransform = "log-return"')
    prices = generate_index_prices(end="2012-03-31")[["JALSHTR"]]
    prices.head(40).to_csv("old.csv")
    (prices.tail(40) * 100 + 1).to_csv("new.csv")
    run_cli_checked("import", "jse", Path("old.csv"), Path("new.csv"))
    assert query_rows("SELECT variable FROM analysis_variables ORDER BY 1") == [
        ("new:JALSHTR",),
        ("old:JALSHTR",),
    ]
    assert query_value("SELECT max(abs(value)) FROM analysis_inputs") < 0.1
