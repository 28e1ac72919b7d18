"""The overview page."""

from pathlib import Path

import pandas as pd
import pytest

from eigenhouse.configs.reading import ImportOptions
from eigenhouse.tasks.pipeline.fit import refit_analyses
from eigenhouse.tasks.pipeline.load import import_files
from eigenhouse.tasks.report.builder import build_report
from eigenhouse.tasks.report.render import write_report
from eigenhouse.warehouse.filesystem import create_home
from eigenhouse.warehouse.transaction import run_transaction
from tests.report.warehouses import MARKUP_TITLE, create_settings, make_correlated_table

pytestmark = pytest.mark.slow


def test_findings_match_stored_values(report, connection):
    findings = {finding.topic: finding.text for finding in report.findings}
    move = connection.execute("FROM yield_moves WHERE date = '2024-12-31'").df()
    level = (move["level_bp"] ** 2).sum() / (move["move_bp"] ** 2).sum()
    assert findings["Treasury yields"].startswith(f"The move of 31 Dec 2024 was {level:.0%} level, ")
    tenors = connection.execute("FROM yield_residuals WHERE date = '2024-12-31' ORDER BY z_score").df()[
        "tenor"
    ]
    assert f"{tenors.iloc[0]} is richest" in findings["Treasury yields"]
    assert f"{tenors.iloc[-1]} is cheapest" in findings["Treasury yields"]
    [(previous_cluster, cluster)] = connection.execute(
        "SELECT previous_cluster, cluster FROM track_moves"
    ).fetchall()
    assert findings["tracks"].startswith("1 recording changed cluster")
    assert findings["tracks"].endswith(f"{MARKUP_TITLE}” ({previous_cluster} to {cluster}).")


def test_stale_source_is_reported_as_problem(settings):
    create_home(settings.paths)
    insert_sql = """
        INSERT INTO datasets (source, dataset, kind, loaded_at, stale_after, row_count, last_date)
        VALUES ('treasury', 'treasury', 'live', '2020-01-02', '2020-01-04', 1, '2020-01-02');
        INSERT INTO treasury_yields (date, tenor, tenor_months, yield_pct)
        VALUES ('2020-01-02', '10 Yr', 120, 1.88)"""
    run_transaction(settings.paths, lambda connection: connection.execute(insert_sql))
    report = build_report(settings)
    assert report.sources == [("Treasury yields", "Stale", "To 2 Jan 2020", "1 yield, loaded 2 Jan 2020.")]
    write_report(settings, Path("report.html"))
    # The four Treasury analyses have no fit, so they lag the data.
    assert "<h1>5 problems need attention</h1>" in Path("report.html").read_text(encoding="utf-8")
    assert report.problems[0].startswith("treasury is stale")


def test_headline_and_tied_largest_moves(tmp_path):
    disabled_analyses = ("yield_levels", "yield_history", "yield_value")
    settings = create_settings(
        tmp_path, "".join(f"analyses.{name}.enabled = false\n" for name in disabled_analyses)
    )
    yields = (4 + make_correlated_table(30, list(settings.analyses["yield_changes"].columns)) / 10).round(2)
    yields.iloc[-2] = [4.0] * 7 + [4.19, 4.3, 4.21]
    yields.iloc[-1] = [4.01] * 7 + [4.1, 4.21, 4.12]
    yields.insert(0, "Date", pd.bdate_range(end="2024-03-04", periods=30).strftime("%m/%d/%Y"))
    yields.to_csv("yields.csv", index=False)
    import_files(settings, "treasury", [(Path("yields.csv"), ImportOptions())])
    refit_analyses(settings, ["treasury"])
    report = build_report(settings)
    assert report.headline == "Treasury yields: the 10 Yr fell 9 bp to 4.10% on 4 Mar 2024"
    assert report.curve_pages[0].cards["last_move"].note == "The 10 Yr, 20 Yr and 30 Yr fell most, by 9 bp."
