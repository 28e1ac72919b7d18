WITH eigenhouse_weights AS (
    SELECT
        as_of,
        variable,
        sum(CASE component WHEN 1 THEN weight ELSE 0 END) AS level,
        sum(CASE component WHEN 2 THEN weight ELSE 0 END) AS slope,
        sum(CASE component WHEN 3 THEN weight ELSE 0 END) AS curvature
    FROM pca_rolling_loadings
    WHERE analysis = model
        AND component <= 3
        AND coalesce(as_of BETWEEN (period::DATE[])[1] AND (period::DATE[])[2], true)
        AND variable IN (
            SELECT variable FROM analysis_variables
            WHERE analysis = model AND coalesce(list_contains(maturities::DOUBLE[], tenor_months), true)
        )
    GROUP BY as_of, variable
)

SELECT
    weights.as_of AS date,
    weights.variable AS tenor,
    variables.tenor_months,
    variables.position,
    coalesce(scales.scale, 1) AS scale,
    weights.level,
    weights.slope,
    weights.curvature
FROM eigenhouse_weights AS weights
JOIN analysis_variables AS variables ON variables.analysis = model AND variables.variable = weights.variable
LEFT JOIN (FROM pca_rolling_residuals WHERE analysis = model AND scale IS NOT NULL) AS scales
    ON scales.as_of = weights.as_of
    AND scales.variable = weights.variable
