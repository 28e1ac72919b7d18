"""`eigenhouse run`."""

import argparse

from eigenhouse.cli.options import parse_date
from eigenhouse.configs.settings import Settings
from eigenhouse.tasks.sources.registry import get_source, get_source_names
lazy from eigenhouse.flows.runtime.launcher import launch_flow
lazy from eigenhouse.tasks.pipeline.synthetic_guard import require_real_home


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        metavar="SOURCE",
        nargs="*",
        help=f"Any of {', '.join(get_source_names())}, or your own. Default: the enabled sources.",
    )
    parser.add_argument(
        "--since", metavar="DATE", type=parse_date, help="Fetch again from this date (YYYY-MM-DD)."
    )
    parser.add_argument("--refit", action="store_true", help="Also refit unchanged analyses.")


def run_command(arguments: argparse.Namespace, settings: Settings) -> int:
    for name in arguments.sources:
        get_source(settings, name)  # fails before a server is started
    # Each load checks this too, so other homes skip a connection that would delay the server's start.
    if settings.paths.synthetic_files_directory.exists():
        require_real_home(settings.paths)
    parameters = {"sources": arguments.sources or None, "since": arguments.since, "refit": arguments.refit}
    return 0 if launch_flow(settings, settings.paths, "refresh", **parameters) else 1
