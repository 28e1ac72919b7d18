"""Cards for the latest date of a yield curve: its yields, forward rates and last move."""

from collections.abc import Sequence
from itertools import pairwise

from eigenhouse.configs.analysis import CURVE_LABELS
from eigenhouse.tasks.report.document import Card
from eigenhouse.tasks.report.fit_view import FitView, get_column, group_rows
from eigenhouse.tasks.report.formatting import (
    format_date,
    format_list,
    format_number,
    format_percent,
    join_sentences,
)
from eigenhouse.tasks.report.plotting import charts, theme
from eigenhouse.warehouse.connection import Connection, Row, fetch_rows
from eigenhouse.warehouse.schema.quoting import quote_literal

BENCHMARK_TENOR_MONTHS = 120
SHORT_BENCHMARK_TENOR_MONTHS = 24
CURVE_COMPONENTS = (1, 2, 3)
# Each has a column `<name>_bp` in `analysis_moves`.
MOVE_PARTS = (*CURVE_LABELS, "residual")
ZERO_LAG = "0 days"
# Keyed by the SQL interval before the latest date.
LINE_STYLES_BY_LAG = {
    "1 year": {"color": theme.GREY, "width": 1.5, "dash": "dot"},
    "1 month": {"color": theme.GREY, "width": 1.5},
    "7 days": {"color": theme.SLATE, "width": 1.5, "dash": "5px,3px"},
    ZERO_LAG: {"color": theme.FOREGROUND, "width": 2.5},
}


def build_stored_yields_query(curve: str) -> str:
    """Build a query of the yields of the stored curve `curve`, without the quarantined ones."""
    return f"""SELECT date, tenor, tenor_months, yield_pct FROM curve_yields
            ANTI JOIN (SELECT dataset AS curve, date, item AS tenor FROM quarantined_values) USING (curve, date, tenor)
            WHERE curve = {quote_literal(curve)}"""


def find_nearest_tenor(rows: Sequence[Row], tenor_months: float) -> Row:
    """Return the row whose `tenor_months` is nearest to the given one."""
    return min(rows, key=lambda row: abs(row["tenor_months"] - tenor_months))


def build_curve_card(fit: FitView) -> Card | None:
    """Plot the latest curve of an analysis: its stored curve, or else the yields of its own input."""
    analysis = fit.curve_analysis
    if analysis and analysis.curve:
        return build_stored_curve_card(fit.connection, analysis.curve)
    if not (analysis and analysis.has_yields and analysis.has_tenors):
        return None
    yields_sql = f"""SELECT date, tenor, tenor_months, yield_pct FROM analysis_yields
            WHERE {fit.sql_filter} AND yield_pct IS NOT NULL"""
    return _build_yields_card(
        fit.connection,
        yields_sql,
        "Yields" if analysis.rate == "yield" else f"{analysis.rate.capitalize()} rates",
    )


def build_stored_curve_card(connection: Connection, curve: str) -> Card | None:
    """Plot the latest yields of the stored curve `curve`, which needs no fit."""
    rows = fetch_rows(connection, f"SELECT yield_type FROM curves WHERE curve = {quote_literal(curve)}")
    subject = f"{rows[0]['yield_type'].capitalize()} yields" if rows else "Yields"
    return _build_yields_card(connection, build_stored_yields_query(curve), subject)


def _build_yields_card(connection: Connection, yields_sql: str, subject: str) -> Card | None:
    """Plot the latest curve of `yields_sql` and the curves of a week, a month and a year earlier."""
    sql = f"""
        WITH yields AS (
            {yields_sql}
        ), curve_dates AS (
            SELECT lag, max(date) AS date
            FROM (SELECT DISTINCT date FROM yields), unnest({list(LINE_STYLES_BY_LAG)}) lags(lag)
            WHERE date <= (SELECT max(date) FROM yields) - lag::INTERVAL GROUP BY lag
        ) SELECT lag, date, tenor, tenor_months, yield_pct FROM yields JOIN curve_dates USING (date)
        ORDER BY date, lag, tenor_months"""
    if not (curves := group_rows(fetch_rows(connection, sql), "lag")):
        return None
    traces = [
        charts.build_line_trace(
            get_column(rows, "tenor_months"),
            get_column(rows, "yield_pct"),
            format_date(rows[0]["date"]),
            theme.FOREGROUND,
            line=LINE_STYLES_BY_LAG[lag],
            mode="lines+markers" if lag == ZERO_LAG else "lines",
            legendrank=len(curves) - index,
        )
        for index, (lag, rows) in enumerate(curves.items())
    ]
    latest_rows = curves[ZERO_LAG]
    figure = charts.build_figure(
        traces,
        xaxis=charts.build_maturity_axis({row["tenor_months"]: row["tenor"] for row in latest_rows}),
        yaxis=charts.build_axis("Yield (% a year)"),
        hovermode="x unified",
    )
    return Card(
        key="curve",
        title=_format_curve_title(latest_rows),
        note=f"{subject} on {format_date(latest_rows[0]['date'])}, and a week, a month and a year earlier.",
        queries=[sql],
        figures={"": figure},
    )


def _format_curve_title(rows: Sequence[Row]) -> str:
    long_row = find_nearest_tenor(rows, BENCHMARK_TENOR_MONTHS)
    short_row = find_nearest_tenor(rows, SHORT_BENCHMARK_TENOR_MONTHS)
    title = f"The {long_row['tenor']} yields {format_number(long_row['yield_pct'])}%"
    if short_row is long_row:
        return title
    spread_bp = round(100 * (long_row["yield_pct"] - short_row["yield_pct"]))
    comparison = f"{abs(spread_bp)} bp {'above' if spread_bp > 0 else 'below'}" if spread_bp else "equal to"
    return f"{title}, {comparison} the {short_row['tenor']}"


