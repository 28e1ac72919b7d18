"""The state that the models of one fit share: the dataset and its PCA, or the stored fit to score on."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from eigenhouse.arrays import BoolArray, FloatArray, IntArray
from eigenhouse.configs.analysis import CURVE_LABELS, Options
from eigenhouse.errors import FitError, InputError, TooFewRowsError
from eigenhouse.tasks.models.compatibility import validate_dataset_options
from eigenhouse.tasks.models.stored_fit import StoredFit
from eigenhouse.tasks.preprocessing.dataset import PreparedDataset, RowRole, RowSelector
from eigenhouse.tasks.stats.chunks import has_nan
from eigenhouse.tasks.stats.estimator import (
    DEFAULT_HALF_LIFE,
    Estimator,
    build_matrix_moments,
    denoise_moments,
    estimate_moments,
)
from eigenhouse.tasks.stats.moments import Moments, compute_pairwise_moments
from eigenhouse.tasks.stats.pca.fit import PcaFit, decompose_moments
from eigenhouse.tasks.stats.pca.imputation import impute_missing
from eigenhouse.tasks.stats.pca.retention import Retention, RetentionRule, evaluate_retention_rules
from eigenhouse.tasks.stats.pca.signs import orient_fit


class LoadingEstimator(Protocol):
    """Refits a model's loadings on subsets of the rows, comparably with its full-sample loadings."""

    @property
    def model_label(self) -> str:
        """The value of the `model` column in the result tables."""
        ...

    def estimate_loadings(self, pca: PcaFit) -> tuple[FloatArray, FloatArray]:
        """Return the loadings (variables, k) and variance shares (k,) of the subset that `pca` was fitted to.

        Raises:
            FitError: The model cannot be fitted to the subset.
        """
        ...

    def orient_loadings(self, loadings: FloatArray) -> FloatArray:
        """Fix the signs of `loadings` (subsets, variables, k). Batching costs no more than one subset."""
        ...


@dataclass(frozen=True)
class FitContext:
    """The input of every model.

    Attributes:
        observed_dataset: The dataset before imputation.
        dataset: The dataset after imputation; the same object if nothing was imputed.
        previous: The analysis's stored fit, which signs and cluster ids follow.
        pca: The PCA of the active rows, with its final signs.
        has_shape: (components,) Whether a component has the shape that its yield-curve label implies.
        loading_estimators: The estimators of the models that have run, by `model_label`.
    """

    options: Options
    observed_dataset: PreparedDataset
    dataset: PreparedDataset
    previous: StoredFit | None
    pca: PcaFit
    has_shape: BoolArray
    loading_estimators: dict[str, LoadingEstimator] = field(default_factory=dict)

    @cached_property
    def retention(self) -> Retention:
        """The component count under each retention rule."""
        return evaluate_retention_rules(
            self.pca, cumulative_share=self.options.cumulative_share, seed=self.options.seed
        )

    @cached_property
    def component_count(self) -> int:
        """The number of retained components. With `auto`, a curve retains at least its labelled ones."""
        options = self.options
        if options.components != "auto":
            return options.components
        min_count = max(options.min_components, len(CURVE_LABELS) if self.dataset.is_curve else 0)
        return min(
            max(self.retention.counts[RetentionRule(options.retention)], min_count), len(self.pca.eigenvalues)
        )

    @cached_property
    def scored_values(self) -> FloatArray:
        """(scored rows, variables) The values of the active and supplementary rows."""
        return self.dataset.values[self.dataset.scored_rows]

    @cached_property
    def active_values(self) -> FloatArray:
        """(active rows, variables) The values that determine the fit."""
        return self.scored_values[self.dataset.active_among_scored]

    @cached_property
    def scores(self) -> FloatArray:
        """(scored rows, retained components) The principal component scores."""
        return self.pca.compute_scores(self.scored_values, self.component_count)

    @cached_property
    def estimator(self) -> Estimator:
        """The estimator that the options select."""
        return _build_estimator(self.options)

    @property
    def row_weights(self) -> FloatArray | None:
        """(active rows,) The column `weights` times the decay of `ewma`, with mean 1; None if all are equal."""
        return self.pca.moments.row_weights

    def fit_subset(self, rows: RowSelector, *, reimpute: bool = False) -> PcaFit:
        """Fit the PCA of a group or period of the active rows. `ewma` decays from its last row.

        With `reimpute`, imputed values are estimated again from these rows alone.

        Raises:
            FitError: The rows are too few, or a variable is constant in them.
        """
        values = self._select_and_impute(rows) if reimpute else self.active_values[rows]
        weights = _get_active_weights(self.dataset, rows)
        moments = estimate_moments(values, self.dataset.variable_names, self.estimator, weights)
        return decompose_moments(moments, values, scale=self.options.scale, pairwise=self.pca.is_pairwise)

    def estimate_replicate(self, rows: IntArray) -> Moments:
        """Estimate the moments of a resample of the active rows, which keep their weights and are imputed anew.

        Raises:
            FitError: A variable is constant in the resample.
        """
        values, names, estimator = self._select_and_impute(rows), self.dataset.variable_names, self.estimator
        if estimator.covariance == "ewma":  # `row_weights` already contain the decay
            estimator = replace(estimator, covariance="sample")
        return estimate_moments(
            values, names, estimator, None if self.row_weights is None else self.row_weights[rows]
        )

    @cached_property
    def observed_values(self) -> FloatArray:
        """(active rows, variables) `active_values` before imputation."""
        is_imputed = self.dataset is not self.observed_dataset
        return self.observed_dataset.values[self.dataset.active_rows] if is_imputed else self.active_values

    def _select_and_impute(self, rows: RowSelector) -> FloatArray:
        values = self.observed_values[rows]
        if self.dataset is self.observed_dataset:
            return values
        return _impute_values(values, self.dataset, rows, self.options)


