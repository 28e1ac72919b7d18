"""Exploratory factor analysis, with the reliability of the chosen factors' scales."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from eigenhouse.arrays import FloatArray
from eigenhouse.configs.analysis import Options
from eigenhouse.tasks.models.alignment import (
    build_drift_rows,
    compute_alignment_signs,
    compute_closest_congruence,
)
from eigenhouse.tasks.models.base import ModelOutput
from eigenhouse.tasks.models.context import FitContext, ScoringContext
from eigenhouse.tasks.models.factor_selection import FactorSelection, fit_factor_count, select_factor_count
from eigenhouse.tasks.models.tables import build_long_table, build_ordinals, build_table
from eigenhouse.tasks.preprocessing.dataset import PreparedDataset
from eigenhouse.tasks.stats.factors.exploratory import FactorFit
from eigenhouse.tasks.stats.factors.reliability import evaluate_scales
from eigenhouse.tasks.stats.factors.replicates import refit_factors
from eigenhouse.tasks.stats.factors.scores import compute_score_weights
from eigenhouse.tasks.stats.intervals import align_replicates
from eigenhouse.tasks.stats.linalg import project_rows
from eigenhouse.tasks.stats.pca.fit import PcaFit
from eigenhouse.tasks.stats.rotation.methods import (
    ROTATION_METHODS,
    RotatedLoadings,
    is_kaiser_normalized,
    rotate_loadings,
    rotate_replicates,
)
from eigenhouse.warehouse.schema.factors import (
    FA_CORRELATIONS,
    FA_EIGENVALUES,
    FA_LOADINGS,
    FA_MODELS,
    FA_RETENTION,
    FA_SCORES,
    FA_VARIABLES,
    FA_VARIANCE,
)
from eigenhouse.warehouse.schema.history import FIT_DRIFT
from eigenhouse.warehouse.schema.uncertainty import RELIABILITY, RELIABILITY_ITEMS

TABLES = (
    FA_MODELS,
    FA_RETENTION,
    FA_EIGENVALUES,
    FA_LOADINGS,
    FA_VARIABLES,
    FA_VARIANCE,
    FA_CORRELATIONS,
    FA_SCORES,
    RELIABILITY,
    RELIABILITY_ITEMS,
    FIT_DRIFT,
)

MODEL_LABEL = "fa"


@dataclass(frozen=True)
class FactorLoadingEstimator:
    """The `LoadingEstimator` for the full-sample rotated loadings `reference_loadings` (variables, k)."""

    model_label: ClassVar[str] = MODEL_LABEL

    reference_loadings: FloatArray
    reference_correlation: FloatArray
    reference_uniquenesses: FloatArray
    variable_names: list[str]
    options: Options

    def estimate_loadings(self, pca: PcaFit) -> tuple[FloatArray, FloatArray]:
        """Fit and rotate k factors, and match their order and signs to the full sample's."""
        fit = fit_factor_count(
            pca.moments, self.variable_names, self.reference_loadings.shape[1], self.options
        )
        [loadings] = align_replicates(
            _rotate_factors(fit, self.options).loadings[None], self.reference_loadings
        )
        return loadings, (loadings**2).mean(axis=0)

    def estimate_replicates(self, correlations: FloatArray) -> FloatArray:
        """Return the aligned loadings (samples, variables, k) of those `correlations` that can be fitted."""
        options, reference = self.options, self.reference_loadings
        loadings = refit_factors(
            correlations,
            self.reference_correlation,
            self.reference_uniquenesses,
            reference.shape[1],
            options.factor_method,
        )
        loadings = rotate_replicates(
            _drop_failed(loadings), reference, options.rotation, kaiser=options.kaiser, seed=options.seed
        )
        return align_replicates(_drop_failed(loadings), reference)

    def orient_loadings(self, loadings: FloatArray) -> FloatArray:
        """Return `loadings` unchanged, because `estimate_loadings` has fixed their signs."""
        return loadings


def fit_model(context: FitContext) -> ModelOutput:
    """Fit and rotate each candidate factor count, and score the rows on the chosen one.

    Raises:
        FitError: The requested count cannot be fitted, or the correlation matrix is singular.
    """
    options, previous, moments = context.options, context.previous, context.pca.moments
    names = context.dataset.variable_names
    selection = select_factor_count(moments, names, options)
    output = ModelOutput(
        fit_fields={"factors": selection.chosen_count, "factors_rule": selection.reason},
        notes=selection.notes,
    )
    _add_retention(output, selection)
    for factor_count, fit in sorted(selection.fits.items()):
        is_chosen = factor_count == selection.chosen_count
        rotated = _rotate_factors(fit, options)
        previous_loadings = (
            previous.align_rows(previous.factor_loadings.get(factor_count), names) if previous else None
        )
        rotated = rotated.reorder_columns(
            np.arange(factor_count), compute_alignment_signs(rotated.loadings, previous_loadings)
        )
        weights = compute_score_weights(moments.correlation, rotated, fit.uniquenesses, options.factor_scores)
        _add_solution(output, context, fit, rotated, weights, is_chosen=is_chosen)
        if not is_chosen:
            continue
        scores = project_rows(
            context.scored_values,
            moments.mean,
            weights / moments.sd[:, None],
            fill_missing=context.pca.is_pairwise,
        )
        _add_scores(output, context.dataset, scores)
        _add_reliability(output, context, rotated.loadings)
        if previous_loadings is not None:
            congruences = compute_closest_congruence(rotated.loadings, previous_loadings)
            output.add_rows(FIT_DRIFT, build_drift_rows(MODEL_LABEL, congruences))
        output.loading_estimator = FactorLoadingEstimator(
            rotated.loadings, moments.correlation, fit.uniquenesses, names, options
        )
    return output


