SELECT
    loadings.analysis,
    loadings.fit_id,
    loadings.variable AS tenor,
    variables.tenor_months,
    max(loadings.weight) FILTER (loadings.component = 1) AS level,
    max(loadings.weight) FILTER (loadings.component = 2) AS slope,
    max(loadings.weight) FILTER (loadings.component = 3) AS curvature,
    string_agg(['level', 'slope', 'curvature'][components.component], ', ' ORDER BY components.component)
        FILTER (NOT components.has_shape) AS unshaped
FROM pca_loadings AS loadings
JOIN pca_components AS components
    ON components.analysis = loadings.analysis
    AND components.component = loadings.component
JOIN fits ON fits.fit_id = components.fit_id AND fits.is_curve
JOIN analysis_variables AS variables
    ON variables.analysis = loadings.analysis
    AND variables.variable = loadings.variable
WHERE loadings.component <= 3
GROUP BY ALL
ORDER BY loadings.analysis, variables.tenor_months
