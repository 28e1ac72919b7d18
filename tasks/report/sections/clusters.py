"""Cards for k-means clusters: profiles, the choice of k, and members."""

from collections import Counter
from collections.abc import Sequence

from eigenhouse.tasks.report.document import Card, LegendEntry, SearchIndex, Table
from eigenhouse.tasks.report.fit_view import FitView, Variable, get_column, get_names, group_rows
from eigenhouse.tasks.report.formatting import (
    describe_selection_rule,
    escape_label,
    format_count,
    format_list,
    format_number,
    format_percent,
    join_sentences,
    truncate_text,
)
from eigenhouse.tasks.report.plotting import charts, theme
from eigenhouse.warehouse.connection import Row

MAX_PROFILE_VARIABLES = 15
MAX_ARTISTS = 15
MAX_SEARCH_ROWS = 40_000
TYPICAL_ROW_COUNT = 12
MIN_STABILITY = 0.6
# The analysis that the view `artist_cluster_mix` reads.
ARTIST_MIX_ANALYSIS = "tracks"


def _build_centers_query(fit: FitView, variables: Sequence[Variable]) -> str:
    return f"""
        SELECT cluster, size, variable, center, center_sd
        FROM cluster_centers JOIN clusters USING (analysis, cluster) JOIN analysis_variables USING (analysis, variable)
        WHERE {fit.sql_filter}{fit.build_variable_filter(variables)} ORDER BY cluster, position"""


def has_structure(fit: FitView) -> bool:
    """Return whether the observations are assigned to clusters, other than one that holds them all."""
    return bool(fit.cluster_names) and fit.record.clusters != 1


def build_single_cluster_card(fit: FitView) -> Card:
    """State that the fit has one cluster."""
    title = f"All {fit.plural_noun} are in one cluster"
    return Card(
        "single_cluster", title, describe_selection_rule(fit.record.clusters_rule or ""), is_wide=True
    )


def build_profiles_card(fit: FitView) -> Card | None:
    """Plot each cluster's centre, in standard deviations from the overall mean."""
    if not fit.components:
        return None
    variables = fit.select_variables(MAX_PROFILE_VARIABLES)
    names = get_names(variables)
    sql = _build_centers_query(fit, variables)
    rows = fit.query(sql)
    traces = [
        charts.build_marker_trace(
            get_column(cluster_rows, "center_sd"),
            list(range(len(cluster_rows))),
            fit.cluster_names[cluster],
            {
                "color": theme.get_group_color(cluster),
                "symbol": theme.get_group_symbol(cluster),
                "size": 12,
                "opacity": 0.9,
            },
            customdata=get_column(cluster_rows, "center"),
            hovertext=[escape_label(name) for name in names],
            hovertemplate="%{hovertext}: %{customdata:.4~g}",
        )
        for cluster, cluster_rows in group_rows(rows, "cluster").items()
    ]
    figure = charts.build_figure(
        traces,
        height=130 + 26 * len(names) + 6 * len(traces),
        xaxis=charts.build_axis("Standard deviations from the mean"),
        yaxis=charts.build_row_axis(names) | {"showgrid": True},
    )
    extreme = max(rows, key=lambda row: abs(row["center_sd"] or 0))
    direction = "high" if (extreme["center_sd"] or 0) > 0 else "low"
    return Card(
        key="cluster_profiles",
        title=f"Cluster {extreme['cluster']} deviates most from the mean, "
        f"with {direction} {extreme['variable']}{fit.format_subset_suffix(variables)}",
        note=join_sentences(
            "Each cluster's mean relative to the overall mean.", fit.describe_variable_subset(variables)
        ),
        queries=[sql],
        figures={"": figure},
    )


