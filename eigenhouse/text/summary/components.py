"""The summary of the principal components and of the models that use them."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from eigenhouse.text.blocks import Block
from eigenhouse.text.summary.layout import (
    MAX_COLUMNS,
    build_intervals_block,
    build_loadings_block,
    build_table_block,
    describe_omitted,
    filter_equal,
)
from eigenhouse.warehouse.results import FitResult

MIN_SHOWN_COMPONENTS = 6
MAX_CATEGORY_ROWS = 10


def summarize_components(result: FitResult) -> Iterator[Block]:
    record, tables = result.record, result.tables
    if "pca_components" not in tables:
        yield _summarize_scores(result)
        return
    component_count, components = record.components, tables["pca_components"]
    if (intervals := tables.get("eigenvalue_intervals")) is not None:
        components = components.join(intervals.select(["component", "lower", "upper"]), "component").sort_by(
            "component"
        )
    rules = ", ".join(f"{row['rule']} {row['components']}" for row in tables["pca_retention"].to_pylist())
    kind = "Correlation" if record.is_scaled else "Covariance"
    yield build_table_block(
        f"{kind} PCA: {component_count} kept ({record.components_rule}). Rules: {rules}.",
        components,
        ["label", "eigenvalue", "lower", "upper", "variance_share", "cumulative_share"],
        max(component_count + 1, MIN_SHOWN_COMPONENTS),
    )
    loadings = tables["pca_loadings"].slice(0, component_count * record.variables)
    labels = components["label"][:component_count].to_pylist()
    yield build_loadings_block(
        "Correlations with the components", loadings, "component", "correlation", labels
    )
    if (intervals := tables.get("loading_intervals")) is not None and not record.factors:
        yield build_intervals_block(intervals, "pca", "weight")
    if (rotated := tables.get("pca_rotated_loadings")) is not None:
        labels = [f"RC{number}" for number in range(1, component_count + 1)]
        yield build_loadings_block(
            "Rotated components", rotated, "component", "loading", labels, communality=rotated
        )


def summarize_supplementary(result: FitResult) -> Iterator[Block]:
    if (variables := result.tables.get("pca_supplementary_variables")) is not None:
        yield build_table_block(
            "Supplementary variables", variables, ["component", "variable", "correlation"]
        )
    if (categories := result.tables.get("pca_categories")) is not None:
        significant = categories.filter(pc.abs(pc.field("v_test")) > 2)
        if len(significant):
            columns = ["component", "variable", "category", "coordinate", "v_test"]
            yield build_table_block("Categories with |v_test| > 2", significant, columns, MAX_CATEGORY_ROWS)


def summarize_regression(result: FitResult) -> Iterator[Block]:
    if (models := result.tables.get("pcr_models")) is not None:
        columns = ["components", "cv_rmse", "r_squared", "adjusted_r_squared", "sigma"]
        yield build_table_block("Regression on components", filter_equal(models, "is_chosen", True), columns)
        yield build_table_block(
            "Slopes on the original variables", result.tables["pcr_slopes"], ["variable", "slope"]
        )


def _summarize_scores(result: FitResult) -> Block:
    scored = result.tables["analysis_observations"].select(["observation", "scores"]).drop_null()
    labels = [f"PC{number}" for number in range(1, result.record.components + 1)]
    columns = {
        label: pc.list_element(scored["scores"], index) for index, label in enumerate(labels[:MAX_COLUMNS])
    }
    rows = pa.table({"observation": scored["observation"], **columns})
    block = build_table_block(f"Scores, {result.record.components_rule}", rows, rows.column_names)
    return block._replace(footer=[*block.footer, *describe_omitted(labels)])
