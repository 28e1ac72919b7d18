"""`eigenhouse remove`."""

import argparse

from eigenhouse.configs.settings import Settings
lazy from eigenhouse.tasks.pipeline.remove import remove_named
lazy from eigenhouse.tasks.pipeline.run_log import get_failed_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="The dataset or analysis.")
    parser.add_argument(
        "--from",
        dest="scope",
        metavar="SOURCE",
        help="The source or `analyses`, to disambiguate NAME.",
    )


def run_command(arguments: argparse.Namespace, settings: Settings) -> int:
    return 1 if get_failed_runs(remove_named(settings, arguments.name, arguments.scope)) else 0