def build_means_card(fit: FitView) -> Card | None:
    """Tabulate each cluster's size and centre, in input units."""
    if not fit.components:
        return None
    sql = _build_centers_query(fit, fit.select_variables(MAX_PROFILE_VARIABLES))
    rows = fit.query(sql)
    sizes = {row["cluster"]: row["size"] for row in rows}
    cells = [[fit.plural_noun.capitalize(), *(f"{size:,}" for size in sizes.values())]]
    for variable, variable_rows in group_rows(rows, "variable").items():
        unit = fit.source_labels.variable_units.get(variable)
        label = truncate_text(variable, 30) + (f" ({unit})" if unit else "")
        cells.append([label, *_format_centers(get_column(variable_rows, "center"))])
    stability_sql = (
        f"SELECT cluster, stability FROM clusters WHERE {fit.sql_filter} AND stability IS NOT NULL"
    )
    stabilities = {row["cluster"]: row["stability"] for row in fit.query(stability_sql)}
    note = "Each cluster's size and means, in input units."
    if stabilities:
        cells.insert(1, ["Stability", *(format_number(stabilities.get(cluster)) for cluster in sizes)])
        unstable_clusters = [str(cluster) for cluster in sizes if stabilities.get(cluster, 1) < MIN_STABILITY]
        note += (
            " Stability is the mean Jaccard similarity to the matching cluster of each bootstrap replicate. "
            f"Unstable, below {MIN_STABILITY}: {format_list(unstable_clusters or ['none'])}."
        )
    largest_cluster = max(sizes, key=lambda cluster: sizes[cluster])
    share = format_percent(sizes[largest_cluster] / fit.record.rows_used)
    return Card(
        key="cluster_means",
        title=f"Cluster {largest_cluster} is the largest, with {share} of the {fit.plural_noun}",
        note=note,
        queries=[sql, stability_sql] if stabilities else [sql],
        table=Table(
            header=["Cluster", *map(str, sizes)],
            rows=cells,
            first_numeric_column=1,
            header_colors=["", *map(theme.get_group_color, sizes)],
        ),
    )


def _format_centers(centers: Sequence[float]) -> list[str]:
    """Format one variable's centres with about three significant digits of the largest."""
    magnitude = max(map(abs, centers))
    format_spec = ".3g" if magnitude < 0.1 else f"z,.{max(3 - len(str(int(magnitude))), 0)}f"
    return [format_number(center, format_spec) for center in centers]


def _build_models_query(fit: FitView) -> str:
    return f"""
        SELECT clusters, total_within_ss, silhouette, silhouette_error, is_elbow, is_chosen
        FROM cluster_models WHERE {fit.sql_filter} ORDER BY clusters"""


