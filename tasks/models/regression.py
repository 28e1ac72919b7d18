"""Principal component regression."""

import numpy as np

from eigenhouse.tasks.models.base import ModelOutput
from eigenhouse.tasks.models.context import FitContext
from eigenhouse.tasks.models.tables import build_ordinals, build_table
from eigenhouse.tasks.stats.linalg import project_rows
from eigenhouse.tasks.stats.pca.cross_validation import MIN_CROSS_VALIDATION_ROWS, cross_validate
from eigenhouse.tasks.stats.pca.regression import fit_regression
from eigenhouse.warehouse.schema.pca import PCR_COEFFICIENTS, PCR_FITTED, PCR_MODELS, PCR_SLOPES

TABLES = (PCR_MODELS, PCR_COEFFICIENTS, PCR_SLOPES, PCR_FITTED)


def fit_model(context: FitContext) -> ModelOutput:
    """Regress the target on the leading components, and predict it for every scored row.

    Raises:
        FitError: The target or `regression_components` is invalid for the dataset.
    """
    pca, dataset, output = context.pca, context.dataset, ModelOutput()
    target_name = dataset.roles.extra[-1]
    scored_targets = dataset.numeric_values[dataset.scored_rows, -1]
    active_targets = scored_targets[dataset.active_among_scored]
    component_count, cv_rmse = context.options.regression_components, np.zeros(0)
    if component_count == "auto" or len(active_targets) >= MIN_CROSS_VALIDATION_ROWS:
        required_count = 1 if component_count == "auto" else component_count
        validation = cross_validate(
            pca, context.active_values, active_targets, target_name, context.options.seed, required_count
        )
        cv_rmse = validation.rmse
        if component_count == "auto":
            component_count = validation.best_component_count
    fit = fit_regression(pca, context.active_values, active_targets, target_name, component_count)
    candidate_counts = build_ordinals(max(len(cv_rmse), component_count))
    is_chosen = candidate_counts == component_count
    output.add_rows(
        PCR_MODELS,
        build_table(
            components=candidate_counts,
            cv_rmse=np.pad(cv_rmse, (0, len(candidate_counts) - len(cv_rmse)), constant_values=np.nan),
            r_squared=np.where(is_chosen, fit.r_squared, np.nan),
            adjusted_r_squared=np.where(is_chosen, fit.adjusted_r_squared, np.nan),
            sigma=np.where(is_chosen, fit.sigma, np.nan),
            is_chosen=is_chosen,
        ),
    )
    output.add_rows(
        PCR_COEFFICIENTS,
        build_table(
            component=np.arange(component_count + 1),
            estimate=fit.estimates,
            std_error=fit.standard_errors,
            t_value=fit.t_values,
            p_value=fit.p_values,
        ),
    )
    output.add_rows(
        PCR_SLOPES,
        build_table(variable=["(intercept)", *dataset.variable_names], slope=[fit.intercept, *fit.slopes]),
    )
    fitted = fit.estimates[0] + project_rows(
        context.scored_values, pca.center, fit.slopes[:, None], fill_missing=pca.is_pairwise
    )
    output.add_rows(
        PCR_FITTED, build_table(observation=dataset.scored_ids, actual=scored_targets, fitted=fitted[:, 0])
    )
    return output
