"""A table that is stored as several files: a directory, a glob or Parquet partitions."""

import glob
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

lazy import pandas as pd

from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.assignment import assign_columns
from eigenhouse.tasks.readers.limits import check_shape
from eigenhouse.tasks.readers.names import is_table_file


def expand_paths(paths: Iterable[Path]) -> list[Path]:
    """Replace each directory or glob pattern with its table files, in natural order: `2` precedes `10`.

    Raise `InputError` if one contains no such file.
    """
    expanded = []
    for path in paths:
        if path.is_dir():
            files = [file for file in path.rglob("*") if is_table_file(file.relative_to(path))]
        elif not path.exists() and re.search(r"[*?[]", str(path)):
            files = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        else:
            expanded.append(path)
            continue
        if not (files := list(filter(Path.is_file, files))):
            raise InputError(f"{path} cannot be opened: it matches no table file. Check the path.")
        expanded += sorted(
            files, key=lambda file: re.sub(r"\d+", lambda match: match[0].zfill(20), str(file))
        )
    return expanded


def add_partition_columns(frame: pd.DataFrame, path: Path, paths: Sequence[Path]) -> pd.DataFrame:
    """Add a text column for each `NAME=VALUE` directory of `path` that not all of `paths` share."""
    partitions = (part for part in path.parent.parts if not all(part in other.parts for other in paths))
    pairs = (part.split("=", 1) for part in partitions if "=" in part)
    return assign_columns(frame, {name: value for name, value in pairs if name not in frame.columns})


def stack_frames(paths: Sequence[Path], frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate the rows of `frames`, which were read from `paths`.

    Raise `InputError` if they differ in their columns or column types, or exceed a size limit.
    """
    check_shape(sum(map(len, frames)), frames[0].shape[1], f"The table in {len(paths)} files")
    first_types: dict[str, tuple[str, Path]] = {}
    for path, frame in zip(paths, frames, strict=True):
        if different_names := set(frame.columns) ^ set(frames[0].columns):
            raise InputError(
                f"{paths[0].name} and {path.name} cannot be stacked: only one has the column "
                f"{min(different_names)!r}. Read them separately."
            )
        for name, column in frame.items():
            if column.notna().any():
                type_name = {"f": "numbers", "i": "numbers", "M": "dates"}.get(column.dtype.kind, "text")
                first_type, first_path = first_types.setdefault(str(name), (type_name, path))
                if type_name != first_type:
                    raise InputError(
                        f"The column {name!r} has {first_type} in {first_path.name} but {type_name} in "
                        f"{path.name}. Correct one of the files."
                    )
    # An empty column has no type of its own, and would turn dates or text into objects.
    typed_frames = [frame.dropna(axis=1, how="all") for frame in frames]
    return pd.concat(typed_frames, ignore_index=True).reindex(columns=frames[0].columns)
