"""Records which stored yields and prices are implausible, and which of those the user has accepted."""

import datetime as dt

lazy import numpy as np
lazy import pyarrow as pa

from eigenhouse.warehouse.connection import Connection
from eigenhouse.warehouse.datasets import build_state_filter
from eigenhouse.warehouse.schema.quoting import quote_literal
from eigenhouse.warehouse.schema.relations import SeriesKind, SourceTable
lazy from eigenhouse.warehouse.screening import find_excursions

EPOCH = dt.date(1970, 1, 1)


def list_quarantined_values(
    connection: Connection, source_name: str
) -> list[tuple[str, dt.date, str, float]]:
    """Return the dataset, date, item and value of each of the source's quarantined values, newest first."""
    return connection.execute(f"""
        SELECT dataset, date, item, value FROM quarantined_values
        WHERE source = {quote_literal(source_name)} ORDER BY date DESC, dataset, item""").fetchall()


def screen_dataset(connection: Connection, source_name: str, table: SourceTable, dataset: str) -> None:
    """Replace the dataset's rows of `implausible_values`.

    A pinned dataset is a published snapshot that analyses reproduce as it is, so it is not screened.
    """
    is_dataset = build_state_filter(source_name, dataset)
    connection.execute(f"DELETE FROM implausible_values WHERE {is_dataset}")
    if connection.execute(f"FROM datasets WHERE {is_dataset} AND kind = 'pinned'").fetchall():
        return
    days, items, values = _read_matrix(connection, table, dataset)
    accepted = set(
        connection.execute(f"SELECT date, item, value FROM accepted_values WHERE {is_dataset}").fetchall()
    )
    is_yield = table.series_kind == SeriesKind.YIELD
    explanation = "the rest of the curve" if is_yield else "the market"
    records = {}
    for column, rows, reference_row in find_excursions(values, days, is_yield=is_yield):
        reason = (
            f"jumps from {values[reference_row, column]:g} on {EPOCH + dt.timedelta(int(days[reference_row]))}, "
            f"which {explanation} does not explain"
        )
        cells = [
            (EPOCH + dt.timedelta(int(days[row])), items[column], float(values[row, column])) for row in rows
        ]
        # Accepting a jump also accepts the values that stay at its level.
        records |= dict.fromkeys(cells[:1] if cells[0] in accepted else cells, reason)
    if records:
        columns = [*map(list, zip(*records, strict=True)), list(records.values())]
        connection.register("eigenhouse_rows", pa.table(columns, names=["date", "item", "value", "reason"]))
        connection.execute(f"""
            INSERT INTO implausible_values
            SELECT {quote_literal(source_name)}, {quote_literal(dataset)}, * FROM eigenhouse_rows""")
        connection.unregister("eigenhouse_rows")


def _read_matrix(
    connection: Connection, table: SourceTable, dataset: str
) -> tuple[np.ndarray, list[str], np.ndarray]:
    """Return the days since `EPOCH`, the items (a curve's by maturity) and the values (days, items)."""
    item, value = table.item_column, table.value_column
    rows = f"{table.name} WHERE {table.build_dataset_filter([dataset])} AND isfinite({value})"
    order = f"min(tenor_months), {item}" if table.series_kind == SeriesKind.YIELD else item
    items_query = (
        f"SELECT {item}, row_number() OVER (ORDER BY {order}) - 1 AS position FROM {rows} GROUP BY {item}"
    )
    items = [name for name, _ in connection.execute(f"{items_query} ORDER BY position").fetchall()]
    cells = connection.execute(f"""
        SELECT {table.date_column} - DATE '{EPOCH}' AS day, position, {value} AS value
        FROM (FROM {rows}) JOIN ({items_query}) USING ({item})""").fetchnumpy()
    days = np.unique(cells["day"])
    values = np.full((len(days), len(items)), np.nan, order="F")
    values[np.searchsorted(days, cells["day"]), cells["position"]] = cells["value"]
    return days, items, values
