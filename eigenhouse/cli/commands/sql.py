"""`eigenhouse sql`."""

import argparse
import logging
import sys
from pathlib import Path
lazy import shutil
lazy import tempfile

from eigenhouse.cli.outputs import validate_output_path
from eigenhouse.configs.settings import Settings
from eigenhouse.errors import SettingsError
from eigenhouse.tasks.pipeline.reading import open_for_queries
from eigenhouse.text.tables import format_table
from eigenhouse.warehouse.connection import has_synthetic_data
from eigenhouse.warehouse.export import cast_for_display, write_relation
from eigenhouse.warehouse.filesystem import write_atomically
from eigenhouse.warehouse.queries import list_query_files, validate_query
lazy from eigenhouse.warehouse.workbook import write_workbook

logger = logging.getLogger(__name__)

OUTPUT_FORMATS = ("csv", "json", "parquet", "xlsx")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", metavar="QUERY", help="DuckDB SQL, or - to read it from standard input.")
    destination = parser.add_mutually_exclusive_group()
    destination.add_argument(
        "--format", choices=("table", "csv", "json"), default="table", help="json is one array of objects."
    )
    destination.add_argument(
        "--output",
        metavar="FILE",
        type=Path,
        help="Write a .csv, .json, .parquet or .xlsx file instead of printing.",
    )


def run_command(arguments: argparse.Namespace, settings: Settings) -> int:
    query = sys.stdin.read() if arguments.query == "-" else arguments.query
    file_format = (
        _get_output_format(arguments.output, query, settings) if arguments.output else arguments.format
    )
    validate_query(query)
    with open_for_queries(settings.paths) as connection:
        if has_synthetic_data(connection):
            logger.info("This warehouse holds synthetic data.")
        relation = connection.sql(query)
        if relation is None:
            return 0
        if arguments.output:
            with write_atomically(arguments.output) as path:
                if file_format == "xlsx":
                    write_workbook(path, [("result", relation)])
                else:
                    write_relation(connection, relation, path, file_format)
            logger.info("Wrote %s", arguments.output)
        elif file_format == "table":
            print(format_table(relation.columns, cast_for_display(relation).fetchall()))
        else:
            # DuckDB serializes faster than Python, and a query that fails midway prints nothing.
            with tempfile.TemporaryDirectory() as directory:
                write_relation(connection, relation, path := Path(directory, "result"), file_format)
                with path.open("rb") as result:
                    shutil.copyfileobj(result, sys.stdout.buffer)
    return 0


def _get_output_format(path: Path, query: str, settings: Settings) -> str:
    validate_output_path("--output", path, settings, list_query_files(query))
    if (file_format := path.suffix.lower().removeprefix(".")) not in OUTPUT_FORMATS:
        raise SettingsError(f"--output must end in .{', .'.join(OUTPUT_FORMATS)}, not {path.name!r}.")
    return file_format
