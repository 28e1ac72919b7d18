-- One minus the power series of the regularised lower incomplete gamma function P(1/2, statistic / 2).
CASE
    WHEN statistic <= 0 THEN 1
    WHEN statistic > 60 THEN 0
    ELSE 1 - list_sum([exp((k + 0.5) * ln(statistic / 2) - statistic / 2 - lgamma(k + 1.5)) FOR k IN range(120)])
END
