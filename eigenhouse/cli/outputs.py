"""Protects inputs from the files that a command writes."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from eigenhouse.configs.loader import CONFIG_VARIABLE
from eigenhouse.configs.settings import Settings
from eigenhouse.errors import InputError, SettingsError
lazy from eigenhouse.tasks.readers.parts import expand_paths


def validate_output_path(
    option: str, path: Path, settings: Settings, input_paths: Iterable[Path] = ()
) -> None:
    """Raise SettingsError if `path` is in no directory, or is an input, a settings file or the warehouse."""
    if not path.absolute().parent.is_dir():
        raise SettingsError(f"{option} is {path}, but the directory {path.parent} does not exist.")
    table_paths = [
        *input_paths,
        *(Path(file) for analysis in settings.analyses.values() for file in analysis.files),
        *(Path(source.path) for source in settings.sources.values() if source.path),
    ]
    protected_paths = [
        *table_paths,
        *(_iter_table_files(table_paths) if path.is_file() else ()),
        *map(Path, (os.environ.get(CONFIG_VARIABLE) or "eigenhouse.toml", ".env")),
        settings.paths.warehouse,
    ]
    for protected_path in protected_paths:
        is_same_file = path.exists() and protected_path.exists() and path.samefile(protected_path)
        if is_same_file or path.resolve() == protected_path.resolve():
            raise SettingsError(
                f"{option} would overwrite {protected_path}, which is an input. Choose another path."
            )


def _iter_table_files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        with suppress(InputError):  # a directory or glob may be empty
            yield from expand_paths([path])
