WITH real_yields AS (
    SELECT date, tenor, yield_pct
    FROM curve_quotes
    WHERE dataset = 'tips'
)

SELECT
    date,
    tenor,
    nominal_yields.tenor_months,
    nominal_yields.yield_pct AS nominal_pct,
    real_yields.yield_pct AS real_pct,
    -- Both yields are published in decimals. Rounding removes the binary error of their difference.
    round(nominal_yields.yield_pct - real_yields.yield_pct, 10) AS breakeven_pct
FROM treasury_yields AS nominal_yields
INNER JOIN real_yields USING (date, tenor)
