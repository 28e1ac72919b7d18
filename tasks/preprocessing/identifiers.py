"""Finds numeric columns that identify or date rows rather than measure them."""

import re
from collections.abc import Sequence

import numpy as np
lazy import pandas as pd

from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.readers.inference.date_spellings import MONTH_ABBREVIATIONS, standardize_spelling
from eigenhouse.tasks.readers.inference.dates import DATE_COLUMN_NAME, MIN_SERIAL, convert_numbers_to_dates

# These match the lower-case words of a name, joined by spaces.
ID_NAME = re.compile(
    r"(.* )?(id|uid)( \d+)?|id .*|index|permno|gvkey|seqn|zip( ?code)?|post(al )?code"
    r"|(respondent|resp|response|subject|subj|participant|case|user|customer|student|patient|person|record|row|obs"
    r"|household|hh|p|school|firm|store|employee) ?(id|no|nr|num|number|#)|respondent|participant"
    r"|id(no|nr|num|ent|entifier)|lfdn|pidp|cik|fips|matricule|folio|teilnehmer"
)
# These could also name a measurement, so the column must be nearly unique, and sorted or the first numeric one.
WEAK_ID_NAME = re.compile(
    r"(.* )?(no|nº|nr|number|nummer|num[eé]ro|número|key|code|#)|\w{3,}[^aeo]id|subject|case|obs|record|serial|"
)
YEAR_NAME = re.compile(
    r"(?!.*per )(.* )?(year|yr|jahr|année|annee|año|ano|anno|jaar|év|år|rok|vuosi|год|年)|fy|fyear|yyyy"
)
MONTH_NAME = re.compile(r"month|mon|monat|mois|mes|mês|mese|maand|måned|månad|месяц|月")
QUARTER_NAME = re.compile(r"quarter|qtr|quartal|trimestre|kwartaal|kvartal|квартал")
DAY_NAME = re.compile(r"day|tag|jour|día|dia|giorno|dag|日")
PERIOD_NAME = re.compile(f"{MONTH_NAME.pattern}|{QUARTER_NAME.pattern}|{DAY_NAME.pattern}|week")
TIMESTAMP_NAME = re.compile("(?i)dat[eu]|timestamp")
# The numeric metadata of Qualtrics and LimeSurvey, by the columns that identify the export.
SURVEY_METADATA = {
    ("startdate", "progress"): (
        "status",
        "progress",
        "duration (in seconds)",
        "finished",
        "locationlatitude",
        "locationlongitude",
    ),
    ("submitdate", "startlanguage"): ("submitdate", "lastpage", "seed"),
}
MIN_YEAR, MAX_YEAR = 1500, 2200
MIN_UNIQUE_SHARE = 0.9
MIN_SEQUENCE_LENGTH = 10
# A first column that rises in this share of this many rows is an id if it is dense or precedes rating items.
MIN_SORTED_SHARE, MIN_SORTED_ROWS = 0.95, 25
MAX_MEAN_ID_STEP = 3
MAX_ITEM_RANGE = 10
SAMPLE_ROW_COUNT = 1000


def find_identifier_columns(frame: pd.DataFrame, numeric_columns: Sequence[str]) -> list[str]:
    """Return those of `numeric_columns` that hold ids, years, dates or a survey's metadata."""
    if not len(frame) or not numeric_columns:
        return []
    sample = frame.iloc[:SAMPLE_ROW_COUNT]
    if len(numeric_columns) < frame.shape[1]:
        sample = sample[list(numeric_columns)]
    values = sample.to_numpy(float, na_value=np.nan)
    keys = {name.casefold() for name in frame.columns.tolist()}
    metadata_names = next(
        (names for markers, names in SURVEY_METADATA.items() if keys.issuperset(markers)), ()
    )
    names = []
    for index, name in enumerate(numeric_columns):
        column = values[:, index]
        is_first = index == 0 and name == frame.columns[0] and len(numeric_columns) > 2
        if name.casefold() in metadata_names or _is_timestamp(name, column):
            names.append(name)
        elif _are_integers(column):
            column = column[~np.isnan(column)]
            if _is_identifier(_split_words(name), column, is_first_number=index == 0) or (
                is_first and _is_counter(column, values[:, 1:])
            ):
                names.append(name)
        elif is_first and (_are_fractional_years(column) or _split_month_years(column) is not None):
            names.append(name)
    if any(map(is_year_name, names)):
        names += [
            name for name in numeric_columns if PERIOD_NAME.fullmatch(name.casefold()) and name not in names
        ]
    return names


def is_year_name(name: str) -> bool:
    """Return whether `name` titles a column of years, in one of several languages."""
    return bool(YEAR_NAME.fullmatch(_split_words(name)))


