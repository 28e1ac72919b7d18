"""The declared schema, the template, older clients and format migrations."""

import json
import os
import re
import subprocess
import sys

import duckdb
import pytest

from eigenhouse.errors import WarehouseError
from eigenhouse.warehouse.connection import open_read_only
from eigenhouse.warehouse.migrations import FORMAT_1_TABLE_NAMES
from eigenhouse.warehouse.schema import catalog
from eigenhouse.warehouse.schema.relations import SQL_DIRECTORY, Macro
from eigenhouse.warehouse.template import copy_template, create_empty_warehouse
from eigenhouse.warehouse.transaction import run_transaction
from tests.shared_data import ROOT
from tests.support import query_rows, query_value

# A value for each required parameter of any macro.
MACRO_ARGUMENTS = {
    "as_of": "NULL",
    "belly": "'5 Yr'",
    "bonds": "'bonds'",
    "book": "'book'",
    "hedges": "['2 Yr', '10 Yr']",
    "holdings": "'holdings'",
    "is_required": "true",
    "known_at": "'2200-01-01'",
    "last_date": "NULL",
    "leg_count": "3",
    "long_tenor": "'10 Yr'",
    "long_wing": "'10 Yr'",
    "model": "'yield_changes'",
    "n": "3",
    "requirements": "['changes']",
    "short_tenor": "'2 Yr'",
    "short_wing": "'2 Yr'",
    "sigmas": "2",
    "tenors": "['2 Yr', '10 Yr']",
    "track": "'0SyntheticTrack0000001'",
    "whole_sample": "false",
}
# The table macros exercise the scalar ones.
TABULAR_RELATIONS = [relation for relation in catalog.DERIVED_RELATIONS if relation.columns]
POSITION_CTES = (
    "WITH book(tenor, dv01) AS (VALUES ('5 Yr', 100)), holdings(ticker, weight) AS (VALUES ('JALSHTR', 1)), "
    "bonds(id, coupon_pct, maturity, face) AS (VALUES ('bond', 4.0, DATE '2040-01-15', 1000000))"
)


def build_query(relation):
    if not isinstance(relation, Macro):
        return f"FROM {relation.name}"
    required_names = re.findall(r"(?:^|, )(\w+)(?=,|$)", relation.parameters.partition(":=")[0])
    arguments = ", ".join(MACRO_ARGUMENTS[name] for name in required_names)
    return f"{POSITION_CTES} FROM {relation.name}({arguments})"


def execute_statements(settings, statements):
    run_transaction(settings.paths, lambda connection: connection.execute(statements))


@pytest.mark.slow
def test_views_and_macros_return_declared_columns(synthetic_home, settings):
    with open_read_only(settings.paths) as connection:
        for relation in TABULAR_RELATIONS:
            columns = [row[:2] for row in connection.execute(f"DESCRIBE {build_query(relation)}").fetchall()]
            assert columns == [(column.name, column.type) for column in relation.columns], relation.name


def test_sql_files_match_declared_views_and_macros():
    assert {path.stem for path in SQL_DIRECTORY.iterdir()} == {r.name for r in catalog.DERIVED_RELATIONS}


def test_import_reads_no_sql_file_and_loads_no_heavy_module():
    script = """
import sys
sys.addaudithook(lambda event, arguments: event == "open" and str(arguments[0]).endswith(".sql") and print(arguments))
from eigenhouse.warehouse import connection, filesystem, memory, results, runs, staging, transaction
print(*sys.modules.keys() & {"duckdb", "numpy", "pandas", "pyarrow"})"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["table", "view", "column", "function"])
def test_every_object_has_a_comment(synthetic_home, kind):
    comments = query_rows(
        f"SELECT {kind}_name, comment FROM duckdb_{kind}s() WHERE database_name = 'warehouse' AND NOT internal"
    )
    assert comments
    assert [name for name, comment in comments if not comment] == []


@pytest.mark.slow
@pytest.mark.parametrize("version", ["1.1.3", "1.4.5", "1.5.6"])
def test_older_clients_return_same_results(synthetic_home, settings, version):
    client_directory = ROOT / "build" / "duckdb-clients" / version
    if not client_directory.exists():
        pytest.skip(f"needs DuckDB {version} in build/duckdb-clients, where .ci/run installs it")
    relations = (*catalog.TABLES.values(), *TABULAR_RELATIONS)
    queries = [f"SELECT count(*) FROM ({build_query(relation)})" for relation in relations]
    queries.append("SELECT round(sum(abs(z_score)), 4) FROM pca_butterfly('2 Yr', '5 Yr', '10 Yr')")
    script = """
