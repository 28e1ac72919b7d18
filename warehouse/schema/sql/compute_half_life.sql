-- The least-squares slope is sxy / sxx, and the Dickey-Fuller statistic is (slope - 1) over its standard error.
-- The critical values are MacKinnon's (2010) for 5% with a constant, by `series_count`.
CASE
    WHEN n < 20 OR coalesce(sxx, 0) <= 1e-6 * n THEN NULL
    WHEN sxy / sxx - 1 >= sqrt(greatest(syy - sxy * sxy / sxx, 0) / (n - 2) / sxx) * CASE series_count
        WHEN 1 THEN -2.86154 - 2.8903 / n - 4.234 / pow(n, 2) - 40.04 / pow(n, 3)
        WHEN 2 THEN -3.33613 - 6.1101 / n - 6.823 / pow(n, 2)
        ELSE -3.74066 - 8.5631 / n - 10.852 / pow(n, 2) + 27.982 / pow(n, 3)
    END THEN NULL
    WHEN sxy <= 0 THEN 0
    ELSE ln(0.5) / ln(sxy / sxx)
END
