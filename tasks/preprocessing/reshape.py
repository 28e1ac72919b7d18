"""Reshapes a table to one row per observation: finds its id column, pivots it if it is long, and sorts it."""

import re
from collections.abc import Sequence

import numpy as np
lazy import pandas as pd

from eigenhouse.arrays import IntArray
from eigenhouse.configs.analysis import Options
from eigenhouse.errors import InputError, SettingsError, format_names
from eigenhouse.tasks.preprocessing.columns import (
    ColumnsByType,
    classify_columns,
    find_column,
    has_date_dtype,
    match_name,
    select_unnamed,
)
from eigenhouse.tasks.preprocessing.identifiers import assemble_dates, find_identifier_columns, is_year_name
from eigenhouse.tasks.preprocessing.long_form import pivot_long_table
from eigenhouse.tasks.preprocessing.matrix import read_matrix, reject_matrix
from eigenhouse.tasks.readers.analysis_input import AnalysisInput
from eigenhouse.tasks.readers.assignment import assign_columns
from eigenhouse.tasks.readers.inference.date_spellings import MONTH_PATTERN
from eigenhouse.tasks.readers.inference.dates import DATE_COLUMN_NAME
from eigenhouse.tasks.readers.inference.missing_codes import reject_probable_codes
from eigenhouse.tasks.readers.layout.titles import DATE_TITLE, find_bar_fields, find_secondary_fields
from eigenhouse.tasks.readers.pivot import format_id, require_no_missing

ID_COLUMN_NAMES = ("id", "index")
# A check on this many leading rows rules out most columns without a full scan.
SAMPLE_ROW_COUNT = 1000
BAR_NOTE = (
    "Open, high, low and close are prices of one series, and each is a variable. To compare series, pass one "
    "file for each, and only their closes are used."
)
DATE_LIKE_TEXT = re.compile(
    rf"(?i)(?<!\d)(19|20)\d\d(?!\d)|\d[-/.]\d+[-/.]\d|(?<![a-z])({MONTH_PATTERN})(?![a-z])"
    r"|\bfy ?\d\d|\d\d\W?[qh][1-4]\b|\b[qh][1-4]\W\d\d\b"
)


def reshape_table(
    frame: pd.DataFrame,
    options: Options,
    location: str,
    default_ids: pd.Index | None = None,
    columns: ColumnsByType | None = None,
) -> AnalysisInput:
    """Return `frame` in wide form and indexed by its id, in ascending order if the id is a date.

    Without an id column, the index is `default_ids`, or else the row number from 1.
    `columns` is `classify_columns(frame)`, if the caller has it.

    Raises:
        InputError: An id is missing or duplicated, a value is a probable missing-value code, or the table is
            a matrix and `options.matrix` does not say so.
        SettingsError: An option names no column, or requires a date id that the table lacks.
    """
    if options.matrix:
        return read_matrix(frame, options, location)
    if not options.score_on:
        reject_matrix(frame, options, location)
    id_column = options.id and find_column(frame.columns, options.id, "id")
    row_positions: IntArray | None = None
    notes: list[str] = []
    columns = columns or classify_columns(frame)
    if (wide_frame := pivot_long_table(frame, columns, options, id_column)) is not None:
        frame, variables = wide_frame, classify_columns(wide_frame).numeric
    else:
        row_positions = np.arange(len(frame))
        frame, variables, id_column, notes = _separate_variables(frame, columns, options, id_column)
        if id_column:
            _require_unique(frame[id_column])
            frame = frame.set_index(id_column)
        elif default_ids is not frame.index:
            frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1) if default_ids is None else default_ids)
    _reject_probable_codes(frame, variables, options, location)
    if has_date_dtype(frame.index):
        if not options.id:
            _reject_unaligned_series(frame, options, location)
        if options.frequency and options.transform == "none":
            notes.append(
                "`frequency` keeps each period's last value. It does not compound returns: "
                "for those, supply prices and set `transform`."
            )
        order = None if frame.index.is_monotonic_increasing else np.argsort(frame.index.to_numpy())
    else:
        _validate_undated_options(frame, options)
        has_id = bool(id_column) or wide_frame is not None
        order = _order_undated_rows(frame, options, has_id) if options.transform != "none" else None
    if order is not None:
        frame, row_positions = frame.iloc[order], None if row_positions is None else order
    return AnalysisInput(frame, notes=notes, row_positions=row_positions, numeric_columns=variables)


