"""Parses the names of maturities."""

import re
from collections.abc import Sequence

# `1.5 Mo` in HTML, `1.5 Month` in CSV, `BC_1_5MONTH` in XML, `X1.5.Mo` after R's `make.names`.
TENOR_PATTERN = re.compile(
    r"(?:bc[_ -]|x)?(\d+(?:\.\d+|[_, -]5)?)[._ -]*(wk|week|mo|month|m|yr|year|y)s?\.?(?: ?\(%\))?",
    re.IGNORECASE,
)
EMBEDDED_TENOR = re.compile(
    r"(?<![^\W_])(?<!\d\.)\d+(?:\.\d+)?[ -]?(?:wk|week|mo|month|m|yr|year|y)s?(?![^\W_])", re.IGNORECASE
)
TENOR_RANGE = re.compile(r"\d ?(?:to|-|–) ?\d|\b(?:over|under)\b", re.IGNORECASE)
# The Federal Reserve's codes: H.15's `RIFLGFCY10_N.B`, FRED's `DGS3MO` and Gürkaynak-Sack-Wright's `SVENY05`.
SERIES_CODE = re.compile(
    r"\b(?:RIFLGFC(?P<unit>[MY])|DGS|DFII|SVEN(?:PY|Y|F))(?P<count>\d\d?)(?P<suffix>MO)?(?![^\W_])"
)
MATURITY_LABEL = re.compile(
    r"(?:(?:maturity|tenor|term)\W*(?:in )?)?(?P<unit>month|year)s\b|maturity|tenor", re.IGNORECASE
)
MONTHS_PER_UNIT = {"Wk": 12 / 52, "Mo": 1.0, "Yr": 12.0}


def parse_tenor(title: str) -> str | None:
    """Return the canonical tenor, such as `10 Yr`, for the column `title`, or None if it is not a tenor."""
    match = TENOR_PATTERN.fullmatch(title)
    if match is None:
        return None
    count = float(re.sub(r"\D", ".", match[1]))
    unit = next(unit for unit in MONTHS_PER_UNIT if unit[0] == match[2][0].upper())
    return f"{count / 12:g} Yr" if unit == "Mo" and count and count % 12 == 0 else f"{count:g} {unit}"


def get_tenor_months(tenor: str) -> float:
    """Return the length in months of a canonical `tenor`."""
    count, unit = tenor.split()
    return float(count) * MONTHS_PER_UNIT[unit]


def find_tenor(title: str) -> str | None:
    """Return the only tenor within a description or series code, such as `SR_10Y` or `DGS10`, else None."""
    title = " ".join(title.split())
    if tenor := parse_tenor(title):
        return tenor
    if code := SERIES_CODE.search(title):
        unit = code["unit"] or code["suffix"] or "Y"
        return parse_tenor(f"{int(code['count'])}{unit[0]}")
    tenors = {parse_tenor(match[0]) for match in EMBEDDED_TENOR.finditer(title)}
    return tenors.pop() if len(tenors) == 1 and not TENOR_RANGE.search(title) else None


def convert_maturities(cells: Sequence[str], label: str) -> list[str] | None:
    """Return the tenors of increasing numeric titles, or None if they are not maturities.

    The unit is that of the row's `label`, such as `years:`, or else implied by the standard maturities.
    """
    if not all(re.fullmatch(r"\d+([.,]\d+)?", cell) for cell in cells):
        return None
    counts = [float(cell.replace(",", ".")) for cell in cells]
    if len(counts) < 2 or not counts[0] or counts != sorted(set(counts)):
        return None
    unit = MATURITY_LABEL.match(label)
    if unit and unit["unit"]:
        is_years = unit["unit"].lower() == "year"
    elif {12, 24, 60} <= set(counts) and all(
        count % 3 == 0 and count <= 600 for count in counts if count > 3
    ):
        is_years = False
    elif {2, 5, 10} <= set(counts) and 1.5 * len(counts) < counts[-1] + 5 and {0.25, 0.5, 7} & set(counts):
        is_years = True
    else:
        return None
    titles = (
        f"{round(count, 3):g}Y"
        if is_years and count >= 1
        else f"{round(count * (12 if is_years else 1), 2):g}M"
        for count in counts
    )
    return [parse_tenor(title) or title for title in titles]
