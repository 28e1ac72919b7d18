"""`eigenhouse report`, and the file that it writes."""

import errno
from pathlib import Path

import duckdb
import pytest

import eigenhouse
from eigenhouse.cli.main import main
from eigenhouse.configs.reading import ImportOptions
from eigenhouse.errors import SettingsError
from eigenhouse.tasks.pipeline.fit import refit_analyses
from eigenhouse.tasks.pipeline.load import import_files
from eigenhouse.tasks.report.builder import build_report
from eigenhouse.tasks.report.render import write_report
from eigenhouse.warehouse.filesystem import create_home
from eigenhouse.warehouse.transaction import run_transaction
from tests.report.warehouses import create_settings, make_correlated_table
from tests.shared_data import get_shared_path


@pytest.fixture
def empty_settings(settings):
    settings.home.mkdir()
    duckdb.connect(settings.paths.warehouse).close()
    return settings


def test_missing_warehouse_fails_and_creates_no_file(tmp_path, capsys):
    assert main(["report"]) == 1
    assert "There is no warehouse" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("has_tables", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_empty_warehouse_is_reported(empty_settings, has_tables, tmp_path, capsys):
    if has_tables:
        run_transaction(empty_settings.paths, lambda connection: None)
    assert main(["report"]) == 0
    assert capsys.readouterr().out == f"{tmp_path / 'report.html'}\n"
    text = Path("report.html").read_text(encoding="utf-8")
    assert "The warehouse is empty" in text
    assert "Synthetic" not in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--output", "home/warehouse.duckdb"], "--output would overwrite"),
        (["--output", "home"], "Cannot overwrite"),
        (["--output", "absent/report.html"], "the directory absent does not exist"),
        (["--analysis", "yeild"], "Unknown analysis 'yeild'. Valid analyses: yield_levels"),
    ],
)
def test_invalid_options_fail_and_modify_no_file(empty_settings, arguments, message, tmp_path, capsys):
    original_files = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert main(["report", *arguments]) == 1
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == original_files


def test_full_disk_preserves_previous_report(empty_settings, tmp_path, monkeypatch):
    path = tmp_path / "report.html"
    path.write_text("previous report")

    def write_partially(temporary_path, content):
        temporary_path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_partially)
    with pytest.raises(SettingsError, match="No space left"):
        write_report(empty_settings, path)
    assert path.read_text() == "previous report"
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["home", "report.html"]


@pytest.mark.slow
def test_failed_refit_shows_previous_fit_with_problem(tmp_path):
    settings = create_settings(tmp_path, '[analyses.custom]\nfiles = ["custom.csv"]')
    create_home(settings.paths)
    run_transaction(settings.paths, lambda connection: None)
    for table in (make_correlated_table(20, ["a", "b"]), make_correlated_table(20, ["a", "b"]).assign(b=1)):
        table.to_csv("custom.csv", index=False)
        refit_analyses(settings, [])
    [page] = build_report(settings).analysis_pages
    assert page.problem.startswith("The last fit failed.")
    assert "scree" in page.cards


@pytest.mark.slow
def test_report_size_is_independent_of_row_count():
    sizes = []
    for row_count in (2_000, 20_000):
        make_correlated_table(row_count, ["a", "b", "c"]).to_parquet("table.parquet")
        assert main(["analyse", "table.parquet", "--name", "custom", "--report", "custom.html"]) == 0
        text = Path("custom.html").read_text(encoding="utf-8")
        assert f"Shows a random sample of 1,500 of {row_count:,} rows." in text
        sizes.append(len(text))
    assert abs(sizes[1] - sizes[0]) < 10_000


@pytest.mark.slow
def test_removed_analysis_is_omitted(settings):
    eigenhouse.analyse(make_correlated_table(20, ["a", "b"]), name="custom")
    assert [page.name for page in build_report(settings).analysis_pages] == ["custom"]
    assert main(["remove", "custom"]) == 0
    assert build_report(settings).analysis_pages == []


@pytest.mark.slow
def test_restricted_report_omits_other_analyses(synthetic_settings):
    write_report(synthetic_settings, Path("some.html"), ["yield_levels", "jse_live"])
    text = Path("some.html").read_text(encoding="utf-8").partition("</main>")[0]
    assert "The analysis has not been fitted" in text
    assert "yield_levels" in text
    assert not [
        name for name in ("broken", "markup", "Zoë", "synthetic_tracks", "yield_changes") if name in text
    ]


@pytest.mark.slow
def test_real_data_report_is_under_12_mb(settings):
    files = {
        "treasury": get_shared_path("treasury/history_1990_2026.csv"),
        "jse": get_shared_path("reference/SA_Indexes.rda"),
        "spotify": get_shared_path("spotify/tables/tidytuesday_spotify_songs.csv.gz"),
    }
    for source, path in files.items():
        import_files(settings, source, [(path, ImportOptions())])
    assert {run.outcome for run in refit_analyses(settings, list(files))} == {"ok"}
    write_report(settings, Path("report.html"))
    assert Path("report.html").stat().st_size < 12_000_000
