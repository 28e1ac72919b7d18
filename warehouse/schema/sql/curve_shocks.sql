-- One row. `date` is null where the whole-sample fit applies.
WITH eigenhouse_fit AS MATERIALIZED (
    SELECT
        * REPLACE (
            CASE
                WHEN whole_sample AND as_of IS NOT NULL
                    THEN error('`as_of` cannot be combined with `whole_sample`, whose fit uses every date')
                WHEN is_rolling AND NOT whole_sample THEN date
            END AS date
        )
    FROM select_window(
        model,
        as_of,
        as_of IS NOT NULL,
        CASE WHEN as_of IS NULL THEN ['changes'] ELSE ['changes', 'windows'] END
    )
),

eigenhouse_weights AS MATERIALIZED (
    SELECT loadings.component, components.label, components.eigenvalue, loadings.variable, loadings.weight, residuals.scale
    FROM eigenhouse_fit AS fit
    JOIN pca_rolling_loadings AS loadings ON loadings.analysis = model AND loadings.as_of = fit.date
    JOIN pca_rolling_components AS components
        ON components.analysis = model
        AND components.as_of = fit.date
        AND components.component = loadings.component
    JOIN pca_rolling_residuals AS residuals
        ON residuals.analysis = model
        AND residuals.as_of = fit.date
        AND residuals.variable = loadings.variable

    UNION ALL

    SELECT loadings.component, components.label, components.eigenvalue, loadings.variable, loadings.weight, variables.scale
    FROM pca_loadings AS loadings
    JOIN pca_components AS components ON components.analysis = model AND components.component = loadings.component
    JOIN analysis_variables AS variables ON variables.analysis = model AND variables.variable = loadings.variable
    WHERE loadings.analysis = model AND variables.role = 'active' AND (SELECT date IS NULL FROM eigenhouse_fit)
),

eigenhouse_tenors AS MATERIALIZED (
    SELECT weights.variable, variables.tenor_months, variables.position, coalesce(weights.scale, 1) AS scale
    FROM eigenhouse_weights AS weights
    JOIN analysis_variables AS variables ON variables.analysis = model AND variables.variable = weights.variable
    WHERE weights.component = 1
),

-- A window stores only its leading components. The rest of its covariance comes from its days' residuals.
eigenhouse_changes AS MATERIALIZED (
    SELECT
        observations.date,
        tenors.variable,
        observations.quotes[tenors.position] / tenors.scale AS change,
        fit.half_life
    FROM curve_observations AS observations
    JOIN eigenhouse_fit AS fit ON observations.date BETWEEN fit.first_date AND fit.date
    CROSS JOIN eigenhouse_tenors AS tenors
    WHERE observations.analysis = model
    QUALIFY bool_and(change IS NOT NULL) OVER (PARTITION BY observations.date)
),

eigenhouse_scores AS (
    SELECT date, component, sum(change * weight) AS score
    FROM eigenhouse_changes
    JOIN eigenhouse_weights USING (variable)
    GROUP BY date, component
),

eigenhouse_residuals AS (
    SELECT
        changes.date,
        changes.variable,
        changes.change - sum(scores.score * weights.weight) AS residual,
        dense_rank() OVER (ORDER BY changes.date DESC) AS age,
        changes.half_life
    FROM eigenhouse_changes AS changes
    JOIN eigenhouse_scores AS scores ON scores.date = changes.date
    JOIN eigenhouse_weights AS weights ON weights.variable = changes.variable AND weights.component = scores.component
    GROUP BY changes.date, changes.variable, changes.change, changes.half_life
),

eigenhouse_weighted_residuals AS (
    SELECT
        *,
        coalesce(pow(0.5, age / half_life), 1) AS decay,
        decay / sum(decay) OVER (PARTITION BY variable) AS share
    FROM eigenhouse_residuals
),

eigenhouse_shocks AS (
    SELECT component AS shock, component, label, variable, weight, sqrt(greatest(eigenvalue, 0)) * weight AS size
    FROM eigenhouse_weights

    UNION ALL

    SELECT
        -age,
        NULL,
        'residual',
        variable,
        NULL,
        (residual - sum(share * residual) OVER tenor) * sqrt(share / (1 - sum(share * share) OVER tenor))
    FROM eigenhouse_weighted_residuals
    WINDOW tenor AS (PARTITION BY variable)
)

SELECT
    fit.date,
    shocks.shock::INTEGER AS shock,
    shocks.component,
    shocks.label,
    tenors.variable AS tenor,
    tenors.tenor_months,
    shocks.weight * CASE WHEN fit.is_scaled THEN tenors.scale * fit.bp_per_unit ELSE 1 END AS loading,
    shocks.size * tenors.scale * fit.bp_per_unit AS move_bp
FROM eigenhouse_fit AS fit
LEFT JOIN (eigenhouse_shocks AS shocks JOIN eigenhouse_tenors AS tenors USING (variable)) ON true
