"""Exploratory and confirmatory factor analysis."""

from eigenhouse.warehouse.schema.fits import ANALYSIS, FIT_ID, OBSERVATION, VARIABLE, declare_result_table
from eigenhouse.warehouse.schema.relations import BOOLEAN, DOUBLE, INTEGER, VARCHAR, Column, View

FACTOR_COUNT = Column("factors", INTEGER, "Number of factors, which identifies the model.")
FACTOR_NUMBER = Column("factor", INTEGER, "Factor number, from 1.")
FACTOR_NAME = Column("factor", VARCHAR, "Factor name, as given in `confirm`.")
LOADING = Column("loading", DOUBLE, "Standardised pattern loading.")
SCORE_WEIGHT = Column("score_weight", DOUBLE, "Weight of the standardised variable in the factor score.")
FACTOR_CORRELATION = Column("correlation", DOUBLE, "Correlation between the factors.")
FIT_INDEX_COLUMNS = (
    Column("chi_square", DOUBLE, "Likelihood-ratio statistic."),
    Column("dof", INTEGER, "Degrees of freedom of `chi_square`."),
    Column("p_value", DOUBLE, "p-value of `chi_square`; the model is rejected below 0.05."),
    Column("rmsea", DOUBLE, "Root mean square error of approximation."),
    Column("tli", DOUBLE, "Tucker-Lewis index."),
)
VARIANCE_COLUMNS = (
    Column("uniqueness", DOUBLE, "Share of the variable's variance that the factors do not explain."),
    Column("communality", DOUBLE, "Share of the variable's variance that the factors explain."),
    Column(
        "is_heywood",
        BOOLEAN,
        "Whether `uniqueness` is at its lower bound or, in a confirmatory model, negative.",
    ),
)

FA_MODELS = declare_result_table(
    "fa_models",
    "One row per candidate number of factors.",
    FACTOR_COUNT,
    Column("method", VARCHAR, "Extraction method: `ml`, `minres` or `pa`."),
    Column("rotation", VARCHAR, "Rotation method."),
    Column("is_kaiser_normalised", BOOLEAN, "Whether the rotation used Kaiser normalisation."),
    *FIT_INDEX_COLUMNS,
    Column("bic", DOUBLE, "χ² − dof × log n, as in psych."),
    Column("rms", DOUBLE, "Root mean square of the residual correlations."),
    Column("is_chosen", BOOLEAN, "Whether this model was selected, by `fits.factors_rule`."),
    key=("factors",),
)

FA_RETENTION = declare_result_table(
    "fa_retention",
    "One row per factor retention rule, if `factors` is `auto` or `max_factors` is set.",
    Column("rule", VARCHAR, "`parallel`, `chi-square` or `bic`."),
    Column("factors", INTEGER, "Number of factors that the rule retains; null if it gives no count."),
    Column("is_decisive", BOOLEAN, "Whether this rule determined `fits.factors`."),
    Column("note", VARCHAR, "Why `factors` is null, or is only a lower bound."),
    key=("rule",),
)

FA_EIGENVALUES = declare_result_table(
    "fa_eigenvalues",
    "One row per eigenvalue in the parallel analysis of factors.",
    FACTOR_NUMBER,
    Column("eigenvalue", DOUBLE, "Eigenvalue of the correlations with communalities on the diagonal."),
    Column("parallel_threshold", DOUBLE, "95th percentile of that eigenvalue in uncorrelated data."),
    key=("factor",),
)

FA_LOADINGS = declare_result_table(
    "fa_loadings",
    "One row per candidate model, factor and variable. `fa_solution` has only the selected model.",
    FACTOR_COUNT,
    FACTOR_NUMBER,
    VARIABLE,
    LOADING,
    SCORE_WEIGHT,
    key=("factors", "factor", "variable"),
    has_history=True,
)

FA_VARIABLES = declare_result_table(
    "fa_variables",
    "One row per candidate model and variable.",
    FACTOR_COUNT,
    VARIABLE,
    *VARIANCE_COLUMNS,
    key=("factors", "variable"),
)

FA_VARIANCE = declare_result_table(
    "fa_variance",
    "One row per candidate model and factor, with the variance that it explains, as psych's `Vaccounted`.",
    FACTOR_COUNT,
    FACTOR_NUMBER,
    Column("sum_of_squares", DOUBLE, "Sum of squared loadings; the diagonal of ΦL'L if factors correlate."),
    Column("variance_share", DOUBLE, "`sum_of_squares` divided by the number of variables."),
    Column("cumulative_share", DOUBLE, "Sum of `variance_share` up to and including this factor."),
    key=("factors", "factor"),
)

FA_CORRELATIONS = declare_result_table(
    "fa_correlations",
    "One row per candidate model and ordered pair of factors.",
    FACTOR_COUNT,
    FACTOR_NUMBER,
    Column("other_factor", INTEGER, "Second factor of the pair."),
    FACTOR_CORRELATION,
    key=("factors", "factor", "other_factor"),
)

FA_SCORES = declare_result_table(
    "fa_scores",
    "One row per scored observation and factor of the selected model.",
    OBSERVATION,
    FACTOR_NUMBER,
    Column("score", DOUBLE, "Regression or Bartlett factor score, according to `factor_scores`."),
    key=("observation", "factor"),
)

FA_SOLUTION = View(
    "fa_solution",
    "One row per factor and variable of the selected model.",
    (
        ANALYSIS,
        FIT_ID,
        FACTOR_NUMBER,
        VARIABLE,
        LOADING,
        SCORE_WEIGHT,
        *VARIANCE_COLUMNS,
        Column("is_primary", BOOLEAN, "Whether this is the variable's largest absolute loading."),
    ),
)

CFA_MODELS = declare_result_table(
    "cfa_models",
    "One row per analysis with a confirmatory model, with fit indices as in lavaan.",
    *FIT_INDEX_COLUMNS,
    Column("cfi", DOUBLE, "Comparative fit index."),
    Column("srmr", DOUBLE, "Standardised root mean square residual."),
    Column("bic", DOUBLE, "Bayesian information criterion, from the log-likelihood."),
)

CFA_LOADINGS = declare_result_table(
    "cfa_loadings",
    "One row per free loading of the confirmatory model.",
    FACTOR_NAME,
    VARIABLE,
    LOADING,
    Column("estimate", DOUBLE, "Loading in the variable's unit, on a factor with unit variance."),
    Column("std_error", DOUBLE, "Standard error of `estimate`."),
    key=("factor", "variable"),
)

CFA_VARIABLES = declare_result_table(
    "cfa_variables",
    "One row per variable of the confirmatory model.",
    VARIABLE,
    *VARIANCE_COLUMNS,
    key=("variable",),
)

CFA_CORRELATIONS = declare_result_table(
    "cfa_correlations",
    "One row per ordered pair of confirmatory factors.",
    FACTOR_NAME,
    Column("other_factor", VARCHAR, "Second factor of the pair."),
    FACTOR_CORRELATION,
    key=("factor", "other_factor"),
)

RELATIONS = (
    FA_MODELS,
    FA_RETENTION,
    FA_EIGENVALUES,
    FA_LOADINGS,
    FA_VARIABLES,
    FA_VARIANCE,
    FA_CORRELATIONS,
    FA_SCORES,
    FA_SOLUTION,
    CFA_MODELS,
    CFA_LOADINGS,
    CFA_VARIABLES,
    CFA_CORRELATIONS,
)
