SELECT 'treasury' AS curve, date, tenor, tenor_months, yield_pct, origin, run_id, seen_at
FROM treasury_yields

UNION ALL

SELECT dataset, date, tenor, tenor_months, yield_pct, origin, run_id, seen_at
FROM curve_quotes
