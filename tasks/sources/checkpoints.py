"""Records which items a source has requested, and when, in the table `source_checks`."""

import datetime as dt
from typing import NamedTuple

lazy import pandas as pd

from eigenhouse.tasks.sources import clock
from eigenhouse.warehouse.schema.quoting import quote_literal
lazy from eigenhouse.warehouse.schema.sources import SOURCE_CHECKS


class Checkpoint(NamedTuple):
    """The last request for an item: a source-specific result, and the time in naive UTC."""

    detail: str
    checked_at: dt.datetime


def build_checkpoint_query(source_name: str) -> str:
    """Return the SQL whose result initialises the `CheckpointStore` of `source_name`."""
    return f"SELECT kind, item, detail, checked_at FROM source_checks WHERE source = {quote_literal(source_name)}"


class CheckpointStore:
    """A source's checkpoints, keyed by kind and item.

    New checkpoints are buffered until `flush`, so that they are stored in the same batch as the rows they cover.
    """

    def __init__(self, source_name: str, stored: pd.DataFrame) -> None:
        self._source_name = source_name
        rows = stored[["kind", "item", "detail", "checked_at"]].itertuples(index=False, name=None)
        self._checkpoints = {
            (kind, item): Checkpoint(detail, checked_at) for kind, item, detail, checked_at in rows
        }
        self._unflushed: dict[tuple[str, str], Checkpoint] = {}

    def get(self, kind: str, item: str) -> Checkpoint | None:
        """Return the item's latest checkpoint, or None if it was never requested."""
        return self._checkpoints.get((kind, item))

    def is_due(self, kind: str, item: str, cutoff: dt.datetime) -> bool:
        """Return whether the item has no checkpoint later than `cutoff` (naive UTC)."""
        checkpoint = self.get(kind, item)
        return checkpoint is None or checkpoint.checked_at <= cutoff

    def record(self, kind: str, item: str, detail: str = "") -> None:
        """Set the item's checkpoint to the current time."""
        self._checkpoints[kind, item] = self._unflushed[kind, item] = Checkpoint(detail, clock.get_utc_now())

    def flush(self) -> dict[str, pd.DataFrame]:
        """Return the checkpoints recorded since the last flush, as entries for `Batch.tables`."""
        rows = [(self._source_name, *key, *checkpoint) for key, checkpoint in self._unflushed.items()]
        self._unflushed = {}
        return {SOURCE_CHECKS.name: pd.DataFrame(rows, columns=SOURCE_CHECKS.column_names)} if rows else {}
