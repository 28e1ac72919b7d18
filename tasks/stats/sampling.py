"""Hash-based sampling that is invariant to row order."""

import numpy as np

from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.stats.chunks import split_rows

SPLITMIX64_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))  # (shift, multiplier)


def hash_rows(values: FloatArray, seed: int = 1) -> FloatArray:
    """Return a uniform pseudorandom key in (0, 1) per row, a function of only the row's bits and `seed`."""
    multipliers = np.random.default_rng(seed).integers(2**63, size=values.shape[1], dtype=np.uint64) * 2 + 1
    hashes = np.empty(len(values), dtype=np.uint64)
    for rows in split_rows(len(values), 2 * values.shape[1]):
        bits = np.add(values[rows], 0.0, dtype=float).view(np.uint64)  # -0.0 becomes 0.0
        bits ^= bits >> 31  # round numbers differ only in their high bits, which the product would lose
        hashes[rows] = bits @ multipliers
    for shift, multiplier in SPLITMIX64_ROUNDS:
        hashes ^= hashes >> shift
        hashes *= multiplier
    return ((hashes >> 12) + 0.5) / 2**52
