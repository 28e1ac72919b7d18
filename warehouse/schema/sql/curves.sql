SELECT
    'treasury' AS curve,
    'Treasury yields' AS title,
    'USD' AS currency,
    'par' AS yield_type,
    'semiannual' AS compounding,
    'US Department of the Treasury' AS publisher,
    'Source: US Department of the Treasury, Daily Treasury Par Yield Curve Rates.' AS credit

UNION ALL

SELECT curve, title, currency, yield_type, compounding, publisher, credit
FROM curve_definitions
WHERE curve IN (SELECT dataset FROM curve_quotes)
