-- The analytic derivative of the bootstrap in tasks/stats/curves/rates.py; docs/methods-curves.md derives it.
-- CTE names are prefixed, so that none shadows the table that `bonds` names.
WITH eigenhouse_history AS MATERIALIZED (
    SELECT date, tenor, tenor_months, yield_pct, zero_pct, yield_type, compounding
    FROM analysis_curve_rates
    WHERE analysis = model AND date <= coalesce(as_of::DATE, 'infinity'::DATE)
),

eigenhouse_fit AS (
    SELECT max(regexp_extract(settings, '"curve_rate":"(\w+)"', 1)) AS curve_rate
    FROM fits
    WHERE analysis = model AND is_current
),

-- The key rates of an analysis of zeros are zeros, so that the book matches its risk model.
eigenhouse_quotes AS MATERIALIZED (
    SELECT
        history.date,
        history.tenor,
        history.tenor_months / 12 AS years,
        CASE WHEN fit.curve_rate = 'zero' THEN history.zero_pct ELSE history.yield_pct END / 100 AS rate,
        history.yield_type = 'par' AND fit.curve_rate <> 'zero' AS is_par,
        history.compounding = 'continuous' OR fit.curve_rate = 'zero' AS is_continuous,
        CASE WHEN history.compounding = 'annual' THEN 1 ELSE 2 END AS frequency,
        history.tenor IN (
            SELECT variable FROM analysis_variables WHERE analysis = model AND role = 'active'
        ) AS is_key
    FROM eigenhouse_history AS history, eigenhouse_fit AS fit
    WHERE history.date = (SELECT max(date) FROM eigenhouse_history)
),

eigenhouse_curve AS MATERIALIZED (
    SELECT
        CASE
            WHEN count(*) FILTER (is_key) = 0 THEN error(
                'The analysis ' || model || ' has no curve rates' || coalesce(' on or before ' || as_of::DATE, '')
                || '. Check model and as_of. A file needs yield_type and compounding; a stored curve needs a refit'
            )
            WHEN (SELECT curve_rate FROM eigenhouse_fit) = 'forward'
                THEN error('bond_dv01 needs an analysis of yields or zeros, and ' || model || ' has curve_rate forward')
            WHEN coupons_per_year NOT IN (1, 2) THEN error('coupons_per_year must be 1 or 2, not ' || coupons_per_year)
            ELSE coalesce(as_of::DATE, max(date))
        END AS settlement,
        bool_and(is_par) AS is_par,
        bool_and(is_continuous) AS is_continuous,
        max(frequency) AS frequency,
        coalesce(coupons_per_year::INTEGER, max(frequency)) AS coupon_frequency
    FROM eigenhouse_quotes
),

-- Linear between the quoted tenors, and flat beyond them.
eigenhouse_segments AS (
    SELECT
        years,
        rate,
        CASE WHEN lag(years) OVER maturities IS NULL THEN 0 ELSE years END AS lower_years,
        coalesce(lead(years) OVER maturities, 'infinity'::DOUBLE) AS upper_years,
        coalesce((lead(rate) OVER maturities - rate) / (lead(years) OVER maturities - years), 0) AS gradient
    FROM eigenhouse_quotes
    WINDOW maturities AS (ORDER BY years)
),

eigenhouse_keys AS (
    SELECT tenor, years, lag(years) OVER maturities AS lower_years, lead(years) OVER maturities AS upper_years
    FROM eigenhouse_quotes
    WHERE is_key
    WINDOW maturities AS (ORDER BY years)
),

-- An incomplete bond is an error, because omitting it would understate the risk.
eigenhouse_bonds AS MATERIALIZED (
    SELECT
        row_number() OVER () AS bond,
        positions.id::VARCHAR AS id,
        positions.coupon_pct::DOUBLE / 100 AS coupon,
        positions.face::DOUBLE AS face,
        CASE
            WHEN NOT coalesce(
                isfinite(positions.coupon_pct::DOUBLE + positions.face::DOUBLE) AND positions.maturity IS NOT NULL, false
            ) THEN error('The bond ' || coalesce(positions.id::VARCHAR, 'NULL') || ' lacks coupon_pct, maturity or face')
            WHEN positions.maturity::DATE > curve.settlement + INTERVAL 150 YEAR
                THEN error('The maturity of ' || coalesce(positions.id::VARCHAR, 'NULL') || ' is over 150 years away')
            ELSE positions.maturity::DATE
        END AS maturity_date,
        curve.*
    FROM (FROM query_table(bonds)) AS positions, eigenhouse_curve AS curve
),

