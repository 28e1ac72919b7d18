SELECT
    recordings.track_id,
    recordings.artist,
    recordings.title,
    moves.previous_cluster,
    moves.cluster,
    recordings.cluster_name
FROM cluster_moves AS moves
JOIN fits ON fits.fit_id = moves.fit_id AND fits.is_current
JOIN typical_tracks AS recordings ON recordings.track_id = moves.observation
WHERE moves.analysis = 'tracks'
