"""An import stores all its files or none, loses no series, and survives corrupt staged files."""

import shutil
from pathlib import Path

import pytest

from eigenhouse.tasks.pipeline import load
from tests.pipeline.support import import_prices, make_prices, read_problems
from tests.support import query_rows, query_value, run_cli, run_cli_checked, write_config

pytestmark = pytest.mark.slow

PRICE_SUM_QUERY = "SELECT sum(price) FROM index_prices"
COUNT_QUERY = "SELECT count(*) FROM index_prices"


def import_files(frames, *options):
    paths = [f"prices-{index}.csv" for index in range(len(frames))]
    for path, frame in zip(paths, frames, strict=True):
        frame.to_csv(path, index_label="date")
    return run_cli("import", "jse", *paths, "--dataset", "funds", *options)


def raise_interrupt(*_):
    raise KeyboardInterrupt


def test_conflicting_files_are_refused_unless_replace():
    frames = [make_prices(seed=1), make_prices(seed=2)]
    result = import_files(frames)
    assert result.exit_code == 1
    assert "prices-0.csv and prices-1.csv" in result.stderr
    assert query_value(COUNT_QUERY) == 0
    assert import_files(frames, "--replace").exit_code == 0
    assert query_value(PRICE_SUM_QUERY) == pytest.approx(frames[1].to_numpy().sum())


def test_overlapping_files_that_agree_are_stored():
    assert import_files([make_prices()[:60], make_prices()[40:]]).exit_code == 0
    assert query_value(COUNT_QUERY) == 400


@pytest.mark.parametrize(("stored_rows", "new_rows"), [(slice(60), slice(45, None)), (slice(3), slice(3))])
def test_import_that_contradicts_a_series_is_refused_unless_replace(stored_rows, new_rows):
    import_prices(make_prices()[stored_rows])
    prices = make_prices()[new_rows].assign(C=lambda frame: frame["C"] * 1.1)
    result = import_prices(prices)
    assert result.exit_code == 1
    assert "stored values of C in funds" in result.stderr
    assert query_value(PRICE_SUM_QUERY) == pytest.approx(make_prices()[stored_rows].to_numpy().sum())
    assert import_prices(prices, "--replace").exit_code == 0


def test_a_few_corrections_need_no_option():
    import_prices(make_prices())
    assert import_prices(make_prices()[:3] + 1).exit_code == 0
    assert query_value("SELECT count(*) FROM corrections") == 12


def test_dataset_of_another_source_is_refused():
    import_prices(make_prices())
    write_config('sources.funds = { kind = "prices", path = "funds.csv" }')
    assert "belongs to the source jse" in run_cli("import", "funds", "funds.csv").stderr
    assert query_rows("SELECT source, row_count FROM dataset_status") == [("jse", 400)]


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError("No space left on device")])
def test_import_that_stops_while_staging_stores_no_file(monkeypatch, error):
    stage_batch = load.stage_batch

    def stage_one_batch(directory, batch_index, batch):
        if batch_index:
            raise error
        stage_batch(directory, batch_index, batch)

    with monkeypatch.context() as patch:
        patch.setattr(load, "stage_batch", stage_one_batch)
        assert import_files([make_prices()[:10], make_prices()[10:20]]).exit_code != 0
    import_prices(make_prices()[20:])
    assert query_value(COUNT_QUERY) == 80 * 4


def zero_bytes(path):
    content = bytearray(path.read_bytes())
    content[1000:1512] = bytes(512)
    path.write_bytes(content)


def change_text(path):
    path.write_text(path.read_text().replace("funds", "fonds").replace("jse", "jsf"))


@pytest.mark.parametrize(
    ("file_name", "corrupt_file"),
    [
        ("attempt.json", lambda path: path.write_bytes(b"\0\xff")),
        ("attempt.json", change_text),
        ("batch-000001.json", lambda path: path.write_text("[]")),
        ("batch-000001.json", change_text),
        ("batch-000001.json", Path.unlink),
        ("batch-000001.index_prices.arrow", zero_bytes),
    ],
)
def test_corrupt_staged_file_is_set_aside(settings, monkeypatch, file_name, corrupt_file):
    with monkeypatch.context() as patch:
        patch.setattr(load, "commit_runs", raise_interrupt)
        import_files([make_prices()[:40], make_prices()[40:80]])
    [directory] = settings.paths.pending_directory.iterdir()
    corrupt_file(directory / file_name)
    assert read_problems()
    result = import_prices(make_prices()[80:])
    assert result.exit_code == 0
    assert str(settings.paths.corrupt_directory / directory.name) in result.stderr
    assert query_value(COUNT_QUERY) == 20 * 4
    assert directory.name in read_problems()["warehouse", "corrupt"]
    shutil.rmtree(settings.paths.corrupt_directory)
    run_cli_checked("status")
