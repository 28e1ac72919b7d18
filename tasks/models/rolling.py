"""Rolling PCA. Only windows that are new, corrected or sign-flipped are computed and written."""

import math
import zlib
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from eigenhouse.arrays import BoolArray, DateArray, FloatArray, IntArray
from eigenhouse.configs.analysis import CURVE_LABELS, Options
from eigenhouse.errors import FitError
from eigenhouse.progress import track_progress
from eigenhouse.tasks.models.base import METHOD_VERSION, ModelOutput
from eigenhouse.tasks.models.context import FitContext
from eigenhouse.tasks.models.pca import label_components, mask_shape_flags
from eigenhouse.tasks.models.stored_fit import StoredFit
from eigenhouse.tasks.models.tables import build_long_table, build_ordinals, build_table
from eigenhouse.tasks.preprocessing.dataset import PreparedDataset, RowRole
from eigenhouse.tasks.preprocessing.transforms import resolve_max_gap_days
from eigenhouse.tasks.stats.estimator import estimate_window_covariances
from eigenhouse.tasks.stats.pca.rolling import RollingPcaFit, fit_rolling_pca
from eigenhouse.tasks.stats.pca.signs import flag_near_ties
from eigenhouse.tasks.stats.pca.windows import WindowGroup, find_windows, orient_windows
from eigenhouse.tasks.stats.sampling import hash_rows
from eigenhouse.warehouse.schema.history import (
    PCA_ROLLING_COMPONENTS,
    PCA_ROLLING_LOADINGS,
    PCA_ROLLING_RESIDUALS,
    PCA_ROLLING_WINDOWS,
)

TABLES = (PCA_ROLLING_WINDOWS, PCA_ROLLING_COMPONENTS, PCA_ROLLING_LOADINGS, PCA_ROLLING_RESIDUALS)

MAX_ROLLING_WEIGHTS = 50_000_000


def fit_model(context: FitContext) -> ModelOutput:
    """Fit a PCA for each date, on the rows up to that date and the variables that are quoted throughout them.

    Raises:
        FitError: A date has several rows, or the windows would store over `MAX_ROLLING_WEIGHTS` weights.
    """
    # Imputed values, and a component count chosen on the full sample, would both cause look-ahead.
    dataset, options, output = context.observed_dataset, context.options, ModelOutput()
    dates = dataset.index.to_numpy().astype("datetime64[D]")
    groups = _find_window_groups(dataset, dates, options)
    if not groups:
        output.notes.append(
            f"No rolling window yet: `window` requires {options.window} complete rows without a date gap."
        )
        return output
    requested_count = (
        max(options.min_components, len(CURVE_LABELS)) if options.components == "auto" else options.components
    )
    component_count = min(requested_count, len(dataset.variable_names))
    as_of = np.concatenate([dates[group.last_rows] for group in groups])
    shape = (len(as_of), len(dataset.variable_names), component_count)
    if (weight_count := math.prod(shape)) > MAX_ROLLING_WEIGHTS:
        raise FitError(
            f"Rolling PCA would store {weight_count:,} weights, over the limit of {MAX_ROLLING_WEIGHTS:,}. "
            "Use fewer columns."
        )
    if omitted_names := np.delete(dataset.variable_names, groups[-1].columns).tolist():
        output.notes.append(
            f"Variables omitted from the last rolling window, in which they are not quoted throughout: "
            f"{', '.join(omitted_names)}."
        )
    digests = np.concatenate(
        [_compute_window_digests(dataset, dates, group, options, component_count) for group in groups]
    )
    indices_by_group = np.split(
        np.arange(len(as_of)), np.cumsum([len(group) for group in groups[:-1]], dtype=int)
    )
    weights = _align_stored_weights(context.previous, dataset.variable_names, digests, shape)
    needs_fit = np.zeros(len(as_of), dtype=bool)
    for group, indices in zip(groups, indices_by_group, strict=True):
        needs_fit[indices] = np.isnan(weights[indices[:, None], group.columns, : len(group.columns)]).any(
            axis=(1, 2)
        )

    fitted_groups: list[tuple[WindowGroup, IntArray, RollingPcaFit]] = []
    is_pending = needs_fit.copy()
    while True:
        with track_progress("Rolling windows", int(is_pending.sum())) as advance:
            for group, indices in zip(groups, indices_by_group, strict=True):
                if (is_selected := is_pending[indices]).any():
                    group, indices = group.select_windows(is_selected), indices[is_selected]
                    fit = _fit_group(context, group, component_count, advance)
                    weights[indices[:, None], group.columns, : len(group.columns)] = fit.weights
                    fitted_groups.append((group, indices, fit))
        orientation = orient_windows(weights, dataset.tenor_months)
        # A corrected window can flip the signs of the stored windows after it.
        is_pending = ~needs_fit & (orientation.signs < 0).any(axis=1)
        if not is_pending.any():
            break
        needs_fit |= is_pending
    if context.previous and context.previous.windows:
        output.outdated_windows = pa.array(np.setdiff1d(context.previous.windows.dates, as_of[~needs_fit]))
    for group, indices, fit in fitted_groups:
        retained = indices, slice(fit.scores.shape[1])
        fit = fit.apply_signs(orientation.signs[retained])
        _add_windows(output, context, dates, group, fit, digests[indices])
        _add_components(output, dataset, group, fit, orientation.has_shape[retained], as_of[indices])
    return output


