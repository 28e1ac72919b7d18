"""The likelihood of Σ = LΦL' + Ψ, where a pattern specifies the free loadings (Jöreskog 1969)."""

import numpy as np

from eigenhouse.arrays import BoolArray, FloatArray, IntArray
from eigenhouse.tasks.stats.newton import Evaluation


class PatternModel:
    """The ML discrepancy between `correlation` (p, p) and a model with the free loadings `pattern` (p, k).

    A point concatenates the free loadings, the factor correlations and the free uniquenesses.
    """

    def __init__(self, correlation: FloatArray, pattern: BoolArray) -> None:
        self.correlation = correlation
        self.pattern = pattern
        self.log_determinant = np.linalg.slogdet(correlation).logabsdet
        self._variable_indices, self._factor_indices = np.nonzero(pattern)
        self._factor_pairs = np.triu_indices(pattern.shape[1], 1)
        # As in lavaan, the uniqueness of a factor's only indicator is fixed at 0.
        is_only_indicator = pattern[:, pattern.sum(axis=0) == 1].any(axis=1) & (pattern.sum(axis=1) == 1)
        self._has_uniqueness = ~is_only_indicator
        self._split_indices = np.cumsum([len(self._factor_indices), len(self._factor_pairs[0])])

    def pack(self, loadings: FloatArray, phi: FloatArray, uniquenesses: FloatArray) -> FloatArray:
        """Return the point with the free entries of `loadings` (p, k), `phi` (k, k), `uniquenesses` (p,)."""
        return np.concatenate(
            [loadings[self.pattern], phi[self._factor_pairs], uniquenesses[self._has_uniqueness]]
        )

    def unpack(self, point: FloatArray | BoolArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the loadings (p, k), factor correlations (k, k) and uniquenesses (p,) at `point`."""
        variable_count, factor_count = self.pattern.shape
        loadings = np.zeros((variable_count, factor_count))
        phi = np.eye(factor_count)
        uniquenesses = np.zeros(variable_count)
        blocks = np.split(point, self._split_indices)
        loadings[self.pattern], phi[self._factor_pairs], uniquenesses[self._has_uniqueness] = blocks
        return loadings, phi + np.triu(phi, 1).T, uniquenesses

    def compute_implied_covariance(self, point: FloatArray) -> FloatArray:
        """Return Σ (p, p) at `point`."""
        loadings, phi, uniquenesses = self.unpack(point)
        return loadings @ phi @ loadings.T + np.diag(uniquenesses)

    def compute_information(self, point: FloatArray) -> FloatArray:
        """Return the expected Hessian (parameters, parameters) of the discrepancy at `point`."""
        inverse = np.linalg.inv(self.compute_implied_covariance(point))
        return self._compute_traces(point, inverse, inverse)

    def __call__(self, points: FloatArray) -> Evaluation:
        values, gradients = zip(*map(self._compute_discrepancy, points), strict=True)

        def compute_hessians(indices: IntArray) -> FloatArray:
            return np.array([self._compute_hessian(point) for point in points[indices]])

        return Evaluation(np.array(values), np.array(gradients), compute_hessians)

    def _compute_discrepancy(self, point: FloatArray) -> tuple[float, FloatArray]:
        """Return the value and gradient. The value is infinite unless Σ is positive definite."""
        implied = self.compute_implied_covariance(point)
        try:
            implied_log_determinant = 2 * np.log(np.linalg.cholesky(implied).diagonal()).sum()
            inverse = np.linalg.inv(implied)
        except np.linalg.LinAlgError:
            return np.inf, np.zeros_like(point)
        loadings, phi, _ = self.unpack(point)
        residual = inverse - inverse @ self.correlation @ inverse
        trace = np.vdot(inverse, self.correlation)
        value = implied_log_determinant - self.log_determinant + trace - len(implied)
        weighted_loadings = 2 * residual @ loadings
        return value, self.pack(weighted_loadings @ phi, loadings.T @ weighted_loadings, residual.diagonal())

    def _compute_hessian(self, point: FloatArray) -> FloatArray:
        loadings, phi, _ = self.unpack(point)
        variables, factors = self._variable_indices, self._factor_indices
        inverse = np.linalg.inv(self.compute_implied_covariance(point))
        residual = inverse - inverse @ self.correlation @ inverse
        hessian = self._compute_traces(point, inverse, inverse - 2 * residual)
        loading_block, phi_block = slice(self._split_indices[0]), slice(*self._split_indices)
        loading_term = 2 * residual[variables][:, variables] * phi[factors][:, factors]
        hessian[loading_block, loading_block] += loading_term
        weighted_loadings = 2 * (residual @ loadings)[variables]
        for first, second in (self._factor_pairs, self._factor_pairs[::-1]):
            cross_term = (factors[:, None] == first) * weighted_loadings[:, second]
            hessian[loading_block, phi_block] += cross_term
            hessian[phi_block, loading_block] += cross_term.T
        return hessian

    def _compute_traces(self, point: FloatArray, a: FloatArray, b: FloatArray) -> FloatArray:
        """Return tr(A ∂Σ B ∂Σ) for each pair of parameters. Every ∂Σ has the form uv' + vu'."""
        loadings, phi, _ = self.unpack(point)
        identity = np.eye(len(loadings))
        error_basis = identity[:, self._has_uniqueness]
        first, second = self._factor_pairs
        u = np.hstack([identity[:, self._variable_indices], loadings[:, first], error_basis])
        v = np.hstack([(loadings @ phi)[:, self._factor_indices], loadings[:, second], error_basis / 2])
        u_a, u_b = u.T @ a, u.T @ b
        cross_term = (u_a @ v) * (u_b @ v).T
        return (u_a @ u) * (v.T @ b @ v) + (u_b @ u) * (v.T @ a @ v) + cross_term + cross_term.T
