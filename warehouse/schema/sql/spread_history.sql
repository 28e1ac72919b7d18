-- In column names, b is the leg of weight 1, s the shorter leg and l the longer one. A pair has no l.
WITH named_legs AS (
    SELECT generate_subscripts(tenors::VARCHAR[], 1) AS leg, unnest(tenors::VARCHAR[]) AS name
),

-- One row. A leg is a column's name, or any spelling of its maturity.
legs AS MATERIALIZED (
    SELECT
        max(tenor_months) FILTER (leg = 1) AS months_s,
        max(tenor_months) FILTER (leg = 2) AS months_b,
        max(tenor_months) FILTER (leg = 3) AS months_l,
        list(tenor_months) AS all_months,
        count(DISTINCT tenor_months) AS leg_count
    FROM named_legs
    CROSS JOIN analysis_variables AS variables
    JOIN curve_analyses AS analyses ON analyses.analysis = model
    WHERE variables.analysis = model
        AND role = 'active'
        AND (lower(variable) = lower(trim(name)) OR (has_tenors AND tenor_months = parse_tenor_months(name)))
),

validation AS (
    SELECT
        transform,
        CASE
            WHEN date IS NULL THEN false
            WHEN leg_count <> len(tenors) THEN error(
                'The legs ' || array_to_string(tenors, ', ') || ' must be ' || len(tenors) || ' different tenors of '
                || model || ', which has: ' || tenor_names
            )
            WHEN len(tenors) = 2 AND months_s > months_b
                THEN error('`short_tenor` ' || tenors[1] || ' must be shorter than `long_tenor` ' || tenors[2])
            WHEN (months_b - months_s) * (months_l - months_b) < 0
                THEN error('The belly ' || tenors[2] || ' must lie between the wings ' || tenors[1] || ' and ' || tenors[3])
            ELSE true
        END AS is_valid
    FROM select_window(model, NULL, true, ['windows', 'yields', CASE len(tenors) WHEN 3 THEN 'slope' END])
    CROSS JOIN legs
),

leg_loadings AS (
    SELECT
        date,
        max(scale * level) FILTER (tenor_months = months_s) AS level_s,
        max(scale * slope) FILTER (tenor_months = months_s) AS slope_s,
        max(scale * level) FILTER (tenor_months = months_b) AS level_b,
        max(scale * slope) FILTER (tenor_months = months_b) AS slope_b,
        max(scale * level) FILTER (tenor_months = months_l) AS level_l,
        max(scale * slope) FILTER (tenor_months = months_l) AS slope_l
    FROM window_loadings(model, maturities := (SELECT all_months FROM legs))
    CROSS JOIN legs
    GROUP BY date
    HAVING count(*) = len(tenors)
),

wing_weights AS MATERIALIZED (
    SELECT date, unnest(solve_wing_weights(level_s, slope_s, level_b, slope_b, level_l, slope_l))
    FROM leg_loadings
),

-- Yields in basis points, on the days that have every leg.
leg_yields AS (
    SELECT
        date,
        max(100 * yield_pct) FILTER (tenor_months = months_s) AS s,
        max(100 * yield_pct) FILTER (tenor_months = months_b) AS b,
        coalesce(max(100 * yield_pct) FILTER (tenor_months = months_l), 0) AS l
    FROM select_yields(model := model, maturities := (SELECT all_months FROM legs))
    CROSS JOIN legs
    GROUP BY date
    HAVING count(yield_pct) = len(tenors)
),

lagged_yields AS (
    SELECT
        *,
        row_number() OVER (ORDER BY date) AS day,
        lag(date) OVER (ORDER BY date) AS previous_date,
        lag(s, 1, 0) OVER (ORDER BY date) AS previous_s,
        lag(b, 1, 0) OVER (ORDER BY date) AS previous_b,
        lag(l, 1, 0) OVER (ORDER BY date) AS previous_l
    FROM leg_yields
),

-- A day's weights apply to its whole window, so the spread's moments follow from the legs' moments.
-- Running totals give those in one pass: a window's sum is the difference of two totals.
running_totals AS MATERIALIZED (
    SELECT
        *,
        sum(s) OVER cumulative AS sum_s,
        sum(b) OVER cumulative AS sum_b,
        sum(l) OVER cumulative AS sum_l,
        sum(s * s) OVER cumulative AS product_ss,
        sum(s * b) OVER cumulative AS product_sb,
        sum(s * l) OVER cumulative AS product_sl,
        sum(b * b) OVER cumulative AS product_bb,
        sum(b * l) OVER cumulative AS product_bl,
        sum(l * l) OVER cumulative AS product_ll,
        sum(s * previous_s) OVER cumulative AS lagged_ss,
        sum(s * previous_b) OVER cumulative AS lagged_sb,
        sum(s * previous_l) OVER cumulative AS lagged_sl,
        sum(b * previous_s) OVER cumulative AS lagged_bs,
        sum(b * previous_b) OVER cumulative AS lagged_bb,
        sum(b * previous_l) OVER cumulative AS lagged_bl,
        sum(l * previous_s) OVER cumulative AS lagged_ls,
        sum(l * previous_b) OVER cumulative AS lagged_lb,
        sum(l * previous_l) OVER cumulative AS lagged_ll
    FROM lagged_yields
    WINDOW cumulative AS (ORDER BY date ROWS UNBOUNDED PRECEDING)
),

