"""`eigenhouse deploy`."""

import argparse

from eigenhouse.configs.settings import Settings
lazy from eigenhouse.flows.deployments import deploy_to_work_pool
lazy from eigenhouse.flows.runtime.environment import configure_environment


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--work-pool", metavar="NAME", required=True, help="A work pool on your Prefect server."
    )


def run_command(arguments: argparse.Namespace, settings: Settings) -> int:
    configure_environment(settings)  # before Prefect is imported
    print("\n".join(deploy_to_work_pool(settings, arguments.work_pool)))
    return 0
