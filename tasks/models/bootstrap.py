"""Bootstrap intervals for eigenvalues, component weights and factor loadings."""

from dataclasses import dataclass, field
from itertools import batched

import numpy as np

from eigenhouse.arrays import FloatArray, IntArray
from eigenhouse.errors import FitError
from eigenhouse.progress import track_progress
from eigenhouse.tasks.models.base import ModelOutput
from eigenhouse.tasks.models.context import FitContext
from eigenhouse.tasks.models.factors import MODEL_LABEL as FACTOR_LABEL
from eigenhouse.tasks.models.factors import FactorLoadingEstimator
from eigenhouse.tasks.models.pca import MODEL_LABEL as PCA_LABEL
from eigenhouse.tasks.models.tables import build_long_table, build_ordinals, build_table
from eigenhouse.tasks.stats.chunks import limit_blas_threads
from eigenhouse.tasks.stats.intervals import (
    align_replicates,
    compute_log_basic_interval,
    compute_percentile_interval,
)
from eigenhouse.tasks.stats.linalg import decompose_root, decompose_symmetric
from eigenhouse.tasks.stats.moments import Moments
from eigenhouse.tasks.stats.resampling import Resampler, create_resampler, is_persistent
from eigenhouse.warehouse.schema.uncertainty import BOOTSTRAP_MODELS, EIGENVALUE_INTERVALS, LOADING_INTERVALS

TABLES = (BOOTSTRAP_MODELS, LOADING_INTERVALS, EIGENVALUE_INTERVALS)

MIN_REPLICATES = 2
MAX_FAILED_SHARE = 0.5
MAX_STORED_VALUES = 100_000_000  # replicates times estimates: 800 MB
BATCH_CELLS = 100_000  # of the (p, p) matrices that are processed together
ZERO_EIGENVALUE_RATIO = 1e-13  # relative to the largest; a smaller eigenvalue is rounding error


@dataclass
class _Replicates:
    """The estimates from the samples that could be fitted, with `loadings` (variables, k) by model label."""

    loadings: dict[str, list[FloatArray]]
    eigenvalues: list[FloatArray] = field(default_factory=list)
    shares: list[FloatArray] = field(default_factory=list)
    failure_cause: str = "A sample's correlation matrix is singular, or its fit does not converge."


def fit_model(context: FitContext) -> ModelOutput:
    """Refit the PCA and the chosen factor model to `bootstrap` samples of the active rows.

    Raises:
        FitError: `bootstrap` is 1, or too large for the number of estimates.
    """
    options, pca, dataset = context.options, context.pca, context.observed_dataset
    references = {PCA_LABEL: pca.weights[:, : context.component_count]}
    factor_estimator = context.loading_estimators.get(FACTOR_LABEL)
    if isinstance(factor_estimator, FactorLoadingEstimator):
        references[FACTOR_LABEL] = factor_estimator.reference_loadings
    _validate_replicate_count(options.bootstrap, 2 * pca.rank + sum(map(np.size, references.values())))
    values, is_dated = dataset.values[dataset.active_rows], dataset.dates is not None
    resampler = create_resampler(
        values, seed=options.seed, is_ordered=is_dated, row_weights=context.row_weights
    )
    replicates = _fit_replicates(context, resampler, references)

    output = ModelOutput()
    for label, reference in references.items():
        loadings = np.array(replicates.loadings.pop(label))
        failed_count = options.bootstrap - len(loadings)
        has_intervals = len(loadings) >= max(MIN_REPLICATES, (1 - MAX_FAILED_SHARE) * options.bootstrap)
        if failed_count:
            consequence = "are omitted from its intervals" if has_intervals else "it has no intervals"
            output.notes.append(
                f"{failed_count:,} of {options.bootstrap:,} bootstrap replicates of the {label} model failed, "
                f"and {consequence}. {replicates.failure_cause}"
            )
        if not has_intervals:
            continue
        output.add_rows(
            BOOTSTRAP_MODELS,
            build_table(
                model=label,
                replicates=len(loadings),
                failed_replicates=failed_count,
                block_length=resampler.block_length,
            ),
        )
        _add_loading_intervals(output, label, dataset.variable_names, loadings, reference)
        if label == PCA_LABEL:
            _add_eigenvalue_intervals(
                output, context, np.array(replicates.eigenvalues), np.array(replicates.shares)
            )
    if is_dated and is_persistent(values):
        output.notes.append(
            "The variables are close to random walks, so the bootstrap intervals are too narrow. "
            "Set `transform` to analyse their changes."
        )
    return output


