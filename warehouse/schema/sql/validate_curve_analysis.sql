WITH eigenhouse_tenors AS (
    SELECT
        count(*) AS tenor_count,
        count(DISTINCT tenor_months) AS maturity_count,
        string_agg(variable, ', ' ORDER BY tenor_months) AS tenor_names
    FROM analysis_variables
    WHERE analysis = model AND role = 'active'
)

SELECT
    CASE
        WHEN fits.analysis IS NULL THEN error(
            '`model` names ' || coalesce(model, 'NULL') || ', which has no fit. Fitted curve analyses: '
            || (SELECT coalesce(string_agg(analysis, ', ' ORDER BY analysis), 'none') FROM curve_analyses)
        )
        WHEN analyses.analysis IS NULL THEN error(
            model || ' is not a fitted yield curve. Name its columns as tenors or set `curve`, without `score_on`'
        )
        WHEN maturity_count < tenor_count THEN error(model || ' has two columns of one maturity: ' || tenor_names)
        WHEN list_contains(requirements, 'changes') AND analyses.transform <> 'diff' THEN error(
            'This macro requires an analysis of yield changes (transform = "diff"), but '
            || model || ' has transform = "' || analyses.transform || '"'
        )
        WHEN analyses.transform NOT IN ('diff', 'none') THEN error(
            'This macro requires transform = "diff" or "none", but '
            || model || ' has transform = "' || analyses.transform || '"'
        )
        WHEN analyses.bp_per_unit IS NULL THEN error(
            'The unit of ' || model || ' is unknown. Analyse it again with `unit` set to bp, percent or decimal, '
            || 'whichever its values have after `multiply`'
        )
        WHEN list_contains(requirements, 'dates') AND NOT fits.is_dated
            THEN error('This macro requires dated rows, and ' || model || ' has none')
        WHEN list_contains(requirements, 'windows') AND NOT analyses.is_rolling
            THEN error('This query requires a rolling analysis, but ' || model || ' has rolling = "none"')
        WHEN list_contains(requirements, 'windows') AND NOT analyses.has_window_scales
            THEN error(model || ' was stored without the scales of its windows. Fit it again')
        WHEN list_contains(requirements, 'yields') AND NOT analyses.has_yields
            THEN error(model || ' was stored without its yields. Analyse it again')
        WHEN list_contains(requirements, 'slope') AND fits.components < 2
            THEN error('A butterfly requires level and slope, but ' || model || ' has components = 1')
        ELSE true
    END AS is_valid,
    analyses.transform,
    analyses.rate,
    analyses.bp_per_unit,
    analyses.has_tenors,
    analyses.is_rolling AND analyses.has_window_scales AS is_rolling,
    analyses.half_life,
    fits.is_scaled,
    tenor_names
FROM eigenhouse_tenors
LEFT JOIN fits ON fits.analysis = model AND fits.is_current
LEFT JOIN curve_analyses AS analyses ON analyses.analysis = model
