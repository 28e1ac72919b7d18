WITH input_values AS (
    SELECT
        analysis,
        fit_id,
        observation,
        date,
        role,
        unnest(input) AS value,
        generate_subscripts(input, 1) AS position
    FROM analysis_observations
)

SELECT
    input_values.analysis,
    input_values.fit_id,
    input_values.observation,
    input_values.date,
    input_values.role,
    variables.variable,
    input_values.value,
    adjustments.adjustment,
    adjustments.original_value
FROM input_values
JOIN analysis_variables AS variables
    ON variables.analysis = input_values.analysis
    AND variables.position = input_values.position
LEFT JOIN input_adjustments AS adjustments
    ON adjustments.analysis = input_values.analysis
    AND adjustments.observation = input_values.observation
    AND adjustments.variable = variables.variable
