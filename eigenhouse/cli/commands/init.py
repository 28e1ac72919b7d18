"""`eigenhouse init`."""

import argparse
import os
from functools import partial
from pathlib import Path

TEMPLATE_DIRECTORY = Path(__file__).parent.parent / "templates"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """`--config` names the settings file to write."""


def run_command(arguments: argparse.Namespace) -> int:
    config_path = Path(getattr(arguments, "config", "eigenhouse.toml"))
    for template_name, path, mode in (("eigenhouse.toml", config_path, 0o666), ("env", Path(".env"), 0o600)):
        try:
            with open(path, "xb", opener=partial(os.open, mode=mode)) as file:
                file.write((TEMPLATE_DIRECTORY / template_name).read_bytes())
            print(f"Wrote {path}")
        except FileExistsError:
            print(f"{path} exists and was not changed")
    return 0
