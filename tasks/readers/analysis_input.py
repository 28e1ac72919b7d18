"""The table that a source, a query or a file provides to an analysis."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

lazy import pandas as pd
lazy import pyarrow as pa

from eigenhouse.arrays import IntArray
from eigenhouse.configs.analysis import Compounding, YieldType

# A dataclass evaluates its annotations. These aliases keep that from importing the libraries.
type Frame = pd.DataFrame
type ArrowTable = pa.Table


class CurveConventions(NamedTuple):
    """A stored curve, whose yields are in percent. `name` is its value of `curves.curve`."""

    name: str
    yield_type: YieldType
    compounding: Compounding


@dataclass(frozen=True)
class AnalysisInput:
    """A table with one row per observation, indexed by its id, and one column per variable.

    Attributes:
        is_source: Whether the table comes from a source, and may lack a configured column that is not quoted yet.
        aliases: The columns `alias` and `observation`, which map other ids to the observation that represents them.
        notes: Lines for the fit's notes.
        row_positions: (rows,) Each row's position in the caller's DataFrame. None if rows were pivoted or read.
        quarantined_cells: The date and column of each value to treat as missing. No change spans one.
        curve: Set if the table holds the yields of a stored curve.
        numeric_columns: The names of the numeric columns, if they are already known.
    """

    frame: Frame
    is_source: bool = False
    aliases: ArrowTable | None = None
    notes: Sequence[str] = ()
    row_positions: IntArray | None = None
    quarantined_cells: Sequence[tuple[dt.date, str]] = ()
    curve: CurveConventions | None = None
    numeric_columns: Sequence[str] | None = None
