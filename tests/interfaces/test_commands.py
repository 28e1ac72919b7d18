import csv
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

from eigenhouse.configs.paths import HomePaths
from eigenhouse.tasks.demo.generators import (
    generate_index_prices,
    generate_track_catalogue,
    generate_yield_history,
)
from eigenhouse.tasks.pipeline.synthetic_guard import initialize_demo_home
from tests.r_reference import get_reference_path
from tests.shared_data import ROOT
from tests.support import (
    build_config_enabling,
    import_yields,
    make_factor_table,
    query_rows,
    query_value,
    run_cli,
    run_cli_checked,
    use_home,
    write_config,
)


@pytest.fixture(scope="module")
def iris_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("iris")
    run_cli_checked(
        "analyse", get_reference_path("iris", "csv"), "--name", "iris", "--clusters", "3", "--home", home
    )
    return home


@pytest.fixture
def iris(iris_home, settings):
    shutil.copytree(iris_home, settings.home)


@pytest.mark.parametrize("arguments", [("sql", "SELECT 1"), ("status",), ("remove", "x"), ("report",)])
def test_read_only_command_creates_no_home(arguments, settings):
    result = run_cli(*arguments)
    assert result.exit_code == 1
    assert "no warehouse" in result.stderr
    assert not settings.home.exists()


def test_sql_formats_agree(iris):
    query = "SELECT cluster, size, 'nan'::DOUBLE AS odd, DATE '2024-01-02' AS day FROM clusters ORDER BY 1 LIMIT 1"
    assert json.loads(run_cli_checked("sql", query, "--format", "json").stdout) == [
        {"cluster": 1, "size": 53, "odd": None, "day": "2024-01-02"}
    ]
    assert (
        run_cli_checked("sql", query, "--format", "csv").stdout
        == "cluster,size,odd,day\n1,53,nan,2024-01-02\n"
    )
    assert run_cli_checked("sql", query).stdout.splitlines()[2].split() == ["1", "53", "nan", "2024-01-02"]
    assert json.loads(run_cli_checked("sql", "FROM clusters WHERE false", "--format", "json").stdout) == []


@pytest.mark.parametrize("file_format", ["table", "csv", "json"])
@pytest.mark.parametrize("query", ["DESCRIBE fits", "SHOW TABLES", "SELECT now(), 1 AS a, 2 AS a, [1] AS b;"])
def test_sql_accepts_any_statement_that_returns_rows(iris, query, file_format):
    assert len(run_cli_checked("sql", query, "--format", file_format).stdout.splitlines()) >= 2


def test_sql_formats_nested_values_in_duckdb_notation(iris):
    stdout = run_cli_checked(
        "sql", "SELECT [0.5] AS a, {'day': DATE '2024-01-02'} AS b, [1]::INT[1] AS c"
    ).stdout
    assert stdout.splitlines()[2] == "[0.5]  {'day': 2024-01-02}  [1]"


def test_sql_escapes_formulas_and_control_characters(iris):
    query = "SELECT '=1+1' AS \"=name\", '-3' AS number, chr(27) || '[2J' AS escape"
    exported = list(csv.reader(io.StringIO(run_cli_checked("sql", query, "--format", "csv").stdout)))
    assert [line[:2] for line in exported] == [["'=name", "number"], ["'=1+1", "-3"]]
    assert "\x1b" not in run_cli_checked("sql", query).stdout


@pytest.mark.parametrize("query", ["DELETE FROM fits", "SELECT nonsense", "SELEC"])
def test_sql_rejects_writes_and_invalid_queries_without_traceback(iris, query):
    result = run_cli("sql", query)
    assert result.exit_code == 1
    assert result.stdout == ""
    assert "Traceback" not in result.stderr
    assert "Unexpected" not in result.stderr
    assert query_value("SELECT count(*) FROM fits") == 1


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [["--help"], ["status"], ["sql", "FROM fits", "--format", "json"]])
def test_light_commands_import_no_heavy_library(iris, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "eigenhouse", *arguments]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert {"prefect", "pandas", "numpy", "scipy", "pyarrow"}.isdisjoint(imported)


