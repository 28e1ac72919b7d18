"""The files that a query reads, which `sql --output` must not overwrite."""

from pathlib import Path

import pytest

from eigenhouse.warehouse.queries import list_query_files
from tests.support import run_cli


@pytest.mark.parametrize(
    ("query", "expected_names"),
    [
        ("SELECT 'é' FROM 'a.csv'", ["a.csv"]),
        ('FROM "a.csv"', ["a.csv"]),
        ("FROM read_csv(['it''s [1].csv', 'absent.csv'])", ["it's [1].csv"]),
        ("FROM '*.csv'", ["a.csv", "it's [1].csv"]),
        ("SELECT '*' FROM fits -- 'a.csv'", []),
    ],
)
def test_literals_identifiers_and_globs_name_files(query, expected_names):
    for name in ("a.csv", "it's [1].csv"):
        Path(name).touch()
    assert [path.name for path in list_query_files(query)] == expected_names


def test_sql_refuses_to_overwrite_a_file_that_it_reads():
    Path("a.csv").write_text("n\n1\n2\n")
    assert "which is an input" in run_cli("sql", "FROM 'a.csv' LIMIT 1", "--output", "a.csv").stderr
    assert Path("a.csv").read_text() == "n\n1\n2\n"
