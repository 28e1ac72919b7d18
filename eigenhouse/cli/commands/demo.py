"""`eigenhouse demo`."""

import argparse
import shlex

from eigenhouse.configs.settings import Settings
from eigenhouse.text.tables import format_table
lazy from eigenhouse.flows.runtime.launcher import launch_flow
lazy from eigenhouse.tasks.demo.home import EXAMPLE_QUERY, read_demo_results


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The demo has only the global options."""


def run_command(arguments: argparse.Namespace, settings: Settings) -> int:
    paths = settings.paths.demo
    if not launch_flow(settings, paths, "demo"):
        return 1
    for title, rows in read_demo_results(paths).items():
        table = format_table(list(rows[0]), (list(row.values()) for row in rows), decimals=3)
        print(f"{title} (synthetic data)\n{table}\n")
    if paths.report.exists():
        print(f"The report, on the same synthetic data: {paths.report}\n")
    print(f'Try:\neigenhouse sql --home {shlex.quote(str(paths.root))} "{EXAMPLE_QUERY}"')
    return 0
