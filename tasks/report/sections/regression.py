"""Cards for principal component regression."""

from eigenhouse.tasks.report.document import Card, Table
from eigenhouse.tasks.report.fit_view import FitView, get_column
from eigenhouse.tasks.report.formatting import (
    escape_label,
    format_count,
    format_number,
    format_percent,
    join_sentences,
    truncate_text,
)
from eigenhouse.tasks.report.plotting import charts, theme
from eigenhouse.warehouse.connection import Row

MAX_POINTS = 1000
MAX_TARGET_LENGTH = 30


def has_regression(fit: FitView) -> bool:
    """Return whether `fit` has a target and a fitted regression, which every card here requires."""
    return bool(fit.get_variables("target") and fit.query(_build_models_query(fit)))


def _build_models_query(fit: FitView) -> str:
    return f"""
        SELECT components, cv_rmse, r_squared, is_chosen FROM pcr_models
        WHERE {fit.sql_filter} ORDER BY components"""


def _read_chosen_model(fit: FitView) -> Row:
    return next(model for model in fit.query(_build_models_query(fit)) if model["is_chosen"])


def _get_target_name(fit: FitView) -> str:
    return fit.get_variables("target")[0].name


def build_predictions_card(fit: FitView) -> Card:
    """Plot actual against predicted values for a sample of the observations."""
    sample_sql = f"""
        SELECT observation, actual, fitted, count(*) OVER () AS row_count FROM pcr_fitted
        WHERE {fit.sql_filter} AND actual IS NOT NULL ORDER BY hash(observation) LIMIT {MAX_POINTS}"""
    sql = fit.add_observation_names(sample_sql, "observation")
    rows = fit.query(sql)
    actual_values = get_column(rows, "actual")
    bounds = [min(actual_values), max(actual_values)]
    traces = [
        charts.build_line_trace(bounds, bounds, "Exact", theme.GREY, mode="lines", hoverinfo="skip"),
        charts.build_marker_trace(
            get_column(rows, "fitted"),
            actual_values,
            "",
            {"color": theme.SLATE, "opacity": 0.7},
            text=[escape_label(row["name"]) for row in rows],
            hovertemplate="%{text}<br>%{x:.4~g}, %{y:.4~g}<extra></extra>",
        ),
    ]
    target = _get_target_name(fit)
    short_target = truncate_text(target, MAX_TARGET_LENGTH)
    figure = charts.build_figure(
        traces,
        height=360,
        xaxis=charts.build_axis(f"Predicted {short_target}"),
        yaxis=charts.build_axis(f"Actual {short_target}"),
        showlegend=False,
    )
    model, row_count = _read_chosen_model(fit), rows[0]["row_count"]
    return Card(
        key="regression",
        title=f"{format_percent(model['r_squared'] or 0)} of the variance of {target} "
        f"is explained by {format_count(model['components'], 'component')}",
        note=join_sentences(
            f"Each point is a {fit.noun}; the line marks exact predictions.",
            f"Shows a random sample of {len(rows):,} of {row_count:,}." if row_count > len(rows) else "",
        ),
        queries=[sql, _build_models_query(fit)],
        figures={"": figure},
    )


def build_cross_validation_card(fit: FitView) -> Card | None:
    """Plot the cross-validated RMSE by component count, if several counts were validated."""
    sql = _build_models_query(fit)
    models = [model for model in fit.query(sql) if model["cv_rmse"] is not None]
    if len(models) < 2:
        return None
    best_model, chosen_model = min(models, key=lambda model: model["cv_rmse"]), _read_chosen_model(fit)
    figure = charts.build_figure(
        [
            charts.build_line_trace(
                get_column(models, "components"), get_column(models, "cv_rmse"), "Error", theme.SLATE
            ),
            charts.build_selection_marker(chosen_model["components"], chosen_model["cv_rmse"]),
        ],
        height=360,
        xaxis=charts.build_axis("Components", dtick=1 + len(models) // 12),
        yaxis=charts.build_axis(f"RMSE of {truncate_text(_get_target_name(fit), MAX_TARGET_LENGTH)}"),
    )
    return Card(
        key="regression_error",
        title=f"Prediction error is lowest with {format_count(best_model['components'], 'component')}",
        note="The cross-validated root mean squared error.",
        queries=[sql],
        figures={"": figure},
    )


def build_slopes_card(fit: FitView) -> Card:
    """Tabulate the regression slopes, in target units per input unit."""
    variables = fit.select_variables()
    sql = f"""
        SELECT variable, slope, sd FROM pcr_slopes LEFT JOIN analysis_variables USING (analysis, variable)
        WHERE {fit.sql_filter}{fit.build_variable_filter(variables)} ORDER BY position"""
    rows = fit.query(sql)
    strongest = max(
        (row for row in rows if row["sd"] is not None), key=lambda row: abs(row["slope"] * row["sd"])
    )
    cells = [(row["variable"], format_number(row["slope"], ".4g")) for row in rows]
    return Card(
        key="slopes",
        title=f"The prediction depends most on {strongest['variable']}{fit.format_subset_suffix(variables)}, "
        f"at {format_number(strongest['slope'], '+.3g')} per unit",
        note=join_sentences(
            f"The change in predicted {_get_target_name(fit)} per unit of each variable.",
            "Influence is measured as slope times standard deviation.",
            fit.describe_variable_subset(variables),
        ),
        queries=[sql],
        table=Table(("Variable", "Slope"), cells, first_numeric_column=1),
    )
