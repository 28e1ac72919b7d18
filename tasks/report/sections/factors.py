"""Cards for exploratory and confirmatory factor analysis."""

from collections.abc import Mapping, Sequence

from eigenhouse.tasks.report.document import Card, Table, View, build_selector_card
from eigenhouse.tasks.report.fit_view import (
    MAX_COMPONENTS,
    MAX_VARIABLES,
    FitView,
    get_column,
    get_names,
    group_rows,
)
from eigenhouse.tasks.report.formatting import (
    describe_selection_rule,
    format_count,
    format_list,
    format_number,
    format_p_value,
    format_percent,
    join_sentences,
)
from eigenhouse.tasks.report.plotting import charts, theme
from eigenhouse.warehouse.connection import Row

METHOD_NAMES = {"ml": "maximum likelihood", "minres": "minimum residual", "pa": "principal axis"}
# The headers of fit statistics, by column.
STATISTIC_NAMES = {
    "chi_square": "χ²",
    "dof": "df",
    "p_value": "p",
    "rmsea": "RMSEA",
    "tli": "TLI",
    "bic": "BIC",
    "cfi": "CFI",
}
RETENTION_RULE_NAMES = {"parallel": "Parallel analysis", "chi-square": "χ² test", "bic": "Lowest BIC"}
MAX_SCREE_FACTORS = 15
SIGNIFICANCE_LEVEL = 0.05
CLOSE_FIT_RMSEA = 0.05


def _build_models_query(fit: FitView) -> str:
    return f"""
        SELECT factors, method, rotation, chi_square, dof, p_value, rmsea, tli, bic, is_chosen
        FROM fa_models WHERE {fit.sql_filter} ORDER BY factors"""


def _build_selectable_models_filter(fit: FitView) -> str:
    return f"{fit.sql_filter} AND (factors = {fit.record.factors} OR factors <= {MAX_COMPONENTS})"


def _label_model_views(views: Mapping[int, View], chosen_count: int) -> dict[str, View]:
    """Key `views` by selector label instead of factor count, with the chosen model first."""
    return {f"{format_count(chosen_count, 'factor')} (chosen)": views[chosen_count]} | {
        format_count(count, "factor"): view for count, view in views.items() if count != chosen_count
    }


def build_loadings_card(fit: FitView) -> Card | None:
    """Plot the standardised loadings, with one figure per factor count."""
    if not (chosen_count := fit.record.factors):
        return None
    variables = fit.select_variables()
    sql = f"""
        SELECT factors, factor, variable, loading FROM fa_loadings
        WHERE {_build_selectable_models_filter(fit)}{fit.build_variable_filter(variables)}
        ORDER BY factors, factor, abs(loading) DESC, variable"""
    models = {model["factors"]: model for model in fit.query(_build_models_query(fit))}
    views = {}
    for count, rows in group_rows(fit.query(sql), "factors").items():
        clauses = [
            f"{'Factor 1 loads most' if factor == 1 else f'factor {factor}'} on {factor_rows[0]['variable']}"
            for factor, factor_rows in group_rows(rows, "factor").items()
        ]
        model = models[count]
        rotation = "unrotated" if model["rotation"] == "none" else f"with {model['rotation']} rotation"
        views[count] = View(
            title=", and ".join(clauses[:2]) + fit.format_subset_suffix(variables),
            note=join_sentences(
                f"Standardised loadings of {format_count(count, 'factor')} "
                f"by {METHOD_NAMES[model['method']]}, {rotation}.",
                "Variables are grouped by their largest loading." if count > 1 else "",
                fit.describe_variable_subset(variables),
            ),
            figure=charts.build_loadings_heatmap(
                {(row["variable"], f"Factor {row['factor']}"): row["loading"] for row in rows},
                get_names(variables),
            ),
        )
    return build_selector_card("fa_loadings", "Model", _label_model_views(views, chosen_count), [sql])


