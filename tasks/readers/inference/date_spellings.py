"""Rewrites months, quarters, weeks and other languages' month names as dates that `dates` can parse."""

import datetime as dt
import re
from functools import lru_cache

MONTH_ABBREVIATIONS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH_PATTERN = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    "|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
# German, Dutch, French, Spanish, Portuguese and Italian, in calendar order.
FOREIGN_MONTH_NAMES = (
    "januar jän jänner januari janv janvier ene enero janeiro gen gennaio",
    "februar februari févr fév février febrero fev fevereiro febbraio",
    "mär mrz märz mrt maart mars marzo março",
    "avr avril abr abril aprile",
    "mai mei mayo maio mag maggio",
    "juni juin junio junho giu giugno",
    "juli juil juillet julio julho lug luglio",
    "augustus août ago agosto",
    "septembre septiembre set setembro settembre",
    "okt oktober octobre octubre out outubro ott ottobre",
    "novembre noviembre novembro",
    "dez dezember déc décembre dic diciembre dezembro dicembre",
)
ENGLISH_MONTHS = {
    name: abbreviation
    for abbreviation, names in zip(MONTH_ABBREVIATIONS, FOREIGN_MONTH_NAMES, strict=True)
    for name in names.split()
}
_YEAR = r"(?P<year>(?:1[6-9]|2[01])\d\d)"
_MONTH_NAME = rf"(?P<month>{MONTH_PATTERN})\.?"
SPELLINGS = [
    re.compile(pattern)
    for pattern in (
        rf"{_YEAR}(?:[-/:](?=\d\d)|/|[-_ :]?m)(?P<month>0?[1-9]|1[0-2])",
        rf"(?P<month>0?[1-9]|1[0-2])[-/]{_YEAR}",
        rf"{_MONTH_NAME}[-/, ]*{_YEAR}",
        rf"{_MONTH_NAME}(?:-| ?')(?P<year>\d\d)",
        rf"{_YEAR}[-/ ]?{_MONTH_NAME}",
        rf"(?P<day>\d\d?){_MONTH_NAME}(?P<year>\d\d(?:\d\d)?)(?::00:00:00)?",
        rf"{_YEAR}年(?P<month>\d\d?)月(?:(?P<day>\d\d?)日)?",
        rf"{_YEAR}[-/_ :]?[qtk](?P<quarter>[1-4])",
        rf"[qtk](?P<quarter>[1-4])[-/ ]{_YEAR}",
        rf"(?P<quarter>[1-4])\w{{0,3}}\.? ?(?:quarter|quartal|trimestre|kwartaal|kvartal) {_YEAR}",
        r"q(?P<quarter>[1-4]) ?'(?P<year>\d\d)",
        r"(?P<quarter>[1-4])q ?(?P<year>\d\d|(?:19|20)\d\d)",
        rf"{_YEAR}-?w(?P<week>\d\d?)",
    )
]


@lru_cache(maxsize=4096)
def standardize_spelling(cell: str) -> str:
    """Return `cell` in lower case with English month names. A month, quarter or ISO week becomes its first day."""
    text = cell.lower().replace(" de ", " ")
    text = re.sub(r"[^\W\d_]{3,}", lambda word: ENGLISH_MONTHS.get(word[0], word[0]), text)
    match = next(filter(None, (spelling.fullmatch(text) for spelling in SPELLINGS)), None)
    if match is None:
        return text
    fields = match.groupdict()
    if "week" in fields:
        try:
            return dt.date.fromisocalendar(int(fields["year"]), int(fields["week"]), 1).isoformat()
        except ValueError:
            return text
    month = str(3 * int(fields["quarter"]) - 2) if "quarter" in fields else fields["month"]
    if month.isdecimal() and 1 <= int(month) <= len(MONTH_ABBREVIATIONS):
        month = MONTH_ABBREVIATIONS[int(month) - 1]
    return f"{month} {fields.get('day') or 1} {fields['year']}"
