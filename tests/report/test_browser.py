"""The report in Chromium. Every test also fails on a console error, a dialog or a network request."""

import numpy as np
import pytest

from eigenhouse.tasks.report.plotting.theme import BLUE, DARK_COLORS
from tests.report.chromium import (
    CHROMIUM_PATH,
    TOLERANCE,
    VISIBLE_CHARTS_DRAWN_JS,
    get_card,
    get_traces,
    open_report,
    open_section,
)
from tests.report.warehouses import MARKUP_ARTIST, MARKUP_CATEGORY, MARKUP_COLUMNS, MARKUP_ROW, MARKUP_TITLE

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM_PATH, reason="chromium is not on PATH."),
]


def get_hover_text(page, key, trace_index, point_index=0):
    chart = get_card(page, key).locator(".chart")
    chart.evaluate(
        "(chart, point) => Plotly.Fx.hover(chart, [point])",
        {"curveNumber": trace_index, "pointNumber": point_index},
    )
    return chart.locator(".hovertext").text_content()


def test_every_card_key_renders(page, pages):
    """Together these sections cover every card key and the edge-case inputs."""
    sections_by_analysis = {
        "yield_changes": ["Components", "Curve", "Through time"],
        "yield_value": ["Curve"],
        "sa_indices": ["Factors"],
        "tracks": ["Clusters"],
        "markup": ["Components", "Biplot", "Factors", "Regression"],
        "scored": ["Biplot"],
        "one": ["Components"],
        "wide": ["Components"],
        "hourly": ["Input"],
        "bund_changes": ["Curve"],
        "survey": ["Components", "Factors", "Groups"],
        "matrix": ["Biplot"],
        "unstructured": ["Clusters"],
    }
    data_selector = ".point, .js-line, .hm image, .violin, .gl-container canvas"
    drawn_keys = set()
    for name, titles in sections_by_analysis.items():
        for title in titles:
            open_section(page, name, title.lower().replace(" ", "-"))
            drawn = page.locator(".chart.drawn").evaluate_all(
                """(charts, selector) => charts
                    .filter((chart) => chart.querySelector(selector)).map((chart) => chart.parentNode.dataset.key)""",
                data_selector,
            )
            cards = dict(pages[name].sections)[title]
            assert drawn == [card.key for card in cards if card.figures], (name, title)
            assert page.locator(".no-webgl").count() == 0
            drawn_keys.update(drawn)
    assert drawn_keys == {
        key for analysis_page in pages.values() for key, card in analysis_page.cards.items() if card.figures
    }


def test_section_change_releases_webgl_context(page):
    open_section(page, "markup", "biplot")
    page.evaluate(
        "() => { window.webglContext = document.querySelector('.gl-container canvas').getContext('webgl') }"
    )
    assert page.evaluate("() => webglContext.isContextLost()") is False
    open_section(page, "one", "components")
    assert page.evaluate("() => webglContext.isContextLost()") is True


def test_plotted_values_equal_stored_values(page, connection):
    def query_array(query):
        return np.array(connection.execute(query).fetchall())

    open_section(page, "yield_changes", "components")
    eigenvalues = query_array(
        "SELECT eigenvalue FROM pca_components WHERE analysis = 'yield_changes' ORDER BY component"
    )
    np.testing.assert_allclose(get_traces(page, "scree")[0]["y"], eigenvalues[:, 0], **TOLERANCE)
    weights = query_array(
        "SELECT level, slope, curvature FROM yield_curve_loadings WHERE analysis = 'yield_changes'"
    )
    np.testing.assert_allclose([trace["y"] for trace in get_traces(page, "loadings")], weights.T, **TOLERANCE)
    open_section(page, "yield_changes", "curve")
    split = query_array("""SELECT level_bp, slope_bp, curvature_bp, residual_bp, move_bp FROM yield_moves
                      WHERE date = '2024-12-31' ORDER BY tenor_months""")
    np.testing.assert_allclose([trace["y"] for trace in get_traces(page, "last_move")], split.T, **TOLERANCE)


@pytest.mark.parametrize(
    ("name", "key"), [("markup", "biplot"), ("markup", "correlation_circle"), ("hourly", "biplot")]
)
def test_javascript_plane_matches_python_plane(page, pages, name, key):
    open_section(page, name, "biplot")
    for drawn, expected in zip(
        get_traces(page, key), pages[name].cards[key].figures[""]["data"], strict=True
    ):
        assert drawn.get("text") == expected.get("text")
        for axis in "xy":
            np.testing.assert_allclose(
                np.array(drawn[axis], float), np.array(expected[axis], float), atol=1e-3
            )
        if "colorscale" in expected.get("marker", {}):
            np.testing.assert_allclose(drawn["marker"]["color"], expected["marker"]["color"], atol=1e-3)


