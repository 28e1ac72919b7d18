"""Cards for each factor of the chosen model: its share of variance, and the reliability of its items."""

from eigenhouse.tasks.report.document import Card, Table
from eigenhouse.tasks.report.fit_view import FitView, get_column, group_rows
from eigenhouse.tasks.report.formatting import format_count, format_number, format_percent, truncate_text

MAX_ITEM_LIST_LENGTH = 80


def build_variance_card(fit: FitView) -> Card | None:
    """Tabulate the variance that each factor explains."""
    sql = f"""
        SELECT factor, sum_of_squares, variance_share, cumulative_share FROM fa_variance
        WHERE {fit.sql_filter} AND factors = {fit.record.factors or 0} ORDER BY factor"""
    if not (rows := fit.query(sql)):
        return None
    cells = [
        (
            str(row["factor"]),
            format_number(row["sum_of_squares"]),
            format_number(row["variance_share"], ".1%"),
            format_number(row["cumulative_share"], ".1%"),
        )
        for row in rows
    ]
    return Card(
        key="fa_variance",
        title=f"{format_count(len(rows), 'factor')} {'explains' if len(rows) == 1 else 'explain'} "
        f"{format_percent(rows[-1]['cumulative_share'])} of the variance",
        note="The variance of the standardised variables that each factor of the chosen model explains.",
        queries=[sql],
        table=Table(("Factor", "Sum of squares", "Share", "Cumulative"), cells, first_numeric_column=1),
    )


def build_reliability_card(fit: FitView) -> Card | None:
    """Tabulate Cronbach's alpha and McDonald's omega of each factor's items."""
    sql = f"""
        SELECT factor, items, alpha, standardised_alpha, omega FROM reliability
        WHERE {fit.sql_filter} ORDER BY factor"""
    rows = fit.query(sql)
    if not (measured_rows := [row for row in rows if row["standardised_alpha"] is not None]):
        return None
    reversed_sql = (
        f"SELECT factor, variable FROM reliability_items WHERE {fit.sql_filter} AND is_reversed ORDER BY ALL"
    )
    reversed_items = group_rows(fit.query(reversed_sql), "factor")
    cells = [
        (
            str(row["factor"]),
            truncate_text(
                ", ".join(get_column(reversed_items.get(row["factor"], []), "variable")), MAX_ITEM_LIST_LENGTH
            ),
            str(row["items"]),
            *(format_number(row[name]) for name in ("alpha", "standardised_alpha", "omega")),
        )
        for row in rows
    ]
    lowest = min(measured_rows, key=lambda row: row["standardised_alpha"])
    return Card(
        key="reliability",
        title=f"Standardised α is {'lowest' if len(measured_rows) > 1 else 'defined'} for factor {lowest['factor']}, "
        f"at {format_number(lowest['standardised_alpha'])}",
        note="Cronbach's α and McDonald's ω of the variables that load most on each factor, "
        "after reversing those with a negative loading. Above 0.7 is commonly considered acceptable. "
        "The raw α presumes a common scale.",
        queries=[sql, reversed_sql],
        table=Table(
            ("Factor", "Reversed", "Items", "α", "Standardised α", "ω"), cells, first_numeric_column=2
        ),
    )
