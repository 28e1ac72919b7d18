"""`init`, help, completion, JSON, the summary, progress bars and interrupts."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import eigenhouse
from eigenhouse.cli.commands.analyse import GROUP_TITLES
from eigenhouse.cli.main import build_parser
from eigenhouse.configs.loader import load_settings
from tests.support import make_factor_table, run_cli, run_cli_checked

PROGRESS_SCRIPT = """
from eigenhouse import progress
from eigenhouse.cli.startup import configure_process
configure_process()
progress.DISPLAY_DELAY_SECONDS = 0
with progress.track_progress("Windows [red]", 2) as advance:
    advance(1)
"""


def test_init_writes_inert_files_whose_examples_load():
    defaults = repr(load_settings())
    run_cli_checked("init")
    assert repr(load_settings()) == defaults
    assert Path(".env").stat().st_mode & 0o777 == 0o600
    config_path = Path("eigenhouse.toml")
    config_path.write_text(re.sub(r"(?m)^#(?! )", "", config_path.read_text()))
    assert {"survey", "swaps_changes"} <= load_settings().analyses.keys()


def test_init_preserves_existing_files():
    Path("eigenhouse.toml").write_text("invalid")
    assert "eigenhouse.toml exists" in run_cli_checked("init").stdout
    assert Path("eigenhouse.toml").read_text() == "invalid"
    assert Path(".env").exists()


def test_analyse_help_has_groups_and_examples_that_parse(capsys):
    with pytest.raises(SystemExit):
        build_parser(["analyse"]).parse_args(["analyse", "--help"])
    text = capsys.readouterr().out
    assert [title for title in GROUP_TITLES.values() if f"\n{title}:\n" not in text] == []
    examples = [line.split()[1:] for line in text.partition("examples:\n")[2].splitlines()]
    assert len(examples) > 3
    assert {build_parser(example).parse_args(example).command for example in examples} == {"analyse"}


@pytest.mark.parametrize(
    ("line", "expected"),
    [("exp", "export"), ("analyse --factor-m", "--factor-method"), ("analyse --rotation obl", "oblimin")],
)
def test_bash_completion(line, expected):
    script = run_cli_checked("completion", "bash").stdout
    script += f"COMP_WORDS=(eigenhouse {line}); COMP_CWORD={len(line.split())}; "
    script += "_shtab_eigenhouse; echo ${COMPREPLY[@]}"
    assert subprocess.run(["bash"], input=script, capture_output=True, text=True).stdout.split() == [expected]


def test_analyse_json_has_the_model_tables():
    frame = make_factor_table()
    frame.to_csv("table.csv", index=False)
    document = json.loads(
        run_cli_checked("analyse", "table.csv", "--factors", "2", "--format", "json").stdout
    )
    assert document["fit"]["rows_used"] == 200
    assert document["fit"]["settings"]["factors"] == 2
    eigenvalues = [row["eigenvalue"] for row in document["tables"]["pca_components"]]
    assert eigenvalues == pytest.approx(np.linalg.eigvalsh(frame.corr())[::-1])
    assert [row["factors"] for row in document["tables"]["fa_loadings"]] == [1] * 6 + [2] * 12


def test_summary_shows_small_eigenvalues_with_significant_digits():
    frame = make_factor_table() / 1000
    assert f"{np.linalg.eigvalsh(frame.cov())[-1]:#.3g}" in repr(eigenhouse.analyse(frame, scale=False))


def test_summary_shows_or_announces_every_factor():
    generator = np.random.default_rng(0)
    values = generator.normal(size=(500, 18)).repeat(4, axis=1) + 0.5 * generator.normal(size=(500, 72))
    text = repr(eigenhouse.analyse(values, factors=18, factor_method="minres")).partition("Factor loadings")[
        2
    ]
    header, _, *lines = text.splitlines()[1:43]
    assert "Not shown: F17 to F18" in text
    for label in re.finditer(r"F\d+", header):
        assert any(line[label.end() - 1].isdigit() for line in lines), label[0]


def test_summary_opens_with_a_dominating_row():
    frame = make_factor_table().set_axis([f"row{number}" for number in range(200)])
    frame.loc["row7", "c"] = 500
    assert repr(eigenhouse.analyse(frame, scale=False)).startswith("Row row7 alone contributes")
    assert repr(eigenhouse.analyse(frame.drop("row7"), scale=False)).startswith("unnamed: 199 rows")


def test_progress_is_drawn_only_on_a_terminal():
    command, environment = [sys.executable, "-c", PROGRESS_SCRIPT], os.environ | {"TERM": "xterm"}
    assert subprocess.run(command, capture_output=True, check=True, env=environment).stderr == b""
    controller, terminal = pty.openpty()
    subprocess.run(command, stderr=terminal, check=True, env=environment)
    os.close(terminal)
    output = b""
    with suppress(OSError):  # Linux reports the end of a terminal's output as EIO
        while chunk := os.read(controller, 4096):
            output += chunk
    os.close(controller)
    assert b"Windows [red]" in output
    assert b"50%" in output


def test_memory_error_is_one_line(monkeypatch):
    make_factor_table().to_csv("table.csv", index=False)
    monkeypatch.setattr("eigenhouse.tasks.models.job.FitJob.fit", lambda _: np.empty(1 << 58))
    result = run_cli("analyse", "table.csv")
    assert result.exit_code == 1
    assert re.fullmatch(r"Out of memory\..*\n", result.stderr)


@pytest.mark.slow
@pytest.mark.parametrize("delay_seconds", [0, 0.05, 0.2, 0.5, 1])
@pytest.mark.parametrize("command", ["analyse", "sql"])
def test_interrupt_prints_one_line(command, delay_seconds, settings):
    pd.DataFrame(np.random.default_rng(0).normal(size=(300, 20))).add_prefix("v").to_csv(
        "table.csv", index=False
    )
    arguments = ["analyse", "table.csv", "--factors", "3", "--bootstrap", "100000"]
    if command == "sql":
        run_cli_checked("analyse", "table.csv", "--name", "table")
        arguments = ["sql", "SELECT sum(hash(range)) FROM range(1000000000000)"]
    script = "from eigenhouse.cli.main import run_program; print(flush=True); raise SystemExit(run_program())"
    process = subprocess.Popen(
        [sys.executable, "-c", script, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    try:
        process.stdout.readline()
        time.sleep(0.02 + delay_seconds)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30)[1] == "Stopped.\n"
        assert process.returncode == 130
    finally:
        process.kill()
