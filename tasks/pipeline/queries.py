"""Reads a user's query as the input of an analysis."""

lazy import duckdb

from eigenhouse.configs.analysis import Options
from eigenhouse.errors import InputError
from eigenhouse.tasks.preprocessing.inputs import read_frame
from eigenhouse.tasks.readers.analysis_input import AnalysisInput
from eigenhouse.warehouse.connection import Connection
from eigenhouse.warehouse.queries import validate_query


def read_query(connection: Connection, query: str, options: Options) -> AnalysisInput:
    """Run `query`, and read its result as `read_frame` does. Raise `InputError` if it writes or fails."""
    validate_query(query)
    try:
        frame = connection.execute(query).df()
    except duckdb.Error as error:
        raise InputError(f"The query failed: {error}") from None
    # Without an id column, rows are numbered from 1, as a file's are.
    return read_frame(frame.set_axis(range(1, len(frame) + 1)), options)