import duckdb, json, sys
connection = duckdb.connect(sys.argv[1], read_only=True)
print(json.dumps([duckdb.__version__, *(connection.execute(query).fetchone()[0] for query in sys.argv[2:])]))"""
    command = [client_directory.with_name("python"), "-c", script, settings.paths.warehouse, *queries]
    result = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(client_directory)}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == [version, *map(query_value, queries)]


def test_template_matches_schema(tmp_path):
    """If this fails, run `python -m eigenhouse.warehouse.template`."""
    queries = (
        "SELECT sql, comment FROM duckdb_tables()",
        "SELECT table_name, column_name, comment FROM duckdb_columns() WHERE NOT internal",
        "SELECT DISTINCT tags FROM duckdb_databases() WHERE NOT internal",
        "FROM eigenhouse_meta",  # includes a digest of the views and macros
    )

    def describe_warehouse(create_file):
        create_file(path := tmp_path / f"{create_file.__name__}.duckdb")
        with duckdb.connect(path) as connection:
            return [connection.execute(f"{query} ORDER BY ALL").fetchall() for query in queries]

    template_description = describe_warehouse(copy_template)
    assert all(template_description)
    assert template_description == describe_warehouse(create_empty_warehouse)


def test_newer_format_is_rejected_unmodified(settings):
    execute_statements(settings, "UPDATE eigenhouse_meta SET value = '99' WHERE key = 'format_version'")
    original_bytes = settings.paths.warehouse.read_bytes()
    with pytest.raises(WarehouseError, match="format 99"):
        execute_statements(settings, "DELETE FROM runs")
    with pytest.raises(WarehouseError, match="format 99"):
        query_rows("FROM runs")
    assert settings.paths.warehouse.read_bytes() == original_bytes


def test_changed_views_are_recreated_and_user_views_preserved(settings):
    execute_statements(
        settings,
        "CREATE VIEW user_view AS FROM yield_residuals; CREATE OR REPLACE VIEW track_moves AS SELECT 1",
    )
    execute_statements(settings, "UPDATE eigenhouse_meta SET value = 'older' WHERE key = 'derived_digest'")
    execute_statements(settings, "SELECT 1")
    assert query_rows("FROM track_moves") == []
    assert query_rows("FROM user_view") == []


def test_user_table_with_catalog_name_is_not_modified(settings):
    settings.paths.root.mkdir()
    with duckdb.connect(settings.paths.warehouse) as connection:
        connection.execute("CREATE TABLE clusters AS SELECT 7 AS n")
    with pytest.raises(WarehouseError, match="`clusters`"):
        execute_statements(settings, "SELECT 1")
    assert query_rows("FROM clusters") == [(7,)]


def test_tables_only_append_to_released_format():
    """The migration adds tables and appends columns. It cannot rename, retype, reorder or drop one."""
    released_tables = json.loads((ROOT / "tests/fixtures/format-1.json").read_text())
    assert released_tables.keys() == FORMAT_1_TABLE_NAMES
    for name, definitions in released_tables.items():
        expected = definitions.split(", ")
        declared = [f"{column.name} {column.type}" for column in catalog.TABLES[name].columns]
        assert declared[: len(expected)] == expected, name
