SELECT
    analysis,
    fit_id,
    loadings.factor,
    variable,
    loadings.loading,
    loadings.score_weight,
    variables.uniqueness,
    variables.communality,
    variables.is_heywood,
    row_number() OVER (
        PARTITION BY analysis, variable ORDER BY abs(loadings.loading) DESC, loadings.factor
    ) = 1 AS is_primary
FROM fa_loadings AS loadings
INNER JOIN fa_models AS models USING (analysis, fit_id, factors)
INNER JOIN fa_variables AS variables USING (analysis, fit_id, factors, variable)
WHERE models.is_chosen
