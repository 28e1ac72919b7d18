-- A track can be in several datasets; the first by name supplies its artist and title.
WITH track_names AS (
    SELECT track_id, arg_min(artist, dataset) AS artist, arg_min(title, dataset) AS title
    FROM tracks
    GROUP BY track_id
)

SELECT
    aliases.alias AS track_id,
    track_names.artist,
    track_names.title,
    assignments.cluster,
    clusters.cluster_name,
    observations.scores[1] AS pc1,
    observations.scores[2] AS pc2,
    aliases.observation AS recording_id
FROM observation_aliases AS aliases
JOIN cluster_assignments AS assignments
    ON assignments.analysis = aliases.analysis
    AND assignments.observation = aliases.observation
JOIN clusters ON clusters.analysis = assignments.analysis AND clusters.cluster = assignments.cluster
JOIN analysis_observations AS observations
    ON observations.analysis = aliases.analysis
    AND observations.observation = aliases.observation
LEFT JOIN track_names ON track_names.track_id = aliases.alias
WHERE aliases.analysis = 'tracks'