def build_uniquenesses_card(fit: FitView) -> Card | None:
    """Plot the uniquenesses and mark Heywood cases, with one figure per factor count."""
    if not (chosen_count := fit.record.factors):
        return None
    sql = f"""
        SELECT factors, variable, uniqueness, is_heywood FROM fa_variables
        WHERE {_build_selectable_models_filter(fit)}
        QUALIFY row_number() OVER (PARTITION BY factors ORDER BY is_heywood DESC, uniqueness DESC, variable)
                <= {MAX_VARIABLES}
        ORDER BY factors, uniqueness DESC, variable"""
    views = {}
    for count, rows in group_rows(fit.query(sql), "factors").items():
        heywood_names = [row["variable"] for row in rows if row["is_heywood"]]
        views[count] = View(
            title=f"Uniqueness is highest for {rows[0]['variable']}: {format_percent(rows[0]['uniqueness'])}",
            note=join_sentences(
                "The share of each variable's variance that "
                f"a model of {format_count(count, 'factor')} leaves unexplained.",
                f"Heywood cases, fixed at the lower bound, make this model unreliable: {format_list(heywood_names)}."
                if heywood_names
                else "",
                f"Shows {MAX_VARIABLES} variables: Heywood cases, then the highest uniquenesses."
                if len(fit.active_variables) > MAX_VARIABLES
                else "",
            ),
            figure=_build_uniquenesses_figure(rows),
        )
    return build_selector_card("uniquenesses", "Model", _label_model_views(views, chosen_count), [sql])


def _build_uniquenesses_figure(rows: Sequence[Row]) -> charts.Figure:
    names = get_column(rows, "variable")
    traces = [charts.build_bar_trace(names, get_column(rows, "uniqueness"), theme.SLATE)]
    if heywood_indices := [index for index, row in enumerate(rows) if row["is_heywood"]]:
        traces.append(
            charts.build_marker_trace(
                [rows[index]["uniqueness"] for index in heywood_indices],
                heywood_indices,
                "Heywood case",
                {"symbol": "diamond", "color": theme.RED, "size": 11},
                cliponaxis=False,
                hoverinfo="name",
            )
        )
    return charts.build_bar_chart(
        names, traces, charts.build_share_axis("Uniqueness"), showlegend=bool(heywood_indices)
    )


def _select_statistics(models: Sequence[Row]) -> list[str]:
    """Return the columns of `STATISTIC_NAMES` that have a value in any of `models`."""
    return [name for name in STATISTIC_NAMES if any(model.get(name) is not None for model in models)]


def _format_statistic(name: str, value: float | None) -> str:
    if name == "p_value":
        return format_p_value(value)
    format_specs = {"chi_square": ",.1f" if (value or 0) < 1000 else ",.0f", "dof": ",d", "bic": ",.0f"}
    return format_number(value, format_specs.get(name, ".3f"))


def build_retention_card(fit: FitView) -> Card | None:
    """Plot the common-factor eigenvalues against noise, and list each retention rule's factor count."""
    rules_sql = (
        f"SELECT rule, factors, is_decisive, note FROM fa_retention WHERE {fit.sql_filter} ORDER BY rule DESC"
    )
    if not (rules := fit.query(rules_sql)):
        return None
    sql = f"""
        SELECT factor, eigenvalue, parallel_threshold FROM fa_eigenvalues
        WHERE {fit.sql_filter} AND factor <= {MAX_SCREE_FACTORS} ORDER BY factor"""
    figures = {}
    if rows := fit.query(sql):
        numbers = get_column(rows, "factor")
        traces = [
            charts.build_line_trace(numbers, get_column(rows, "eigenvalue"), "Observed", theme.SLATE),
            charts.build_line_trace(
                numbers, get_column(rows, "parallel_threshold"), "Noise", theme.GREY, mode="lines"
            ),
        ]
        figures[""] = charts.build_figure(
            traces,
            height=250,
            xaxis=charts.build_axis("Factor", tickvals=numbers),
            yaxis=charts.build_axis("Eigenvalue"),
        )
    counts = [rule["factors"] for rule in rules if rule["factors"] is not None]
    title = "No rule gives a number of factors"
    if len(set(counts)) > 1:
        title = f"The rules suggest between {min(counts)} and {max(counts)} factors"
    elif counts:
        title = f"{'The rules suggest' if len(counts) > 1 else 'One rule suggests'} {format_count(counts[0], 'factor')}"
    cells = [
        (
            RETENTION_RULE_NAMES[rule["rule"]] + (", applied" if rule["is_decisive"] else ""),
            format_number(rule["factors"], "d"),
        )
        for rule in rules
    ]
    return Card(
        key="fa_retention",
        title=title,
        note="Parallel analysis counts the leading common-factor eigenvalues that exceed those of noise.",
        queries=[rules_sql, sql],
        figures=figures,
        table=Table(("Rule", "Factors"), cells, first_numeric_column=1),
        footnote=join_sentences(
            *(
                f"{RETENTION_RULE_NAMES[rule['rule']]}: {rule['note'].rstrip('.')}."
                for rule in rules
                if rule["note"]
            )
        ),
    )


