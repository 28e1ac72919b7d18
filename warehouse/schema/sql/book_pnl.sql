WITH eigenhouse_loadings AS MATERIALIZED (
    FROM window_loadings(model)
),

-- The changes are not centred, so that the parts sum to the whole result. `grid` identifies a set of tenors.
eigenhouse_scores AS MATERIALIZED (
    SELECT
        loadings.date,
        bit_xor(hash(position)) AS grid,
        sum(quotes[position] * bp_per_unit * level / scale) AS level_score,
        sum(quotes[position] * bp_per_unit * slope / scale) AS slope_score,
        sum(quotes[position] * bp_per_unit * curvature / scale) AS curvature_score
    FROM eigenhouse_loadings AS loadings
    JOIN curve_observations AS observations ON observations.analysis = model AND observations.date = loadings.date
    GROUP BY loadings.date
),

eigenhouse_grids AS (
    SELECT
        grid,
        tenor_months,
        lag(tenor_months) OVER (PARTITION BY grid ORDER BY tenor_months) AS previous_months,
        lead(tenor_months) OVER (PARTITION BY grid ORDER BY tenor_months) AS next_months
    FROM eigenhouse_loadings
    JOIN (SELECT grid, min(date) AS date FROM eigenhouse_scores GROUP BY grid) USING (date)
),

eigenhouse_key_rates AS (
    SELECT
        grid,
        grids.tenor_months,
        sum(
            dv01 * compute_key_rate_share(positions.tenor_months, previous_months, grids.tenor_months, next_months)
        ) AS dv01
    FROM eigenhouse_grids AS grids
    CROSS JOIN book_positions(book, model) AS positions
    GROUP BY grid, grids.tenor_months
),

eigenhouse_parts AS (
    SELECT
        date,
        -sum(dv01 * scale * level * level_score) AS level,
        -sum(dv01 * scale * slope * slope_score) AS slope,
        -sum(dv01 * scale * curvature * curvature_score) AS curvature
    FROM eigenhouse_loadings
    JOIN eigenhouse_scores USING (date)
    JOIN eigenhouse_key_rates USING (grid, tenor_months)
    GROUP BY date
)

SELECT date, pnl, level, slope, curvature, pnl - level - slope - curvature AS residual
FROM book_history(book, model)
LEFT JOIN eigenhouse_parts USING (date)
WHERE (SELECT is_valid FROM validate_curve_analysis(model, ['changes', 'windows']))
ORDER BY date
