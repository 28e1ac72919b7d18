WITH eigenhouse_latest AS (
    SELECT
        min(windows.as_of) AS earliest_date,
        max(windows.as_of) FILTER (windows.as_of <= coalesce(last_date::DATE, windows.as_of)) AS date
    FROM pca_rolling_windows AS windows
    WHERE windows.analysis = model
)

SELECT
    CASE
        WHEN NOT is_valid THEN NULL
        WHEN latest.date IS NOT NULL OR NOT is_required THEN latest.date
        WHEN earliest_date IS NULL THEN error(model || ' has no rolling window yet: it has fewer rows than `window`')
        ELSE error('`as_of` is ' || last_date::DATE || ', before the first window of ' || model || ' on ' || earliest_date)
    END AS date,
    windows.first_date,
    analyses.* EXCLUDE (is_valid)
FROM validate_curve_analysis(model, requirements) AS analyses
CROSS JOIN eigenhouse_latest AS latest
LEFT JOIN pca_rolling_windows AS windows ON windows.analysis = model AND windows.as_of = latest.date
