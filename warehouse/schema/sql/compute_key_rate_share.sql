CASE
    WHEN months <= key_months THEN coalesce(
        CASE WHEN months <= previous_months THEN 0 ELSE (months - previous_months) / (key_months - previous_months) END,
        1
    )
    ELSE coalesce(CASE WHEN months >= next_months THEN 0 ELSE (next_months - months) / (next_months - key_months) END, 1)
END
