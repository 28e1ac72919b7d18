SELECT
    observations.analysis,
    observations.fit_id,
    observations.date,
    CASE WHEN fits.is_scaled THEN 'standard deviations' ELSE fits.unit END AS unit,
    observations.scores[1] AS level,
    observations.scores[2] AS slope,
    observations.scores[3] AS curvature
FROM analysis_observations AS observations
JOIN fits ON fits.fit_id = observations.fit_id AND fits.is_curve AND fits.is_dated
WHERE observations.scores IS NOT NULL
ORDER BY observations.analysis, observations.observation
