"""Formats, logs and filters the runs that a command recorded."""

import logging
from collections.abc import Iterable

from eigenhouse.warehouse.runs import Run, RunKind, RunOutcome

logger = logging.getLogger(__name__)

LOAD_KINDS = (RunKind.FETCH, RunKind.IMPORT, RunKind.REPLAY)


def format_run(run: Run) -> str:
    """Return a headline with the outcome and row counts, followed by the indented message."""
    headline = f"{run.kind} {run.outcome}"
    if run.kind in LOAD_KINDS:
        headline += (
            f", {run.rows_read:,} rows read, {run.rows_added:,} new, "
            f"{run.rows_changed:,} changed, {run.rows_rejected:,} rejected"
        )
    elif run.outcome == RunOutcome.OK and run.rows_read:
        headline = f"fitted on {run.rows_read:,} rows"
    return "\n  ".join([f"{run.subject}: {headline}", *(run.message or "").splitlines()])


def log_runs(runs: list[Run]) -> list[Run]:
    """Log each run, a failed one as an error, and return `runs`."""
    for run in runs:
        logger.log(logging.ERROR if run.outcome == RunOutcome.FAILED else logging.INFO, "%s", format_run(run))
    return runs


def get_loaded_sources(runs: Iterable[Run]) -> set[str]:
    """Return the sources that `runs` loaded. A commit can include the staged batches of other sources."""
    return {run.subject for run in runs if run.kind in LOAD_KINDS}


def get_failed_runs(runs: Iterable[Run]) -> list[Run]:
    """Return the failed runs that are the latest of their kind and subject."""
    latest_runs = {(run.kind, run.subject): run for run in sorted(runs, key=lambda run: run.run_id)}
    return [run for run in latest_runs.values() if run.outcome == RunOutcome.FAILED]
