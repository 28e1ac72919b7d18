WITH target AS (
    SELECT
        CASE
            WHEN count(*) = 1 THEN max(observation)
            ELSE error('The tracks analysis has no track with id ' || track)
        END AS observation
    FROM observation_aliases
    JOIN analysis_observations USING (analysis, observation)
    WHERE analysis = 'tracks' AND alias = track AND role = 'active'
),

target_features AS (
    SELECT target.observation, variables.position, variables.sd, observations.input[variables.position] AS value
    FROM target
    JOIN analysis_observations AS observations ON observations.observation = target.observation
    JOIN analysis_variables AS variables ON variables.analysis = observations.analysis AND variables.role = 'active'
    WHERE observations.analysis = 'tracks'
),

nearest AS (
    SELECT
        candidates.observation,
        sqrt(sum(pow((candidates.input[features.position] - features.value) / features.sd, 2))) AS distance
    FROM analysis_observations AS candidates
    CROSS JOIN target_features AS features
    WHERE candidates.analysis = 'tracks'
        AND candidates.role = 'active'
        AND candidates.observation <> features.observation
    GROUP BY candidates.observation
    ORDER BY distance, candidates.observation
    LIMIT n
),

recording_names AS (
    SELECT
        observation,
        max(label) FILTER (variable = 'artist') AS artist,
        max(label) FILTER (variable = 'title') AS title
    FROM observation_labels
    WHERE analysis = 'tracks'
    GROUP BY observation
),

assignments AS (
    SELECT observation, cluster
    FROM cluster_assignments
    WHERE analysis = 'tracks'
)

SELECT
    nearest.observation AS track_id,
    recording_names.artist,
    recording_names.title,
    assignments.cluster,
    nearest.distance
FROM nearest
LEFT JOIN recording_names ON recording_names.observation = nearest.observation
LEFT JOIN assignments ON assignments.observation = nearest.observation
ORDER BY nearest.distance, track_id