def assemble_dates(frame: pd.DataFrame, identifier_columns: Sequence[str]) -> pd.Series | None:
    """Return the dates of a year column with a month or quarter column and perhaps a day, if all are valid.

    A first column of numbers such as 04.2018 has both the month and the year.
    """
    if not identifier_columns:
        return None

    def find_part(pattern: re.Pattern[str]) -> pd.Series | None:
        return next((frame[name] for name in frame.columns if pattern.fullmatch(name.casefold())), None)

    if year_name := next(filter(is_year_name, identifier_columns), None):
        years, days = frame[year_name], find_part(DAY_NAME)
        if (months := find_part(MONTH_NAME)) is not None:
            months = _parse_period_numbers(months)
        elif (quarters := find_part(QUARTER_NAME)) is not None:
            months = 3 * _parse_period_numbers(quarters) - 2
        else:
            return None
    elif parts := _split_month_years(frame[identifier_columns[0]].to_numpy(float, na_value=np.nan)):
        (months, years), days = parts, None
    else:
        return None
    has_days = days is not None and days.dtype.kind in "fiu"
    fields = pd.DataFrame({"year": years, "month": months, "day": days if has_days else 1}, frame.index)
    dates = pd.to_datetime(fields, errors="coerce")
    return dates.dt.as_unit("us") if dates.notna().all() and dates.is_unique else None


def _are_integers(values: FloatArray) -> bool:
    """Return whether `values` has a number, and no fraction. The first value rules out most columns."""
    if float(values[0]) % 1 > 0:
        return False
    values = values[~np.isnan(values)]
    return bool(len(values) and (values == np.floor(values)).all())


def _parse_period_numbers(column: pd.Series) -> pd.Series:
    """Convert `4`, `Q4`, `M04` or `April` to 4, and any other text to NaN."""

    def parse_number(text: str) -> float:
        if number := re.fullmatch(r"[^\W\d]?(\d\d?)(?:\.0)?[^\W\d]?", text):
            return int(number[1])
        month = standardize_spelling(f"{text} 2000").removesuffix(" 1 2000")[:3]
        return MONTH_ABBREVIATIONS.index(month) + 1 if month in MONTH_ABBREVIATIONS else np.nan

    return column.map({value: parse_number(str(value)) for value in column.unique()}).astype(float)


def _split_month_years(values: FloatArray) -> tuple[FloatArray, FloatArray] | None:
    """Return the months and years of dates such as 04.2018 that were parsed as numbers, else None."""
    if not (values.min() >= 1 and values.max() < 13):
        return None
    months, years = np.divmod(np.round(values * 10_000, 6), 10_000)
    # An exchange rate can stay near 7.2, but has one integer part.
    is_valid = ((years % 1 == 0) & (years >= 1900) & (years <= 2100)).all() and len(np.unique(months)) > 3
    return (months, years) if is_valid else None


def _are_fractional_years(values: FloatArray) -> bool:
    """Return whether `values` are evenly spaced times such as 2019.75, as R's `time` gives."""
    if len(values) < 4 or not (values.min() >= MIN_YEAR and values.max() <= MAX_YEAR):
        return False
    steps = np.diff(values)
    return bool(0 < abs(steps[0]) <= 1 and np.ptp(steps) < abs(steps[0]) / 5)


def _split_words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def _is_timestamp(name: str, values: FloatArray) -> bool:
    """Return whether a column named like a date has numbers that were not parsed, such as Unix times."""
    if not TIMESTAMP_NAME.search(name):
        return False
    words = _split_words(name)
    is_named = re.fullmatch(r"(?!.*to date)(.* )?(date|timestamp)", words)
    return words in ("date", "datum") or bool(is_named and np.fmin.reduce(values) >= MIN_SERIAL)


def _is_identifier(words: str, values: FloatArray, *, is_first_number: bool) -> bool:
    if ID_NAME.fullmatch(words):
        return True
    low, high = values.min(), values.max()
    are_years = low >= MIN_YEAR and high <= MAX_YEAR
    if are_years and (YEAR_NAME.fullmatch(words) or DATE_COLUMN_NAME.search(words)):
        return True
    can_be_dates = len(values) >= MIN_SEQUENCE_LENGTH or DATE_COLUMN_NAME.search(words)
    if (
        can_be_dates
        and 1900_00 <= low < high < 2 * low
        and not np.isnat(convert_numbers_to_dates(values)).any()
    ):
        return True
    return bool(
        WEAK_ID_NAME.fullmatch(words)
        and len(np.unique(values)) >= MIN_UNIQUE_SHARE * len(values)
        and (is_first_number or np.mean(np.diff(values) >= 0) >= MIN_SORTED_SHARE)
    )


def _is_counter(values: FloatArray, other_columns: FloatArray) -> bool:
    """Return whether the integers `values` number the rows of `other_columns` (rows, columns)."""
    low, high, steps = values.min(), values.max(), np.diff(values)
    are_years = low >= MIN_YEAR and high <= MAX_YEAR
    if len(values) < (4 if are_years else MIN_SEQUENCE_LENGTH):
        return False
    # A short counter starts at 0, 1 or a number such as 1001.
    if (are_years or low == 0 or low % 100 == 1) and max(np.mean(steps == 1), np.mean(steps == -1)) >= 0.8:
        return True
    if len(values) < MIN_SORTED_ROWS or np.mean(steps > 0) < MIN_SORTED_SHARE:
        return False
    ranges = np.fmax.reduce(other_columns) - np.fmin.reduce(other_columns)
    is_item = (ranges <= MAX_ITEM_RANGE) & ~(other_columns % 1 > 0).any(axis=0)
    return bool(high - low <= MAX_MEAN_ID_STEP * len(values) or is_item.mean() > 0.5)
