"""Principal component analysis: the components, their loadings and their rotation."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from eigenhouse.arrays import BoolArray, FloatArray
from eigenhouse.configs.analysis import CURVE_LABELS
from eigenhouse.errors import FitError
from eigenhouse.tasks.models.alignment import build_drift_rows, compute_alignment_signs
from eigenhouse.tasks.models.base import ModelOutput
from eigenhouse.tasks.models.context import FitContext, ScoringContext
from eigenhouse.tasks.models.tables import build_long_table, build_ordinals, build_table
from eigenhouse.tasks.preprocessing.dataset import RowRole
from eigenhouse.tasks.stats.linalg import project_rows
from eigenhouse.tasks.stats.outliers import OUTLIER_P_VALUE, find_dominant_rows
from eigenhouse.tasks.stats.pca.fit import PcaFit
from eigenhouse.tasks.stats.pca.retention import RetentionRule
from eigenhouse.tasks.stats.pca.signs import compute_congruence, flag_near_ties, orient_fit
from eigenhouse.warehouse.schema.history import FIT_DRIFT
from eigenhouse.warehouse.schema.pca import (
    DOMINANT_OBSERVATIONS,
    PCA_COMPONENTS,
    PCA_LOADINGS,
    PCA_RETENTION,
    PCA_ROTATED_CORRELATIONS,
    PCA_ROTATED_LOADINGS,
    PCA_ROTATED_SCORES,
)
lazy from eigenhouse.tasks.stats.rotation.components import rotate_components

TABLES = (
    PCA_RETENTION,
    PCA_COMPONENTS,
    PCA_LOADINGS,
    DOMINANT_OBSERVATIONS,
    PCA_ROTATED_LOADINGS,
    PCA_ROTATED_CORRELATIONS,
    PCA_ROTATED_SCORES,
    FIT_DRIFT,
)

MODEL_LABEL = "pca"
MAX_COMPARED_COMPONENTS = 10


@dataclass(frozen=True)
class PcaLoadingEstimator:
    """The `LoadingEstimator` for the full-sample eigenvectors `reference_weights` (variables, k)."""

    model_label: ClassVar[str] = MODEL_LABEL

    reference_weights: FloatArray
    tenor_months: FloatArray | None

    def estimate_loadings(self, pca: PcaFit) -> tuple[FloatArray, FloatArray]:
        """Return the first k eigenvectors and variance shares. Raise `FitError` if the rank is below k."""
        component_count = self.reference_weights.shape[1]
        if pca.rank < component_count:
            raise FitError(f"Its rank is {pca.rank}, and {component_count} components are required.")
        return pca.weights[:, :component_count], pca.shares[:component_count]

    def orient_loadings(self, loadings: FloatArray) -> FloatArray:
        """Fix the signs by curve shape where there is one, else by agreement with the full sample."""
        return loadings * orient_fit(loadings, self.tenor_months, self.reference_weights).signs[:, None]


def fit_model(context: FitContext) -> ModelOutput:
    """Tabulate the context's PCA, and rotate its retained components if `rotate_components` is set."""
    pca, dataset, previous = context.pca, context.dataset, context.previous
    retained_count = context.component_count
    compared_weights = pca.weights[:, : min(retained_count, MAX_COMPARED_COMPONENTS)]
    output = ModelOutput(loading_estimator=PcaLoadingEstimator(compared_weights, dataset.tenor_months))
    _add_retention(output, context)
    components = build_ordinals(len(pca.eigenvalues))
    is_near_tie = flag_near_ties(pca.eigenvalues, pca.moments.sample_size)
    active_scores = context.scores[dataset.active_among_scored]
    sums_of_squares = pca.compute_sums_of_squares(active_scores) if len(active_scores) else np.zeros(0)
    for row, component, share in find_dominant_rows(pca, active_scores, OUTLIER_P_VALUE):
        index = int(np.flatnonzero(dataset.row_roles == RowRole.ACTIVE)[row])
        output.add_rows(
            DOMINANT_OBSERVATIONS,
            build_table(
                observation=dataset.ids[index].as_py(), component=component + 1, contribution_pct=100 * share
            ),
        )
    output.add_rows(
        PCA_COMPONENTS,
        build_table(
            component=components,
            label=label_components(context.has_shape, is_near_tie),
            eigenvalue=pca.eigenvalues,
            variance_share=pca.shares,
            cumulative_share=np.cumsum(pca.shares),
            parallel_threshold=context.retention.parallel.thresholds,
            kaiser_threshold=context.retention.kaiser_threshold,
            is_retained=components <= retained_count,
            sum_of_squares=np.pad(
                sums_of_squares, (0, len(components) - len(sums_of_squares)), constant_values=np.nan
            ),
            has_shape=mask_shape_flags(context.has_shape, is_curve=dataset.is_curve),
            is_near_tie=is_near_tie,
        ),
    )
    output.add_rows(
        PCA_LOADINGS,
        build_long_table(
            {"variable": dataset.variable_names},
            {"component": components},
            weight=pca.weights,
            correlation=pca.variable_correlations,
            coordinate=pca.variable_coordinates,
            cos2=pca.variable_cos2,
            contribution_pct=pca.variable_contributions_pct,
        ),
    )
    previous_weights = previous.align_rows(previous.weights, dataset.variable_names) if previous else None
    if previous_weights is not None:
        congruences = compute_congruence(
            pca.weights[:, :retained_count], previous_weights[:, :retained_count]
        )
        output.add_rows(FIT_DRIFT, build_drift_rows(MODEL_LABEL, congruences.diagonal()))
    if context.options.rotate_components != "none":
        _add_rotation(output, context)
    return output


