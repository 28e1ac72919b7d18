"""`eigenhouse status`."""

import argparse
import json
from collections.abc import Iterator
from importlib import import_module
from threading import Thread

import msgspec

from eigenhouse.configs.settings import Settings
from eigenhouse.tasks.pipeline.status import Status, read_status
from eigenhouse.text.tables import format_cell, format_table

SECTION_COLUMNS = {
    "datasets": (
        "source",
        "dataset",
        "kind",
        "row_count",
        "first_date",
        "last_date",
        "loaded_at",
        "is_stale",
    ),
    "analyses": ("analysis", "fitted_at", "rows_used", "rows_dropped", "last_observation"),
    "last_runs": ("subject", "kind", "outcome", "finished_at", "rows_added", "rows_changed", "rows_rejected"),
    "pending": ("subject", "kind", "outcome", "started_at", "batches"),
    "rejected_rows": ("source", "dataset", "row_count", "last_reason"),
    "quarantined_values": ("source", "dataset", "date", "item", "value", "reason"),
    "artists": ("requested", "outcome", "tracks", "tracks_with_features", "candidates"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format", choices=("table", "json"), default="table", help="Use json for monitoring."
    )


def run_command(arguments: argparse.Namespace, settings: Settings) -> int:
    # The second import overlaps with DuckDB opening the file, which releases the GIL.
    import_module("duckdb")
    Thread(target=import_module, args=["eigenhouse.tasks.sources.registry"], daemon=True).start()
    status = read_status(settings, settings.lock_wait_seconds)
    if arguments.format == "json":
        document = msgspec.to_builtins(status)
        document |= document.pop("source_tables")
        print(json.dumps(document, indent=2))
    else:
        print("\n\n".join(_format_status(status)))
    return 0 if status.is_healthy else 1


def _format_status(status: Status) -> Iterator[str]:
    yield status.warehouse + (" (synthetic data)" if status.is_synthetic else "") + ". Times are UTC."
    sections = {
        name: [[getattr(row, column) for column in columns] for row in getattr(status, name)]
        for name, columns in SECTION_COLUMNS.items()
        if name in status.__struct_fields__
    }
    headers = dict(SECTION_COLUMNS)
    for name, rows in status.source_tables.items():
        header = headers.setdefault(name, tuple(rows[0]) if rows else ())
        sections[name] = [[row[column] for column in header] for row in rows]
    for name, rows in sections.items():
        if rows:
            yield f"{name.replace('_', ' ').capitalize()}\n{format_table(headers[name], rows)}"
    messages = "\n".join(format_cell(problem.message) for problem in status.problems)
    yield messages or "No source or analysis is stale or failed."
