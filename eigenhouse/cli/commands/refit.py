"""`eigenhouse refit`."""

import argparse

from eigenhouse.configs.settings import Settings
lazy from eigenhouse.tasks.pipeline.fit import refit_named
lazy from eigenhouse.tasks.pipeline.run_log import get_failed_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "analyses", metavar="ANALYSIS", nargs="*", help="The configured analyses to refit. Default: all."
    )
    parser.add_argument(
        "--force", action="store_true", help="Also refit analyses whose input and settings are unchanged."
    )


def run_command(arguments: argparse.Namespace, settings: Settings) -> int:
    return 1 if get_failed_runs(refit_named(settings, arguments.analyses, force=arguments.force)) else 0
