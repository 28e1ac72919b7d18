"""Serialize data, SQL and script hashes for the HTML page, so that no user text is parsed as markup."""

import base64
import gzip
import hashlib
import math
import re
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from markupsafe import Markup

from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.report.document import Card
from eigenhouse.tasks.report.plotting.charts import Figure

SIGNIFICANT_DIGITS = 5
# Higher levels take several times as long on digits, and save under 5%.
COMPRESSION_LEVEL = 4
DAY_MS = 86_400_000
# A string literal (group 1), or a line break with any blank lines and up to 8 spaces after it.
_LITERAL_OR_INDENTATION = re.compile(r"('[^']*')|\n(?:\s*\n)? {0,8}")


def serialize_card(card: Card) -> str:
    """Serialize the data from which the browser renders `card`, as compressed JSON."""
    content: dict[str, object]
    if card.plane:  # The browser derives the figure from the plane.
        content = {"plane": card.plane}
    elif card.search_index:
        content = {"searchIndex": card.search_index}
    else:
        captions = [card.get_caption(option)._asdict() for option in card.figures]
        content = {"captions": captions, **_pack_figures(list(card.figures.values()))}
    return compress_bytes(msgspec.json.encode(_round_floats(content)))


def compress_bytes(content: bytes) -> str:
    """Return `content` as base64 of gzip, which contains no markup."""
    return base64.b64encode(gzip.compress(content, COMPRESSION_LEVEL, mtime=0)).decode()


def serialize_json(value: object) -> Markup:
    """Serialize `value` for a `<script>` element, with rounded lists and null for non-finite floats.

    `<` is escaped, so the text can neither close the element nor open a comment in it.
    """
    return Markup(msgspec.json.encode(_round_floats(value)).decode().replace("<", "\\u003c"))


def _pack_figures(figures: Sequence[Figure]) -> dict[str, object]:
    """Replace the `x` of each trace on a date axis by an index into a list of distinct, packed `timestamps`."""
    indices: dict[bytes, int] = {}
    packed_figures = []
    for figure in figures:
        traces = figure["data"]
        if figure["layout"].get("xaxis", {}).get("type") == "date":
            keys = [np.asarray(trace["x"], "datetime64[ms]").tobytes() for trace in traces]
            traces = [
                trace | {"x": {"timestamps": indices.setdefault(key, len(indices))}}
                for trace, key in zip(traces, keys, strict=True)
            ]
        packed_figures.append({"data": traces, "layout": figure["layout"]})
    return {"figures": packed_figures, "timestamps": list(map(_pack_timestamps, indices))}


def _pack_timestamps(timestamps: bytes) -> dict[str, object]:
    """Encode datetime64[ms] as differences in days, seconds or milliseconds, which compress to almost nothing."""
    times_ms = np.frombuffer(timestamps, np.int64)
    unit_ms = next(unit for unit in (DAY_MS, 1000, 1) if not (times_ms % unit).any())
    return {"unitMs": unit_ms, "differences": np.diff(times_ms // unit_ms, prepend=0).tolist()}


def _round_floats(value: Any) -> object:
    if isinstance(value, dict):
        return {key: _round_floats(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return _round_numbers(value)
    if not isinstance(value, list | tuple):
        return value
    item_types = set(map(type, value))
    if item_types <= {str, int, type(None)}:
        return value
    if item_types <= {float, int, type(None)}:
        return _round_numbers(value)
    return [_round_floats(item) for item in value]


def _round_numbers(values: Sequence[float | None] | FloatArray) -> list[float]:
    """Keep `SIGNIFICANT_DIGITS` digits of the range, so that values with a large offset stay distinct.

    None becomes NaN, which the encoder writes as null.
    """
    numbers = np.array(values, float)
    finite_numbers = numbers[np.isfinite(numbers)]
    low, high = (finite_numbers.min(), finite_numbers.max()) if len(finite_numbers) else (0, 0)
    extra_digits = math.ceil(math.log10(max(-low, high) / (high - low) / 10)) if high > low else 0
    with np.errstate(all="ignore"):
        decimals = SIGNIFICANT_DIGITS - 1 + max(extra_digits, 0) - np.floor(np.log10(np.abs(numbers)))
        scales = 10.0 ** np.abs(decimals)
        rounded = np.where(
            decimals >= 0, np.rint(numbers * scales) / scales, np.rint(numbers / scales) * scales
        )
    return np.where(np.isfinite(rounded), rounded, numbers).tolist()


def format_queries(queries: Sequence[str]) -> str:
    """Join `queries` into a script without the Python source's indentation. String literals are unchanged."""
    return "\n\n".join(
        _LITERAL_OR_INDENTATION.sub(lambda match: match[1] or "\n", sql).strip() + ";" for sql in queries
    )


def compute_script_hash(script: bytes) -> str:
    """Return the source expression that allows the inline `script` in a content security policy."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script).digest()).decode()}'"


def build_content_security_policy(*script_hashes: str) -> str:
    """Build a policy that allows only the scripts with `script_hashes` and no network request.

    Plotly needs 'unsafe-eval' for 3-D scenes, `data:` images for heatmaps and `blob:` images for export.
    """
    return (
        f"default-src 'none'; script-src {' '.join(script_hashes)} 'unsafe-eval'; style-src 'unsafe-inline'; "
        "img-src data: blob:; base-uri 'none'; form-action 'none'"
    )
