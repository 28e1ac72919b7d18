"""A source and a model that are each one module and one registry entry work throughout the product."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from eigenhouse.tasks.models.registry import MODELS
from eigenhouse.tasks.sources.registry import SOURCE_CLASSES
from tests.extensions.toy_model import ToyModel
from tests.extensions.toy_source import PRICES, ToySource
from tests.shared_data import ROOT
from tests.support import query_rows, run_cli, run_cli_checked, write_config

# The flow runs in a child process, because it configures Prefect process-wide.
RUN_WITH_TOYS = f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
from eigenhouse.cli.main import main
from tests.extensions.test_registries import MODELS, SOURCE_CLASSES, ToyModel, ToySource
SOURCE_CLASSES["toy"] = ToySource
MODELS["toy"] = ToyModel()
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.slow
def test_registered_source_and_model_appear_in_refresh_status_and_report(monkeypatch):
    monkeypatch.setitem(SOURCE_CLASSES, "toy", ToySource)
    monkeypatch.setitem(MODELS, "toy", ToyModel())
    write_config('analyses.toy_levels.source = "toy"')

    process = subprocess.run(
        [sys.executable, "-c", RUN_WITH_TOYS, "run", "toy"], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    ranges = dict(query_rows("SELECT variable, value_range FROM toy_ranges WHERE analysis = 'toy_levels'"))
    assert ranges == pytest.approx((PRICES.max() - PRICES.min()).to_dict())

    status = json.loads(run_cli_checked("status", "--format", "json").stdout)
    assert [(row["source"], row["row_count"]) for row in status["datasets"]] == [("toy", PRICES.size)]
    assert [row["analysis"] for row in status["analyses"]] == ["toy_levels"]

    run_cli_checked("report")
    html = Path("report.html").read_text()
    assert "Synthetic toy prices" in html
    assert "toy_ranges" in html


def test_analysis_of_an_unknown_source_is_rejected():
    write_config('analyses.typo.source = "tresury"')
    result = run_cli("status")
    assert result.exit_code == 1
    assert (
        "analyses.typo.source: Unknown source 'tresury'. Valid sources: treasury, jse, spotify"
        in result.stderr
    )
