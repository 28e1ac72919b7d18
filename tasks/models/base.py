"""The interface that every model implements, and the output that it returns."""

from dataclasses import dataclass, field
from typing import Protocol, TypedDict, runtime_checkable

import pyarrow as pa

from eigenhouse.configs.analysis import Options
from eigenhouse.tasks.models.context import FitContext, LoadingEstimator, ScoringContext
from eigenhouse.tasks.preprocessing.dataset import PreparedDataset
from eigenhouse.warehouse.schema.relations import Table

# Increment when a method's results change, to refit every analysis and rolling window.
METHOD_VERSION = 2


class FitFields(TypedDict, total=False):
    """The columns of `fits` that models set."""

    first_observation: str
    last_observation: str
    is_dated: bool
    rows_used: int
    rows_dropped: int
    rows_excluded: int
    values_missing: int
    values_capped: int
    variables: int
    unit: str | None
    is_scaled: bool
    is_curve: bool
    components: int
    components_rule: str
    factors: int
    factors_rule: str
    clusters: int
    clusters_rule: str


@dataclass
class ModelOutput:
    """The output of one model, or the merged output of several.

    Attributes:
        table_parts: Rows by table name, without the columns `analysis` and `fit_id`.
        fit_fields: Values for the fit's row of `fits`.
        notes: Lines for `fits.notes`.
        outdated_windows: The `as_of` dates of the stored rolling windows to delete. None deletes all.
        loading_estimator: Set by a model whose loadings can be compared between subsets of the rows.
    """

    table_parts: dict[str, list[pa.Table]] = field(default_factory=dict)
    fit_fields: FitFields = field(default_factory=FitFields)
    notes: list[str] = field(default_factory=list)
    outdated_windows: pa.Array | None = None
    loading_estimator: LoadingEstimator | None = None

    def add_rows(self, table: Table, rows: pa.Table) -> None:
        """Append `rows` to `table`. Columns that `rows` lacks are stored as null."""
        if len(rows):
            self.table_parts.setdefault(table.name, []).append(rows)

    def merge(self, other: ModelOutput) -> None:
        """Add the rows, fit fields, notes and outdated windows of `other`."""
        for name, parts in other.table_parts.items():
            self.table_parts.setdefault(name, []).extend(parts)
        self.fit_fields.update(other.fit_fields)
        self.notes += other.notes
        if other.outdated_windows is not None:
            self.outdated_windows = other.outdated_windows

    def concat_tables(self) -> dict[str, pa.Table]:
        """Return the rows of each non-empty table, by table name."""
        return {
            name: pa.concat_tables(parts, promote_options="permissive")
            for name, parts in self.table_parts.items()
        }


class Model(Protocol):
    """A statistical model that builds on the PCA in `FitContext`."""

    @property
    def tables(self) -> tuple[Table, ...]:
        """The tables that the model writes. One that the catalog lacks is created when the fit is stored."""
        ...

    def is_enabled(self, options: Options, dataset: PreparedDataset) -> bool:
        """Return whether an analysis with these options and this dataset fits the model."""
        ...

    def fit(self, context: FitContext) -> ModelOutput:
        """Fit the model without any I/O. Raise `FitError` if the dataset does not support it."""
        ...


@runtime_checkable
class RowScorer(Protocol):
    """The optional method of a model that can be applied to new rows."""

    def score_rows(self, context: ScoringContext) -> ModelOutput:
        """Apply the stored fit `context.reference` to `context.dataset`, without changing the fit."""
        ...