def _separate_variables(
    frame: pd.DataFrame, columns: ColumnsByType, options: Options, id_column: str | None
) -> tuple[pd.DataFrame, list[str], str | None, list[str]]:
    """Turn ids and years into labels, and drop secondary price fields.

    Return the new frame, its numeric columns other than the id, its id column and notes.
    """
    named_columns = [*options.columns, *_list_reserved_names(options), id_column or ""]
    frame, notes = drop_price_fields(frame, find_secondary_fields(frame.columns.tolist()), options)
    if notes:
        columns = classify_columns(frame)
    elif not options.columns and not options.exclude and find_bar_fields(columns.numeric):
        notes = [BAR_NOTE]
    numeric_columns = select_unnamed(columns.numeric, named_columns)
    # A stored fit determines its own variables.
    identifiers = [] if options.score_on else find_identifier_columns(frame, numeric_columns)
    can_add_dates = not id_column and DATE_TITLE not in frame.columns
    if can_add_dates and (dates := assemble_dates(frame, identifiers)) is not None:
        frame, id_column = assign_columns(frame, {DATE_TITLE: dates}), DATE_TITLE
    id_column = id_column or _infer_id_column(frame, columns, options, identifiers)
    if labels := [name for name in identifiers if name != id_column]:
        frame = assign_columns(frame, {name: frame[name].convert_dtypes().astype("str") for name in labels})
    if identifiers and not options.columns:
        notes.append(
            f"Ids, dates and metadata are not variables, unless --columns names them: {format_names(identifiers)}."
        )
    variables = [name for name in columns.numeric if name != id_column and name not in labels]
    return frame, variables, id_column, notes


def drop_price_fields(
    frame: pd.DataFrame, fields: Sequence[str], options: Options
) -> tuple[pd.DataFrame, list[str]]:
    """Return `frame` without those of the columns `fields` that no option names, and a note that lists them."""
    named_columns = [*options.columns, *_list_reserved_names(options), options.id or ""]
    if not fields or not (fields := select_unnamed(fields, named_columns)):
        return frame, []
    note = f"Only closing prices are variables, unless --columns names {format_names(fields)}."
    return frame.drop(columns=fields), [note]


def _list_reserved_names(options: Options) -> list[str]:
    """Return the columns to which an option gives a role other than variable or id."""
    single_names = filter(None, (options.target, options.by, options.weights))
    return [*options.exclude, *options.supplementary_columns, *options.categories, *single_names]


def list_id_candidates(
    frame: pd.DataFrame, columns: ColumnsByType, options: Options, identifiers: list[str]
) -> list[str]:
    """Return the first date column, those named `id`, the first text column and `identifiers`, in that order."""
    reserved_names = _list_reserved_names(options)
    id_like_names = [name for name in frame.columns.tolist() if name.casefold() in ID_COLUMN_NAMES]
    text_columns = [name for name in columns.text if frame[name].dtype.kind != "b"]
    return (
        select_unnamed(columns.date, reserved_names)[:1]
        + select_unnamed(id_like_names, [*reserved_names, *options.columns])
        + select_unnamed(text_columns, reserved_names)[:1]
        + identifiers
    )


def _infer_id_column(
    frame: pd.DataFrame, columns: ColumnsByType, options: Options, identifiers: list[str]
) -> str | None:
    """Return the first candidate that has unique values."""
    candidates = list_id_candidates(frame, columns, options, identifiers)
    if options.transform != "none":  # changes follow the years, not a text label
        candidates.sort(key=lambda name: name not in columns.date and name not in identifiers)
    for name in candidates:
        column = frame[name]
        if column.iloc[:SAMPLE_ROW_COUNT].is_unique and column.is_unique and column.notna().all():
            return name
    return None


def _reject_probable_codes(
    frame: pd.DataFrame, variables: list[str], options: Options, location: str
) -> None:
    names = select_unnamed(variables, [*options.exclude, *options.categories, options.by or ""])
    if options.columns:
        used_names = [
            *options.columns,
            *options.supplementary_columns,
            options.target or "",
            options.weights or "",
        ]
        unused_names = set(select_unnamed(names, used_names))
        names = [name for name in names if name not in unused_names]
    reject_probable_codes(frame, names, options.na_values, location)


