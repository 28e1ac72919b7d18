"""A fit's input: its variables, its observations with their scores, and diagnostics of its correlations."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from eigenhouse.arrays import BoolArray, FloatArray, IntArray
from eigenhouse.tasks.models.base import ModelOutput
from eigenhouse.tasks.models.context import FitContext, ScoringContext
from eigenhouse.tasks.models.tables import build_long_table, build_ordinals, build_table, to_arrow
from eigenhouse.tasks.preprocessing.dataset import PreparedDataset, RowRole, to_text_array
from eigenhouse.tasks.stats.chunks import has_nan
from eigenhouse.tasks.stats.diagnostics import compute_bartlett_test, compute_kmo
from eigenhouse.tasks.stats.moments import Moments, compute_moments, compute_pairwise_moments
from eigenhouse.tasks.stats.outliers import (
    OUTLIER_P_VALUE,
    compute_mahalanobis_d2,
    compute_mahalanobis_threshold,
)
from eigenhouse.tasks.stats.pca.fit import decompose_moments
from eigenhouse.warehouse.schema.fits import (
    ANALYSIS_OBSERVATIONS,
    ANALYSIS_VARIABLES,
    CORRELATIONS,
    DIAGNOSTICS,
    INPUT_ADJUSTMENTS,
    OBSERVATION_ALIASES,
    OBSERVATION_LABELS,
)

TABLES = (
    ANALYSIS_VARIABLES,
    ANALYSIS_OBSERVATIONS,
    OBSERVATION_LABELS,
    OBSERVATION_ALIASES,
    INPUT_ADJUSTMENTS,
    CORRELATIONS,
    DIAGNOSTICS,
)


def fit_model(context: FitContext) -> ModelOutput:
    """Tabulate the dataset with its correlations, KMO, Bartlett's test and Mahalanobis outliers."""
    dataset, pca, moments = context.dataset, context.pca, context.pca.moments
    adequacy, sphericity = compute_kmo(moments.observed or moments), compute_bartlett_test(moments)
    variable_columns = {"sd": moments.sd, "scale": pca.scale, "kmo": adequacy.per_variable}
    if dataset.matrix is None:
        outlier_d2, observation_columns = _measure_observations(context)
        output = _summarize_dataset(dataset, variable_columns | {"mean": pca.center}, observation_columns)
    else:
        outlier_d2, output = (
            None,
            _summarize_dataset(dataset, variable_columns | {"mean": np.full(len(pca.center), np.nan)}, {}),
        )
        output.fit_fields["rows_used"] = moments.row_count
    if dataset is not context.observed_dataset:
        rows, columns = np.nonzero(np.isnan(context.observed_dataset.values) & ~np.isnan(dataset.values))
        output.add_rows(INPUT_ADJUSTMENTS, _build_adjustment_rows(dataset, "imputed", rows, columns))
    output.notes += _describe_estimator(context, moments)
    names = dataset.variable_names
    output.add_rows(
        CORRELATIONS,
        build_long_table(
            {"other_variable": names}, {"variable": names}, correlation=pca.moments.correlation.T
        ),
    )
    output.add_rows(
        DIAGNOSTICS,
        build_table(
            kmo=adequacy.overall,
            bartlett_chi_square=sphericity.statistic if np.isfinite(sphericity.statistic) else None,
            bartlett_dof=sphericity.dof,
            bartlett_p_value=sphericity.p_value,
            outlier_d2=outlier_d2,
            sample_size=moments.sample_size,
            shrinkage=moments.shrinkage,
            signal_components=moments.signal_count,
        ),
    )
    return output


def score_rows(context: ScoringContext) -> ModelOutput:
    """Tabulate the new rows with their scores on the reference, and with the reference's moments."""
    reference = context.reference
    return _summarize_dataset(
        context.dataset,
        {"mean": reference.mean, "sd": reference.sd, "scale": reference.scale},
        {"scores": context.scores, "distance": np.linalg.norm(context.scaled_values, axis=1)},
    )


def _measure_observations(context: FitContext) -> tuple[float, dict[str, FloatArray | BoolArray]]:
    """Return the outlier limit of the active rows, and columns of `analysis_observations` for the scored rows."""
    dataset, pca = context.dataset, context.pca
    sample_pca, observed_values = pca, context.scored_values
    if pca.moments.estimator_name or pca.moments.observed:
        # The limit holds only for distances under the sample covariance of the observed values.
        values, names = context.observed_values, dataset.variable_names
        moments = (
            compute_pairwise_moments(values, names, allow_sparse=True)
            if has_nan(values)
            else compute_moments(values, names)
        )
        sample_pca = decompose_moments(moments, values, scale=pca.is_scaled, pairwise=True)
        observed_values = context.observed_dataset.values[dataset.scored_rows]
    d2 = compute_mahalanobis_d2(sample_pca, observed_values)
    outlier_d2 = compute_mahalanobis_threshold(sample_pca, OUTLIER_P_VALUE)
    is_outlier = d2 > compute_mahalanobis_threshold(sample_pca, OUTLIER_P_VALUE, is_active=False)
    is_outlier[dataset.active_among_scored] = d2[dataset.active_among_scored] > outlier_d2
    columns = {
        "scores": context.scores,
        "distance": pca.compute_distances(context.scored_values),
        "mahalanobis_d2": d2,
        "is_outlier": np.ma.masked_all(len(d2), bool) if sample_pca.moments.is_smoothed else is_outlier,
    }
    if context.row_weights is not None:
        columns["weight"] = np.full(len(d2), np.nan)
        columns["weight"][dataset.active_among_scored] = context.row_weights
    return outlier_d2, columns


