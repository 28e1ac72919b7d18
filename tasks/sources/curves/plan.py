"""Selects the date ranges that a load of a published curve requests."""

import datetime as dt
from collections.abc import Iterable, Set
from typing import NamedTuple

from eigenhouse.configs.sources import CurveSettings
from eigenhouse.tasks.sources import clock
from eigenhouse.tasks.sources.calendars import ONE_DAY, TradingCalendar
from eigenhouse.tasks.sources.checkpoints import CheckpointStore

# The `source_checks.kind` of a year whose missing days were all requested.
YEAR_CHECKPOINT = "year"
# A day that is still missing after this delay is taken to be a closure, until `GAP_RECHECK_INTERVAL` has passed.
PUBLICATION_DELAY = dt.timedelta(days=14)
GAP_RECHECK_INTERVAL = dt.timedelta(days=30)


class DateRange(NamedTuple):
    """The days from `start` to `end` inclusive, within one year."""

    start: dt.date
    end: dt.date


def plan_ranges(
    config: CurveSettings,
    calendar: TradingCalendar,
    first_date: dt.date,
    stored_dates: Set[dt.date],
    checkpoints: CheckpointStore,
    since: dt.date | None,
) -> list[DateRange]:
    """Return a range for each year with a day to request, from that day to the end of the year or to today.

    A day is requested if it is a trading day without rows that the publisher has not been asked for lately, or
    is on or after `since` or `config.overlap_days` before the last stored date.
    """
    today, first_date = calendar.get_today(), max(first_date, dt.date(config.first_year, 1, 1))
    refetch_start = max(stored_dates) - config.overlap_days * ONE_DAY if stored_dates else first_date
    refetch_start = min(refetch_start, since or refetch_start)
    ranges = []
    for year in range(first_date.year, today.year + 1):
        day, end = max(first_date, dt.date(year, 1, 1)), min(today, dt.date(year, 12, 31))
        if checked_date := _get_checked_date(checkpoints, year):
            day = max(day, min(refetch_start, checked_date - PUBLICATION_DELAY))
        while (
            day <= end and day < refetch_start and (day in stored_dates or not calendar.is_trading_day(day))
        ):
            day += ONE_DAY
        if day <= end:
            ranges.append(DateRange(day, end))
    return ranges


def record_ranges(checkpoints: CheckpointStore, ranges: Iterable[DateRange]) -> None:
    """Record that the planned `ranges` were fetched.

    A valid checkpoint is not renewed, because the range then skipped the gaps that are due when it expires.
    """
    for year in (date_range.start.year for date_range in ranges):
        if not _get_checked_date(checkpoints, year):
            checkpoints.record(YEAR_CHECKPOINT, str(year))


def _get_checked_date(checkpoints: CheckpointStore, year: int) -> dt.date | None:
    """Return the date of the year's checkpoint, or None if there is none or it has expired."""
    checkpoint = checkpoints.get(YEAR_CHECKPOINT, str(year))
    if checkpoint is None or checkpoint.checked_at <= clock.get_utc_now() - GAP_RECHECK_INTERVAL:
        return None
    return checkpoint.checked_at.date()
