"""Card text and figure data, checked against the warehouse tables."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest

import eigenhouse
from eigenhouse.tasks.report.embedding import format_queries
from eigenhouse.tasks.report.plotting.planes import ELLIPSE_RADIUS
from eigenhouse.tasks.report.plotting.series import MAX_POINTS
from eigenhouse.tasks.report.sections import distributions
from tests.report.warehouses import make_correlated_table

pytestmark = pytest.mark.slow


def get_traces(pages, analysis, key):
    return next(iter(pages[analysis].cards[key].figures.values()))["data"]


def test_every_figure_and_coloring_passes_plotly_validation(pages):
    cards = [card for page in pages.values() for card in page.cards.values()]
    figures = [figure for card in cards for figure in card.figures.values()]
    for card in cards:
        for coloring in card.plane["colorings"] if card.plane else []:
            figures.append({"data": [layer["trace"] for layer in coloring["layers"]]})
    assert len(figures) > 200
    assert all(go.Figure(figure).data for figure in figures)


def test_displayed_sql_executes_and_returns_rows(pages, connection):
    for name in (
        "yield_changes",
        "yield_value",
        "sa_indices",
        "tracks",
        "markup",
        "wide",
        "hourly",
        "survey",
        "bund_changes",
    ):
        for card in pages[name].cards.values():
            if card.figures or card.table or card.search_index:
                first_statement, *other_statements = connection.extract_statements(
                    format_queries(card.queries)
                )
                assert connection.execute(first_statement).fetchall(), (name, card.key)
                for statement in other_statements:
                    connection.execute(statement)


def test_daily_series_has_every_stored_value(pages, connection):
    stored = connection.execute(
        "FROM yield_curve_factors WHERE analysis = 'yield_changes' ORDER BY date"
    ).df()
    line = get_traces(pages, "yield_changes", "score_history")[1]
    assert line["x"].tolist() == stored["date"].dt.date.tolist()
    assert line["y"].tolist() == stored["slope"].tolist()


def test_short_intraday_series_is_not_downsampled(pages):
    hours = pd.date_range("2024-01-01", periods=60, freq="h")
    assert get_traces(pages, "hourly", "score_history")[0]["x"].tolist() == hours.tolist()
    assert "Downsampled" not in pages["hourly"].cards["score_history"].footnote


def test_downsampling_preserves_values_extrema_and_last_time():
    times = pd.date_range("2024-01-01", periods=MAX_POINTS + 1, freq="min")
    table = make_correlated_table(len(times), ["a", "b"])
    figure = eigenhouse.analyse(table.assign(time=times)).figures()["input_history"]
    stored = table["a"].set_axis(times)
    line = figure.data[0]
    assert len(line.x) < 0.6 * len(stored)
    assert list(line.y) == stored[list(line.x)].tolist()
    assert {stored.idxmin(), stored.idxmax(), stored.index.max()} <= set(pd.DatetimeIndex(line.x))
    assert "Downsampled" in figure.layout.title.subtitle.text


def test_sampled_violin_has_exact_extremes_and_close_quantiles(monkeypatch):
    monkeypatch.setattr(distributions, "MIN_SAMPLE_ROWS", 2000)
    table = make_correlated_table(6000, ["a", "b"])
    figure = eigenhouse.analyse(table, scale=False).figures()["distributions"]
    quantiles = np.array(figure.data[0].x)
    assert quantiles[[0, -1]].tolist() == [table["a"].min(), table["a"].max()]
    ranks = np.searchsorted(np.sort(table["a"]), quantiles) / len(table)
    np.testing.assert_allclose(ranks, np.linspace(0, 1, 301), atol=0.04)
    assert "1 in 3 rows" in figure.layout.title.subtitle.text.replace("<br>", " ")


def test_input_history_shows_gaps_and_adjustments(pages):
    traces = get_traces(pages, "two columns", "input_history")
    lines = {trace["name"]: np.isnan(trace["y"]).sum() for trace in traces if trace["mode"] == "lines"}
    assert lines == {"a": 1, "b": 0}
    assert {abs(y) for trace in traces if trace["name"] == "Capped" for y in trace["y"]} == {2}
    assert [trace["x"] for trace in traces if trace["name"] == "Excluded"] == [["2020-02-03"]] * 2
    imputed = [
        trace["x"] for trace in get_traces(pages, "hourly", "input_history") if trace["name"] == "Imputed"
    ]
    assert imputed == [["2024-01-01T05:00:00"]]


def test_ellipse_is_95_percent_contour(pages, connection):
    members = connection.execute(
        "SELECT DISTINCT recording_id, pc1, pc2 FROM track_clusters WHERE cluster = 2"
    ).df()
    scores = members[["pc1", "pc2"]]
    ellipse = [trace for trace in get_traces(pages, "tracks", "biplot") if trace.get("legendgroup") == "2"][1]
    offsets = np.transpose([ellipse["x"], ellipse["y"]]) - scores.mean().to_numpy()
    squared_distances = np.einsum("ij,jk,ik->i", offsets, np.linalg.inv(scores.cov()), offsets)
    np.testing.assert_allclose(squared_distances, 5.991465, rtol=1e-6)
    assert pytest.approx(5.991465) == ELLIPSE_RADIUS**2


def test_component_without_curve_shape_is_labelled_by_number(pages, connection):
    rows = connection.execute("FROM pca_components WHERE analysis = 'shapeless' ORDER BY component").df()
    assert rows["has_shape"][:2].tolist() == [False, True]
    assert rows["is_near_tie"][:3].tolist() == [False, True, True]
    names = [trace["name"] for trace in get_traces(pages, "shapeless", "loadings")]
    assert names == ["PC1", "PC2 (near tie)", "PC3 (near tie)"]
    assert "PC1 lacks the shape of level" in pages["shapeless"].cards["loadings"].note
    assert not any("Level" in card.title for card in pages["shapeless"].cards.values())
    assert [trace["name"] for trace in get_traces(pages, "yield_changes", "loadings")] == [
        "Level",
        "Slope",
        "Curvature",
    ]


def test_heywood_cases_are_marked():
    # Correlations of .9, .8 and .6 need a loading above 1.
    cholesky_factor = np.linalg.cholesky([[1, 0.9, 0.8], [0.9, 1, 0.6], [0.8, 0.6, 1]])
    table = pd.DataFrame(
        np.random.default_rng(0).normal(size=(500, 3)) @ cholesky_factor.T, columns=["a", "b", "c"]
    )
    bars, markers = eigenhouse.analyse(table, factors=1).figures()["uniquenesses"].data
    assert [bars.hovertext[index] for index in markers.y] == ["a"]


def test_wide_input_shows_variable_subset_with_note(pages):
    card = pages["wide"].cards["correlations"]
    assert np.shape(get_traces(pages, "wide", "correlations")[0]["z"]) == (30, 30)
    assert card.title.endswith("of those shown")
    assert "30 of 80 variables" in card.note


@pytest.mark.parametrize(
    ("name", "key"), [("one", "biplot"), ("two columns", "rolling_shares"), ("wide", "outliers")]
)
def test_unavailable_chart_has_explanatory_note(pages, name, key):
    card = pages[name].cards[key]
    assert not card.figures
    assert card.note.endswith(".")


def test_pairs_panel_labels_match_panel_correlations():
    figure = eigenhouse.analyse(make_correlated_table(30, list("dacb"))).figures()["pairs"].to_dict()
    layout = figure["layout"]
    labels_by_corner = {
        (round(annotation["x"], 6), round(annotation["y"], 6)): annotation["text"]
        for annotation in layout["annotations"]
    }
    assert len(labels_by_corner) == len(figure["data"]) == 6
    for panel in figure["data"]:
        left = layout[f"xaxis{panel['xaxis'][1:]}"]["domain"][0]
        top = layout[f"yaxis{panel['yaxis'][1:]}"]["domain"][1]
        displayed = float(
            labels_by_corner[round(left, 6), round(top, 6)].removeprefix("r = ").replace("−", "-")
        )
        assert displayed == pytest.approx(np.corrcoef(panel["x"], panel["y"])[0, 1], abs=0.005)


def test_failed_waiting_and_scored_analysis_pages(pages, report):
    assert pages["broken"].problem.startswith("The last fit failed. ")
    assert pages["early"].problem.startswith("The analysis is waiting for data. ")
    assert not pages["broken"].sections
    assert [problem.partition(":")[0] for problem in report.problems] == ["The last fit of broken failed"]
    assert pages["scored"].headline == "40 rows scored on the fit of markup"
    assert {"biplot", "members"} <= set(pages["scored"].cards)
