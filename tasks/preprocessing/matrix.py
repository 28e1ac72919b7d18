"""A correlation or covariance matrix as the input, in place of rows."""

import re

import numpy as np
lazy import pandas as pd

from eigenhouse.arrays import FloatArray
from eigenhouse.configs.analysis import Options
from eigenhouse.errors import InputError, SettingsError
from eigenhouse.tasks.preprocessing.columns import classify_columns, match_name
from eigenhouse.tasks.readers.analysis_input import AnalysisInput
from eigenhouse.tasks.readers.assignment import assign_columns
from eigenhouse.tasks.readers.names import make_name_key

# Published matrices are rounded to two decimals.
ROUNDING_ERROR = 0.005
MAX_MARGIN_ROWS = 5


def reject_matrix(frame: pd.DataFrame, options: Options, location: str) -> None:
    """Raise `InputError` if the numbers in `frame` form a symmetric or triangular matrix."""
    if not 2 <= len(frame) <= frame.shape[1] + MAX_MARGIN_ROWS:
        return
    for name in options.exclude:  # read as text, but part of the matrix
        if (column := match_name(frame.columns[1:], name)) is not None:
            frame = assign_columns(frame, {column: pd.to_numeric(frame[column], errors="coerce")})
    frame, _ = _drop_margins(_convert_published_table(frame))
    names = _find_value_columns(frame)
    if len(names) != len(frame):
        return
    labels = _get_row_labels(frame, names)
    has_matching_labels = sorted(labels) == sorted(map(make_name_key, names))
    values = _order_rows(frame, names)
    matrix = _complete_triangle(values)
    diagonal = np.diag(matrix)
    is_correlation = bool(((diagonal == 1) | np.isnan(diagonal)).all() and not (np.abs(matrix) > 1).any())
    is_symmetric = np.allclose(matrix, matrix.T, rtol=1e-3, atol=0, equal_nan=True)
    is_plausible = is_correlation or (len(frame) > 2 and not (diagonal <= 0).any())
    if (has_matching_labels and (is_symmetric or is_correlation)) or (is_symmetric and is_plausible):
        kind = "correlation" if is_correlation else "covariance"
        raise InputError(
            f"{location} is a {kind} matrix, not rows of observations. "
            f"Set --matrix {kind}, and --observations to the number of rows that it was computed from."
        )


def read_matrix(frame: pd.DataFrame, options: Options, location: str) -> AnalysisInput:
    """Return the complete symmetric matrix in `frame`, with its column names as its index.

    Raises:
        InputError: `frame` is not a matrix of the kind `options.matrix`.
        SettingsError: `options.observations` is not set.
    """
    if options.observations is None:
        raise SettingsError("--matrix requires --observations, the number of rows that it was computed from.")
    frame, margins = _drop_margins(_convert_published_table(frame))
    names = _find_value_columns(frame)
    problem = f"{location} is not a {options.matrix} matrix"
    if len(names) != len(frame) or len(names) < 2:
        raise InputError(
            f"{problem}: it has {len(frame)} rows and {len(names)} numeric columns. Omit --matrix."
        )
    matrix = _complete_triangle(_order_rows(frame, names))
    if options.matrix == "correlation":
        np.fill_diagonal(matrix, np.nan_to_num(np.diag(matrix), nan=1.0))

    def check_cells(is_invalid: np.ndarray, description: str) -> None:
        if is_invalid.any():
            row, column = np.argwhere(is_invalid)[0]
            value = "missing or not a number" if np.isnan(matrix[row, column]) else f"{matrix[row, column]:g}"
            raise InputError(f"{problem}: the entry ({names[row]}, {names[column]}) is {value}{description}.")

    check_cells(~np.isfinite(matrix), "")
    is_diagonal = np.eye(len(names), dtype=bool)
    if options.matrix == "correlation":
        check_cells(
            is_diagonal & (np.abs(matrix - 1) > 1e-6), ", not 1. For variances, set --matrix covariance"
        )
    check_cells(is_diagonal & (matrix <= 0), ", but a variance is positive")
    deviations = np.sqrt(np.diag(matrix))
    correlations = matrix / np.outer(deviations, deviations)
    check_cells(np.abs(correlations - correlations.T) > ROUNDING_ERROR / 2, ", unlike its mirror image")
    check_cells(np.abs(correlations) > 1 + 1e-9, ", which implies a correlation beyond 1")
    if (eigenvalue := np.linalg.eigvalsh(correlations)[0]) < -ROUNDING_ERROR * np.sqrt(len(names)):
        raise InputError(f"{problem}: it has the negative eigenvalue {eigenvalue:.3g}. Check its entries.")
    notes = [f"Not part of the matrix, and ignored: {', '.join(margins)}."] if margins else []
    return AnalysisInput(pd.DataFrame((matrix + matrix.T) / 2, names, names), notes=notes)


