SELECT
    residuals.analysis,
    residuals.as_of AS date,
    residuals.variable AS tenor,
    variables.tenor_months,
    analyses.bp_per_unit * residuals.residual AS residual_bp,
    residuals.z_score
FROM pca_rolling_residuals AS residuals
JOIN curve_analyses AS analyses ON analyses.analysis = residuals.analysis
JOIN analysis_variables AS variables
    ON variables.analysis = residuals.analysis
    AND variables.variable = residuals.variable
WHERE analyses.transform = 'none' AND analyses.bp_per_unit IS NOT NULL
