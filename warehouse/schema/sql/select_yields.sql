-- A yield whose change is missing, as that of a quarantined value is, has no row.
WITH own_yields AS (
    SELECT
        observations.analysis,
        analyses.curve,
        observations.date,
        variables.variable AS tenor,
        variables.tenor_months,
        CASE observations.transform
            WHEN 'none' THEN observations.quotes[variables.position] * observations.bp_per_unit / 100
            ELSE copies.yields_pct[variables.position]
        END AS yield_pct
    FROM curve_observations AS observations
    LEFT JOIN curve_analysis_yields AS copies
        ON copies.analysis = observations.analysis
        AND copies.observation = observations.observation
    JOIN curve_analyses AS analyses ON analyses.analysis = observations.analysis AND analyses.has_yields
    JOIN analysis_variables AS variables ON variables.analysis = observations.analysis AND variables.role = 'active'
    WHERE observations.quotes[variables.position] IS NOT NULL
        AND (model IS NULL OR observations.analysis = model)
        AND coalesce(observations.date BETWEEN (period::DATE[])[1] AND (period::DATE[])[2], true)
        AND coalesce(list_contains(maturities::DOUBLE[], variables.tenor_months), true)
)

SELECT analysis, date, own_yields.tenor, tenor_months, coalesce(own_yields.yield_pct, stored.yield_pct) AS yield_pct
FROM own_yields
LEFT JOIN curve_yields AS stored USING (curve, date, tenor_months)
