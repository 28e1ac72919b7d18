"""A query as the input of an analysis."""

import pytest

from eigenhouse.configs.analysis import Options
from eigenhouse.tasks.pipeline.queries import read_query
from eigenhouse.warehouse.connection import connect_memory


@pytest.mark.parametrize(
    ("id_column", "expected_ids"),
    [("", ["1", "2", "3"]), (", DATE '2024-01-01' + n AS date", ["2024-01-02", "2024-01-03", "2024-01-04"])],
)
def test_rows_are_numbered_from_one_without_an_id_column(id_column, expected_ids):
    query = f"SELECT sqrt(n) AS x, n / 7 AS y {id_column} FROM (VALUES (1), (2), (3)) AS numbers(n)"
    assert read_query(connect_memory(), query, Options()).frame.index.astype(str).tolist() == expected_ids
