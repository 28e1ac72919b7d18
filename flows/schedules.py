"""The cron schedules of the sources: validation, and detection of missed fire times."""

import asyncio
import datetime as dt
from collections.abc import Mapping
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from prefect.schedules import Cron, Schedule
from prefect.server.schemas.schedules import CronSchedule

from eigenhouse.configs.settings import Settings
from eigenhouse.errors import SettingsError
from eigenhouse.tasks.sources.base import Source
from eigenhouse.tasks.sources.registry import get_enabled_sources


def build_schedules(settings: Settings, source: Source) -> list[Schedule]:
    """Return one Prefect schedule per distinct cron expression of `source`, or none if it is inactive.

    Raise `SettingsError` if the time zone is unknown, or an expression is invalid or never fires.
    """
    source_schedule = source.get_schedule(settings)
    timezone = source_schedule.timezone
    try:
        now = dt.datetime.now(ZoneInfo(timezone))
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise SettingsError(
            f"{source.name}.timezone: {timezone!r} is not an IANA time zone, such as America/New_York."
        ) from None
    schedules = []
    for cron in dict.fromkeys(source_schedule.cron):
        try:
            schedules.append(Cron(cron, timezone=timezone))
            _compute_next_fire_time(cron, timezone, now)
        except ValueError:
            raise SettingsError(
                f"{source.name}.cron: {cron!r} is not a valid cron expression, or never fires. "
                "Specify minute, hour, day, month and weekday, as in '15 18 * * 1-5'."
            ) from None
    return schedules if source_schedule.is_active else []


def find_overdue_sources(
    settings: Settings, last_fetch_times: Mapping[str, dt.datetime | None], now: dt.datetime
) -> list[str]:
    """Return the names of the enabled sources with no successful last fetch, or a fire time since it started.

    Times are time-zone aware. A source without a cron expression is never overdue.
    """

    def is_overdue(source: Source) -> bool:
        schedule = source.get_schedule(settings)
        if (fetched_at := last_fetch_times.get(source.name)) is None:
            return bool(schedule.cron)
        return schedule.is_active and any(
            _compute_next_fire_time(cron, schedule.timezone, fetched_at) <= now for cron in schedule.cron
        )

    return [name for name, source in get_enabled_sources(settings).items() if is_overdue(source)]


def _compute_next_fire_time(cron: str, timezone: str, after: dt.datetime) -> dt.datetime:
    """Return the first fire time later than `after`. Raise `ValueError` if there is none.

    This uses the class of Prefect's scheduler, so the syntax and daylight saving rules are the same.
    """
    start = after.astimezone(dt.UTC) + dt.timedelta(microseconds=1)  # `start` is inclusive
    (fire_time,) = asyncio.run(CronSchedule(cron=cron, timezone=timezone).get_dates(n=1, start=start))
    return fire_time
