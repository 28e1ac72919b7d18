"""Generic table cards for a model's result tables that the catalog lacks."""

from eigenhouse.tasks.report.document import Card, Table
from eigenhouse.tasks.report.fit_view import FitView
from eigenhouse.tasks.report.formatting import format_number, truncate_text
from eigenhouse.warehouse.schema import relations
from eigenhouse.warehouse.schema.fits import ANALYSIS, FIT_ID
from eigenhouse.warehouse.schema.quoting import quote_identifier

MAX_ROWS = 50
MAX_CELL_LENGTH = 90
MAX_NARROW_CARD_COLUMNS = 5
NUMERIC_TYPES = (relations.DOUBLE, relations.INTEGER)


def build_table_cards(fit: FitView) -> list[Card]:
    """Build one card, keyed by table name, for each extension table that has rows of `fit`."""
    return [card for table in fit.extension_tables if (card := _build_table_card(fit, table))]


def _build_table_card(fit: FitView, table: relations.Table) -> Card | None:
    columns = [column for column in table.columns if column.name not in (ANALYSIS.name, FIT_ID.name)]
    if not columns:
        return None
    from_clause = f"FROM {quote_identifier(table.name)} WHERE {fit.sql_filter}"
    sql = f"""
        SELECT {", ".join(quote_identifier(column.name) for column in columns)}
        {from_clause} ORDER BY ALL LIMIT {MAX_ROWS}"""
    if not (rows := fit.query(sql)):
        return None
    [totals] = fit.query(f"SELECT count(*) AS row_count {from_clause}")
    text_indices = [index for index, column in enumerate(columns) if column.type not in NUMERIC_TYPES]
    return Card(
        key=table.name,
        title=table.name,
        note=table.description,
        queries=[sql],
        table=Table(
            header=[column.name for column in columns],
            rows=[[_format_cell(value) for value in row.values()] for row in rows],
            first_numeric_column=max(text_indices, default=-1) + 1,
        ),
        footnote=f"Shows the first {MAX_ROWS} of {totals['row_count']:,} rows."
        if totals["row_count"] > MAX_ROWS
        else "",
        is_wide=len(columns) > MAX_NARROW_CARD_COLUMNS,
    )


def _format_cell(value: object) -> str:
    if value is None or isinstance(value, float):
        return format_number(value, ",.6g")
    return truncate_text(str(value), MAX_CELL_LENGTH)
