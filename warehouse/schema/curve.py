"""What is recorded of each yield curve analysis, and its loadings, moves and residuals."""

from eigenhouse.warehouse.schema.fits import ANALYSIS, FIT_ID, OBSERVATION, UNIT, declare_result_table
from eigenhouse.warehouse.schema.history import Z_SCORE
from eigenhouse.warehouse.schema.relations import (
    BOOLEAN,
    DATE_TYPE,
    DOUBLE,
    DOUBLE_LIST,
    INTEGER,
    VARCHAR,
    Column,
    Macro,
    View,
)
from eigenhouse.warehouse.schema.sources import CURVE, DATE, TENOR, TENOR_MONTHS

MODEL_PARAMETER = "model := 'yield_changes'"
FILTER_PARAMETERS = "period := NULL, maturities := NULL"

TRANSFORM = Column("transform", VARCHAR, "The `transform` option: `none` for levels, `diff` for changes.")
RATE = Column("rate", VARCHAR, "The `curve_rate` option: `yield`, `zero` or `forward`.")
BP_PER_UNIT = Column(
    "bp_per_unit", DOUBLE, "Basis points in one unit of the prepared values; null if unknown."
)
HAS_TENORS = Column("has_tenors", BOOLEAN, "Whether every variable's name is a maturity.")
IS_ROLLING = Column("is_rolling", BOOLEAN, "Whether the analysis has rolling or expanding windows.")
HALF_LIFE = Column("half_life", DOUBLE, "Half-life of an `ewma` covariance, in rows; otherwise null.")
PROPERTY_COLUMNS = (
    TRANSFORM,
    RATE,
    BP_PER_UNIT,
    HAS_TENORS,
    IS_ROLLING,
    HALF_LIFE,
    Column("is_scaled", BOOLEAN, "True for correlation PCA."),
    Column("tenor_names", VARCHAR, "Comma-separated active variables."),
)
MOVE_COLUMNS = (
    DATE,
    TENOR,
    TENOR_MONTHS,
    Column("move_bp", DOUBLE, "Change in yield from the previous trading day."),
    Column("level_bp", DOUBLE, "Part of `move_bp` attributed to level."),
    Column("slope_bp", DOUBLE, "Part of `move_bp` attributed to slope."),
    Column("curvature_bp", DOUBLE, "Part of `move_bp` attributed to curvature."),
    Column("residual_bp", DOUBLE, "Remainder. The four parts sum to `move_bp`."),
)
RESIDUAL_COLUMNS = (
    DATE,
    TENOR,
    TENOR_MONTHS,
    Column("residual_bp", DOUBLE, "Yield minus fitted yield. Positive means cheap, negative rich."),
    Z_SCORE,
)

CURVE_ANALYSES = declare_result_table(
    "curve_analyses",
    "One row per curve analysis, with what the views and macros need to interpret its values.",
    Column("curve", VARCHAR, "The stored curve that it reads; null for a file or query."),
    TRANSFORM,
    RATE,
    BP_PER_UNIT,
    Column(
        "unit_origin",
        VARCHAR,
        "Origin of `bp_per_unit`: `curve` (a stored curve), `option` (`unit`) or `values` (clearly percent).",
    ),
    HAS_TENORS,
    IS_ROLLING,
    HALF_LIFE,
    Column("has_yields", BOOLEAN, "Whether `analysis_yields` has its yields."),
    Column("has_window_scales", BOOLEAN, "False for a correlation PCA that warehouse format 1 stored."),
)

CURVE_ANALYSIS_YIELDS = declare_result_table(
    "curve_analysis_yields",
    "One row per observation of an analysis of changes whose yields are not in `curve_yields`.",
    OBSERVATION,
    Column(
        "yields_pct", DOUBLE_LIST, "Yields in percent, indexed by `position`. `analysis_yields` unnests them."
    ),
    key=("observation",),
)

YIELD_CURVE_LOADINGS = View(
    "yield_curve_loadings",
    "One row per curve analysis and tenor, with the weights of the first three components.",
    (
        ANALYSIS,
        FIT_ID,
        TENOR,
        TENOR_MONTHS,
        Column("level", DOUBLE, "Weight on component 1, whose score is positive when yields rise."),
        Column("slope", DOUBLE, "Weight on component 2, whose score is positive when the curve steepens."),
        Column(
            "curvature",
            DOUBLE,
            "Weight on component 3, whose score is positive when the belly rises against the wings.",
        ),
        Column(
            "unshaped",
            VARCHAR,
            "Comma-separated names of the components that lack their shape; null if none.",
        ),
    ),
)

YIELD_CURVE_FACTORS = View(
    "yield_curve_factors",
    "One row per curve analysis and day, with scores on the full-sample fit. Each refit restates them.",
    (
        ANALYSIS,
        FIT_ID,
        DATE,
        UNIT,
        Column("level", DOUBLE, "Level score, in `unit`."),
        Column("slope", DOUBLE, "Slope score, in `unit`."),
        Column("curvature", DOUBLE, "Curvature score, in `unit`."),
    ),
)