def _build_criterion_figure(models: Sequence[Row], column_name: str, axis_title: str) -> charts.Figure:
    chosen_model = next(model for model in models if model["is_chosen"])
    counts, values = get_column(models, "clusters"), get_column(models, column_name)
    return charts.build_figure(
        [
            charts.build_line_trace(counts, values, axis_title, theme.SLATE, showlegend=False),
            charts.build_selection_marker(chosen_model["clusters"], chosen_model[column_name]),
        ],
        height=260,
        xaxis=charts.build_axis("Clusters", dtick=1 + len(counts) // 15),
        yaxis=charts.build_axis(axis_title),
        showlegend=True,
    )


def build_elbow_card(fit: FitView) -> Card | None:
    """Plot the within-cluster sum of squares by k, if several values of k were fitted."""
    sql = _build_models_query(fit)
    if not fit.components or len(models := fit.query(sql)) == 1:
        return None
    elbows = [str(model["clusters"]) for model in models if model["is_elbow"]]
    return Card(
        key="elbow",
        title=f"The elbow is at {format_list(elbows)} clusters"
        if elbows
        else "The sum of squares has no elbow",
        note=f"The total within-cluster sum of squares. {describe_selection_rule(fit.record.clusters_rule or '')}",
        queries=[sql],
        figures={"": _build_criterion_figure(models, "total_within_ss", "Within sum of squares")},
    )


def build_silhouette_card(fit: FitView) -> Card | None:
    """Plot the mean silhouette by k, or state it if only one k was fitted."""
    if not fit.components:
        return None
    sql = _build_models_query(fit)
    models = fit.query(sql)
    # A silhouette is in [-1, 1], so -2 ranks a null last.
    best_model = max(models, key=lambda model: -2 if model["silhouette"] is None else model["silhouette"])
    silhouette = format_number(best_model["silhouette"])
    if len(models) == 1:
        note = f"Its mean silhouette is {silhouette}. Set max_clusters to compare other counts."
        return Card("silhouette", f"Only k = {best_model['clusters']} was fitted", note, [sql])
    max_error = max(model["silhouette_error"] or 0 for model in models)
    return Card(
        key="silhouette",
        title=f"The silhouette is highest with {format_count(best_model['clusters'], 'cluster')}, at {silhouette}",
        note=join_sentences(
            "Near 1, clusters are well separated; below 0.25, they overlap substantially.",
            f"Estimated from a sample, with a standard error of up to {max_error:.1g}." if max_error else "",
        ),
        queries=[sql],
        figures={"": _build_criterion_figure(models, "silhouette", "Mean silhouette")},
    )


def build_typical_members_card(fit: FitView) -> Card:
    """Tabulate the observations nearest to each cluster's centre."""
    rows_per_cluster = max(TYPICAL_ROW_COUNT // len(fit.cluster_names), 1)
    nearest_sql = f"""
        SELECT observation, cluster, distance FROM cluster_assignments WHERE {fit.sql_filter}
        QUALIFY row_number() OVER (PARTITION BY cluster ORDER BY distance, observation) <= {rows_per_cluster}"""
    sql = fit.add_observation_names(nearest_sql, "cluster, distance, observation")
    rows = fit.query(sql)
    cells = [
        (
            str(row["cluster"]),
            truncate_text(row["name"], 90),
            format_number(row["distance"], "#.3g").rstrip("."),
        )
        for row in rows
    ]
    return Card(
        key="typical",
        title=f"The most typical {fit.noun} of cluster {rows[0]['cluster']} is {truncate_text(rows[0]['name'], 60)}",
        note=f"The {fit.plural_noun} nearest to each cluster's centre, in the clustering space.",
        queries=[sql],
        table=Table(
            header=("Cluster", "Name", "Distance"),
            rows=cells,
            first_numeric_column=2,
            row_colors=[theme.get_group_color(row["cluster"]) for row in rows],
        ),
    )


def build_artist_mix_card(fit: FitView) -> Card | None:
    """Plot the cluster shares of the artists with the most recordings."""
    if not (fit.name == ARTIST_MIX_ANALYSIS and fit.source_labels.has_artists):
        return None
    sql = f"""
        SELECT *, dense_rank() OVER (ORDER BY total DESC, artist) AS artist_rank
        FROM (SELECT artist, cluster, share, sum(recordings) OVER (PARTITION BY artist) AS total
              FROM artist_cluster_mix)
        QUALIFY artist_rank <= {MAX_ARTISTS} ORDER BY artist_rank, cluster"""
    if not (rows := fit.query(sql)):
        return None
    totals = {row["artist"]: row["total"] for row in rows}
    shares = {(row["artist"], row["cluster"]): row["share"] for row in rows}
    labels = [f"{truncate_text(artist, 16)} ({total:,})" for artist, total in totals.items()]
    traces = [
        charts.build_bar_trace(
            labels,
            [shares.get((artist, cluster), 0) for artist in totals],
            theme.get_group_color(cluster),
            name,
        )
        for cluster, name in fit.cluster_names.items()
    ]
    highest = max(rows, key=lambda row: row["share"])
    return Card(
        key="artist_mix",
        title=f"{highest['artist']} is the most concentrated, "
        f"with {format_percent(highest['share'])} in cluster {highest['cluster']}",
        note=f"The {format_count(len(totals), 'artist')} with the most recordings; counts are in parentheses.",
        queries=[sql],
        figures={"": charts.build_bar_chart(labels, traces, charts.build_share_axis("Share of recordings"))},
    )


def _make_unique(names: Sequence[str]) -> list[str]:
    """Append " [2]", " [3]" and so on to repeated names, so that a link can identify a member by name."""
    counts: Counter[str] = Counter()
    unique_names = []
    for name in names:
        counts[name] += 1
        unique_names.append(name if counts[name] == 1 else f"{name} [{counts[name]}]")
    return unique_names


def build_member_search_card(fit: FitView) -> Card:
    """Build the searchable list of up to `MAX_SEARCH_ROWS` members, nearest to a centre first."""
    members_sql = f"""
        SELECT observation, cluster, distance FROM cluster_assignments WHERE {fit.sql_filter}
        ORDER BY distance, observation LIMIT {MAX_SEARCH_ROWS}"""
    members_sql = f"""
        SELECT observation, cluster, members.distance, scores FROM ({members_sql}) members
        JOIN ({fit.build_scores_query()}) USING (observation)"""
    sql = fit.add_observation_names(members_sql, "distance, observation")
    # Fetch tuples: `fit.query` would build one dict per member.
    members = fit.connection.execute(f"SELECT name, cluster, scores FROM ({sql})").fetchall()
    title = f"Find a {fit.noun}'s cluster"
    scored_count = fit.observations.scored_count
    is_truncated = len(members) == MAX_SEARCH_ROWS < scored_count
    return Card(
        key="members",
        title=title,
        note=join_sentences(
            "Sorted by distance to the cluster centre.",
            "Select a name to mark it on the biplot." if len(fit.selectable_components) > 1 else "",
            f"Lists the nearest {len(members):,} of {scored_count:,}; the table cluster_assignments has all."
            if is_truncated
            else "",
        ),
        queries=[sql],
        search_index=SearchIndex(
            title=title,
            names=_make_unique([truncate_text(name, 120) for name, _, _ in members]),
            clusters=[cluster for _, cluster, _ in members],
            scores=[list(values) for values in zip(*(scores for _, _, scores in members), strict=True)],
            legend={
                cluster: LegendEntry(
                    name=name,
                    title=f"Find a {fit.noun} in cluster {cluster}",
                    color=theme.get_group_color(cluster),
                )
                for cluster, name in fit.cluster_names.items()
            },
        ),
        is_wide=True,
    )
