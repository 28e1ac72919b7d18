WITH long_scores AS (
    SELECT
        analysis,
        fit_id,
        observation,
        role,
        distance,
        coalesce(weight, 1) AS weight,
        unnest(scores) AS score,
        generate_subscripts(scores, 1)::INTEGER AS component
    FROM analysis_observations
)

SELECT
    long_scores.analysis,
    long_scores.fit_id,
    long_scores.observation,
    long_scores.component,
    score,
    (score / nullif(distance, 0)) * (score / distance) AS cos2,
    CASE role
        WHEN 'active' THEN 100 * weight * score * score / nullif(components.sum_of_squares, 0)
    END AS contribution_pct
FROM long_scores
LEFT JOIN pca_components AS components
    ON components.analysis = long_scores.analysis
    AND components.component = long_scores.component
