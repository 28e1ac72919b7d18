"""The parts of a finished fit that align a refit with it, score new rows and skip unchanged rolling windows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigenhouse.arrays import FloatArray
from eigenhouse.configs.analysis import Options
from eigenhouse.tasks.models.stored_windows import StoredWindows, read_stored_windows
from eigenhouse.warehouse.connection import Connection
from eigenhouse.warehouse.results import FitRecord, FitResult
from eigenhouse.warehouse.schema.clusters import CLUSTER_ASSIGNMENTS, CLUSTER_CENTERS
from eigenhouse.warehouse.schema.factors import FA_LOADINGS
from eigenhouse.warehouse.schema.fits import ANALYSIS_VARIABLES, OBSERVATION_ALIASES
from eigenhouse.warehouse.schema.pca import PCA_LOADINGS, PCA_ROTATED_LOADINGS
from eigenhouse.warehouse.schema.quoting import quote_identifier, quote_literal
from eigenhouse.warehouse.schema.relations import Table

# Signs are aligned for this many leading components, or for all retained ones if there are more.
MAX_ALIGNED_COMPONENTS = 200


@dataclass(frozen=True)
class StoredFit:
    """A finished fit. Each vector and matrix has one row per entry of `variable_names`.

    The matrices of a model that was not fitted have no columns.

    Attributes:
        factor_loadings: The loadings of every factor count that was fitted, by count.
        factor_score_weights: The score weights of the chosen factor count.
        cluster_centers: One column per cluster, in the unit of the prepared values.
        cluster_assignments: The columns `alias` and `cluster`, with one row per id that had a cluster.
        windows: None if there are none, or if they were not read.
    """

    record: FitRecord
    variable_names: list[str]
    mean: FloatArray
    sd: FloatArray
    scale: FloatArray
    weights: FloatArray
    rotated_loadings: FloatArray
    factor_loadings: dict[int, FloatArray]
    factor_score_weights: FloatArray
    cluster_centers: FloatArray
    cluster_assignments: pa.Table
    windows: StoredWindows | None = None

    @cached_property
    def options(self) -> Options:
        """The fit's options. Other stored settings, such as its input, are ignored."""
        settings = msgspec.json.decode(self.record.settings)
        return msgspec.convert(
            {name: settings[name] for name in Options.__struct_fields__ if name in settings}, Options
        )

    def align_rows(
        self, matrix: FloatArray | None, variable_names: Sequence[str], fill_value: float = 0
    ) -> FloatArray | None:
        """Reindex one of this fit's matrices to `variable_names`, with `fill_value` for new variables.

        Returns None if `matrix` is None or empty, or if this fit has none of the variables.
        """
        positions = {name: position for position, name in enumerate(self.variable_names)}
        if matrix is None or not matrix.size or positions.keys().isdisjoint(variable_names):
            return None
        padded = np.vstack([matrix, np.full(matrix.shape[1], fill_value)])
        return padded[[positions.get(name, -1) for name in variable_names]]


def read_stored_fit(connection: Connection, record: FitRecord, *, include_windows: bool = True) -> StoredFit:
    """Read the current fit that `record` describes from the warehouse."""
    stored_fit = _assemble_stored_fit(record, _WarehouseReader(connection, record.analysis))
    if not include_windows:
        return stored_fit
    return replace(
        stored_fit, windows=read_stored_windows(connection, record.analysis, stored_fit.variable_names)
    )


def build_stored_fit(analysis_name: str, result: FitResult) -> StoredFit:
    """Build a `StoredFit` without rolling windows from an in-memory result, which counts as fit 1."""
    record = msgspec.structs.replace(result.record, analysis=analysis_name, fit_id=1)
    return _assemble_stored_fit(record, _MemoryReader(result.tables))


class _TableReader(Protocol):
    def read_columns(
        self, table: Table, columns: Sequence[str], max_component: int | None = None
    ) -> pa.Table:
        """Return `columns` of one fit's rows of `table`, in any order, up to component `max_component`."""
        ...


