WITH eigenhouse_curve_shocks AS MATERIALIZED (
    FROM curve_shocks(model := model, as_of := as_of, whole_sample := whole_sample)
),

eigenhouse_grid AS (
    SELECT
        date,
        tenor,
        tenor_months,
        lag(tenor_months) OVER (ORDER BY tenor_months) AS previous_months,
        lead(tenor_months) OVER (ORDER BY tenor_months) AS next_months
    FROM eigenhouse_curve_shocks
    WHERE shock = 1
),

eigenhouse_hedge_rows AS (
    SELECT generate_subscripts(hedges::VARCHAR[], 1) AS leg, unnest(hedges::VARCHAR[]) AS tenor
),

eigenhouse_legs AS (
    SELECT 0 AS leg, tenor, tenor_months AS months, dv01
    FROM book_positions(book, model)

    UNION ALL

    SELECT
        leg,
        legs.tenor,
        coalesce(
            variables.tenor_months,
            CASE WHEN (SELECT has_tenors FROM curve_analyses WHERE analysis = model) THEN parse_tenor_months(legs.tenor) END
        ),
        1
    FROM eigenhouse_hedge_rows AS legs
    LEFT JOIN (FROM analysis_variables WHERE analysis = model AND role = 'active') AS variables
        ON lower(variables.variable) = lower(trim(legs.tenor))
),

eigenhouse_key_rates AS (
    SELECT
        legs.leg,
        grid.tenor_months,
        sum(
            CASE
                WHEN legs.months IS NULL
                    THEN error('`hedges` has ' || coalesce(legs.tenor, 'NULL') || ', which is not a maturity')
                WHEN grid.next_months IS NULL AND legs.months > grid.tenor_months AND legs.dv01 <> 0 THEN error(
                    legs.tenor || ' is beyond ' || grid.tenor || ', the longest tenor of ' || model
                    || coalesce(' in its window of ' || grid.date, '')
                )
                ELSE legs.dv01 * compute_key_rate_share(legs.months, previous_months, grid.tenor_months, next_months)
            END
        ) AS dv01
    FROM eigenhouse_legs AS legs
    CROSS JOIN eigenhouse_grid AS grid
    GROUP BY legs.leg, grid.tenor_months
)

SELECT
    shocks.date,
    key_rates.leg::INTEGER AS leg,
    shocks.shock,
    shocks.component,
    shocks.label,
    sum(key_rates.dv01 * shocks.loading) AS exposure,
    coalesce(-sum(key_rates.dv01 * shocks.move_bp), 0) AS profit
FROM eigenhouse_curve_shocks AS shocks
LEFT JOIN eigenhouse_key_rates AS key_rates ON key_rates.tenor_months = shocks.tenor_months
GROUP BY shocks.date, key_rates.leg, shocks.shock, shocks.component, shocks.label
