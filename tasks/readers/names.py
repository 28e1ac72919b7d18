"""Normalises column names, and derives dataset names from file names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath

from eigenhouse.configs.reading import ImportOptions
from eigenhouse.errors import InputError

ROW_NAME_COLUMN = "row"
# The titles that R, readr and pandas give a column of row names.
ROW_NAME_TITLE = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1|row\.?names|__index_level_\d+__", re.IGNORECASE)
FILE_SUFFIXES = re.compile(
    r"(\.(csv|tsv|txt|xlsx?|xlsm|parquet|feather|arrow|rda|rds|rdata|z?sav|dta|sas7bdat|zip|gz|bz2|xz|zst))+$",
    re.IGNORECASE,
)


def make_name_key(name: str) -> str:
    """Return a lookup key for `name` that ignores case, whitespace and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def normalize_name(title: str) -> str:
    """Return `title` in NFC, without byte-order marks and with whitespace trimmed and collapsed."""
    if title.isascii():
        return " ".join(title.split())
    return " ".join(unicodedata.normalize("NFC", title).replace("\ufeff", "").split())


def casefold_names(names: Iterable[str]) -> set[str]:
    """Return `names` normalised and case-folded, for case-insensitive matching."""
    return {normalize_name(name).casefold() for name in names}


def make_unique_names(header: Sequence[str]) -> list[str]:
    """Return normalised names that differ in more than case, as SQL requires. A repeated `x` becomes `x_2`."""
    titles = [
        ROW_NAME_COLUMN
        if _is_row_name_title(title, index)
        else normalize_name(title) or f"column_{index + 1}"
        for index, title in enumerate(header)
    ]
    reserved_keys = {title.casefold() for title in titles}
    counts: Counter[str] = Counter()
    names = []
    for title in titles:
        key = title.casefold()
        counts[key] += 1
        while counts[key] > 1 and f"{key}_{counts[key]}" in reserved_keys:
            counts[key] += 1
        names.append(title if counts[key] == 1 else f"{title}_{counts[key]}")
    return names


def find_row_name_columns(header: Sequence[str], column_names: Sequence[str]) -> list[str]:
    """Return those of `column_names` whose original title in `header` denotes row names."""
    columns = enumerate(zip(column_names, header, strict=True))
    return [name for index, (name, title) in columns if _is_row_name_title(title, index)]


def _is_row_name_title(title: str, column_index: int) -> bool:
    title = normalize_name(title)
    return bool(ROW_NAME_TITLE.fullmatch(title)) and (column_index == 0 or title != "")


def is_table_file(relative_path: PurePath) -> bool:
    """Return whether a file in a directory or archive is named like a table, and not hidden or a readme."""
    is_auxiliary = any(re.match(r"(?i)[._]|~\$|readme|licen[cs]e", part) for part in relative_path.parts)
    return bool(FILE_SUFFIXES.search(relative_path.name)) and not is_auxiliary


def get_file_stem(path: Path) -> str:
    """Return the file name without known suffixes or the ` (1)` that a browser adds to a second download."""
    return re.sub(r" \(\d+\)$", "", FILE_SUFFIXES.sub("", unicodedata.normalize("NFC", path.name))).strip()


def get_dataset_name(path: Path, options: ImportOptions) -> str:
    """Return `options.dataset`, else a slug of the file name. Raise `InputError` if the slug is empty."""
    if options.dataset:
        return options.dataset
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", get_file_stem(path)))
    slug = "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFC", unaccented).lower()))
    if not slug:
        raise InputError(f"Cannot derive a dataset name from {path.name}. Specify one with --dataset.")
    return slug
