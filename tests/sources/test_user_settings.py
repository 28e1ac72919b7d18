"""The validation of `[sources.NAME]`, the default analyses of curves, and the loader's hints."""

import pytest

from eigenhouse.configs.loader import load_settings
from eigenhouse.errors import SettingsError
from eigenhouse.tasks.sources.registry import get_enabled_sources
from tests.support import write_config

CURVE = "kind = 'curve'\npath = 'a.csv'\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[sources.a]\nkind = 'curves'\npath = 'a'", "Valid values: curve, prices, table"),
        ("[sources.a]\npath = 'a'", "kind"),
        ("[sources.a]\nkind = 'curve'", "exactly one of url, path and database"),
        ("[sources.a]\nkind = 'curve'\ndatabase = 'sqlite:///a'", "database and query together"),
        ("[sources.a]\nkind = 'table'\npath = 'a'", "key = "),
        (f"[sources.a]\n{CURVE}key = ['id']", 'key applies only to kind = "table"'),
        (f"[sources.a]\n{CURVE}crn = []", "unknown setting `crn`"),
        (f"[sources.ecb]\n{CURVE}", r"Configure it in \[ecb\]"),
        (f"[sources.yield]\n{CURVE}", "reserved"),
        (f"[sources.'../a']\n{CURVE}", "a source's name"),
        (f"[sources.a]\n{CURVE}[sources.A]\n{CURVE}", "different case"),
        ("sources = 1", "each source must be a table"),
        ("[analyses.tracks]\ntransform = 'log'", "Valid values: diff, log-return, none, pct-change"),
        ("[analyses.tracks]\nclusters = 'many'", "Valid values: a number, auto"),
        ("[spotify]\nrelease_types = ['ep']", "Valid values: album, appears_on"),
        (r'analyses.a.files = ["C:\Users\a.csv"]', "single quotes"),
        (r'analyses.a.files = ["C:\temp\new.csv"]', "single quotes"),
        (r'sources.a = { kind = "curve", path = "drop\new.csv" }', "single quotes"),
    ],
)
def test_invalid_setting_is_refused_with_cause(text, message):
    write_config(text)
    with pytest.raises(SettingsError, match=message):
        load_settings()


def test_path_is_relative_to_settings_file_and_variables_override(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/settings.toml").write_text(f"[sources.my-swaps]\n{CURVE}")
    monkeypatch.setenv("EIGENHOUSE_CONFIG", "project/settings.toml")
    assert load_settings().sources["my-swaps"].path == str(tmp_path / "project/a.csv")
    assert "my-swaps" in get_enabled_sources(load_settings())
    monkeypatch.setenv("EIGENHOUSE_SOURCES_MY_SWAPS_ENABLED", "false")
    assert "my-swaps" not in get_enabled_sources(load_settings())


def test_curve_analysis_is_overridden_by_option_or_replaced_by_other_input():
    write_config("[analyses.jgb_changes]\ncolumns = ['2 Yr']\n[analyses.ecb_changes]\nfiles = ['ecb.csv']")
    analyses = load_settings().analyses
    assert (list(analyses["jgb_changes"].columns), analyses["jgb_changes"].unit) == (["2 Yr"], "bp")
    assert (analyses["ecb_changes"].source, analyses["ecb_changes"].unit) == (None, None)
    assert analyses["ecb_value"].columns[0] == "1 Yr"
