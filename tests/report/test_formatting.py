"""Escaping, rounding and formatting of names and numbers."""

import html
import json

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from eigenhouse.tasks.report.embedding import format_queries, serialize_json
from eigenhouse.tasks.report.formatting import escape_label, format_percent, truncate_text

NAMES = st.text("<>&%{}$/\\'\"!-;# ab", max_size=40)


@given(NAMES)
@example("<b>&lt;%{x}</b>")
def test_escape_label_removes_special_characters_and_round_trips(name):
    assert not set(escape_label(name)) & set("<>{}$")
    assert html.unescape(escape_label(name)) == name


@given(NAMES)
@example("</script><!--")
def test_serialized_json_cannot_close_script_element(name):
    text = serialize_json({name: [name]})
    assert "<" not in text
    assert json.loads(text) == {name: [name]}


@pytest.mark.parametrize(("offset", "spread"), [(0, 1), (0, 1e-100), (0, 1e100), (1e9, 1e-3), (-5e4, 1)])
def test_rounding_error_is_small_relative_to_range(offset, spread):
    values = offset + spread * np.random.default_rng(0).normal(size=50)
    assert np.abs(json.loads(serialize_json(values.tolist())) - values).max() < 1e-3 * np.ptp(values)


def test_non_finite_values_serialize_as_null():
    assert json.loads(serialize_json([[1.5, float("nan"), None, float("inf")], [0.0], []])) == [
        [1.5, None, None, None],
        [0],
        [],
    ]


def test_format_queries_dedents_outside_string_literals():
    queries = ["\n        SELECT 'it''s\n        two lines'\n          FROM t"]
    assert format_queries(queries) == "SELECT 'it''s\n        two lines'\n  FROM t;"


@pytest.mark.parametrize(
    ("share", "expected"),
    [
        (0, "0%"),
        (1e-5, "under 0.1%"),
        (0.044, "4.4%"),
        (0.614, "61%"),
        (0.996, "99.6%"),
        (0.9999, "over 99.9%"),
        (1, "100%"),
    ],
)
def test_format_percent_never_rounds_to_0_or_100(share, expected):
    assert format_percent(share) == expected


def test_truncate_text_preserves_prefix_and_suffix():
    assert truncate_text("a long name that ends in 12", 12) == "a long …n 12"
