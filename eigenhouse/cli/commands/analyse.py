"""`eigenhouse analyse`."""

import argparse
import logging
from pathlib import Path

from eigenhouse.cli.options import add_section_options, parse_section_options
from eigenhouse.cli.outputs import validate_output_path
from eigenhouse.cli.startup import preload_modules
from eigenhouse.configs.analysis import AdHocOptions, Options
from eigenhouse.configs.reading import ReadOptions
from eigenhouse.configs.settings import Settings
from eigenhouse.errors import SettingsError
lazy from eigenhouse.tasks.pipeline.adhoc import create_adhoc_job, fit_and_store
lazy from eigenhouse.tasks.pipeline.queries import read_query
lazy from eigenhouse.tasks.preprocessing.inputs import read_files
lazy from eigenhouse.tasks.readers.analysis_input import AnalysisInput
lazy from eigenhouse.tasks.report.render import write_report
lazy from eigenhouse.text.blocks import render_text
lazy from eigenhouse.text.json_summary import format_json
lazy from eigenhouse.text.summary import build_summary
lazy from eigenhouse.warehouse.connection import open_read_only

logger = logging.getLogger(__name__)

GROUP_TITLES = {
    ReadOptions.__struct_fields__[0]: "reading files",
    "id": "rows and columns",
    "transform": "preprocessing",
    "correlation": "estimation and uncertainty",
    "components": "principal components",
    "curve": "yield curves",
    "factors": "factor analysis",
    "target": "regression on components",
    "clusters": "k-means",
    "rolling": "rolling windows and periods",
    "seed": "seed and stored fits",
}
EXAMPLES = """examples:
  eigenhouse analyse cars.csv --factors auto --clusters 3
  eigenhouse analyse prices.xlsx --transform log-return --no-scale --rolling window --name returns
  eigenhouse analyse curve.csv --transform diff --multiply 100 --unit bp --no-scale --name swaps
  eigenhouse analyse survey.sav --correlation polychoric --factors 5 --rotation oblimin --bootstrap 500
  eigenhouse analyse new_cars.csv --score-on cars --format json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTION ...] (FILE ... | --query SQL)"
    parser.epilog, parser.formatter_class = EXAMPLES, argparse.RawDescriptionHelpFormatter
    parser.add_argument(
        "files",
        metavar="FILE",
        nargs="*",
        type=Path,
        help="A text, Excel, Parquet, Feather, R, SPSS or Stata table. Several are stacked or joined on their id.",
    )
    parser.add_argument(
        "--query", metavar="SQL", help="Analyse this query on the warehouse instead of a file."
    )
    parser.add_argument("--report", metavar="FILE", type=Path, help="Also write this analysis's HTML report.")
    parser.add_argument(
        "--format",
        choices=("table", "json"),
        default="table",
        help="json has every result table that is not per-row.",
    )
    add_section_options(parser, AdHocOptions, GROUP_TITLES)


def run_command(arguments: argparse.Namespace, settings: Settings) -> int:
    options = parse_section_options(arguments, AdHocOptions)
    if bool(arguments.files) == bool(arguments.query):
        raise SettingsError("Specify either a file or --query.")
    if arguments.report and options.name is None:
        raise SettingsError("--report reads the stored results, so it requires --name.")
    if arguments.report:
        validate_output_path("--report", arguments.report, settings, arguments.files)
    storage_modules = () if options.name is None else ("duckdb",)

    def read_input(options: Options) -> AnalysisInput:
        if arguments.files:
            preload_modules("pandas", "scipy.special", *storage_modules)
            return read_files(arguments.files, options)
        with open_read_only(settings.paths) as connection:
            return read_query(connection, arguments.query, options)

    job = create_adhoc_job(options, read_input)
    result = job.fit() if options.name is None else fit_and_store(settings, job, is_query=not arguments.files)
    print(
        format_json(job.name, result)
        if arguments.format == "json"
        else render_text(build_summary(job.name, result))
    )
    if options.name is None:
        logger.info("Nothing was stored. --name stores the results as tables.")
    if arguments.report:
        write_report(settings, arguments.report, [job.name])
        logger.info("Wrote %s", arguments.report)
    return 0
