"""Parquet and Feather files, parsed by Arrow."""

import pyarrow as pa
import pyarrow.parquet as pq

from eigenhouse.configs.reading import ReadOptions
from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.content import Content, get_size, open_arrow_stream
from eigenhouse.tasks.readers.limits import check_decompressed_size, check_shape
from eigenhouse.tasks.readers.raw_table import RawTable
from eigenhouse.tasks.readers.typed import build_typed_table


def read_parquet(content: Content, location: str, options: ReadOptions) -> RawTable:
    """Read a Parquet file. Raise `InputError` if it is corrupt or exceeds a size limit."""
    try:
        with open_arrow_stream(content) as stream:
            metadata = pq.read_metadata(stream)
            check_shape(metadata.num_rows, metadata.num_columns, location)
            row_groups = map(metadata.row_group, range(metadata.num_row_groups))
            check_decompressed_size(
                sum(group.total_byte_size for group in row_groups), get_size(content), location
            )
            # Text stays dictionary-encoded until its decoded size has been checked.
            column_paths = [metadata.schema.column(index).path for index in range(metadata.num_columns)]
            table = pq.ParquetFile(stream, metadata=metadata, read_dictionary=column_paths).read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{location} cannot be read as Parquet ({error}). Save or download it again."
        ) from None
    return build_typed_table(table, location, options)


def read_feather(content: Content, location: str, options: ReadOptions) -> RawTable:
    """Read a Feather (Arrow IPC) file. Raise `InputError` if it is corrupt or exceeds a size limit."""
    batches, row_count, decoded_bytes = [], 0, 0
    try:
        with open_arrow_stream(content) as stream:
            reader = pa.ipc.open_file(stream)
            for batch in map(reader.get_batch, range(reader.num_record_batches)):
                batches.append(batch)
                row_count, decoded_bytes = row_count + batch.num_rows, decoded_bytes + batch.nbytes
                check_shape(row_count, batch.num_columns, location)
                check_decompressed_size(decoded_bytes, get_size(content), location)
            table = pa.Table.from_batches(batches, reader.schema)
            table.validate(full=True)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{location} cannot be read as Feather ({error}). Save or download it again."
        ) from None
    return build_typed_table(table, location, options)
