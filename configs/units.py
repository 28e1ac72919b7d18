"""The units of yields, and their conversion to basis points."""

BP_PER_PERCENT = 100.0
# A typical daily move above this is implausible in percent, and a smaller one in basis points.
MAX_DAILY_MOVE_PCT = 0.25
TRADING_DAYS_PER_DAY = 252 / 365
# By lower-case spelling of the `unit` option.
BP_PER_UNIT = {
    **dict.fromkeys(("bp", "bps", "basis point", "basis points"), 1.0),
    **dict.fromkeys(("percent", "per cent", "pct", "%", "pp", "percentage points"), BP_PER_PERCENT),
    **dict.fromkeys(("decimal", "fraction"), 10_000.0),
}


def resolve_bp_per_unit(unit: str | None, multiply: float, *, is_percent: bool) -> float | None:
    """Return the basis points in one unit of prepared yields or yield changes, or None if that is unknown.

    `is_percent` states that the input is in percent before `multiply`. It overrides `unit`, which an analysis
    can inherit from one with another `multiply`.
    """
    if not multiply:
        return None
    if is_percent:
        return BP_PER_PERCENT / multiply
    size = BP_PER_UNIT.get((unit or "").strip().casefold())
    return size if size is None or multiply > 0 else -size


def compute_move_limit(interval_days: float) -> float:
    """Return the largest typical move that is plausible in percent, for quotes `interval_days` calendar days apart."""
    return MAX_DAILY_MOVE_PCT * max(1.0, TRADING_DAYS_PER_DAY * interval_days) ** 0.5