def _validate_replicate_count(replicate_count: int, estimate_count: int) -> None:
    max_count = MAX_STORED_VALUES // estimate_count
    if replicate_count < MIN_REPLICATES:
        raise FitError(
            f"`bootstrap` must be 0 or at least {MIN_REPLICATES}, not {replicate_count}. Try 1000."
        )
    if replicate_count > max_count:
        raise FitError(
            f"`bootstrap` can be at most {max_count:,} for {estimate_count:,} estimates, not "
            f"{replicate_count:,}. Reduce `bootstrap` or `components`."
        )


def _fit_replicates(
    context: FitContext, resampler: Resampler, references: dict[str, FloatArray]
) -> _Replicates:
    """Fit one sample of rows at a time. Factor models are fitted in batches, which vectorizes their search."""
    pca, replicate_count = context.pca, context.options.bootstrap
    estimator = context.loading_estimators.get(FACTOR_LABEL)
    replicates = _Replicates({label: [] for label in references})
    batch_size = max(BATCH_CELLS // len(pca.center) ** 2, 1)
    with limit_blas_threads(), track_progress("Bootstrap replicates", replicate_count) as advance:
        for batch in batched(range(replicate_count), batch_size, strict=False):
            eigenvectors, correlations = [], []
            for replicate in batch:
                advance(1)
                rows = resampler.draw_indices(replicate)
                try:
                    moments = context.estimate_replicate(rows)
                except FitError as error:
                    replicates.failure_cause = f"In one sample: {error}"
                    continue
                eigenvalues, vectors = _decompose_sample(context, moments, rows)
                replicates.eigenvalues.append(eigenvalues[: pca.rank])
                replicates.shares.append(eigenvalues[: pca.rank] / eigenvalues.sum())
                eigenvectors.append(vectors)
                if estimator:
                    correlations.append(moments.correlation)
            if not eigenvectors:
                continue
            replicates.loadings[PCA_LABEL].extend(
                align_replicates(np.array(eigenvectors), references[PCA_LABEL])
            )
            if isinstance(estimator, FactorLoadingEstimator):
                replicates.loadings[FACTOR_LABEL].extend(
                    estimator.estimate_replicates(np.array(correlations))
                )
    return replicates


def _decompose_sample(context: FitContext, moments: Moments, rows: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return the descending eigenvalues and the eigenvectors. A wide sample needs no (p, p) matrix."""
    is_scaled = context.pca.is_scaled
    if context.pca.moments.is_sample and len(rows) < len(moments.sd):
        divisor = moments.sd if is_scaled else 1.0
        root = (context.active_values[rows] - moments.mean) / divisor
        return decompose_root(root, len(rows), moments.mean / divisor)
    eigenvalues, vectors = decompose_symmetric(moments.correlation if is_scaled else moments.covariance)
    return np.where(eigenvalues > ZERO_EIGENVALUE_RATIO * eigenvalues[0], eigenvalues, 0), vectors


def _add_loading_intervals(
    output: ModelOutput, label: str, variable_names: list[str], replicates: FloatArray, estimate: FloatArray
) -> None:
    lower, upper = compute_percentile_interval(replicates, estimate)
    limit = 1 if label == PCA_LABEL else np.inf  # an oblique pattern loading can exceed 1
    output.add_rows(
        LOADING_INTERVALS,
        build_long_table(
            {"variable": variable_names},
            {"model": label, "component": build_ordinals(estimate.shape[1])},
            estimate=estimate,
            lower=lower.clip(-limit, limit),
            upper=upper.clip(-limit, limit),
            std_error=replicates.std(axis=0, ddof=1),
        ),
    )


def _add_eigenvalue_intervals(
    output: ModelOutput, context: FitContext, eigenvalues: FloatArray, shares: FloatArray
) -> None:
    pca = context.pca
    estimates, share_estimates = pca.eigenvalues[: pca.rank], pca.shares[: pca.rank]
    lower, upper = compute_log_basic_interval(eigenvalues, estimates)
    share_lower, share_upper = compute_log_basic_interval(shares, share_estimates)
    output.add_rows(
        EIGENVALUE_INTERVALS,
        build_table(
            component=build_ordinals(pca.rank),
            eigenvalue=estimates,
            lower=lower,
            upper=np.minimum(upper, pca.total_variance) if pca.is_scaled else upper,
            variance_share=share_estimates,
            share_lower=share_lower,
            share_upper=np.minimum(share_upper, 1),
        ),
    )
