WITH recording_artists AS (
    SELECT observation, max(label) FILTER (variable = 'artist') AS artist
    FROM observation_labels
    WHERE analysis = 'tracks'
    GROUP BY observation
)

SELECT
    recording_artists.artist,
    assignments.cluster,
    clusters.cluster_name,
    count(*)::INTEGER AS recordings,
    count(*) / sum(count(*)) OVER (PARTITION BY recording_artists.artist) AS share
FROM cluster_assignments AS assignments
JOIN clusters ON clusters.analysis = assignments.analysis AND clusters.cluster = assignments.cluster
JOIN recording_artists ON recording_artists.observation = assignments.observation
WHERE assignments.analysis = 'tracks' AND recording_artists.artist IS NOT NULL
GROUP BY recording_artists.artist, assignments.cluster, clusters.cluster_name
