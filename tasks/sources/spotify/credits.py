"""Extraction of the primary artist from an export's list of artists."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from eigenhouse.tasks.readers.names import make_name_key
from eigenhouse.tasks.readers.raw_table import RawTable

LIST_HEADER_PATTERN = re.compile(r"artists|artistnames")
# Semicolons this rare beside commas belong to names, as in `Rock &amp; Roll`.
MAX_STRAY_SEMICOLON_SHARE = 0.2
LIST_LITERAL_PATTERN = r"""^\[(?:'([^']*)'|"([^"]*)").*\]$"""
# Any comma but Exportify's `\,` and those of `10,000 Maniacs`, `Hank Williams, Jr.` and `Tyler, The Creator`.
COMMA_PATTERN = re.compile(r"(?i)(?<!\\),(?!\d{3}\b| (?:jr|sr|inc|the creator)\b)")
# The remainder of a band's name, as in `Earth, Wind & Fire` and `Crosby, Stills, Nash & Young`.
BAND_REMAINDER_PATTERN = re.compile(r"(?: \w+,)* \w+ (?:&|and) \w+(?=,|$)")


def extract_first_artists(table: RawTable, columns: Mapping[str, str]) -> pd.Series:
    """Return the first artist of each row.

    A row's artist ids or artist count decide whether its cell is a list. Without them, a plural header does.
    """
    cells = table.get_column(columns["artist"]).parse_text()
    artists = cells.str.replace(LIST_LITERAL_PATTERN, r"\1\2", regex=True)
    is_plural = bool(LIST_HEADER_PATTERN.search(make_name_key(columns["artist"])))
    counts = _count_artists(table, columns)
    is_list = (counts.gt(1) | (counts.isna() & is_plural)) & (artists == cells)
    semicolon_count, comma_count = ((is_list & artists.str.contains(mark)).sum() for mark in ";,")
    if semicolon_count > MAX_STRAY_SEMICOLON_SHARE * comma_count:
        artists = artists.mask(is_list, artists.str.replace(r"(.);.*", r"\1", regex=True))
    else:
        is_list &= artists.str.contains(",")
        first_artists = list(map(_split_first_artist, artists[is_list], counts[is_list], strict=True))
        artists.update(pd.Series(first_artists, artists.index[is_list], dtype="str"))
    return artists.str.replace("\\,", ",").str.strip()


def _count_artists(table: RawTable, columns: Mapping[str, str]) -> pd.Series:
    """Return each row's number of artists, or NaN if the table does not state it."""
    if "artist_count" in columns:
        return pd.Series(table.get_column(columns["artist_count"]).parse_numbers().values)
    if "artist_id" in columns:
        counts = table.get_column(columns["artist_id"]).parse_text().str.count("[,;]").astype(float) + 1
        # A singular column, such as `artist_id`, may hold only the first artist's id.
        if counts.max() > 1 or re.search("ids|uris|artists", make_name_key(columns["artist_id"])):
            return counts
    return pd.Series(np.nan, range(len(table)))


def _split_first_artist(credits: str, artist_count: float) -> str:
    commas = [match.start() for match in COMMA_PATTERN.finditer(credits)]
    if commas and len(commas) + 1 != artist_count:
        # A writer that joins with a bare comma leaves the space only after a comma within a name.
        if bare_commas := [index for index in commas if not credits.startswith(", ", index)]:
            commas = bare_commas
        elif band := BAND_REMAINDER_PATTERN.match(credits, commas[0] + 1):
            commas = [index for index in commas if index >= band.end()]
    return credits[: commas[0]] if commas else credits