def score_rows(context: ScoringContext) -> ModelOutput:
    """Compute the factor scores of new rows from the reference's moments and score weights."""
    reference, output = context.reference, ModelOutput()
    _add_scores(
        output, context.dataset, context.centered_values / reference.sd @ reference.factor_score_weights
    )
    return output


def _drop_failed(loadings: FloatArray) -> FloatArray:
    return loadings[np.isfinite(loadings).all(axis=(1, 2))]


def _rotate_factors(fit: FactorFit, options: Options) -> RotatedLoadings:
    return rotate_loadings(fit.loadings, options.rotation, kaiser=options.kaiser, seed=options.seed)


def _add_retention(output: ModelOutput, selection: FactorSelection) -> None:
    if (parallel := selection.parallel) is None:
        return
    counts, notes = zip(*selection.rule_counts.values(), strict=True)
    output.add_rows(
        FA_RETENTION,
        build_table(
            rule=list(selection.rule_counts),
            factors=counts,
            is_decisive=[rule == selection.decisive_rule for rule in selection.rule_counts],
            note=notes,
        ),
    )
    output.add_rows(
        FA_EIGENVALUES,
        build_table(
            factor=build_ordinals(len(parallel.eigenvalues)),
            eigenvalue=parallel.eigenvalues,
            parallel_threshold=parallel.thresholds,
        ),
    )


def _add_reliability(output: ModelOutput, context: FitContext, loadings: FloatArray) -> None:
    moments, names = context.pca.moments, context.dataset.variable_names
    rotation = ROTATION_METHODS.get(context.options.rotation)
    scales = evaluate_scales(
        loadings,
        moments.correlation,
        moments.sd,
        has_general_factor=bool(rotation and rotation.has_general_factor),
    )
    output.add_rows(
        RELIABILITY,
        build_table(
            factor=build_ordinals(len(scales)),
            items=[len(scale.items) for scale in scales],
            alpha=[scale.alpha for scale in scales],
            standardised_alpha=[scale.standardized_alpha for scale in scales],
            omega=[scale.omega for scale in scales],
        ),
    )
    for factor, scale in enumerate(scales, start=1):
        output.add_rows(
            RELIABILITY_ITEMS,
            build_table(
                factor=factor,
                variable=[names[index] for index in scale.items],
                is_reversed=scale.is_reversed,
                item_rest_correlation=scale.item_rest_correlations,
                alpha_if_dropped=scale.alphas_if_dropped,
            ),
        )


def _add_solution(
    output: ModelOutput,
    context: FitContext,
    fit: FactorFit,
    rotated: RotatedLoadings,
    weights: FloatArray,
    *,
    is_chosen: bool,
) -> None:
    options, names = context.options, context.dataset.variable_names
    factor_count = rotated.loadings.shape[1]
    factors = build_ordinals(factor_count)
    factor_labels = {"factors": factor_count, "factor": factors}
    output.add_rows(
        FA_MODELS,
        build_table(
            factors=factor_count,
            method=options.factor_method,
            rotation=options.rotation,
            is_kaiser_normalised=is_kaiser_normalized(options.rotation, options.kaiser),
            is_chosen=is_chosen,
            chi_square=fit.chi_square,
            dof=fit.dof,
            p_value=fit.p_value,
            rmsea=fit.rmsea,
            tli=fit.tli,
            bic=fit.bic,
            rms=fit.rms,
        ),
    )
    output.add_rows(
        FA_LOADINGS,
        build_long_table({"variable": names}, factor_labels, loading=rotated.loadings, score_weight=weights),
    )
    output.add_rows(
        FA_VARIABLES,
        build_table(
            factors=factor_count,
            variable=names,
            uniqueness=fit.uniquenesses,
            communality=fit.communalities,
            is_heywood=fit.is_heywood,
        ),
    )
    sums_of_squares = (rotated.correlations @ rotated.loadings.T @ rotated.loadings).diagonal()
    output.add_rows(
        FA_VARIANCE,
        build_table(
            **factor_labels,
            sum_of_squares=sums_of_squares,
            variance_share=sums_of_squares / len(names),
            cumulative_share=sums_of_squares.cumsum() / len(names),
        ),
    )
    output.add_rows(
        FA_CORRELATIONS,
        build_long_table({"other_factor": factors}, factor_labels, correlation=rotated.correlations),
    )


def _add_scores(output: ModelOutput, dataset: PreparedDataset, scores: FloatArray) -> None:
    factors = build_ordinals(scores.shape[1])
    output.add_rows(
        FA_SCORES, build_long_table({"observation": dataset.scored_ids}, {"factor": factors}, score=scores)
    )
