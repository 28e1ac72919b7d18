"""Fills the tables and columns that a migration has added, from the rows that the older format stored."""

from collections.abc import Callable

from eigenhouse.warehouse.connection import Connection
from eigenhouse.warehouse.curve_backfill import backfill_curve_analyses
from eigenhouse.warehouse.datasets import record_change
from eigenhouse.warehouse.schema.sources import INDEX_PRICES, TRACKS, TREASURY_YIELDS


def backfill_datasets(connection: Connection) -> None:
    """Count and screen each dataset, and mark as checked each fit that started after the dataset's last change."""
    connection.execute("UPDATE datasets SET row_count = 0")
    for source_name, dataset in connection.execute("SELECT source, dataset FROM datasets").fetchall():
        table = {"treasury": TREASURY_YIELDS, "spotify": TRACKS}.get(source_name, INDEX_PRICES)
        [(run_id,)] = connection.execute(
            f"SELECT max(run_id) FROM {table.name} WHERE {table.build_dataset_filter([dataset])}"
        ).fetchall()
        if run_id:
            record_change(connection, source_name, table, dataset, run_id)
    # A fit of format 1 includes the values that are now quarantined.
    connection.execute("""
        INSERT INTO fit_checks
        SELECT subject, source, dataset, changed_by
        FROM (
            SELECT subject, max(run_id) AS run_id FROM runs
            WHERE kind = 'fit' AND outcome IN ('ok', 'waiting') GROUP BY subject
        )
        JOIN datasets ON changed_by < run_id
        ANTI JOIN implausible_values USING (source, dataset)""")


# Run in order, once, after the tables, columns, views and macros of format 2 exist.
BACKFILLS: list[Callable[[Connection], None]] = [backfill_datasets, backfill_curve_analyses]