def _find_window_groups(dataset: PreparedDataset, dates: DateArray, options: Options) -> list[WindowGroup]:
    """Return the windows over the active rows, and the incomplete rows that would otherwise be active."""
    is_usable = np.isin(dataset.row_roles, (RowRole.ACTIVE, RowRole.INCOMPLETE))
    if options.supplementary_rows:
        is_usable &= ~np.isin(dataset.ids.to_numpy(zero_copy_only=False), options.supplementary_rows)
    if dataset.roles.target:
        is_usable &= ~np.isnan(dataset.numeric_values[:, -1])
    if dataset.row_weights is not None:
        is_usable &= dataset.row_weights > 0
    is_quoted = ~np.isnan(dataset.values) & is_usable[:, None]
    quoted_dates = dates[is_quoted.any(axis=1)]
    step_days = np.diff(quoted_dates).astype(float)
    if len(duplicate_dates := quoted_dates[1:][step_days == 0]):
        raise FitError(f"Rolling PCA requires one row per day, and {duplicate_dates[0]} has several.")
    return find_windows(
        is_quoted,
        dates.astype(np.int64),
        options.window,
        resolve_max_gap_days(step_days, options.max_gap_days),
        is_expanding=options.rolling == "expanding",
    )


def _compute_window_digests(
    dataset: PreparedDataset, dates: DateArray, group: WindowGroup, options: Options, component_count: int
) -> NDArray[np.uint64]:
    """Return the sum of each window's row hashes, seeded by its settings. Modulo 2**64 the sums are exact."""
    parameters = (
        [dataset.variable_names[column] for column in group.columns],
        None if dataset.tenor_months is None else dataset.tenor_months[group.columns].tolist(),
        min(component_count, len(group.columns)),
        (options.scale, options.correlation, options.covariance, options.half_life, METHOD_VERSION),
    )
    columns = [dataset.values[np.ix_(group.rows, group.columns)], dates[group.rows].astype(float)]
    if dataset.row_weights is not None:
        columns.append(dataset.row_weights[group.rows])
    keys = hash_rows(np.column_stack(columns), zlib.crc32(repr(parameters).encode()))
    totals = np.cumulative_sum((keys * 2**52).astype(np.uint64), include_initial=True)
    return totals[group.ends] - totals[group.starts]


def _align_stored_weights(
    previous: StoredFit | None, names: list[str], digests: NDArray[np.uint64], shape: tuple[int, int, int]
) -> FloatArray:
    """Return the stored weights of the windows whose `digests` are unchanged, and NaN elsewhere."""
    weights = np.full(shape, np.nan)
    if previous and (stored := previous.windows):
        _, new_windows, old_windows = np.intersect1d(digests, stored.digests, return_indices=True)
        _, new_columns, old_columns = np.intersect1d(names, previous.variable_names, return_indices=True)
        components = slice(min(shape[2], stored.weights.shape[2]))
        weights[new_windows[:, None], new_columns, components] = stored.weights[
            old_windows[:, None], old_columns, components
        ]
    return weights


def _fit_group(
    context: FitContext, group: WindowGroup, component_count: int, on_progress: Callable[[int], None]
) -> RollingPcaFit:
    dataset, options = context.observed_dataset, context.options
    values = dataset.values[np.ix_(group.rows, group.columns)]
    row_weights = None if dataset.row_weights is None else dataset.row_weights[group.rows]
    estimate_windows = partial(estimate_window_covariances, values, context.estimator, row_weights)
    is_sample = (options.correlation, options.covariance) == ("pearson", "sample") and row_weights is None
    return fit_rolling_pca(
        values,
        group.starts,
        group.ends,
        component_count,
        scale=options.scale,
        estimator=None if is_sample else estimate_windows,
        on_progress=on_progress,
    )


def _add_windows(
    output: ModelOutput,
    context: FitContext,
    dates: DateArray,
    group: WindowGroup,
    fit: RollingPcaFit,
    digests: NDArray[np.uint64],
) -> None:
    dataset, options = context.observed_dataset, context.options
    output.add_rows(
        PCA_ROLLING_WINDOWS,
        build_table(
            as_of=dates[group.last_rows],
            first_date=dates[group.first_rows],
            digest=digests,
            observations=fit.row_counts,
            absorption_ratio=fit.absorption_ratio,
            turbulence=fit.turbulence,
            variables=len(group.columns),
        ),
    )
    output.add_rows(
        PCA_ROLLING_RESIDUALS,
        build_long_table(
            {"variable": [dataset.variable_names[column] for column in group.columns]},
            {"as_of": dates[group.last_rows]},
            value=dataset.values[np.ix_(group.last_rows, group.columns)].T,
            residual=fit.residuals.T,
            z_score=fit.z_scores.T,
            scale=np.where(options.scale, fit.divisors.T, np.nan),
        ),
    )


def _add_components(
    output: ModelOutput,
    dataset: PreparedDataset,
    group: WindowGroup,
    fit: RollingPcaFit,
    has_shape: BoolArray,
    as_of: DateArray,
) -> None:
    names, component_count = [dataset.variable_names[column] for column in group.columns], fit.scores.shape[1]
    components = build_ordinals(component_count)
    is_near_tie = flag_near_ties(fit.eigenvalues, fit.row_counts)[:, :component_count]
    output.add_rows(
        PCA_ROLLING_COMPONENTS,
        build_long_table(
            {"component": components},
            {"as_of": as_of},
            label=label_components(has_shape, is_near_tie).T,
            eigenvalue=fit.eigenvalues[:, :component_count].T,
            variance_share=fit.shares[:, :component_count].T,
            score=fit.scores.T,
            has_shape=mask_shape_flags(has_shape, is_curve=dataset.is_curve).T,
            is_near_tie=is_near_tie.T,
        ),
    )
    weights = fit.weights.transpose(1, 0, 2).reshape(len(names), -1)
    column_labels = {"as_of": np.repeat(as_of, component_count), "component": np.tile(components, len(as_of))}
    output.add_rows(
        PCA_ROLLING_LOADINGS, build_long_table({"variable": names}, column_labels, weight=weights)
    )
