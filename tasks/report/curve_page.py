"""Build one page per stored curve, from the cards of the analyses that read it."""

from collections.abc import Mapping, Sequence

from eigenhouse.tasks.report.document import Card, Page, Section
from eigenhouse.tasks.report.fit_view import FitView, group_rows
from eigenhouse.tasks.report.formatting import format_date, format_number, join_sentences
from eigenhouse.tasks.report.sections import curve
from eigenhouse.warehouse.connection import Connection, Row, fetch_rows

# The keys of a page's cards in display order, each with the transform of the analyses that it prefers.
PREFERRED_TRANSFORMS = {
    "curve": "diff",
    "last_move": "diff",
    "forwards": "diff",
    "residual_ranking": "none",
    "rich_cheap": "none",
    "butterfly_screen": "diff",
    "loadings": "diff",
    "rolling_shares": "diff",
    "score_history": "none",
    "curve_model": "none",
}
# A longer gap than a long weekend makes the headline name the previous date.
MAX_IMPLICIT_GAP_DAYS = 4


def build_curve_pages(
    connection: Connection,
    problems_by_source: Mapping[str, str],
    pages: Mapping[str, Page],
    fits: Mapping[str, FitView],
) -> list[Page]:
    """Build a page for each key of `problems_by_source` that is a curve with yields, in that order.

    `pages` and `fits` are those of the analyses, by name.
    """
    rows = fetch_rows(connection, "FROM curves") if problems_by_source else []
    definitions = {row["curve"]: row for row in rows}
    curve_pages = []
    for name in filter(definitions.__contains__, problems_by_source):
        cards = _select_cards([fit for fit in fits.values() if fit.record.source == name], pages)
        if not (curve_card := cards.pop("curve", None) or curve.build_stored_curve_card(connection, name)):
            continue
        definition = definitions[name]
        curve_pages.append(
            Page(
                name=definition["title"],
                group="Curves",
                headline=_read_headline(connection, definition),
                summary=_format_summary(definition, has_fit=bool(cards)),
                sections=[Section("", [curve_card, *cards.values()])],
                problem=problems_by_source[name],
                credit=definition["credit"] or "",
                curve=name,
            )
        )
    return curve_pages


def _select_cards(fits: Sequence[FitView], pages: Mapping[str, Page]) -> dict[str, Card]:
    """Take each card from the first of `fits` that has it, preferring scheduled fits and the card's transform."""
    cards = {}
    for key, transform in PREFERRED_TRANSFORMS.items():
        candidates = [fit for fit in fits if key in pages[fit.name].cards]
        if key == "score_history":  # The longest history is the most informative.
            candidates.sort(key=lambda fit: -fit.record.rows_used)
        candidates.sort(key=lambda fit: (bool(fit.record.is_adhoc), fit.options.transform != transform))
        if candidates:
            cards[key] = pages[candidates[0].name].cards[key]
    return cards


def _format_summary(definition: Row, *, has_fit: bool) -> str:
    currency = f" in {definition['currency']}" if definition["currency"] else ""
    return join_sentences(
        f"{definition['yield_type'].capitalize()} yields{currency}, with {definition['compounding']} compounding.",
        "" if has_fit else "No analysis of this curve has a fit.",
    )


def _read_headline(connection: Connection, definition: Row) -> str:
    """Describe the last change of the tenor nearest to the benchmark maturity."""
    sql = f"""
        FROM ({curve.build_stored_yields_query(definition["curve"])})
        QUALIFY row_number() OVER (PARTITION BY tenor ORDER BY date DESC) <= 2 ORDER BY date DESC, tenor_months"""
    rows = fetch_rows(connection, sql)
    latest = curve.find_nearest_tenor(group_rows(rows, "date")[rows[0]["date"]], curve.BENCHMARK_TENOR_MONTHS)
    previous = group_rows(rows, "tenor")[latest["tenor"]][-1]
    change_bp = round(100 * (latest["yield_pct"] - previous["yield_pct"]))
    change = "was" if previous is latest else "was unchanged at"
    if change_bp:
        change = f"{'rose' if change_bp > 0 else 'fell'} {abs(change_bp)} bp to"
    headline = (
        f"{definition['title']}: the {latest['tenor']} {change} {format_number(latest['yield_pct'])}% "
        f"on {format_date(latest['date'])}"
    )
    if (latest["date"] - previous["date"]).days > MAX_IMPLICIT_GAP_DAYS:
        headline += f", compared with {format_date(previous['date'])}"
    return headline
