"""Principal component analysis and principal component regression."""

from eigenhouse.warehouse.schema.fits import (
    ANALYSIS,
    FIT_ID,
    OBSERVATION,
    VALUE,
    VARIABLE,
    declare_result_table,
)
from eigenhouse.warehouse.schema.relations import BOOLEAN, DOUBLE, INTEGER, VARCHAR, Column, View

COMPONENT = Column("component", INTEGER, "Component number, from 1.")
LABEL = Column(
    "label", VARCHAR, "`level`, `slope` or `curvature` if the weights have that shape, else `PC<n>`."
)
EIGENVALUE = Column("eigenvalue", DOUBLE, "Variance of the component's scores, with divisor n-1.")
VARIANCE_SHARE = Column("variance_share", DOUBLE, "Share of the total variance, 0 to 1.")
HAS_SHAPE = Column(
    "has_shape",
    BOOLEAN,
    "Whether the weights have the shape and sign of level, slope or curvature; null for other components.",
)
IS_NEAR_TIE = Column(
    "is_near_tie", BOOLEAN, "Whether an adjacent eigenvalue is within sampling error of this one."
)
WEIGHT = Column("weight", DOUBLE, "The variable's element of the unit eigenvector.")
CORRELATION = Column("correlation", DOUBLE, "Correlation between the variable and the component's scores.")
COS2 = Column("cos2", DOUBLE, "Squared cosine: the quality of representation on the component, 0 to 1.")
CONTRIBUTION_PCT = Column(
    "contribution_pct", DOUBLE, "Contribution to the component's variance; sums to 100."
)
P_VALUE = Column("p_value", DOUBLE, "p-value of `estimate`.")

PCA_COMPONENTS = declare_result_table(
    "pca_components",
    "One row per principal component, retained or not.",
    COMPONENT,
    LABEL,
    EIGENVALUE,
    VARIANCE_SHARE,
    Column("cumulative_share", DOUBLE, "Sum of `variance_share` up to and including this component."),
    Column("parallel_threshold", DOUBLE, "Eigenvalue threshold from parallel analysis of uncorrelated data."),
    Column("kaiser_threshold", DOUBLE, "Mean eigenvalue."),
    Column("is_retained", BOOLEAN, "Whether the component is retained, and therefore scored."),
    Column(
        "sum_of_squares", DOUBLE, "Weighted sum of the active rows' squared scores; null unless retained."
    ),
    HAS_SHAPE,
    IS_NEAR_TIE,
    key=("component",),
    has_history=True,
)

PCA_RETENTION = declare_result_table(
    "pca_retention",
    "One row per component retention rule.",
    Column("rule", VARCHAR, "`cumulative`, `elbow`, `kaiser` or `parallel`."),
    Column("components", INTEGER, "Number of components that the rule retains."),
    Column("is_decisive", BOOLEAN, "Whether this rule determined `fits.components`."),
    key=("rule",),
)

PCA_LOADINGS = declare_result_table(
    "pca_loadings",
    "One row per component and active variable.",
    COMPONENT,
    VARIABLE,
    WEIGHT,
    CORRELATION,
    Column("coordinate", DOUBLE, "`weight` times the component's standard deviation."),
    COS2,
    CONTRIBUTION_PCT,
    key=("component", "variable"),
    has_history=True,
)

DOMINANT_OBSERVATIONS = declare_result_table(
    "dominant_observations",
    "One row per retained component and observation that alone gives over 25% of its variance, beyond chance.",
    OBSERVATION,
    COMPONENT,
    CONTRIBUTION_PCT,
    key=("observation", "component"),
)

PCA_SUPPLEMENTARY_VARIABLES = declare_result_table(
    "pca_supplementary_variables",
    "One row per retained component and supplementary numeric variable.",
    COMPONENT,
    VARIABLE,
    CORRELATION,
    COS2,
    key=("component", "variable"),
)

PCA_CATEGORIES = declare_result_table(
    "pca_categories",
    "One row per retained component and category of a supplementary categorical variable.",
    COMPONENT,
    VARIABLE,
    Column("category", VARCHAR, "Category name."),
    Column("size", INTEGER, "Number of active rows in the category."),
    Column("coordinate", DOUBLE, "Mean score of the category's active rows."),
    COS2,
    Column("v_test", DOUBLE, "`coordinate` in standard errors; significant beyond about ±2."),
    Column("eta2", DOUBLE, "Share of the component's variance that the variable explains."),
    key=("component", "variable", "category"),
)

