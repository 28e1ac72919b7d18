SELECT * EXCLUDE (analysis)
FROM analysis_residuals
WHERE analysis = 'yield_value'
