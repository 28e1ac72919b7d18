-- All components together reproduce the matrix that the fit decomposed, whatever its estimator.
WITH coordinates AS (
    SELECT
        analysis,
        fit_id,
        variable,
        list(loadings.coordinate * variables.scale ORDER BY loadings.component) AS vector
    FROM pca_loadings AS loadings
    INNER JOIN analysis_variables AS variables USING (analysis, fit_id, variable)
    GROUP BY ALL
)

SELECT
    analysis,
    fit_id,
    coordinates.variable,
    others.variable AS other_variable,
    list_inner_product(coordinates.vector, others.vector) AS covariance
FROM coordinates
INNER JOIN coordinates AS others USING (analysis, fit_id)
