WITH tenors AS (
    SELECT
        variables.analysis,
        variables.variable AS tenor,
        variables.tenor_months,
        variables.position,
        variables.scale,
        coalesce(max(loadings.weight) FILTER (loadings.component = 1), 0) AS w1,
        coalesce(max(loadings.weight) FILTER (loadings.component = 2), 0) AS w2,
        coalesce(max(loadings.weight) FILTER (loadings.component = 3), 0) AS w3
    FROM pca_loadings AS loadings
    JOIN analysis_variables AS variables
        ON variables.analysis = loadings.analysis
        AND variables.variable = loadings.variable
    WHERE loadings.component <= 3 AND variables.role = 'active' AND variables.tenor_months IS NOT NULL
    GROUP BY ALL
),

weight_vectors AS (
    SELECT
        analysis,
        count(*) AS tenor_count,
        list(w1 / scale ORDER BY position) AS v1,
        list(w2 / scale ORDER BY position) AS v2,
        list(w3 / scale ORDER BY position) AS v3,
        list(w1 * w1 ORDER BY position) AS v11,
        list(w1 * w2 ORDER BY position) AS v12,
        list(w1 * w3 ORDER BY position) AS v13,
        list(w2 * w2 ORDER BY position) AS v22,
        list(w2 * w3 ORDER BY position) AS v23,
        list(w3 * w3 ORDER BY position) AS v33
    FROM tenors
    GROUP BY analysis
),

-- The changes are not centred, so that the parts sum to the whole move. list_dot_product rejects null elements.
daily_vectors AS (
    SELECT
        weight_vectors.*,
        date,
        quotes,
        bp_per_unit,
        [coalesce(x, 0) FOR x IN quotes[1:tenor_count]] AS moves,
        [(x IS NULL)::DOUBLE FOR x IN quotes[1:tenor_count]] AS blanks
    FROM curve_observations AS observations
    JOIN weight_vectors ON weight_vectors.analysis = observations.analysis
    WHERE transform = 'diff'
),

-- The normal equations G s = b of the least-squares scores on the quoted tenors. Without blanks, G is the identity.
normal_equations AS (
    SELECT
        analysis,
        date,
        quotes,
        bp_per_unit,
        list_dot_product(moves, v1) AS b1,
        list_dot_product(moves, v2) AS b2,
        list_dot_product(moves, v3) AS b3,
        1 - list_dot_product(blanks, v11) AS g11,
        -list_dot_product(blanks, v12) AS g12,
        -list_dot_product(blanks, v13) AS g13,
        1 - list_dot_product(blanks, v22) AS g22,
        -list_dot_product(blanks, v23) AS g23,
        1 - list_dot_product(blanks, v33) AS g33
    FROM daily_vectors
),

cofactors AS (
    SELECT
        *,
        g22 * g33 - g23 * g23 AS c11,
        g13 * g23 - g12 * g33 AS c12,
        g12 * g23 - g13 * g22 AS c13,
        g11 * g33 - g13 * g13 AS c22,
        g12 * g13 - g11 * g23 AS c23,
        g11 * g22 - g12 * g12 AS c33,
        g11 * c11 + g12 * c12 + g13 * c13 AS determinant
    FROM normal_equations
),

daily_scores AS (
    SELECT
        analysis,
        date,
        quotes,
        bp_per_unit,
        CASE WHEN determinant > 1e-9 THEN bp_per_unit / determinant END AS multiplier,
        (c11 * b1 + c12 * b2 + c13 * b3) * multiplier AS level_score,
        (c12 * b1 + c22 * b2 + c23 * b3) * multiplier AS slope_score,
        (c13 * b1 + c23 * b2 + c33 * b3) * multiplier AS curvature_score
    FROM cofactors
)

SELECT
    daily_scores.analysis,
    date,
    tenor,
    tenor_months,
    quotes[position] * bp_per_unit AS move_bp,
    level_score * w1 * scale AS level_bp,
    slope_score * w2 * scale AS slope_bp,
    curvature_score * w3 * scale AS curvature_bp,
    move_bp - level_bp - slope_bp - curvature_bp AS residual_bp
FROM daily_scores
JOIN tenors ON tenors.analysis = daily_scores.analysis
WHERE quotes[position] IS NOT NULL
