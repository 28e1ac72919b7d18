"""Fit records, and result tables that a model declares outside the catalog."""

import datetime as dt

import pyarrow as pa
import pytest

from eigenhouse.errors import WarehouseError
from eigenhouse.warehouse.memory import InMemoryFit
from eigenhouse.warehouse.results import (
    FitRecord,
    FitResult,
    NewFit,
    clear_current_fits,
    read_current_fits,
    read_extension_tables,
    remove_analysis,
    replace_fits,
)
from eigenhouse.warehouse.schema.fits import FITS, VALUE, declare_result_table
from eigenhouse.warehouse.schema.history import AS_OF
from eigenhouse.warehouse.schema.relations import Lifecycle, Table
from eigenhouse.warehouse.transaction import run_transaction
from tests.support import query_rows

MEDIANS = declare_result_table("medians", "One row per analysis.", VALUE)
MEDIANS_QUERY = "SELECT analysis, fit_id, value FROM medians ORDER BY ALL"


def make_result(value, table=MEDIANS):
    return FitResult(FitRecord(), {table.name: pa.table({"value": [value]})}, declarations=[table])


@pytest.fixture
def write(settings):
    return lambda operation, *arguments: run_transaction(
        settings.paths, lambda connection: operation(connection, *arguments)
    )


@pytest.fixture
def store(write):
    return lambda analysis, result: write(replace_fits, [NewFit(analysis, "run", result)])


@pytest.fixture
def execute(write):
    return lambda statements: write(lambda connection: connection.execute(statements))


def test_fit_record_fields_match_fits_columns():
    assert list(FitRecord.__struct_fields__) == FITS.column_names


def test_fit_record_round_trip(store, write):
    store("a", FitResult(FitRecord(components=3, unit="bp"), {}))
    record = write(read_current_fits)["a"]
    assert record.fitted_at
    assert record == FitRecord(
        analysis="a",
        fit_id=1,
        run_id="run",
        fitted_at=record.fitted_at,
        is_current=True,
        components=3,
        unit="bp",
    )
    assert write(read_extension_tables) == []


def test_extension_table_is_created_and_replaced_per_analysis(store, write):
    store("a", make_result(1.0))
    store("b", make_result(2.0))
    store("a", make_result(3.0))
    assert query_rows(MEDIANS_QUERY) == [("a", 3, 3.0), ("b", 2, 2.0)]
    assert write(read_extension_tables) == [MEDIANS]


def test_extension_rows_are_cleared_without_the_declaration(store, write):
    for analysis in "abcd":
        store(analysis, make_result(1.0))
    store("a", FitResult(FitRecord(), {}))
    write(remove_analysis, "b")
    write(clear_current_fits, {"c": None})
    assert query_rows(MEDIANS_QUERY) == [("d", 4, 1.0)]


def test_extension_table_with_history(store):
    table = declare_result_table("medians", "One row per analysis.", VALUE, has_history=True)
    store("a", make_result(1.0, table))
    store("a", make_result(2.0, table))
    assert query_rows("FROM medians") == [("a", 2, 2.0)]
    assert query_rows("FROM medians_history ORDER BY fit_id") == [("a", 1, 1.0), ("a", 2, 2.0)]


def test_rolling_extension_table_replaces_only_outdated_windows(store):
    table = declare_result_table("windows", "One row per window.", AS_OF, lifecycle=Lifecycle.ROLLING)
    dates = pa.array([dt.date(2024, 1, 2), dt.date(2024, 1, 3)])
    for outdated_dates in (dates, dates[1:]):
        store(
            "a",
            FitResult(FitRecord(), {"windows": pa.table({"as_of": outdated_dates})}, outdated_dates, [table]),
        )
    assert query_rows("SELECT fit_id FROM windows ORDER BY as_of") == [(1,), (2,)]


def test_dropped_extension_table_is_recreated(store, execute):
    store("a", make_result(1.0))
    execute("DROP TABLE medians")
    store("a", make_result(2.0))
    assert query_rows(MEDIANS_QUERY) == [("a", 2, 2.0)]


@pytest.mark.parametrize("was_extension", [False, True])
def test_user_table_with_extension_name_is_not_modified(store, write, execute, was_extension):
    if was_extension:
        store("a", make_result(1.0))
    execute("CREATE OR REPLACE TABLE medians AS SELECT 'a' AS analysis, 9 AS fit_id, 7.0 AS value")
    with pytest.raises(WarehouseError, match="`medians`"):
        store("a", make_result(2.0))
    write(remove_analysis, "a")
    assert query_rows(MEDIANS_QUERY) == [("a", 9, 7.0)]


def test_extension_table_with_changed_columns_raises(store):
    store("a", make_result(1.0))
    with pytest.raises(WarehouseError, match="does not have the columns"):
        store("a", make_result(2.0, declare_result_table("medians", "One row per day.", AS_OF, VALUE)))


def test_extension_table_without_fit_columns_raises(store):
    with pytest.raises(WarehouseError, match="`analysis` and `fit_id`"):
        store("a", make_result(1.0, Table("medians", "One row.", (VALUE,))))


def test_in_memory_fit_reads_extension_table():
    fit = InMemoryFit("a", make_result(1.0))
    assert fit.read_relation("medians").to_dict("list") == {"value": [1.0]}
    assert fit.connection.execute(MEDIANS_QUERY).fetchall() == [("a", 1, 1.0)]
