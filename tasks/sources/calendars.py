"""Trading calendars, and the time at which a feed of daily closes becomes stale."""

import datetime as dt
from dataclasses import dataclass
from functools import cache
from zoneinfo import ZoneInfo

lazy import holidays

from eigenhouse.tasks.sources import clock

ONE_DAY = dt.timedelta(days=1)


@dataclass(frozen=True)
class TradingCalendar:
    """Weekdays in the IANA zone `timezone`, except the holidays of any of `market_codes`.

    Attributes:
        government_country: A country whose government's holidays are also closed days.
        publication_lag_days: The number of trading days by which publication follows the close.
    """

    timezone: str
    market_codes: tuple[str, ...]
    government_country: str | None = None
    publication_lag_days: int = 0

    def get_local_time(self) -> dt.datetime:
        """Return the current time in the market's zone."""
        return clock.get_utc_now().replace(tzinfo=dt.UTC).astimezone(ZoneInfo(self.timezone))

    def get_today(self) -> dt.date:
        """Return the current date in the market's zone."""
        return self.get_local_time().date()

    def is_trading_day(self, day: dt.date) -> bool:
        """Return whether `day` is neither a weekend day nor a holiday."""
        return day.weekday() < 5 and day not in _load_holidays(self, day.year)

    def get_next_trading_day(self, day: dt.date) -> dt.date:
        """Return the first trading day after `day`."""
        day += ONE_DAY
        while not self.is_trading_day(day):
            day += ONE_DAY
        return day

    def compute_stale_after(self, last_date: dt.date) -> dt.datetime:
        """Return the local midnight that ends the second trading day after `last_date`, in naive UTC.

        One missing day is tolerated, because the calendar does not list unscheduled closures.
        `publication_lag_days` postpones the result.
        """
        due_date = min(last_date, self.get_today())
        for _ in range(2 + self.publication_lag_days):
            due_date = self.get_next_trading_day(due_date)
        midnight = dt.datetime.combine(due_date + ONE_DAY, dt.time(), ZoneInfo(self.timezone))
        return midnight.astimezone(dt.UTC).replace(tzinfo=None)


@cache
def _load_holidays(calendar: TradingCalendar, year: int) -> frozenset[dt.date]:
    days = {day for code in calendar.market_codes for day in holidays.financial_holidays(code, years=year)}
    if country := calendar.government_country:
        days.update(holidays.country_holidays(country, years=year, categories=("government",)))
    return frozenset(days)


# XNYS adds Good Friday, on which bonds are quoted in some years only.
US_BOND_CALENDAR = TradingCalendar("America/New_York", ("XSIF", "XNYS"))
JSE_CALENDAR = TradingCalendar("Africa/Johannesburg", ("XJSE",))
TARGET_CALENDAR = TradingCalendar("Europe/Berlin", ("XECB",), publication_lag_days=1)
JAPAN_CALENDAR = TradingCalendar("Asia/Tokyo", ("XJPX",), publication_lag_days=1)
# The bond market also closes on 30 September and 11 November, when the stock exchange trades.
CANADA_BOND_CALENDAR = TradingCalendar(
    "America/Toronto", ("XTSE",), government_country="CA", publication_lag_days=1
)
