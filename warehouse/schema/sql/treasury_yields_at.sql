WITH unchanged_yields AS (
    SELECT date, tenor, yield_pct
    FROM treasury_yields
    WHERE seen_at <= known_at::TIMESTAMP
),

replaced_yields AS (
    SELECT date, item AS tenor, old_value::DOUBLE AS yield_pct
    FROM corrections
    WHERE table_name = 'treasury_yields'
        AND column_name = 'yield_pct'
        AND old_seen_at <= known_at::TIMESTAMP
        AND replaced_at > known_at::TIMESTAMP
)

SELECT * FROM unchanged_yields
UNION ALL
SELECT * FROM replaced_yields
