"""Releases quarantined values, and refits the analyses that left them out."""

import datetime as dt

from eigenhouse.configs.settings import Settings
from eigenhouse.errors import SettingsError
from eigenhouse.tasks.models.curve_store import update_curve_rates
from eigenhouse.tasks.pipeline.fit import refit_analyses
from eigenhouse.tasks.pipeline.run_log import get_loaded_sources, log_runs
from eigenhouse.tasks.readers.inference.tenors import parse_tenor
from eigenhouse.tasks.sources.registry import get_source
from eigenhouse.warehouse.connection import Connection, open_read_only
from eigenhouse.warehouse.datasets import record_change
from eigenhouse.warehouse.quarantine import list_quarantined_values
from eigenhouse.warehouse.runs import Run, RunKind, commit_operation

MAX_LISTED_VALUES = 10


def accept_values(settings: Settings, source_name: str, date: dt.date, item: str | None = None) -> list[Run]:
    """Accept the source's quarantined values of `date`, or only that of `item`, and return the refits' runs.

    Raises SettingsError if no such value is quarantined.
    """
    table = get_source(settings, source_name).table
    with open_read_only(settings.paths, settings.lock_wait_seconds) as connection:
        quarantined_rows = list_quarantined_values(connection, source_name)
    rows = [row for row in quarantined_rows if row[1] == date and _matches_item(item, row[0], row[2])]
    if not rows:
        listing = ", ".join(f"{day} {name}" for _, day, name, _ in quarantined_rows[:MAX_LISTED_VALUES])
        raise SettingsError(
            f"{source_name} has no quarantined value{f' of {item}' if item else ''} on {date}. "
            f"Quarantined: {listing or 'none'}."
        )

    def insert_rows(connection: Connection, run_id: str) -> None:
        connection.executemany(
            "INSERT INTO accepted_values VALUES (?, ?, ?, ?, ?, ?)",
            [(source_name, *row, run_id) for row in rows],
        )
        for dataset in {row[0] for row in rows}:
            record_change(connection, source_name, table, dataset, run_id)
        update_curve_rates(connection)

    message = "\n".join(f"Accepted {value:g} for {name} on {date}." for _, _, name, value in rows)
    runs = commit_operation(
        settings.paths, RunKind.ACCEPT, source_name, insert_rows, settings.lock_wait_seconds, message=message
    )
    return refit_analyses(settings, {source_name, *get_loaded_sources(log_runs(runs))})


def _matches_item(requested_item: str | None, dataset: str, item: str) -> bool:
    """A ticker may be qualified as `dataset:ticker`, and a tenor may have any spelling."""
    return requested_item in (None, item, f"{dataset}:{item}") or parse_tenor(requested_item or "") == item
