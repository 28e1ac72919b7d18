"""The clock that sources read. Tests patch `clock.get_utc_now`, which does not affect the times of runs."""

from eigenhouse.clock import get_utc_now

__all__ = ["get_utc_now"]
