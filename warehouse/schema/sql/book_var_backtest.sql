WITH eigenhouse_counts AS (
    SELECT
        min(date) AS first_date,
        max(date) AS last_date,
        count(*)::INTEGER AS days,
        count(*) FILTER (is_breach)::INTEGER AS breaches,
        breaches / days AS breach_share
    FROM book_var(book, model := model, confidence := confidence, method := method)
),

-- Kupiec's (1995) likelihood ratio, in which 0 ln 0 is 0.
eigenhouse_statistic AS (
    SELECT
        *,
        2 * (
            CASE WHEN breaches > 0 THEN breaches * ln(breach_share / (1 - confidence)) ELSE 0 END
            + CASE WHEN breaches < days THEN (days - breaches) * ln((1 - breach_share) / confidence) ELSE 0 END
        ) AS kupiec_statistic
    FROM eigenhouse_counts
)

SELECT *, compute_chi_square_p_value(kupiec_statistic) AS p_value, p_value < 0.05 AS is_rejected
FROM eigenhouse_statistic
