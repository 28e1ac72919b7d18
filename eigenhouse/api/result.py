"""The object that `analyse` returns."""

from collections.abc import Iterator
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
lazy from plotly.graph_objects import Figure

from eigenhouse.api.frames import TableLike, convert_to_pandas
from eigenhouse.arrays import FloatArray
from eigenhouse.configs.analysis import AdHocOptions
from eigenhouse.errors import FitError
from eigenhouse.tasks.models.job import FitJob, create_fit_job
from eigenhouse.tasks.models.stored_fit import StoredFit, build_stored_fit
from eigenhouse.tasks.preprocessing.inputs import read_frame
from eigenhouse.text.blocks import render_html, render_text
from eigenhouse.text.summary import build_summary
from eigenhouse.warehouse.memory import InMemoryFit
from eigenhouse.warehouse.results import FitResult
lazy from eigenhouse.tasks.report.figures import build_analysis_figures

# The options that `score` needs to read new rows as the fitted ones were read.
LAYOUT_OPTIONS = ("id", "names_from", "values_from", "date_order", "date_format")


class Result:
    """One fit. `result["pca_loadings"]` returns this fit's rows of any name in `tables`.

    Every per-row result has the index of the input, so `data.join(result.scores)` is aligned. A long input is
    pivoted, and its results are indexed by its id instead.
    """

    def __init__(self, job: FitJob, frame: pd.DataFrame, fit_result: FitResult | None = None) -> None:
        # `job` may hold a view of the values. While this copy exists, pandas copies them before any write.
        self._frame = frame.copy(deep=False)
        self._job, self._fit_result = job, fit_result

    def __reduce__(self) -> tuple[type[Result], tuple[FitJob, pd.DataFrame, FitResult | None]]:
        # Omits the DuckDB connection, and a second copy of the values.
        return Result, (self._job, pd.DataFrame(index=self._frame.index), self._fit_result)

    @cached_property
    def _fit(self) -> InMemoryFit:
        self._fit_result = self._fit_result or self._job.fit()
        return InMemoryFit(self._job.name, self._fit_result)

    @cached_property
    def _stored_fit(self) -> StoredFit:
        return self._job.reference or build_stored_fit(self._job.name, self._fit.result)

    @cached_property
    def tables(self) -> list[str]:
        """The names of the tables and views in which this fit has rows."""
        return self._fit.list_filled_relations()

    def __iter__(self) -> Iterator[str]:
        return iter(self.tables)

    def __contains__(self, name: object) -> bool:
        return name in self.tables

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._fit.relations:
            raise KeyError(f"{name!r} is not a result table. This fit has rows in: {', '.join(self.tables)}.")
        rows, dataset = self._fit.read_relation(name), self._job.dataset
        if "observation" in rows and dataset.row_positions is not None:
            row_indices = pc.index_in(pa.array(rows["observation"], pa.string()), dataset.ids).to_numpy()
            index = self._frame.index[dataset.row_positions[row_indices]]
            # Without names, so that a level such as `date` is not ambiguous with the column of that name.
            rows.index = index.set_names([None] * index.nlevels)
        return rows

    def __repr__(self) -> str:
        return render_text(build_summary(self._job.name, self._fit.result))

    def _repr_html_(self) -> str:
        return render_html(build_summary(self._job.name, self._fit.result))

    def _ipython_key_completions_(self) -> list[str]:
        return self.tables

    @property
    def weights(self) -> pd.DataFrame:
        """The unit eigenvectors, shape (variables, retained components), as `prcomp`'s rotation."""
        job = self._job
        if job.reference:
            weights = job.reference.weights[:, : job.reference.record.components]
        else:
            weights = job.context.pca.weights[:, : job.context.component_count]
        return _build_frame(weights, "PC", pd.Index(job.dataset.variable_names))

    @property
    def loadings(self) -> pd.DataFrame:
        """The chosen factor model's loadings, shape (variables, factors).

        Without `factors`, the correlations of the variables with the retained components.
        """
        fit = self._stored_fit
        names = pd.Index(fit.variable_names)
        if fit.record.factors:
            return _build_frame(fit.factor_loadings[fit.record.factors], "F", names)
        correlations = self._get_column("pca_loadings", "correlation", "a fit of its own, not `score_on`")
        return _build_frame(correlations.reshape(-1, len(names))[: fit.record.components].T, "PC", names)

    @property
    def scores(self) -> pd.DataFrame:
        """The principal component scores, shape (scored rows, retained components)."""
        job = self._job
        if not job.reference:
            return self._build_row_frame(job.context.scores, "PC")
        scores = pc.list_flatten(self._fit.result.tables["analysis_observations"]["scores"])
        return self._build_row_frame(np.array(scores).reshape(-1, job.reference.record.components), "PC")

    @property
    def factor_scores(self) -> pd.DataFrame:
        """The chosen factor model's scores, shape (scored rows, factors). Raises EigenhouseError without `factors`."""
        scores = self._get_column("fa_scores", "score", "`factors` and an input of rows")
        return self._build_row_frame(scores.reshape(-1, len(self._job.dataset.scored_ids)).T, "F")

    @property
    def clusters(self) -> pd.Series:
        """The cluster of each scored row, from 1. Raises EigenhouseError without `clusters`."""
        labels = self._get_column(
            "cluster_assignments", "cluster", "`clusters`, and a cluster structure under `auto`"
        )
        return self._build_row_frame(labels[:, None], "cluster").iloc[:, 0].rename("cluster")

    def score(self, data: TableLike) -> Result:
        """Return the scores, factor scores and clusters of new rows on this fit, without refitting.

        Raises:
            EigenhouseError: `data` is not a table, lacks a fitted variable or has no complete row.
        """
        frame = convert_to_pandas(data)
        options = AdHocOptions(**{name: getattr(self._job.options, name) for name in LAYOUT_OPTIONS})
        job = create_fit_job(self._job.name, options, partial(read_frame, frame), self._stored_fit)
        return Result(job, frame, job.fit())

    def figures(self) -> dict[str, Figure]:
        """Return the report's plotly figures, by name."""
        return build_analysis_figures(self._fit.connection, self._job.name)

    def _get_column(self, table_name: str, column_name: str, requirement: str) -> FloatArray:
        if table_name not in self._fit.result.tables:
            raise FitError(f"This result has no rows in {table_name}, which requires {requirement}.")
        return np.array(self._fit.result.tables[table_name][column_name])

    def _build_row_frame(self, matrix: FloatArray, prefix: str) -> pd.DataFrame:
        """Index `matrix` (scored rows, k) as the input is, and restore the input's row order."""
        dataset = self._job.dataset
        if dataset.row_positions is None:
            return _build_frame(matrix, prefix, dataset.index[dataset.scored_rows])
        positions = dataset.row_positions[dataset.scored_rows]
        if (positions[1:] < positions[:-1]).any():
            order = positions.argsort()
            matrix, positions = matrix[order], positions[order]
        is_complete = len(positions) == len(self._frame.index)
        return _build_frame(
            matrix, prefix, self._frame.index if is_complete else self._frame.index[positions]
        )


def _build_frame(matrix: FloatArray, prefix: str, index: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(matrix, index, _get_numbered_names(prefix, matrix.shape[1]).view(), copy=False)


@cache
def _get_numbered_names(prefix: str, count: int) -> pd.Index:
    return pd.Index([f"{prefix}{number}" for number in range(1, count + 1)])
