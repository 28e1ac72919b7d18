"""Cards for the separate fits of the groups that `by` defines."""

from collections.abc import Iterator, Sequence

from eigenhouse.tasks.report.document import Card, View, build_selector_card
from eigenhouse.tasks.report.fit_view import MAX_COMPONENTS, FitView, get_column, get_names, group_rows
from eigenhouse.tasks.report.formatting import join_sentences, truncate_text
from eigenhouse.tasks.report.plotting import charts
from eigenhouse.tasks.report.sections.periods import build_congruence_heatmap, describe_congruence
from eigenhouse.warehouse.connection import Row

MAX_GROUPS = 20


def _build_groups_query(fit: FitView) -> str:
    return f"""SELECT group_name FROM group_loadings WHERE {fit.sql_filter}
            GROUP BY group_name ORDER BY max(observations) DESC, group_name LIMIT {MAX_GROUPS}"""


def _describe_group_subset(fit: FitView) -> str:
    [row] = fit.query(
        f"SELECT count(DISTINCT group_name) AS group_count FROM group_loadings WHERE {fit.sql_filter}"
    )
    return (
        f"Shows the {MAX_GROUPS} largest of {row['group_count']:,} groups."
        if row["group_count"] > MAX_GROUPS
        else ""
    )


def _split_by_component(fit: FitView, rows: Sequence[Row]) -> Iterator[tuple[str, list[Row]]]:
    """Yield the label and rows of each component and factor."""
    for model, model_rows in group_rows(rows, "model").items():
        for component, component_rows in group_rows(model_rows, "component").items():
            yield fit.get_label(component) if model == "pca" else f"Factor {component}", component_rows


def build_congruence_card(fit: FitView) -> Card | None:
    """Plot Tucker's congruence between groups, with one figure per component and factor."""
    sql = f"""
        WITH largest_groups AS (
            {_build_groups_query(fit)}
        ) SELECT model, component, group_name, other_group, congruence FROM group_congruence
        WHERE {fit.sql_filter} AND component <= {MAX_COMPONENTS} AND congruence IS NOT NULL
          AND group_name IN (FROM largest_groups) AND other_group IN (FROM largest_groups)
        ORDER BY model, component, group_name, other_group"""
    views = {}
    for label, rows in _split_by_component(fit, fit.query(sql)):
        names = list(dict.fromkeys(get_column(rows, "group_name")))
        if len(names) > 1:
            cells = {(row["group_name"], row["other_group"]): row["congruence"] for row in rows}
            views[label] = View(
                *describe_congruence(cells, label, "group"), build_congruence_heatmap(cells, names)
            )
    if not views:
        return None
    return build_selector_card("group_congruence", "Compare", views, [sql], _describe_group_subset(fit))


def build_loadings_card(fit: FitView) -> Card | None:
    """Plot each group's loadings side by side, with one figure per component and factor."""
    variables = fit.select_variables()
    sql = f"""
        WITH largest_groups AS (
            {_build_groups_query(fit)}
        ) SELECT model, component, group_name, observations, variable, loading FROM group_loadings
        WHERE {fit.sql_filter} AND component <= {MAX_COMPONENTS} AND loading IS NOT NULL
          AND group_name IN (FROM largest_groups){fit.build_variable_filter(variables)}
        ORDER BY model, component, group_name, variable"""
    views = {}
    for label, rows in _split_by_component(fit, fit.query(sql)):
        noun = "weight" if rows[0]["model"] == "pca" else "loading"
        cells = {
            (row["variable"], f"{row['group_name']} ({row['observations']:,})"): row["loading"]
            for row in rows
        }
        loadings = {
            name: get_column(items, "loading") for name, items in group_rows(rows, "variable").items()
        }
        widest_name = max(loadings, key=lambda name: max(loadings[name]) - min(loadings[name]))
        columns = list(dict.fromkeys(column for _, column in cells))
        views[label] = View(
            title=f"The {noun} on {label} varies most between groups "
            f"for {widest_name}{fit.format_subset_suffix(variables)}",
            note=join_sentences(
                f"The {noun}s on {label} in a separate fit "
                f"for each value of {truncate_text(fit.options.by or '', 40)}.",
                f"The number of {fit.plural_noun} is in parentheses.",
                fit.describe_variable_subset(variables),
            ),
            figure=charts.build_heatmap(cells, get_names(variables), columns, noun.capitalize()),
        )
    if not views:
        return None
    return build_selector_card("group_loadings", "Compare", views, [sql], _describe_group_subset(fit))
