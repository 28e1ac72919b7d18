"""Upserts into the source tables, and the exactly-once commit of staged batches."""

import datetime as dt
import zlib

import pandas as pd
import pytest

from eigenhouse.errors import SourceError
from eigenhouse.tasks.pipeline.load import fetch_source
from eigenhouse.tasks.sources.registry import SOURCE_CLASSES
from eigenhouse.warehouse.checksums import read_checked_json
from eigenhouse.warehouse.runs import INTERRUPTED_MESSAGE, PendingRun, RunKind, RunOutcome, commit_runs
from eigenhouse.warehouse.staging import Batch, DatasetKind, RejectedRow, stage_batch
from tests.support import build_config_enabling, import_yields, query_rows, query_value, run_cli, write_config


def make_yield_batch(yield_pct, **fields):
    frame = pd.DataFrame(
        {"date": [dt.date(2024, 1, 2)], "tenor": "1 Mo", "tenor_months": 1.0, "yield_pct": yield_pct}
    )
    return Batch("treasury", DatasetKind.LIVE, {"treasury_yields": frame}, **fields)


def make_track_batch(**values):
    return Batch("spotify", DatasetKind.LIVE, {"tracks": pd.DataFrame([{"track_id": "t", **values}])})


def make_yield_history(yield_pct):
    return pd.DataFrame({"1 Mo": [yield_pct]}, pd.to_datetime(["2024-01-02"]))


def create_abandoned_run(settings, batch):
    pending_run = PendingRun.create(settings.paths, RunKind.FETCH, "treasury")
    stage_batch(pending_run.directory, 0, batch)
    pending_run.release_lock()
    return pending_run


@pytest.fixture
def fetch(settings, monkeypatch):
    """A function that runs a fetch in which the source yields each batch, or raises each exception, in turn."""
    write_config(build_config_enabling())

    def run_fetch(*items, source_name="treasury"):
        def fetch_batches(*_):
            for item in items:
                if isinstance(item, Exception):
                    raise item
                yield item

        with monkeypatch.context() as patch:
            patch.setattr(SOURCE_CLASSES[source_name], "fetch_batches", fetch_batches)
            return fetch_source(settings, source_name)[-1]

    return run_fetch


def test_correction_records_old_value_and_timestamp(fetch):
    fetch(make_yield_batch(5.5))
    first_seen_at = query_value("SELECT seen_at FROM treasury_yields")
    assert fetch(make_yield_batch(5.5)).rows_changed == 0
    assert fetch(make_yield_batch(0.0)).rows_changed == 1
    assert query_rows("SELECT yield_pct FROM treasury_yields") == [(0.0,)]
    assert query_rows("SELECT item, old_value, new_value, old_seen_at FROM corrections") == [
        ("1 Mo", "5.5", "0.0", first_seen_at)
    ]
    assert query_rows(f"SELECT yield_pct FROM treasury_yields_at('{first_seen_at}')") == [(5.5,)]
    assert query_rows("SELECT yield_pct FROM treasury_yields_at('2200-01-01')") == [(0.0,)]


def test_fetched_value_takes_precedence_over_import(fetch):
    import_yields(make_yield_history(5.5))
    fetch(make_yield_batch(5.5))
    assert "--replace" in import_yields(make_yield_history(4.0)).stderr
    assert query_rows("SELECT yield_pct, origin FROM treasury_yields") == [(5.5, "fetched")]
    assert "fetched rows" in run_cli("remove", "treasury").stderr
    import_yields(make_yield_history(4.0), "--replace")
    assert query_rows("SELECT yield_pct, origin FROM treasury_yields") == [(4.0, "imported")]


def test_null_does_not_overwrite_stored_value(fetch):
    fetch(
        make_track_batch(title="It's; DROP", energy=0.5, popularity=1),
        make_track_batch(popularity=2),
        source_name="spotify",
    )
    fetch(make_track_batch(energy=None, tempo=99.0), source_name="spotify")
    assert query_rows("SELECT title, energy, popularity, tempo FROM tracks") == [("It's; DROP", 0.5, 2, 99.0)]
    assert query_rows("FROM corrections") == []


