"""Risk macros over a user's positions, and views of market stress."""

from eigenhouse.warehouse.schema.curve import MODEL_PARAMETER
from eigenhouse.warehouse.schema.fits import ANALYSIS
from eigenhouse.warehouse.schema.history import ABSORPTION_RATIO, TURBULENCE
from eigenhouse.warehouse.schema.pca import COMPONENT, LABEL
from eigenhouse.warehouse.schema.relations import BOOLEAN, DATE_TYPE, DOUBLE, INTEGER, Column, Macro, View
from eigenhouse.warehouse.schema.sources import DATASET, DATE, PRICE, TENOR, TENOR_MONTHS, TICKER

EXPOSURE = Column("exposure", DOUBLE, "Dot product of the positions and the component's weights.")
WINDOW_DATE = Column("date", DATE_TYPE, "Last day of the rolling window used; null for the whole-sample fit.")
SHOCK = Column("shock", INTEGER, "Component number, or minus the age in rows of a day's residual.")
PNL = Column("pnl", DOUBLE, "The day's profit from yield changes, to first order, in the currency of `dv01`.")
PROFIT = Column("profit", DOUBLE, "Profit in the currency of `dv01`; negative for a loss.")
FIT_PARAMETERS = f"{MODEL_PARAMETER}, as_of := NULL, whole_sample := false"
VAR_PARAMETERS = f"book, {MODEL_PARAMETER}, confidence := 0.99, method := 'filtered-historical'"

CURVE_SHOCKS = Macro(
    "curve_shocks",
    "One row per independent shock of one standard deviation and tenor. Summed over the shocks, the products "
    "of two tenors' `move_bp` give their covariance.",
    (
        WINDOW_DATE,
        SHOCK,
        COMPONENT,
        LABEL,
        TENOR,
        TENOR_MONTHS,
        Column("loading", DOUBLE, "Move in bp per unit of the component's score; null for a residual."),
        Column("move_bp", DOUBLE, "Move of the tenor under the shock."),
    ),
    parameters=FIT_PARAMETERS,
    is_internal=True,
)

BOOK_POSITIONS = Macro(
    "book_positions",
    "One row per maturity in `book`, validated, for other macros.",
    (TENOR, TENOR_MONTHS, Column("dv01", DOUBLE, "Net gain per 1 bp fall in yield.")),
    parameters="book, model",
    is_internal=True,
)

BOOK_SHOCKS = Macro(
    "book_shocks",
    "One row per shock of `curve_shocks` and leg, for the `dv01_` macros.",
    (
        WINDOW_DATE,
        Column("leg", INTEGER, "0 for `book`, or the index in `hedges` of a position with a DV01 of 1."),
        SHOCK,
        COMPONENT,
        LABEL,
        EXPOSURE,
        PROFIT,
    ),
    parameters="book, hedges, model, as_of, whole_sample",
    is_internal=True,
)

DV01_EXPOSURE = Macro(
    "dv01_exposure",
    "One row per component of the latest window up to `as_of`, and one labelled `residual` for the rest. "
    "`book` names a table with columns `tenor` and `dv01` (gain per 1 bp fall in yield).",
    (
        COMPONENT,
        LABEL,
        EXPOSURE,
        Column("daily_sd", DOUBLE, "Standard deviation of the daily profit due to this component."),
        Column("risk_share", DOUBLE, "The component's share of the variance of the positions, 0 to 1."),
        WINDOW_DATE,
    ),
    parameters=f"book, {FIT_PARAMETERS}",
)

DV01_SHOCK = Macro(
    "dv01_shock",
    "One row per component: the profit of `book` if only that component rises by `sigmas` daily standard deviations.",
    (COMPONENT, LABEL, PROFIT, WINDOW_DATE),
    parameters=f"book, sigmas, {FIT_PARAMETERS}",
)

DV01_HEDGE = Macro(
    "dv01_hedge",
    "One row per tenor in the list `hedges`. With the `method` `factor-neutral`, one tenor hedges level, a "
    "second adds slope and a third curvature. `minimum-variance` minimises `daily_sd_after`.",
    (
        TENOR,
        Column("dv01", DOUBLE, "DV01 to add at this tenor."),
        Column("daily_sd_before", DOUBLE, "Standard deviation of the daily profit of `book`."),
        Column("daily_sd_after", DOUBLE, "The same with the whole hedge added."),
        WINDOW_DATE,
    ),
    parameters=f"book, hedges, {FIT_PARAMETERS}, method := 'factor-neutral'",
)

