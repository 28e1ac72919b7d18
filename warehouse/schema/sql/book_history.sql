WITH eigenhouse_positions AS MATERIALIZED (
    FROM book_positions(book, model)
),

eigenhouse_moves AS MATERIALIZED (
    SELECT
        observations.date,
        variables.tenor_months,
        observations.quotes[variables.position] * observations.bp_per_unit AS move_bp
    FROM curve_observations AS observations
    JOIN analysis_variables AS variables ON variables.analysis = model AND variables.role = 'active'
    WHERE observations.analysis = model AND observations.quotes[variables.position] IS NOT NULL
),

-- A day's grid has the tenors that had been quoted by then, so that a later tenor restates nothing.
eigenhouse_first_dates AS MATERIALIZED (
    SELECT tenor_months, min(date) AS first_date
    FROM eigenhouse_moves
    GROUP BY tenor_months
),

eigenhouse_periods AS (
    SELECT first_date AS start_date, lead(first_date, 1, DATE '9999-12-31') OVER (ORDER BY first_date) AS end_date
    FROM eigenhouse_first_dates
    GROUP BY first_date
),

eigenhouse_grids AS (
    SELECT
        start_date,
        end_date,
        tenor_months,
        lag(tenor_months) OVER grid AS previous_months,
        lead(tenor_months) OVER grid AS next_months
    FROM eigenhouse_periods
    JOIN eigenhouse_first_dates ON first_date <= start_date
    WINDOW grid AS (PARTITION BY start_date ORDER BY tenor_months)
),

eigenhouse_key_rates AS (
    SELECT
        start_date,
        end_date,
        grids.tenor_months,
        sum(
            positions.dv01 * compute_key_rate_share(positions.tenor_months, previous_months, grids.tenor_months, next_months)
        ) AS dv01,
        sum(abs(positions.dv01)) AS gross_dv01,
        bool_or(next_months IS NULL AND positions.tenor_months > grids.tenor_months AND positions.dv01 <> 0) AS is_beyond
    FROM eigenhouse_grids AS grids
    CROSS JOIN eigenhouse_positions AS positions
    GROUP BY start_date, end_date, grids.tenor_months
),

-- A period has no legs if its grid ends before the book, or interpolates the book to zero.
eigenhouse_legs AS MATERIALIZED (
    SELECT start_date, end_date, tenor_months, dv01, count(*) OVER (PARTITION BY start_date) AS leg_count
    FROM eigenhouse_key_rates
    WHERE abs(dv01) > 1e-12 * gross_dv01 OR is_beyond
    QUALIFY NOT bool_or(is_beyond) OVER (PARTITION BY start_date)
),

eigenhouse_days AS (
    SELECT moves.date, -sum(legs.dv01 * moves.move_bp) AS pnl
    FROM eigenhouse_moves AS moves
    JOIN eigenhouse_legs AS legs
        ON legs.tenor_months = moves.tenor_months
        AND moves.date >= legs.start_date
        AND moves.date < legs.end_date
    GROUP BY moves.date
    HAVING count(*) % max(legs.leg_count) = 0
),

eigenhouse_validation AS (
    SELECT
        CASE
            WHEN NOT is_valid THEN false
            WHEN book_months IS NULL THEN error('The book ' || book || ' has no position')
            WHEN book_months > (SELECT max(tenor_months) FROM eigenhouse_first_dates)
                THEN error(book_tenor || ' is beyond the longest tenor of ' || model || ', which has ' || tenor_names)
            WHEN (SELECT count(*) FROM eigenhouse_legs) = 0
                THEN error('The book ' || book || ' nets to zero on the tenors of ' || model || ': ' || tenor_names)
            ELSE true
        END AS is_valid
    FROM validate_curve_analysis(model, ['changes', 'dates'])
    CROSS JOIN (
        SELECT max(tenor_months) AS book_months, arg_max(tenor, tenor_months) AS book_tenor
        FROM eigenhouse_positions
        WHERE dv01 <> 0
    )
)

SELECT date, pnl
-- The outer join evaluates the validation even without rows. OFFSET keeps a caller's filter from removing it.
FROM eigenhouse_validation
LEFT JOIN eigenhouse_days ON true
WHERE CASE WHEN is_valid THEN date IS NOT NULL END
OFFSET 0
