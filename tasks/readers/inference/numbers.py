"""Parses locale-formatted numbers, such as `1,234.5`, `1 234,5`, `(12)` and `4.5%`."""

import re
from collections.abc import Callable, Sequence
from itertools import filterfalse

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigenhouse.arrays import BoolArray, FloatArray, IntArray
from eigenhouse.configs.reading import DecimalMark
from eigenhouse.tasks.readers.inference.cells import (
    MISSING_VALUE_SET,
    AmbiguousCellError,
    ParsedColumn,
    flag_non_null,
    mask_cells,
    match_cells,
    normalize_unicode,
    to_mask,
    try_cast,
)

# For each decimal mark, the cells that are valid numbers with that mark.
type MatchesByMark = dict[DecimalMark, BoolArray]
type DecimalMarkResolver = Callable[[], DecimalMark | None]


def _build_number_pattern(decimal: str, thousands: str) -> str:
    grouped = (
        rf"[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+|[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    )
    return (
        rf"[+-]?(?:(?:{grouped})(?:[{decimal}]\d*)?|(?:\d+[{decimal}]?\d*|[{decimal}]\d+)(?:[eE][+-]?\d+)?)"
    )


NUMBER_PATTERNS: dict[DecimalMark, str] = {
    "point": _build_number_pattern(".", ","),
    "comma": _build_number_pattern(",", "."),
}
DECIMAL_MARK_PATTERNS: dict[DecimalMark, str] = {"point": "[.]", "comma": ","}
_SYMBOL = r"(?:US|AU?|CA?|HK|NZ|S|R)?\$|[€£¥₹₩₽₺₪]"
_CODE = r"USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR|BRL|ZAR|SEK|NOK|DKK|PLN|HUF|CZK|zł|Kč|Ft|kr\.?|Rs\.?"
UNIT_PATTERN = rf"{_SYMBOL}|%|^(?:R|{_CODE}) | (?:{_CODE})$"
# Without a space, only cents distinguish an amount from an id such as `R12`.
UNSPACED_AMOUNT_PATTERN = rf"[-(]?(?:R|{_CODE})-?\d[\d ,.'’]*[.,]\d\d?\)?"
ANY_NUMBER_PATTERN = (
    rf"[-(−]?(?:(?:{_SYMBOL}) ?|(?:R|{_CODE}) )?(?:{'|'.join(NUMBER_PATTERNS.values())})"
    rf"\s?(?:{_SYMBOL}|%|\s(?:{_CODE}))?[-)]?|{UNSPACED_AMOUNT_PATTERN}"
)
UNDECORATED_PATTERN = r"[-+]?[\d.,]*(?:[eE][-+]?\d+)?"
MAX_EXACT_INTEGER = 2**53


def parse_numbers(
    cells: pa.ChunkedArray, mark: DecimalMark | None, resolve_mark: DecimalMarkResolver
) -> ParsedColumn[FloatArray]:
    """Parse trimmed `cells` as float64. Infinite values are invalid.

    `resolve_mark` is called only if `mark` is None and the cells do not determine the decimal mark.
    Raise `AmbiguousCellError` if it returns None.
    """
    numbers = _cast_plain_numbers(cells, mark)
    if numbers is None:
        stripped = _strip_units(cells)
        matches = _match_by_mark(stripped)
        mark = mark or _choose_majority_mark(matches) or _resolve_ambiguity(stripped, matches, resolve_mark)
        stripped = mask_cells(stripped, ~matches[mark])
        for separator in (" ", "'", "’", "," if mark == "point" else "."):
            if pc.any(pc.match_substring(stripped, separator)).as_py():
                stripped = pc.replace_substring(stripped, separator, "")
        numbers = (pc.replace_substring(stripped, ",", ".") if mark == "comma" else stripped).cast(
            pa.float64()
        )
    values = numbers.to_numpy(zero_copy_only=False)
    is_finite = np.isfinite(values)
    return ParsedColumn(np.where(is_finite, values, np.nan), ~is_finite & flag_non_null(cells))


def may_have_numbers(cells: pa.ChunkedArray) -> bool:
    """Return whether a cell has a digit, and no letters other than those of a currency or an exponent."""
    # The Unicode classes take milliseconds to compile, so they see only the cells that the ASCII ones leave.
    for other, digit in (("[^A-Za-z]", "[0-9[:^ascii:]]"), (r"\PL", r"\pN")):
        prefix, suffix = f"(?:(?:{_SYMBOL}|R|{_CODE}){other}*)?", f"(?:(?:{_CODE}){other}*)?"
        is_candidate = match_cells(cells, f"{other}*{prefix}{digit}{other}*(?:[eE]{other}+)?{suffix}")
        if not is_candidate.any():
            return False
        cells = cells.filter(is_candidate)
    return True


def detect_decimal_mark(cells: pa.ChunkedArray) -> DecimalMark | None:
    """Return the mark that mostly numeric `cells` determine: `1,5` and `1,234.5` do, `1,234` does not."""
    matches = _match_by_mark(_strip_units(cells))
    is_numeric = 2 * (matches["point"] | matches["comma"]).sum() > len(cells) - cells.null_count
    return _choose_majority_mark(matches) if is_numeric else None


def detect_plain_decimal_mark(sample: Sequence[str], *, may_group: bool = True) -> DecimalMark | None:
    """Return the mark that `sample` determines, if no cell has a unit or a thousands separator.

    Without `may_group`, the mark in `1.234` is known not to separate thousands.
    """
    numbers = "\n".join(filterfalse(MISSING_VALUE_SET.__contains__, sample))
    for mark, symbol in DECIMAL_MARK_PATTERNS.items():
        plain_number = rf"-?(?:\d+(?:{symbol}\d+)?|{symbol}\d+)(?:[eE][+-]?\d+)?"
        is_unambiguous = rf"(?!-?[1-9]\d{{0,2}}{symbol}\d{{3}}$)" if may_group else ""
        has_unambiguous_mark = re.search(rf"(?m)^{is_unambiguous}-?\d*{symbol}", numbers)
        if has_unambiguous_mark and re.fullmatch(rf"{plain_number}(?:\n{plain_number})*+", numbers):
            return mark
    return None


def are_identifiers(cells: pa.ChunkedArray, values: FloatArray) -> bool:
    """Return whether parsing `cells` as `values` lost digits: leading zeros, or precision beyond float64."""
    is_lossy = (to_mask(_flag_leading_zeros(cells)) & (values % 1 == 0)) | (
        np.abs(values) >= MAX_EXACT_INTEGER
    )
    if not is_lossy.any() or not match_cells(cells.filter(is_lossy), r"0\d+|-?\d{16,}").any():
        return False
    return not pc.any(pc.match_substring_regex(cells, r"^-?\d*[.,]\d+$")).as_py()


def parse_plain_integers(cells: pa.ChunkedArray) -> IntArray | None:
    """Return non-empty `cells` as int64 if all are integers below 2**53 without leading zeros, else None."""
    integers = try_cast(cells, pa.int64())
    if integers is None or integers.null_count:
        return None
    values = integers.to_numpy()
    low, high = int(values.min()), int(values.max())
    if max(-low, high) >= MAX_EXACT_INTEGER:
        return None
    is_single_digit = sum(chunk.buffers()[2].size for chunk in cells.chunks if len(chunk)) == len(values)
    # Only the number 0 starts with a zero.
    if is_single_digit or pc.sum(pc.starts_with(cells, "0")).as_py() == np.count_nonzero(values == 0):
        return values
    return None


def _flag_leading_zeros(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 1))


