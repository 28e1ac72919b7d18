-- CTE names are prefixed, so that none shadows the table that `holdings` names.
-- `principal_portfolios` raises the errors for an unknown ticker or a missing weight.
WITH eigenhouse_exposures AS (
    SELECT component, exposure, nullif(sum(variance) OVER (), 0) AS total_variance
    FROM principal_portfolios(holdings, model := model)
),

eigenhouse_positions AS (
    SELECT
        lower(trim(positions.ticker::VARCHAR)) AS ticker_key,
        sum(positions.weight::DOUBLE) AS weight
    FROM (FROM query_table(holdings)) AS positions
    GROUP BY ALL
),

-- Euler's decomposition w × (Σw), with one term per component.
eigenhouse_terms AS (
    SELECT
        variables.variable,
        positions.weight,
        components.component,
        components.is_retained,
        exposures.total_variance,
        positions.weight * variables.scale * loadings.weight * components.eigenvalue * exposures.exposure AS term
    FROM eigenhouse_exposures AS exposures
    INNER JOIN pca_components AS components ON components.component = exposures.component
    INNER JOIN pca_loadings AS loadings
        ON loadings.analysis = components.analysis AND loadings.component = components.component
    INNER JOIN analysis_variables AS variables
        ON variables.analysis = loadings.analysis AND variables.variable = loadings.variable
    INNER JOIN eigenhouse_positions AS positions ON positions.ticker_key = lower(variables.variable)
    WHERE components.analysis = model
)

SELECT
    variable AS ticker,
    weight,
    sum(term) AS variance,
    sum(term / sqrt(total_variance)) AS volatility,
    sum(term / total_variance) AS risk_share,
    sum(term / total_variance * is_retained::INTEGER) AS factor_share,
    sum(term / total_variance * (NOT is_retained)::INTEGER) AS specific_share,
    list(term / total_variance ORDER BY component) FILTER (WHERE is_retained) AS component_shares
FROM eigenhouse_terms
GROUP BY variable, weight
ORDER BY risk_share DESC, ticker
