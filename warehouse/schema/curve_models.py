"""Zero and forward rates, parametric curves and key-rate DV01s."""

from eigenhouse.warehouse.schema.fits import ANALYSIS, FIT_ID
from eigenhouse.warehouse.schema.relations import (
    DOUBLE,
    INTEGER,
    UBIGINT,
    VARCHAR,
    Column,
    Lifecycle,
    Macro,
    Table,
    View,
)
from eigenhouse.warehouse.schema.sources import CURVE, DATE, TENOR, TENOR_MONTHS

QUOTE_COLUMNS = (DATE, TENOR, TENOR_MONTHS, Column("yield_pct", DOUBLE, "Quoted yield, in percent per year."))
DISCOUNT_FACTOR = Column("discount_factor", DOUBLE, "Present value of 1 paid at the tenor.")
RATE_COLUMNS = (
    Column("zero_pct", DOUBLE, "Zero rate, continuously compounded."),
    Column("forward_pct", DOUBLE, "Forward rate from the previous quoted tenor, continuously compounded."),
    Column(
        "carry_bp",
        DOUBLE,
        "Yield 3 months forward minus the quoted yield. Null up to 3 months, and if the curve starts after 1 year.",
    ),
    Column(
        "rolldown_bp",
        DOUBLE,
        "Quoted yield minus the yield at a maturity 3 months shorter. Null if that is below the shortest tenor.",
    ),
)
CONVENTION_COLUMNS = (
    Column("yield_type", VARCHAR, "Type of `yield_pct`: `par` or `zero`."),
    Column("compounding", VARCHAR, "Compounding of `yield_pct`: `annual`, `semiannual` or `continuous`."),
)

CURVE_RATES = View(
    "curve_rates",
    "One row per stored curve, date and quoted tenor, derived from that date's yields alone.",
    (CURVE, *QUOTE_COLUMNS, DISCOUNT_FACTOR, *RATE_COLUMNS),
)

ANALYSIS_CURVE_RATES = View(
    "analysis_curve_rates",
    "One row per analysis, date and quoted tenor: its stored curve's rates, or its input's under `yield_type`.",
    (ANALYSIS, *QUOTE_COLUMNS, DISCOUNT_FACTOR, *RATE_COLUMNS, *CONVENTION_COLUMNS),
)

STORED_CURVE_RATES = Table(
    "stored_curve_rates",
    "One row per stored curve, date and quoted tenor. Read it through `curve_rates`.",
    (
        CURVE,
        *QUOTE_COLUMNS,
        *RATE_COLUMNS,
        *CONVENTION_COLUMNS,
        Column("digest", UBIGINT, "Hash of the date's yields and conventions, which detects a change."),
    ),
    lifecycle=Lifecycle.STATE,
    key=("curve", "date", "tenor"),
)

INPUT_CURVE_RATES = Table(
    "input_curve_rates",
    "One row per date and quoted tenor of a file or query. Read it through `analysis_curve_rates`.",
    (ANALYSIS, FIT_ID, *QUOTE_COLUMNS, *RATE_COLUMNS, *CONVENTION_COLUMNS),
    key=("analysis", "date", "tenor"),
)

CURVE_MODEL_FITS = Table(
    "curve_model_fits",
    "One row per analysis with `curve_model` and date: the least-squares curve through that date's rates.",
    (
        ANALYSIS,
        FIT_ID,
        DATE,
        Column("model", VARCHAR, "`nelson-siegel` or `svensson`."),
        Column("beta0", DOUBLE, "Level: the rate at infinite maturity, in percent."),
        Column("beta1", DOUBLE, "Slope: the rate at zero maturity minus `beta0`, in percent."),
        Column("beta2", DOUBLE, "Size of the hump with decay `tau1`, in percent."),
        Column("beta3", DOUBLE, "Size of the hump with decay `tau2`, in percent; null for Nelson-Siegel."),
        Column("tau1", DOUBLE, "Decay of the slope and the first hump, in years."),
        Column("tau2", DOUBLE, "Decay of the second hump, in years; null for Nelson-Siegel."),
        Column("rmse_bp", DOUBLE, "Root mean square error over the fitted tenors."),
        Column("tenors", INTEGER, "Number of tenors fitted on this date."),
    ),
    key=("analysis", "date"),
)

BOND_DV01 = Macro(
    "bond_dv01",
    "One row per bond and key tenor. `bonds` names a table with columns `id`, `coupon_pct`, `maturity` and `face`.",
    (
        Column("id", VARCHAR, "The bond's `id`, as text."),
        TENOR,
        Column("dv01", DOUBLE, "Gain per 1 bp fall in this tenor's yield, in the currency of `face`."),
    ),
    parameters="bonds, as_of := NULL, model := 'yield_changes', coupons_per_year := NULL",
)

RELATIONS = (
    CURVE_RATES,
    ANALYSIS_CURVE_RATES,
    STORED_CURVE_RATES,
    INPUT_CURVE_RATES,
    CURVE_MODEL_FITS,
    BOND_DV01,
)