-- Half-year dates counted back from maturity. A bond that matures at a month's end pays at months' ends.
eigenhouse_schedules AS MATERIALIZED (
    SELECT
        *,
        CASE
            WHEN maturity_date = last_day(maturity_date) THEN last_day(maturity_date - to_months(6 * step::INTEGER))
            ELSE (maturity_date - to_months(6 * step::INTEGER))::DATE
        END AS payment_date
    FROM (
        SELECT *, unnest(range(date_diff('month', settlement, maturity_date) // 6 + 2)) AS step
        FROM eigenhouse_bonds
        WHERE maturity_date > settlement
    )
),

-- The years to maturity, Actual/Actual (ICMA).
eigenhouse_terms AS (
    SELECT
        bond,
        min(payment_date) FILTER (payment_date > settlement) AS next_date,
        max(payment_date) FILTER (payment_date <= settlement) AS previous_date,
        (max(step) FILTER (payment_date > settlement) + (next_date - settlement) / (next_date - previous_date)) / 2 AS term
    FROM eigenhouse_schedules
    GROUP BY bond, settlement
),

eigenhouse_steps AS (
    SELECT schedules.*, terms.term - schedules.step / 2 AS time
    FROM eigenhouse_schedules AS schedules
    JOIN eigenhouse_terms AS terms USING (bond)
    WHERE payment_date > settlement
),

-- A chain is a sequence of dates one curve period apart, which bootstrap each other.
eigenhouse_payments AS (
    SELECT
        steps.*,
        step % (2 // frequency) AS chain,
        least(time, 1 / frequency) AS accrual,
        face * ((step % (2 // coupon_frequency) = 0)::INTEGER * coupon / coupon_frequency + (step = 0)::INTEGER) AS amount,
        segments.rate + segments.gradient * greatest(time - segments.years, 0) AS spot_rate,
        CASE WHEN is_continuous THEN exp(spot_rate * accrual) ELSE 1 + spot_rate * accrual END AS growth
    FROM eigenhouse_steps AS steps
    JOIN eigenhouse_segments AS segments ON time >= segments.lower_years AND time < segments.upper_years
),

eigenhouse_compounded AS (
    SELECT
        *,
        product(growth) OVER chains AS total_growth,
        amount / accrual - coalesce(lead(amount / accrual) OVER chains, 0) AS annuity_weight
    FROM eigenhouse_payments
    WINDOW chains AS (PARTITION BY bond, chain ORDER BY step DESC)
),

-- Minus the derivative of the price with respect to the interpolated rate at each date.
eigenhouse_sensitivities AS (
    SELECT
        bond,
        id,
        time,
        CASE
            WHEN is_par THEN accrual / CASE WHEN is_continuous THEN 1 ELSE growth END
                * sum(accrual * total_growth / growth) OVER chains
                * (
                    sum(annuity_weight / total_growth) OVER (PARTITION BY bond, chain)
                    - sum(annuity_weight / total_growth) OVER chains
                    + annuity_weight / total_growth
                )
            WHEN is_continuous THEN amount * time * exp(-spot_rate * time)
            ELSE amount * time * pow(1 + spot_rate / frequency, -frequency * time - 1)
        END AS sensitivity
    FROM eigenhouse_compounded
    WINDOW chains AS (PARTITION BY bond, chain ORDER BY step DESC)
)

-- A key rate's shift is 1 at its tenor and falls linearly to 0 at the adjacent keys.
SELECT
    points.id,
    keys.tenor,
    sum(
        points.sensitivity * least(
            1,
            (points.time - keys.lower_years) / (keys.years - keys.lower_years),
            (keys.upper_years - points.time) / (keys.upper_years - keys.years)
        )
    ) / 10000 AS dv01
FROM eigenhouse_sensitivities AS points
JOIN eigenhouse_keys AS keys
    ON points.time > coalesce(keys.lower_years, 0) AND points.time < coalesce(keys.upper_years, 'infinity'::DOUBLE)
GROUP BY points.id, keys.tenor, keys.years
ORDER BY points.id, keys.years
