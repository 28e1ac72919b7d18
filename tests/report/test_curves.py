"""The pages of curves and of the user's sources, and the problems that they show."""

import numpy as np
import pandas as pd
import pytest

from eigenhouse.configs.reading import ImportOptions
from eigenhouse.tasks.pipeline.fit import refit_analyses
from eigenhouse.tasks.pipeline.load import import_files
from eigenhouse.tasks.report.builder import build_report
from eigenhouse.tasks.report.figures import build_analysis_figures
from eigenhouse.tasks.report.render import write_report
from eigenhouse.warehouse.filesystem import create_home
from tests.report.warehouses import create_settings, make_curve

pytestmark = pytest.mark.slow

CURVE_TOML = '[sources.gilt]\nkind = "curve"\npath = "gilt.csv"\n'


@pytest.fixture(scope="module")
def curve_pages(report):
    return {page.curve: page for page in report.curve_pages}


def test_every_curve_has_page_with_credit(curve_pages, pages, connection):
    credits = dict(connection.execute("SELECT curve, credit FROM curves").fetchall())
    assert list(curve_pages) == ["treasury", "tips", "bund"]
    assert {name: page.credit for name, page in curve_pages.items()} == credits
    assert pages["bund_value"].credit == "Source: A Synthetic Bank."
    for page in curve_pages.values():
        assert {"curve", "last_move", "forwards", "residual_ranking", "butterfly_screen"} <= set(page.cards)
    yields = make_curve()["10 Yr"]
    assert curve_pages["bund"].headline.startswith("Bunds: the 10 Yr ")
    assert curve_pages["bund"].headline.endswith(f" {yields.iloc[-1]:.2f}% on 31 Dec 2024")


def test_screen_and_forwards_equal_sql_results(curve_pages, connection):
    cards = curve_pages["bund"].cards
    screen = connection.execute("FROM butterfly_screen(model := 'bund_changes') LIMIT 10").df()
    displayed = [float(row[1].replace("−", "-")) for row in cards["butterfly_screen"].table.rows]
    np.testing.assert_allclose(displayed, screen["z_score"], atol=0.005)
    rates = connection.execute(
        "FROM curve_rates WHERE curve = 'bund' AND date = '2024-12-31' ORDER BY tenor_months"
    ).df()
    assert cards["forwards"].figures[""]["data"][2]["y"] == rates["forward_pct"].tolist()


def test_parametric_factor_is_compared_with_component(curve_pages, connection):
    card = curve_pages["bund"].cards["curve_model"]
    rows = connection.execute("""
        SELECT beta0, scores[1] AS score FROM curve_model_fits LEFT JOIN analysis_observations USING (analysis, date)
        WHERE analysis = 'bund_changes' ORDER BY date""").df()
    assert next(iter(card.figures.values()))["data"][0]["y"].tolist() == rows["beta0"].tolist()
    assert f"correlation of {rows['beta0'].diff().corr(rows['score']):.2f} with" in card.title


def test_varying_window_variables_are_stated(pages):
    assert "from 5 to 6, and 6 in the latest" in pages["bund_changes"].cards["rolling_shares"].footnote
    assert "quoted throughout" not in pages["yield_changes"].cards["rolling_shares"].footnote


def test_decimal_curve_is_converted_to_basis_points(pages):
    moves_bp = 100 * make_curve().set_index("Date").diff().iloc[-1]
    cards = pages["decimal_curve"].cards
    np.testing.assert_allclose(cards["last_move"].figures[""]["data"][-1]["y"], moves_bp, atol=1e-9)
    np.testing.assert_allclose(
        cards["curve"].figures[""]["data"][-1]["y"], make_curve().iloc[-1, 1:].tolist()
    )
    # Its unit is unknown.
    assert not {"curve", "last_move"} & set(pages["shapeless"].cards)


def test_user_sources_have_tiles_pages_and_figures(report, pages, connection, synthetic_settings):
    headlines = {source.title: source.headline for source in report.sources}
    assert headlines["My shares"] == "To 19 Apr 2024"
    assert headlines["answers"] == "200 rows"
    assert pages["share_returns"].group == "My shares"
    assert pages["share_returns"].headline.endswith("3 tickers")
    assert (
        "across days"
        in build_analysis_figures(connection, "share_returns", synthetic_settings)["biplot"].layout.title.text
    )
    assert "last_move" in build_analysis_figures(connection, "bund_changes")


def test_publisher_is_credited_unless_data_is_synthetic(tmp_path, report_path):
    settings = create_settings(tmp_path, CURVE_TOML + 'publisher = "A <Bank>"')
    create_home(settings.paths)
    make_curve().to_csv(tmp_path / "gilt.csv", index=False)
    import_files(settings, "gilt", [(tmp_path / "gilt.csv", ImportOptions())])
    write_report(settings, tmp_path / "gilt.html")
    assert '<p class="credit">Source: A &lt;Bank&gt;.</p>' in (tmp_path / "gilt.html").read_text(
        encoding="utf-8"
    )
    assert 'class="credit"' not in report_path.read_text(encoding="utf-8")


def test_status_problems_appear_on_affected_pages(tmp_path):
    settings = create_settings(
        tmp_path, CURVE_TOML + '[analyses.short_end]\nsource = "gilt"\ncolumns = ["1 Yr", "2 Yr"]'
    )
    create_home(settings.paths)
    curve = make_curve()
    curve.loc[100, "10 Yr"] = 0

    def import_curve(rows):
        rows.to_csv(tmp_path / "gilt.csv", index=False)
        import_files(settings, "gilt", [(tmp_path / "gilt.csv", ImportOptions())])

    def get_problems(current_settings):
        report = build_report(current_settings)
        problems = {page.name: page.problem for page in (*report.curve_pages, *report.analysis_pages)}
        return problems | {"overview": " ".join(report.problems)}

    import_curve(curve[:-1])
    assert list(build_report(settings).curve_pages[0].cards) == ["curve"]
    refit_analyses(settings, ["gilt"])
    problems = get_problems(settings)
    assert problems.pop("short_end") == ""
    assert set(problems) == {"gilt", "gilt_changes", "gilt_value", "overview"}
    for problem in problems.values():
        assert f"10 Yr of gilt on {pd.Timestamp(curve['Date'][100]).date()} is quarantined" in problem

    import_curve(curve)
    problems = get_problems(settings)
    assert "short_end lags its data" in problems["short_end"]
    assert "short_end lags its data" in problems["overview"]

    problems = get_problems(create_settings(tmp_path, CURVE_TOML))
    assert "short_end has a stored fit but is not in the settings" in problems["short_end"]
    assert "short_end has a stored fit but is not in the settings" in problems["overview"]
    assert "The source gilt has stored rows" in get_problems(create_settings(tmp_path))["gilt_value"]