@dataclass(frozen=True)
class ScoringContext:
    """New rows, and the stored fit to score them on. Matrices have one row per scored row."""

    dataset: PreparedDataset
    reference: StoredFit

    @cached_property
    def centered_values(self) -> FloatArray:
        """The values minus the reference's means."""
        return self.dataset.values[self.dataset.scored_rows] - self.reference.mean

    @cached_property
    def scaled_values(self) -> FloatArray:
        """The centered values divided by the reference's scale."""
        return self.centered_values / self.reference.scale

    @property
    def weights(self) -> FloatArray:
        """(variables, retained components) The reference's eigenvectors."""
        return self.reference.weights[:, : self.reference.record.components]

    @cached_property
    def scores(self) -> FloatArray:
        """The scores on the reference's retained components."""
        return self.scaled_values @ self.weights


def create_fit_context(
    observed_dataset: PreparedDataset, options: Options, previous: StoredFit | None
) -> FitContext:
    """Impute missing values if `options` request it, fit the PCA and fix its signs.

    Raises:
        TooFewRowsError: There are too few complete rows for a PCA with `options.components` components.
        FitError: The values are invalid, or `options.components` is out of range.
        SettingsError: An option does not apply to the dataset.
    """
    validate_dataset_options(options, observed_dataset)
    try:
        dataset = (
            _impute_dataset(observed_dataset, options) if options.missing == "impute" else observed_dataset
        )
        names = dataset.variable_names
        values = dataset.values[dataset.active_rows]
        moments = _estimate_dataset_moments(dataset, values, options)
        if dataset is not observed_dataset:
            observed_values = observed_dataset.values[dataset.active_rows]
            if has_nan(observed_values):
                observed = compute_pairwise_moments(
                    observed_values, names, moments.row_weights, allow_sparse=True
                )
                moments = replace(moments, observed=observed)
        pca = decompose_moments(
            moments,
            None if options.matrix else values,
            scale=options.scale,
            pairwise=options.missing == "pairwise",
        )
    except TooFewRowsError as error:
        if not (dropped_count := observed_dataset.count_rows(RowRole.INCOMPLETE)):
            raise
        names = observed_dataset.variable_names
        sparsest_name = names[int(observed_dataset.missing_counts[: len(names)].argmax())]
        raise TooFewRowsError(
            f"{error} {dropped_count:,} rows were dropped for missing values, most in {sparsest_name!r}."
        ) from None
    if options.components != "auto" and not 1 <= options.components <= len(pca.eigenvalues):
        error_class = TooFewRowsError if 1 <= options.components <= len(names) else FitError
        raise error_class(
            f"`components` must be 1 to {len(pca.eigenvalues)} for {pca.row_count:,} rows of {len(names)} "
            f"variables, not {options.components}."
        )
    if not previous and not dataset.is_curve:  # the signs are already canonical
        return FitContext(options, observed_dataset, dataset, None, pca, np.zeros(len(pca.eigenvalues), bool))
    previous_weights = previous.align_rows(previous.weights, names) if previous else None
    orientation = orient_fit(pca.weights, dataset.tenor_months, previous_weights)
    return FitContext(
        options,
        observed_dataset,
        dataset,
        previous,
        pca.apply_signs(orientation.signs),
        orientation.has_shape,
    )


