SELECT
    rank,
    tenor_s AS short_tenor,
    tenor_b AS long_tenor,
    * EXCLUDE (rank, tenor_s, tenor_b, tenor_l) REPLACE (1::DOUBLE AS long_weight)
FROM spread_screen(2, model, as_of)
ORDER BY rank