PCA_DESCRIPTIONS = declare_result_table(
    "pca_descriptions",
    "One row per variable or category associated with a retained component at the 5% level, as in `dimdesc`.",
    COMPONENT,
    Column("kind", VARCHAR, "`numeric`, `categorical` or `category`."),
    VARIABLE,
    Column("category", VARCHAR, "Category name, if `kind` is `category`."),
    Column(
        "estimate", DOUBLE, "Depending on `kind`: the correlation, R², or the category's effect on the score."
    ),
    P_VALUE,
    key=("component", "kind", "variable", "category"),
)

PCA_ROTATED_LOADINGS = declare_result_table(
    "pca_rotated_loadings",
    "One row per rotated component and active variable, as in `psych::principal`.",
    COMPONENT,
    VARIABLE,
    Column("loading", DOUBLE, "Rotated pattern loading."),
    Column("score_weight", DOUBLE, "Weight of the variable in the rotated score."),
    Column("communality", DOUBLE, "Variance of the variable that the retained components explain."),
    key=("component", "variable"),
)

PCA_ROTATED_CORRELATIONS = declare_result_table(
    "pca_rotated_correlations",
    "One row per ordered pair of rotated components.",
    COMPONENT,
    Column("other_component", INTEGER, "Second component of the pair."),
    Column("correlation", DOUBLE, "Correlation between the components; 0 under an orthogonal rotation."),
    key=("component", "other_component"),
)

PCA_ROTATED_SCORES = declare_result_table(
    "pca_rotated_scores",
    "One row per scored observation and rotated component.",
    OBSERVATION,
    COMPONENT,
    Column("score", DOUBLE, "Rotated score, with unit variance."),
    key=("observation", "component"),
)

PCR_MODELS = declare_result_table(
    "pcr_models",
    "One row per candidate number of components in the regression of the target.",
    Column("components", INTEGER, "Number of components."),
    Column("cv_rmse", DOUBLE, "Cross-validated root mean squared error."),
    Column("r_squared", DOUBLE, "R² on the active rows; null unless `is_chosen`."),
    Column("adjusted_r_squared", DOUBLE, "Adjusted R²; null unless `is_chosen`."),
    Column("sigma", DOUBLE, "Residual standard error; null unless `is_chosen`."),
    Column("is_chosen", BOOLEAN, "Whether the other `pcr_` tables hold this model."),
    key=("components",),
)

PCR_COEFFICIENTS = declare_result_table(
    "pcr_coefficients",
    "One row per term of the principal component regression.",
    Column("component", INTEGER, "Component number; 0 for the intercept."),
    Column("estimate", DOUBLE, "Regression coefficient."),
    Column("std_error", DOUBLE, "Standard error of `estimate`."),
    Column("t_value", DOUBLE, "t statistic of `estimate`."),
    P_VALUE,
    key=("component",),
)

PCR_SLOPES = declare_result_table(
    "pcr_slopes",
    "One row per original variable, plus `(intercept)`: the regression coefficients in original units.",
    VARIABLE,
    Column("slope", DOUBLE, "Change in the target per unit of the variable."),
    key=("variable",),
)

PCR_FITTED = declare_result_table(
    "pcr_fitted",
    "One row per scored observation, with the regression's prediction.",
    OBSERVATION,
    Column("actual", DOUBLE, "Observed value of the target."),
    Column("fitted", DOUBLE, "Predicted value of the target."),
    key=("observation",),
)

# A table would repeat each row's strings for every component, and double the time of a write.
PCA_SCORES = View(
    "pca_scores",
    "One row per scored observation and retained component. `contribution_pct` is null for supplementary rows.",
    (
        ANALYSIS,
        FIT_ID,
        OBSERVATION,
        COMPONENT,
        Column(
            "score", DOUBLE, "Dot product of the weights and the centred row, scaled if `fits.is_scaled`."
        ),
        COS2,
        CONTRIBUTION_PCT,
    ),
)

PCA_RECONSTRUCTION = View(
    "pca_reconstruction",
    "One row per scored observation and active variable, reconstructed from the retained components.",
    (
        ANALYSIS,
        FIT_ID,
        OBSERVATION,
        VARIABLE,
        VALUE,
        Column("fitted", DOUBLE, "Reconstructed value, in the unit of `value`."),
        Column("residual", DOUBLE, "`value` minus `fitted`."),
    ),
)

RELATIONS = (
    PCA_COMPONENTS,
    PCA_RETENTION,
    PCA_LOADINGS,
    DOMINANT_OBSERVATIONS,
    PCA_SUPPLEMENTARY_VARIABLES,
    PCA_CATEGORIES,
    PCA_DESCRIPTIONS,
    PCA_ROTATED_LOADINGS,
    PCA_ROTATED_CORRELATIONS,
    PCA_ROTATED_SCORES,
    PCR_MODELS,
    PCR_COEFFICIENTS,
    PCR_SLOPES,
    PCR_FITTED,
    PCA_SCORES,
    PCA_RECONSTRUCTION,
)
