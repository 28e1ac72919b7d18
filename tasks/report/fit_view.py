"""Read-only access to one analysis's current fit, shared by all card builders."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from eigenhouse.configs.analysis import CURVE_LABELS
from eigenhouse.tasks.report.formatting import format_count, format_list, format_plural, truncate_text
from eigenhouse.tasks.sources.base import SourceLabels
from eigenhouse.warehouse.connection import Connection, Row, fetch_rows
from eigenhouse.warehouse.results import FitRecord
from eigenhouse.warehouse.schema.quoting import quote_literal
from eigenhouse.warehouse.schema.relations import Table

MAX_COMPONENTS = 12
MAX_VARIABLES = 30
MAX_SERIES = 12
# The biplot offers this many components, if the fit has them, even when it retains fewer.
MIN_SELECTABLE_COMPONENTS = 5
MAX_NAME_COLUMNS = 3
# The result columns whose values `FitView.query` replaces by display names.
VARIABLE_COLUMNS = ("variable", "other_variable")
# The SQL condition on `analysis_observations` that selects the rows with scores.
IS_SCORED = "role IN ('active', 'supplementary')"
# The labels of an analysis that reads files or a query instead of a source.
USER_TABLE_LABELS = SourceLabels("Your tables")


class FitOptions(msgspec.Struct, frozen=True):
    """The options in `fits.settings` that the report reads. Other keys are ignored."""

    transform: str = "none"
    rotate_components: str = "none"
    score_on: str | None = None
    confirm: dict[str, list[str]] | None = None
    rolling: str = "none"
    window: int = 0
    datasets: list[str] | None = None
    matrix: str | None = None
    correlation: str = "pearson"
    covariance: str = "sample"
    half_life: float | None = None
    weights: str | None = None
    by: str | None = None
    bootstrap: int = 0
    curve_model: str = "none"


class Variable(NamedTuple):
    """A row of `analysis_variables`. `position` is 1-based; it, `mean` and `sd` are null unless numeric.

    `name` is for display, and `stored_name` for SQL.
    """

    name: str
    stored_name: str
    role: str
    position: int
    mean: float
    sd: float


class Component(NamedTuple):
    """A row of `pca_components`. `has_shape` is None for a component without a yield-curve label."""

    number: int
    label: str
    eigenvalue: float
    variance_share: float
    cumulative_share: float
    has_shape: bool | None
    is_near_tie: bool


class CurveAnalysis(NamedTuple):
    """A row of `curve_analyses`. `curve` is None for a file or query, and `bp_per_unit` for an unknown unit."""

    curve: str | None
    transform: str
    rate: str
    bp_per_unit: float | None
    has_tenors: bool
    is_rolling: bool
    has_yields: bool


class ObservationSummary(NamedTuple):
    """Aggregates of `analysis_observations`. `span_seconds` is None if the ids are not timestamps."""

    span_seconds: float | None
    is_intraday: bool
    row_count: int
    scored_count: int
    outlier_count: int


def get_column(rows: Iterable[Row], column_name: str) -> list[Any]:
    """Return the values of one column of `rows`."""
    return [row[column_name] for row in rows]


def group_rows(rows: Iterable[Row], column_name: str) -> dict[Any, list[Row]]:
    """Group `rows` by one column, preserving the order of groups and rows."""
    groups: dict[Hashable, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[column_name], []).append(row)
    return groups


def get_names(variables: Iterable[Variable]) -> list[str]:
    """Return the names of `variables`."""
    return [variable.name for variable in variables]


def get_source_labels(labels_by_source: Mapping[str, SourceLabels], source_name: str | None) -> SourceLabels:
    """Return the labels of `source_name`. A stored source that is no longer registered is titled by its name."""
    if source_name is None:
        return USER_TABLE_LABELS
    return labels_by_source.get(source_name, SourceLabels(source_name))


class FitView:
    """The current fit of one analysis, with the SQL fragments and captions that cards share.

    Attributes:
        sql_filter: The SQL condition that selects this analysis's rows of a result table.
        components: Every fitted component; empty if the rows are scored on another analysis's fit.
        plotted_components: The numbers of the retained components that charts show.
        selectable_components: `plotted_components`, and the further ones that a plane's axes offer.
        extension_tables: The declarations of result tables that the catalog lacks.
    """

    def __init__(
        self,
        connection: Connection,
        record: FitRecord,
        source_labels: SourceLabels,
        extension_tables: Sequence[Table],
    ) -> None:
        self.connection = connection
        self.record = record
        self.source_labels = source_labels
        self.extension_tables = extension_tables
        self.name = record.analysis
        self.options = msgspec.json.decode(record.settings or "{}", type=FitOptions)
        self.sql_filter = f"analysis = {quote_literal(self.name)}"
        self.noun = source_labels.observation_noun
        self.plural_noun = format_plural(self.noun)
        self._query_cache: dict[str, list[Row]] = {}
        variable_rows = self.query(f"""
            SELECT variable, variable AS stored_name, role, position, mean, sd FROM analysis_variables
            WHERE {self.sql_filter} ORDER BY position, rowid""")
        component_rows = self.query(f"""
            SELECT component AS number, label, eigenvalue, variance_share, cumulative_share, has_shape, is_near_tie
            FROM pca_components WHERE {self.sql_filter} ORDER BY component""")
        self.variables = [Variable(*row.values()) for row in variable_rows]
        self.active_variables = self.get_variables("active")
        self.components = [Component(**row) for row in component_rows]
        self.plotted_components = list(range(1, min(record.components or 0, MAX_COMPONENTS) + 1))
        self.selectable_components = self.plotted_components + [
            component.number
            for component in self.components[len(self.plotted_components) : MIN_SELECTABLE_COMPONENTS]
            if component.eigenvalue > 0
        ]

    def query(self, sql: str) -> list[Row]:
        """Return the rows of `sql`, with display names of variables. Callers must not modify the cached result."""
        if sql not in self._query_cache:
            rows = self._query_cache[sql] = fetch_rows(self.connection, sql)
            titles = self.source_labels.variable_titles
            for column_name in VARIABLE_COLUMNS if titles else ():
                for row in rows:
                    if (name := row.get(column_name, "")) in titles:
                        row[column_name] = f"{name} ({titles[name]})"
        return self._query_cache[sql]

    @cached_property
    def curve_analysis(self) -> CurveAnalysis | None:
        """How the variables relate to a yield curve, or None if they are not one."""
        rows = self.query(
            f"SELECT {', '.join(CurveAnalysis._fields)} FROM curve_analyses WHERE {self.sql_filter}"
        )
        return CurveAnalysis(**rows[0]) if rows else None

    @cached_property
    def credit(self) -> str:
        """The publisher's credit if the source is a stored curve, else ""."""
        rows = self.query(
            f"SELECT credit FROM curves WHERE curve = {quote_literal(self.record.source or '')}"
        )
        return (rows[0]["credit"] if rows else None) or ""

    @cached_property
    def observations(self) -> ObservationSummary:
        """The row counts and time span of the input."""
        [row] = self.query(f"""
            SELECT epoch(try_cast(max(observation) AS TIMESTAMP) - try_cast(min(observation) AS TIMESTAMP))
                       AS span_seconds,
                   count(date) > count(DISTINCT date) AS is_intraday, count(*) AS row_count,
                   count(*) FILTER ({IS_SCORED}) AS scored_count,
                   count(*) FILTER (is_outlier) AS outlier_count
            FROM analysis_observations WHERE {self.sql_filter}""")
        return ObservationSummary(**row)

    @cached_property
    def cluster_names(self) -> dict[int, str]:
        """Display names by cluster id; empty without clustering.

        Rows that are scored on another analysis's fit have cluster ids but no stored names.
        """
        if not (self.record.clusters or self.options.score_on):
            return {}
        rows = self.query(f"""
            SELECT cluster, cluster_name FROM (SELECT DISTINCT analysis, cluster FROM cluster_assignments)
            FULL JOIN clusters USING (analysis, cluster) WHERE {self.sql_filter} ORDER BY cluster""")
        names = {row["cluster"]: row["cluster_name"] for row in rows}
        return {
            cluster: f"{cluster}: {name}" if name else f"Cluster {cluster}" for cluster, name in names.items()
        }

    # Variable selection

    def get_variables(self, role: str) -> list[Variable]:
        """Return the variables with `role`, in input order."""
        return [variable for variable in self.variables if variable.role == role]

    def select_variables(self, limit: int = MAX_VARIABLES) -> list[Variable]:
        """Return up to `limit` active variables in input order, preferring the highest total cos²."""
        if len(self.active_variables) <= limit:
            return self.active_variables
        ranking = self.query(f"""
            SELECT variable FROM pca_loadings WHERE {self.plotted_components_filter}
            GROUP BY variable ORDER BY round(sum(cos2), 9) DESC, variable""")
        selected_names = set((get_column(ranking, "variable") or get_names(self.active_variables))[:limit])
        return [variable for variable in self.active_variables if variable.name in selected_names]

    # SQL fragments

    @property
    def plotted_components_filter(self) -> str:
        """`sql_filter`, restricted to `plotted_components`."""
        return f"{self.sql_filter} AND component <= {len(self.plotted_components)}"

    @property
    def time_expression(self) -> str:
        """The SQL expression for the date or timestamp of a row of `analysis_observations`."""
        return "observation::TIMESTAMP" if self.observations.is_intraday else "date"

    def build_variable_filter(self, variables: Sequence[Variable], column_name: str = "variable") -> str:
        """Return " AND column IN (...)" for `variables`, or "" if they are all the active variables."""
        if len(variables) == len(self.active_variables):
            return ""
        return f" AND {column_name} IN ({', '.join(quote_literal(variable.stored_name) for variable in variables)})"

    def build_values_query(self, variables: Sequence[Variable], condition: str) -> str:
        """Build a query of `date`, `series` (the variable's position) and `value` for rows matching `condition`."""
        positions = [variable.position for variable in variables]
        return (
            f"SELECT {self.time_expression} AS date, unnest({positions}) AS series, "
            f"unnest(list_select(input, {positions})) AS value\n"
            f"FROM analysis_observations WHERE {self.sql_filter} AND {condition}"
        )

    def build_scores_query(self, sample_size: int | None = None) -> str:
        """Build a query of the scored rows, whose `scores` has one item for each of `selectable_components`.

        Only the retained components' scores are stored; the others are the standardised input times the weights.
        `sample_size` selects a hash-based sample before they are computed.
        """
        stored_count = len(self.plotted_components)
        columns = "observation, role, date, distance, coalesce(weight, 1) AS weight"
        rows = f"FROM analysis_observations WHERE {self.sql_filter} AND scores IS NOT NULL"
        if sample_size:
            rows += f" ORDER BY hash(observation) LIMIT {sample_size}"
        if not (other_components := self.selectable_components[stored_count:]):
            return f"SELECT {columns}, scores[:{stored_count}] AS scores {rows}"
        weights = "".join(
            f",\n           list(coalesce(pc{k} / scale, 0) ORDER BY position) AS weights{k}"
            for k in other_components
        )
        pivots = ", ".join(f"max(weight) FILTER (component = {k}) AS pc{k}" for k in other_components)
        projections = ", ".join(f"list_dot_product(centered, weights{k})" for k in other_components)
        return f"""SELECT {columns}, scores || [{projections}] AS scores FROM (
            SELECT *, [coalesce(pair[1] - pair[2], 0) FOR pair IN list_zip(input, means)] AS centered
            FROM ({rows}), (
                SELECT list(mean ORDER BY position) AS means{weights}
                FROM analysis_variables LEFT JOIN (
                    SELECT variable, {pivots}
                    FROM pca_loadings WHERE {self.sql_filter} GROUP BY variable
                ) USING (variable) WHERE {self.sql_filter} AND position IS NOT NULL
            ))"""

    def add_observation_names(self, sql: str, order_by: str) -> str:
        """Wrap `sql`, which selects `observation`, to add a display `name` made from the label variables."""
        if label_names := self.source_labels.name_columns:
            name_parts = []
        else:
            label_names = [
                variable.stored_name for variable in self.get_variables("label")[:MAX_NAME_COLUMNS]
            ]
            name_parts = ["observation"]
        if not label_names:
            return f"SELECT *, observation AS name FROM (\n{sql}\n) ORDER BY {order_by}"
        name_parts += [f"max(label) FILTER (variable = {quote_literal(name)})" for name in label_names]
        return (
            f"WITH selected AS (\n{sql}\n), names AS (\n"
            f"SELECT observation, concat_ws(' · ', {', '.join(name_parts)}) AS name\n"
            f"FROM observation_labels WHERE {self.sql_filter} AND observation IN (SELECT observation FROM selected)\n"
            "GROUP BY observation\n"
            ") SELECT selected.*, coalesce(nullif(name, ''), observation) AS name\n"
            f"FROM selected LEFT JOIN names USING (observation) ORDER BY {order_by}"
        )

    # Labels and captions. Each `describe_` method returns "" if there is nothing to report.

    def get_label(self, component: int) -> str:
        """Return "Level", "Slope" or "Curvature" if `component` has that shape and no near tie, else "PCn"."""
        label = self.components[component - 1].label if component <= len(self.components) else None
        return label.capitalize() if label in CURVE_LABELS else f"PC{component}"

    def get_annotated_label(self, component: int) -> str:
        """Return the label of `component`, with "(near tie)" if that applies."""
        is_near_tie = component <= len(self.components) and self.components[component - 1].is_near_tie
        return self.get_label(component) + (" (near tie)" if is_near_tie else "")

    @property
    def score_unit(self) -> str:
        """The unit of the component scores."""
        return "standardised units" if self.record.is_scaled else self.record.unit or "input units"

    def append_unit(self, title: str) -> str:
        """Append the input's unit in parentheses, if it is known."""
        return f"{title} ({truncate_text(self.record.unit, 30)})" if self.record.unit else title

    def format_observation_count(self, count: int) -> str:
        """Format `count` with the source's noun for an observation, such as "250 days"."""
        return format_count(count, self.noun)

    def format_subset_suffix(self, variables: Sequence[Variable]) -> str:
        """Return the qualifier for a title whose finding considers only `variables`, or ""."""
        return "" if len(variables) == len(self.active_variables) else ", of those shown"

    def describe_variable_subset(self, variables: Sequence[Variable]) -> str:
        """Describe how `select_variables` selected `variables`."""
        if len(variables) == len(self.active_variables):
            return ""
        counts = f"{len(variables)} of {len(self.active_variables):,} variables"
        return (
            f"Shows the {counts} with the highest cos²." if self.components else f"Shows the first {counts}."
        )

    def describe_component_subset(self) -> str:
        """Describe how many retained components are plotted, if some are omitted."""
        if len(self.plotted_components) >= self.record.components:
            return ""
        return f"Shows the first {len(self.plotted_components)} of {self.record.components:,} retained components."

    def describe_sample(self, sample_size: int) -> str:
        """Describe a random sample of the scored observations."""
        if sample_size >= self.observations.scored_count:
            return ""
        population = self.format_observation_count(self.observations.scored_count)
        return f"Shows a random sample of {sample_size:,} of {population}."

    def describe_component_caveats(self, component_numbers: Sequence[int]) -> str:
        """Describe which of the components lack their yield-curve shape or have a near-tied eigenvalue."""
        components = [component for component in self.components if component.number in component_numbers]
        sentences = [
            f"PC{component.number} lacks the shape of {CURVE_LABELS[component.number - 1]}, "
            "so it is labelled by number."
            for component in components
            if component.has_shape is False
        ]
        if tied_labels := [
            self.get_label(component.number) for component in components if component.is_near_tie
        ]:
            verb = "is" if len(tied_labels) == 1 else "are each"
            sentences.append(
                f"{format_list(tied_labels)} {verb} nearly tied with an adjacent component, "
                "and may mix with it in another sample."
            )
        return " ".join(sentences)