def build_forwards_card(fit: FitView) -> Card | None:
    """Plot the latest quoted yields with the zero and forward rates that they imply."""
    sql = f"""
        SELECT date, tenor, tenor_months, yield_pct, zero_pct, forward_pct FROM analysis_curve_rates
        WHERE {fit.sql_filter} AND date = (SELECT max(date) FROM analysis_curve_rates WHERE {fit.sql_filter})
          AND forward_pct IS NOT NULL
        ORDER BY tenor_months"""
    if len(rows := fit.query(sql)) < 2:
        return None
    months = get_column(rows, "tenor_months")
    # A forward rate applies from the previous tenor to its own.
    step_line = {"color": theme.ORANGE, "width": 2, "shape": "vh"}
    traces = [
        charts.build_line_trace(months, get_column(rows, "yield_pct"), "Quoted", theme.FOREGROUND),
        charts.build_line_trace(months, get_column(rows, "zero_pct"), "Zero", theme.BLUE, mode="lines"),
        charts.build_line_trace(
            months, get_column(rows, "forward_pct"), "Forward", theme.ORANGE, mode="lines", line=step_line
        ),
    ]
    start, end = max(pairwise(rows), key=lambda pair: pair[1]["forward_pct"])
    figure = charts.build_figure(
        traces,
        xaxis=charts.build_maturity_axis({row["tenor_months"]: row["tenor"] for row in rows}),
        yaxis=charts.build_axis("Rate (% a year)"),
        hovermode="x unified",
    )
    return Card(
        key="forwards",
        title=f"The highest forward rate is {format_number(end['forward_pct'])}%, "
        f"from {start['tenor']} to {end['tenor']}",
        note=f"Zero rates, and forward rates between adjacent tenors, on {format_date(end['date'])}. "
        "Both are continuously compounded.",
        queries=[sql],
        figures={"": figure},
    )


def build_last_move_card(fit: FitView) -> Card | None:
    """Plot the last change per tenor, in basis points, split into three components and a residual."""
    analysis = fit.curve_analysis
    if not (analysis and analysis.transform == "diff" and analysis.bp_per_unit and fit.components):
        return None
    sql = f"""
        WITH last_day AS (
            FROM analysis_moves WHERE {fit.sql_filter} AND residual_bp IS NOT NULL QUALIFY date = max(date) OVER ()
        ), last_move AS (
            SELECT *, nullif(sum(level_bp ^ 2 + slope_bp ^ 2 + curvature_bp ^ 2 + residual_bp ^ 2) OVER (), 0)
                      AS sum_of_squares
            FROM last_day
        ) SELECT date, tenor, move_bp, level_bp, slope_bp, curvature_bp, residual_bp,
               sum(level_bp ^ 2) OVER () / sum_of_squares AS level_share,
               sum(slope_bp ^ 2) OVER () / sum_of_squares AS slope_share,
               sum(curvature_bp ^ 2) OVER () / sum_of_squares AS curvature_share,
               sum(residual_bp ^ 2) OVER () / sum_of_squares AS residual_share
        FROM last_move ORDER BY tenor_months"""
    if not (rows := fit.query(sql)):
        return None
    labels = list(map(fit.get_label, CURVE_COMPONENTS))
    date = format_date(rows[0]["date"])
    largest_move_bp = max(get_column(rows, "move_bp"), key=abs)
    title, note = f"The curve did not move on {date}", ""
    if round(largest_move_bp, 6):
        shares = [
            f"{format_percent(rows[0][f'{part}_share'])} {label if label.startswith('PC') else label.lower()}"
            for part, label in zip(CURVE_LABELS, labels, strict=True)
        ]
        title = f"The move of {date} was {format_list(shares)}"
        tied_tenors = [row["tenor"] for row in rows if not round(row["move_bp"] - largest_move_bp, 6)]
        verb = "rose" if largest_move_bp > 0 else "fell"
        note = f"The {format_list(tied_tenors)} {verb} most, by {abs(largest_move_bp):.3g} bp."
    return Card(
        key="last_move",
        title=title,
        note=note,
        queries=[sql],
        figures={"": _build_move_figure(rows, labels)},
        footnote=join_sentences(
            "Shares are of the squared move; the remainder is residual.",
            fit.describe_component_caveats(CURVE_COMPONENTS),
        ),
    )


def _build_move_figure(rows: Sequence[Row], component_labels: Sequence[str]) -> charts.Figure:
    colors = [*map(theme.get_component_color, CURVE_COMPONENTS), theme.GREY]
    indices = list(range(len(rows)))
    traces: list[charts.PlotlyObject] = [
        {
            "type": "bar",
            "x": indices,
            "y": get_column(rows, f"{part}_bp"),
            "name": label,
            "marker": {"color": color, "line": {"width": 0}},
        }
        for part, label, color in zip(MOVE_PARTS, [*component_labels, "Residual"], colors, strict=True)
    ]
    marker = {
        "symbol": "diamond",
        "size": 9,
        "color": theme.FOREGROUND,
        "line": {"color": theme.BACKGROUND, "width": 1},
    }
    traces.append(charts.build_marker_trace(indices, get_column(rows, "move_bp"), "Move", marker))
    tenors = [charts.format_short_tenor(row["tenor"]) for row in rows]
    return charts.build_figure(
        traces,
        barmode="relative",
        bargap=0.3,
        xaxis=charts.build_category_axis(tenors, title={"text": "Maturity"}, tickfont={"size": 10}),
        yaxis=charts.build_axis("Change (bp)", hoverformat="+.1f"),
        hovermode="x unified",
    )
