SELECT analyses.curve, moves.* EXCLUDE (analysis)
FROM analysis_moves AS moves
JOIN curve_analyses AS analyses ON analyses.analysis = moves.analysis
WHERE analyses.analysis = CASE analyses.curve WHEN 'treasury' THEN 'yield' ELSE analyses.curve END || '_changes'
