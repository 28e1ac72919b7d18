"""Numbers that stand for a missing value, such as -99.99."""

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np
lazy import pandas as pd

from eigenhouse.arrays import FloatArray
from eigenhouse.errors import InputError

KEEP_CODES = "none"
_NINES = [10.0**exponent - 1 for exponent in range(2, 10)]
_LARGE_CODES = [code + offset for code in _NINES for offset in (0, -1, -2)] + [77, 88, 777, 888, 8888]
_FRACTIONAL_CODES = [99.9, 99.99, 99.999, 999.9, 999.99, 999.999, 9999.9, 9999.99]
_TYPE_LIMITS = [2.0**bits - offset for bits in (15, 16, 31, 32) for offset in (0, 1)] + [1e20, 1e30, 1e36]
PROBABLE_CODES = frozenset(
    [-9.0, -9.99]
    + [sign * code for code in _LARGE_CODES + _FRACTIONAL_CODES + _TYPE_LIMITS for sign in (1, -1)]
)
# A code is far outside its column if its gap to the other values is this many times their range.
MIN_GAP_RATIO = 2
MIN_ROWS_FOR_SIGN = 10
LEADING_ROW_COUNT = 100
MAX_CONVERTED_CELLS = 500_000
# A rating scale has consecutive levels from 0 or 1. Its last one is common, unlike that of a count.
MAX_SCALE_POINT, MIN_SCALE_LEVELS, MIN_TOP_LEVEL_SHARE = 11, 3, 0.03
MIN_ROWS_FOR_SCALE, SCALE_SAMPLE_ROW_COUNT = 30, 2000
DECLARATION = re.compile(r"(?i)missing (?:data|values?) (?:are|is) (?:indicated|denoted|coded|marked)\b(.*)")


def select_codes(na_values: Sequence[str | float], column_name: str) -> tuple[str, ...]:
    """Return the entries of `na_values` that apply to the column `column_name`, as text."""
    entries = (str(entry).rpartition("=") for entry in na_values if entry != KEEP_CODES)
    return tuple(
        code.strip() for name, _, code in entries if name.strip().casefold() in ("", column_name.casefold())
    )


def mask_codes(numbers: FloatArray, codes: Collection[str]) -> FloatArray:
    """Return `numbers` with NaN in place of those of `codes` that are numbers."""
    values = [
        float(code.replace(",", ".")) for code in codes if re.fullmatch(r"[-+]?\d+([.,]\d+)?(e\+?\d+)?", code)
    ]
    return np.where(np.isin(numbers, values), np.nan, numbers) if values else numbers


def find_declared_codes(preamble: str) -> list[str]:
    """Return the codes of a sentence such as `Missing data are indicated by -99.99 or -999`."""
    declaration = DECLARATION.search(preamble)
    return re.findall(r"-?\d+(?:\.\d+)?", declaration[1]) if declaration else []


def reject_probable_codes(
    frame: pd.DataFrame, column_names: Sequence[str], na_values: Sequence[str | float], location: str
) -> None:
    """Raise `InputError` if one of the numeric `column_names` has a probable code, unless `na_values` keeps it."""
    if KEEP_CODES in na_values or not len(frame) or not column_names:
        return
    off_scale_codes: set[float] = set()
    for name, values, extremes in _iter_suspect_columns(frame, column_names):
        for code in extremes:
            # A value beyond a rating scale is a code if it is negative, far beyond it, a repeated 9
            # or in a second item.
            top_level = _find_scale_top(values, code, extremes)
            is_scale_code = top_level is not None and (
                code < 0
                or code > (MIN_GAP_RATIO + 1) * top_level
                or code in off_scale_codes
                or (code == 9 and top_level < 7 and np.count_nonzero(values == code) > 1)
            )
            if is_scale_code or (code in PROBABLE_CODES and _is_far_outside(values, code)):
                raise InputError(
                    f"{location}, column {name!r}: {code:.10g} is in {np.count_nonzero(values == code)} of "
                    f"{len(values)} rows and far outside the other values, so it is probably a missing-value code. "
                    f"Set --na-values={code:.10g} if it is, or --na-values none to keep it."
                )
            if top_level is not None:
                off_scale_codes.add(code)


