"""The tables that every fit writes, whatever its models: its settings, preprocessed input and diagnostics."""

from eigenhouse.warehouse.schema.relations import (
    BOOLEAN,
    DATE_TYPE,
    DOUBLE,
    DOUBLE_LIST,
    INTEGER,
    TIMESTAMP,
    VARCHAR,
    Column,
    Lifecycle,
    Table,
    View,
)

ANALYSIS = Column("analysis", VARCHAR, "Analysis name.")
FIT_ID = Column("fit_id", INTEGER, "Fit id; the key of `fits`.")
OBSERVATION = Column("observation", VARCHAR, "Observation id: a date, track id, name or row number.")
OBSERVATION_DATE = Column("date", DATE_TYPE, "Observation date; null if the analysis has no dates.")
VARIABLE = Column("variable", VARCHAR, "Variable name.")
VALUE = Column("value", DOUBLE, "Preprocessed value, in `fits.unit`.")
UNIT = Column("unit", VARCHAR, "Unit of the preprocessed values; null if unknown.")
OBSERVATION_ROLE = Column(
    "role",
    VARCHAR,
    "`active`, `supplementary` (scored only), `excluded` (by the settings) or `incomplete` (dropped).",
)
ADJUSTMENT = Column("adjustment", VARCHAR, "`capped` or `imputed`; null if the value is unmodified.")
ORIGINAL_VALUE = Column("original_value", DOUBLE, "Value before capping.")


def declare_result_table(
    name: str,
    description: str,
    *columns: Column,
    key: tuple[str, ...] = (),
    lifecycle: Lifecycle = Lifecycle.CURRENT,
    has_history: bool = False,
) -> Table:
    """Return a table with the columns `analysis` and `fit_id`, which the warehouse fills, then `columns`.

    `key` identifies a row within one fit.
    """
    fit_column = FIT_ID if lifecycle == Lifecycle.APPEND_ONLY else ANALYSIS
    return Table(
        name,
        description,
        (ANALYSIS, FIT_ID, *columns),
        key=(fit_column.name, *key),
        lifecycle=lifecycle,
        has_history=has_history,
    )


FITS = declare_result_table(
    "fits",
    "One row per fit, current or superseded.",
    Column("run_id", VARCHAR, "Id of the run that produced the fit; references `runs`."),
    Column(
        "input_run_id", VARCHAR, "Id of the last run that had changed its source; null for files and queries."
    ),
    Column("fitted_at", TIMESTAMP, "UTC time at which the fit was stored."),
    Column("is_current", BOOLEAN, "Whether the result tables hold this fit."),
    Column("is_adhoc", BOOLEAN, "Whether `analyse` or the Python API created it. A refresh skips such fits."),
    Column("source", VARCHAR, "Name of the input source; null for files and queries."),
    Column("settings", VARCHAR, "Analysis settings, as JSON."),
    Column("fingerprint", VARCHAR, "Hash of the input, settings and method version."),
    Column("first_observation", VARCHAR, "Id of the first active observation."),
    Column("last_observation", VARCHAR, "Id of the last active observation."),
    Column("is_dated", BOOLEAN, "Whether the observations are dates."),
    Column("rows_used", INTEGER, "Number of active rows, or `observations` if the input is a matrix."),
    Column("rows_dropped", INTEGER, "Number of rows dropped for missing values."),
    Column("rows_excluded", INTEGER, "Number of rows excluded by `exclude_dates`."),
    Column(
        "values_missing", INTEGER, "Number of missing values in the date range, however they were handled."
    ),
    Column("values_capped", INTEGER, "Number of capped values."),
    Column("variables", INTEGER, "Number of active variables."),
    UNIT,
    Column("is_scaled", BOOLEAN, "True for correlation PCA, false for covariance PCA."),
    Column(
        "is_curve", BOOLEAN, "Whether components are labelled and oriented as level, slope and curvature."
    ),
    Column("components", INTEGER, "Number of retained components."),
    Column("components_rule", VARCHAR, "Rule that determined `components`."),
    Column("factors", INTEGER, "Selected number of factors; null without factor analysis."),
    Column("factors_rule", VARCHAR, "Rule that determined `factors`."),
    Column("clusters", INTEGER, "Selected number of clusters; null without clustering."),
    Column("clusters_rule", VARCHAR, "Rule that determined `clusters`."),
    Column("notes", VARCHAR, "Omitted input and results that could not be computed, one note per line."),
    lifecycle=Lifecycle.APPEND_ONLY,
)

