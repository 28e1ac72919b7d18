SELECT
    curve,
    date,
    tenor,
    tenor_months,
    yield_pct,
    exp(-zero_pct * tenor_months / 1200) AS discount_factor,
    zero_pct,
    forward_pct,
    carry_bp,
    rolldown_bp
FROM stored_curve_rates
