"""Least-squares Nelson-Siegel and Svensson curves, by variable projection.

The betas are linear, so only the decays are searched: on a grid that all dates with the same tenors share,
then by Levenberg-Marquardt from each date's best local minima. No date uses another date's result.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eigenhouse.arrays import BoolArray, FloatArray, IntArray
from eigenhouse.progress import track_progress
from eigenhouse.tasks.stats.chunks import map_in_threads
from eigenhouse.tasks.stats.curves.rates import group_by_quoted_tenors

# The decays' bounds, as multiples of a date's shortest and longest maturity. Beyond them the loadings are
# collinear, and the betas grow without improving the curve.
MIN_TAU_RATIO = 0.25
MAX_TAU_RATIO = 4.0
# Svensson's two humps coincide at equal decays, so the logarithms of the decays differ by at least this.
MIN_LOG_TAU_GAP = 1e-3
GRID_SIZE = 48
SECOND_GRID_RATIO = 2
START_COUNT = 4
MAX_ITERATIONS = 40
MAX_LOG_STEP = 0.5
RELATIVE_TOLERANCE = 1e-6
CHUNK_DATE_COUNT = 1024
TINY = 1e-300


class ParametricFits(NamedTuple):
    """One row per date, NaN for a date with fewer tenors than parameters.

    Attributes:
        betas: (dates, 2 + decays) In the unit of the yields.
        taus: (dates, decays) In years.
        rmse: (dates,) In the unit of the yields.
    """

    betas: FloatArray
    taus: FloatArray
    rmse: FloatArray


def count_parameters(decay_count: int, tau: float | None) -> int:
    """Return the number of estimated parameters, which is the minimum number of tenors."""
    return 2 + decay_count + (0 if tau else decay_count)


def evaluate_curves(years: FloatArray, betas: FloatArray, taus: FloatArray) -> FloatArray:
    """Return the yields (dates, tenors) of the curves with `betas` and `taus` at the maturities `years`."""
    loadings = _compute_loadings(years, taus)[0]
    return betas[:, :1] + sum(betas[:, index, None] * loading for index, loading in enumerate(loadings, 1))


def fit_parametric_curves(
    years: FloatArray, yields: FloatArray, decay_count: int, tau: float | None = None
) -> ParametricFits:
    """Fit each row of `yields` (dates, tenors), omitting NaN.

    `decay_count` is 1 for Nelson-Siegel and 2 for Svensson. `tau` fixes Nelson-Siegel's decay, in years.
    """
    date_count = len(yields)
    fits = ParametricFits(
        np.full((date_count, 2 + decay_count), np.nan),
        np.full((date_count, decay_count), np.nan),
        np.full(date_count, np.nan),
    )
    chunks = [
        (rows[start : start + CHUNK_DATE_COUNT], is_quoted)
        for rows, is_quoted in group_by_quoted_tenors(yields)
        if is_quoted.sum() >= count_parameters(decay_count, tau)
        for start in range(0, len(rows), CHUNK_DATE_COUNT)
    ]

    def fit_chunk(chunk: tuple[IntArray, BoolArray]) -> None:
        rows, is_quoted = chunk
        maturities, values = years[is_quoted], yields[np.ix_(rows, is_quoted)]
        taus = np.full((len(rows), 1), tau) if tau else _search_taus(maturities, values, decay_count)
        betas = _Projection(_compute_loadings(maturities, taus)[0]).solve_betas(values)
        errors = evaluate_curves(maturities, betas, taus) - values
        fits.betas[rows], fits.taus[rows] = betas, taus
        fits.rmse[rows] = np.sqrt(np.mean(errors**2, axis=1))
        advance(len(rows))

    with track_progress("Curve fits", date_count) as advance:
        map_in_threads(fit_chunk, chunks)
    return fits


def _compute_dots(left: FloatArray, right: FloatArray) -> FloatArray:
    return np.einsum("...i,...i->...", left, right)


def _compute_loadings(years: FloatArray, taus: FloatArray) -> tuple[list[FloatArray], list[FloatArray]]:
    """Return the loadings (curves, tenors) of beta1 onwards, and `x exp(-x)` for each decay."""
    loadings, forward_humps = [], []
    for tau in taus.T:
        scaled_years = years / tau[:, None]
        decay_minus_one = np.expm1(-scaled_years)
        slope, decay = -decay_minus_one / scaled_years, decay_minus_one + 1
        loadings += [slope - decay] if loadings else [slope, slope - decay]
        forward_humps.append(scaled_years * decay)
    return loadings, forward_humps


class _Projection:
    """Modified Gram-Schmidt on a constant and `loadings`, several times faster than LAPACK's batched QR."""

    def __init__(self, loadings: Sequence[FloatArray]) -> None:
        self.basis = [np.full(loadings[0].shape[1], loadings[0].shape[1] ** -0.5)]
        self.triangle_columns: list[list[FloatArray]] = [[1 / self.basis[0][:1]]]
        for loading in loadings:
            residuals, coordinates = self.project(loading)
            norms = np.sqrt(_compute_dots(residuals, residuals)) + TINY
            self.basis.append(residuals / norms[:, None])
            self.triangle_columns.append([*coordinates, norms])

    def project(self, values: FloatArray) -> tuple[FloatArray, list[FloatArray]]:
        """Return the residuals of `values` (curves, tenors), and their coordinates in the basis."""
        coordinates = []
        for vector in self.basis:
            coordinates.append(_compute_dots(values, vector))
            values = values - coordinates[-1][:, None] * vector
        return values, coordinates

    def back_substitute(self, coordinates: Sequence[FloatArray]) -> FloatArray:
        """Return the betas (curves, loadings + 1) that have `coordinates` in the basis."""
        betas = np.array(coordinates)
        for index, column in reversed(list(enumerate(self.triangle_columns))):
            betas[index] /= column[index]
            for row in range(index):
                betas[row] -= column[row] * betas[index]
        return betas.T

    def solve_betas(self, values: FloatArray) -> FloatArray:
        """Return the least-squares betas of `values` (curves, tenors)."""
        return self.back_substitute(self.project(values)[1])


