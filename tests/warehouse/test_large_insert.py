"""DuckDB's memory limit during a large insert."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from eigenhouse.warehouse import results
from eigenhouse.warehouse.memory import create_memory_warehouse
from eigenhouse.warehouse.results import FitRecord, FitResult, NewFit, replace_fits
from eigenhouse.warehouse.schema.fits import VALUE, declare_result_table
from eigenhouse.warehouse.transaction import run_transaction
from tests.support import query_rows

ROW_COUNT = results.MAX_CACHED_ROWS + 1
LIMIT_QUERY = "SELECT parse_formatted_bytes(current_setting('memory_limit'))"
SAMPLES = declare_result_table("samples", "One row per sample.", VALUE)


def store_values(connection, values):
    result = FitResult(FitRecord(), {SAMPLES.name: pa.table({"value": values})}, declarations=[SAMPLES])
    replace_fits(connection, [NewFit("large", "run", result)])


def read_limit(connection):
    return connection.execute(LIMIT_QUERY).fetchone()[0]


def test_large_fit_replaces_a_large_fit(settings):
    for value in (1.0, 2.0):
        values = np.full(ROW_COUNT, value)
        run_transaction(settings.paths, lambda connection, values=values: store_values(connection, values))
    assert query_rows("SELECT value, count(*) FROM samples GROUP BY ALL") == [(2.0, ROW_COUNT)]


def test_limit_is_lowered_for_a_file_and_restored_after_a_failure(tmp_path):
    with duckdb.connect(tmp_path / "file.duckdb", config={"threads": 2}) as connection:
        original_bytes = read_limit(connection)
        connection.begin()
        with (
            pytest.raises(duckdb.InvalidInputException, match="lowered"),
            results._limit_block_cache(connection, pa.table({"value": np.zeros(ROW_COUNT)}), 1),
        ):
            connection.execute(f"SELECT if(({LIMIT_QUERY}) < 100e6, error('lowered'), 0)").fetchall()
        connection.rollback()
        assert read_limit(connection) == pytest.approx(original_bytes, rel=0.1)  # DuckDB rounds the setting


def test_limit_is_not_lowered_in_memory():
    with create_memory_warehouse() as connection:
        original_bytes = read_limit(connection)
        with results._limit_block_cache(connection, pa.table({"value": np.zeros(ROW_COUNT)}), 1):
            assert read_limit(connection) == original_bytes
