"""The cards of intervals, reliability, retention, groups and estimators."""

import numpy as np
import pytest

from eigenhouse.tasks.report.fit_view import FitView
from eigenhouse.tasks.report.sections.registry import build_sections
from eigenhouse.tasks.sources.base import SourceLabels
from eigenhouse.warehouse.results import read_current_fits

pytestmark = pytest.mark.slow


def read_table(connection, table_name, clause=""):
    return connection.execute(f"FROM {table_name} WHERE analysis = 'survey' {clause}").df()


def get_cells(card, column_index):
    return [row[column_index] for row in card.table.rows]


def test_error_bars_span_stored_intervals(pages, connection):
    cards = pages["survey"].cards
    loadings = read_table(
        connection, "loading_intervals", "AND model = 'fa' AND component = 2 ORDER BY estimate DESC"
    )
    [trace] = cards["loading_intervals"].figures["Factor 2"]["data"]
    np.testing.assert_allclose(np.subtract(trace["x"], trace["error_x"]["arrayminus"]), loadings["lower"])
    np.testing.assert_allclose(np.add(trace["x"], trace["error_x"]["array"]), loadings["upper"])
    eigenvalues = read_table(connection, "eigenvalue_intervals", "ORDER BY component")
    bars = cards["scree"].figures[""]["data"][0]
    np.testing.assert_allclose(
        np.add(bars["y"][: len(eigenvalues)], bars["error_y"]["array"]), eigenvalues["upper"]
    )
    assert "20 bootstrap replicates" in cards["eigenvalue_intervals"].note


def test_factor_tables_equal_stored_values(pages, connection):
    cards = pages["survey"].cards
    reliability = read_table(connection, "reliability", "ORDER BY factor")
    assert get_cells(cards["reliability"], 3) == [f"{alpha:.2f}" for alpha in reliability["alpha"]]
    assert sorted(get_cells(cards["reliability"], 1)) == ["", "q5"]
    variance = read_table(connection, "fa_variance", "AND factors = 2 ORDER BY factor")
    assert get_cells(cards["fa_variance"], 2) == [f"{share:.1%}" for share in variance["variance_share"]]
    counts = read_table(connection, "fa_retention").set_index("rule")["factors"][
        ["parallel", "chi-square", "bic"]
    ]
    assert get_cells(cards["fa_retention"], 1) == counts.astype("string").fillna("–").tolist()


def test_cluster_stability_is_beside_size(pages, connection):
    stability = read_table(connection, "clusters", "ORDER BY cluster")["stability"]
    assert pages["survey"].cards["cluster_means"].table.rows[1] == [
        "Stability",
        *(f"{value:.2f}" for value in stability),
    ]


def test_group_congruence_equals_stored_value(pages, connection):
    card = pages["survey"].cards["group_congruence"]
    stored = read_table(
        connection, "group_congruence", "AND model = 'fa' AND component = 1 AND group_name < other_group"
    )
    assert list(card.figures) == ["Factor 1", "Factor 2", "PC1", "PC2"]
    assert card.figures["Factor 1"]["data"][0]["z"][0][1] == stored["congruence"].item()


def test_every_selector_option_has_its_own_caption(pages):
    cards = [card for page in pages.values() for card in page.cards.values() if len(card.figures) > 1]
    assert len({card.key for card in cards}) >= 10
    for card in cards:
        assert len(set(map(card.get_caption, card.figures))) == len(card.figures), card.key


def test_estimator_is_named_and_invalid_tests_are_omitted(pages):
    assert "exponentially weighted covariance (half-life 30 rows)" in pages["share_returns"].summary
    assert "Spearman correlations" in pages["ranks"].summary
    cards = pages["ranks"].cards
    assert "fa_loadings" in cards
    assert not [card.key for card in cards.values() if "χ²" in f"{card.title} {card.note} {card.table}"]
    assert "Bartlett" not in cards["correlations"].note


def test_matrix_input_has_no_cards_of_rows(pages):
    assert {"scree", "correlation_circle", "fa_loadings", "correlations"} <= set(pages["matrix"].cards)
    assert not {"biplot", "pairs", "distributions", "outliers"} & set(pages["matrix"].cards)


def test_data_without_structure_has_single_cluster(pages):
    cards = dict(pages["unstructured"].sections)["Clusters"]
    assert [card.key for card in cards] == ["single_cluster", "elbow", "silhouette"]


def test_variable_titles_are_displayed_beside_names(connection):
    labels = SourceLabels("Answers", variable_titles={"q1": "Trust"})
    fit = FitView(connection, read_current_fits(connection)["survey"], labels, ())
    cards = {card.key: card for section in build_sections(fit) for card in section.cards}
    for key in ("loadings", "fa_loadings", "correlations", "group_loadings"):
        figure = next(iter(cards[key].figures.values()))
        row_index = figure["layout"]["yaxis"]["ticktext"].index("q1 (Trust)")
        assert None not in figure["data"][0]["z"][row_index]
