"""`eigenhouse replay`."""

import argparse

from eigenhouse.configs.settings import Settings
from eigenhouse.tasks.sources.registry import get_source
lazy from eigenhouse.tasks.pipeline.fit import refit_analyses
lazy from eigenhouse.tasks.pipeline.freshness import mark_refresh
lazy from eigenhouse.tasks.pipeline.load import replay_source
lazy from eigenhouse.tasks.pipeline.run_log import get_failed_runs, get_loaded_sources


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="The source whose cached responses to parse.")


def run_command(arguments: argparse.Namespace, settings: Settings) -> int:
    source = get_source(settings, arguments.source)
    with mark_refresh(settings.paths):
        runs = replay_source(settings, source.name)
        fit_runs = refit_analyses(settings, get_loaded_sources(runs))
    return 1 if get_failed_runs([runs[-1], *fit_runs]) else 0
