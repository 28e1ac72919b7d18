"""Rolling windows, per-period fits and the history of superseded fits."""

from eigenhouse.warehouse.schema import clusters, factors, pca
from eigenhouse.warehouse.schema.fits import FITS, OBSERVATION, VALUE, VARIABLE, declare_result_table
from eigenhouse.warehouse.schema.relations import (
    DATE_TYPE,
    DOUBLE,
    INTEGER,
    UBIGINT,
    VARCHAR,
    Column,
    Lifecycle,
    Macro,
    Table,
)

AS_OF = Column("as_of", DATE_TYPE, "Last day of the window. No later data is used.")
ABSORPTION_RATIO = Column("absorption_ratio", DOUBLE, "Variance share of the first fifth of the components.")
TURBULENCE = Column(
    "turbulence", DOUBLE, "Squared Mahalanobis distance of the day from the window's earlier days."
)
Z_SCORE = Column("z_score", DOUBLE, "Residual divided by the standard deviation of the window's residuals.")
MODEL = Column("model", VARCHAR, "Model type: `pca` or `fa`.")
COMPONENT_OR_FACTOR = Column("component", INTEGER, "Component or factor number, from 1.")
CONGRUENCE = Column(
    "congruence", DOUBLE, "Tucker's congruence coefficient, -1 to 1. Above 0.95 counts as equal."
)
PERIOD_KIND = Column("kind", VARCHAR, "`year`, or `named` for a period from the settings.")
PERIOD = Column("period", VARCHAR, "Year or period name.")
FIRST_DATE = Column("first_date", DATE_TYPE, "Date of the first observation used.")
OBSERVATION_COUNT = Column("observations", INTEGER, "Number of observations used.")
PREVIOUS_CLUSTER = Column("previous_cluster", INTEGER, "Cluster id in the previous fit.")

PCA_ROLLING_WINDOWS = declare_result_table(
    "pca_rolling_windows",
    "One row per rolling window. In the rolling tables, `fit_id` is the fit that last wrote the window.",
    AS_OF,
    FIRST_DATE,
    OBSERVATION_COUNT,
    ABSORPTION_RATIO,
    TURBULENCE,
    Column("digest", UBIGINT, "Hash of the window's rows and settings. A refresh skips unchanged windows."),
    Column("variables", INTEGER, "Number of variables that are quoted throughout the window."),
    key=("as_of",),
    lifecycle=Lifecycle.ROLLING,
)

PCA_ROLLING_COMPONENTS = declare_result_table(
    "pca_rolling_components",
    "One row per rolling window and component.",
    AS_OF,
    pca.COMPONENT,
    pca.LABEL,
    pca.EIGENVALUE,
    pca.VARIANCE_SHARE,
    Column("score", DOUBLE, "Score of the observation dated `as_of`."),
    pca.HAS_SHAPE,
    pca.IS_NEAR_TIE,
    key=("as_of", "component"),
    lifecycle=Lifecycle.ROLLING,
)

PCA_ROLLING_LOADINGS = declare_result_table(
    "pca_rolling_loadings",
    "One row per rolling window, component and variable of that window.",
    AS_OF,
    pca.COMPONENT,
    VARIABLE,
    pca.WEIGHT,
    key=("as_of", "component", "variable"),
    lifecycle=Lifecycle.ROLLING,
)

PCA_ROLLING_RESIDUALS = declare_result_table(
    "pca_rolling_residuals",
    "One row per rolling window and variable of that window, with the reconstruction residual of its last day.",
    AS_OF,
    VARIABLE,
    VALUE,
    Column(
        "residual", DOUBLE, "`value` minus its reconstruction from the window's components, in the same unit."
    ),
    Z_SCORE,
    Column(
        "scale",
        DOUBLE,
        "Divisor of the variable in the window: its standard deviation; null for covariance PCA.",
    ),
    key=("as_of", "variable"),
    lifecycle=Lifecycle.ROLLING,
)

PERIOD_LOADINGS = declare_result_table(
    "period_loadings",
    "One row per model, period, component and variable, fitted on that period only.",
    MODEL,
    PERIOD_KIND,
    PERIOD,
    FIRST_DATE,
    Column("last_date", DATE_TYPE, "Date of the last observation used."),
    OBSERVATION_COUNT,
    COMPONENT_OR_FACTOR,
    VARIABLE,
    Column("loading", DOUBLE, "PCA weight or factor loading, with its sign aligned to the full-sample fit."),
    pca.VARIANCE_SHARE,
    key=("model", "kind", "period", "component", "variable"),
)

PERIOD_CONGRUENCE = declare_result_table(
    "period_congruence",
    "One row per model, ordered pair of periods of the same kind, and component.",
    MODEL,
    PERIOD_KIND,
    PERIOD,
    Column("other_period", VARCHAR, "Second period of the pair."),
    COMPONENT_OR_FACTOR,
    CONGRUENCE,
    key=("model", "kind", "period", "other_period", "component"),
)

FIT_DRIFT = declare_result_table(
    "fit_drift",
    "One row per fit, model and component, with its congruence with the previous fit.",
    MODEL,
    COMPONENT_OR_FACTOR,
    CONGRUENCE,
    key=("model", "component"),
    lifecycle=Lifecycle.APPEND_ONLY,
)

CLUSTER_MOVES = declare_result_table(
    "cluster_moves",
    "One row per fit and observation whose cluster differs from the previous fit's.",
    OBSERVATION,
    PREVIOUS_CLUSTER,
    clusters.CLUSTER,
    key=("observation",),
    lifecycle=Lifecycle.APPEND_ONLY,
)

FITS_AT = Macro(
    "fits_at",
    "One row per analysis: the fit that was current at the UTC time `known_at`.",
    FITS.columns,
    parameters="known_at",
)


def declare_history_table(table: Table) -> Table:
    """Return the append-only table that keeps every fit's rows of `table`."""
    description = f"One row per row of `{table.name}` in any fit, including the current one."
    if pca.COMPONENT in table.columns:
        description += " Retained components only."
    key = ("fit_id", *table.key[1:])
    return Table(
        f"{table.name}_history", description, table.columns, key=key, lifecycle=Lifecycle.APPEND_ONLY
    )


def _declare_history_macro(table: Table) -> Macro:
    return Macro(
        f"{table.name}_at",
        f"One row per row of `{table.name}_history` that was current at the UTC time `known_at`.",
        table.columns,
        parameters="known_at",
    )


# Scores have no history, which keeps the file small.
_TABLES_WITH_HISTORY = [
    relation
    for relation in (*pca.RELATIONS, *factors.RELATIONS, *clusters.RELATIONS)
    if isinstance(relation, Table) and relation.has_history
]
HISTORY_TABLES = tuple(map(declare_history_table, _TABLES_WITH_HISTORY))

RELATIONS = (
    PCA_ROLLING_WINDOWS,
    PCA_ROLLING_COMPONENTS,
    PCA_ROLLING_LOADINGS,
    PCA_ROLLING_RESIDUALS,
    PERIOD_LOADINGS,
    PERIOD_CONGRUENCE,
    FIT_DRIFT,
    CLUSTER_MOVES,
    *HISTORY_TABLES,
    FITS_AT,
    *map(_declare_history_macro, _TABLES_WITH_HISTORY),
)
