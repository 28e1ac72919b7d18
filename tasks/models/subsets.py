"""Refits every model's loadings on subsets of the rows, and compares them by Tucker's congruence."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eigenhouse.arrays import FloatArray
from eigenhouse.errors import FitError
from eigenhouse.progress import track_progress
from eigenhouse.tasks.models.base import ModelOutput
from eigenhouse.tasks.models.context import FitContext, LoadingEstimator
from eigenhouse.tasks.models.tables import build_long_table, build_ordinals
from eigenhouse.tasks.preprocessing.dataset import RowSelector
from eigenhouse.tasks.stats.pca.signs import compute_congruence
from eigenhouse.warehouse.schema.relations import Table


class Subset(NamedTuple):
    """A group or period. `rows` select among the active rows, and `details` are its columns of the loadings table."""

    name: str
    rows: RowSelector
    details: Mapping[str, object] = {}


class SubsetEstimate(NamedTuple):
    """One model's `loadings` (variables, k) and `variance_shares` (k,) on the `row_count` rows of `subset`."""

    subset: Subset
    row_count: int
    loadings: FloatArray
    variance_shares: FloatArray


@dataclass(frozen=True)
class SubsetComparison:
    """A kind of subset, and the tables that store it.

    Attributes:
        noun: "group" or "period". The congruence table names the second subset in `other_<noun>`.
        name_column: The column for the subset's name in both tables.
        constant_columns: Further columns of both tables.
        reimpute: Whether each subset's missing values are imputed from its own rows.
    """

    noun: str
    name_column: str
    loadings_table: Table
    congruence_table: Table
    constant_columns: Mapping[str, str]
    reimpute: bool = False

    def compare_subsets(self, context: FitContext, subsets: Iterable[Subset]) -> ModelOutput:
        """Apply each of `context.loading_estimators` to every subset. One that cannot be fitted gets a note."""
        output, estimators, subsets = ModelOutput(), context.loading_estimators, list(subsets)
        estimates: dict[str, list[SubsetEstimate]] = {label: [] for label in estimators}
        with track_progress(f"Fits by {self.noun}", len(subsets)) as advance:
            for subset in subsets:
                advance(1)
                try:
                    pca = context.fit_subset(subset.rows, reimpute=self.reimpute)
                except FitError as error:
                    output.notes.append(f"The {self.noun} {subset.name} is omitted: {error}")
                    continue
                for label, estimator in estimators.items():
                    try:
                        estimates[label].append(
                            SubsetEstimate(subset, pca.row_count, *estimator.estimate_loadings(pca))
                        )
                    except FitError as error:
                        output.notes.append(f"The {self.noun} {subset.name} has no {label} model: {error}")
        for label, estimator in estimators.items():
            if estimates[label]:
                self._add_rows(output, estimator, estimates[label], context.dataset.variable_names)
        return output

    def _add_rows(
        self,
        output: ModelOutput,
        estimator: LoadingEstimator,
        estimates: Sequence[SubsetEstimate],
        variable_names: list[str],
    ) -> None:
        subsets, row_counts, subset_loadings, variance_shares = zip(*estimates, strict=True)
        loadings = estimator.orient_loadings(np.stack(subset_loadings))  # (subsets, variables, components)
        subset_count, _, component_count = loadings.shape
        subset_names = [subset.name for subset in subsets]
        column_labels = {
            "model": estimator.model_label,
            **self.constant_columns,
            self.name_column: np.repeat(subset_names, component_count),
            "component": np.tile(build_ordinals(component_count), subset_count),
        }
        details = {
            name: np.repeat([subset.details[name] for subset in subsets], component_count)
            for name in subsets[0].details
        }
        details["observations"] = np.repeat(row_counts, component_count)
        details["variance_share"] = np.concatenate(variance_shares)
        output.add_rows(
            self.loadings_table,
            build_long_table(
                {"variable": variable_names}, column_labels | details, loading=np.hstack(list(loadings))
            ),
        )
        by_component = loadings.transpose(2, 1, 0)
        congruences = (
            compute_congruence(by_component, by_component).transpose(2, 1, 0).reshape(subset_count, -1)
        )
        output.add_rows(
            self.congruence_table,
            build_long_table({f"other_{self.noun}": subset_names}, column_labels, congruence=congruences),
        )
