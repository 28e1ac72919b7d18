"""Builds the matrix that models fit: transform, filter by date, multiply, cap, then assign row roles."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
lazy import pandas as pd

from eigenhouse.arrays import BoolArray, FloatArray, IntArray
from eigenhouse.configs.analysis import Options
from eigenhouse.errors import InputError, SettingsError, TooFewRowsError
from eigenhouse.tasks.preprocessing.columns import classify_columns
from eigenhouse.tasks.preprocessing.curve_rates import convert_curve_rates, validate_curve_options
from eigenhouse.tasks.preprocessing.dataset import PreparedDataset, RowRole, RowSelector, to_text_array
from eigenhouse.tasks.preprocessing.ordinal import encode_ordinal_columns
from eigenhouse.tasks.preprocessing.roles import Roles, assign_roles, infer_tenor_months
from eigenhouse.tasks.preprocessing.transforms import (
    clip_values,
    compute_changes,
    detect_holiday_rows,
    sample_period_ends,
)
from eigenhouse.tasks.readers.analysis_input import AnalysisInput
from eigenhouse.tasks.readers.limits import MAX_DUPLICATED_CELLS
from eigenhouse.tasks.stats.chunks import has_nan

TRANSFORM_UNITS = {"pct-change": "percent", "log-return": "log return"}


def prepare_dataset(analysis_input: AnalysisInput, options: Options) -> PreparedDataset:
    """Prepare an input whose frame is already reshaped: indexed by its id, and sorted.

    Raises:
        InputError: There is no numeric column, or the transform is undefined for a value.
        SettingsError: An option names no column or row, or `cap` is not positive.
        TooFewRowsError: No variable has data in the date range.
    """
    frame = encode_ordinal_columns(analysis_input.frame, options)
    numeric_columns = analysis_input.numeric_columns
    if numeric_columns is None or frame is not analysis_input.frame:
        numeric_columns = classify_columns(frame).numeric
    roles = assign_roles(frame, numeric_columns, options, allow_absent_columns=analysis_input.is_source)
    if not roles.active and not roles.absent:
        raise InputError(
            f"There is no numeric column to analyse among {', '.join(map(repr, frame.columns))}. "
            "Code answers in words as numbers or, for a rank-based `correlation`, as ordered categories."
        )
    validate_curve_options(frame, roles.active, analysis_input.curve, options)
    if options.matrix:
        return _prepare_matrix(frame, roles, options, analysis_input.notes)
    column_names, notes = roles.active + roles.extra, list(analysis_input.notes)
    frame, is_quarantined = _mask_quarantined_cells(frame, column_names, analysis_input.quarantined_cells)
    if is_quarantined is not None:
        notes.append(f"Quarantined values treated as missing: {is_quarantined.sum()}.")
    quoted_frame, frame = frame, convert_curve_rates(frame, roles.active, analysis_input.curve, options)
    values, rows, gap_count = _transform_values(frame, roles, options, is_quarantined)
    if gap_count:
        notes.append(f"Changes omitted because they span a date gap: {gap_count}.")
    labels = _select_rows(_select_columns(frame, roles.labels), rows)
    date_range = _locate_date_range(labels.index, options)
    values, labels = values[date_range], _select_rows(labels, date_range)
    row_weights = _read_weights(frame, roles.weights)[rows][date_range] if roles.weights else None
    row_positions = analysis_input.row_positions
    if options.multiply != 1:
        values = values * options.multiply

    # Without missing values the mask has no rows, which saves a large allocation.
    is_missing = np.isnan(values) if has_nan(values) else np.zeros((0, len(column_names)), dtype=bool)
    missing_counts = is_missing.sum(axis=0)
    is_empty = (missing_counts == len(values)) & (np.arange(len(column_names)) < len(roles.active))
    if is_empty.any():
        empty_names = [column_names[index] for index in np.flatnonzero(is_empty)]
        active_names = [name for name in roles.active if name not in empty_names]
        roles = replace(roles, active=active_names, absent=roles.absent + empty_names)
        values, is_missing = values[:, ~is_empty], is_missing[:, ~is_empty]
        missing_counts = missing_counts[~is_empty]
    if not roles.active:
        raise TooFewRowsError("No variable has data in the date range.")
    if roles.absent:
        notes.append(f"Variables omitted because they have no data: {', '.join(roles.absent)}.")
    values, capped_cells = clip_values(values, len(roles.active), options.cap)
    if row_positions is None and values.size > MAX_DUPLICATED_CELLS:
        # Storage needs this layout. Converting now frees the frame's matrix, unless a caller owns the frame.
        values = np.ascontiguousarray(values)
    row_roles = _assign_row_roles(labels.index, is_missing, roles, options)
    if row_weights is not None:
        row_roles[(row_roles == RowRole.ACTIVE) & ~(row_weights > 0)] = RowRole.SUPPLEMENTARY
    tenor_months = infer_tenor_months(roles.active, options.curve)
    return PreparedDataset(
        index=labels.index,
        numeric_values=values,
        row_roles=row_roles,
        roles=roles,
        labels=labels,
        tenor_months=tenor_months,
        unit=options.unit or (TRANSFORM_UNITS.get(options.transform) if options.multiply == 1 else None),
        missing_counts=missing_counts,
        notes=notes,
        capped_cells=capped_cells,
        aliases=analysis_input.aliases,
        row_weights=row_weights,
        row_positions=None if row_positions is None else row_positions[rows][date_range],
        levels=None if tenor_months is None else frame.iloc[: _locate_date_range(frame.index, options).stop],
        curve=analysis_input.curve,
        quoted_levels=quoted_frame.iloc[: _locate_date_range(frame.index, options).stop]
        if options.yield_type and not analysis_input.curve
        else None,
    )


def _prepare_matrix(
    frame: pd.DataFrame, roles: Roles, options: Options, notes: Sequence[str]
) -> PreparedDataset:
    """Return a dataset without rows for a square `frame`, whose index equals its columns."""
    values, capped_cells = clip_values(np.zeros((0, len(roles.active))), 0, None)
    return PreparedDataset(
        index=pd.RangeIndex(0),
        numeric_values=values,
        row_roles=np.zeros(0, dtype=np.int8),
        roles=replace(roles, extra=[]),
        labels=pd.DataFrame(),
        tenor_months=infer_tenor_months(roles.active, options.curve),
        unit=options.unit,
        missing_counts=np.zeros(len(roles.active), dtype=int),
        notes=notes,
        capped_cells=capped_cells,
        matrix=frame.loc[roles.active, roles.active].to_numpy(dtype=float),
    )


def _mask_quarantined_cells(
    frame: pd.DataFrame, column_names: list[str], cells: Sequence[tuple[dt.date, str]]
) -> tuple[pd.DataFrame, BoolArray | None]:
    """Return `frame` with NaN in `cells`, and their mask over `column_names`, or None if it has none of them."""
    if not cells:
        return frame, None
    dates, names = zip(*cells, strict=True)
    rows, columns = (
        frame.index.get_indexer(pd.to_datetime(list(dates))),
        frame.columns.get_indexer(pd.Index(names)),
    )
    is_present = (rows >= 0) & (columns >= 0)
    mask = np.zeros(frame.shape, dtype=bool)
    mask[rows[is_present], columns[is_present]] = True
    selected_mask = mask[:, frame.columns.get_indexer(pd.Index(column_names))]
    return frame.mask(mask), selected_mask if selected_mask.any() else None


def _transform_values(
    frame: pd.DataFrame, roles: Roles, options: Options, is_quarantined: BoolArray | None
) -> tuple[FloatArray, RowSelector, int]:
    """Apply `frequency` and `transform`. Return the values, their rows in `frame` and the number of date gaps."""
    column_names, index = roles.active + roles.extra, frame.index
    values = _select_columns(frame, column_names).to_numpy(dtype=float, na_value=np.nan)
    rows: RowSelector = slice(None)
    if options.frequency:
        values, rows = sample_period_ends(values, index, options.frequency)
        if is_quarantined is not None:
            is_quarantined = np.logical_or.reduceat(is_quarantined, [0, *(rows[:-1] + 1)])
            values = np.where(is_quarantined, np.nan, values)
        index = index[rows]
    if options.transform == "none":
        return values, rows, 0
    # A quarantined price may be a split, so it is not a blank that a change can span.
    is_blank = np.isnan(values) if is_quarantined is None else np.isnan(values) & ~is_quarantined
    is_holiday = is_blank.all(axis=1)
    if options.align and options.missing == "drop":
        is_holiday |= detect_holiday_rows(is_blank[:, : len(roles.active)], index, options.max_gap_days)
    changes, gap_count = compute_changes(values, index, column_names, options, is_holiday)
    return changes, slice(1, None) if isinstance(rows, slice) else rows[1:], gap_count


def _read_weights(frame: pd.DataFrame, name: str) -> FloatArray:
    weights = frame[name].to_numpy(dtype=float, na_value=np.nan)
    if len(invalid_rows := np.flatnonzero((weights < 0) | np.isinf(weights))):
        row = int(invalid_rows[0])
        raise InputError(
            f"`weights` must be finite and at least 0: {name!r} is {weights[row]:g} at {frame.index[row]}."
        )
    return weights


def _select_columns(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Select by position, which is several times faster in pandas than by label."""
    if not names:
        return pd.DataFrame(np.empty((len(frame), 0)), frame.index, copy=False)
    all_names = frame.columns.tolist()
    if names == all_names:
        return frame
    positions = {name: position for position, name in enumerate(all_names)}
    return frame.take(np.array([positions[name] for name in names], dtype=int), axis=1)


