"""A pseudorandom order of rows that is invariant to their input order."""

import numpy as np

from eigenhouse.arrays import FloatArray, IntArray
from eigenhouse.tasks.stats.sampling import hash_rows


def shuffle_rows(values: FloatArray, seed: int, keys: FloatArray | None) -> tuple[IntArray, FloatArray]:
    """Return the row indices in key order, and those rows' keys. `keys` in (0, 1) default to a hash of `values`.

    Duplicate rows share a key, so a sample of the lowest keys would contain all or none of them. Each further
    duplicate's key is therefore advanced by the golden ratio, modulo 1.
    """
    order, keys = _sort_keys(_hash_rounded_rows(values, seed) if keys is None else keys)
    duplicates = np.flatnonzero(keys[1:] == keys[:-1]) + 1
    duplicate_ranks = duplicates - keys.searchsorted(keys[duplicates])
    keys[duplicates] = (keys[duplicates] + duplicate_ranks * (5**0.5 - 1) / 2) % 1
    return order, keys


def _sort_keys(keys: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return the indices that sort the positive `keys`, and the sorted keys, twice as fast as `argsort`."""
    index_mask = (1 << len(keys).bit_length()) - 1
    packed = keys.view(np.int64) & ~index_mask  # the lowest bits of each key hold its index
    packed |= np.arange(len(keys))
    packed.view(float).sort()
    order = np.bitwise_and(packed, index_mask, out=packed)
    sorted_keys = keys[order]
    if (sorted_keys[1:] < sorted_keys[:-1]).any():  # some keys differ only in those bits
        order = order[sorted_keys.argsort(kind="stable")]
        sorted_keys = keys[order]
    return order, sorted_keys


def _hash_rounded_rows(values: FloatArray, seed: int) -> FloatArray:
    """Hash computed values, such as scaled columns, whose low bits depend on the order of summation."""
    rounded = values - values.min()
    rounded *= np.pi * 1e7 / (rounded.max() or 1)
    return hash_rows(np.rint(rounded, out=rounded), seed)
