"""The table of a `table` source, from staged batch to stored rows."""

import datetime as dt

import pandas as pd
import pytest

from eigenhouse.errors import InputError
from eigenhouse.warehouse.runs import PendingRun, RunKind, RunOutcome, commit_runs
from eigenhouse.warehouse.staging import Batch, DatasetKind, stage_batch
from eigenhouse.warehouse.transaction import run_transaction
from tests.support import query_rows, run_cli_checked

ROWS_QUERY = "SELECT COLUMNS(lambda name: name NOT LIKE 'eigenhouse%') FROM shop ORDER BY id"


def stage_run(settings, *frames, key=("id",), name="shop"):
    pending_run = PendingRun.create(settings.paths, RunKind.FETCH, name)
    for index, frame in enumerate(frames):
        stage_batch(
            pending_run.directory, index, Batch(name, DatasetKind.LIVE, {name: pd.DataFrame(frame)}, key=key)
        )
    pending_run.save_outcome(RunOutcome.OK)
    pending_run.release_lock()


def load_rows(settings, *frames, **options):
    stage_run(settings, *frames, **options)
    return commit_runs(settings.paths)[-1]


def test_rows_are_upserted_with_corrections(settings):
    load_rows(settings, {"id": [1, 2], "origin": ["US", "JP"], "dataset": "a", 'size "x"': [1.5, 2.5]})
    run = load_rows(settings, {"id": [2, 3], "origin": [None, "DE"], "dataset": "a", 'SIZE "x"': [9, 3]})
    assert (run.rows_added, run.rows_changed) == (1, 1)
    assert query_rows(ROWS_QUERY) == [(1, "US", "a", 1.5), (2, None, "a", 9.0), (3, "DE", "a", 3.0)]
    assert query_rows("SELECT item, column_name, old_value, new_value FROM corrections ORDER BY ALL") == [
        ("2", "origin", "JP", None),
        ("2", 'size "x"', "2.5", "9.0"),
    ]
    assert query_rows("SELECT source, row_count FROM dataset_status") == [("shop", 3)]


def test_one_transaction_adds_and_widens_columns_for_several_runs(settings):
    load_rows(settings, {"id": [1], "count": [1], "note": [None]})
    stage_run(settings, {"id": [1, 2], "count": [5, 2]})
    stage_run(settings, {"id": [2], "count": [2.5], "note": ["x"]}, {"id": [2], "is_new": [True]})
    first_run, second_run = commit_runs(settings.paths)
    assert (first_run.outcome, second_run.outcome) == ("ok", "ok")
    assert second_run.message == "Columns absent from the newest rows keep their values: count, note."
    assert query_rows(ROWS_QUERY) == [(1, 5.0, None, None), (2, 2.5, "x", True)]


def test_composite_key_with_date(settings):
    rows = {"day": pd.to_datetime(["2024-01-02", "2024-01-03"]), "id": "a"}
    load_rows(settings, rows, key=("day", "id"))
    assert load_rows(settings, rows | {"value": [1, 2]}, key=("id", "day")).rows_changed == 2
    assert query_rows("SELECT first_date, last_date FROM dataset_status") == [
        (dt.date(2024, 1, 2), dt.date(2024, 1, 3))
    ]


@pytest.mark.parametrize(
    ("rows", "key", "message"),
    [
        ({"id": [1], "size": ["large"]}, ("id",), "'size' of shop changed its type from DOUBLE to VARCHAR"),
        ({"id": [1], "size": [2.0]}, ("size",), "`key` of shop changed"),
    ],
)
def test_incompatible_rows_fail_only_their_source(settings, rows, key, message):
    load_rows(settings, {"id": [1], "size": [1.5]})
    stage_run(settings, {"id": [2], "size": [2.5]}, rows, key=key)
    stage_run(settings, {"id": [1]}, name="other")
    shop_run, other_run = commit_runs(settings.paths)
    assert (shop_run.outcome, other_run.outcome) == ("failed", "ok")
    assert message in shop_run.message
    assert query_rows(ROWS_QUERY) == [(1, 1.5)]
    assert not list(settings.paths.pending_directory.iterdir())


@pytest.mark.parametrize(
    ("rows", "name", "message"),
    [
        ({"size": [1]}, "shop", "'id' of shop is missing"),
        ({"id": [1, None]}, "shop", "is empty in 1 rows"),
        ({"id": [1, 1], "size": [1, 2]}, "shop", "not unique"),
        ({"id": [1], "ID": [2]}, "shop", "repeated"),
        ({"id": [1]}, "runs", "built-in table"),
    ],
)
def test_invalid_rows_are_not_staged(settings, rows, name, message):
    with pytest.raises(InputError, match=message):
        stage_run(settings, rows, name=name)


def test_own_table_of_the_user_is_never_modified(settings):
    run_transaction(
        settings.paths, lambda connection: connection.execute("CREATE TABLE Shop AS SELECT 7 AS id")
    )
    assert "Rename the source" in load_rows(settings, {"id": [1]}).message
    assert query_rows("FROM shop") == [(7,)]


def test_remove_drops_the_table_of_an_unconfigured_source(settings):
    load_rows(settings, {"id": [1], "size": [1.5]})
    run_cli_checked("remove", "shop")
    assert query_rows("FROM dataset_status") == []
    assert load_rows(settings, {"id": ["a"], "size": ["large"]}).outcome == "ok"
