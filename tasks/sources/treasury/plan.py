"""Selects the periods that a load requests from the Treasury."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

from eigenhouse.configs.sources import TreasurySettings
from eigenhouse.tasks.sources.calendars import ONE_DAY
from eigenhouse.tasks.sources.checkpoints import CheckpointStore

# Thursday to Tuesday: the longest interval between consecutive rows of the real history.
MAX_CLOSURE = dt.timedelta(days=5)
GAP_RECHECK_INTERVAL = dt.timedelta(days=30)
# The `source_checks.kind` of a year that was requested in full. Its `detail` is an `Endpoint`.
YEAR_CHECKPOINT = "year"


class Endpoint(StrEnum):
    """Where rows came from: TextView pages, a year CSV, the archive CSV or the response cache."""

    PAGE = "page"
    CSV = "csv"
    ARCHIVE = "archive"
    CACHE = "cache"


class Period(NamedTuple):
    """The `months` (1 to 12) of `year`, or the whole year if `months` is empty."""

    year: int
    months: tuple[int, ...] = ()


def plan_periods(
    config: TreasurySettings,
    stored_dates: list[dt.date],
    checkpoints: CheckpointStore,
    since: dt.date | None,
    today: dt.date,
) -> list[Period]:
    """Return the periods to request, oldest first.

    They cover each year with a gap, and the range to `today` from `config.overlap_days` before the last stored
    date, or from `since` if that is earlier. A range within two calendar months is requested by month.
    """
    first_date = dt.date(config.first_year, 1, 1)
    dates = sorted(date for date in stored_dates if first_date <= date <= today)
    start = dates[-1] - config.overlap_days * ONE_DAY if dates else first_date
    start = max(first_date, min(start, since or start))

    month_indices = range(start.year * 12 + start.month - 1, today.year * 12 + today.month)
    periods = {year: Period(year) for year in range(start.year, today.year + 1)}
    if dates and len(month_indices) <= 2:
        periods = {
            year: Period(year, tuple(index % 12 + 1 for index in month_indices if index // 12 == year))
            for year in periods
        }

    dates_by_year = defaultdict(list)
    for date in dates:
        dates_by_year[date.year].append(date)
    for year in range(config.first_year, dates[-1].year + 1 if dates else 0):
        gap_end = find_last_gap_end(dates_by_year[year], year, end_date=dates[-1])
        if gap_end and not _is_gap_confirmed(checkpoints, year, max(gap_end, today - GAP_RECHECK_INTERVAL)):
            periods[year] = Period(year)
    return sorted(periods.values())


def find_last_gap_end(dates: Iterable[dt.date], year: int, end_date: dt.date = dt.date.max) -> dt.date | None:
    """Return the end of the last interval over `MAX_CLOSURE` between the `dates` of `year`, or None.

    The year is bounded by the previous 31 December and by the earlier of `end_date` and the next 1 January.
    """
    boundaries = [dt.date(year - 1, 12, 31), *sorted(dates), min(end_date, dt.date(year + 1, 1, 1))]
    return max((end for start, end in pairwise(boundaries) if end - start > MAX_CLOSURE), default=None)


def _is_gap_confirmed(checkpoints: CheckpointStore, year: int, since: dt.date) -> bool:
    """Return whether the year's page was read on or after `since`, so that the site itself has the gap.

    A CSV confirms nothing, because truncation at a row boundary is undetectable.
    """
    checkpoint = checkpoints.get(YEAR_CHECKPOINT, str(year))
    return (
        checkpoint is not None
        and checkpoint.detail == Endpoint.PAGE
        and checkpoint.checked_at.date() >= since
    )
