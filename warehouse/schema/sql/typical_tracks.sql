WITH recording_names AS (
    SELECT
        observation,
        max(label) FILTER (variable = 'artist') AS artist,
        max(label) FILTER (variable = 'title') AS title
    FROM observation_labels
    WHERE analysis = 'tracks'
    GROUP BY observation
),

recordings AS (
    SELECT
        assignments.observation,
        recording_names.artist,
        recording_names.title,
        assignments.cluster,
        clusters.cluster_name,
        assignments.distance
    FROM cluster_assignments AS assignments
    JOIN clusters ON clusters.analysis = assignments.analysis AND clusters.cluster = assignments.cluster
    LEFT JOIN recording_names ON recording_names.observation = assignments.observation
    WHERE assignments.analysis = 'tracks'
)

SELECT
    cluster,
    cluster_name,
    (row_number() OVER (PARTITION BY cluster ORDER BY distance, observation))::INTEGER AS rank,
    observation AS track_id,
    artist,
    title,
    distance
FROM recordings
