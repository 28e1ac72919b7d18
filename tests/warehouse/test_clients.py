"""Writes while a user's SQL client has the file open."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest

from eigenhouse.configs.loader import load_settings
from eigenhouse.tasks.demo.generators import generate_yield_history
from eigenhouse.tasks.pipeline.load import fetch_source
from eigenhouse.warehouse.transaction import run_transaction
from tests.servers.treasury import TreasuryServer
from tests.support import (
    WarehouseClient,
    build_config_enabling,
    import_yields,
    query_rows,
    query_value,
    render_year_csv,
    run_cli,
    run_cli_checked,
    write_config,
)

pytestmark = pytest.mark.slow

HISTORY = generate_yield_history(end="2019-06-30")
DAY_COUNT_QUERY = "SELECT count(DISTINCT date) FROM treasury_yields"
ROWS_USED_QUERY = "SELECT rows_used FROM fits WHERE is_current"


@pytest.fixture(autouse=True)
def warehouse_with_user_objects(settings):
    write_config(build_config_enabling("yield_levels"))
    import_yields(HISTORY.head(50))
    with duckdb.connect(settings.paths.warehouse) as connection:
        connection.execute("CREATE TABLE user_table AS SELECT 1 AS n")
        connection.execute(
            "CREATE VIEW user_view AS SELECT count(*) FROM warehouse.main.treasury_yields, user_table"
        )


def test_read_only_client_does_not_block_refresh(settings):
    settings.paths.warehouse.chmod(0o600)
    with WarehouseClient(read_only=True) as client:
        assert import_yields(HISTORY.head(60)).exit_code == 0
        assert client.execute(DAY_COUNT_QUERY) == "[(50,)]"
        assert query_value(ROWS_USED_QUERY) == 60
    assert query_value("FROM user_view") == 60 * 12
    assert settings.paths.warehouse.stat().st_mode & 0o777 == 0o600


def test_read_write_client_and_import_both_keep_their_rows():
    with WarehouseClient(read_only=False) as client:
        client.execute("INSERT INTO user_table VALUES (2)")
        result = import_yields(HISTORY.head(60))
        assert result.exit_code == 1
        assert f"PID {client.process.pid}" in result.stderr
        client.execute("INSERT INTO user_table VALUES (3)")
        status = run_cli("status", "--format", "json")
        assert status.exit_code == 1
        assert [problem["kind"] for problem in json.loads(status.stdout)["problems"]] == ["locked", "kept"]
        assert f"PID {client.process.pid}" in run_cli("sql", "SELECT 1").stderr
    assert import_yields(HISTORY.head(1)).exit_code == 0
    assert query_value(DAY_COUNT_QUERY) == 60
    assert query_value(ROWS_USED_QUERY) == 60
    assert query_rows("FROM user_table") == [(1,), (2,), (3,)]
    assert run_cli("status").exit_code == 0


def test_fetch_stages_rows_under_read_write_client(monkeypatch):
    with TreasuryServer(HISTORY) as server, WarehouseClient(read_only=False):
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        assert "rows are staged" in fetch_source(load_settings(), "treasury")[-1].message
    fetch_source(load_settings(), "treasury")  # the server has stopped
    assert query_value(DAY_COUNT_QUERY) == len(HISTORY)


def test_committed_rows_of_killed_client_are_preserved(settings):
    with WarehouseClient(read_only=False) as client:
        client.execute("INSERT INTO user_table VALUES (2)")
        client.process.kill()
    assert Path(f"{settings.paths.warehouse}.wal").exists()
    with WarehouseClient(read_only=True):
        assert ".wal" in import_yields(HISTORY.head(60)).stderr
    assert import_yields(HISTORY.head(1)).exit_code == 0
    assert query_value(DAY_COUNT_QUERY) == 60
    assert query_rows("FROM user_table") == [(1,), (2,)]


def test_concurrent_imports_serialize_and_reads_succeed(monkeypatch):
    monkeypatch.setenv("EIGENHOUSE_LOCK_WAIT_SECONDS", "60")
    processes = []
    for index in range(3):
        Path(f"{index}.csv").write_bytes(render_year_csv(HISTORY.iloc[50 + index :: 3]))
        command = [sys.executable, "-m", "eigenhouse", "import", "treasury", f"{index}.csv"]
        processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))
    while any(process.poll() is None for process in processes):
        result = run_cli_checked("sql", "SELECT count(*) AS n FROM pca_loadings", "--format", "json")
        assert json.loads(result.stdout) == [{"n": 144}]
        assert run_cli("status").exit_code == 0
    assert [process.returncode for process in processes] == [0, 0, 0]
    assert query_rows(ROWS_USED_QUERY) == [(len(HISTORY),)]


def test_concurrent_threads_serialize(settings):
    def insert_and_count(number):
        run_transaction(
            settings.paths, lambda connection: connection.execute(f"INSERT INTO user_table VALUES ({number})")
        )
        return query_value("SELECT count(*) FROM user_table")

    with ThreadPoolExecutor(4) as executor:
        assert max(executor.map(insert_and_count, range(8))) == 9
