-- CTE names are prefixed in every macro that reads a book, so that none shadows the table that `book` names.
WITH eigenhouse_rows AS (
    SELECT
        positions.tenor::VARCHAR AS tenor,
        positions.dv01::DOUBLE AS dv01,
        coalesce(variables.tenor_months, CASE WHEN has_tenors THEN parse_tenor_months(positions.tenor) END) AS months,
        is_valid,
        tenor_names
    FROM (FROM query_table(book)) AS positions
    CROSS JOIN validate_curve_analysis(model, ['changes'])
    LEFT JOIN (FROM analysis_variables WHERE analysis = model AND role = 'active') AS variables
        ON lower(variables.variable) = lower(trim(positions.tenor::VARCHAR))
)

-- An unknown tenor is an error, because omitting it would understate the risk.
SELECT
    min(tenor) AS tenor,
    months AS tenor_months,
    sum(
        CASE
            WHEN NOT is_valid THEN NULL
            WHEN months IS NULL THEN error(
                'The book''s tenor ' || coalesce(tenor, 'NULL') || ' is not a maturity. ' || model || ' has ' || tenor_names
            )
            WHEN dv01 IS NULL OR NOT isfinite(dv01) THEN error('The dv01 of ' || tenor || ' is missing or not finite')
            ELSE dv01
        END
    ) AS dv01
FROM eigenhouse_rows
GROUP BY months