def score_rows(context: ScoringContext) -> ModelOutput:
    """Record the reference PCA's settings. The scores are a column of `analysis_observations`."""
    record = context.reference.record
    return ModelOutput(
        fit_fields={
            "is_scaled": record.is_scaled,
            "is_curve": record.is_curve,
            "components": record.components,
            "components_rule": f"as fit {record.fit_id} of {record.analysis}",
        }
    )


def label_components(has_shape: BoolArray, is_near_tie: BoolArray) -> NDArray[np.str_]:
    """Return a yield-curve label for each component that has its shape and no near tie, else `PC<n>`.

    All arrays have the shape (..., components).
    """
    component_count = has_shape.shape[-1]
    default_labels = [f"PC{number}" for number in range(1, component_count + 1)]
    curve_labels = [*CURVE_LABELS, *default_labels[len(CURVE_LABELS) :]][:component_count]
    return np.where(has_shape & ~is_near_tie, curve_labels, default_labels)


def mask_shape_flags(has_shape: BoolArray, *, is_curve: bool) -> np.ma.MaskedArray:
    """Return `has_shape` (..., components), masked for components without a yield-curve label."""
    has_curve_label = np.arange(has_shape.shape[-1]) < (len(CURVE_LABELS) if is_curve else 0)
    return np.ma.masked_array(has_shape, np.broadcast_to(~has_curve_label, has_shape.shape))


def _add_retention(output: ModelOutput, context: FitContext) -> None:
    options, counts = context.options, context.retention.counts
    rule_count = counts[RetentionRule(options.retention)]
    is_rule_decisive = options.components == "auto" and rule_count == context.component_count
    if options.components != "auto":
        rule = "stated"
    elif is_rule_decisive:
        rule = options.retention
    else:
        rule = f"minimum, where {options.retention} gives {rule_count}"
    output.fit_fields.update(
        is_scaled=options.scale,
        is_curve=context.dataset.is_curve,
        components=context.component_count,
        components_rule=rule,
    )
    output.add_rows(
        PCA_RETENTION,
        build_table(
            rule=list(counts),
            components=list(counts.values()),
            is_decisive=[is_rule_decisive and name == options.retention for name in counts],
        ),
    )


def _add_rotation(output: ModelOutput, context: FitContext) -> None:
    pca, options, dataset, previous = context.pca, context.options, context.dataset, context.previous
    component_count = context.component_count
    rotated = rotate_components(
        pca.eigenvalues[:component_count],
        pca.weights[:, :component_count],
        options.rotate_components,
        kaiser=options.kaiser,
        seed=options.seed,
    )
    previous_loadings = (
        previous.align_rows(previous.rotated_loadings, dataset.variable_names) if previous else None
    )
    rotated = rotated.reorder_columns(
        np.arange(component_count), compute_alignment_signs(rotated.loadings, previous_loadings)
    )
    components = build_ordinals(component_count)
    output.add_rows(
        PCA_ROTATED_LOADINGS,
        build_long_table(
            {"variable": dataset.variable_names, "communality": rotated.communalities},
            {"component": components},
            loading=rotated.loadings,
            score_weight=rotated.weights,
        ),
    )
    output.add_rows(
        PCA_ROTATED_CORRELATIONS,
        build_long_table(
            {"other_component": components},
            {"component": components},
            correlation=rotated.rotated.correlations,
        ),
    )
    scores = project_rows(
        context.scored_values, pca.center, rotated.weights / pca.scale[:, None], fill_missing=pca.is_pairwise
    )
    output.add_rows(
        PCA_ROTATED_SCORES,
        build_long_table({"observation": dataset.scored_ids}, {"component": components}, score=scores),
    )
