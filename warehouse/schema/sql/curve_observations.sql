-- Capping and imputation serve the fit. A move or a profit uses what was quoted.
WITH adjustments AS (
    SELECT
        analysis,
        observation,
        list(position) AS positions,
        list(CASE adjustment WHEN 'capped' THEN original_value END) AS original_values
    FROM input_adjustments
    JOIN analysis_variables USING (analysis, variable)
    GROUP BY analysis, observation
)

SELECT
    observations.analysis,
    observations.observation,
    observations.date,
    analyses.transform,
    analyses.bp_per_unit,
    CASE
        WHEN positions IS NULL THEN input
        ELSE [
            CASE WHEN list_contains(positions, i) THEN original_values[list_position(positions, i)] ELSE x END
            FOR x, i IN input
        ]
    END AS quotes
FROM analysis_observations AS observations
JOIN curve_analyses AS analyses ON analyses.analysis = observations.analysis
LEFT JOIN adjustments
    ON adjustments.analysis = observations.analysis
    AND adjustments.observation = observations.observation
WHERE observations.role <> 'excluded' AND observations.date IS NOT NULL AND analyses.bp_per_unit IS NOT NULL