-- For the spread x over a window of days 0..n, the tail sums run over t = 1..n.
window_sums AS (
    SELECT
        windows.as_of AS date,
        windows.first_date,
        at_end.day - at_start.day AS n,
        weight_s,
        weight_l,
        at_end.previous_date,
        at_end.s - at_end.previous_s AS move_s,
        at_end.b - at_end.previous_b AS move_b,
        at_end.l - at_end.previous_l AS move_l,
        weight_s * at_start.s + at_start.b + weight_l * at_start.l AS first_spread,
        weight_s * at_end.s + at_end.b + weight_l * at_end.l AS last_spread,
        -- sum of x[t]
        weight_s * (at_end.sum_s - at_start.sum_s)
            + (at_end.sum_b - at_start.sum_b)
            + weight_l * (at_end.sum_l - at_start.sum_l) AS tail_sum,
        -- sum of x[t] * x[t]
        weight_s * weight_s * (at_end.product_ss - at_start.product_ss)
            + weight_s * (at_end.product_sb - at_start.product_sb)
            + weight_s * weight_l * (at_end.product_sl - at_start.product_sl)
            + weight_s * (at_end.product_sb - at_start.product_sb)
            + (at_end.product_bb - at_start.product_bb)
            + weight_l * (at_end.product_bl - at_start.product_bl)
            + weight_l * weight_s * (at_end.product_sl - at_start.product_sl)
            + weight_l * (at_end.product_bl - at_start.product_bl)
            + weight_l * weight_l * (at_end.product_ll - at_start.product_ll) AS tail_squares,
        -- sum of x[t] * x[t - 1]
        weight_s * weight_s * (at_end.lagged_ss - at_start.lagged_ss)
            + weight_s * (at_end.lagged_sb - at_start.lagged_sb)
            + weight_s * weight_l * (at_end.lagged_sl - at_start.lagged_sl)
            + weight_s * (at_end.lagged_bs - at_start.lagged_bs)
            + (at_end.lagged_bb - at_start.lagged_bb)
            + weight_l * (at_end.lagged_bl - at_start.lagged_bl)
            + weight_l * weight_s * (at_end.lagged_ls - at_start.lagged_ls)
            + weight_l * (at_end.lagged_lb - at_start.lagged_lb)
            + weight_l * weight_l * (at_end.lagged_ll - at_start.lagged_ll) AS tail_lagged_products
    FROM pca_rolling_windows AS windows
    JOIN wing_weights ON wing_weights.date = windows.as_of
    JOIN running_totals AS at_end ON at_end.date = windows.as_of
    JOIN running_totals AS at_start ON at_start.date = windows.first_date
    WHERE windows.analysis = model
),

-- The total sums run over t = 0..n, and the head sums over t = 0..n - 1.
spread_sums AS (
    SELECT
        *,
        tail_sum + first_spread AS total_sum,
        tail_squares + first_spread * first_spread AS total_squares,
        total_sum - last_spread AS head_sum,
        total_squares - last_spread * last_spread AS head_squares
    FROM window_sums
),

spread_moments AS (
    SELECT
        sums.*,
        total_sum / (n + 1) AS mean,
        (total_squares - pow(total_sum, 2) / (n + 1)) / n AS variance,
        head_squares - pow(head_sum, 2) / n AS sxx,
        tail_lagged_products - tail_sum * head_sum / n AS sxy,
        tail_squares - pow(tail_sum, 2) / n AS syy,
        held.weight_s * move_s + move_b + held.weight_l * move_l AS pnl_bp
    FROM spread_sums AS sums
    LEFT JOIN wing_weights AS held ON held.date = sums.previous_date
)

SELECT
    date,
    weight_s AS short_weight,
    weight_l AS long_weight,
    last_spread AS spread_bp,
    CASE WHEN variance > 1e-6 THEN (last_spread - mean) / sqrt(variance) END AS z_score,
    compute_half_life(n, sxx, sxy, syy, CASE transform WHEN 'none' THEN len(tenors) ELSE 1 END)
        * count_days_per_row(first_date, date, n) AS half_life_days,
    pnl_bp,
    weight_s IS NULL AS is_ill_conditioned
-- The outer join evaluates the validation even without rows. OFFSET keeps a caller's filter from removing it.
FROM validation
LEFT JOIN spread_moments ON true
WHERE CASE WHEN is_valid THEN date IS NOT NULL END
OFFSET 0
