SELECT source, dataset, date, item, value, reason
FROM implausible_values
ANTI JOIN accepted_values USING (source, dataset, date, item, value)