def _select_rows(frame: pd.DataFrame, rows: RowSelector) -> pd.DataFrame:
    return frame if isinstance(rows, slice) and rows == slice(None) else frame.iloc[rows]


def _locate_date_range(index: pd.Index, options: Options) -> slice:
    if not options.start and not options.end:
        return slice(None)
    dates = index.to_numpy().astype("datetime64[D]")
    start = np.searchsorted(dates, np.datetime64(options.start)) if options.start else None
    stop = np.searchsorted(dates, np.datetime64(options.end), "right") if options.end else None
    return slice(start, stop)


def _assign_row_roles(index: pd.Index, is_missing: BoolArray, roles: Roles, options: Options) -> IntArray:
    row_roles = np.full(len(index), RowRole.ACTIVE, dtype=np.int8)
    if options.supplementary_rows:
        positions = pd.Index(to_text_array(index).to_pandas()).get_indexer(
            pd.Index(options.supplementary_rows)
        )
        if (positions < 0).any():
            unknown_id = options.supplementary_rows[int(positions.argmin())]
            raise SettingsError(f"`supplementary_rows` names {unknown_id!r}, which is not the id of a row.")
        row_roles[positions] = RowRole.SUPPLEMENTARY
    if len(is_missing):
        is_active_missing = is_missing[:, : len(roles.active)]
        if roles.target:  # a row without a target cannot train the regression, but it can be predicted
            row_roles[is_missing[:, -1]] = RowRole.SUPPLEMENTARY
        # Only active rows are imputed.
        must_be_complete = (options.missing == "drop") | (
            (options.missing == "impute") & (row_roles != RowRole.ACTIVE)
        )
        is_incomplete = is_active_missing.all(axis=1) | (is_active_missing.any(axis=1) & must_be_complete)
        row_roles[is_incomplete] = RowRole.INCOMPLETE
    if options.exclude_dates:
        dates = index.to_numpy().astype("datetime64[D]")
        row_roles[np.isin(dates, np.array(options.exclude_dates, dtype="datetime64[D]"))] = RowRole.EXCLUDED
    return row_roles
