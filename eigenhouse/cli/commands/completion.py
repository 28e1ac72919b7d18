"""`eigenhouse completion`."""

import argparse

import shtab

from eigenhouse.cli.main import COMMANDS, build_parser


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "shell", choices=shtab.SUPPORTED_SHELLS, help='For bash: eval "$(eigenhouse completion bash)".'
    )


def run_command(arguments: argparse.Namespace) -> int:
    parser = build_parser(list(COMMANDS))
    _enable_path_completion(parser)
    print(shtab.complete(parser, arguments.shell))
    return 0


def _enable_path_completion(parser: argparse.ArgumentParser) -> None:
    completers = {"FILE": shtab.FILE, "PATH": shtab.FILE, "DIRECTORY": shtab.DIRECTORY}
    for action in parser._actions:
        if action.metavar in completers:
            vars(action)["complete"] = completers[str(action.metavar)]
        if isinstance(action.choices, dict):
            for subparser in action.choices.values():
                _enable_path_completion(subparser)
