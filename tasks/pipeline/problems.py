"""What `status` reports as unhealthy, and the problems of stored fits and values. Imports no heavy library."""

import datetime as dt
from collections.abc import Iterator, Sequence
from enum import StrEnum
from itertools import groupby
lazy import shlex

from msgspec import Struct

from eigenhouse.configs.analysis import MIN_GAP_DAYS
from eigenhouse.configs.settings import Settings
from eigenhouse.tasks.pipeline.freshness import InputVersions
from eigenhouse.warehouse.connection import Connection
from eigenhouse.warehouse.schema.quoting import quote_literal
lazy from eigenhouse.tasks.sources.registry import get_sources

MAX_LISTED_NAMES = 5
# The current scheduled fits, each with the last date of a row that it omitted as incomplete.
FITS_QUERY = """
    SELECT analysis, try_cast(last_observation[:10] AS DATE), incomplete_date
    FROM fits
    LEFT JOIN (
        SELECT analysis, max(date)::DATE AS incomplete_date
        FROM analysis_observations WHERE role = 'incomplete' GROUP BY analysis
    ) USING (analysis)
    WHERE is_current AND NOT is_adhoc ORDER BY analysis"""
STOPPED_VARIABLES_QUERY = """
    SELECT variable, max(date)::DATE AS last_date
    FROM analysis_variables JOIN analysis_observations USING (analysis)
    WHERE analysis = {name} AND analysis_variables.role = 'active' AND isfinite(input[position])
    GROUP BY variable HAVING last_date < DATE '{date}' ORDER BY last_date, variable"""


class ProblemKind(StrEnum):
    LOCKED = "locked"
    STAGED = "kept"
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    STALE = "stale"
    LAGGING = "lagging"
    QUARANTINED = "quarantined"
    UNCONFIGURED = "unconfigured"
    CORRUPT = "corrupt"


class Problem(Struct, frozen=True):
    """`subject` is a source, an analysis or `warehouse`."""

    subject: str
    kind: ProblemKind
    message: str


class QuarantinedValue(Struct, frozen=True):
    """A row of `quarantined_values`."""

    source: str
    dataset: str
    date: dt.date
    item: str
    value: float
    reason: str


def find_outdated_fits(connection: Connection, settings: Settings) -> Iterator[Problem]:
    """Yield a problem for each enabled analysis whose input changed after its last refit."""
    versions = InputVersions(connection)
    for name, analysis in settings.analyses.items():
        if analysis.enabled and (datasets := versions.find_changes(name, analysis)):
            message = (
                f"{name} lags its data: it has not been fitted since {_join_names(datasets)} changed. "
                "Run `eigenhouse refit`."
            )
            yield Problem(name, ProblemKind.LAGGING, message)


def find_stalled_fits(connection: Connection, settings: Settings) -> Iterator[Problem]:
    """Yield a problem for each scheduled fit that no refit advances: it ends early, or its block is gone."""
    for name, last_date, incomplete_date in connection.execute(FITS_QUERY).fetchall():
        if not (analysis := settings.analyses.get(name)):
            message = (
                f"{name} has a stored fit but is not in the settings, so it is never refitted. "
                f"Restore its block, or run `eigenhouse remove {name} --from analyses`."
            )
            yield Problem(name, ProblemKind.UNCONFIGURED, message)
        elif (
            analysis.enabled
            and last_date
            and incomplete_date
            and (incomplete_date - last_date).days > (analysis.max_gap_days or MIN_GAP_DAYS)
        ):
            query = STOPPED_VARIABLES_QUERY.format(name=quote_literal(name), date=incomplete_date)
            stops = [
                f"{variable} stopped on {date}" for variable, date in connection.execute(query).fetchall()
            ]
            message = (
                f"{name} lags its data: the fit ends on {last_date} and the data on {incomplete_date}, because "
                f"{_join_names(stops) or 'the later rows are incomplete'}. Change its `columns`, `missing` or `end`."
            )
            yield Problem(name, ProblemKind.LAGGING, message)


def find_unconfigured_sources(connection: Connection, settings: Settings) -> Iterator[Problem]:
    """Yield a problem for each stored dataset whose source's block is gone."""
    sources = get_sources(settings)
    for source, dataset in connection.execute("SELECT source, dataset FROM datasets ORDER BY ALL").fetchall():
        if source not in sources:
            message = (
                f"The source {source} has stored rows but is not in the settings, so it is never refreshed. "
                f"Restore its block, or run `eigenhouse remove {shlex.quote(dataset)} --from {source}`."
            )
            yield Problem(source, ProblemKind.UNCONFIGURED, message)


def describe_quarantine(values: Sequence[QuarantinedValue]) -> Iterator[Problem]:
    """Yield one problem per source of `values`, which are ordered by source and date."""
    for source, group in groupby(values, lambda value: value.source):
        *earlier_values, value = group
        command = shlex.join(["eigenhouse", "accept", source, str(value.date), value.item])
        message = (
            f"{value.item} of {value.dataset} on {value.date} is quarantined: {value.value:g} {value.reason}. "
            f"Fits leave it out until it is corrected or you run `{command}`."
        )
        if earlier_values:
            message += f" quarantined_values lists {len(earlier_values):,} more."
        yield Problem(source, ProblemKind.QUARANTINED, message)


def _join_names(names: Sequence[str]) -> str:
    remainder = f" and {len(names) - MAX_LISTED_NAMES} more" if len(names) > MAX_LISTED_NAMES else ""
    return ", ".join(names[:MAX_LISTED_NAMES]) + remainder
