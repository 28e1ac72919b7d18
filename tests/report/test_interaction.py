"""What a reader does with the report in Chromium: zoom, export, search, select and navigate."""

import struct

import numpy as np
import pandas as pd
import pytest

from tests.report.chromium import (
    CHROMIUM_PATH,
    TOLERANCE,
    VISIBLE_CHARTS_DRAWN_JS,
    get_card,
    get_traces,
    open_report,
    open_section,
)
from tests.report.warehouses import APOSTROPHE_TITLE, FORMULA_ROW, MARKUP_COLUMNS, MARKUP_ROW

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM_PATH, reason="chromium is not on PATH."),
]

PHONE_OPTIONS = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}
# For each visible label of a marker: its distance in pixels to its own marker, and to the nearest one.
LABEL_DISTANCES_JS = """(chart) => {
    const getText = (element) => chart.data[element.closest(".trace").__data__[0].trace.index].text[element.__data__.i];
    const markers = [...chart.querySelectorAll(".trace:has(.textpoint) .point")];
    return [...chart.querySelectorAll(".trace:has(.point) .textpoint")]
        .filter((label) => label.textContent.trim()).map((label) => {
            const box = label.getBoundingClientRect();
            const distances = markers.map((marker) => {
                const { x, y, width, height } = marker.getBoundingClientRect();
                return measureDistance(box, { x: x + width / 2, y: y + height / 2 });
            });
            const ownIndex = markers.findIndex((marker) => getText(marker) === getText(label));
            return [distances[ownIndex], Math.min(...distances)];
        });
}"""


def get_axis_range(page, key, axis):
    page.wait_for_function(VISIBLE_CHARTS_DRAWN_JS)
    return get_card(page, key).locator(".chart").evaluate(f"(chart) => chart._fullLayout.{axis}.range")


def read_levels(connection):
    scores = connection.execute(
        "FROM yield_curve_factors WHERE analysis = 'yield_changes' ORDER BY date"
    ).df()
    return scores.set_index(scores["date"].dt.strftime("%Y-%m-%d"))["level"]


def assert_axis_fits_values(axis_range, values):
    padding = 0.07 * np.ptp(values)
    np.testing.assert_allclose(axis_range, [values.min() - padding, values.max() + padding], rtol=1e-3)


def download_file(page, key, button_name):
    get_card(page, key).hover()
    with page.expect_download() as download:
        get_card(page, key).get_by_role("button", name=button_name).click()
    return download.value


def test_zoom_to_month_shows_every_day_and_rescales_axis(page, connection):
    open_section(page, "yield_changes", "through-time")
    card, levels = get_card(page, "score_history"), read_levels(connection)
    default_title = card.locator("h2").text_content()
    card.get_by_label("From", exact=True).fill("2020-03-01")
    card.get_by_label("To", exact=True).fill("2020-03-31")
    march = levels["2020-03-01":"2020-03-31"]
    line = get_traces(page, "score_history")[0]
    assert len(march) == 22
    np.testing.assert_allclose(pd.Series(line["y"], line["x"])[march.index], march, **TOLERANCE)
    assert_axis_fits_values(get_axis_range(page, "score_history", "yaxis"), march)
    highest_day = int(march.idxmax()[-2:])
    assert (
        card.locator("h2")
        .text_content()
        .startswith(f"From 2 Mar 2020 to 31 Mar 2020, Level was highest on {highest_day} Mar 2020")
    )
    card.get_by_role("button", name="All").click()
    assert get_axis_range(page, "score_history", "xaxis")[0] < "2019-02"
    assert card.locator("h2").text_content() == default_title


def test_drag_zoom_rescales_axis_and_fills_range_inputs(page, connection):
    open_section(page, "yield_changes", "through-time")
    card = get_card(page, "score_history")
    box = card.locator(".nsewdrag").first.bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 30)
    page.mouse.down()
    page.mouse.move(box["x"] + 340, box["y"] + 32, steps=3)
    page.mouse.up()
    card.locator("h2", has_text="From ").wait_for()
    start, end = (card.get_by_label(label, exact=True).input_value() for label in ("From", "To"))
    assert_axis_fits_values(
        get_axis_range(page, "score_history", "yaxis"), read_levels(connection)[start:end]
    )