def _format_test_result(model: Row, model_name: str) -> str:
    if model["p_value"] is None:
        return f"No test of fit applies to {model_name}"
    return f"The χ² test {'rejects' if model['p_value'] < SIGNIFICANCE_LEVEL else 'does not reject'} {model_name}"


def build_fit_statistics_card(fit: FitView) -> Card | None:
    """Tabulate the fit statistics by factor count, and plot RMSEA if several models have one."""
    if not fit.record.factors:
        return None
    sql = _build_models_query(fit)
    models = fit.query(sql)
    if "chi_square" not in (statistics := _select_statistics(models)):
        return None
    chosen_model = next(model for model in models if model["is_chosen"])
    figures = {}
    if sum(model["rmsea"] is not None for model in models) > 1:
        counts = get_column(models, "factors")
        figures[""] = charts.build_figure(
            [
                charts.build_line_trace(counts, get_column(models, "rmsea"), "RMSEA", theme.SLATE),
                charts.build_selection_marker(chosen_model["factors"], chosen_model["rmsea"]),
            ],
            height=260,
            shapes=[charts.build_reference_line("y", CLOSE_FIT_RMSEA, "Close fit")],
            xaxis=charts.build_axis("Factors", tickvals=counts),
            yaxis=charts.build_axis("RMSEA", rangemode="tozero"),
        )
    cells = [
        [
            f"{model['factors']}{' ✓' if model['is_chosen'] else ''}",
            *(_format_statistic(name, model[name]) for name in statistics),
        ]
        for model in models
    ]
    return Card(
        key="fa_tests",
        title=_format_test_result(chosen_model, format_count(chosen_model["factors"], "factor")),
        note=f"{describe_selection_rule(fit.record.factors_rule or '')} In a large sample χ² rejects almost any model, "
        "so also compare RMSEA: lower is better.",
        queries=[sql],
        figures=figures,
        table=Table(
            ("Factors", *(STATISTIC_NAMES[name] for name in statistics)), cells, first_numeric_column=1
        ),
    )


def build_confirmatory_card(fit: FitView) -> Card | None:
    """Plot the loadings of the confirmatory model and tabulate its fit statistics."""
    model_sql = (
        f"SELECT chi_square, dof, p_value, rmsea, tli, bic, cfi FROM cfa_models WHERE {fit.sql_filter}"
    )
    if not fit.options.confirm or not (models := fit.query(model_sql)):
        return None
    [model] = models
    sql = (
        f"SELECT factor, variable, loading FROM cfa_loadings WHERE {fit.sql_filter} ORDER BY factor, variable"
    )
    rows = fit.query(sql)
    names = list(dict.fromkeys(get_column(rows, "variable")))
    loadings = {(row["variable"], row["factor"]): row["loading"] for row in rows}
    statistics = _select_statistics(models)
    return Card(
        key="confirmatory",
        title=_format_test_result(model, "the specified model"),
        note=join_sentences(
            "Standardised loadings of the confirmatory model. Blank cells are fixed at zero.",
            f"Shows the first {MAX_VARIABLES} variables." if len(names) > MAX_VARIABLES else "",
        ),
        queries=[sql, model_sql],
        figures={"": charts.build_loadings_heatmap(loadings, names[:MAX_VARIABLES])},
        table=Table(
            [STATISTIC_NAMES[name] for name in statistics],
            [[_format_statistic(name, model[name]) for name in statistics]],
            first_numeric_column=0,
        ),
    )