def _reject_unaligned_series(frame: pd.DataFrame, options: Options, location: str) -> None:
    """Reject a second date column among the variables that has nearly the dates of the id, in other rows."""
    columns = classify_columns(frame)
    for name in select_unnamed(columns.date, options.exclude):
        position = frame.columns.tolist().index(name)
        neighbours = frame.columns[max(position - 1, 0) : position + 2].drop(name)
        dates = frame[name].dropna()
        is_among_variables = len(neighbours) == 2 and neighbours.isin(columns.numeric).all()
        has_id_title = re.sub(r"[_.]\d+$", "", name) == frame.index.name
        if not (is_among_variables or has_id_title) or not dates.is_unique:
            continue
        if (dates != dates.index).any() and 2 * dates.isin(frame.index).sum() > len(dates):
            raise InputError(
                f"{location}: some series may be on the dates of {name!r}, which differ from those of "
                f"{frame.index.name!r}. To align them, use a CSV or Excel file in which a column `Date` precedes "
                f"each series, from the first column on. Otherwise set --id {frame.index.name}."
            )


def _order_undated_rows(frame: pd.DataFrame, options: Options, has_id: bool) -> IntArray | None:
    """Return the order of numeric ids, such as years. Reject labels that look like dates but were not parsed."""
    sample = frame.iloc[:SAMPLE_ROW_COUNT]
    text_columns = select_unnamed(classify_columns(frame).text, _list_reserved_names(options))
    labels = [sample[name] for name in text_columns if DATE_COLUMN_NAME.search(name)]
    order = None
    if has_id:
        numeric_ids = pd.to_numeric(frame.index.to_series(), errors="coerce")
        is_compact_date = DATE_COLUMN_NAME.search(str(frame.index.name)) and numeric_ids.max() >= 100_000
        if numeric_ids.notna().all() and not is_compact_date:
            order = np.argsort(numeric_ids.to_numpy(), kind="stable")
        else:
            labels.insert(0, sample.index.to_series())
    for column in labels:
        texts = list(map(str, column.dropna()))
        is_named = DATE_COLUMN_NAME.search(str(column.name)) and any(
            re.search(r"\d{4}", text) for text in texts
        )
        if is_named or 2 * sum(1 for text in texts if DATE_LIKE_TEXT.search(text)) > len(texts):
            raise InputError(
                f"{column.name} {texts[0]!r} looks like a date but cannot be parsed, and `transform` depends on the "
                "order of the rows. Set --date-format, as in %d%m%Y, or keep the order with --exclude."
            )
    return order


def _require_unique(column: pd.Series) -> None:
    require_no_missing(column)
    if not column.is_unique:
        raise InputError(
            f"{column.name} {format_id(column[column.duplicated()].iloc[0])} identifies more than one row. Remove "
            "the duplicate, choose another `id`, or, for a long table, set `names_from` and `values_from`."
        )


def _validate_undated_options(frame: pd.DataFrame, options: Options) -> None:
    """Reject options that require a date id, and a transform that would ignore the order of a date column."""
    date_options = [name for name in ("start", "end", "exclude_dates", "periods") if getattr(options, name)]
    if options.rolling != "none":
        date_options.append("rolling")
    if not date_options and options.transform == "none":
        return
    if date_columns := [
        name for name in classify_columns(frame).date if not match_name(options.exclude, name)
    ]:
        _require_unique(frame[date_columns[0]])
        raise SettingsError(f"The rows must be ordered by {date_columns[0]!r}. Set `id` to that column.")
    if date_options:
        raise SettingsError(f"`{date_options[0]}` requires an id column of dates, and the table has none.")
    for name in filter(is_year_name, select_unnamed(classify_columns(frame).text, options.exclude)):
        if not options.id and len(repeated_years := frame[name][frame[name].duplicated()].dropna()):
            raise InputError(
                f"{name} {repeated_years.iloc[0]} is in more than one row, so `transform` cannot order the rows. "
                f"For a panel, set --names-from and --values-from. To keep the order, set --exclude {name}."
            )
