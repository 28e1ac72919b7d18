"""`[sources.NAME]` with a query on SQLite and on a real PostgreSQL server, on synthetic data."""

import datetime as dt
import logging
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
lazy import psycopg

from eigenhouse.configs.loader import load_settings
from eigenhouse.tasks.pipeline.fit import refit_analyses
from tests.servers import postgresql
from tests.sources.harness import SourceHarness, assert_not_stored_or_logged
from tests.support import query_rows, query_value, write_config

pytestmark = pytest.mark.slow
ENDLESS_QUERY = (
    "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n) SELECT max(id) AS id FROM n"
)


@pytest.fixture(scope="module")
def postgresql_port():
    with postgresql.run_postgresql() as port:
        yield port


@pytest.fixture
def harness(monkeypatch):
    return SourceHarness("mine", monkeypatch, None)


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, monkeypatch):
    """A connection to an empty database, which the source `mine` is configured to query."""
    if request.param == "sqlite":
        connection, url = sqlite3.connect("shop #1.db", autocommit=True), "sqlite:///shop #1.db"
    else:
        port = request.getfixturevalue("postgresql_port")
        connection = psycopg.connect(
            host="127.0.0.1",
            port=port,
            user=postgresql.USER,
            password=postgresql.PASSWORD,
            dbname="postgres",
            autocommit=True,
        )
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        monkeypatch.setenv("SHOP", postgresql.PASSWORD)
        url = f"postgresql://{postgresql.USER}:${{SHOP}}@127.0.0.1:{port}/postgres"
    monkeypatch.setenv("EIGENHOUSE_SOURCES_MINE_DATABASE", url)
    with closing(connection):
        yield connection


def configure_query(query, settings_text="kind = 'table'\nkey = ['id']"):
    write_config(f'[sources.mine]\nquery = """{query}"""\n{settings_text}')


def test_table_is_clustered_again_after_its_rows_change(harness, database):
    points = np.random.default_rng(0).normal(size=(60, 3)) + 12 * (np.arange(60) >= 40)[:, None]
    database.execute("CREATE TABLE customers (id INTEGER, spend NUMERIC(9, 3), visits FLOAT, age FLOAT)")
    database.execute(
        f"INSERT INTO customers VALUES {', '.join(str((i, *p)) for i, p in enumerate(points.tolist()))}"
    )
    configure_query(
        "SELECT * FROM customers;",
        "kind = 'table'\nkey = 'id'\n[analyses.segments]\nsource = 'mine'\nclusters = 2",
    )

    def refresh_cluster_sizes():
        harness.refresh()
        refit_analyses(load_settings(), ["mine"])
        return query_value("SELECT list(size ORDER BY size) FROM clusters")

    assert refresh_cluster_sizes() == [20, 40]
    assert refresh_cluster_sizes() == [20, 40]
    database.execute(
        "UPDATE customers SET spend = spend + 12, visits = visits + 12, age = age + 12 WHERE id < 5"
    )
    database.execute("INSERT INTO customers VALUES (60, 12, 12, 12)")
    assert refresh_cluster_sizes() == [26, 35]
    assert query_value("SELECT count(*) FROM fits") == 2
    stored_rows = query_rows("SELECT id, spend FROM mine ORDER BY id")
    harness.replay_into_new_home()
    assert query_rows("SELECT id, spend FROM mine ORDER BY id") == stored_rows


def test_types_are_kept_and_null_overwrites(harness, database):
    database.execute("CREATE TABLE t (id NUMERIC(19), code TEXT, day DATE, n INTEGER)")
    database.execute(
        "INSERT INTO t VALUES (9007199254740993, '007', '2024-03-11', 1), (2, '5%:x', NULL, NULL)"
    )
    configure_query("SELECT * FROM t WHERE code LIKE '0%' OR code = '5%:x' -- comment")
    harness.refresh()
    database.execute("UPDATE t SET n = NULL")
    harness.refresh()
    assert query_rows("SELECT id, code, day, n FROM mine ORDER BY id") == [
        (2, "5%:x", None, None),
        (9007199254740993, "007", dt.date(2024, 3, 11), None),
    ]


@pytest.mark.parametrize(
    ("kind", "columns", "query"),
    [
        ("curve", "name AS tenor, x AS yield", "SELECT date, tenor, yield_pct FROM curve_yields"),
        ("prices", "name AS ticker, x AS price", "SELECT date, ticker, price FROM index_prices"),
    ],
)
def test_query_loads_curve_and_prices(harness, database, kind, columns, query):
    database.execute("CREATE TABLE t (date DATE, name TEXT, x NUMERIC(6, 2))")
    configure_query(f"SELECT date, {columns} FROM t", f"kind = '{kind}'")
    assert harness.refresh().rows_read == 0
    database.execute("INSERT INTO t VALUES ('2024-03-11', '10 Yr', 4.25)")
    harness.refresh()
    assert query_rows(query) == [(dt.date(2024, 3, 11), "10 Yr", 4.25)]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("DELETE FROM t RETURNING id", "The query of mine failed"),
        ("SELECT id FROM t; COMMIT; DELETE FROM t", "The query of mine failed"),
        ("SELECT id FROM missing", "missing"),
        ("SELECT id, id FROM t", "two columns named 'id'"),
        (ENDLESS_QUERY, "query_timeout_seconds"),
    ],
)
def test_invalid_query_fails_and_changes_nothing(harness, database, query, message):
    database.execute("CREATE TABLE t AS SELECT 1 AS id")
    configure_query(query, "kind = 'table'\nkey = ['id']\nquery_timeout_seconds = 0.3")
    assert message in harness.refresh("failed").message
    assert database.execute("SELECT id FROM t").fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgres://analyst:hunter22@127.0.0.1:{port}/postgres", "authentication failed"),
        ("postgresql://analyst@127.0.0.1:{port}/postgres?password=hunter22", "authentication failed"),
        ("postgresql://analyst:x@hunter22@127.0.0.1:{port}/postgres", "%40"),
        ("postgresql://127.0.0.1:hunter22/postgres", "must have the form"),
        ("host=127.0.0.1 password=hunter22", "must have the form"),
        ("nodialect://analyst:hunter22@127.0.0.1:{port}/postgres", "driver"),
        ("sqlite:///missing.db", "does not exist"),
    ],
)
def test_connection_failure_reveals_no_password(harness, postgresql_port, caplog, url, message):
    caplog.set_level(logging.DEBUG, "eigenhouse")
    configure_query(
        "SELECT 1 AS id", f"kind = 'table'\nkey = ['id']\ndatabase = '{url.format(port=postgresql_port)}'"
    )
    assert message in harness.refresh("failed").message
    assert_not_stored_or_logged(["hunter22"], caplog.text)
    assert not Path("missing.db").exists()