def create_scoring_context(dataset: PreparedDataset, reference: StoredFit) -> ScoringContext:
    """Check that `dataset` can be scored on `reference`.

    Raises:
        InputError: A variable of `reference` is not a numeric column of `dataset`.
        TooFewRowsError: No row is complete.
    """
    if len(dataset.variable_names) != len(reference.variable_names):
        present_names = {name.casefold() for name in dataset.variable_names}
        missing_names = [name for name in reference.variable_names if name.casefold() not in present_names]
        raise InputError(
            f"Scoring on {reference.record.analysis} requires numeric values in "
            f"{', '.join(map(repr, missing_names))}."
        )
    if not dataset.count_rows(RowRole.ACTIVE):
        raise TooFewRowsError("No row can be scored: every row has a missing value.")
    return ScoringContext(dataset, reference)


def _build_estimator(options: Options) -> Estimator:
    return Estimator(
        options.scale, options.correlation, options.covariance, options.half_life or DEFAULT_HALF_LIFE
    )


def _get_active_weights(dataset: PreparedDataset, rows: RowSelector = slice(None)) -> FloatArray | None:
    return None if dataset.row_weights is None else dataset.row_weights[dataset.active_rows][rows]


def _estimate_dataset_moments(
    dataset: PreparedDataset, active_values: FloatArray, options: Options
) -> Moments:
    names = dataset.variable_names
    if dataset.matrix is None or options.observations is None:
        return estimate_moments(
            active_values,
            names,
            _build_estimator(options),
            _get_active_weights(dataset),
            is_complete=not dataset.missing_counts.any(),
        )
    moments = build_matrix_moments(dataset.matrix, options.observations)
    return denoise_moments(moments) if options.covariance == "denoised" else moments


def _impute_values(
    values: FloatArray, dataset: PreparedDataset, rows: RowSelector, options: Options
) -> FloatArray:
    """Impute `values`, which are the `rows` of the active rows of `dataset`."""
    component_count = options.min_components if options.components == "auto" else options.components
    return impute_missing(
        values,
        dataset.variable_names,
        scale=options.scale,
        component_count=component_count,
        row_weights=_get_active_weights(dataset, rows),
    )


def _impute_dataset(dataset: PreparedDataset, options: Options) -> PreparedDataset:
    names = dataset.variable_names
    if not dataset.missing_counts[: len(names)].any():
        return dataset
    imputed_values = _impute_values(dataset.values[dataset.active_rows], dataset, slice(None), options)
    numeric_values = dataset.numeric_values.copy()
    numeric_values[dataset.active_rows, : len(names)] = imputed_values
    return replace(dataset, numeric_values=numeric_values)