def test_range_button_zooms_on_phone(browser, report_path, connection):
    with open_report(browser, report_path, "#yield_changes/through-time", **PHONE_OPTIONS) as page:
        get_card(page, "score_history").get_by_role("button", name="1M").tap()
        get_card(page, "score_history").locator("h2", has_text="From 2 Dec 2024").wait_for()
        assert_axis_fits_values(
            get_axis_range(page, "score_history", "yaxis"), read_levels(connection)["2024-11-30":]
        )
        assert page.evaluate("() => document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize(("section", "key"), [("components", "loadings"), ("biplot", "loadings_3d")])
def test_chart_is_saved_as_image(page, section, key):
    open_section(page, "markup", section)
    download = download_file(page, key, "Save image")
    content = download.path().read_bytes()
    assert download.suggested_filename == f"markup-{key}.png"
    assert content.startswith(b"\x89PNG")
    assert struct.unpack(">I", content[16:20]) == (2200,)


def test_downloaded_data_equals_stored_values(page, connection):
    open_section(page, "markup", "components")
    cells = pd.read_csv(download_file(page, "loadings", "Download data").path()).query("x == 'PC2'")
    stored = connection.execute("FROM pca_loadings WHERE analysis = 'markup' AND component = 2").df()
    assert cells["y"].tolist() == MARKUP_COLUMNS
    np.testing.assert_allclose(
        cells["z"], stored.set_index("variable")["correlation"][MARKUP_COLUMNS], **TOLERANCE
    )

    open_section(page, "markup", "biplot")
    labels = set(pd.read_csv(download_file(page, "biplot", "Download data").path())["label"])
    assert {MARKUP_ROW, f"'{FORMULA_ROW}"} <= labels
    assert FORMULA_ROW not in labels


@pytest.mark.parametrize(
    ("analysis", "section"), [("markup", "input"), ("yield_value", "curve"), ("survey", "components")]
)
def test_every_card_downloads_rows(page, pages, analysis, section):
    open_section(page, analysis, section)
    for card in dict(pages[analysis].sections)[section.capitalize()]:
        # Chromium throttles rapid downloads, so read the file's text instead.
        text = get_card(page, card.key).evaluate("(card) => formatCardCsv(card)")
        assert len(text.splitlines()) > 2, card.key


def test_copied_sql_returns_plotted_values(page, connection):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    open_section(page, "markup", "components")
    get_card(page, "scree").get_by_role("button", name="Copy SQL").click()
    get_card(page, "scree").get_by_role("button", name="Copied").wait_for()
    statement = connection.extract_statements(page.evaluate("() => navigator.clipboard.readText()"))[0]
    eigenvalues = connection.execute(statement).df()["eigenvalue"]
    np.testing.assert_allclose(get_traces(page, "scree")[0]["y"], eigenvalues, **TOLERANCE)


@pytest.mark.parametrize("query", ["don't blame me", "dont blame", "DON`T BLÂME", APOSTROPHE_TITLE])
def test_search_ignores_apostrophes_and_accents(page, query):
    open_section(page, "tracks", "clusters")
    get_card(page, "members").get_by_label("Search").fill(query)
    get_card(page, "members").get_by_text("1 of ").wait_for()
    assert get_card(page, "members").locator("td").first.text_content().endswith(APOSTROPHE_TITLE)


def test_search_result_is_marked_on_biplot(page, connection):
    open_section(page, "tracks", "clusters")
    get_card(page, "members").get_by_label("Search").fill("don't blame me")
    get_card(page, "members").get_by_role("button", name=APOSTROPHE_TITLE).click()
    biplot = get_card(page, "biplot")
    biplot.locator(".annotation-text", has_text="Blâme").wait_for()
    biplot.get_by_label("Y axis").select_option("PC3")
    marked = get_traces(page, "biplot")[-1]
    [expected] = connection.execute(
        "SELECT scores[1], scores[3] FROM analysis_observations JOIN track_clusters ON recording_id = observation "
        "WHERE analysis_observations.analysis = 'tracks' AND title = ?",
        [APOSTROPHE_TITLE],
    ).fetchall()
    np.testing.assert_allclose(marked["x"] + marked["y"], expected, **TOLERANCE)
    biplot.get_by_role("button", name="Clear mark").click()
    assert get_traces(page, "biplot")[-1].get("name") != "Marked"


def test_biplot_offers_component_that_is_not_retained(page, synthetic_settings):
    open_section(page, "survey", "biplot")
    biplot = get_card(page, "biplot")
    biplot.get_by_label("Y axis").select_option("PC3")
    biplot.get_by_label("Colour by").select_option("Contribution")
    points = get_traces(page, "biplot")[0]
    items = pd.read_csv(synthetic_settings.home.parent / "answers.csv", index_col="respondent").drop(
        columns="wave"
    )
    left, singular_values, _ = np.linalg.svd((items - items.mean()) / items.std(), full_matrices=False)
    names = [text.partition(" ")[0] for text in points["text"]]
    scores = pd.DataFrame(left * singular_values, items.index).loc[names]
    sign = np.sign(np.dot(points["y"], scores[2]))
    np.testing.assert_allclose(points["y"], sign * scores[2], **TOLERANCE)
    squares = scores[0] ** 2 + scores[2] ** 2
    np.testing.assert_allclose(points["marker"]["color"], 100 * squares / squares.sum(), rtol=1e-3)
    share = (singular_values[[0, 2]] ** 2).sum() / (singular_values**2).sum()
    assert biplot.locator("h2").text_content().startswith(f"PC1 and PC3 explain {share:.0%} of the variance")
    assert "its share of the variance on this plane" in biplot.locator(".note").text_content()


def test_title_and_note_follow_selector(page, connection):
    open_section(page, "markup", "components")
    card = get_card(page, "contributions")
    card.get_by_label("Component").first.select_option("PC2")
    page.wait_for_function(VISIBLE_CHARTS_DRAWN_JS)
    [(variable,)] = connection.execute(
        "SELECT arg_max(variable, contribution_pct) FROM pca_loadings WHERE analysis = 'markup' AND component = 2"
    ).fetchall()
    assert (
        card.locator("h2").text_content().startswith(f"The largest contribution to PC2 is from {variable}: ")
    )
    assert "PC2" in card.locator(".note").text_content()


def test_richest_tenor_follows_cookbook_ranking(page, connection):
    open_section(page, "yield_value", "curve")
    tenors = connection.execute(
        "FROM yield_residuals WHERE date = (SELECT max(date) FROM yield_residuals) ORDER BY z_score DESC"
    ).df()["tenor"]
    card = get_card(page, "residual_ranking")
    assert card.locator("td:first-child").all_text_contents() == tenors.tolist()
    assert card.locator("h2").text_content().startswith(f"The {tenors.iloc[-1]} is richest")
    assert "Ranked by z-score" in card.locator(".note").text_content()


def test_turbulent_days_are_ranked(page, connection):
    open_section(page, "sa_indices", "through-time")
    rows = connection.execute(
        "SELECT strftime(date, '%-d %b %Y') FROM market_stress WHERE analysis = 'sa_indices' "
        "ORDER BY turbulence DESC LIMIT 10"
    ).fetchall()
    assert get_card(page, "turbulent_days").locator("td:nth-child(2)").all_text_contents() == [
        date for (date,) in rows
    ]


def test_labels_are_beside_their_own_points(page):
    open_section(page, "markup", "biplot")
    page.wait_for_function(VISIBLE_CHARTS_DRAWN_JS)
    distances = np.array(get_card(page, "biplot").locator(".chart").evaluate(LABEL_DISTANCES_JS))
    assert len(distances) >= 20
    assert distances[:, 0].max() < 10
    # The layout estimates each label's box, to within 3 pixels.
    assert (distances[:, 0] - distances[:, 1]).max() < 3


def test_index_tickers_have_names(page):
    open_section(page, "sa_indices", "components")
    assert "FINI15TR (Financials)" in get_card(page, "loadings").locator(".ytick").all_text_contents()


def test_loadings_are_grouped_by_factor(page):
    open_section(page, "survey", "factors")
    names = get_card(page, "fa_loadings").locator(".ytick").all_text_contents()
    assert {frozenset(names[:3]), frozenset(names[3:])} == {
        frozenset({"q1", "q3", "q5"}),
        frozenset({"q2", "q4", "q6"}),
    }


def test_back_reload_and_link_restore_view(browser, report_path):
    viewport = {"width": 1280, "height": 500}

    def assert_restored(page):
        page.wait_for_function("() => Math.abs(scrollY - 640) <= 1")
        get_card(page, "contributions").locator("h2", has_text="PC2").wait_for()
        assert get_card(page, "contributions").locator("select").input_value() == "1"
        assert page.evaluate("() => document.documentElement.classList.contains('dark')")
        assert page.title() == "markup · Components · eigenhouse report (synthetic data)"

    with open_report(browser, report_path, "#markup/components", viewport=viewport) as page:
        page.get_by_role("button", name="Dark").click()
        get_card(page, "contributions").locator("select").select_option("PC2")
        page.evaluate("() => scrollTo(0, 640)")
        page.locator("#pages").get_by_text("Overview").click()
        page.wait_for_function("() => document.title.startsWith('Overview') && scrollY === 0")
        page.go_back()
        assert_restored(page)
        page.reload()
        assert_restored(page)
        fragment = page.evaluate("() => location.hash")
    with open_report(browser, report_path, fragment, viewport=viewport) as page:
        assert_restored(page)


def test_invalid_link_opens_default_view(page):
    page.evaluate(
        "() => { location.hash = 'scored/biplot?biplot.x=99&biplot.y=0&biplot.mark=absent&at=x&offset=y' }"
    )
    get_card(page, "biplot").locator("h2", has_text="Scores on").wait_for()
    get_card(page, "biplot").locator(".drawn").wait_for()
    assert get_card(page, "biplot").locator("h2").text_content() == "Scores on PC1 and PC2 of markup"
