"""Describes the retained components by the active variables, supplementary variables and categories."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc
lazy import pandas as pd

from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.models.base import ModelOutput
from eigenhouse.tasks.models.context import FitContext
from eigenhouse.tasks.models.tables import Vector, build_long_table, build_ordinals
from eigenhouse.tasks.preprocessing.dataset import to_text_array
from eigenhouse.tasks.stats.pca.supplementary import (
    SIGNIFICANCE_LEVEL,
    compute_correlation_p_values,
    describe_categories,
    project_categories,
    project_variables,
)
from eigenhouse.warehouse.schema.pca import PCA_CATEGORIES, PCA_DESCRIPTIONS, PCA_SUPPLEMENTARY_VARIABLES

TABLES = (PCA_DESCRIPTIONS, PCA_SUPPLEMENTARY_VARIABLES, PCA_CATEGORIES)


def fit_model(context: FitContext) -> ModelOutput:
    """Project the supplementary columns, and list the significant associations, as FactoMineR's `dimdesc` does."""
    pca, dataset, output = context.pca, context.dataset, ModelOutput()
    scores = context.scores[dataset.active_among_scored]
    components = build_ordinals(context.component_count)

    def add_descriptions(
        kind: str, labels: Mapping[str, Vector], estimates: FloatArray, p_values: FloatArray
    ) -> None:
        rows = build_long_table(
            labels, {"component": components, "kind": kind}, estimate=estimates, p_value=p_values
        )
        output.add_rows(PCA_DESCRIPTIONS, rows.filter(pc.less_equal(rows["p_value"], SIGNIFICANCE_LEVEL)))

    correlations = pca.variable_correlations[:, : context.component_count]
    p_values = compute_correlation_p_values(correlations, pca.moments.sample_size)
    add_descriptions("numeric", {"variable": dataset.variable_names}, correlations, p_values)
    if dataset.matrix is not None:
        return output
    if dataset.roles.extra:
        extra_values = dataset.numeric_values[dataset.active_rows, len(dataset.variable_names) :]
        supplementary = project_variables(pca, scores, extra_values)
        variable_labels = {"variable": dataset.roles.extra}
        output.add_rows(
            PCA_SUPPLEMENTARY_VARIABLES,
            build_long_table(
                variable_labels,
                {"component": components},
                correlation=supplementary.correlations,
                cos2=supplementary.cos2,
            ),
        )
        p_values = compute_correlation_p_values(supplementary.correlations, supplementary.row_counts)
        add_descriptions("numeric", variable_labels, supplementary.correlations, p_values)
    for name in dataset.roles.categories:
        codes, levels = pd.factorize(dataset.labels[name].iloc[dataset.active_rows], sort=True)
        if not len(levels):
            continue
        categories = project_categories(pca, context.active_values, scores, codes)
        category_labels = {
            "variable": pa.repeat(name, len(levels)),
            "category": to_text_array(pd.Index(levels)),
        }
        output.add_rows(
            PCA_CATEGORIES,
            build_long_table(
                category_labels | {"size": categories.sizes},
                {"component": components, "eta2": categories.eta2},
                coordinate=categories.coordinates,
                cos2=categories.cos2,
                v_test=categories.v_tests,
            ),
        )
        tests = describe_categories(categories)
        add_descriptions("categorical", {"variable": [name]}, tests.r_squared[None], tests.p_value[None])
        add_descriptions("category", category_labels, tests.estimates, tests.category_p_values)
    return output
