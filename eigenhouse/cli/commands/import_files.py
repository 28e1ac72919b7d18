"""`eigenhouse import`."""

import argparse
from pathlib import Path

from eigenhouse.cli.options import add_section_options, parse_section_options
from eigenhouse.configs.reading import ImportOptions
from eigenhouse.configs.settings import Settings
from eigenhouse.tasks.sources.registry import get_source
lazy from eigenhouse.tasks.pipeline.fit import refit_analyses
lazy from eigenhouse.tasks.pipeline.freshness import mark_refresh
lazy from eigenhouse.tasks.pipeline.load import import_files
lazy from eigenhouse.tasks.pipeline.run_log import get_failed_runs, get_loaded_sources
lazy from eigenhouse.tasks.pipeline.synthetic_guard import require_real_home


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="The source that the files belong to.")
    parser.add_argument(
        "files", metavar="FILE", nargs="+", type=Path, help="If one is rejected, none is stored."
    )
    add_section_options(parser, ImportOptions)


def run_command(arguments: argparse.Namespace, settings: Settings) -> int:
    options = parse_section_options(arguments, ImportOptions)
    source = get_source(settings, arguments.source)
    require_real_home(settings.paths)
    with mark_refresh(settings.paths):
        runs = import_files(settings, source.name, [(path, options) for path in arguments.files])
        failed_runs = get_failed_runs(runs[-1:])
        # Earlier staged rows were stored even if this import failed.
        source_names = get_loaded_sources(runs[:-1] if failed_runs else runs)
        if source_names:
            failed_runs += get_failed_runs(refit_analyses(settings, source_names))
    return 1 if failed_runs else 0
