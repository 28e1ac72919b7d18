import subprocess
import sys

import pytest

from eigenhouse.configs.reading import ImportOptions
from eigenhouse.errors import SettingsError
from eigenhouse.tasks.sources import registry
from eigenhouse.tasks.sources.base import Source, SourceLabels
from eigenhouse.warehouse.schema.sources import INDEX_PRICES

LIST_IMPORTS_SCRIPT = """
import sys
from eigenhouse.configs.loader import load_settings
from eigenhouse.tasks.sources.registry import get_sources
settings = load_settings()
for source in get_sources(settings).values():
    source.get_schedule(settings)
    source.is_staleness_monitored(settings, source.name)
print(*sys.modules)
"""


class MinimalSource(Source):
    name = "minimal"
    table = INDEX_PRICES
    labels = SourceLabels("Minimal")

    def fetch_batches(self, settings, state, since):
        return iter(())

    def read_analysis_input(self, connection, datasets):
        raise NotImplementedError


def test_sources_are_keyed_by_name_in_display_order(settings):
    sources = registry.get_sources(settings)
    assert list(sources) == ["treasury", "jse", "spotify", "tips", "ecb", "jgb", "canada"]
    assert [source.name for source in sources.values()] == list(sources)
    assert registry.get_source_names() == tuple(sources)


def test_unknown_source_raises_with_valid_names(settings):
    with pytest.raises(SettingsError, match=r"'bonds'.*treasury, jse, spotify"):
        registry.get_source(settings, "bonds")


def test_registered_source_has_default_behaviour(settings, monkeypatch, tmp_path):
    monkeypatch.setitem(registry.SOURCE_CLASSES, "minimal", MinimalSource)
    source = registry.get_source(settings, "minimal")
    assert source.get_schedule(settings).cron == ()
    assert source.is_staleness_monitored(settings, "minimal")
    assert list(source.replay_batches(settings)) == []
    with pytest.raises(SettingsError, match="does not support importing"):
        source.parse_file(tmp_path / "prices.csv", ImportOptions())


def test_registry_imports_no_heavy_library():
    process = subprocess.run([sys.executable, "-c", LIST_IMPORTS_SCRIPT], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert set(process.stdout.split()) & {"pandas", "numpy", "pyarrow", "requests", "lxml"} == set()
