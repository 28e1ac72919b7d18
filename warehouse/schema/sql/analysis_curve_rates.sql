WITH rates AS (
    SELECT fits.analysis, stored.* EXCLUDE (curve, digest)
    FROM fits
    JOIN stored_curve_rates AS stored ON stored.curve = fits.source
    WHERE fits.is_current
    UNION ALL BY NAME
    SELECT * EXCLUDE (fit_id)
    FROM input_curve_rates
)

SELECT
    analysis,
    date,
    tenor,
    tenor_months,
    yield_pct,
    exp(-zero_pct * tenor_months / 1200) AS discount_factor,
    zero_pct,
    forward_pct,
    carry_bp,
    rolldown_bp,
    yield_type,
    compounding
FROM rates
