WITH retained_weights AS (
    SELECT analysis, variable, list(weight ORDER BY component) AS weights
    FROM pca_loadings
    JOIN pca_components USING (analysis, component)
    WHERE is_retained
    GROUP BY ALL
)

SELECT
    observations.analysis,
    observations.fit_id,
    observations.observation,
    variables.variable,
    observations.input[variables.position] AS value,
    variables.mean + variables.scale * list_dot_product(observations.scores, retained_weights.weights) AS fitted,
    value - fitted AS residual
FROM analysis_observations AS observations
JOIN retained_weights ON retained_weights.analysis = observations.analysis
JOIN analysis_variables AS variables
    ON variables.analysis = retained_weights.analysis
    AND variables.variable = retained_weights.variable
WHERE observations.scores IS NOT NULL
