greatest(1, round((last_date - first_date) / step_count * 252 / 365.25))
