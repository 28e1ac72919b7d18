"""Cards for Tucker's congruence between separately fitted periods."""

from collections.abc import Callable, Mapping, Sequence

from eigenhouse.tasks.report.document import Card, View, build_selector_card
from eigenhouse.tasks.report.fit_view import FitView, get_column, group_rows
from eigenhouse.tasks.report.formatting import format_number, join_sentences
from eigenhouse.tasks.report.plotting import charts, theme

MAX_COMPARED_COMPONENTS = 3
MAX_COMPARED_FACTORS = 6
MAX_PERIODS = 40
MIN_COLOR_CONGRUENCE = 0.7
EQUIVALENT_CONGRUENCE = 0.95


def build_pca_congruence_card(fit: FitView) -> Card | None:
    """Plot the congruence of the leading components between periods."""
    return _build_congruence_card(fit, "pca", MAX_COMPARED_COMPONENTS, fit.get_label)


def build_factor_congruence_card(fit: FitView) -> Card | None:
    """Plot the congruence of the leading factors between periods."""
    if not (fit.record.factors and fit.record.is_dated):
        return None
    return _build_congruence_card(fit, "fa", MAX_COMPARED_FACTORS, "Factor {}".format)


def _build_congruence_card(
    fit: FitView, model: str, max_component: int, get_label: Callable[[int], str]
) -> Card | None:
    sql = f"""
        WITH periods AS (
            SELECT kind, period, min(first_date) AS first_date FROM period_loadings
            WHERE {fit.sql_filter} AND model = '{model}' GROUP BY kind, period
            QUALIFY row_number() OVER (PARTITION BY kind ORDER BY min(first_date) DESC) <= {MAX_PERIODS}
        ) SELECT c.kind, component, c.period, other_period, round(congruence, 3) AS congruence
        FROM period_congruence c JOIN periods p USING (kind, period)
        WHERE {fit.sql_filter} AND model = '{model}' AND component <= {max_component}
          AND (c.kind, other_period) IN (SELECT (kind, period) FROM periods) AND congruence IS NOT NULL
        ORDER BY c.kind, component, first_date, c.period, other_period"""
    rows = fit.query(sql)
    views = {}
    for kind, kind_rows in group_rows(rows, "kind").items():
        for component, component_rows in group_rows(kind_rows, "component").items():
            periods = list(dict.fromkeys(get_column(component_rows, "period")))
            if all(row["period"] == row["other_period"] for row in component_rows):
                continue
            cells = {(row["period"], row["other_period"]): row["congruence"] for row in component_rows}
            noun = "year" if kind == "year" else "named period"
            title, note = describe_congruence(cells, get_label(component), noun)
            views[f"{get_label(component)}, by {noun}"] = View(
                title,
                join_sentences(
                    note, f"Shows the last {MAX_PERIODS} periods." if len(periods) == MAX_PERIODS else ""
                ),
                (_build_year_heatmap if kind == "year" else build_congruence_heatmap)(cells, periods),
            )
    return build_selector_card(f"{model}_congruence", "Compare", views, [sql]) if views else None


def describe_congruence(cells: Mapping[tuple[str, str], float], label: str, noun: str) -> tuple[str, str]:
    """Return the title and note for the congruence of the component `label` between subsets called `noun`."""
    first, second = min((pair for pair in cells if pair[0] != pair[1]), key=cells.__getitem__)
    title = f"{label} is stable across all {noun}s"
    if cells[first, second] < EQUIVALENT_CONGRUENCE:
        title = f"{label} differs most between {first} and {second}"
    return title, (
        f"Tucker's congruence between separately fitted {noun}s; above {EQUIVALENT_CONGRUENCE}, two are considered "
        f"equivalent. The colour scale is clipped at {MIN_COLOR_CONGRUENCE}. "
        f"The minimum for {label} is {format_number(cells[first, second])}."
    )


def build_congruence_heatmap(cells: charts.HeatmapCells, names: Sequence[str]) -> charts.Figure:
    """Build the square heatmap of the congruence between the subsets `names`."""
    return charts.build_heatmap(
        cells, names, names, "Congruence", zmin=MIN_COLOR_CONGRUENCE, colorscale=theme.CONGRUENCE_SCALE
    )


def _build_year_heatmap(cells: charts.HeatmapCells, periods: Sequence[str]) -> charts.Figure:
    """Use numeric axes, which need no tick per year, and leave missing years blank."""
    years = list(range(int(periods[0]), int(periods[-1]) + 1))
    figure = build_congruence_heatmap(cells, list(map(str, years)))
    axis = {"showgrid": False, "tickformat": "d", "dtick": 1 + len(years) // 8}
    figure["data"][0].update(x=years, y=years)
    figure["layout"].update(height=430, xaxis=axis, yaxis=axis | {"autorange": "reversed"})
    return figure
