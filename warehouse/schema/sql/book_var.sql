-- Newton's method for the normal quantile, which DuckDB lacks. From 0 it converges monotonically.
WITH RECURSIVE eigenhouse_newton AS (
    SELECT 0 AS step, 0::DOUBLE AS z

    UNION ALL

    SELECT step + 1, z + (compute_chi_square_p_value(z * z) / 2 - (1 - confidence)) * sqrt(2 * pi()) * exp(z * z / 2)
    FROM eigenhouse_newton
    WHERE step < 20 AND method LIKE '%normal' AND confidence > 0.5 AND confidence <= 0.99999
),

eigenhouse_days AS (
    SELECT date, pnl, row_number() OVER (ORDER BY date) AS day, day // 1000 AS block, day % 1000 AS day_in_block
    FROM book_history(book, model)
),

-- The EWMA recursion as a running sum of pnl^2 / 0.94^day. The exponent restarts in each block, or it would
-- overflow; what precedes the previous block weighs under 1e-26.
eigenhouse_ewma AS (
    SELECT
        date,
        pnl,
        day,
        pnl * pnl * pow(0.94, -day_in_block) AS term,
        sum(term) OVER (PARTITION BY block ORDER BY day ROWS UNBOUNDED PRECEDING) AS block_sum,
        coalesce(sum(term) OVER (ORDER BY block RANGE BETWEEN 1 PRECEDING AND 1 PRECEDING), 0) AS previous_sum,
        sqrt((block_sum + previous_sum * pow(0.94, 1000)) * pow(0.94, day_in_block) * 0.06 / (1 - pow(0.94, day))) AS ewma_sd
    FROM eigenhouse_days
),

-- The first 30 days only initialise the EWMA.
eigenhouse_scenarios AS (
    SELECT
        date,
        pnl,
        day,
        CASE WHEN method IN ('filtered-historical', 'ewma-normal') THEN ewma_sd ELSE 1 END AS multiplier,
        CASE
            WHEN method <> 'filtered-historical' THEN pnl
            WHEN day > 30 THEN pnl / nullif(lag(ewma_sd) OVER (ORDER BY day), 0)
        END AS scenario
    FROM eigenhouse_ewma
),

-- Of n scenarios, the one of rank (n + 1)(1 - confidence) is exceeded with exactly that probability.
eigenhouse_tails AS (
    SELECT
        *,
        count(scenario) OVER history AS scenario_count,
        sqrt(avg(scenario * scenario) OVER history) AS scenario_sd,
        min(scenario, least(greatest(1001 * (1 - confidence::DOUBLE), 0), 501)::INTEGER + 2) OVER history AS worst,
        (scenario_count + 1) * (1 - confidence::DOUBLE) AS tail_rank,
        floor(tail_rank + 1e-9)::INTEGER AS tail_count
    FROM eigenhouse_scenarios
    WINDOW history AS (ORDER BY day ROWS 999 PRECEDING)
),

eigenhouse_forecasts AS (
    SELECT
        date,
        pnl,
        CASE method WHEN 'normal' THEN scenario_sd ELSE multiplier END AS sd,
        CASE
            WHEN scenario_count < 250 THEN NULL
            WHEN method LIKE '%normal' THEN sd * z
            WHEN tail_count > 0
                THEN -sd * (worst[tail_count] + (tail_rank - tail_count) * (worst[tail_count + 1] - worst[tail_count]))
        END AS next_value_at_risk,
        CASE
            WHEN next_value_at_risk IS NULL THEN NULL
            WHEN method LIKE '%normal' THEN sd * exp(-z * z / 2) / sqrt(2 * pi()) / (1 - confidence)
            ELSE -sd * list_avg(worst[1:tail_count])
        END AS next_expected_shortfall
    FROM eigenhouse_tails
    CROSS JOIN (SELECT arg_max(z, step) AS z FROM eigenhouse_newton)
),

eigenhouse_results AS (
    SELECT
        date,
        pnl,
        lag(next_value_at_risk) OVER (ORDER BY date) AS value_at_risk,
        lag(next_expected_shortfall) OVER (ORDER BY date) AS expected_shortfall,
        -pnl > value_at_risk AS is_breach,
        next_value_at_risk,
        next_expected_shortfall
    FROM eigenhouse_forecasts
    QUALIFY value_at_risk IS NOT NULL
)

SELECT eigenhouse_results.*
-- The outer join evaluates the validation even without rows. OFFSET keeps a caller's filter from removing it.
FROM (SELECT 1)
LEFT JOIN eigenhouse_results ON true
WHERE CASE
    WHEN coalesce(method NOT IN ('filtered-historical', 'historical', 'ewma-normal', 'normal'), true) THEN error(
        '`method` must be filtered-historical, historical, ewma-normal or normal, not ' || coalesce(method, 'NULL')
    )
    WHEN NOT coalesce(confidence > 0.5 AND confidence <= 0.999, false)
        THEN error('`confidence` must be above 0.5 and at most 0.999, not ' || coalesce(confidence::VARCHAR, 'NULL'))
    WHEN date IS NULL THEN error(
        'Value at risk requires over ' || (greatest(250, round(confidence / (1 - confidence)))::INTEGER + 30)
        || ' days on which ' || model || ' has every tenor of the book'
    )
    ELSE true
END
ORDER BY date
OFFSET 0
