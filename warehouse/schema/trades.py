"""Butterflies and steepeners: the history of one trade, and screens of every trade on a curve."""

from eigenhouse.warehouse.schema.curve import MODEL_PARAMETER
from eigenhouse.warehouse.schema.relations import BOOLEAN, DOUBLE, INTEGER, VARCHAR, Column, Macro
from eigenhouse.warehouse.schema.sources import DATE

SHORT_WEIGHT = Column("short_weight", DOUBLE, "DV01 of the short wing per unit of the belly's DV01.")
LONG_WEIGHT = Column("long_weight", DOUBLE, "DV01 of the long wing per unit of the belly's DV01.")
SIGNAL_COLUMNS = (
    Column(
        "half_life_days",
        DOUBLE,
        "AR(1) half-life of the spread in trading days; null unless a unit-root test rejects at 5%.",
    ),
    Column(
        "pnl_bp",
        DOUBLE,
        "Profit of a position that is long the spread at the previous day's weights, without carry.",
    ),
    Column(
        "is_ill_conditioned",
        BOOLEAN,
        "Whether the solved weights exceed 10 in total. They and their results are then null.",
    ),
)
BUTTERFLY_RESULTS = (
    Column("spread_bp", DOUBLE, "Weighted sum of the yields. Its change is not a profit: see `pnl_bp`."),
    Column(
        "z_score",
        DOUBLE,
        "z-score of the spread in its window, at this day's weights. Positive: belly is cheap.",
    ),
    *SIGNAL_COLUMNS,
)
BUTTERFLY_COLUMNS = (
    DATE,
    SHORT_WEIGHT,
    Column("belly_weight", DOUBLE, "DV01 of the belly; always 1."),
    LONG_WEIGHT,
    *BUTTERFLY_RESULTS,
)
STEEPENER_COLUMNS = (
    DATE,
    Column("short_weight", DOUBLE, "DV01 of the shorter tenor per unit of the longer one's DV01."),
    Column("long_weight", DOUBLE, "DV01 of the longer tenor; always 1."),
    Column("spread_bp", DOUBLE, "Weighted sum of the two yields. It rises as the curve steepens."),
    Column(
        "z_score",
        DOUBLE,
        "z-score of the spread in its window, at this day's weights. Positive: curve is steep.",
    ),
    *SIGNAL_COLUMNS,
)
RANK = Column("rank", INTEGER, "Rank by absolute `z_score`, from 1. Trades without one come last.")
CARRY_COLUMNS = (
    Column("carry_bp", DOUBLE, "3-month carry of being long the spread; null if a leg has none."),
    Column("rolldown_bp", DOUBLE, "3-month roll-down of being long the spread; null if a leg has none."),
)
SCREEN_PARAMETERS = f"{MODEL_PARAMETER}, as_of := NULL"

SPREAD_HISTORY = Macro(
    "spread_history",
    "One row per window, for `pca_butterfly` and `pca_steepener`. The second of the two or three `tenors` is "
    "the belly.",
    (DATE, SHORT_WEIGHT, LONG_WEIGHT, *BUTTERFLY_RESULTS),
    parameters="tenors, model",
    is_internal=True,
)

PCA_BUTTERFLY = Macro(
    "pca_butterfly",
    "One row per day: a butterfly that is neutral to that day's rolling level and slope, without look-ahead.",
    BUTTERFLY_COLUMNS,
    parameters=f"short_wing, belly, long_wing, {MODEL_PARAMETER}",
)

PCA_STEEPENER = Macro(
    "pca_steepener",
    "One row per day: a steepener that is neutral to that day's rolling level, without look-ahead.",
    STEEPENER_COLUMNS,
    parameters=f"short_tenor, long_tenor, {MODEL_PARAMETER}",
)

SPREAD_SCREEN = Macro(
    "spread_screen",
    "One row per combination of `leg_count` tenors, for `butterfly_screen` and `steepener_screen`.",
    (
        RANK,
        Column("tenor_s", VARCHAR, "Shortest tenor."),
        Column("tenor_b", VARCHAR, "Second tenor, of weight 1."),
        Column("tenor_l", VARCHAR, "Third tenor; null for a pair."),
        DATE,
        SHORT_WEIGHT,
        LONG_WEIGHT,
        *BUTTERFLY_RESULTS,
        *CARRY_COLUMNS,
    ),
    parameters="leg_count, model, as_of",
    is_internal=True,
)

BUTTERFLY_SCREEN = Macro(
    "butterfly_screen",
    "One row per butterfly in the latest window up to `as_of`, with its row of `pca_butterfly`.",
    (
        RANK,
        Column("short_wing", VARCHAR, "Shortest tenor."),
        Column("belly", VARCHAR, "Middle tenor."),
        Column("long_wing", VARCHAR, "Longest tenor."),
        *BUTTERFLY_COLUMNS,
        *CARRY_COLUMNS,
    ),
    parameters=SCREEN_PARAMETERS,
)

STEEPENER_SCREEN = Macro(
    "steepener_screen",
    "One row per pair of tenors in the latest window up to `as_of`, with its row of `pca_steepener`.",
    (
        RANK,
        Column("short_tenor", VARCHAR, "Shorter tenor."),
        Column("long_tenor", VARCHAR, "Longer tenor."),
        *STEEPENER_COLUMNS,
        *CARRY_COLUMNS,
    ),
    parameters=SCREEN_PARAMETERS,
)

RELATIONS = (SPREAD_HISTORY, PCA_BUTTERFLY, PCA_STEEPENER, SPREAD_SCREEN, BUTTERFLY_SCREEN, STEEPENER_SCREEN)
