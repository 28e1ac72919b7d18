SELECT *
FROM pca_loadings_history
WHERE fit_id IN (SELECT fit_id FROM fits_at(known_at))
