SELECT * REPLACE (1::DOUBLE AS long_weight)
FROM spread_history([short_tenor, long_tenor], model)
ORDER BY date