def _search_taus(years: FloatArray, yields: FloatArray, decay_count: int) -> FloatArray:
    lower, upper = np.log([MIN_TAU_RATIO * years.min(), MAX_TAU_RATIO * years.max()]).tolist()
    yields = yields - yields.mean(axis=1, keepdims=True)
    rows, starts = _select_starts(years, yields, np.linspace(lower, upper, GRID_SIZE), decay_count)
    log_taus, errors = _refine_starts(years, yields[rows], starts, lower, upper)
    order = np.lexsort([errors, rows])
    return np.exp(log_taus[order[np.searchsorted(rows[order], np.arange(len(yields)))]])


def _select_starts(
    years: FloatArray, yields: FloatArray, grid: FloatArray, decay_count: int
) -> tuple[IntArray, FloatArray]:
    """Return the row in `yields` and the log decays of each start: the best local minima on `grid`."""
    loadings = _compute_loadings(years, np.exp(grid)[:, None])[0]
    explained = np.sum([(yields @ vector.T) ** 2 for vector in _Projection(loadings).basis[1:]], axis=0)
    if decay_count == 1:
        rows, indices = _find_peaks(explained, slice(START_COUNT))
        return rows, grid[indices, None]

    # The second grid is staggered, so that no pair has equal decays.
    fine_grid = np.linspace(grid[0], grid[-1], SECOND_GRID_RATIO * (GRID_SIZE - 1) + 1)
    second_grid = (fine_grid[1:] + fine_grid[:-1]) / 2
    pairs = np.stack(np.meshgrid(grid, second_grid, indexing="ij"), axis=-1).reshape(-1, 2)
    directions = _Projection(_compute_loadings(years, np.exp(pairs))[0]).basis[-1]
    gains = (yields @ directions.T).reshape(len(yields), GRID_SIZE, -1)
    best_gains, second_points = _interpolate_maxima(np.square(gains, out=gains), second_grid)
    explained += best_gains
    rows, indices = _find_peaks(explained, slice(START_COUNT))
    starts = np.column_stack([grid[indices], second_points[rows, indices]])

    # That profile has one second decay per first decay, and hides a second minimum at the best first decay.
    best_indices = explained.argmax(axis=1)
    extra_rows, indices = _find_peaks(gains[np.arange(len(yields)), best_indices], slice(1, 2))
    extra_starts = np.column_stack([grid[best_indices[extra_rows]], second_grid[indices]])
    return np.concatenate([rows, extra_rows]), _separate_decays(np.vstack([starts, extra_starts]))


