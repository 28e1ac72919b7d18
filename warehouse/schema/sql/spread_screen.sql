-- In column names, b is the leg of weight 1, s the shorter leg and l the longer one. A pair has no l.
WITH selected_window AS MATERIALIZED (
    FROM select_window(model, as_of, true, ['windows', 'yields', CASE leg_count WHEN 3 THEN 'slope' END])
),

-- Each day of the window, with the loadings of the window that ended on that day.
quotes AS MATERIALIZED (
    SELECT
        yields.date,
        yields.tenor,
        yields.tenor_months AS months,
        100 * yields.yield_pct AS yield_bp,
        loadings.scale * loadings.level AS level,
        loadings.scale * loadings.slope AS slope
    FROM select_yields(model := model, period := (SELECT [first_date, date] FROM selected_window)) AS yields
    LEFT JOIN window_loadings(model, period := (SELECT [first_date, date] FROM selected_window)) AS loadings
        ON loadings.date = yields.date
        AND loadings.tenor_months = yields.tenor_months
),

-- Each list has one element per day of the window, which is null where the tenor has no value.
series AS (
    SELECT
        names.tenor,
        months,
        max(date) AS date,
        list(yield_bp ORDER BY date) AS yields,
        list(level ORDER BY date) AS levels,
        list(slope ORDER BY date) AS slopes
    FROM (SELECT DISTINCT tenor, months FROM quotes) AS names
    CROSS JOIN (SELECT DISTINCT date FROM quotes) AS days
    LEFT JOIN quotes USING (months, date)
    GROUP BY names.tenor, months
),

quoted_tenors AS MATERIALIZED (
    SELECT series.*, rates.carry_bp, rates.rolldown_bp
    FROM series
    LEFT JOIN (FROM analysis_curve_rates WHERE analysis = model) AS rates
        ON rates.date = series.date
        AND rates.tenor_months = series.months
    WHERE levels[-1] IS NOT NULL
),

-- Time and memory are proportional to trades times days, so the limit is checked before any trade is formed.
screen_size AS (
    SELECT
        count(*) AS tenor_count,
        max(len(yields)) AS day_count,
        CASE leg_count WHEN 3 THEN count(*) * (count(*) - 1) * (count(*) - 2) // 6 ELSE count(*) * (count(*) - 1) // 2 END
            AS trade_count
    FROM quoted_tenors
),

tenors AS MATERIALIZED (
    SELECT quoted_tenors.*
    FROM quoted_tenors
    WHERE (
        SELECT CASE WHEN trade_count * day_count > 25000000 THEN error(
            'A screen is limited to 25 million trades times days, but the ' || tenor_count || ' tenors of ' || model
            || ' form ' || trade_count || ' trades over ' || day_count || ' days. Reduce its `columns` or `window`'
        ) ELSE true END
        FROM screen_size
    )
),

-- `days` indexes the days that have every leg. The position held into the last one has the weights of the one before.
trades AS (
    SELECT
        [s.months, b.months, l.months] AS maturities,
        s.tenor AS tenor_s,
        b.tenor AS tenor_b,
        l.tenor AS tenor_l,
        s.yields AS yields_s,
        b.yields AS yields_b,
        l.yields AS yields_l,
        [
            i FOR i IN range(1, len(s.yields) + 1)
            IF s.yields[i] + b.yields[i] IS NOT NULL AND (leg_count = 2 OR l.yields[i] IS NOT NULL)
        ] AS days,
        solve_wing_weights(s.levels[-1], s.slopes[-1], b.levels[-1], b.slopes[-1], l.levels[-1], l.slopes[-1]) AS weights,
        [s.levels, s.slopes, b.levels, b.slopes, l.levels, l.slopes] AS loadings,
        weights['weight_s'] * s.carry_bp + b.carry_bp
            + CASE leg_count WHEN 3 THEN weights['weight_l'] * l.carry_bp ELSE 0 END AS carry_bp,
        weights['weight_s'] * s.rolldown_bp + b.rolldown_bp
            + CASE leg_count WHEN 3 THEN weights['weight_l'] * l.rolldown_bp ELSE 0 END AS rolldown_bp
    FROM tenors AS s
    JOIN tenors AS b ON b.months > s.months
    LEFT JOIN (FROM tenors WHERE leg_count = 3) AS l ON l.months > b.months
    WHERE leg_count = 2 OR l.months IS NOT NULL
),

spreads AS (
    SELECT
        *,
        len(days) - 1 AS n,
        [series[days[-2]] FOR series IN loadings] AS previous,
        CASE WHEN weights IS NOT NULL THEN [
            weights['weight_s'] * yields_s[i] + yields_b[i] + weights['weight_l'] * coalesce(yields_l[i], 0)
            FOR i IN days
        ] END AS spread
    FROM trades
),

moments AS (
    SELECT
        *,
        spread[-1] AS last_spread,
        list_avg(spread) AS mean,
        list_var_samp(spread) AS variance,
        n * list_var_pop(spread[:-2]) AS sxx,
        list_dot_product(spread[:-2], spread[2:]) - list_sum(spread[:-2]) * list_sum(spread[2:]) / n AS sxy,
        n * list_var_pop(spread[2:]) AS syy,
        CASE WHEN leg_count = 2 OR previous[5] IS NOT NULL
            THEN solve_wing_weights(previous[1], previous[2], previous[3], previous[4], previous[5], previous[6])
        END AS held,
        held['weight_s'] * (yields_s[-1] - yields_s[days[-2]])
            + (yields_b[-1] - yields_b[days[-2]])
            + held['weight_l'] * coalesce(yields_l[-1] - yields_l[days[-2]], 0) AS pnl_bp
    FROM spreads
),

results AS (
    SELECT
        maturities,
        tenor_s,
        tenor_b,
        tenor_l,
        date,
        weights.weight_s AS short_weight,
        weights.weight_l AS long_weight,
        last_spread AS spread_bp,
        CASE WHEN variance > 1e-6 THEN (last_spread - mean) / sqrt(variance) END AS z_score,
        compute_half_life(n, sxx, sxy, syy, CASE transform WHEN 'none' THEN leg_count ELSE 1 END)
            * count_days_per_row(first_date, date, n) AS half_life_days,
        pnl_bp,
        weights IS NULL AS is_ill_conditioned,
        -- A position that gains when the spread rises has DV01s opposite to the weights.
        CASE rate WHEN 'yield' THEN -carry_bp END AS carry_bp,
        CASE rate WHEN 'yield' THEN -rolldown_bp END AS rolldown_bp
    -- The outer join evaluates the validation even when there are no rows.
    FROM selected_window
    LEFT JOIN moments ON true
    WHERE CASE WHEN date IS NOT NULL THEN tenor_s IS NOT NULL END
)

SELECT row_number() OVER (ORDER BY abs(z_score) DESC NULLS LAST, maturities)::INTEGER AS rank, * EXCLUDE (maturities)
FROM results
