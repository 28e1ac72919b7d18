SELECT component, label, sigmas * profit AS profit, date
FROM book_shocks(book, [], model, as_of, whole_sample)
WHERE component IS NOT NULL
ORDER BY component
