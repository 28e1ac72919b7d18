"""Runs the SQL, commands and Python of the docs as written."""

import argparse
import re
import shlex
import shutil
from pathlib import Path

import duckdb
import pytest

from docs.generate import render_pages
from eigenhouse.cli.main import COMMANDS, build_parser
from eigenhouse.configs.analysis import AdHocOptions
from eigenhouse.configs.loader import load_settings
from eigenhouse.configs.section import iter_described_fields
from eigenhouse.tasks.demo.generators import generate_track_catalogue, generate_yield_history
from eigenhouse.tasks.sources.spotify.recordings import TRACK_FEATURES
from eigenhouse.warehouse.schema.catalog import TABLES
from tests.r_reference import get_reference_path
from tests.shared_data import ROOT
from tests.support import (
    import_yields,
    query_rows,
    query_value,
    read_code_blocks,
    run_cli_checked,
    write_config,
)

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def read_page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def read_anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_generated_pages_are_current():
    for path, text in render_pages().items():
        assert path.read_text() == text, "run `python -m docs.generate`"


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_resolve(path):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
        target = path.parent / file if file else path
        assert target.exists(), file
        assert not anchor or anchor in read_anchors(target), f"{file}#{anchor}"


def test_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [path.name for path in ROOT.glob("docs/*.md") if f"(docs/{path.name})" not in readme] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_and_option_is_documented(command):
    [choices] = (
        a.choices for a in build_parser([command])._actions if isinstance(a, argparse._SubParsersAction)
    )
    options = {name for action in choices[command]._actions for name in action.option_strings[:1]} - {"-h"}
    settings = {f"--{field.name.replace('_', '-')}" for field, _, _ in iter_described_fields(AdHocOptions)}
    text = read_page("commands")
    assert f"`eigenhouse {command}" in text
    assert [option for option in options - settings if option not in text] == []


def test_documented_settings_load():
    blocks = [block for path in PAGES for block in read_code_blocks(path, "toml")]
    defaults = repr(load_settings())
    assert len(blocks) > 3
    for block in blocks:
        write_config(block)
        assert repr(load_settings()) != defaults, block
    write_config("")
    Path(".env").write_text(re.sub(r"(?m)^#(?=\w)", "", (ROOT / ".env.example").read_text()))
    assert load_settings().spotify.client_secret.reveal() == "your-secret"


@pytest.mark.slow
def test_cookbook_and_readme_queries_return_rows(synthetic_home):
    # A corrected yield, a playlist and a track that changes cluster make every query return rows.
    corrected = generate_yield_history().tail(1) + 0.01
    assert import_yields(corrected).exit_code == 0
    tracks = generate_track_catalogue()
    tracks.loc[:5, TRACK_FEATURES] = tracks[TRACK_FEATURES].iloc[-6:].to_numpy() * 0.99
    tracks.assign(playlist_name="Synthetic").to_csv("corrected.csv", index=False)
    run_cli_checked("import", "spotify", "corrected.csv", "--dataset", "synthetic_tracks")
    queries = read_code_blocks(ROOT / "docs/cookbook.md", "sql")
    assert len(queries) >= 20
    for query in (*queries, *read_code_blocks(ROOT / "README.md", "sql")):
        assert query_rows(query), query


@pytest.mark.slow
def test_documented_attach_statements(synthetic_home):
    Path("data").symlink_to(synthetic_home)
    [statements] = read_code_blocks(ROOT / "docs/warehouse.md", "sql")
    with duckdb.connect("user.duckdb") as connection:
        assert len(connection.execute(statements).fetchall()) > 1000


@pytest.mark.slow
def test_from_r_options_populate_the_listed_tables():
    cars = get_reference_path("mtcars", "csv")
    run_cli_checked("analyse", cars, "--name", "earlier")
    lines = re.findall(r"(?m)^\| `.*\|( `.*`)? \|(.*)\|$", read_page("from-r"))
    assert len(lines) > 20
    tables_by_options = {}
    for options, tables in lines:
        tables_by_options.setdefault(options.strip(" `"), []).extend(re.findall(r"\w+", tables))
    for options, tables in tables_by_options.items():
        run_cli_checked("analyse", cars, "--name", "cars", *shlex.split(options))
        for table in tables:
            assert query_value(f"SELECT count(*) FROM {table} WHERE analysis = 'cars'"), (options, table)


@pytest.mark.slow
def test_python_example():
    shutil.copy(get_reference_path("mtcars", "csv"), ".")
    example = "\n".join(read_code_blocks(ROOT / "docs/python.md", "python"))
    exec(example, {})
    assert query_value("SELECT sum(size) FROM clusters WHERE analysis = 'cars'") == 32


@pytest.mark.slow
def test_documented_keys_are_unique(synthetic_home):
    keys = {table.name: table.key for table in TABLES.values() if table.key}
    highlighted_rows = re.findall(r"(?m)\? \| \[(\w+)\].* \| ([^;\n]*)", read_page("tables"))
    assert len(highlighted_rows) == 10
    keys |= {name: re.findall(r"`(\w+)`", key) for name, key in highlighted_rows}
    for name, key in keys.items():
        assert (
            query_rows(f"SELECT count(*) FROM {name} GROUP BY {', '.join(key)} HAVING count(*) > 1") == []
        ), name
