"""Hashes a response or a file, without holding the file in memory."""

import hashlib

from eigenhouse.tasks.readers.content import Content, iter_blocks


def compute_sha256(content: Content) -> str:
    """Return the hexadecimal SHA-256 of `content`."""
    digest = hashlib.sha256()
    for block in iter_blocks(content):
        digest.update(block)
    return digest.hexdigest()