CURVE_OBSERVATIONS = View(
    "curve_observations",
    "One row per curve analysis of known unit and day that it does not exclude.",
    (
        ANALYSIS,
        OBSERVATION,
        DATE,
        TRANSFORM,
        BP_PER_UNIT,
        Column(
            "quotes", DOUBLE_LIST, "Prepared values before capping and imputation, indexed by `position`."
        ),
    ),
)

ANALYSIS_YIELDS = View(
    "analysis_yields",
    "One row per curve analysis, day and tenor that it has a value for. Quarantined values have no row.",
    (
        ANALYSIS,
        DATE,
        TENOR,
        TENOR_MONTHS,
        Column("yield_pct", DOUBLE, "The analysed rate, in percent per year."),
    ),
)

SELECT_YIELDS = Macro(
    "select_yields",
    "One row per row of `analysis_yields`, filtered before its joins: by `model`, by the list `period` of a "
    "first and last date, and by the list `maturities` in months. Null selects all.",
    ANALYSIS_YIELDS.columns,
    parameters=f"model := NULL, {FILTER_PARAMETERS}",
    is_internal=True,
)

ANALYSIS_MOVES = View(
    "analysis_moves",
    "One row per analysis of yield changes, day and quoted tenor, decomposed by the whole-sample fit. "
    "The parts are null on a day with too few tenors.",
    (ANALYSIS, *MOVE_COLUMNS),
)

CURVE_MOVES = View(
    "curve_moves",
    "One row per curve, day and quoted tenor: `analysis_moves` of the curve's analysis `NAME_changes`.",
    (CURVE, *MOVE_COLUMNS),
)

YIELD_MOVES = View(
    "yield_moves", "One row per day and quoted tenor: `analysis_moves` of `yield_changes`.", MOVE_COLUMNS
)

ANALYSIS_RESIDUALS = View(
    "analysis_residuals",
    "One row per rolling analysis of yield levels, day and tenor, with the residual from that day's window.",
    (ANALYSIS, *RESIDUAL_COLUMNS),
)

CURVE_RESIDUALS = View(
    "curve_residuals",
    "One row per curve, day and tenor: `analysis_residuals` of the curve's analysis `NAME_value`.",
    (CURVE, *RESIDUAL_COLUMNS),
)

YIELD_RESIDUALS = View(
    "yield_residuals", "One row per day and tenor: `analysis_residuals` of `yield_value`.", RESIDUAL_COLUMNS
)

VALIDATE_CURVE_ANALYSIS = Macro(
    "validate_curve_analysis",
    "One row, for other macros: the properties of `model`. `requirements` lists any of `changes`, `dates`, "
    "`windows`, `yields` and `slope`.",
    (Column("is_valid", BOOLEAN, "True, or an error that names the unmet requirement."), *PROPERTY_COLUMNS),
    parameters="model, requirements",
    is_internal=True,
)

SELECT_WINDOW = Macro(
    "select_window",
    "One row, for other macros: the latest window of the validated `model` up to `last_date`, which may be null.",
    (
        Column("date", DATE_TYPE, "Last day of the window. Without one, null, or an error if `is_required`."),
        Column("first_date", DATE_TYPE, "First day of the window."),
        *PROPERTY_COLUMNS,
    ),
    parameters="model, last_date, is_required, requirements",
    is_internal=True,
)

WINDOW_LOADINGS = Macro(
    "window_loadings",
    "One row per rolling window of `model` and tenor in it, with the weights of the first three components. "
    "The filters are those of `select_yields`.",
    (
        DATE,
        TENOR,
        TENOR_MONTHS,
        Column("position", INTEGER, "1-based index in `curve_observations.quotes`."),
        Column("scale", DOUBLE, "The tenor's standard deviation in the window, or 1 for covariance PCA."),
        Column("level", DOUBLE, "Weight on component 1."),
        Column("slope", DOUBLE, "Weight on component 2."),
        Column("curvature", DOUBLE, "Weight on component 3."),
    ),
    parameters=f"model, {FILTER_PARAMETERS}",
    is_internal=True,
)

ROLLING_MOVES = Macro(
    "rolling_moves",
    "One row per day and quoted tenor, decomposed by that day's window, so that no refit restates it. "
    "The parts are null for a tenor that is in no window on that day.",
    MOVE_COLUMNS,
    parameters=MODEL_PARAMETER,
)

RELATIONS = (
    CURVE_ANALYSES,
    CURVE_ANALYSIS_YIELDS,
    YIELD_CURVE_LOADINGS,
    YIELD_CURVE_FACTORS,
    CURVE_OBSERVATIONS,
    SELECT_YIELDS,
    ANALYSIS_YIELDS,
    ANALYSIS_MOVES,
    CURVE_MOVES,
    YIELD_MOVES,
    ANALYSIS_RESIDUALS,
    CURVE_RESIDUALS,
    YIELD_RESIDUALS,
    VALIDATE_CURVE_ANALYSIS,
    SELECT_WINDOW,
    WINDOW_LOADINGS,
    ROLLING_MOVES,
)
