SELECT
    rank,
    tenor_s AS short_wing,
    tenor_b AS belly,
    tenor_l AS long_wing,
    date,
    short_weight,
    1::DOUBLE AS belly_weight,
    * EXCLUDE (rank, tenor_s, tenor_b, tenor_l, date, short_weight)
FROM spread_screen(3, model, as_of)
ORDER BY rank
