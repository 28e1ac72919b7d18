import datetime as dt
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from eigenhouse.tasks.sources import clock
from eigenhouse.tasks.sources.calendars import JSE_CALENDAR, US_BOND_CALENDAR
from eigenhouse.tasks.sources.treasury.plan import find_last_gap_end
from tests.servers.treasury import read_real_history
from tests.shared_data import get_shared_path


@pytest.fixture(autouse=True)
def fixed_clock(monkeypatch):
    monkeypatch.setattr(clock, "get_utc_now", lambda: dt.datetime(2026, 12, 1, 12))


@pytest.mark.parametrize(
    ("calendar", "last_date", "expected"),
    [
        (US_BOND_CALENDAR, "2024-06-03", "2024-06-06 04:00"),
        (US_BOND_CALENDAR, "2024-06-07", "2024-06-12 04:00"),  # a weekend
        (US_BOND_CALENDAR, "2024-10-11", "2024-10-17 04:00"),  # Columbus Day, a holiday for bonds only
        (US_BOND_CALENDAR, "2023-04-06", "2023-04-12 04:00"),  # a Good Friday that had rows
        (US_BOND_CALENDAR, "2024-12-30", "2025-01-03 05:00"),
        (US_BOND_CALENDAR, "2030-01-01", "2026-12-04 05:00"),  # a future date counts as today
        (JSE_CALENDAR, "2024-03-28", "2024-04-03 22:00"),  # Good Friday and Family Day
    ],
)
def test_stale_after_is_end_of_second_trading_day(calendar, last_date, expected):
    assert calendar.compute_stale_after(dt.date.fromisoformat(last_date)) == dt.datetime.fromisoformat(
        expected
    )


def find_false_alarms(calendar, days, publication_time):
    def get_publication_time(day):
        return dt.datetime.combine(day, publication_time, ZoneInfo(calendar.timezone))

    return [
        day
        for day, next_day in pairwise(days)
        if calendar.compute_stale_after(day).replace(tzinfo=dt.UTC) < get_publication_time(next_day)
    ]


def test_real_treasury_history_is_never_stale_and_has_no_gap():
    days = list(read_real_history().dropna(how="all").index.date)
    assert len(days) == 9203
    assert find_false_alarms(US_BOND_CALENDAR, days, dt.time(23)) == []
    assert not any(find_last_gap_end([d for d in days if d.year == year], year) for year in range(1990, 2026))


def test_real_top_40_history_is_never_stale():
    lines = (
        get_shared_path("jse/investing_top40_2015_2026.csv").read_text(encoding="utf-8-sig").splitlines()[1:]
    )
    days = sorted(dt.datetime.strptime(line.split(",")[0].strip('"'), "%m/%d/%Y").date() for line in lines)
    assert len(days) == 2811
    assert find_false_alarms(JSE_CALENDAR, days, dt.time(19)) == []
