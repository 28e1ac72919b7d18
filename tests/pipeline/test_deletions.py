"""Rows that leave a `table` source, and a source that leaves the settings."""

import sqlite3
from contextlib import closing

import pytest

from eigenhouse.configs.loader import load_settings
from eigenhouse.tasks.pipeline.load import fetch_source
from tests.models.desk_support import generate_curve
from tests.pipeline.support import read_problems
from tests.support import make_factor_table, query_rows, query_value, run_cli_checked, write_config

pytestmark = pytest.mark.slow

TABLE = make_factor_table(40)
CONFIG = """
analyses.segments = { source = "shop", clusters = 2 }
[sources.shop]
kind = "table"
database = "sqlite:///shop.db"
query = "SELECT * FROM customers"
key = ["id"]
"""


def load_rows(rows):
    with closing(sqlite3.connect("shop.db")) as connection:
        rows.to_sql("customers", connection, index_label="id", if_exists="replace")
    run = fetch_source(load_settings(), "shop")[-1]
    run_cli_checked("refit")
    return run


@pytest.mark.parametrize(
    ("setting", "expected_count", "message"),
    [("", 40, "5. They are kept unless `delete_missing`"), ("delete_missing = true", 35, "Deleted rows")],
)
def test_rows_that_left_the_source_are_reported_or_deleted(setting, expected_count, message):
    write_config(CONFIG + setting)
    load_rows(TABLE)
    assert message in load_rows(TABLE[5:]).message
    assert query_value("SELECT count(*) FROM cluster_assignments") == expected_count
    assert query_value("SELECT row_count FROM datasets") == expected_count
    corrections_query = "SELECT count(old_value), count(new_value) FROM corrections"
    assert query_rows(corrections_query) == [(6 * (40 - expected_count), 0)]
    run_cli_checked("replay", "shop")
    assert query_value("SELECT count(*) FROM shop") == expected_count
    assert query_rows(corrections_query) == [(6 * (40 - expected_count), 0)]


def test_empty_result_and_import_delete_nothing():
    write_config(CONFIG + "delete_missing = true")
    load_rows(TABLE)
    load_rows(TABLE[:0])
    TABLE[:3].to_csv("rows.csv", index_label="id")
    run_cli_checked("import", "shop", "rows.csv")
    assert query_value("SELECT count(*) FROM shop") == 40


def test_removing_an_unconfigured_curve_retires_its_fits():
    write_config('sources.swaps = { kind = "curve", path = "swaps.csv" }')
    generate_curve(40).to_csv("swaps.csv")
    run_cli_checked("import", "swaps", "swaps.csv")
    write_config("")
    assert len(read_problems()) == 3
    run_cli_checked("remove", "swaps")
    assert read_problems() == {}
    assert query_rows("FROM analysis_moves") == []
