SELECT
    artists.requested,
    artists.outcome,
    artists.artist_id,
    artists.artist,
    artists.candidates,
    count(tracks.track_id)::INTEGER AS tracks,
    count(tracks.energy)::INTEGER AS tracks_with_features
FROM artists
LEFT JOIN tracks ON tracks.artist_id = artists.artist_id AND tracks.dataset = 'spotify'
GROUP BY ALL
