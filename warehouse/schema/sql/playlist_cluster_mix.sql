-- A playlist can be in several datasets; the first by name supplies its name.
WITH playlist_names AS (
    SELECT playlist_id, arg_min(playlist, dataset) AS playlist
    FROM playlist_tracks
    GROUP BY playlist_id
),

playlist_recordings AS (
    SELECT DISTINCT playlist_id, recording_id, cluster, cluster_name
    FROM playlist_tracks
    JOIN track_clusters USING (track_id)
)

SELECT
    playlist_id,
    playlist,
    cluster,
    cluster_name,
    count(*)::INTEGER AS recordings,
    count(*) / sum(count(*)) OVER (PARTITION BY playlist_id) AS share
FROM playlist_recordings
JOIN playlist_names USING (playlist_id)
GROUP BY playlist_id, playlist, cluster, cluster_name
