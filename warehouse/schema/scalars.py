"""Scalar macros, which hold the formulas that several views and table macros share."""

from dataclasses import dataclass

from eigenhouse.warehouse.schema.relations import Macro


@dataclass(frozen=True)
class ScalarMacro(Macro):
    """A macro whose SQL file holds one expression. It has no columns."""

    def build_create_statement(self) -> str:
        """Return the CREATE MACRO statement."""
        return f"CREATE MACRO {self.name}({self.parameters}) AS\n{self.query}"

    def build_comment_statements(self) -> list[str]:
        """Return the comment on the macro."""
        return self._build_comments("MACRO", ())


RELATIONS = (
    ScalarMacro(
        "parse_tenor_months",
        "The maturity in months of a tenor in any spelling, such as `18M` or `10 Yr`; null for other text.",
        (),
        "label",
    ),
    ScalarMacro(
        "compute_key_rate_share",
        "The share of a position at `months` that linear interpolation assigns to the tenor `key_months`. "
        "`previous_months` and `next_months` are the adjacent tenors, or null at an end of the curve.",
        (),
        "months, previous_months, key_months, next_months",
        is_internal=True,
    ),
    ScalarMacro(
        "compute_chi_square_p_value",
        "The upper tail probability of the chi-square distribution with one degree of freedom.",
        (),
        "statistic",
        is_internal=True,
    ),
    ScalarMacro(
        "compute_half_life",
        "The AR(1) half-life in rows, or null unless a unit-root test rejects at 5%. The arguments are the "
        "centred sums of `n` pairs (previous value x, value y), and the number of series in the fitted levels.",
        (),
        "n, sxx, sxy, syy, series_count",
        is_internal=True,
    ),
    ScalarMacro(
        "count_days_per_row",
        "The trading days in each of `step_count` steps between two dates: 1 daily, 5 weekly, 21 monthly.",
        (),
        "first_date, last_date, step_count",
        is_internal=True,
    ),
    ScalarMacro(
        "solve_wing_weights",
        "The struct `weight_s`, `weight_l` that neutralises the level and slope of leg b, or only its level "
        "if `level_l` is null. Null if the weights are ill-conditioned.",
        (),
        "level_s, slope_s, level_b, slope_b, level_l, slope_l",
        is_internal=True,
    ),
)
