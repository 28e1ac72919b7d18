WITH genre_recordings AS (
    SELECT DISTINCT kind, genre, recording_id, cluster, cluster_name
    FROM track_genres
    JOIN track_clusters USING (track_id)
)

SELECT
    kind,
    genre,
    cluster,
    cluster_name,
    count(*)::INTEGER AS recordings,
    count(*) / sum(count(*)) OVER (PARTITION BY kind, genre) AS share
FROM genre_recordings
GROUP BY kind, genre, cluster, cluster_name
