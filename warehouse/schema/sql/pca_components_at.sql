SELECT *
FROM pca_components_history
WHERE fit_id IN (SELECT fit_id FROM fits_at(known_at))
