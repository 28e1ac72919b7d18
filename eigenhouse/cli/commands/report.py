"""`eigenhouse report`."""

import argparse
from pathlib import Path

from eigenhouse.cli.outputs import validate_output_path
from eigenhouse.configs.settings import Settings
lazy from eigenhouse.tasks.report.render import write_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output", metavar="FILE", type=Path, default=Path("report.html"), help="Default: report.html."
    )
    parser.add_argument(
        "--analysis",
        metavar="NAME",
        action="append",
        default=[],
        help="Show only this analysis. May be repeated.",
    )


def run_command(arguments: argparse.Namespace, settings: Settings) -> int:
    validate_output_path("--output", arguments.output, settings)
    write_report(settings, arguments.output, arguments.analysis)
    print(arguments.output.absolute())
    return 0