def _describe_estimator(context: FitContext, moments: Moments) -> Iterator[str]:
    """Yield notes on how the matrix was estimated, and on the tests that this invalidates."""
    options = context.options
    if moments.is_smoothed:
        kind = (
            "given"
            if options.matrix
            else "pairwise"
            if options.correlation == "pearson"
            else options.correlation
        )
        yield f"The {kind} correlation matrix was not positive semidefinite and was smoothed."
    if moments.row_weights is not None:
        sources = [context.dataset.roles.weights] if context.dataset.roles.weights else []
        if options.covariance == "ewma":
            sources.append(f"a half-life of {context.estimator.half_life:g} rows")
        yield f"Rows are weighted by {' and '.join(sources)}. Effective sample size: {moments.sample_size:,}."
    if moments.shrinkage is not None:
        yield f"Ledoit-Wolf shrinkage intensity: {moments.shrinkage:.3f}."
    if moments.signal_count is not None:
        yield f"Eigenvalues above the Marchenko-Pastur bound: {moments.signal_count}. The others were averaged."
    if moments.estimator_name:
        yield f"Chi-square tests are omitted, because they are not valid with {moments.estimator_name}."
    elif moments.chi_square_violation and (options.factors or options.confirm):
        yield f"Factor models have no chi-square test, because it is not valid with {moments.chi_square_violation}."


def _summarize_dataset(
    dataset: PreparedDataset,
    variable_columns: Mapping[str, FloatArray | None],
    observation_columns: Mapping[str, FloatArray | BoolArray],
) -> ModelOutput:
    """Tabulate `dataset`, with additional columns for its active variables and for its scored rows."""
    variable_count = len(dataset.variable_names)
    is_active = dataset.row_roles == RowRole.ACTIVE
    capped = dataset.capped_cells
    output = ModelOutput(
        notes=list(dataset.notes),
        fit_fields={
            "is_dated": dataset.dates is not None,
            "rows_used": dataset.count_rows(RowRole.ACTIVE),
            "rows_dropped": dataset.count_rows(RowRole.INCOMPLETE),
            "rows_excluded": dataset.count_rows(RowRole.EXCLUDED),
            "values_missing": int(dataset.missing_counts[:variable_count].sum()),
            "values_capped": len(capped.original_values),
            "variables": variable_count,
            "unit": dataset.unit,
        },
    )
    _add_variables(output, dataset, variable_columns)
    if dataset.matrix is not None:
        return output
    output.fit_fields["first_observation"] = dataset.ids[is_active.argmax()].as_py()
    output.fit_fields["last_observation"] = dataset.ids[-1 - is_active[::-1].argmax()].as_py()
    _add_observations(output, dataset, observation_columns)
    output.add_rows(
        INPUT_ADJUSTMENTS,
        _build_adjustment_rows(dataset, "capped", capped.rows, capped.columns, capped.original_values),
    )
    return output


def _add_variables(
    output: ModelOutput, dataset: PreparedDataset, variable_columns: Mapping[str, FloatArray | None]
) -> None:
    roles, variable_count = dataset.roles, len(dataset.variable_names)
    active_rows = build_table(
        variable=roles.active,
        position=build_ordinals(variable_count),
        role="active",
        tenor_months=dataset.tenor_months,
        values_missing=dataset.missing_counts[:variable_count],
        **variable_columns,
    )
    extra_rows = build_table(
        variable=roles.extra,
        position=variable_count + build_ordinals(len(roles.extra)),
        role=["target" if name == roles.target else "supplementary" for name in roles.extra],
        values_missing=dataset.missing_counts[variable_count:],
    )
    label_rows = build_table(
        variable=roles.labels,
        role=["category" if name in roles.categories else "label" for name in roles.labels],
    )
    for rows in (active_rows, extra_rows, label_rows, build_table(variable=roles.absent, role="empty")):
        output.add_rows(ANALYSIS_VARIABLES, rows)


def _add_observations(
    output: ModelOutput, dataset: PreparedDataset, observation_columns: Mapping[str, FloatArray | BoolArray]
) -> None:
    columns = {
        name: dataset.expand_to_all_rows(to_arrow(values)) for name, values in observation_columns.items()
    }
    if dataset.dates is not None:
        columns["date"] = dataset.dates.astype("datetime64[D]")
    role_names = pa.array([role.name.lower() for role in RowRole])
    output.add_rows(
        ANALYSIS_OBSERVATIONS,
        build_table(
            observation=dataset.ids,
            role=pa.DictionaryArray.from_arrays(dataset.row_roles, role_names),
            input=dataset.row_major_values,
            **columns,
        ),
    )
    for name, column in dataset.labels.items():
        variables = pa.repeat(str(name), len(column))
        output.add_rows(
            OBSERVATION_LABELS,
            build_table(observation=dataset.ids, variable=variables, label=to_text_array(column)),
        )
    if dataset.aliases:
        output.add_rows(OBSERVATION_ALIASES, dataset.aliases)


def _build_adjustment_rows(
    dataset: PreparedDataset,
    adjustment: str,
    rows: IntArray,
    columns: IntArray,
    original_values: FloatArray | None = None,
) -> pa.Table:
    return build_table(
        observation=dataset.ids.take(rows),
        variable=pa.array(dataset.variable_names).take(columns),
        adjustment=adjustment,
        original_value=original_values,
    )
