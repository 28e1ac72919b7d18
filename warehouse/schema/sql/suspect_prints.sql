WITH adjacent_prices AS (
    SELECT
        dataset,
        date,
        ticker,
        price,
        lag(price) OVER series AS previous_price,
        lead(price) OVER series AS next_price
    FROM index_prices
    WINDOW series AS (PARTITION BY dataset, ticker ORDER BY date)
)

SELECT
    dataset,
    date,
    ticker,
    price,
    100 * (price / previous_price - 1) AS move_pct,
    100 * (next_price / price - 1) AS next_move_pct
FROM adjacent_prices
WHERE abs(price / previous_price - 1) > 0.15
    AND abs(ln(next_price / previous_price)) < abs(ln(price / previous_price)) / 3
