SELECT date, short_weight, 1::DOUBLE AS belly_weight, * EXCLUDE (date, short_weight)
FROM spread_history([short_wing, belly, long_wing], model)
ORDER BY date