ANALYSIS_VARIABLES = declare_result_table(
    "analysis_variables",
    "One row per column of an analysis's input.",
    VARIABLE,
    Column(
        "position", INTEGER, "1-based index in `analysis_observations.input`; null unless numeric and used."
    ),
    Column("role", VARCHAR, "`active`, `supplementary`, `target`, `category`, `label` or `empty` (omitted)."),
    Column("tenor_months", DOUBLE, "Maturity in months, in a curve analysis."),
    Column("mean", DOUBLE, "Mean of the active rows, on which the PCA centres; null for a matrix."),
    Column("sd", DOUBLE, "Standard deviation of the active rows."),
    Column("scale", DOUBLE, "Divisor applied before PCA: `sd`, or 1 for covariance PCA."),
    Column("values_missing", INTEGER, "Number of missing values in the date range."),
    Column("kmo", DOUBLE, "Kaiser-Meyer-Olkin sampling adequacy of the variable, 0 to 1."),
    key=("variable",),
)

ANALYSIS_OBSERVATIONS = declare_result_table(
    "analysis_observations",
    "One row per observation of an analysis's preprocessed input, whatever its role.",
    OBSERVATION,
    OBSERVATION_DATE,
    OBSERVATION_ROLE,
    Column(
        "input", DOUBLE_LIST, "Preprocessed values, indexed by `position`. `analysis_inputs` unnests them."
    ),
    Column(
        "scores", DOUBLE_LIST, "Scores, indexed by component; null unless scored. `pca_scores` unnests them."
    ),
    Column("distance", DOUBLE, "Euclidean distance from the PCA's centre, over all scaled active variables."),
    Column(
        "mahalanobis_d2",
        DOUBLE,
        "Squared Mahalanobis distance from the unweighted active rows, over the row's observed variables.",
    ),
    Column(
        "is_outlier",
        BOOLEAN,
        "Whether `mahalanobis_d2` exceeds `diagnostics.outlier_d2`, or a supplementary row's wider limit.",
    ),
    Column(
        "weight",
        DOUBLE,
        "An active row's weight, from `weights` and `ewma`, with mean 1; null if unweighted.",
    ),
    key=("observation",),
)

OBSERVATION_LABELS = declare_result_table(
    "observation_labels",
    "One row per observation and text column.",
    OBSERVATION,
    VARIABLE,
    Column("label", VARCHAR, "Value of the text column."),
    key=("observation", "variable"),
)

OBSERVATION_ALIASES = declare_result_table(
    "observation_aliases",
    "One row per id that an observation represents, such as each release of one recording.",
    Column("alias", VARCHAR, "Alias id, such as the track id of a re-release."),
    OBSERVATION,
    key=("alias",),
)

INPUT_ADJUSTMENTS = declare_result_table(
    "input_adjustments",
    "One row per capped or imputed value.",
    OBSERVATION,
    VARIABLE,
    ADJUSTMENT,
    ORIGINAL_VALUE,
    key=("observation", "variable"),
)

CORRELATIONS = declare_result_table(
    "correlations",
    "One row per ordered pair of active variables.",
    VARIABLE,
    Column("other_variable", VARCHAR, "Second variable of the pair."),
    Column(
        "correlation", DOUBLE, "Correlation, by the analysis's `correlation` and `covariance` estimators."
    ),
    key=("variable", "other_variable"),
)

DIAGNOSTICS = declare_result_table(
    "diagnostics",
    "One row per analysis, with its factorability tests. A test is null where its assumptions fail.",
    Column("kmo", DOUBLE, "Overall Kaiser-Meyer-Olkin sampling adequacy, 0 to 1."),
    Column(
        "bartlett_chi_square", DOUBLE, "Statistic of Bartlett's test that the variables are uncorrelated."
    ),
    Column("bartlett_dof", INTEGER, "Degrees of freedom of Bartlett's test."),
    Column("bartlett_p_value", DOUBLE, "p-value of Bartlett's test."),
    Column(
        "outlier_d2", DOUBLE, "Exact 0.999 quantile of an active normal row's squared Mahalanobis distance."
    ),
    Column("sample_size", INTEGER, "Effective number of rows, given the weights and missing values."),
    Column("shrinkage", DOUBLE, "Intensity of `ledoit-wolf`, 0 to 1; null for other estimators."),
    Column(
        "signal_components",
        INTEGER,
        "Number of eigenvalues that `denoised` preserves; null for other estimators.",
    ),
)

ANALYSIS_INPUTS = View(
    "analysis_inputs",
    "One row per observation and numeric variable of an analysis's preprocessed input.",
    (
        ANALYSIS,
        FIT_ID,
        OBSERVATION,
        OBSERVATION_DATE,
        OBSERVATION_ROLE,
        VARIABLE,
        VALUE,
        ADJUSTMENT,
        ORIGINAL_VALUE,
    ),
)

RELATIONS = (
    FITS,
    ANALYSIS_VARIABLES,
    ANALYSIS_OBSERVATIONS,
    OBSERVATION_LABELS,
    OBSERVATION_ALIASES,
    INPUT_ADJUSTMENTS,
    CORRELATIONS,
    DIAGNOSTICS,
    ANALYSIS_INPUTS,
)
