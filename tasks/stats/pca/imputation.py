"""Imputation of missing values by regularised iterative PCA (Josse and Husson 2012)."""

from collections.abc import Callable, Sequence

import numpy as np

from eigenhouse.arrays import FloatArray
from eigenhouse.errors import FitError, TooFewRowsError
from eigenhouse.tasks.stats.linalg import decompose_symmetric, divide_or_fill
from eigenhouse.tasks.stats.moments import MIN_ROWS, compute_moments

TOLERANCE = 1e-9  # the largest change of an imputed cell at convergence, in standard deviations
MAX_ITERATIONS = 2000


def impute_missing(
    values: FloatArray,
    names: Sequence[str],
    *,
    scale: bool,
    component_count: int = 2,
    row_weights: FloatArray | None = None,
) -> FloatArray:
    """Return a copy of `values` (n, p) with each NaN replaced by its low-rank reconstruction.

    Start from the column means, then alternate a PCA with a reconstruction until convergence. Each component
    is shrunk by 1 - noise / eigenvalue, where noise is the mean discarded eigenvalue. `component_count` is
    capped so that at least one is discarded. The PCA has the `row_weights` (n,), on any scale.

    Raise `TooFewRowsError` if a column has fewer than `MIN_ROWS` values, and `FitError` if a column is
    constant or infinite, or the iteration does not converge.
    """
    is_missing = np.isnan(values)
    row_count, column_count = values.shape
    if len(sparse_columns := np.flatnonzero(row_count - is_missing.sum(axis=0) < MIN_ROWS)):
        name = names[int(sparse_columns[0])]
        raise TooFewRowsError(f"Column {name!r} has fewer than {MIN_ROWS} values to impute from. Exclude it.")
    with np.errstate(invalid="ignore"):
        imputed = np.where(is_missing, np.nanmean(values, axis=0), values)
    weights = np.ones(row_count) if row_weights is None else row_weights / row_weights.mean()
    initial = compute_moments(imputed, names, None if row_weights is None else weights)
    rank = min(row_count - 1, column_count)
    component_count = min(component_count, rank - 1)
    incomplete_rows = np.flatnonzero(is_missing.any(axis=1))
    if len(incomplete_rows) == 0 or component_count < 1:
        return imputed

    # Only the incomplete rows change, so the complete rows' cross-product is computed once.
    block = (imputed[incomplete_rows] - initial.mean) / initial.sd
    missing_cells = np.nonzero(is_missing[incomplete_rows])
    missing_rows, missing_columns = missing_cells
    block_weights = weights[incomplete_rows]

    def sum_block_products() -> FloatArray:
        return block.T @ (block if row_weights is None else block * block_weights[:, None])

    complete_products = (
        initial.correlation * (row_count - weights @ weights / row_count) - sum_block_products()
    )
    complete_sums = -block_weights @ block

    def update_cells(cells: FloatArray) -> FloatArray:
        block[missing_cells] = cells
        mean = (complete_sums + block_weights @ block) / row_count
        scatter = complete_products + sum_block_products() - row_count * np.outer(mean, mean)
        scaling = np.diag(scatter) ** -0.5 if scale else initial.sd
        eigenvalues, vectors = decompose_symmetric(scatter * np.outer(scaling, scaling))
        retained, vectors = eigenvalues[:component_count], vectors[:, :component_count]
        noise = eigenvalues[component_count:rank].mean()
        shrinkage = divide_or_fill(retained - noise, retained, 0).clip(0, 1)
        projection, reconstruction = vectors * scaling[:, None] * shrinkage, vectors.T / scaling
        scores = block @ projection - mean @ projection
        return (scores @ reconstruction)[missing_cells] + mean[missing_columns]

    cells = _find_fixed_point(update_cells, block[missing_cells])
    imputed[incomplete_rows[missing_rows], missing_columns] = (
        cells * initial.sd[missing_columns] + initial.mean[missing_columns]
    )
    return imputed


def _find_fixed_point(update: Callable[[FloatArray], FloatArray], point: FloatArray) -> FloatArray:
    """Iterate `update` with SQUAREM extrapolation, because plain iteration converges slowly."""
    max_step_length = 4.0
    for _ in range(MAX_ITERATIONS):
        updated = update(point)
        change = updated - point
        if np.abs(change).max() < TOLERANCE:
            return updated
        curvature = update(updated) - updated - change
        norm_ratio = np.linalg.norm(change) / (np.linalg.norm(curvature) or np.inf)
        step_length = float(np.clip(norm_ratio, 1, max_step_length))
        if step_length == max_step_length:
            max_step_length *= 2
        point = update(point + 2 * step_length * change + step_length**2 * curvature)
    raise FitError(
        f"Imputation did not converge in {MAX_ITERATIONS} iterations. "
        'Exclude the columns with the most missing values, or set `missing` to "drop" or "pairwise".'
    )