BOOK_HISTORY = Macro(
    "book_history",
    "One row per day on which every tenor that `book` needs has a change, for `book_pnl` and `book_var`.",
    (DATE, PNL),
    parameters="book, model",
    is_internal=True,
)

BOOK_PNL = Macro(
    "book_pnl",
    "One row per day: the profit of `book`, attributed by that day's window. Without one, the parts are null.",
    (
        DATE,
        PNL,
        Column("level", DOUBLE, "Part of `pnl` attributed to level."),
        Column("slope", DOUBLE, "Part of `pnl` attributed to slope."),
        Column("curvature", DOUBLE, "Part of `pnl` attributed to curvature."),
        Column("residual", DOUBLE, "Remainder. The four parts sum to `pnl`."),
    ),
    parameters=f"book, {MODEL_PARAMETER}",
)

BOOK_VAR = Macro(
    "book_var",
    "One row per day: the one-day risk of `book`. `method` is `filtered-historical`, `historical`, "
    "`ewma-normal` or `normal`.",
    (
        DATE,
        PNL,
        Column(
            "value_at_risk",
            DOUBLE,
            "Loss exceeded with probability 1 - `confidence`, from earlier days only.",
        ),
        Column("expected_shortfall", DOUBLE, "Mean loss beyond `value_at_risk`, from earlier days only."),
        Column("is_breach", BOOLEAN, "Whether the day's loss exceeds `value_at_risk`."),
        Column("next_value_at_risk", DOUBLE, "`value_at_risk` of the next day, known at this day's close."),
        Column("next_expected_shortfall", DOUBLE, "`expected_shortfall` of the next day."),
    ),
    parameters=VAR_PARAMETERS,
)

BOOK_VAR_BACKTEST = Macro(
    "book_var_backtest",
    "One row: Kupiec's test that `book_var` is breached on a share 1 - `confidence` of the days.",
    (
        Column("first_date", DATE_TYPE, "First day tested."),
        Column("last_date", DATE_TYPE, "Last day tested."),
        Column("days", INTEGER, "Number of days tested."),
        Column("breaches", INTEGER, "Number of days whose loss exceeds the value at risk."),
        Column("breach_share", DOUBLE, "`breaches` divided by `days`."),
        Column("kupiec_statistic", DOUBLE, "Likelihood ratio; chi-square with one degree of freedom."),
        Column("p_value", DOUBLE, "p-value of `kupiec_statistic`."),
        Column("is_rejected", BOOLEAN, "Whether `p_value` is below 0.05."),
    ),
    parameters=VAR_PARAMETERS,
)

PRINCIPAL_PORTFOLIOS = Macro(
    "principal_portfolios",
    "One row per principal portfolio. `holdings` names a table with columns `ticker` and `weight`.",
    (
        COMPONENT,
        EXPOSURE,
        Column("variance", DOUBLE, "Contribution to the variance of the holdings."),
        Column("risk_share", DOUBLE, "Share of the total `variance`: Meucci's diversification distribution."),
    ),
    parameters="holdings, model := 'sa_indices'",
)

EFFECTIVE_BETS = Macro(
    "effective_bets",
    "One row: Meucci's effective number of bets for the table that `holdings` names.",
    (
        Column("bets", DOUBLE, "Exponential of the entropy of the diversification distribution."),
        Column("possible_bets", INTEGER, "Upper bound of `bets`: the number of components."),
    ),
    parameters="holdings, model := 'sa_indices'",
)

MARKET_STRESS = View(
    "market_stress",
    "One row per rolling analysis and day, with measures of co-movement and of how unusual the day was.",
    (ANALYSIS, DATE, ABSORPTION_RATIO, TURBULENCE),
)

SUSPECT_PRINTS = View(
    "suspect_prints",
    "One row per price that moved by more than 15% and reversed more than two thirds of the move the next day.",
    (
        DATASET,
        DATE,
        TICKER,
        PRICE,
        Column("move_pct", DOUBLE, "Return from the previous day."),
        Column("next_move_pct", DOUBLE, "Return on the next day."),
    ),
)

RELATIONS = (
    CURVE_SHOCKS,
    BOOK_POSITIONS,
    BOOK_SHOCKS,
    DV01_EXPOSURE,
    DV01_SHOCK,
    DV01_HEDGE,
    BOOK_HISTORY,
    BOOK_PNL,
    BOOK_VAR,
    BOOK_VAR_BACKTEST,
    PRINCIPAL_PORTFOLIOS,
    EFFECTIVE_BETS,
    MARKET_STRESS,
    SUSPECT_PRINTS,
)