def _find_peaks(values: FloatArray, ranks: slice) -> tuple[IntArray, IntArray]:
    """Return the rows and columns of the local maxima that have `ranks` in their row, highest first."""
    padded = np.pad(values, ((0, 0), (1, 1)), constant_values=-np.inf)
    is_peak = (values > padded[:, :-2]) & (values >= padded[:, 2:])
    ranked = np.argsort(np.where(is_peak, -values, np.inf), axis=1, kind="stable")[:, ranks]
    rows, positions = np.nonzero(np.take_along_axis(is_peak, ranked, axis=1))
    return rows, ranked[rows, positions]


def _interpolate_maxima(values: FloatArray, grid: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the maxima along the last axis and their locations, from a parabola through three grid points."""
    indices = values.argmax(axis=-1, keepdims=True)
    centers = np.clip(indices, 1, len(grid) - 2)
    left, center, right = (np.take_along_axis(values, centers + offset, axis=-1) for offset in (-1, 0, 1))
    slope, curvature = (right - left) / 2, 2 * center - left - right
    is_interior = (centers == indices) & (curvature > 0)
    offsets = np.divide(slope, curvature, out=(indices - centers).astype(float), where=is_interior)
    maxima = center + slope * offsets - curvature * offsets**2 / 2
    return maxima[..., 0], (grid[centers] + offsets * (grid[1] - grid[0]))[..., 0]


def _evaluate_objective(
    years: FloatArray, yields: FloatArray, log_taus: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the sums of squares, descent directions and Gauss-Newton matrices (Kaufman 1975)."""
    loadings, forward_humps = _compute_loadings(years, np.exp(log_taus))
    projection = _Projection(loadings)
    residuals, coordinates = projection.project(yields)
    betas = projection.back_substitute(coordinates)
    # A hump's derivative in its log decay is the hump minus `x exp(-x)`, and the slope's is the hump.
    # The projection removes the humps.
    jacobian = np.stack(
        [-betas[:, index, None] * projection.project(hump)[0] for index, hump in enumerate(forward_humps, 2)],
        axis=1,
    )
    matrices = _compute_dots(jacobian[:, :, None], jacobian[:, None])
    return _compute_dots(residuals, residuals), _compute_dots(jacobian, residuals[:, None]), matrices


def _refine_starts(
    years: FloatArray, yields: FloatArray, starts: FloatArray, lower: float, upper: float
) -> tuple[FloatArray, FloatArray]:
    """Minimize from each row of `starts`. Return the log decays and their sums of squares."""
    points, identity = starts.copy(), np.eye(starts.shape[1])
    errors, descents, matrices = _evaluate_objective(years, yields, points)
    damping, active = np.full(len(points), 1e-2), np.arange(len(points))
    for _ in range(MAX_ITERATIONS):
        point, descent = points[active], descents[active]
        is_free = ~(((point <= lower) & (descent < 0)) | ((point >= upper) & (descent > 0)))
        descent = descent * is_free
        # The residuals' own curvature, which Gauss-Newton omits, scales with the sum of squares.
        ridge = damping[active] * errors[active] + 1e-13 * np.trace(matrices[active], axis1=1, axis2=2) + TINY
        matrix = matrices[active] * is_free[:, :, None] * is_free[:, None] + ridge[:, None, None] * identity
        steps = np.linalg.solve(matrix, descent[:, :, None])[:, :, 0]
        steps *= MAX_LOG_STEP / np.maximum(np.abs(steps).max(axis=1, keepdims=True), MAX_LOG_STEP)
        predicted = _compute_dots(steps, descent)
        is_unconverged = predicted > RELATIVE_TOLERANCE * errors[active]
        if not is_unconverged.any():
            break
        active, predicted = active[is_unconverged], predicted[is_unconverged]
        trials = _separate_decays(np.clip(point + steps, lower, upper)[is_unconverged])
        trial_errors, trial_descents, trial_matrices = _evaluate_objective(years, yields[active], trials)
        gain_ratios = (errors[active] - trial_errors) / predicted
        is_accepted = gain_ratios > 0
        damping[active] *= np.select([gain_ratios > 0.75, gain_ratios > 0.25], [0.2, 1], 8)
        accepted = active[is_accepted]
        points[accepted], errors[accepted] = trials[is_accepted], trial_errors[is_accepted]
        descents[accepted], matrices[accepted] = trial_descents[is_accepted], trial_matrices[is_accepted]
    return points, errors


def _separate_decays(log_taus: FloatArray) -> FloatArray:
    if log_taus.shape[1] == 2:
        gaps = log_taus[:, 1] - log_taus[:, 0]
        log_taus[:, 1] += np.copysign(np.maximum(MIN_LOG_TAU_GAP - np.abs(gaps), 0), gaps)
    return log_taus
