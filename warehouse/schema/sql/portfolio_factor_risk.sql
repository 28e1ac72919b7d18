-- CTE names are prefixed, so that none shadows the table that `holdings` names.
WITH eigenhouse_components AS (
    SELECT portfolios.*, components.label, components.is_retained
    FROM principal_portfolios(holdings, model := model) AS portfolios
    INNER JOIN pca_components AS components ON components.component = portfolios.component
    WHERE components.analysis = model
),

eigenhouse_parts AS (
    SELECT component, label, exposure, variance, risk_share
    FROM eigenhouse_components
    WHERE is_retained
    UNION ALL
    SELECT
        NULL,
        'specific',
        NULL,
        sum(variance * (NOT is_retained)::INTEGER),
        sum(risk_share * (NOT is_retained)::INTEGER)
    FROM eigenhouse_components
    HAVING count(*) > 0
)

SELECT component, label, exposure, variance, risk_share
FROM eigenhouse_parts
ORDER BY component NULLS LAST
