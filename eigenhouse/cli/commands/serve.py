"""`eigenhouse serve`."""

import argparse

from eigenhouse.configs.settings import Settings
lazy from eigenhouse.flows.runtime.supervisor import serve_deployments
lazy from eigenhouse.tasks.pipeline.synthetic_guard import require_real_home


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The port and the schedules are settings."""


def run_command(arguments: argparse.Namespace, settings: Settings) -> int:
    require_real_home(settings.paths)
    serve_deployments(settings)
