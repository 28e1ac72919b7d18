"""The API's functions. The settings determine the warehouse."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import pandas as pd
lazy from plotly.graph_objects import Figure

from eigenhouse.api.frames import TableLike, convert_to_pandas
from eigenhouse.api.keywords import parse_keywords, use_signature_of
from eigenhouse.api.result import Result
from eigenhouse.configs.analysis import AdHocOptions
from eigenhouse.configs.reading import ReadOptions
from eigenhouse.tasks.pipeline.adhoc import create_adhoc_job, fit_and_store
from eigenhouse.tasks.pipeline.reading import open_for_queries
from eigenhouse.tasks.pipeline.settings import load_validated_settings
from eigenhouse.tasks.preprocessing.inputs import read_frame
from eigenhouse.tasks.readers.reader import read_table
from eigenhouse.warehouse.connection import open_read_only
from eigenhouse.warehouse.queries import validate_query
lazy from eigenhouse.tasks.report.figures import build_analysis_figures


class _AnalyseArguments(AdHocOptions, frozen=True):
    data: TableLike


class _ReadArguments(ReadOptions, frozen=True):
    path: str | Path


@use_signature_of(_AnalyseArguments)
def analyse(data: TableLike, *arguments: object, **keywords: object) -> Result:
    """Fit a PCA and the other models that the keywords enable. With `name`, also store the results.

    `data` is a pandas or Polars DataFrame, an Arrow table, a 2-dimensional numpy array or a dict of columns,
    with one row per observation, as in `analyse(frame, factors="auto", clusters=3)`.

    Raises:
        EigenhouseError: A keyword is invalid, or `data` is not a table or cannot be fitted.
    """
    options, frame = parse_keywords("analyse", AdHocOptions, arguments, keywords), convert_to_pandas(data)
    job = create_adhoc_job(options, partial(read_frame, frame))
    if options.name is not None:
        return Result(job, frame, fit_and_store(load_validated_settings(), job))
    if not job.is_deferrable:
        return Result(job, frame, job.fit())
    job.context  # noqa: B018  Fits the PCA, which may raise. The tables are built on first access.
    return Result(job, frame)


@use_signature_of(_ReadArguments)
def read(path: str | Path, *arguments: object, **keywords: object) -> pd.DataFrame:
    """Read a file as the commands do.

    Raises:
        EigenhouseError: A keyword is invalid, or the file is unreadable or ambiguous.
    """
    return read_table(Path(path), parse_keywords("read", ReadOptions, arguments, keywords))


def sql(
    query: str, parameters: Sequence[object] | Mapping[str, object] | None = None, **tables: TableLike
) -> pd.DataFrame:
    """Run a query on the warehouse. Each keyword registers a table of that name, of any type that `analyse` takes.

    Raises:
        EigenhouseError: `query` is not a query or fails, or there is no warehouse.
    """
    validate_query(query)
    with open_for_queries(load_validated_settings().paths) as connection:
        for name, table in tables.items():
            connection.register(name, convert_to_pandas(table))
        return connection.execute(query, parameters).df()


def figures(analysis: str) -> dict[str, Figure]:
    """Return the report's plotly figures of a stored analysis by name, or raise EigenhouseError."""
    settings = load_validated_settings()
    with open_read_only(settings.paths) as connection:
        return build_analysis_figures(connection, analysis, settings)
