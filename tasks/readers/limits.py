"""Size limits of input tables. Each is checked before the memory is allocated."""

lazy import pyarrow as pa

from eigenhouse.errors import InputError

MAX_VARIABLES = 2_000
MAX_COLUMNS = MAX_VARIABLES + 100  # allows for ids and labels
MAX_CELLS = 200_000_000
MAX_SHEET_CELLS = 25_000_000  # every cell of a sheet or of space-aligned text becomes a Python object
MAX_DUPLICATED_CELLS = 4_000_000  # a second copy of a larger table is freed at once
MAX_LINE_BYTES = 1 << 20
MAX_DECOMPRESSED_BYTES = 2 << 30
# Real tables compress 3 to 30 times.
MAX_COMPRESSION_RATIO = 200
RATIO_EXEMPT_BYTES = 32 << 20  # up to this decompressed size, any ratio is allowed


def check_shape(row_count: int, column_count: int, location: str, max_cells: int = MAX_CELLS) -> None:
    """Raise `InputError` if the table at `location` exceeds `MAX_COLUMNS` or `max_cells`."""
    if column_count > MAX_COLUMNS:
        raise build_variable_limit_error(column_count, location)
    if row_count * column_count > max_cells:
        raise InputError(f"{location} has more than {max_cells:,} cells, the limit. Remove rows or columns.")


def build_variable_limit_error(column_count: int, location: str) -> InputError:
    """Return the error for a table whose `column_count` exceeds `MAX_VARIABLES`."""
    return InputError(
        f"{location} has {column_count:,} columns, and the limit is {MAX_VARIABLES:,} variables. Remove columns."
    )


def check_decompressed_size(decompressed_bytes: int, compressed_bytes: int, location: str) -> None:
    """Raise `InputError` if `MAX_DECOMPRESSED_BYTES` or `MAX_COMPRESSION_RATIO` is exceeded."""
    if decompressed_bytes > MAX_DECOMPRESSED_BYTES:
        raise InputError(
            f"{location} decompresses to more than {MAX_DECOMPRESSED_BYTES >> 30} GB, the limit. "
            "Save it uncompressed."
        )
    if decompressed_bytes > max(RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * compressed_bytes):
        raise InputError(
            f"{location} decompresses to more than {MAX_COMPRESSION_RATIO} times its size, the limit. "
            "If it is a valid table, save it as an uncompressed CSV file."
        )


def release_arrow_memory(cell_count: int) -> None:
    """After a table of `cell_count` cells was freed, empty Arrow's pool, whose memory numpy cannot reuse."""
    if cell_count > MAX_DUPLICATED_CELLS:
        pa.default_memory_pool().release_unused()
