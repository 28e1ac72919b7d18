"""Bootstrap intervals and reliability."""

from eigenhouse.warehouse.schema.factors import FACTOR_NUMBER
from eigenhouse.warehouse.schema.fits import VARIABLE, declare_result_table
from eigenhouse.warehouse.schema.history import COMPONENT_OR_FACTOR, MODEL
from eigenhouse.warehouse.schema.pca import COMPONENT, EIGENVALUE, VARIANCE_SHARE
from eigenhouse.warehouse.schema.relations import BOOLEAN, DOUBLE, INTEGER, Column

BOOTSTRAP_MODELS = declare_result_table(
    "bootstrap_models",
    "One row per model with bootstrap intervals.",
    MODEL,
    Column("replicates", INTEGER, "Number of replicates that the intervals are computed from."),
    Column("failed_replicates", INTEGER, "Number of further replicates that could not be fitted."),
    Column("block_length", INTEGER, "Number of consecutive rows that are resampled together; 1 if undated."),
    key=("model",),
)

LOADING_INTERVALS = declare_result_table(
    "loading_intervals",
    "One row per model, retained component or selected factor, and variable, with a 95% bootstrap interval.",
    MODEL,
    COMPONENT_OR_FACTOR,
    VARIABLE,
    Column("estimate", DOUBLE, "`pca_loadings.weight` or `fa_solution.loading`."),
    Column("lower", DOUBLE, "Lower limit of `estimate`."),
    Column("upper", DOUBLE, "Upper limit of `estimate`."),
    Column("std_error", DOUBLE, "Standard deviation of the replicates."),
    key=("model", "component", "variable"),
)

EIGENVALUE_INTERVALS = declare_result_table(
    "eigenvalue_intervals",
    "One row per principal component with variance, with 95% bootstrap intervals.",
    COMPONENT,
    EIGENVALUE,
    Column("lower", DOUBLE, "Lower limit of `eigenvalue`."),
    Column("upper", DOUBLE, "Upper limit of `eigenvalue`."),
    VARIANCE_SHARE,
    Column("share_lower", DOUBLE, "Lower limit of `variance_share`."),
    Column("share_upper", DOUBLE, "Upper limit of `variance_share`."),
    key=("component",),
)

RELIABILITY = declare_result_table(
    "reliability",
    "One row per factor of the selected model, with the reliability of the sum of its `reliability_items`.",
    FACTOR_NUMBER,
    Column("items", INTEGER, "Number of items in the scale. The coefficients are null for fewer than 2."),
    Column("alpha", DOUBLE, "Cronbach's alpha, from the covariances."),
    Column("standardised_alpha", DOUBLE, "Cronbach's alpha, from the correlations."),
    Column("omega", DOUBLE, "McDonald's omega total of the standardised items, from a one-factor model."),
    key=("factor",),
)

RELIABILITY_ITEMS = declare_result_table(
    "reliability_items",
    "One row per item of a factor's scale: a variable that has its largest absolute loading on that factor.",
    FACTOR_NUMBER,
    VARIABLE,
    Column("is_reversed", BOOLEAN, "Whether the item is reversed, because its loading is negative."),
    Column("item_rest_correlation", DOUBLE, "Correlation of the keyed item with the sum of the other items."),
    Column("alpha_if_dropped", DOUBLE, "`reliability.alpha` without this item; null for fewer than 3 items."),
    key=("factor", "variable"),
)

RELATIONS = (BOOTSTRAP_MODELS, LOADING_INTERVALS, EIGENVALUE_INTERVALS, RELIABILITY, RELIABILITY_ITEMS)
