"""Derives catch-up and notification decisions from the status, for unattended operation."""

import datetime as dt
from collections.abc import Collection
from contextlib import suppress

from eigenhouse.configs.settings import Settings
from eigenhouse.errors import WarehouseError
from eigenhouse.tasks.pipeline.problems import ProblemKind
from eigenhouse.tasks.pipeline.status import read_status
from eigenhouse.tasks.sources.registry import get_sources
from eigenhouse.warehouse.runs import RunKind, RunOutcome

# The other kinds reach the webhook as the failure of the run that caused them.
ALERT_KINDS = (
    ProblemKind.STALE,
    ProblemKind.LAGGING,
    ProblemKind.QUARANTINED,
    ProblemKind.UNCONFIGURED,
    ProblemKind.CORRUPT,
)


def read_last_fetch_times(settings: Settings) -> dict[str, dt.datetime | None]:
    """Return the UTC start time of each source's last fetch, or None if that fetch did not succeed.

    A source that was never fetched is absent, and the result is empty if the warehouse cannot be read.
    """
    with suppress(WarehouseError):
        return {
            run.subject: run.started_at.replace(tzinfo=dt.UTC) if run.outcome == RunOutcome.OK else None
            for run in read_status(settings).last_runs
            if run.kind == RunKind.FETCH
        }
    return {}


def collect_alerts(settings: Settings, source_names: Collection[str], failure: str | None) -> list[str]:
    """Return `failure` and the problems of `source_names` and their analyses.

    Other sources alert in their own runs. A problem that belongs to no source is reported by every run.
    """
    alerts = [failure] if failure else []
    other_names = get_sources(settings).keys() - source_names
    other_names |= {name for name, analysis in settings.analyses.items() if analysis.source in other_names}
    with suppress(WarehouseError):  # `failure` already reports it
        alerts += [
            problem.message
            for problem in read_status(settings).problems
            if problem.kind in ALERT_KINDS
            and (problem.subject in source_names or problem.subject not in other_names)
        ]
    return alerts
