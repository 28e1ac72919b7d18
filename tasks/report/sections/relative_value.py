"""Cards for relative value on a curve: rich and cheap tenors, and the butterfly screen."""

import duckdb

from eigenhouse.tasks.report.document import Card, Table
from eigenhouse.tasks.report.fit_view import FitView, get_column, group_rows
from eigenhouse.tasks.report.formatting import format_date, format_number
from eigenhouse.tasks.report.plotting import charts, theme
from eigenhouse.warehouse.connection import Row
from eigenhouse.warehouse.schema.quoting import quote_literal

MAX_RESIDUAL_DAYS = 250
MAX_BUTTERFLIES = 10
BUTTERFLY_HEADER = ("Butterfly", "z", "Spread", "Wing weights", "Half-life", "Carry", "Roll-down")


def _has_residuals(fit: FitView) -> bool:
    analysis = fit.curve_analysis
    return bool(analysis and analysis.is_rolling and analysis.transform == "none" and analysis.bp_per_unit)


def build_residual_ranking_card(fit: FitView) -> Card | None:
    """Rank the tenors of the last window by the z-score of their residuals, as the cookbook does."""
    if not _has_residuals(fit):
        return None
    sql = f"""
        SELECT date, tenor, residual_bp, z_score FROM analysis_residuals
        WHERE {fit.sql_filter} QUALIFY date = max(date) OVER () ORDER BY z_score DESC NULLS LAST, tenor_months"""
    rows = fit.query(sql)
    if not (ranked_rows := [row for row in rows if row["z_score"] is not None]):
        return None
    cheapest, richest = ranked_rows[0], ranked_rows[-1]
    cells = [
        (row["tenor"], format_number(row["z_score"], "+z.2f"), format_number(row["residual_bp"], "+z.1f"))
        for row in rows
    ]
    return Card(
        key="residual_ranking",
        title=f"The {richest['tenor']} is richest ({_format_residual(richest)}) "
        f"and the {cheapest['tenor']} is cheapest ({_format_residual(cheapest)})",
        note=f"Ranked by z-score on {format_date(cheapest['date'])}, cheapest first. The z-score is the residual in "
        "standard deviations of that tenor's residuals in the window.",
        queries=[sql],
        table=Table(("Tenor", "z-score", "Residual (bp)"), cells, first_numeric_column=1),
    )


def _format_residual(row: Row) -> str:
    residual, z_score = format_number(row["residual_bp"], "+z.1f"), format_number(row["z_score"], "+z.1f")
    return f"z\N{NO-BREAK SPACE}{z_score}, {residual}\N{NO-BREAK SPACE}bp"


def build_rich_cheap_card(fit: FitView) -> Card | None:
    """Plot the residuals of the rolling fit by tenor and date, in basis points."""
    if not _has_residuals(fit):
        return None
    sql = f"""
        SELECT date, tenor, residual_bp FROM analysis_residuals
        WHERE {fit.sql_filter} AND residual_bp IS NOT NULL
          AND date IN (SELECT as_of FROM pca_rolling_windows WHERE {fit.sql_filter}
                       ORDER BY as_of DESC LIMIT {MAX_RESIDUAL_DAYS})
        ORDER BY tenor_months, tenor, date"""
    if not (rows := fit.query(sql)):
        return Card(
            "rich_cheap", "No rich or cheap tenors are available yet", "Residuals need a full rolling window."
        )
    dates, tenors = sorted(set(get_column(rows, "date"))), list(group_rows(rows, "tenor"))
    residuals_bp = {(row["tenor"], row["date"]): row["residual_bp"] for row in rows}
    # Clip the colour scale at the 99th percentile, so that a few outliers do not compress it.
    magnitudes_bp = sorted(map(abs, residuals_bp.values()))
    limit_bp = max(round(magnitudes_bp[len(magnitudes_bp) * 99 // 100]), 1)
    trace = {
        "type": "heatmap",
        "x": [date.isoformat() for date in dates],
        "z": [[residuals_bp.get((tenor, date)) for date in dates] for tenor in tenors],
        "zmin": -limit_bp,
        "zmax": limit_bp,
        "colorscale": theme.DIVERGING_SCALE,
        "colorbar": charts.build_colorbar("← Rich · residual (bp) · Cheap →"),
        "ygap": 2,
        "hoverongaps": False,
        "hovertemplate": "%{y}, %{x|%-d %b %Y}: %{z:+.1f} bp<extra></extra>",
    }
    figure = charts.build_figure(
        [trace],
        height=max(340, 100 + 16 * len(tenors)),
        xaxis={"type": "date", "showgrid": False},
        yaxis=charts.build_row_axis(tenors),
    )
    return Card(
        key="rich_cheap",
        title=f"Rich and cheap tenors from {format_date(dates[0])} to {format_date(dates[-1])}",
        note=f"Each yield minus the fit of {fit.name} on its trailing window. "
        "A rich tenor yields less than the fit, and a cheap one more.",
        queries=[sql],
        figures={"": figure},
        footnote=f"The colour scale is clipped at ±{limit_bp} bp. These are points on a curve, not tradable bonds.",
        is_wide=True,
    )


def build_butterfly_screen_card(fit: FitView) -> Card | None:
    """Tabulate the butterflies whose spreads are farthest from their means."""
    if not (fit.curve_analysis and fit.curve_analysis.is_rolling and fit.curve_analysis.has_tenors):
        return None
    sql = f"""
        FROM butterfly_screen(model := {quote_literal(fit.name)})
        WHERE z_score IS NOT NULL ORDER BY rank LIMIT {MAX_BUTTERFLIES}"""
    try:
        rows = fit.query(sql)
    except (
        duckdb.InvalidInputException
    ) as error:  # The macro checks its requirements, and names the unmet one.
        reason = str(error).removeprefix("Invalid Input Error: ")
        return Card("butterfly_screen", "No butterfly screen is available", f"{reason}.")
    if not rows:
        return None
    cells = [
        (
            "–".join(charts.format_short_tenor(row[leg]) for leg in ("short_wing", "belly", "long_wing")),
            format_number(row["z_score"], "+z.2f"),
            format_number(row["spread_bp"], "z.1f"),
            f"{format_number(row['short_weight'])}, {format_number(row['long_weight'])}",
            format_number(row["half_life_days"], ".0f"),
            format_number(row["carry_bp"], "+z.1f"),
            format_number(row["rolldown_bp"], "+z.1f"),
        )
        for row in rows
    ]
    z_score = rows[0]["z_score"]
    return Card(
        key="butterfly_screen",
        title=f"The {cells[0][0]} butterfly is farthest from its mean, "
        f"at {abs(z_score):.1f} standard deviations {'above' if z_score > 0 else 'below'}",
        note=f"Butterflies that are neutral to the first two components of {fit.name}, ranked by absolute z-score on "
        f"{format_date(rows[0]['date'])}. The belly has weight 1; a positive z-score means that it is cheap.",
        queries=[sql],
        table=Table(BUTTERFLY_HEADER, cells, first_numeric_column=1),
        footnote="Spread, carry and roll-down are in bp; the last two are over 3 months, for a position that is long "
        "the spread. The half-life is in trading days, and blank without evidence of mean reversion.",
        is_wide=True,
    )
