-- The rules of find_tenor in tasks/readers/inference/tenors.py; a test compares the two. Read from the last line up:
-- normalise the text, select its candidate tenors, convert them to months, and require that they agree.
[
    CASE WHEN list_min(maturities) = list_max(maturities) THEN maturities[1] END
    FOR maturities IN [[
        try_cast(regexp_replace(regexp_extract(candidate, '\d+(?:\.\d+|[_, -]5)?'), '\D', '.') AS DOUBLE)
            * CASE regexp_extract(candidate, '\d[._ -]*([wmy])', 1) WHEN 'w' THEN 12 / 52 WHEN 'm' THEN 1 ELSE 12 END
        FOR candidate IN [
            CASE
                WHEN regexp_full_match(
                    title, '(bc[_ -]|x)?\d+(\.\d+|[_, -]5)?[._ -]*(wk|week|mo|month|m|yr|year|y)s?\.?( ?\(%\))?'
                ) THEN [title]
                WHEN regexp_matches(title, '\b(riflgfc[my]|dgs|dfii|sven(py|y|f))\d\d?(mo)?(\b|_)') THEN [
                    regexp_replace(title, '.*\b(?:riflgfc([my])|dgs|dfii|sven(?:py|y|f))(\d\d?)(mo)?.*', '\2\1\3')
                ]
                WHEN NOT regexp_matches(title, '\d ?(to|-|–) ?\d|\b(over|under)\b') THEN regexp_extract_all(
                    replace(title, '_', ' '), '\b\d+(?:\.\d+)?[ -]?(?:wk|week|mo|month|m|yr|year|y)s?\b'
                )
            END
            FOR title IN [lower(trim(regexp_replace(label::VARCHAR, '\s+', ' ', 'g')))]
        ][1]
    ]]
][1]
