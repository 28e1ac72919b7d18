"""Compares the columns of a loading matrix with those of the previous fit, and aligns their signs."""

import numpy as np
import pyarrow as pa

from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.models.tables import build_ordinals, build_table
from eigenhouse.tasks.stats.pca.signs import compute_congruence


def compute_alignment_signs(loadings: FloatArray, reference: FloatArray | None) -> FloatArray:
    """Return the sign (k,) that points each column of `loadings` along its most congruent reference column.

    Both matrices have one row per variable. Without a reference, every sign is 1.
    """
    if reference is None:
        return np.ones(loadings.shape[1])
    return np.where(compute_closest_congruence(loadings, reference) < 0, -1.0, 1.0)


def compute_closest_congruence(loadings: FloatArray, reference: FloatArray) -> FloatArray:
    """Return the signed congruence (k,) of each column of `loadings` with its closest column of `reference`."""
    congruences = np.nan_to_num(compute_congruence(loadings, reference))
    return congruences[np.arange(len(congruences)), np.abs(congruences).argmax(axis=1)]


def build_drift_rows(model_label: str, congruences: FloatArray) -> pa.Table:
    """Build rows of `fit_drift` from each component's congruence (k,) with the previous fit."""
    return build_table(model=model_label, component=build_ordinals(len(congruences)), congruence=congruences)
