"""The objectives of factor extraction, as functions of the uniquenesses alone (Jöreskog 1967).

For given uniquenesses, the leading eigenpairs of one matrix give the optimal loadings and the trailing
(residual) eigenvalues give the objective. Points have shape (points, p), for p variables and k factors.
`correlation` is one matrix (p, p), or one per point (points, p, p).
"""

from dataclasses import dataclass

import numpy as np

from eigenhouse.arrays import BoolArray, FloatArray, IntArray
from eigenhouse.tasks.stats.newton import Evaluation

MIN_EIGENVALUE_GAP = 1e-9  # between a retained and a residual eigenvalue; a tie has infinite curvature


@dataclass(frozen=True)
class LikelihoodCriterion:
    """F = Σ (θ − log θ − 1) over the residual eigenvalues θ of Ψ^-½ R Ψ^-½, as a function of log Ψ."""

    correlation: FloatArray
    factor_count: int
    log_determinant: float | FloatArray

    def __call__(self, log_uniquenesses: FloatArray) -> Evaluation:
        eigenvalues, eigenvectors = self._decompose(log_uniquenesses)
        is_residual = _flag_residual_eigenvalues(eigenvalues, self.factor_count, 1)
        residuals = (eigenvalues - 1) * is_residual
        # The smallest eigenvalues are too inexact for a logarithm, but the determinant gives their product.
        log_retained = np.log(np.maximum(eigenvalues[:, -self.factor_count :], 1)).sum(axis=1)
        values = residuals.sum(axis=1) - (self.log_determinant - log_uniquenesses.sum(axis=1) - log_retained)

        def compute_hessians(indices: IntArray) -> FloatArray:
            theta, vectors, mask = eigenvalues[indices], eigenvectors[indices], is_residual[indices]
            coupling = residuals[indices, None, :] * (
                theta[:, None, :] + theta[:, -self.factor_count :, None]
            )
            residual_term = _reconstruct_matrices(vectors, theta * mask) * _reconstruct_matrices(
                vectors, mask
            )
            return residual_term + _compute_coupling_term(theta, vectors, mask, coupling)

        return Evaluation(values, -np.matvec(eigenvectors**2, residuals), compute_hessians)

    def compute_loadings(self, log_uniquenesses: FloatArray) -> FloatArray:
        """Return the optimal loadings (points, p, k), with factors in ascending order of eigenvalue."""
        eigenvalues, eigenvectors = self._decompose(log_uniquenesses)
        scaled_loadings = _scale_leading_eigenvectors(eigenvalues - 1, eigenvectors, self.factor_count)
        return np.exp(log_uniquenesses / 2)[:, :, None] * scaled_loadings

    def _decompose(self, log_uniquenesses: FloatArray) -> tuple[FloatArray, FloatArray]:
        scales = np.exp(-log_uniquenesses / 2)
        return np.linalg.eigh(scales[:, :, None] * self.correlation * scales[:, None, :])


@dataclass(frozen=True)
class LeastSquaresCriterion:
    """F = ½ Σ θ² over the residual eigenvalues θ of R − Ψ, as a function of Ψ."""

    correlation: FloatArray
    factor_count: int

    def __call__(self, uniquenesses: FloatArray) -> Evaluation:
        eigenvalues, eigenvectors = self._decompose(uniquenesses)
        is_residual = _flag_residual_eigenvalues(eigenvalues, self.factor_count, 0)
        residuals = eigenvalues * is_residual

        def compute_hessians(indices: IntArray) -> FloatArray:
            theta, vectors, mask = eigenvalues[indices], eigenvectors[indices], is_residual[indices]
            coupling = np.repeat(2 * residuals[indices, None, :], self.factor_count, axis=1)
            residual_term = _reconstruct_matrices(vectors, mask) ** 2
            return residual_term + _compute_coupling_term(theta, vectors, mask, coupling)

        values = (residuals**2).sum(axis=1) / 2
        return Evaluation(values, -np.matvec(eigenvectors**2, residuals), compute_hessians)

    def compute_loadings(self, uniquenesses: FloatArray) -> FloatArray:
        """Return the optimal loadings (points, p, k), with factors in ascending order of eigenvalue."""
        return _scale_leading_eigenvectors(*self._decompose(uniquenesses), self.factor_count)

    def _decompose(self, uniquenesses: FloatArray) -> tuple[FloatArray, FloatArray]:
        return np.linalg.eigh(self.correlation - uniquenesses[:, :, None] * np.eye(uniquenesses.shape[1]))


def compute_deviance(correlation: FloatArray, loadings: FloatArray, uniquenesses: FloatArray) -> FloatArray:
    """Return log|Σ| + tr(Σ⁻¹R) for Σ = LL' + Ψ, by the Woodbury identity.

    `loadings` (..., p, k) and `uniquenesses` (..., p) can be stacked; the result has shape (...).
    """
    weighted = loadings / uniquenesses[..., None]
    capacitance = np.eye(loadings.shape[-1]) + loadings.mT @ weighted
    correction = np.linalg.trace(np.linalg.solve(capacitance, weighted.mT @ correlation @ weighted))
    diagonal_term = (np.log(uniquenesses) + 1 / uniquenesses).sum(axis=-1)
    return diagonal_term + np.linalg.slogdet(capacitance).logabsdet - correction


def _flag_residual_eigenvalues(eigenvalues: FloatArray, factor_count: int, threshold: float) -> BoolArray:
    """Flag all ascending `eigenvalues` except those of the last `factor_count` that exceed `threshold`."""
    is_residual = eigenvalues <= threshold
    is_residual[:, :-factor_count] = True
    return is_residual


def _scale_leading_eigenvectors(
    eigenvalues: FloatArray, eigenvectors: FloatArray, factor_count: int
) -> FloatArray:
    return eigenvectors[:, :, -factor_count:] * np.sqrt(np.maximum(eigenvalues[:, None, -factor_count:], 0))


def _reconstruct_matrices(vectors: FloatArray, weights: FloatArray | BoolArray) -> FloatArray:
    """Return V diag(w) V' for each point."""
    return (vectors * weights[:, None, :]) @ vectors.mT


def _compute_coupling_term(
    eigenvalues: FloatArray, eigenvectors: FloatArray, is_residual: BoolArray, coupling: FloatArray
) -> FloatArray:
    """Return the Hessian term from retained eigenvectors rotating towards residual ones.

    `coupling` has shape (points, k, p). See Jennrich and Robinson 1969.
    """
    factor_count = coupling.shape[1]
    gaps = np.minimum(eigenvalues[:, None, :] - eigenvalues[:, -factor_count:, None], -MIN_EIGENVALUE_GAP)
    weights = coupling / gaps * ~is_residual[:, -factor_count:, None]
    total = np.zeros_like(eigenvectors)
    for factor in range(-factor_count, 0):
        total += _reconstruct_matrices(eigenvectors * eigenvectors[:, :, factor, None], weights[:, factor])
    return total