def _convert_published_table(frame: pd.DataFrame) -> pd.DataFrame:
    """Remove significance stars, and name the columns `1`, `2`, ... after rows such as `1. Anxiety`."""
    text_columns = classify_columns(frame).text
    for name in text_columns:
        texts = frame[name].astype("str").str.rstrip("*†‡ ").str.replace("−", "-").str.replace(",", ".")
        numbers = pd.to_numeric(texts, errors="coerce").astype(float)
        is_label = name == frame.columns[0] and not texts.str.contains(".", regex=False).any()
        if not is_label and 2 * numbers.count() >= texts.str.contains(r"\d").sum() > 0:
            frame = assign_columns(frame, {name: numbers})
    if not text_columns or len(frame) < 3:
        return frame
    labels = [
        re.fullmatch(rf"\(?{number}[.)]? +(.+)", str(label))
        for number, label in enumerate(frame[text_columns[0]], 1)
    ]
    names = [label[1] for label in labels if label]
    titles = {name.strip("()."): name for name in frame.columns}
    # The last column of a lower triangle has only the diagonal, and is often omitted.
    if len(set(names)) < len(frame) or any(str(number) not in titles for number in range(1, len(frame))):
        return frame
    renamed = {titles.get(str(number), ""): name for number, name in enumerate(names, 1)}
    frame = assign_columns(frame.rename(columns=renamed), {text_columns[0]: names})
    return frame if names[-1] in frame.columns else assign_columns(frame, {names[-1]: np.nan})


def _drop_margins(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Keep the rows and columns that name each other, if most do. Return the names of the rest, such as `SD`."""
    names = classify_columns(frame).numeric
    labels = _get_row_labels(frame, names) if len(frame) <= len(names) + MAX_MARGIN_ROWS and names else []
    keys = set(labels) & set(map(make_name_key, names))
    is_margin = np.array([label not in keys for label in labels], bool)
    margin_columns = [name for name in names if make_name_key(name) not in keys]
    # Equally many unmatched rows and columns are the same variables in two spellings.
    if len(keys) < 3 or 2 * len(keys) <= len(frame) or is_margin.sum() == len(margin_columns):
        return frame, []
    margins = [*map(str, frame.drop(columns=names).iloc[is_margin, 0]), *margin_columns]
    return frame[~is_margin].drop(columns=margin_columns), margins


def _find_value_columns(frame: pd.DataFrame) -> list[str]:
    """Return the numeric columns, without a first one that numbers the variables."""
    names = classify_columns(frame).numeric
    is_numbered = (
        len(names) == len(frame) + 1 and (np.diff(frame[names[0]].to_numpy(float, na_value=0)) == 1).all()
    )
    return names[1:] if is_numbered else names


def _get_row_labels(frame: pd.DataFrame, names: list[str]) -> list[str]:
    label_columns = frame.columns.drop(names)
    return [make_name_key(str(label)) for label in frame[label_columns[0]]] if len(label_columns) else []


def _order_rows(frame: pd.DataFrame, names: list[str]) -> FloatArray:
    """Return the values, with the rows in the order of the columns if the labels are a permutation of them."""
    values = frame[names].to_numpy(float, na_value=np.nan, copy=True)
    labels, keys = _get_row_labels(frame, names), list(map(make_name_key, names))
    is_permutation = sorted(labels) == sorted(set(keys))
    return values[[labels.index(key) for key in keys]] if is_permutation else values


def _complete_triangle(values: FloatArray) -> FloatArray:
    """Mirror the other triangle if one is entirely blank or zero."""
    for matrix in (values, values.T):
        is_upper = np.triu(np.ones(matrix.shape, bool), 1)
        if np.isnan(matrix[is_upper]).all() or not matrix[is_upper].any():
            return np.where(is_upper, matrix.T, matrix)
    return values
