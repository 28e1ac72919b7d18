"""Reads and reshapes an analysis's input from files or a DataFrame. A source reads its own table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
lazy import pandas as pd

from eigenhouse.configs.analysis import Options
from eigenhouse.errors import InputError
from eigenhouse.tasks.preprocessing.columns import (
    classify_columns,
    has_date_dtype,
    match_name,
    select_unnamed,
)
from eigenhouse.tasks.preprocessing.frames import (
    FRAME_LOCATION,
    convert_columns,
    flatten_columns,
    locate_data_rows,
)
from eigenhouse.tasks.preprocessing.identifiers import find_identifier_columns
from eigenhouse.tasks.preprocessing.reshape import (
    BAR_NOTE,
    drop_price_fields,
    list_id_candidates,
    reshape_table,
)
from eigenhouse.tasks.readers.analysis_input import AnalysisInput
from eigenhouse.tasks.readers.assignment import assign_columns
from eigenhouse.tasks.readers.layout.titles import find_bar_fields
from eigenhouse.tasks.readers.limits import check_shape
from eigenhouse.tasks.readers.names import ROW_NAME_COLUMN
from eigenhouse.tasks.readers.parts import add_partition_columns, expand_paths, stack_frames
from eigenhouse.tasks.readers.pivot import format_id
from eigenhouse.tasks.readers.reader import AnnotatedFrame, read_annotated_frame


def read_files(paths: Sequence[Path], options: Options) -> AnalysisInput:
    """Read files, directories or globs. Parts of one table are stacked; other files are outer-joined on their id.

    In a join, a column in several files is prefixed with `<stem>:`.

    Raises:
        InputError: A file cannot be parsed, or the files cannot be combined.
        SettingsError: An option is invalid for a file's columns.
    """
    paths = expand_paths(paths)
    if options.matrix and len(paths) > 1:
        raise InputError(f"--matrix requires one file, not {len(paths)}.")
    groups: dict[frozenset[str], list[tuple[Path, pd.DataFrame]]] = {}
    notes = []
    for path in paths:
        frame, file_notes = _read_file(path, options)
        frame = add_partition_columns(frame, path, paths) if len(paths) > 1 else frame
        groups.setdefault(frozenset(frame.columns), []).append((path, frame))
        notes += [f"{path.name}: {note}" if len(paths) > 1 else note for note in file_notes]
    tables = []
    for group in groups.values():
        group_paths, frames = zip(*group, strict=True)
        if len(group) > 1 and (stacked := _stack_parts(group_paths, frames, options)) is not None:
            tables.append((group_paths[0], stacked))
            notes.append(f"Stacked {len(group)} files that have the same columns.")
        else:
            tables += group
    inputs = [reshape_table(frame, options, path.name) for path, frame in tables]
    notes += dict.fromkeys(note for analysis_input in inputs for note in analysis_input.notes)
    frames = [analysis_input.frame for analysis_input in inputs]
    if len(frames) == 1:
        return AnalysisInput(frames[0], notes=notes)
    joined = _join_frames([path for path, _ in tables], frames)
    joined, field_notes = drop_price_fields(joined, find_bar_fields(joined.columns.tolist()), options)
    # The note on a single series' bars does not apply to the joined closes.
    return AnalysisInput(joined, notes=[note for note in notes if note != BAR_NOTE] + field_notes)


def read_frame(frame: pd.DataFrame, options: Options) -> AnalysisInput:
    """Reshape a DataFrame, and record each row's position in it.

    Its index is the id, unless `id` names a column. An unnamed integer index is the id only if no column is.

    Raises:
        InputError: The frame exceeds a size limit, or has a duplicate column name or id.
        SettingsError: An option is invalid for the frame's columns.
    """
    check_shape(*frame.shape, FRAME_LOCATION)
    frame, default_ids, index_column = flatten_columns(frame.infer_objects()), None, None
    if isinstance(frame.index, pd.MultiIndex):
        level_count = frame.index.nlevels
        frame = flatten_columns(frame.reset_index(allow_duplicates=True))
        levels = select_unnamed(classify_columns(frame.iloc[:, :level_count]).numeric, options.columns)
        frame = frame.astype(dict.fromkeys(levels, "str"))  # an index is not a variable
    elif frame.index.name is None and frame.index.dtype.kind in "iu":
        default_ids = frame.index if frame.index.is_unique else None
    elif str(frame.index.name) not in frame.columns:
        index_column = str(frame.index.name or ("row" if "row" not in frame.columns else "row name"))
        frame = frame.reset_index(names=index_column)
    columns = classify_columns(frame)
    rows, notes = (slice(None), []) if options.matrix else locate_data_rows(frame, columns)
    if notes:
        frame, default_ids = frame.iloc[rows], None if default_ids is None else default_ids[rows]
    original_frame, frame = frame, convert_columns(frame, columns, options, index_column)
    is_unchanged = frame is original_frame and not index_column
    if index_column and not options.id and not options.names_from:
        ids = frame[index_column]
        if ids.is_unique and ids.notna().all() and not match_name([index_column], options.by or ""):
            options = msgspec.structs.replace(options, id=index_column)
        elif ids.dtype.kind in "fiu":  # an index is not a variable
            frame = assign_columns(frame, {index_column: ids.astype("str")})
    analysis_input = reshape_table(
        frame, options, FRAME_LOCATION, default_ids, columns if is_unchanged else None
    )
    positions = analysis_input.row_positions
    if rows.start and positions is not None:
        positions = positions + rows.start
    return replace(analysis_input, notes=[*notes, *analysis_input.notes], row_positions=positions)


def _read_file(path: Path, options: Options) -> AnnotatedFrame:
    if options.matrix:
        return read_annotated_frame(path, options, required_columns=())  # cells may have significance stars
    text_columns = [options.id, options.names_from, options.by, *options.categories, *options.exclude]
    required_columns = None
    if options.columns and not options.names_from:
        required_columns = [*options.columns, *options.supplementary_columns]
        required_columns += filter(None, (options.target, options.values_from, options.weights))
    return read_annotated_frame(
        path, options, text_columns=list(filter(None, text_columns)), required_columns=required_columns
    )


def _stack_parts(
    paths: Sequence[Path], frames: Sequence[pd.DataFrame], options: Options
) -> pd.DataFrame | None:
    """Stack files with the same columns, or return None if they hold different values for the same ids.

    A row that two files share, as overlapping downloads do, is kept once.
    """
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError(f"Two files have the same name and content: {paths[-1].name}. List each file once.")
    stacked = stack_frames(paths, frames)
    key = _find_key_column(frames, options)
    if key is None or stacked[key].is_unique:
        return stacked
    if key == ROW_NAME_COLUMN and all(frame[key].iloc[0] in ("0", "1") for frame in frames):
        return stacked.drop(columns=key)  # each file numbers its own rows
    distinct = stacked.drop_duplicates(ignore_index=True)
    conflicts = distinct[key][distinct[key].duplicated()]
    if conflicts.empty:
        return distinct
    if 2 * len(conflicts) > min(map(len, frames)):
        return None
    names = [
        path.name
        for path, frame in zip(paths, frames, strict=True)
        if (frame[key] == conflicts.iloc[0]).any()
    ]
    raise InputError(
        f"{names[0]} and {names[1]} have different values for {key} {format_id(conflicts.iloc[0])}. "
        "Remove the row from one of them."
    )


def _find_key_column(frames: Sequence[pd.DataFrame], options: Options) -> str | None:
    """Return the id column, if it is unique within each of `frames`."""
    if options.names_from or options.values_from:
        return None
    frame = frames[0]
    columns = classify_columns(frame)
    if options.id:
        candidates = list(filter(None, [match_name(frame.columns, options.id)]))
    else:  # a column with another role, or an excluded one, still identifies a repeated row
        candidates = list_id_candidates(
            frame, columns, Options(), find_identifier_columns(frame, columns.numeric)
        )
    return next((name for name in candidates if all(frame[name].is_unique for frame in frames)), None)


def _join_frames(paths: Sequence[Path], frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    all_names = [name for frame in frames for name in frame.columns]
    is_dated = has_date_dtype(frames[0].index)
    renamed_frames = []
    for path, frame in zip(paths, frames, strict=True):
        if frame.index.name is None or has_date_dtype(frame.index) != is_dated:
            raise InputError(f"{path.name} has no id column to join the files on. Set `id`.")
        prefixed_names = {name: f"{path.stem}:{name}" for name in frame.columns if all_names.count(name) > 1}
        renamed_frames.append(frame.rename(columns=prefixed_names))
    joined = pd.concat(renamed_frames, axis=1, sort=is_dated)
    if not joined.columns.is_unique:
        raise InputError(
            f"Two files have the same name and both provide {joined.columns[joined.columns.duplicated()][0]!r}. "
            "List each file once."
        )
    return joined
