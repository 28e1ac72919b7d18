"""Comparison of two homes' yields and current fits, up to the sign of each component."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from eigenhouse.warehouse.schema.catalog import TABLES
from eigenhouse.warehouse.schema.fits import FITS
from eigenhouse.warehouse.schema.pca import PCA_SCORES
from eigenhouse.warehouse.schema.relations import Lifecycle, Relation, Table
from eigenhouse.warehouse.schema.sources import CURVE_QUOTES, TREASURY_YIELDS
from tests.support import query_frame, use_home

RESULT_TABLES = [
    table for table in TABLES.values() if table.lifecycle in (Lifecycle.CURRENT, Lifecycle.ROLLING)
]
RELATIONS = (TREASURY_YIELDS, CURVE_QUOTES, FITS, *RESULT_TABLES, PCA_SCORES)
PROVENANCE_COLUMNS = {"fit_id", "run_id", "input_run_id", "fitted_at", "seen_at"}
LIST_COLUMNS = {"scores"}  # compared through the rows of pca_scores
SIGNED_COLUMNS = {"weight", "correlation", "coordinate", "score", "estimate", "loading", "congruence"}
# Rows with equal values in these columns belong to one axis, and therefore share a sign.
AXIS_COLUMNS = ["analysis", "component", "as_of", "model", "period", "other_period"]


class Comparison(NamedTuple):
    """`max_difference` is relative for values above 1, and infinite if row counts, nulls or non-floats differ."""

    name: str
    row_count: int
    max_difference: float
    column: str


def compare_homes(actual_home: Path, expected_home: Path) -> list[Comparison]:
    """Return a comparison for each relation that has rows in either home."""
    comparisons = []
    for relation in RELATIONS:
        actual = _read_sorted(actual_home, relation)
        expected = _read_sorted(expected_home, relation)
        if len(actual) or len(expected):
            comparisons.append(_compare_frames(relation.name, actual, expected))
    return comparisons


def _read_sorted(home: Path, relation: Relation) -> pd.DataFrame:
    columns = [name for name in relation.column_names if name not in PROVENANCE_COLUMNS | LIST_COLUMNS]
    key = relation.key if isinstance(relation, Table) else ("observation", "component")
    sort_columns = [name for name in ("analysis", *key) if name in columns]
    where_clause = "WHERE is_current" if relation is FITS else ""
    with use_home(home):
        frame = query_frame(f"FROM {relation.name} {where_clause}")
    return frame[columns].sort_values(list(dict.fromkeys(sort_columns)), ignore_index=True)


def _compare_frames(name: str, actual: pd.DataFrame, expected: pd.DataFrame) -> Comparison:
    if len(actual) != len(expected):
        return Comparison(name, len(actual), np.inf, "the row count")
    differences = {column: _compute_max_difference(actual, expected, column) for column in actual.columns}
    worst_column = max(differences, key=differences.__getitem__)
    return Comparison(name, len(actual), differences[worst_column], worst_column)


def _compute_max_difference(actual: pd.DataFrame, expected: pd.DataFrame, column: str) -> float:
    left, right = actual[column], expected[column]
    if left.equals(right):
        return 0.0
    if left.dtype != float or not left.isna().equals(right.isna()):
        return np.inf
    if column in SIGNED_COLUMNS and "component" in actual:
        axes = [actual[name] for name in AXIS_COLUMNS if name in actual]
        left = left.where((left * right).groupby(axes, dropna=False).transform("sum") >= 0, -left)
    return float(((left - right).abs() / right.abs().clip(lower=1)).max())