def _cast_plain_numbers(cells: pa.ChunkedArray, mark: DecimalMark | None) -> pa.ChunkedArray | None:
    """Cast directly, unless a mark in `cells` could be a thousands separator."""

    def contains(symbol: str) -> bool:
        return pc.any(pc.match_substring(cells, symbol), min_count=0).as_py()

    mark = mark or detect_plain_decimal_mark(cells.slice(0, 200).drop_null().to_pylist())
    if mark == "comma":
        return None if contains(".") else try_cast(pc.replace_substring(cells, ",", "."), pa.float64())
    numbers = try_cast(cells, pa.float64())
    return numbers if numbers is None or mark or not contains(".") else None


def _strip_units(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Remove the unit and write negatives with a leading minus. Cells in a minority unit become null."""
    if match_cells(cells, UNDECORATED_PATTERN).sum() == len(cells) - cells.null_count:
        return cells
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        # NFKC would turn a superscript into a digit, so make it invalid first.
        for pattern, replacement in (("^[−–]", "-"), ("[²³¹⁰-⁹]", "^")):
            cells = pc.replace_substring_regex(cells, pattern, replacement)
        cells = normalize_unicode(cells, "NFKC")
    if 2 * match_cells(cells, UNSPACED_AMOUNT_PATTERN).sum() >= len(cells) - cells.null_count:
        cells = pc.replace_substring_regex(cells, rf"^([-(]?)(R|{_CODE}) ?", r"\2 \1")
    if pc.any(pc.match_substring_regex(cells, UNIT_PATTERN)).as_py():
        units = pc.fill_null(
            pc.struct_field(pc.extract_regex(cells, f"(?P<unit>{UNIT_PATTERN})"), "unit"), ""
        )
        unit_counts = pc.value_counts(units.filter(flag_non_null(cells))).to_pylist()
        modal_unit = max(unit_counts, key=lambda entry: entry["counts"])["values"]
        cells = mask_cells(cells, pc.not_equal(units, modal_unit))
        cells = pc.replace_substring_regex(cells, f" ?(?:{UNIT_PATTERN}) ?", "", max_replacements=1)
    if pc.any(pc.or_(pc.ends_with(cells, ")"), pc.ends_with(cells, "-"))).as_py():
        cells = pc.replace_substring_regex(cells, r"^\((.*)\)$|^(.*)-$", r"-\1\2")
    return cells


def _match_by_mark(cells: pa.ChunkedArray) -> MatchesByMark:
    return {mark: match_cells(cells, pattern) for mark, pattern in NUMBER_PATTERNS.items()}


def _choose_majority_mark(matches: MatchesByMark) -> DecimalMark | None:
    point_count = (matches["point"] & ~matches["comma"]).sum()
    comma_count = (matches["comma"] & ~matches["point"]).sum()
    if not point_count and not comma_count:
        return None
    return "point" if point_count >= comma_count else "comma"


def _resolve_ambiguity(
    cells: pa.ChunkedArray, matches: MatchesByMark, resolve_mark: DecimalMarkResolver
) -> DecimalMark:
    is_ambiguous = matches["point"] & match_cells(cells, r".*[.,].*")
    if not is_ambiguous.any():
        return "point"
    mark = resolve_mark()
    if mark is None:
        raise AmbiguousCellError(
            int(is_ambiguous.argmax()),
            "may have a decimal mark or a thousands separator. "
            "Specify the decimal mark with --decimal point or --decimal comma",
        )
    return mark
