"""Sources and result tables for which the report has no dedicated code."""

import pytest

import eigenhouse
from eigenhouse.tasks.models import registry
from eigenhouse.tasks.models.base import ModelOutput
from eigenhouse.tasks.models.tables import build_table
from eigenhouse.tasks.report.builder import build_report
from eigenhouse.tasks.report.sections.extension_tables import MAX_ROWS
from eigenhouse.warehouse.schema.fits import OBSERVATION, VALUE, declare_result_table
from eigenhouse.warehouse.transaction import run_transaction
from tests.report.warehouses import make_correlated_table

pytestmark = pytest.mark.slow

ROW_WEIGHTS = declare_result_table("row_weights", "One row per observation.", OBSERVATION, VALUE)


class RowWeightsModel:
    tables = (ROW_WEIGHTS,)

    def is_enabled(self, options, dataset):
        return len(dataset.ids) > MAX_ROWS

    def fit(self, context):
        output = ModelOutput()
        output.add_rows(ROW_WEIGHTS, build_table(observation=context.dataset.ids, value=-0.25))
        return output


def test_extension_table_card_appears_only_on_pages_with_rows(settings, monkeypatch):
    monkeypatch.setitem(registry.MODELS, "row_weights", RowWeightsModel())
    eigenhouse.analyse(make_correlated_table(60, ["a", "b"]), name="large")
    eigenhouse.analyse(make_correlated_table(20, ["a", "b"]), name="small")
    large_page, small_page = build_report(settings).analysis_pages
    title, [card] = large_page.sections[-1]
    assert title == "Tables"
    assert card.note == ROW_WEIGHTS.description
    assert card.table.header == ["observation", "value"]
    assert card.table.first_numeric_column == 1
    assert card.table.rows[0] == ["0", "−0.25"]
    assert len(card.table.rows) == MAX_ROWS
    assert card.footnote == "Shows the first 50 of 60 rows."
    assert "row_weights" not in small_page.cards


def test_unregistered_source_is_titled_by_name_and_listed_before_user_tables(settings):
    for name in ("first", "second"):
        eigenhouse.analyse(make_correlated_table(20, ["a", "b"]), name=name)
    update_sql = "UPDATE fits SET source = 'retired' WHERE analysis = 'second'"
    run_transaction(settings.paths, lambda connection: connection.execute(update_sql))
    assert [page.group for page in build_report(settings).analysis_pages] == ["retired", "Your tables"]
