"""scikit-learn estimators that give the numbers of `eigenhouse.analyse`. Requires the `sklearn` extra."""

from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

try:
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
    from sklearn.metrics import euclidean_distances
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("eigenhouse.estimators requires scikit-learn. Install eigenhouse[sklearn].") from error

from eigenhouse.arrays import FloatArray, IntArray
from eigenhouse.configs.analysis import Options, Rotation
from eigenhouse.configs.loader import convert_section
from eigenhouse.errors import EigenhouseError
from eigenhouse.tasks.models.job import create_fit_job
from eigenhouse.tasks.models.stored_fit import StoredFit, build_stored_fit
from eigenhouse.tasks.readers.analysis_input import AnalysisInput

__all__ = ["PCA", "FactorAnalysis", "KMeans"]

MIN_ROW_COUNT = 3


class EstimatorError(EigenhouseError, ValueError):
    """An invalid parameter or input, as the ValueError that scikit-learn's callers expect."""


class _Estimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    def _fit_analysis(self, X: ArrayLike, min_feature_count: int = 1, **settings: Any) -> StoredFit:
        values = validate_data(
            self, X, dtype=np.float64, ensure_min_samples=MIN_ROW_COUNT, ensure_min_features=min_feature_count
        )
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(values.shape[1])])
        analysis_input, name = AnalysisInput(pd.DataFrame(values, columns=list(names))), type(self).__name__
        settings = {
            key: value.item() if isinstance(value, np.generic) else value for key, value in settings.items()
        }
        try:
            job = create_fit_job(
                name, convert_section(settings, Options, name), lambda _: analysis_input, None
            )
            fit = build_stored_fit(name, job.fit())
        except EigenhouseError as error:
            raise EstimatorError(str(error)) from None
        self.mean_, self.scale_ = fit.mean, fit.scale
        return fit

    def _standardize(self, X: ArrayLike) -> FloatArray:
        check_is_fitted(self)
        return (validate_data(self, X, dtype=np.float64, reset=False) - self.mean_) / self.scale_


class PCA(_Estimator):
    """Principal components of the correlation matrix, or of the covariance matrix if `scale` is false.

    Attributes:
        components_: (components, features) The unit eigenvectors.
        explained_variance_: (components,) The eigenvalues.
        explained_variance_ratio_: (components,) Their shares of the total variance.
    """

    def __init__(
        self, n_components: int | Literal["auto"] = "auto", *, scale: bool = True, seed: int = 1
    ) -> None:
        self.n_components, self.scale, self.seed = n_components, scale, seed

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit `X` (rows, features). `auto` retains components by parallel analysis."""
        fit = self._fit_analysis(X, components=self.n_components, scale=self.scale, seed=self.seed)
        self.n_components_ = self._n_features_out = fit.record.components
        self.components_ = fit.weights[:, : self.n_components_].T
        self.explained_variance_ = (self._standardize(X) @ self.components_.T).var(axis=0, ddof=1)
        self.explained_variance_ratio_ = self.explained_variance_ / np.square(fit.sd / fit.scale).sum()
        return self

    def transform(self, X: ArrayLike) -> FloatArray:
        """Return the scores (rows, components)."""
        return self._standardize(X) @ self.components_.T

    def inverse_transform(self, X: ArrayLike) -> FloatArray:
        """Return the rows (rows, features) that the scores `X` approximate, in the input's units."""
        check_is_fitted(self)
        return check_array(X) @ self.components_ * self.scale_ + self.mean_


class FactorAnalysis(_Estimator):
    """Exploratory factor analysis, with the settings `factors`, `factor_method`, `rotation` and `factor_scores`.

    Attributes:
        components_: (factors, features) The rotated loadings of the standardised features.
        score_weights_: (features, factors) The weights that turn standardised features into scores.
    """

    def __init__(
        self,
        n_components: int | Literal["auto"] = "auto",
        *,
        method: Literal["ml", "minres", "pa"] = "ml",
        rotation: Rotation = "varimax",
        scores: Literal["regression", "bartlett"] = "regression",
        seed: int = 1,
    ) -> None:
        self.n_components, self.method, self.rotation = n_components, method, rotation
        self.scores, self.seed = scores, seed

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit `X` (rows, features). Two features have one factor, with equal absolute loadings."""
        if check_array(X, estimator=self).shape[1] == 2 and self.n_components in ("auto", 1):
            return self._fit_pair(X)
        fit = self._fit_analysis(
            X,
            2,
            factors=self.n_components,
            factor_method=self.method,
            rotation=self.rotation,
            factor_scores=self.scores,
            seed=self.seed,
        )
        if not fit.record.factors:
            raise EstimatorError(f"X has no common factor: {fit.record.factors_rule}. Set n_components.")
        self.components_, self.score_weights_ = (
            fit.factor_loadings[fit.record.factors].T,
            fit.factor_score_weights,
        )
        self.n_components_ = self._n_features_out = fit.record.factors
        return self

    def _fit_pair(self, X: ArrayLike) -> Self:
        """Any two loadings whose product is the correlation r fit exactly; equal ones identify the model."""
        self._fit_analysis(X)
        correlation = np.corrcoef(self._standardize(X).T)[0, 1]
        self.components_ = np.sqrt(abs(correlation)) * np.array([[1, np.sign(correlation)]])
        divisor = 1 + abs(correlation) if self.scores == "regression" else 2 * abs(correlation)
        self.score_weights_ = self.components_.T / divisor
        self.n_components_ = self._n_features_out = 1
        return self

    def transform(self, X: ArrayLike) -> FloatArray:
        """Return the factor scores (rows, factors)."""
        return self._standardize(X) @ self.score_weights_


class KMeans(ClusterMixin, _Estimator):
    """k-means with restarts, on standardised features unless `scale` is false. Labels start at 0.

    Attributes:
        cluster_centers_: (clusters, features) In the input's units.
        labels_: (rows,) The cluster of each fitted row.
        inertia_: The within-cluster sum of squares, on the scale that was clustered.
    """

    def __init__(self, n_clusters: int = 8, *, scale: bool = True, seed: int = 1) -> None:
        self.n_clusters, self.scale, self.seed = n_clusters, scale, seed

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit `X` (rows, features)."""
        fit = self._fit_analysis(X, clusters=self.n_clusters, scale=self.scale, seed=self.seed)
        if not fit.record.clusters:
            raise EstimatorError(f"n_clusters must be at least 1, not {self.n_clusters!r}.")
        self.cluster_centers_, self._n_features_out = fit.cluster_centers.T, fit.record.clusters
        distances = self._compute_distances(X)
        self.labels_, self.inertia_ = distances.argmin(axis=1), float(np.square(distances.min(axis=1)).sum())
        return self

    def transform(self, X: ArrayLike) -> FloatArray:
        """Return the distances (rows, clusters) to the centres."""
        return self._compute_distances(X)

    def predict(self, X: ArrayLike) -> IntArray:
        """Return the nearest cluster of each row."""
        return self._compute_distances(X).argmin(axis=1)

    def _compute_distances(self, X: ArrayLike) -> FloatArray:
        return euclidean_distances(self._standardize(X), (self.cluster_centers_ - self.mean_) / self.scale_)
