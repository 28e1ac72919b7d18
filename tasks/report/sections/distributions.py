"""Cards for the distribution of the input: violin plots and Mahalanobis outliers."""

from collections.abc import Sequence

from eigenhouse.tasks.report.document import Card
from eigenhouse.tasks.report.fit_view import IS_SCORED, MAX_SERIES, FitView, Variable, get_column, get_names
from eigenhouse.tasks.report.formatting import (
    format_count,
    format_date,
    format_number,
    format_percent,
    join_sentences,
    truncate_text,
)
from eigenhouse.tasks.report.plotting import charts, theme

QUANTILE_INTERVALS = 300
# Exact quantiles of a million rows take longer than the rest of the report.
MIN_SAMPLE_ROWS = 50_000
MAX_OUTLIERS = 15
VIOLIN_STYLE = {
    "type": "violin",
    "orientation": "h",
    "spanmode": "hard",
    "points": False,
    "width": 0.9,
    "hoverinfo": "skip",
    "line": {"color": theme.SLATE, "width": 1},
    "box": {"visible": True, "width": 0.18},
}


def build_distributions_card(fit: FitView) -> Card | None:
    """Plot one violin per variable, from its values or from evenly spaced quantiles of them."""
    variables = fit.select_variables(MAX_SERIES)
    is_downsampled = fit.observations.scored_count > QUANTILE_INTERVALS
    sampling_interval = fit.observations.scored_count // MIN_SAMPLE_ROWS or 1
    sql = f"""
        SELECT series, list(value ORDER BY value) AS "values"
        FROM ({fit.build_values_query(variables, IS_SCORED)})
        WHERE isfinite(value) GROUP BY series"""
    if is_downsampled:
        sql = _build_quantiles_query(fit, variables, sampling_interval)
    values_by_position = {row["series"]: row["values"] for row in fit.query(sql)}
    if not (variables := [variable for variable in variables if variable.position in values_by_position]):
        return None
    samples = [values_by_position[variable.position] for variable in variables]
    # The variables of a correlation PCA have no common unit.
    if fit.record.is_scaled and all(variable.sd for variable in variables):
        samples = [
            [(value - variable.mean) / variable.sd for value in sample]
            for variable, sample in zip(variables, samples, strict=True)
        ]
        axis_title, unit, format_spec = "Standard deviations from the mean", "standard deviations", "+.1f"
    else:
        axis_title, unit, format_spec = fit.append_unit("Value"), fit.record.unit or "", ",.4g"
    names = get_names(variables)
    figure = charts.build_figure(
        [{"x": sample, "y0": index, **VIOLIN_STYLE} for index, sample in enumerate(samples)],
        height=max(70 + 34 * len(names), 200),
        xaxis=charts.build_axis(axis_title),
        yaxis=charts.build_row_axis(names),
        showlegend=False,
    )
    widest_name, widest_sample = max(
        zip(names, samples, strict=True), key=lambda item: item[1][-1] - item[1][0]
    )
    minimum, maximum = (
        format_number(widest_sample[0], format_spec),
        format_number(widest_sample[-1], format_spec),
    )
    value_range = f"{minimum} to {maximum} {unit}".strip()
    return Card(
        key="distributions",
        title=f"The range is widest for {widest_name}{fit.format_subset_suffix(variables)}: {value_range}",
        note="The distribution of each variable. The box spans the interquartile range.",
        queries=[sql],
        figures={"": figure},
        footnote=join_sentences(
            f"Downsampled to {QUANTILE_INTERVALS + 1} evenly spaced quantiles, including the minimum and maximum."
            if is_downsampled
            else "",
            f"The other quantiles are those of a random sample of 1 in {sampling_interval:,} {fit.plural_noun}."
            if sampling_interval > 1
            else "",
            fit.describe_variable_subset(variables),
        ),
    )


def _build_quantiles_query(fit: FitView, variables: Sequence[Variable], sampling_interval: int) -> str:
    """Select the extremes of all rows around the inner quantiles of one row in `sampling_interval`."""
    probabilities = f"[i / {QUANTILE_INTERVALS} FOR i IN range(1, {QUANTILE_INTERVALS})]"
    is_sampled = f"{IS_SCORED} AND hash(observation) % {sampling_interval} = 0"
    return f"""
        SELECT series, list_concat(list_concat([minimum], quantiles), [maximum]) AS "values" FROM (
            SELECT series, min(value) AS minimum, max(value) AS maximum
            FROM ({fit.build_values_query(variables, IS_SCORED)}) WHERE isfinite(value) GROUP BY series
        ) LEFT JOIN (
            SELECT series, quantile_disc(value, {probabilities}) AS quantiles
            FROM ({fit.build_values_query(variables, is_sampled)}) WHERE isfinite(value) GROUP BY series
        ) USING (series)"""


def build_outliers_card(fit: FitView) -> Card | None:
    """Plot the observations with the largest squared Mahalanobis distance."""
    distances_sql = f"""
        SELECT observation, date, mahalanobis_d2, is_outlier FROM analysis_observations
        WHERE {fit.sql_filter} AND mahalanobis_d2 IS NOT NULL
        ORDER BY mahalanobis_d2 DESC, observation LIMIT {MAX_OUTLIERS}"""
    sql = fit.add_observation_names(distances_sql, "mahalanobis_d2 DESC, observation")
    if not (rows := fit.query(sql)):
        return None
    # n rows of rank n - 1 all have the maximum possible squared distance, (n - 1)² / n.
    rank = sum(component.eigenvalue > 0 for component in fit.components)
    if rank >= fit.record.rows_used - 1:
        return Card(
            key="outliers",
            title=f"There are too few {fit.plural_noun} to identify outliers",
            note=f"With {fit.format_observation_count(fit.record.rows_used)} and "
            f"{format_count(len(fit.active_variables), 'variable')}, "
            f"every {fit.noun} of the fit has the same Mahalanobis distance from the mean.",
        )
    threshold_sql = f"SELECT outlier_d2 FROM diagnostics WHERE {fit.sql_filter} AND outlier_d2 IS NOT NULL"
    names = [format_date(row["date"]) if row["name"] == str(row["date"]) else row["name"] for row in rows]
    colors = [theme.RED if row["is_outlier"] else theme.GREY for row in rows]
    figure = charts.build_bar_chart(
        names,
        [charts.build_bar_trace(names, get_column(rows, "mahalanobis_d2"), colors)],
        charts.build_axis("Mahalanobis distance²"),
        shapes=[
            charts.build_reference_line("x", row["outlier_d2"], "1 in 1,000 if normal")
            for row in fit.query(threshold_sql)
        ],
        showlegend=True,
    )
    title, outlier_note = f"No {fit.noun} is an outlier", ""
    if outlier_count := fit.observations.outlier_count:
        title = f"{format_count(outlier_count, 'outlier')}; the most distant is {truncate_text(names[0], 60)}"
        outlier_share = format_percent(outlier_count / fit.observations.scored_count)
        outlier_note = f"Outliers are {outlier_share} of all {fit.plural_noun}."
    return Card(
        key="outliers",
        title=title,
        note=join_sentences(
            f"The {len(rows)} {fit.plural_noun} most distant from the mean, accounting for correlations.",
            outlier_note,
        ),
        queries=[sql, threshold_sql],
        figures={"": figure},
    )
