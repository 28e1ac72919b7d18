"""`eigenhouse accept`."""

import argparse

from eigenhouse.cli.options import parse_date
from eigenhouse.configs.settings import Settings
lazy from eigenhouse.tasks.pipeline.accept import accept_values
lazy from eigenhouse.tasks.pipeline.run_log import get_failed_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="The source of the quarantined value.")
    parser.add_argument("date", metavar="DATE", type=parse_date, help="Its date, as YYYY-MM-DD.")
    parser.add_argument(
        "item", metavar="ITEM", nargs="?", help="Its tenor or ticker. Default: all of that date."
    )


def run_command(arguments: argparse.Namespace, settings: Settings) -> int:
    return (
        1 if get_failed_runs(accept_values(settings, arguments.source, arguments.date, arguments.item)) else 0
    )
