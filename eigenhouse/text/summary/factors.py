"""The summary of the exploratory and confirmatory factor models."""

from collections.abc import Iterator

import pyarrow.compute as pc

from eigenhouse.text.blocks import Block
from eigenhouse.text.summary.layout import (
    build_intervals_block,
    build_loadings_block,
    build_table_block,
    filter_equal,
)
from eigenhouse.warehouse.results import FitResult


def summarize_factors(result: FitResult) -> Iterator[Block]:
    if not (count := result.record.factors):
        if result.record.factors_rule:
            yield Block([f"Factor analysis: no factor retained ({result.record.factors_rule})."])
        return
    tables, models = result.tables, result.tables["fa_models"]
    method = f"{models['method'][0]}, {models['rotation'][0]}"
    title = f"Factor analysis ({method}): {count} chosen ({result.record.factors_rule})."
    if (retention := tables.get("fa_retention")) is not None:
        rules = retention.select(["rule", "factors", "note"]).to_pylist()
        title += f" Rules: {', '.join(_describe_rule(**rule) for rule in rules)}."
    columns = ["factors", "chi_square", "dof", "p_value", "rmsea", "tli", "bic"]
    yield build_table_block(title, models, columns, len(models))
    variables = filter_equal(tables["fa_variables"], "factors", count)
    labels = [f"F{number}" for number in range(1, count + 1)]
    loadings = filter_equal(tables["fa_loadings"], "factors", count)
    block = build_loadings_block(
        "Factor loadings", loadings, "factor", "loading", labels, uniqueness=variables
    )
    if heywood_names := filter_equal(variables, "is_heywood", True)["variable"].to_pylist():
        block = block._replace(footer=[*block.footer, f"Heywood cases: {', '.join(heywood_names)}."])
    yield block
    if (intervals := tables.get("loading_intervals")) is not None:
        yield build_intervals_block(intervals, "fa", "loading")
    if "fa_variance" in tables:
        yield _summarize_scales(result, count)
    correlations = filter_equal(tables["fa_correlations"], "factors", count)
    oblique = correlations.filter(
        (pc.field("factor") < pc.field("other_factor")) & (pc.field("correlation") != 0)
    )
    if len(oblique):
        yield build_table_block("Factor correlations", oblique, ["factor", "other_factor", "correlation"])


def summarize_confirmatory(result: FitResult) -> Iterator[Block]:
    if (model := result.tables.get("cfa_models")) is not None:
        yield build_table_block("Confirmatory model", model, model.column_names)
        columns = ["factor", "variable", "loading", "estimate", "std_error"]
        yield build_table_block("Confirmatory loadings", result.tables["cfa_loadings"], columns)


def _describe_rule(rule: str, factors: int | None, note: str | None) -> str:
    return f"{rule} {'none' if factors is None else factors}" + (f" ({note.rstrip('.')})" if note else "")


def _summarize_scales(result: FitResult, factor_count: int) -> Block:
    rows = filter_equal(result.tables["fa_variance"], "factors", factor_count)
    if (reliability := result.tables.get("reliability")) is not None:
        rows = rows.join(reliability, "factor").sort_by("factor")
    columns = [
        "factor",
        "sum_of_squares",
        "variance_share",
        "cumulative_share",
        "items",
        "alpha",
        "standardised_alpha",
        "omega",
    ]
    block = build_table_block("Variance explained and reliability", rows, columns, factor_count)
    if (items := result.tables.get("reliability_items")) is None:
        return block
    reversed_names = filter_equal(items, "is_reversed", True)["variable"].to_pylist()
    return block._replace(footer=[f"Reversed items: {', '.join(reversed_names)}."] if reversed_names else [])
