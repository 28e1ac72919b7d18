"""Cards for bootstrap intervals of eigenvalues, component weights and factor loadings."""

from collections.abc import Callable

from eigenhouse.tasks.report.document import Card, Table, View, build_selector_card
from eigenhouse.tasks.report.fit_view import MAX_COMPONENTS, FitView, get_column, group_rows
from eigenhouse.tasks.report.formatting import escape_label, format_number, join_sentences
from eigenhouse.tasks.report.plotting import charts, theme


def build_eigenvalue_intervals_query(fit: FitView) -> str:
    """Build a query of the leading eigenvalues' intervals, which has no rows without `bootstrap`."""
    return f"""
        SELECT component, eigenvalue, lower, upper, variance_share, share_lower, share_upper
        FROM eigenvalue_intervals WHERE {fit.sql_filter} AND component <= {MAX_COMPONENTS} AND lower IS NOT NULL
        ORDER BY component"""


def _format_interval(estimate: float, lower: float, upper: float, format_spec: str = "z.2f") -> str:
    estimate_text, *bounds = (format_number(value, format_spec) for value in (estimate, lower, upper))
    return f"{estimate_text} [{', '.join(bounds)}]"


def _describe_bootstrap(fit: FitView, model: str) -> str:
    sql = f"FROM bootstrap_models WHERE {fit.sql_filter} AND model = '{model}'"
    return join_sentences(
        *(
            f"95% intervals from {row['replicates']:,} bootstrap replicates"
            + (
                f" in blocks of {fit.format_observation_count(row['block_length'])}"
                if row["block_length"] > 1
                else ""
            )
            + (f", of which {row['failed_replicates']:,} failed." if row["failed_replicates"] else ".")
            for row in fit.query(sql)
        )
    )


def build_eigenvalue_intervals_card(fit: FitView) -> Card | None:
    """Tabulate the intervals of the eigenvalues and of their shares of variance."""
    sql = build_eigenvalue_intervals_query(fit)
    if not (rows := fit.query(sql)):
        return None
    cells = [
        (
            fit.get_label(row["component"]),
            _format_interval(
                row["eigenvalue"], row["lower"], row["upper"], ",.0f" if row["upper"] >= 100 else "#.3g"
            ),
            _format_interval(row["variance_share"], row["share_lower"], row["share_upper"], ".1%"),
        )
        for row in rows
    ]
    return Card(
        key="eigenvalue_intervals",
        title=f"{fit.get_label(1)} explains between {rows[0]['share_lower']:.1%} "
        f"and {rows[0]['share_upper']:.1%} of the variance",
        note=_describe_bootstrap(fit, "pca"),
        queries=[sql],
        table=Table(("Component", "Eigenvalue", "Share of variance"), cells, first_numeric_column=1),
    )


def build_weight_intervals_card(fit: FitView) -> Card | None:
    """Plot the intervals of each retained component's weights."""
    return _build_intervals_card(fit, "pca", "weight", "Component", fit.get_label)


def build_loading_intervals_card(fit: FitView) -> Card | None:
    """Plot the intervals of each factor's loadings."""
    return _build_intervals_card(fit, "fa", "loading", "Factor", "Factor {}".format)


def _build_intervals_card(
    fit: FitView, model: str, noun: str, selector_label: str, get_label: Callable[[int], str]
) -> Card | None:
    if not fit.options.bootstrap:
        return None
    variables = fit.select_variables()
    sql = f"""
        SELECT component, variable, estimate, lower, upper FROM loading_intervals
        WHERE {fit.sql_filter} AND model = '{model}' AND component <= {MAX_COMPONENTS}
          AND lower IS NOT NULL{fit.build_variable_filter(variables)}
        ORDER BY component, estimate DESC, variable"""
    views = {}
    for component, rows in group_rows(fit.query(sql), "component").items():
        label, names = get_label(component), get_column(rows, "variable")
        columns = [get_column(rows, name) for name in ("estimate", "lower", "upper")]
        trace = charts.build_marker_trace(
            columns[0],
            list(range(len(rows))),
            label,
            {"color": theme.get_component_color(component), "size": 9},
            error_x=charts.build_error_bars(*columns),
            hovertext=[
                f"{escape_label(name)}: {_format_interval(*values)}"
                for name, *values in zip(names, *columns, strict=True)
            ],
            hovertemplate="%{hovertext}<extra></extra>",
        )
        nonzero_count = sum(row["lower"] > 0 or row["upper"] < 0 for row in rows)
        views[label] = View(
            title=f"The interval excludes zero for {nonzero_count} of {len(rows)} {noun}s on {label}",
            note=join_sentences(
                f"Each variable's {noun} on {label}.",
                _describe_bootstrap(fit, model),
                fit.describe_variable_subset(variables),
            ),
            figure=charts.build_figure(
                [trace],
                height=max(80 + 22 * len(rows), 200),
                xaxis=charts.build_axis(noun.capitalize(), rangemode="tozero"),
                yaxis=charts.build_row_axis(names),
                showlegend=False,
            ),
        )
    return build_selector_card(f"{noun}_intervals", selector_label, views, [sql]) if views else None
