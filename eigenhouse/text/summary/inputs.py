"""The summary of a fit's input and diagnostics."""

from collections.abc import Iterator

from eigenhouse.text.blocks import Block
from eigenhouse.text.summary.layout import filter_equal
from eigenhouse.warehouse.results import FitResult

MAX_OUTLIERS = 5


def summarize_input(name: str, result: FitResult) -> Block:
    """Name any row that dominates a component, then give the counts, the unfitted columns and the notes."""
    record, variables = result.record, result.tables["analysis_variables"]
    span = f", {record.first_observation} to {record.last_observation}" if record.is_dated else ""
    plural = "s" * (record.variables > 1)
    headline = f"{name}: {record.rows_used:,} rows of {record.variables:,} variable{plural}{span}."
    for count, label in (
        (record.values_missing, "Missing values"),
        (record.rows_dropped, "Incomplete rows dropped"),
        (record.rows_excluded, "Rows excluded"),
        (record.values_capped, "Values capped"),
    ):
        headline += f" {label}: {count:,}." if count else ""
    lines = [*_describe_dominant_rows(result), headline]
    for role, label in (("category", "Categories"), ("label", "Labels"), ("supplementary", "Supplementary")):
        if names := filter_equal(variables, "role", role)["variable"].to_pylist():
            lines.append(f"{label}, not fitted: {', '.join(names)}.")
    return Block([*lines, *(record.notes or "").splitlines()])


def summarize_diagnostics(result: FitResult) -> Iterator[Block]:
    if "diagnostics" not in result.tables:
        return
    [diagnostics] = result.tables["diagnostics"].to_pylist()
    sentences = [] if diagnostics["kmo"] is None else [f"KMO {diagnostics['kmo']:.2f}."]
    if diagnostics["bartlett_chi_square"] is not None:
        sentences.append(
            f"Bartlett's chi-square {diagnostics['bartlett_chi_square']:,.1f} on "
            f"{diagnostics['bartlett_dof']} df, p = {diagnostics['bartlett_p_value']:.3g}."
        )
    lines = [" ".join(sentences)] if sentences else []
    if (observations := result.tables.get("analysis_observations")) is not None:
        outliers = filter_equal(
            observations.select(["observation", "mahalanobis_d2", "is_outlier"]), "is_outlier", True
        )
        largest = outliers.sort_by([("mahalanobis_d2", "descending")])["observation"][
            :MAX_OUTLIERS
        ].to_pylist()
        lines.append(
            f"Mahalanobis outliers: {len(outliers):,}"
            + (f", largest: {', '.join(largest)}." if largest else ".")
        )
    if lines:
        yield Block(lines)


def _describe_dominant_rows(result: FitResult) -> Iterator[str]:
    if (rows := result.tables.get("dominant_observations")) is not None:
        for row in rows.to_pylist():
            yield (
                f"Row {row['observation']} alone contributes {row['contribution_pct']:.0f}% of the variance of "
                f"PC{row['component']}. Check its values."
            )
