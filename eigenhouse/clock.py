"""The current time."""

import datetime as dt


def get_utc_now() -> dt.datetime:
    """Return the current time as naive UTC, which is how the warehouse stores times."""
    return dt.datetime.now(dt.UTC).replace(tzinfo=None)
