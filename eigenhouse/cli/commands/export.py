"""`eigenhouse export`."""

import argparse
from pathlib import Path

from eigenhouse.cli.outputs import validate_output_path
from eigenhouse.configs.settings import Settings
lazy from eigenhouse.tasks.pipeline.export import export_warehouse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        metavar="PATH",
        type=Path,
        required=True,
        help="An .xlsx file, or a directory for Parquet files.",
    )
    parser.add_argument(
        "--analysis",
        metavar="NAME",
        action="append",
        default=[],
        help="Export only this analysis. May be repeated. Default: every table and view.",
    )


def run_command(arguments: argparse.Namespace, settings: Settings) -> int:
    validate_output_path("--output", arguments.output, settings)
    export_warehouse(settings.paths, arguments.output, arguments.analysis)
    print(arguments.output.absolute())
    return 0
