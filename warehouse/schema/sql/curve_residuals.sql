SELECT analyses.curve, residuals.* EXCLUDE (analysis)
FROM analysis_residuals AS residuals
JOIN curve_analyses AS analyses ON analyses.analysis = residuals.analysis
WHERE analyses.analysis = CASE analyses.curve WHEN 'treasury' THEN 'yield' ELSE analyses.curve END || '_value'
