"""Selects one table from a file that can contain several."""

import logging
from collections.abc import Mapping

from eigenhouse.errors import InputError

logger = logging.getLogger(__name__)

# A table with this many times fewer cells than the largest is treated as notes.
NOTES_SIZE_RATIO = 10


def select_table(
    shapes: Mapping[str, tuple[int, int]], requested_name: str | None, location: str, noun: str
) -> str:
    """Return the key of `shapes` that matches `requested_name`, or else the only table that is not notes.

    `shapes` gives each table's (rows, columns), and `noun` is the format's term for a table, such as
    `sheet`. Raise `InputError` if there is no match or the choice is ambiguous.
    """
    if not shapes:
        raise InputError(f"{location} contains no table.")
    listing = ", ".join(map(repr, shapes))
    if requested_name is not None:
        for name in sorted(shapes, key=lambda name: name != requested_name):  # an exact match has priority
            if name.strip().casefold() == requested_name.strip().casefold():
                return name
        raise InputError(
            f"{location} has no {noun} {requested_name!r} with a table. Set --sheet to one of {listing}."
        )
    sizes = {name: height * width for name, (height, width) in shapes.items() if width > 1}
    candidates = [name for name, size in sizes.items() if size * NOTES_SIZE_RATIO >= max(sizes.values())]
    candidates = candidates or [*shapes]
    if len(candidates) > 1:
        raise InputError(f"{location} contains multiple tables: {listing}. Select one with --sheet.")
    if len(shapes) > 1:
        logger.info("%s: reading the %s %r; select another with --sheet", location, noun, candidates[0])
    return candidates[0]
