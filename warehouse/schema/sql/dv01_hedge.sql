-- Both methods minimise a sum of squared profits: over every shock, or over as many components as there are legs.
WITH RECURSIVE eigenhouse_profits AS MATERIALIZED (
    SELECT
        date,
        coalesce(leg, 0) AS leg,
        shock,
        component,
        profit,
        method = 'minimum-variance' OR coalesce(component <= len(hedges), false) AS is_hedged
    FROM book_shocks(book, hedges, model, as_of, whole_sample)
),

eigenhouse_products AS (
    SELECT legs.leg, others.leg AS other_leg, sum(legs.profit * others.profit) AS product
    FROM eigenhouse_profits AS legs
    JOIN eigenhouse_profits AS others ON others.shock = legs.shock
    WHERE legs.is_hedged AND legs.leg > 0
    GROUP BY legs.leg, others.leg
),

-- Row i of the normal equations: the product of leg i with the book, then with each leg.
eigenhouse_equations AS (
    SELECT leg, list(product ORDER BY other_leg) AS equation, max(product) FILTER (other_leg = leg) AS diagonal
    FROM eigenhouse_products
    GROUP BY leg
),

-- Gauss-Jordan elimination. The matrix is positive semi-definite, so it needs no pivoting.
eigenhouse_elimination AS (
    SELECT 1 AS step, list(equation ORDER BY leg) AS matrix, list(diagonal ORDER BY leg) AS diagonals
    FROM eigenhouse_equations

    UNION ALL

    SELECT
        step + 1,
        CASE
            WHEN matrix[step][step + 1] > 1e-12 * diagonals[step] THEN [
                [
                    CASE WHEN i = step THEN x ELSE x * matrix[step][step + 1] - equation[step + 1] * matrix[step][j] END
                        / matrix[step][step + 1]
                    FOR x, j IN equation
                ]
                FOR equation, i IN matrix
            ]
        END,
        diagonals
    FROM eigenhouse_elimination
    WHERE step <= len(hedges)
),

eigenhouse_solution AS (
    SELECT [-equation[1] FOR equation IN matrix] AS sizes
    FROM eigenhouse_elimination
    WHERE step > len(hedges)
),

eigenhouse_totals AS (
    SELECT
        date,
        component,
        any_value(sizes) AS sizes,
        sum(profit) FILTER (leg = 0) AS profit_before,
        sum(profit * CASE leg WHEN 0 THEN 1 ELSE sizes[leg] END) AS profit_after
    FROM eigenhouse_profits
    CROSS JOIN eigenhouse_solution
    GROUP BY date, shock, component
),

eigenhouse_deviations AS (
    SELECT
        max(date) AS date,
        any_value(sizes) AS sizes,
        max(component) AS component_count,
        sqrt(sum(profit_before * profit_before)) AS daily_sd_before,
        sqrt(sum(profit_after * profit_after)) AS daily_sd_after
    FROM eigenhouse_totals
),

eigenhouse_result AS (
    SELECT
        *,
        CASE
            WHEN coalesce(method NOT IN ('factor-neutral', 'minimum-variance'), true)
                THEN error('`method` must be factor-neutral or minimum-variance, not ' || coalesce(method, 'NULL'))
            WHEN coalesce(len(hedges), 0) = 0 THEN error('`hedges` requires at least one tenor')
            WHEN daily_sd_before IS NULL THEN error('The book ' || book || ' has no rows')
            WHEN method = 'factor-neutral' AND len(hedges) > component_count THEN error(
                'A factor-neutral hedge in ' || model || ' takes at most ' || component_count
                || ' tenors, one per component. For more, use method := ''minimum-variance'''
            )
            WHEN sizes IS NULL THEN error(
                '`hedges` requires different tenors, none of which moves as a combination of the others in ' || model
            )
            ELSE hedges::VARCHAR[]
        END AS tenors
    FROM eigenhouse_deviations
)

SELECT unnest(tenors) AS tenor, unnest(sizes) AS dv01, daily_sd_before, daily_sd_after, date
FROM eigenhouse_result
