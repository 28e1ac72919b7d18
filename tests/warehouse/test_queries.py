"""The guard that restricts a user's SQL to queries, and the extension settings of connections."""

import duckdb
import pytest

from eigenhouse.errors import InputError
from eigenhouse.warehouse.connection import connect_memory, open_read_only
from eigenhouse.warehouse.queries import validate_query
from eigenhouse.warehouse.transaction import run_transaction

AUTOINSTALL_QUERY = "SELECT current_setting('autoinstall_known_extensions')"


@pytest.mark.parametrize(
    "query",
    [
        "SELECT 1;",
        "-- COPY t TO 'x';\n(FROM t) UNION ALL (FROM t); VALUES (1, 2)",
        "SELECT 'é; COPY t TO x' AS \"größe; DROP\", $$; DELETE $$ /* ; ATTACH */",
        "PIVOT t ON copy USING sum(update)",
        "WITH wide AS (PIVOT t ON copy USING sum(update)) FROM wide",
        "UNPIVOT t ON copy",
        "DESCRIBE t",
        "SUMMARIZE t",
        "SHOW TABLES",
        "EXPLAIN ANALYZE FROM t",
        "EXPLAIN (FORMAT json) FROM t",
        "FROM read_csv('own.csv')",
        "FROM query_table('t') WHERE (copy IS NULL) OR (update > 1)",
    ],
)
def test_query_is_accepted(query, tmp_path):
    (tmp_path / "own.csv").write_text("a\n1\n")
    validate_query(query)
    with connect_memory() as connection:
        connection.execute("CREATE TABLE t AS SELECT 1 AS copy, 2 AS update")
        assert connection.execute(query).fetchall()


@pytest.mark.parametrize(
    ("query", "operation"),
    [
        ("COPY t TO 'home' (FORMAT parquet, PER_THREAD_OUTPUT, OVERWRITE)", "COPY"),
        ("SELECT 'éééééééé'; copy t TO 'x.csv'", "COPY"),
        ("EXPLAIN ANALYZE COPY t TO 'x.csv'", "COPY"),
        ("EXPLAIN (ANALYZE) COPY t TO 'x.csv'", "COPY"),
        ("WITH saved AS (COPY t TO 'x.csv') FROM saved", "COPY"),
        ("WITH saved AS (COPY (FROM t) TO 'x.csv') PIVOT saved ON Count", "COPY"),
        ("WITH old AS (SELECT 1) DELETE FROM t", "DELETE"),
        ("ATTACH 'other.duckdb' (READ_WRITE); DELETE FROM other.t", "ATTACH"),
        ("CREATE TABLE wide AS PIVOT t ON a", "CREATE"),
        ("EXPORT DATABASE 'directory'", "EXPORT"),
        ("INSTALL excel", "INSTALL"),
        ("SET autoinstall_known_extensions = true", "SET"),
        ("PRAGMA profiling_output = 'x.json'", "PRAGMA"),
        ("FROM enable_logging(storage := 'file', storage_path := 'x.csv')", "enable_logging"),
        ("FROM query('FROM t')", "query"),
    ],
)
def test_other_statement_is_rejected(query, operation):
    with pytest.raises(InputError, match=f"Only queries are allowed, and {operation}"):
        validate_query(query)


def test_no_connection_installs_extensions(settings):
    def read_setting(connection):
        return connection.execute(AUTOINSTALL_QUERY).fetchall()

    assert run_transaction(settings.paths, read_setting) == [(False,)]
    assert read_setting(connect_memory()) == [(False,)]
    with open_read_only(settings.paths) as connection:
        assert read_setting(connection) == [(False,)]
    with (
        duckdb.connect(settings.paths.warehouse, read_only=True),
        open_read_only(settings.paths) as connection,
    ):
        assert read_setting(connection) == [(False,)]
