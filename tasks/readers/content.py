"""Access to a file's bytes: opening, decompression and transcoding to UTF-8."""

import bz2
import codecs
import gzip
import io
import logging
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
lazy from charset_normalizer import from_bytes

from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.limits import MAX_LINE_BYTES, check_decompressed_size

logger = logging.getLogger(__name__)

# An uncompressed file stays on disk, so that its bytes and its parsed values are never both in memory.
type Content = Path | bytes

BLOCK_BYTES = 1 << 18
DECOMPRESSORS: dict[tuple[bytes, ...], Callable[[BinaryIO], io.BufferedIOBase]] = {
    (b"\x1f\x8b",): gzip.open,
    tuple(b"BZh%d1AY" % level for level in range(1, 10)): bz2.open,
    (b"\xfd7zXZ",): lzma.open,
    (b"\x28\xb5\x2f\xfd",): zstd.open,
}
# What spreadsheets and editors write, most common first. Without this filter, short text matches too many.
CANDIDATE_ENCODINGS = [
    "utf_16", "cp1252", "cp1250", "cp1251", "cp932", "gb18030", "cp949", "utf_16_le", "utf_16_be", "utf_32",
]  # fmt: skip


def open_content(content: Content) -> BinaryIO:
    """Open `content` as a binary stream. Raise `InputError` if the file cannot be opened."""
    if isinstance(content, bytes):
        return io.BytesIO(content)
    try:
        return content.open("rb")
    except OSError as error:
        raise InputError(f"{content} cannot be opened: {error.strerror}. Check the path.") from None


def open_arrow_stream(content: Content) -> pa.NativeFile:
    """Open `content` as a seekable Arrow stream."""
    return pa.BufferReader(content) if isinstance(content, bytes) else pa.OSFile(bytes(content))


def get_size(content: Content) -> int:
    """Return the size of `content` in bytes."""
    return len(content) if isinstance(content, bytes) else content.stat().st_size


def read_bytes(content: Content, size: int = -1, offset: int = 0) -> bytes:
    """Read up to `size` bytes (default: all) from `offset`. Raise `InputError` if opening fails."""
    with open_content(content) as stream:
        if offset:
            stream.seek(offset)
        return stream.read(size)


def iter_blocks(content: Content) -> Iterator[bytes]:
    """Yield blocks that end on a character boundary: a line end, or an even offset in UTF-16."""
    with open_content(content) as stream:
        while block := stream.read(BLOCK_BYTES):
            yield block if b"\0" in block[:64] else block + stream.readline(MAX_LINE_BYTES)


def decompress(content: Content, location: str) -> Content:
    """Remove gzip, bzip2, xz or Zstandard compression from `content`, if it has any.

    Raise `InputError` if the data is corrupt or exceeds a size limit.
    """
    if isinstance(content, Path) and content.is_fifo():
        content = read_bytes(content)  # a pipe can be read only once
    prefix = read_bytes(content, 8)
    open_decompressor = next(
        (opener for signatures, opener in DECOMPRESSORS.items() if prefix.startswith(signatures)), None
    )
    if open_decompressor is None:
        return content
    decompressed = io.BytesIO()
    try:
        with open_content(content) as compressed, open_decompressor(compressed) as stream:
            while block := stream.read(BLOCK_BYTES):
                decompressed.write(block)
                check_decompressed_size(decompressed.tell(), compressed.tell(), location)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        raise InputError(
            f"{location} is truncated or corrupt ({error}). Save or download it again."
        ) from None
    return decompressed.getvalue()


def transcode_to_utf8(
    content: Content, location: str, encoding: str | None, block_count: int | None = None
) -> Content:
    """Convert `content` to UTF-8. If `encoding` is None, it is detected in `block_count` blocks (default: all).

    UTF-8 content is returned unchanged and unvalidated. Raise `InputError` if the encoding is unknown
    or undetectable, or if decoding fails.
    """
    encoding = encoding or _detect_encoding(islice(iter_blocks(content), block_count), location)
    try:
        if codecs.lookup(encoding).name == "utf-8":
            return content
        return read_bytes(content).decode(encoding).encode()
    except LookupError:
        raise InputError(f"--encoding {encoding} is not a text encoding. Try utf-8 or cp1252.") from None
    except UnicodeError:
        raise build_decoding_error(location, encoding) from None


def build_decoding_error(location: str, encoding: str = "UTF-8") -> InputError:
    """Return the error for content that is not valid in `encoding`."""
    return InputError(
        f"{location} is not valid {encoding} text. Specify its encoding, as in --encoding cp1250."
    )


def _detect_encoding(blocks: Iterator[bytes], location: str) -> str:
    """Inspect only the first block that is not UTF-8, so that a large file is never decoded in full."""
    block = next((block for block in blocks if not _is_utf8(block)), None)
    if block is None:
        return "utf-8"
    non_ascii_cells = (cell for cell in re.split(rb'[,;\t\r\n"]', block) if not cell.isascii())
    sample = block if b"\0" in block else b" ".join(non_ascii_cells)
    matches = from_bytes(sample, cp_isolation=CANDIDATE_ENCODINGS, threshold=0.5, preemptive_behaviour=False)
    if not matches:
        raise InputError(
            f"{location} is not a CSV, Excel, Parquet or R file. "
            "If it is text, specify its encoding with --encoding."
        )
    best_match = min(
        matches,
        key=lambda match: (match.chaos, -match.coherence, _rank_encodings(match.could_be_from_charset)),
    )
    logger.info("%s: detected the encoding %s; override it with --encoding", location, best_match.encoding)
    return best_match.encoding


def _rank_encodings(encodings: list[str]) -> int:
    ranks = (CANDIDATE_ENCODINGS.index(name) for name in encodings if name in CANDIDATE_ENCODINGS)
    return min(ranks, default=len(CANDIDATE_ENCODINGS))


def _is_utf8(block: bytes) -> bool:
    is_valid = block.isascii() or block.decode(errors="ignore").encode() == block
    return is_valid and block.count(b"\0", 0, 64) < 2
