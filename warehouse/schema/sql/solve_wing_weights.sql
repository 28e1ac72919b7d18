-- Cramer's rule. Near a singular system the weights diverge, so weights of over 10 in total are discarded.
[
    CASE WHEN abs(weights.weight_s) + abs(weights.weight_l) <= 10 THEN weights END
    FOR weights IN [
        CASE
            WHEN level_l IS NULL THEN {'weight_s': -level_b / nullif(level_s, 0), 'weight_l': 0::DOUBLE}
            ELSE {
                'weight_s': (level_l * slope_b - level_b * slope_l) / nullif(level_s * slope_l - level_l * slope_s, 0),
                'weight_l': (level_b * slope_s - level_s * slope_b) / nullif(level_s * slope_l - level_l * slope_s, 0)
            }
        END
    ]
][1]
