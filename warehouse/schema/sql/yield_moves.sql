SELECT * EXCLUDE (analysis)
FROM analysis_moves
WHERE analysis = 'yield_changes'
