SELECT
    source,
    dataset,
    kind,
    loaded_at,
    stale_after,
    row_count,
    first_date,
    last_date,
    -- Compares in UTC, whatever the session's time zone.
    coalesce(stale_after < make_timestamp(epoch_us(now())), false) AS is_stale
FROM datasets
