import datetime as dt
import os
from pathlib import Path

import pytest

from eigenhouse.configs.loader import load_settings
from eigenhouse.errors import SettingsError
from eigenhouse.tasks.pipeline.settings import load_validated_settings
from eigenhouse.tasks.sources.registry import get_source_names
from tests.shared_data import ROOT
from tests.support import write_config


def test_later_layers_take_precedence(monkeypatch):
    write_config("[treasury]\noverlap_days = 1\nfirst_year = 2001\nparallel_requests = 2")
    Path(".env").write_text(
        "EIGENHOUSE_TREASURY_FIRST_YEAR=2002\nEIGENHOUSE_TREASURY_PARALLEL_REQUESTS=3\nOTHER=x"
    )
    monkeypatch.setenv("EIGENHOUSE_TREASURY_PARALLEL_REQUESTS", "4")
    treasury = load_settings().treasury
    assert treasury.overlap_days == 1
    assert treasury.first_year == 2002
    assert treasury.parallel_requests == 4
    assert treasury.timezone == "America/New_York"


def test_home_is_absolute_and_not_created(monkeypatch, tmp_path):
    monkeypatch.delenv("EIGENHOUSE_HOME")
    assert load_settings().home == tmp_path / "data"
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hom = 'x'", "hom"),
        ("[treasury]\nurll = 'x'", "urll"),
        ("[analyses.yield_levels]\ncomponets = 2", "componets"),
        ("[analyses.yield_levels]\ntransform = 'log'", "transform"),
        ("[analyses.custom]\nscale = false", "exactly one of source"),
        ("[analyses.a]\nlike = 'b'\n[analyses.b]\nlike = 'a'", "Cyclic `like` reference: a -> b -> a"),
        ("[analyses.a]\nlike = 'b'", "analyses.b must be a table"),
        ("[http]\nattempts = 0", "attempts"),
        ("home = ", "TOML"),
    ],
)
def test_invalid_setting_error_reports_cause(text, message):
    write_config(text)
    with pytest.raises(SettingsError, match=message):
        load_settings()


def test_unknown_variable_error_reports_name(monkeypatch):
    monkeypatch.setenv("EIGENHOUSE_TRESURY_URL", "x")
    with pytest.raises(SettingsError, match="EIGENHOUSE_TRESURY_URL"):
        load_settings()


@pytest.mark.parametrize("vendor", ["SPOTIFY", "SPOTIPY"])
def test_credentials_are_loaded_and_redacted(monkeypatch, vendor):
    monkeypatch.setenv(f"{vendor}_CLIENT_SECRET", "test-token")
    settings = load_settings()
    assert settings.spotify.client_secret.reveal() == "test-token"
    assert "test-token" not in repr(settings)


def test_list_variables_are_split(monkeypatch):
    monkeypatch.setenv("EIGENHOUSE_SPOTIFY_ARTISTS", "Nótár Mary, DESH")
    monkeypatch.setenv("EIGENHOUSE_TREASURY_CRON", "0 18,22 * * *; 0 6 * * 6")
    settings = load_settings()
    assert settings.spotify.artists == ("Nótár Mary", "DESH")
    assert settings.treasury.cron == ("0 18,22 * * *", "0 6 * * 6")


def test_override_keeps_other_keys_of_default_analysis():
    write_config("[analyses.yield_levels]\nend = 2021-03-05")
    analysis = load_settings().analyses["yield_levels"]
    assert analysis.end == dt.date(2021, 3, 5)
    assert len(analysis.columns) == 12


@pytest.mark.parametrize(
    "path", sorted((ROOT / "configs/examples").glob("*.toml")), ids=lambda path: path.stem
)
def test_example_config_changes_analyses(path, settings):
    assert load_settings({**os.environ, "EIGENHOUSE_CONFIG": str(path)}).analyses != settings.analyses


@pytest.mark.parametrize("name", ["yahoo", "paths", "analyses"])
def test_section_that_is_not_a_source_is_rejected_as_input(name):
    write_config(f"[analyses.mine]\nsource = '{name}'")
    with pytest.raises(SettingsError, match=f"Unknown source '{name}'"):
        load_validated_settings()


def test_only_sources_have_sections_with_schedules(settings):
    names = {name for name in settings.__struct_fields__ if hasattr(getattr(settings, name), "cron")}
    assert names == set(get_source_names())
