SELECT *
FROM fits
WHERE fitted_at <= known_at::TIMESTAMP
QUALIFY fit_id = max(fit_id) OVER (PARTITION BY analysis)
