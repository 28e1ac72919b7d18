"""Reading and migrating a home that the format-1 release wrote. tests/fixtures/make_format_1.py describes it."""

import json
import shutil
import tarfile
from pathlib import Path

import duckdb
import pytest
from pandas.testing import assert_frame_equal

import eigenhouse
from eigenhouse.errors import WarehouseError
from eigenhouse.tasks.pipeline.reading import open_for_queries
from eigenhouse.warehouse.backfills import BACKFILLS
from eigenhouse.warehouse.connection import FORMAT_VERSION
from eigenhouse.warehouse.template import create_empty_warehouse
from eigenhouse.warehouse.transaction import run_transaction
from tests.shared_data import ROOT
from tests.support import (
    WarehouseClient,
    import_yields,
    query_frame,
    query_rows,
    query_value,
    run_cli,
    run_cli_checked,
    use_home,
)

VERSION_QUERY = "SELECT value::INTEGER FROM eigenhouse_meta WHERE key = 'format_version'"
BUTTERFLY_QUERY = "SELECT date, spread_bp FROM pca_butterfly('2 Yr', '5 Yr', '10 Yr') ORDER BY date"


@pytest.fixture(autouse=True)
def format_1_home(isolated_environment, tmp_path):
    with tarfile.open(ROOT / "tests/fixtures/format-1.tar.zst") as archive:
        archive.extractall(tmp_path)


def query_file(path, query):
    with duckdb.connect(path, read_only=True) as connection:
        return connection.execute(query).fetchall()


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def migrate(settings):
    run_transaction(settings.paths, lambda _: None)


@pytest.mark.slow
def test_reading_commands_work_and_write_nothing(settings):
    shutil.rmtree(settings.paths.root / "locks")
    original_files = read_files(settings.paths.root)
    status = json.loads(run_cli("status", "--format", "json").stdout)
    assert [(row["dataset"], row["row_count"]) for row in status["datasets"]] == [
        ("funds", 252),
        ("treasury", 840),
    ]
    assert [(problem["subject"], problem["kind"]) for problem in status["problems"]] == [
        ("treasury", "kept"),
        ("jse", "quarantined"),
        ("funds", "lagging"),
    ]
    assert "840" in run_cli_checked("sql", "SELECT count(*) FROM curve_yields").stdout
    assert eigenhouse.sql("FROM user_view")["day_count"].tolist() == [70]
    run_cli_checked("report", "--output", "report.html")
    assert "yield_changes" in Path("report.html").read_text()
    assert read_files(settings.paths.root) == original_files


def test_migrated_schema_equals_new_schema_and_preserves_rows(settings, tmp_path):
    path = settings.paths.warehouse
    row_counts_query = " UNION ALL ".join(
        f"SELECT '{name}', count(*) FROM {name}"
        for (name,) in query_file(path, "SELECT table_name FROM duckdb_tables()")
    )
    expected_row_counts, expected_spreads = (
        query_file(path, row_counts_query),
        query_file(path, BUTTERFLY_QUERY),
    )
    migrate(settings)
    assert query_file(path, row_counts_query) == expected_row_counts
    assert len(expected_spreads) >= 10
    assert dict(query_file(path, BUTTERFLY_QUERY)) == pytest.approx(dict(expected_spreads))
    create_empty_warehouse(new_path := tmp_path / "new.duckdb")
    for query in (
        "SELECT table_name, column_index, column_name, data_type, comment FROM duckdb_columns()",
        "SELECT table_name, comment FROM duckdb_tables()",
    ):
        query += " WHERE NOT internal AND table_name NOT LIKE 'user%' ORDER BY ALL"
        assert query_file(path, query) == query_file(new_path, query)
    backup_path = settings.paths.root / "warehouse.format-1.backup.duckdb"
    assert query_file(backup_path, f"SELECT ({VERSION_QUERY}), n FROM user_table") == [(1, 7)]


@pytest.mark.slow
def test_first_write_stores_the_complete_staged_import_only(settings):
    with WarehouseClient(read_only=True):
        run_cli_checked("refit")
    assert query_file(settings.paths.warehouse, VERSION_QUERY) == [(FORMAT_VERSION,)]
    assert query_value("FROM user_view") == 80
    assert query_rows("SELECT outcome, rows_added FROM runs WHERE subject = 'treasury' ORDER BY run_id") == [
        ("ok", 840),
        ("ok", 120),
        ("interrupted", 0),
    ]
    problems = json.loads(run_cli("status", "--format", "json").stdout)["problems"]
    assert [problem["kind"] for problem in problems] == ["quarantined"]


def test_carry_is_available_before_and_after_the_first_write(settings):
    carry_query = "SELECT count(carry_bp) FROM steepener_screen() WHERE short_tenor <> '3 Mo'"
    with open_for_queries(settings.paths) as connection:
        assert connection.execute(carry_query).fetchall() == [(36,)]
    run_cli_checked("remove", "noise")
    assert query_value("SELECT count(zero_pct) FROM curve_rates") == 960


@pytest.mark.slow
def test_refit_of_format_1_windows_equals_a_first_fit(settings, tmp_path):
    run_cli_checked("refit")
    history = query_frame("FROM treasury_yields").pivot(index="date", columns="tenor", values="yield_pct")
    queries = [
        f"SELECT * EXCLUDE (fit_id) FROM pca_rolling_{name} ORDER BY ALL"
        for name in ("windows", "components", "loadings", "residuals")
    ]
    migrated_frames = [query_frame(query) for query in queries]
    with use_home(tmp_path / "new"):
        assert import_yields(history).exit_code == 0
        for query, migrated_frame in zip(queries, migrated_frames, strict=True):
            assert len(migrated_frame) >= 40
            assert_frame_equal(migrated_frame, query_frame(query), atol=1e-9, rtol=1e-9)


def test_failed_migration_leaves_format_1(settings, monkeypatch):
    backfills = [*BACKFILLS, lambda connection: connection.execute("FROM missing_table")]
    monkeypatch.setattr("eigenhouse.warehouse.migrations.BACKFILLS", backfills)
    with pytest.raises(WarehouseError, match="missing_table"):
        migrate(settings)
    assert query_file(settings.paths.warehouse, VERSION_QUERY) == [(1,)]
    assert len(query_file(settings.paths.warehouse, "DESCRIBE datasets")) == 5


def test_user_table_with_a_new_name_is_not_adopted(settings):
    with duckdb.connect(settings.paths.warehouse) as connection:
        connection.execute("CREATE TABLE accepted_values AS SELECT 7 AS n")
    with pytest.raises(WarehouseError, match="`accepted_values`"):
        migrate(settings)
    assert query_file(settings.paths.warehouse, "FROM accepted_values") == [(7,)]
    assert query_rows("FROM accepted_values") == [(7,)]
    assert query_value("SELECT count(*) FROM treasury_yields") == 840
