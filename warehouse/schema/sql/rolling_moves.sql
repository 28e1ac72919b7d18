WITH eigenhouse_moves AS MATERIALIZED (
    SELECT
        observations.date,
        variables.variable AS tenor,
        variables.tenor_months,
        observations.quotes[variables.position] * observations.bp_per_unit AS move_bp,
        loadings.* EXCLUDE (date, tenor, tenor_months, position)
    FROM curve_observations AS observations
    JOIN analysis_variables AS variables ON variables.analysis = model AND variables.role = 'active'
    LEFT JOIN window_loadings(model) AS loadings
        ON loadings.date = observations.date
        AND loadings.position = variables.position
    WHERE observations.analysis = model AND observations.quotes[variables.position] IS NOT NULL
),

-- The changes are not centred, so that the parts sum to the whole move.
eigenhouse_scores AS (
    SELECT
        date,
        sum(move_bp * level / scale) AS level_score,
        sum(move_bp * slope / scale) AS slope_score,
        sum(move_bp * curvature / scale) AS curvature_score
    FROM eigenhouse_moves
    GROUP BY date
)

SELECT
    date,
    tenor,
    tenor_months,
    move_bp,
    level_score * level * scale AS level_bp,
    slope_score * slope * scale AS slope_bp,
    curvature_score * curvature * scale AS curvature_bp,
    move_bp - level_bp - slope_bp - curvature_bp AS residual_bp
-- The outer join evaluates the validation even without rows. OFFSET keeps a caller's filter from removing it.
FROM validate_curve_analysis(model, ['changes', 'windows'])
LEFT JOIN (FROM eigenhouse_moves JOIN eigenhouse_scores USING (date)) ON true
WHERE CASE WHEN is_valid THEN date IS NOT NULL END
ORDER BY date, tenor_months
OFFSET 0
