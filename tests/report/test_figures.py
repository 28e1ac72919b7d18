"""The report's figures through the Python API."""

import pytest

import eigenhouse
from eigenhouse.errors import SettingsError
from eigenhouse.tasks.report.figures import build_analysis_figures
from tests.report.warehouses import make_correlated_table

pytestmark = pytest.mark.slow


def test_figures_match_report_cards(pages, connection):
    figures = build_analysis_figures(connection, "sa_indices")
    cards = {key: card for key, card in pages["sa_indices"].cards.items() if card.figures}
    assert {name for name in figures if ":" not in name} == set(cards)
    assert "fa_loadings: 3 factors" in figures
    assert list(figures["scree"].data[0].y) == cards["scree"].figures[""]["data"][0]["y"]
    assert all(figure.layout.title.subtitle.text.startswith("Synthetic data.") for figure in figures.values())
    with pytest.raises(SettingsError, match=r"'broken' has no fit\. Fitted analyses: bund_changes, "):
        build_analysis_figures(connection, "broken")


def test_in_memory_fit_has_figures():
    figures = eigenhouse.analyse(make_correlated_table(30, ["<b>a</b>", "b", "c"]), components=2).figures()
    assert {"scree", "biplot", "correlation_circle", "loadings_3d", "pairs", "outliers"} <= set(figures)
    assert not any("<b>" in figure.layout.title.text for figure in figures.values())


def test_stored_analysis_has_figures(synthetic_settings, monkeypatch, connection):
    monkeypatch.setenv("EIGENHOUSE_HOME", str(synthetic_settings.home))
    stored = connection.execute("FROM pca_components WHERE analysis = 'hourly' ORDER BY component").df()
    assert list(eigenhouse.figures("hourly")["scree"].data[0].y) == stored["eigenvalue"].tolist()