@dataclass(frozen=True)
class _WarehouseReader:
    connection: Connection
    analysis_name: str

    def read_columns(
        self, table: Table, columns: Sequence[str], max_component: int | None = None
    ) -> pa.Table:
        condition = f"analysis = {quote_literal(self.analysis_name)}"
        if max_component is not None:
            condition += f" AND component <= {max_component}"
        query = f"SELECT {', '.join(map(quote_identifier, columns))} FROM {table.name} WHERE {condition}"
        return self.connection.sql(query).to_arrow_table()


@dataclass(frozen=True)
class _MemoryReader:
    tables: Mapping[str, pa.Table]

    def read_columns(
        self, table: Table, columns: Sequence[str], max_component: int | None = None
    ) -> pa.Table:
        if table.name not in self.tables:
            return pa.table({name: pa.nulls(0) for name in columns})
        rows = self.tables[table.name].select(columns)
        return rows if max_component is None else rows.filter(pc.less_equal(rows["component"], max_component))


def _assemble_stored_fit(record: FitRecord, reader: _TableReader) -> StoredFit:
    variables = reader.read_columns(
        ANALYSIS_VARIABLES, ["variable", "role", "position", "mean", "sd", "scale"]
    )
    variables = variables.filter(pc.equal(variables["role"], "active")).sort_by("position")
    names: list[str] = variables["variable"].to_pylist()

    def read_matrix(table: Table, key: str, value: str, max_component: int | None = None) -> FloatArray:
        return _pivot_to_matrix(
            reader.read_columns(table, ["variable", key, value], max_component), names, key, value
        )

    factor_loadings = {}
    factor_score_weights = cluster_centers = np.zeros((len(names), 0))
    cluster_assignments = pa.table({"alias": pa.nulls(0), "cluster": pa.nulls(0)})
    if record.factors:
        rows = reader.read_columns(FA_LOADINGS, ["variable", "factors", "factor", "loading", "score_weight"])
        for factor_count in sorted(rows["factors"].unique().to_pylist()):
            model_rows = rows.filter(pc.equal(rows["factors"], factor_count))
            factor_loadings[factor_count] = _pivot_to_matrix(model_rows, names, "factor", "loading")
            if factor_count == record.factors:
                factor_score_weights = _pivot_to_matrix(model_rows, names, "factor", "score_weight")
    if record.clusters:
        cluster_centers = read_matrix(CLUSTER_CENTERS, "cluster", "center")
        cluster_assignments = _read_assignments(reader)
    return StoredFit(
        record,
        names,
        mean=variables["mean"].to_numpy(),
        sd=variables["sd"].to_numpy(),
        scale=variables["scale"].to_numpy(),
        weights=read_matrix(
            PCA_LOADINGS, "component", "weight", max(MAX_ALIGNED_COMPONENTS, record.components)
        ),
        rotated_loadings=read_matrix(PCA_ROTATED_LOADINGS, "component", "loading"),
        factor_loadings=factor_loadings,
        factor_score_weights=factor_score_weights,
        cluster_centers=cluster_centers,
        cluster_assignments=cluster_assignments,
    )


def _pivot_to_matrix(rows: pa.Table, variable_names: Sequence[str], key: str, value: str) -> FloatArray:
    """Arrange the column `value` with one row per variable and one column per value of `key`, ascending."""
    if not len(rows):
        return np.zeros((len(variable_names), 0))
    positions = pc.index_in(rows["variable"], pa.array(variable_names, pa.string())).to_numpy()
    order = np.lexsort([positions, rows[key].to_numpy()])
    return rows[value].to_numpy()[order].reshape(-1, len(variable_names)).T


def _read_assignments(reader: _TableReader) -> pa.Table:
    """Return the cluster of every alias. An observation without aliases is its own alias."""
    assignments = reader.read_columns(CLUSTER_ASSIGNMENTS, ["observation", "cluster"])
    aliases = reader.read_columns(OBSERVATION_ALIASES, ["observation", "alias"])
    if not len(aliases):
        return assignments.rename_columns(["alias", "cluster"])
    joined = assignments.join(aliases, "observation", join_type="left outer")
    return pa.table(
        {"alias": pc.coalesce(joined["alias"], joined["observation"]), "cluster": joined["cluster"]}
    )
