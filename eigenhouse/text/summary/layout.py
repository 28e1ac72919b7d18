"""Lays out result tables as summary blocks. Whatever is omitted for length is announced in the footer."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigenhouse.text.blocks import Block
from eigenhouse.text.tables import SignificantFloat

MIN_SHOWN_LOADING = 0.3
MAX_ROWS = 40
MAX_COLUMNS = 16
# These columns are in the input's units or can be tiny, so fixed decimals could print a nonzero value as 0.000.
SIGNIFICANT_COLUMNS = {
    "eigenvalue", "lower", "upper", "estimate", "std_error", "slope", "cv_rmse", "sigma", "within_ss",
    "total_within_ss", "coordinate", "p_value",
}  # fmt: skip


def build_table_block(title: str, rows: pa.Table, columns: Sequence[str], max_rows: int = MAX_ROWS) -> Block:
    """Show the first `max_rows` rows of those `columns` that have any value."""
    columns = [name for name in columns if name in rows.column_names and rows[name].null_count < len(rows)]
    cells = [
        [
            SignificantFloat(value) if isinstance(value, float) and name in SIGNIFICANT_COLUMNS else value
            for name, value in row.items()
        ]
        for row in rows.select(columns).slice(0, max_rows).to_pylist()
    ]
    footer = [f"... and {len(rows) - max_rows:,} more"] if len(rows) > max_rows else []
    return Block([title], columns, cells, footer=footer)


def build_loadings_block(
    title: str,
    rows: pa.Table,
    component_column: str,
    value_column: str,
    labels: Sequence[str],
    **extra_columns: pa.Table,
) -> Block:
    """Group the variables by their largest absolute loading, descending, and leave small loadings blank.

    Beyond `MAX_ROWS` variables, each component keeps its strongest ones.
    """
    long = rows.select(["variable", component_column, value_column]).to_pandas()
    wide = long.pivot(index="variable", columns=component_column, values=value_column)
    wide = wide[long[component_column].unique()].fillna(0)
    magnitudes = wide.abs().to_numpy()
    order = np.lexsort([-magnitudes.max(axis=1), magnitudes.argmax(axis=1)])
    groups = magnitudes.argmax(axis=1)[order]
    ranks = np.arange(len(order)) - np.searchsorted(groups, groups)
    wide = wide.iloc[order[np.sort(ranks.argsort(kind="stable")[:MAX_ROWS])], :MAX_COLUMNS]
    extras = [
        dict(zip(source["variable"].to_pylist(), source[name].to_pylist(), strict=True))
        for name, source in extra_columns.items()
    ]
    cells = [
        [
            variable,
            *(float(value) if abs(value) >= MIN_SHOWN_LOADING else None for value in values),
            *(extra[variable] for extra in extras),
        ]
        for variable, values in zip(wide.index, wide.to_numpy(), strict=True)
    ]
    footer = [f"... and {len(order) - MAX_ROWS:,} more variables"] if len(order) > MAX_ROWS else []
    header = ["variable", *labels[:MAX_COLUMNS], *extra_columns]
    return Block(
        [f"{title} (blank below {MIN_SHOWN_LOADING})"], header, cells, 2, footer + describe_omitted(labels)
    )


def build_intervals_block(intervals: pa.Table, model: str, title: str) -> Block:
    """Show each variable's largest coefficient in `model` with its bootstrap interval."""
    frame = filter_equal(intervals, "model", model).to_pandas()
    strongest = frame.sort_values("estimate", key=abs, ascending=False).drop_duplicates("variable")
    rows = pa.Table.from_pandas(strongest.sort_values("component", kind="stable"))
    columns = ["component", "variable", "estimate", "lower", "upper"]
    return build_table_block(
        f"95% intervals of each variable's largest {title} (all are in loading_intervals)", rows, columns
    )


def describe_omitted(labels: Sequence[str]) -> list[str]:
    """Return the footer for the columns past `MAX_COLUMNS`."""
    if len(labels) <= MAX_COLUMNS:
        return []
    return [f"Not shown: {labels[MAX_COLUMNS]} to {labels[-1]}, which are in the result tables."]


def filter_equal(rows: pa.Table, column: str, value: object) -> pa.Table:
    """Return the rows whose `column` equals `value`."""
    return rows.filter(pc.equal(rows[column], value))
