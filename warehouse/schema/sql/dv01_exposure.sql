SELECT
    component,
    label,
    sum(exposure) AS exposure,
    sqrt(sum(profit * profit)) AS daily_sd,
    sum(profit * profit) / nullif(sum(sum(profit * profit)) OVER (), 0) AS risk_share,
    date
FROM book_shocks(book, [], model, as_of, whole_sample)
GROUP BY component, label, date
ORDER BY component NULLS LAST
