"""Format numbers, dates and names for display."""

import datetime as dt
from collections.abc import Iterable

# Plotly interprets tags and entities in any label, `%{...}` in hover templates, and `$...$` as TeX.
_PLOTLY_ESCAPES = {ord(char): f"&#{ord(char)};" for char in "&<>{}$"} | dict.fromkeys(range(32), " ")
_IRREGULAR_PLURALS = {"index": "indices", "analysis": "analyses"}


def truncate_text(text: str, max_length: int) -> str:
    """Shorten `text` to `max_length` characters by eliding the middle; long names often differ at the end."""
    suffix_length = max_length // 3
    if len(text) <= max_length:
        return text
    return f"{text[: max_length - suffix_length - 1]}…{text[-suffix_length:]}"


def escape_label(text: str, max_length: int = 90) -> str:
    """Truncate `text` and escape it so that plotly displays it literally."""
    return truncate_text(text, max_length).translate(_PLOTLY_ESCAPES)


def format_percent(share: float) -> str:
    """Format a share in [0, 1]. A share strictly between 0 and 1 never becomes "0%" or "100%"."""
    if 0 < share < 0.0005 or 0.9995 <= share < 1 - 1e-9:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.0%}" if 0.095 <= share < 0.99 or round(share, 9) in (0, 1) else f"{share:.1%}"


def format_number(value: float | None, format_spec: str = "z.2f") -> str:
    """Format `value` with a typographic minus sign, or None as a dash."""
    return "–" if value is None else format(value, format_spec).replace("-", "−")


def format_p_value(value: float | None) -> str:
    """Format a p-value to three decimals, or as "< 0.001"."""
    return "< 0.001" if value is not None and value < 0.001 else format_number(value, ".3f")


def format_plural(noun: str) -> str:
    """Return the plural of `noun`."""
    return _IRREGULAR_PLURALS.get(noun, noun + "s")


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, such as "1 day" or "1,500 indices"."""
    return f"{count:,} {noun if count == 1 else format_plural(noun)}"


def format_date(date: dt.date) -> str:
    """Format `date` as "4 Mar 2024"."""
    return f"{date.day} {date:%b %Y}"


def format_timestamp(timestamp: dt.datetime) -> str:
    """Format a UTC timestamp as "4 Mar 2024, 18:30 UTC"."""
    return f"{format_date(timestamp)}, {timestamp:%H:%M} UTC"


def format_list(items: Iterable[str]) -> str:
    """Join one or more items as "a, b and c"."""
    *leading_items, last_item = items
    return f"{', '.join(leading_items)} and {last_item}" if leading_items else last_item


def join_sentences(*sentences: str) -> str:
    """Join the non-empty sentences with spaces."""
    return " ".join(filter(None, sentences))


def describe_selection_rule(rule: str) -> str:
    """Describe how a count was selected. `rule` is the value of a `_rule` column of `fits`."""
    if rule == "stated":
        return "The count is specified in the settings."
    if rule == "no structure":
        return "No number of clusters fits the data better than it fits noise."
    if rule.startswith("minimum"):
        return "The count is the minimum that the settings allow."
    return f"The count is selected by {'the highest silhouette' if rule == 'silhouette' else rule}."
