"""Covariances and portfolio risk."""

from eigenhouse.warehouse.schema.fits import ANALYSIS, FIT_ID, VARIABLE
from eigenhouse.warehouse.schema.relations import DOUBLE, DOUBLE_LIST, INTEGER, VARCHAR, Column, Macro, View

VARIANCE = Column("variance", DOUBLE, "Contribution to the portfolio's variance per row of the analysis.")
RISK_SHARE = Column("risk_share", DOUBLE, "Share of the portfolio's variance; sums to 1.")

COVARIANCES = View(
    "covariances",
    "One row per ordered pair of active variables, from the estimator that the fit used.",
    (
        ANALYSIS,
        FIT_ID,
        VARIABLE,
        Column("other_variable", VARCHAR, "Second variable of the pair."),
        Column("covariance", DOUBLE, "Covariance, in `fits.unit` squared; not annualised."),
    ),
)

PORTFOLIO_RISK = Macro(
    "portfolio_risk",
    "One row per holding, with its share of the risk. `holdings` names a table with `ticker` and `weight`.",
    (
        Column("ticker", VARCHAR, "Variable name, as the fit spells it."),
        Column("weight", DOUBLE, "Sum of the ticker's weights in `holdings`."),
        VARIANCE,
        Column("volatility", DOUBLE, "Contribution to the portfolio's standard deviation, in `fits.unit`."),
        RISK_SHARE,
        Column("factor_share", DOUBLE, "The part of `risk_share` that is due to the retained components."),
        Column("specific_share", DOUBLE, "The rest of `risk_share`."),
        Column("component_shares", DOUBLE_LIST, "The parts of `factor_share`, indexed by component."),
    ),
    parameters="holdings, model := 'sa_indices'",
)

PORTFOLIO_FACTOR_RISK = Macro(
    "portfolio_factor_risk",
    "One row per retained component, and one for the specific risk of the table that `holdings` names.",
    (
        Column("component", INTEGER, "Component number; null for the specific risk."),
        Column("label", VARCHAR, "The component's label, or `specific`."),
        Column("exposure", DOUBLE, "Portfolio return per unit of the component's score; null if specific."),
        VARIANCE,
        RISK_SHARE,
    ),
    parameters="holdings, model := 'sa_indices'",
)

RELATIONS = (COVARIANCES, PORTFOLIO_RISK, PORTFOLIO_FACTOR_RISK)
