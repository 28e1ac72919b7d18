"""Covariance estimators for risk models: exponential weights, shrinkage and denoising."""

import numpy as np
lazy from scipy.optimize import minimize

from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.stats.linalg import compute_squared_norms, decompose_symmetric, divide_or_fill

DENSITY_BANDWIDTH = 0.01  # of the Gaussian kernel, in units of a correlation matrix's eigenvalues
MAX_KERNEL_DISTANCE = 7  # beyond this, a kernel is under 1e-21 of its peak
DENSITY_GRID = np.linspace(0, 1, 1000)
NOISE_VARIANCE_BOUNDS = (1e-5, 1 - 1e-5)


def compute_decay_weights(row_count: int, half_life: float) -> FloatArray:
    """Return weights (n,) that sum to 1 and halve every `half_life` rows before the last row."""
    weights = np.exp2(np.arange(1 - row_count, 1) / half_life)
    return weights / weights.sum()


def shrink_ledoit_wolf(
    values: FloatArray,
    mean: FloatArray,
    covariance: FloatArray,
    row_weights: FloatArray | None,
    *,
    scale: bool,
) -> tuple[FloatArray, float]:
    """Shrink the `covariance` of `values` (n, p) towards its mean variance times the identity.

    Return the covariance (p, p) and the intensity, from 0 to 1 (Ledoit and Wolf 2004). With `scale`, the
    correlations are shrunk, and a constant column stays zero. scikit-learn's `LedoitWolf` has the same
    intensity, but divides by n instead of n - 1.
    """
    sd = np.sqrt(np.diag(covariance))
    # A common divisor changes no result, and keeps fourth powers within range.
    factors = divide_or_fill(1.0, sd if scale else np.full(len(sd), sd.max()), 0)
    if not factors.any():
        return covariance, 0.0
    shares = (np.ones(len(values)) if row_weights is None else row_weights) / len(values)
    squared_shares, factor_products = shares**2, np.outer(factors, factors)
    concentration = squared_shares.sum()
    scatter = covariance * factor_products * (1 - concentration)
    target = np.diag((factors > 0) * np.trace(scatter) / np.count_nonzero(factors))
    # The sampling error is Σ w² |xx' - S|², expanded so that no row's outer product is formed.
    error = np.sum(squared_shares * compute_squared_norms(values, mean, factors) ** 2)
    if row_weights is None:
        error -= concentration * np.sum(scatter**2)
    else:
        root = (values - mean) * factors * shares[:, None]
        error += np.sum(scatter * (concentration * scatter - 2 * (root.T @ root)))
    shrinkage = float(divide_or_fill(error, np.sum((scatter - target) ** 2), 0).clip(0, 1))
    unscaled_target = divide_or_fill(target, factor_products * (1 - concentration), 0)
    return (1 - shrinkage) * covariance + shrinkage * unscaled_target, shrinkage


def denoise_covariance(covariance: FloatArray, sample_size: float) -> tuple[FloatArray, int]:
    """Replace the correlation eigenvalues within the Marchenko-Pastur bound by their mean.

    Return the covariance (p, p), whose variances are unchanged, and the number of eigenvalues above the
    bound (López de Prado 2020, as skfolio's `DenoiseCovariance`). A constant column stays zero.
    """
    varying = np.flatnonzero(np.diag(covariance) > 0)
    if len(varying) < 2:
        return covariance, len(varying)
    block, sd = np.ix_(varying, varying), np.sqrt(np.diag(covariance)[varying])
    eigenvalues, vectors = decompose_symmetric(covariance[block] / np.outer(sd, sd))
    signal_count = int(np.sum(eigenvalues >= _fit_noise_bound(eigenvalues, len(varying) / sample_size)))
    if signal_count < len(varying):
        eigenvalues[signal_count:] = eigenvalues[signal_count:].mean()
    root = vectors * np.sqrt(eigenvalues.clip(0))
    root *= (sd / np.linalg.norm(root, axis=1))[:, None]
    denoised = np.zeros_like(covariance)
    denoised[block] = root @ root.T
    return denoised, signal_count


def _fit_noise_bound(eigenvalues: FloatArray, aspect_ratio: float) -> float:
    """Return the upper edge of the Marchenko-Pastur density nearest to the eigenvalues' kernel density."""
    lower, upper = (1 - aspect_ratio**0.5) ** 2, (1 + aspect_ratio**0.5) ** 2
    grid = lower + (upper - lower) * DENSITY_GRID
    density = divide_or_fill(
        (upper - lower) * np.sqrt(DENSITY_GRID * (1 - DENSITY_GRID)), 2 * np.pi * aspect_ratio * grid, 0
    )
    kernel_height = 1 / (len(eigenvalues) * DENSITY_BANDWIDTH * np.sqrt(2 * np.pi))

    # In these units a kernel is exp(-d²). An eigenvalue far above the grid adds nothing to the density.
    unit = DENSITY_BANDWIDTH * np.sqrt(2)
    centers = eigenvalues[eigenvalues < upper + MAX_KERNEL_DISTANCE * unit, None] / unit
    kernels = np.empty((len(centers), len(grid)))

    def compute_error(variance: FloatArray) -> float:
        np.square(np.subtract(variance * grid / unit, centers, out=kernels), out=kernels)
        is_near = kernels < MAX_KERNEL_DISTANCE**2
        np.exp(np.negative(kernels, out=kernels), out=kernels, where=is_near)
        errors = kernel_height * kernels.sum(axis=0, where=is_near) - density / variance
        return float(errors @ errors)

    return upper * float(minimize(compute_error, [0.5], bounds=[NOISE_VARIANCE_BOUNDS]).x[0])