@pytest.mark.slow
def test_adhoc_module_imports_heavy_libraries_lazily():
    script = """
import sys
from eigenhouse.cli.startup import configure_process
configure_process()
import eigenhouse.tasks.pipeline.adhoc
assert {"pandas", "scipy", "duckdb"}.isdisjoint(sys.modules)"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_analyse_prints_sorted_loadings_with_small_ones_blank(settings):
    make_factor_table()[list("fadbec")].to_csv("t.csv", index=False)
    stdout = run_cli_checked("analyse", "t.csv", "--factors", "auto").stdout
    lines = [line.split() for line in stdout.partition("Factor loadings")[2].splitlines()[3:9]]
    groups = lines[:3], lines[3:]
    assert {frozenset(line[0] for line in group) for group in groups} == {frozenset("abc"), frozenset("def")}
    for group in groups:
        loadings = [float(line[1]) for line in group]
        assert loadings == sorted(loadings, reverse=True)
    assert {len(line) for line in lines} == {3}  # the name, one loading, the uniqueness
    assert "2 chosen (parallel analysis). Rules: parallel 2, chi-square 2, bic 2" in stdout
    assert not settings.home.exists()


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        (["--name", "yield_levels"], "configured analysis"),
        (["--name", "a/b"], "not a valid analysis name"),
        (["--columns", "a,bb"], "'bb'"),
        (["--components", "9"], "must be 1 to 6"),
        (["--components", "many"], "components"),
        (["--factors", "5"], "too many"),
        (["--clusters", "-1"], "from 1"),
        (["--start", "2020-01-01"], "dates"),
        (["--confirm", "a,b"], "NAME=A,B"),
        (["--supplementary-rows", "999"], "'999'"),
    ],
)
def test_analyse_names_an_invalid_option(options, expected_text):
    make_factor_table().to_csv("t.csv", index=False)
    result = run_cli("analyse", "t.csv", *options)
    assert result.exit_code == 1
    assert expected_text in result.stderr
    assert "Unexpected" not in result.stderr


def test_analyse_scores_new_rows_on_a_stored_fit(iris):
    pd.read_csv(get_reference_path("iris", "csv")).head(2).iloc[:, ::-1].to_csv("new.csv", index=False)
    run_cli_checked("analyse", "new.csv", "--name", "new", "--score-on", "iris")
    for table, columns in (("pca_scores", "component, round(score, 9)"), ("cluster_assignments", "cluster")):
        query = f"SELECT observation, {columns} FROM {table} WHERE observation IN ('1', '2') AND analysis = "
        assert sorted(query_rows(query + "'new'")) == sorted(query_rows(query + "'iris'")) != []


def test_analyse_reads_a_query(iris):
    query = "SELECT observation, variable, value FROM analysis_inputs"
    run_cli_checked("analyse", "--query", query, "--name", "again", "--id", "observation")
    eigenvalues = dict(
        query_rows("SELECT analysis, list(eigenvalue ORDER BY component) FROM pca_components GROUP BY 1")
    )
    assert eigenvalues["again"] == pytest.approx(eigenvalues["iris"])


def test_remove_deletes_an_analysis_and_its_history(iris):
    run_cli_checked("remove", "iris")
    tables = query_rows("SELECT table_name FROM duckdb_columns() WHERE column_name = 'analysis'")
    assert query_rows(" UNION ".join(f"SELECT analysis FROM {name}" for (name,) in tables)) == []
    assert "no dataset or analysis named 'iris'" in run_cli("remove", "iris").stderr


@pytest.mark.slow
def test_remove_deletes_a_dataset_and_refits():
    generate_track_catalogue(10).to_csv("first.csv", index=False)
    other = generate_track_catalogue(5, seed=9)
    other.assign(track_id=other.track_id.str.replace("Track", "Other")).to_csv("second.csv", index=False)
    run_cli_checked("import", "spotify", "first.csv", "second.csv")
    assert "configured analysis" in run_cli("remove", "tracks").stderr
    run_cli_checked("remove", "second")
    assert (
        query_value("SELECT count(*) FROM track_clusters")
        == query_value("SELECT count(*) FROM tracks")
        == 132
    )
    run_cli_checked("remove", "first")
    assert query_value("SELECT count(*) FROM cluster_assignments") == 0
    assert run_cli("status").exit_code == 0


def test_import_stores_no_file_if_one_is_rejected():
    Path("tips.csv").write_text('Date,"5 YR","7 YR","10 YR"\n01/02/2024,1.5,1.6,1.7\n')
    result = import_yields(generate_yield_history(end="2019-01-31"), "tips.csv")
    assert result.exit_code == 1
    assert "TIPS" in result.stderr
    assert query_value("SELECT count(*) FROM treasury_yields") == 0
    assert run_cli("status").exit_code == 0


def test_import_names_first_rejection_and_fails_if_all_are_rejected(settings):
    Path("prices.csv").write_text("date,price\n2024-01-02,10\n2024-01-02,20\n")
    result = run_cli("import", "jse", "prices.csv")
    assert result.exit_code == 1
    assert "Every value was rejected, the first at prices.csv, line 2" in result.stderr
    assert query_value("SELECT count(*) FROM datasets") == 0

    Path("prices.csv").write_text("date,price\n2024-01-02,10\n2024-01-03,halted\n2024-01-04,11\n")
    assert (
        "line 3 ('2024-01-03, prices: halted'): not a number"
        in run_cli_checked("import", "jse", "prices.csv").stderr
    )
    assert query_value("SELECT count(*) FROM index_prices") == 2


def test_first_fit_with_too_few_rows_has_outcome_waiting():
    result = import_yields(generate_yield_history().head(2))
    assert result.exit_code == 0
    assert "at least 3 usable rows" in result.stderr
    assert query_rows("SELECT DISTINCT outcome FROM runs WHERE kind = 'fit'") == [("waiting",)]
    assert run_cli("status").exit_code == 0


def test_status_reports_a_stale_dataset(settings):
    write_config(build_config_enabling())
    import_yields(generate_yield_history().head(5))
    assert (
        json.loads(run_cli_checked("status", "--format", "json").stdout)["datasets"][0]["kind"] == "imported"
    )
    with duckdb.connect(settings.paths.warehouse) as connection:
        connection.execute("UPDATE datasets SET kind = 'live', stale_after = '2020-01-01'")
    result = run_cli("status", "--format", "json")
    assert result.exit_code == 1
    assert [(p["subject"], p["kind"]) for p in json.loads(result.stdout)["problems"]] == [
        ("treasury", "stale")
    ]


def test_synthetic_and_real_data_never_share_a_home(settings, tmp_path):
    write_config(build_config_enabling())
    initialize_demo_home(settings.paths)
    assert "synthetic" in import_yields(generate_yield_history().head(5)).stderr
    assert query_value("SELECT count(*) FROM treasury_yields") == 0
    with use_home(tmp_path / "real"):
        import_yields(generate_yield_history().head(5))
    with pytest.raises(Exception, match="real data"):
        initialize_demo_home(HomePaths(tmp_path / "real"))


def test_demo_home_stores_the_analysis_of_a_query_but_not_of_a_file(settings):
    initialize_demo_home(settings.paths)
    refusal = run_cli("analyse", get_reference_path("mtcars", "csv"), "--name", "cars")
    assert "holds the demo's synthetic data" in refusal.stderr
    query = "SELECT sin(range) AS a, cos(range) AS b, sqrt(range) AS c FROM range(20)"
    assert run_cli("analyse", "--query", query, "--name", "waves").exit_code == 0
    assert query_value("SELECT list(analysis) FROM fits") == ["waves"]


@pytest.mark.slow
def test_example_configs_fit_their_inputs():
    prices = generate_index_prices(end="2013-06-30")
    for name, ticker in (("SP500", "JALSHTR"), ("DJIA", "FINI15TR")):
        holidays = prices[ticker].asfreq("B").rename(name).rename_axis("DATE")
        holidays.to_csv(f"{name}.csv", na_rep=".")
    shutil.copy(get_reference_path("mtcars", "csv"), ".")
    examples = ("fred_indices", "mtcars", "imported_prices", "query")
    write_config(
        build_config_enabling()
        + "".join((ROOT / f"configs/examples/{name}.toml").read_text() for name in examples)
    )
    prices.iloc[:, :3].to_csv("prices.csv")
    assert import_yields(generate_yield_history()).exit_code == 0
    run_cli_checked("import", "jse", "prices.csv", "--dataset", "my_prices")
    fitted = dict(query_rows("SELECT analysis, rows_used FROM fits WHERE is_current"))
    assert fitted == {
        "us_indices": len(prices) - 1,
        "mtcars": 32,
        "my_returns": len(prices) - 1,
        "monthly_changes": 71,
    }
    expected = np.linalg.eigvalsh((100 * prices[["JALSHTR", "FINI15TR"]].pct_change()).cov())[::-1]
    actual = query_value(
        "SELECT list(eigenvalue ORDER BY component) FROM pca_components WHERE analysis = 'us_indices'"
    )
    assert actual == pytest.approx(expected, rel=1e-9)


def test_output_is_utf8_in_an_ascii_locale(iris_home, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    query = ["sql", "SELECT 'Dzsúdló' AS artist", "--format", "csv", "--home", iris_home]
    process = subprocess.run([sys.executable, "-m", "eigenhouse", *query], capture_output=True, check=True)
    assert process.stdout.decode().split() == ["artist", "Dzsúdló"]