def _iter_suspect_columns(
    frame: pd.DataFrame, column_names: Sequence[str]
) -> Iterator[tuple[str, FloatArray, tuple[float, float]]]:
    """Yield the name, values and extremes of each column whose extremes are integers or a probable code."""
    for names, matrix in _iter_matrices(frame, column_names):
        lows, highs = np.fmin.reduce(matrix).tolist(), np.fmax.reduce(matrix).tolist()
        for index, (low, high) in enumerate(zip(lows, highs, strict=True)):
            if not (low % 1 or high % 1) or low in PROBABLE_CODES or high in PROBABLE_CODES:
                yield names[index], matrix[:, index], (float(low), float(high))


def _iter_matrices(
    frame: pd.DataFrame, column_names: Sequence[str]
) -> Iterator[tuple[list[str], FloatArray]]:
    """Yield views where possible. A small frame, or one of one type, converts faster at once than by column."""
    is_whole_frame = len(column_names) == frame.shape[1]
    if is_whole_frame and frame.size <= MAX_CONVERTED_CELLS:
        yield frame.columns.tolist(), frame.to_numpy(float, na_value=np.nan)
        return
    dtypes = set(frame.dtypes.tolist()) if is_whole_frame else set()
    if len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype):
        yield frame.columns.tolist(), frame.to_numpy()
        return
    for name in column_names:
        column = frame[name]
        is_numpy = isinstance(column.dtype, np.dtype)
        yield [name], (column.to_numpy() if is_numpy else column.to_numpy(float, na_value=np.nan))[:, None]


def _is_far_outside(values: FloatArray, code: float) -> bool:
    # One ordinary value near a positive code settles it, which spares most columns the full scan.
    leading_values = values[:LEADING_ROW_COUNT]
    if code > 0 and not PROBABLE_CODES.issuperset(leading_values[leading_values >= code / 2].tolist()):
        return False
    others = values[~np.isnan(values) & ~np.isin(values, list(PROBABLE_CODES))]
    if not len(others):
        return code <= -99
    low, high = others.min(), others.max()
    # A continuous variable does not repeat its minimum, nor reach -99.99 exactly.
    if code <= -99 and (code % 1 or (np.count_nonzero(values == code) > 1 and (others % 1).any())):
        return True
    if code <= -97 and low >= 0 and len(others) >= MIN_ROWS_FOR_SIGN:
        return True
    # Genuine values near 100, such as a bond's price of 99.99, are close to the others in proportion.
    gap = max(low - code, code - high)
    return bool(low < high and gap > MIN_GAP_RATIO * (high - low) and gap > abs(code) / 2)


def _find_scale_top(values: FloatArray, code: float, extremes: tuple[float, float]) -> int | None:
    """Return the last level if `values` are ratings and `code`, one of their `extremes`, is detached from them."""
    if 0 <= code < 7 or len(values) < MIN_ROWS_FOR_SCALE or any(extreme % 1 for extreme in extremes):
        return None
    sample = values[:: len(values) // SCALE_SAMPLE_ROW_COUNT + 1]
    sample = sample[~np.isnan(sample)]
    ratings = sample[(sample >= 0) & (sample <= MAX_SCALE_POINT)]
    if 2 * len(ratings) <= len(sample) or (ratings % 1).any():
        return None
    counts = np.bincount(ratings.astype(int), minlength=MAX_SCALE_POINT + 2)
    first_level = int(counts[0] == 0)
    top_level = first_level + int((counts[first_level:] == 0).argmax()) - 1
    # Two levels suffice for 8 and 9, the usual codes of a yes-or-no item.
    min_level_count = 2 if code in (8, 9) else MIN_SCALE_LEVELS
    if top_level - first_level + 1 < min_level_count or counts[top_level + 1 : 7].any():
        return None
    if code < 0:  # a bipolar scale may omit 0, but is symmetric
        is_detached = not counts[top_level + 1 :].any() and (
            -code != top_level if first_level else code < -1 and not (sample == -1).any()
        )
    else:
        is_detached = code > top_level + 1 and len(np.unique(sample[sample > top_level])) <= MIN_SCALE_LEVELS
    has_common_top = counts[top_level] >= max(MIN_TOP_LEVEL_SHARE * len(ratings), 2)
    return top_level if is_detached and has_common_top else None