def test_selectors_change_components_and_coloring(page, connection):
    open_section(page, "sa_indices", "biplot")
    get_card(page, "biplot").get_by_label("X axis").select_option("PC3")
    get_card(page, "biplot").get_by_label("Y axis").select_option("PC1")
    get_card(page, "biplot").get_by_label("Colour by").select_option("Quality (cos²)")
    points = get_traces(page, "biplot")[0]
    scores = connection.execute("FROM pca_scores WHERE analysis = 'sa_indices'").df()
    scores = scores.pivot(index="observation", columns="component").loc[points["text"]]
    np.testing.assert_allclose([points["x"], points["y"]], scores["score"][[3, 1]].T, **TOLERANCE)
    np.testing.assert_allclose(points["marker"]["color"], scores["cos2"][[3, 1]].sum(axis=1), **TOLERANCE)
    assert get_card(page, "biplot").locator(".xtitle").text_content().startswith("PC3")

    get_card(page, "biplot").get_by_label("Y axis").select_option("PC3")
    assert get_card(page, "biplot").get_by_label("X axis").input_value() == "0"

    open_section(page, "sa_indices", "components")
    get_card(page, "contributions").get_by_label("Component", exact=False).first.select_option(index=1)
    expected = connection.execute("""SELECT contribution_pct FROM pca_loadings
        WHERE analysis = 'sa_indices' AND component = 2 ORDER BY contribution_pct DESC""").df()
    np.testing.assert_allclose(
        get_traces(page, "contributions")[0]["x"], expected["contribution_pct"], **TOLERANCE
    )


def test_search_ignores_case_accents_and_word_order(page, connection):
    open_section(page, "tracks", "clusters")
    members = get_card(page, "members")
    members.get_by_label("Search").fill("ONERROR zoe")
    [(cluster,)] = connection.execute(
        "SELECT cluster || ': ' || cluster_name FROM track_clusters WHERE title = ?", [MARKUP_TITLE]
    ).fetchall()
    members.get_by_text("1 of ").wait_for()
    assert members.locator("td").all_text_contents() == [f"{MARKUP_ARTIST} · {MARKUP_TITLE}", cluster]

    members.get_by_label("Search").fill("")
    members.get_by_label("Cluster").select_option("2")
    [(size,)] = connection.execute(
        "SELECT size FROM clusters WHERE analysis = 'tracks' AND cluster = 2"
    ).fetchall()
    assert members.locator(".match-count").text_content().startswith(f"{size} of ")
    initial_row_count = members.locator("tbody tr").count()
    members.get_by_text("Show more").click()
    assert members.locator("tbody tr").count() > initial_row_count


def test_markup_in_names_is_escaped(page):
    open_section(page, "markup", "components")
    assert get_card(page, "loadings").locator(".ytick").all_text_contents() == MARKUP_COLUMNS
    open_section(page, "markup", "input")
    assert get_hover_text(page, "outliers", 0).startswith(MARKUP_ROW)
    assert f"{MARKUP_COLUMNS[1]}: " in get_hover_text(page, "pairs", 0)
    open_section(page, "markup", "biplot")
    assert get_card(page, "loadings_3d").locator(".annotation-text").all_text_contents() == MARKUP_COLUMNS
    get_card(page, "biplot").get_by_label("Colour by").select_option("Category: <u>group</u>")
    page.wait_for_function(VISIBLE_CHARTS_DRAWN_JS)
    assert MARKUP_CATEGORY in get_card(page, "biplot").locator(".legendtext").all_text_contents()
    assert MARKUP_ROW in get_card(page, "biplot").locator(".textpoint").all_text_contents()
    get_card(page, "biplot").get_by_label("Colour by").select_option("Cluster")
    assert MARKUP_TITLE in page.locator(".findings").text_content()
    assert page.locator("img, u, s, sup, .chart a[href]").count() == 0


def test_content_security_policy_blocks_fetch_and_injected_script(page):
    """A data URL needs no network, so only the policy can block it."""
    assert page.evaluate("() => fetch('data:,x').then(() => 'loaded', () => 'refused')") == "refused"
    page.evaluate(
        "() => document.body.append(Object.assign(document.createElement('script'), {text: 'ran = 1'}))"
    )
    assert page.evaluate("() => window.ran") is None
    assert all("Content Security Policy" in error for error in page.errors)
    page.errors.clear()


def test_modebar_has_only_reset_button(page):
    open_section(page, "one", "components")
    titles = (
        get_card(page, "scree")
        .locator(".modebar-btn")
        .evaluate_all("(buttons) => buttons.map((button) => button.dataset.title)")
    )
    assert titles == ["Reset views"]


def test_mobile_viewport_in_dark_theme(browser, report_path):
    phone_options = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "color_scheme": "dark"}
    with open_report(browser, report_path, **phone_options) as page:
        page.get_by_role("button", name="Menu").click()
        page.locator("#pages").get_by_text("tracks").click()
        assert not page.locator("#pages").is_visible()
        page.wait_for_selector(".section.open .drawn")
        assert get_traces(page, "scree")[0]["marker"]["color"][0] == DARK_COLORS[BLUE]
        assert get_card(page, "cos2").locator(".drawn").count() == 0
        get_card(page, "cos2").scroll_into_view_if_needed()
        get_card(page, "cos2").locator(".drawn").wait_for()
        badge_box = page.locator(".synthetic").bounding_box()
        assert 0 <= badge_box["y"] < 50
        page.get_by_role("button", name="Light").click()
        get_card(page, "cos2").locator(".drawn").wait_for()
        assert (
            get_card(page, "cos2").locator(".chart").evaluate("(chart) => chart.data[0].marker.color") == BLUE
        )
        for section in ("clusters", "input"):
            open_section(page, "tracks", section)
            assert page.evaluate("() => document.documentElement.scrollWidth") == 360