def test_failed_fetch_stores_earlier_batches_and_fails_status_until_success(fetch):
    run = fetch(make_yield_batch(5.5), SourceError("The server returned HTTP 403."))
    assert run.outcome == "failed"
    assert run.rows_added == 1
    assert run.message == "The server returned HTTP 403."
    status = run_cli("status")
    assert status.exit_code == 1
    assert "The server returned HTTP 403." in status.stdout
    fetch(make_yield_batch(5.5))
    assert run_cli("status").exit_code == 0


def test_deadline_moves_earlier_only_if_reset(fetch):
    for day, resets_stale_after, expected_day in [(9, False, 9), (4, False, 9), (4, True, 4)]:
        fetch(
            make_yield_batch(
                5.5, stale_after=dt.datetime(2024, 1, day), resets_stale_after=resets_stale_after
            )
        )
        assert query_value("SELECT day(stale_after) FROM datasets") == expected_day


def test_rejected_row_is_recorded_once(fetch):
    batch = make_yield_batch(5.5, rejected=[RejectedRow("line 3", "999", "impossible")])
    for _ in range(2):
        assert fetch(batch).rows_rejected == 1
    assert query_rows("SELECT location, content, reason FROM rejected_rows") == [
        ("line 3", "999", "impossible")
    ]


def test_staged_batch_is_committed_once_if_directory_survives_commit(settings, fetch, monkeypatch):
    create_abandoned_run(settings, make_yield_batch(1.0))
    with monkeypatch.context() as patch:
        patch.setattr(PendingRun, "delete", PendingRun.release_lock)
        assert [run.outcome for run in commit_runs(settings.paths)] == ["interrupted"]
    fetch(make_yield_batch(2.0))
    assert query_rows("SELECT outcome, rows_added, rows_changed FROM runs ORDER BY run_id") == [
        ("interrupted", 1, 0),
        ("ok", 0, 1),
    ]
    assert not list(settings.paths.pending_directory.iterdir())


def test_corrupt_staged_batch_does_not_block_writes(settings, fetch):
    pending_run = create_abandoned_run(settings, make_yield_batch(1.0))
    next(pending_run.directory.glob("*.arrow")).write_bytes(b"truncated")
    assert fetch(make_yield_batch(2.0)).outcome == "ok"
    assert "corrupt" in query_value("SELECT message FROM runs WHERE outcome = 'failed'")


def test_pending_run_json_format_is_stable(settings):
    """A later release must commit the pending runs that an earlier one left."""
    pending_run = PendingRun.create(settings.paths, RunKind.IMPORT, "treasury", replace=False)
    record_path = pending_run.directory / "attempt.json"
    expected = {
        "kind": "import",
        "subject": "treasury",
        "started_at": pending_run.record.started_at,
        "replace": False,
    }
    assert read_checked_json(record_path) == expected | {
        "outcome": "interrupted",
        "message": INTERRUPTED_MESSAGE,
    }
    stage_batch(
        pending_run.directory,
        0,
        make_yield_batch(
            1.0, rejected=[RejectedRow("line 3", "x", "invalid")], stale_after=dt.datetime(2024, 1, 4)
        ),
    )
    pending_run.save_outcome(RunOutcome.OK)
    pending_run.release_lock()
    assert read_checked_json(record_path) == expected | {"outcome": "ok", "message": None, "batch_count": 1}
    assert sorted(path.name for path in pending_run.directory.iterdir()) == [
        "attempt.json",
        "batch-000000.json",
        "batch-000000.treasury_yields.arrow",
        "lock",
    ]
    assert read_checked_json(pending_run.batch_paths[0]) == {
        "dataset": "treasury",
        "kind": "live",
        "tables": ["treasury_yields"],
        "rejected": [["line 3", "x", "invalid"]],
        "notes": [],
        "stale_after": "2024-01-04 00:00:00",
        "resets_stale_after": False,
        "key": None,
        "file_name": None,
        "missing_rows": "keep",
        "checksums": {
            "treasury_yields": zlib.crc32(next(pending_run.directory.glob("*.arrow")).read_bytes())
        },
    }
