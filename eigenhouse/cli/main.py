"""Parses the command line. Only the selected command's module is imported, so light commands start quickly."""

import argparse
import gc
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NamedTuple
lazy from importlib.metadata import version

from eigenhouse.cli import interrupts
from eigenhouse.cli.startup import configure_process
from eigenhouse.errors import describe_error
lazy from eigenhouse.configs.loader import CONFIG_VARIABLE, HOME_VARIABLE
lazy from eigenhouse.imports import defer_unused_submodules
lazy from eigenhouse.tasks.pipeline.settings import load_validated_settings


class Command(NamedTuple):
    """`module_name` has `add_arguments(parser)` and `run_command(arguments, settings) -> exit code`.

    Without `needs_settings`, it is `run_command(arguments)`, and works even if the settings are invalid.
    `fits_models` marks a command that imports scipy in this process.
    """

    module_name: str
    description: str
    needs_settings: bool = True
    fits_models: bool = False


COMMANDS = {
    "init": Command("init", "Write a commented eigenhouse.toml and .env.", needs_settings=False),
    "run": Command("run", "Fetch new rows and refit the changed analyses, as a Prefect flow."),
    "demo": Command("demo", "Run the flow on synthetic data, offline, in a separate home."),
    "import": Command("import_files", "Load saved files, then refit.", fits_models=True),
    "replay": Command("replay", "Parse the cached responses again, offline, then refit.", fits_models=True),
    "refit": Command("refit", "Refit the changed analyses without fetching.", fits_models=True),
    "accept": Command("accept", "Release a quarantined value, then refit.", fits_models=True),
    "remove": Command("remove", "Delete a dataset or an ad-hoc analysis."),
    "analyse": Command(
        "analyse", "Fit models to any table and print a summary. --name stores the results.", fits_models=True
    ),
    "sql": Command("sql", "Run a read-only query."),
    "status": Command("status", "Show freshness, last runs and rejected rows. Exits 1 on any problem."),
    "report": Command("report", "Write a self-contained HTML report."),
    "export": Command("export", "Write results as an Excel workbook or as Parquet files."),
    "serve": Command("serve", "Run the Prefect server, its UI and the schedules until stopped."),
    "deploy": Command("deploy", "Deploy the scheduled flows to your own Prefect server and work pool."),
    "completion": Command("completion", "Print a shell completion script.", needs_settings=False),
}


def build_parser(argv: Sequence[str]) -> argparse.ArgumentParser:
    """Return the parser, with the options of only those commands that occur in `argv`."""
    global_options = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    global_options.add_argument("--home", metavar="DIRECTORY", help="The directory of the warehouse.")
    global_options.add_argument("--config", metavar="FILE", help="Read FILE instead of ./eigenhouse.toml.")
    global_options.add_argument("--verbose", action="store_true", help="Log at debug level, with tracebacks.")
    parser = argparse.ArgumentParser(
        prog="eigenhouse", description="Keeps factor models fresh in a DuckDB file.", parents=[global_options]
    )
    package_version = version("eigenhouse") if "--version" in argv else ""  # the lookup is slow
    parser.add_argument("--version", action="version", version=f"eigenhouse {package_version}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (module_name, description, *_) in COMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=description, description=description, parents=[global_options]
        )
        if name in argv:
            module = import_module(f"eigenhouse.cli.commands.{module_name}")
            module.add_arguments(subparser)
            subparser.set_defaults(handler=module.run_command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` and return its exit code."""
    argv = sys.argv[1:] if argv is None else argv
    logger = _configure_logging()
    try:
        arguments = build_parser(argv).parse_args(argv)
        if "verbose" in arguments:
            logger.setLevel(logging.DEBUG)
        # Set in the environment, so that child processes inherit them.
        if "config" in arguments:
            os.environ[CONFIG_VARIABLE] = arguments.config
        if "home" in arguments:
            os.environ[HOME_VARIABLE] = arguments.home
        if COMMANDS[arguments.command].fits_models:
            defer_unused_submodules()
        if COMMANDS[arguments.command].needs_settings:
            exit_code = arguments.handler(arguments, load_validated_settings())
        else:
            exit_code = arguments.handler(arguments)
        sys.stdout.flush()
        return exit_code
    except BrokenPipeError:  # the consumer, such as `head`, closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (KeyboardInterrupt, Exception) as error:
        if (
            isinstance(error, KeyboardInterrupt) or interrupts.was_interrupted()
        ):  # DuckDB and imports convert the exception
            return interrupts.report_interrupt()
        logger.error("%s", describe_error(error))
        return 1


def run_program() -> int:
    """The console entry point: `main` with process-wide tuning."""
    configure_process()
    try:
        return main()
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # at exit, KeyboardInterrupt would print a traceback
        gc.freeze()  # skips the collection at interpreter exit


class _StderrHandler(logging.StreamHandler):
    """Looks up `sys.stderr` for each record, because a progress bar replaces it to print above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        self.stream = sys.stderr
        super().emit(record)


def _configure_logging() -> logging.Logger:
    logger = logging.getLogger("eigenhouse")
    logger.handlers = [_StderrHandler()]
    logger.setLevel(logging.INFO)
    logger.propagate = False
    return logger
