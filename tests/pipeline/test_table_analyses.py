"""An analysis of a `table` source follows the rules for a file. All data is synthetic."""

import pandas as pd
import pytest

from tests.support import make_factor_table, query_rows, query_value, run_cli, write_config

pytestmark = pytest.mark.slow

TABLE = make_factor_table(40)


def import_rows(rows, options=""):
    write_config(f"""
        sources.shop = {{ kind = "table", path = "shop.csv", key = ["id"] }}
        analyses.segments = {{ source = "shop", {options} }}""")
    rows.to_csv("shop.csv", index_label="id")
    return run_cli("import", "shop", "shop.csv")


def test_missing_value_code_is_refused_until_na_values_lists_it():
    rows = TABLE.copy()
    rows.iloc[[3, 7], 0] = -99.99
    result = import_rows(rows)
    assert result.exit_code == 1
    assert "probably a missing-value code" in result.stderr
    assert import_rows(rows, "na_values = [-99.99]").exit_code == 0
    assert query_rows("SELECT rows_used, rows_dropped FROM fits") == [(38, 2)]


def test_numeric_id_is_not_a_variable():
    assert import_rows(TABLE.assign(store_id=[1001, 1002] * 20)).exit_code == 0
    assert query_value("SELECT variables FROM fits") == TABLE.shape[1]


def test_transform_requires_the_date_column_as_id():
    rows = TABLE.assign(date=pd.date_range("2024-01-01", periods=40)[::-1])
    assert "must be ordered by 'date'" in import_rows(rows, 'transform = "diff"').stderr
    assert import_rows(rows, 'transform = "diff", id = "date"').exit_code == 0
    assert query_rows("SELECT first_observation, variables FROM fits") == [("2024-01-02", TABLE.shape[1])]
