"""Time series for line charts. A daily history is read in full; only a much longer one is downsampled."""

import datetime as dt
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.report.fit_view import FitView
from eigenhouse.tasks.report.plotting.charts import PlotlyObject, build_line_trace

# About a century of trading days.
MAX_POINTS = 25_000
DOWNSAMPLED_BUCKET_COUNT = 5000
# A line is broken where consecutive points are more than this multiple of the mean spacing apart.
MAX_GAP_RATIO = 10
MAX_POINTS_WITH_MARKERS = 30


class Point(NamedTuple):
    """One value of a series."""

    date: dt.datetime
    value: float


class Series(NamedTuple):
    """Finite values in time order. `times` has the dtype datetime64[ms]."""

    times: NDArray[np.datetime64]
    values: FloatArray

    def get_point(self, index: int | np.integer) -> Point:
        """Return the point at `index`."""
        return Point(self.times[index].item(), self.values[index].item())

    @property
    def latest(self) -> Point:
        return self.get_point(-1)

    @property
    def minimum(self) -> Point:
        return self.get_point(self.values.argmin())

    @property
    def maximum(self) -> Point:
        return self.get_point(self.values.argmax())


EMPTY_SERIES = Series(np.empty(0, "datetime64[ms]"), np.empty(0))


@dataclass(frozen=True)
class SeriesSet:
    """The non-empty series of one query, by id. `note` is empty if no point was omitted."""

    sql: str
    series: dict[int, Series]
    note: str
    is_intraday: bool

    def build_trace(self, series_id: int, name: str, color: str, **attributes: Any) -> PlotlyObject:
        """Build the line of one series, with a break at each gap."""
        x, y = self.series.get(series_id, EMPTY_SERIES)
        if len(x):
            gap_indices = np.flatnonzero(np.diff(x) > MAX_GAP_RATIO * (x[-1] - x[0]) / len(x))
            x, y = np.insert(x, gap_indices + 1, x[gap_indices]), np.insert(y, gap_indices + 1, np.nan)
        defaults = {
            "mode": "lines" if len(x) > MAX_POINTS_WITH_MARKERS else "lines+markers",
            "line": {"color": color, "width": 1.1},
            "xhoverformat": "%-d %b %Y, %H:%M:%S" if self.is_intraday else "%-d %b %Y",
        }
        if not self.is_intraday:  # halves the dates' length in a notebook's JSON
            x = x.astype("datetime64[D]")
        return build_line_trace(x, y, name, color) | defaults | attributes


def read_series(fit: FitView, values_sql: str) -> SeriesSet:
    """Read the series of `values_sql`, which must select `series` (an integer id), `date` and `value`.

    Above `MAX_POINTS` observations, keep the minimum, maximum and last value of each time bucket, so that
    every plotted point is a stored value and no extremum is lost.
    """
    observations, note = fit.observations, ""
    sql = f"""
        SELECT series, date, value FROM (
        {values_sql.strip()}
        ) WHERE isfinite(value) AND date IS NOT NULL"""
    if observations.row_count > MAX_POINTS:
        bucket_seconds = max((observations.span_seconds or 0) / DOWNSAMPLED_BUCKET_COUNT, 0.001)
        sql = f"""
        SELECT DISTINCT series,
               unnest([arg_min(date, value), arg_max(date, value), max(date)]) AS date,
               unnest([min(value), max(value), arg_max(value, date)]) AS value
        FROM ({sql})
        GROUP BY series, floor(epoch(date) / {bucket_seconds})"""
        note = (
            "Downsampled to the minimum, maximum and last value of each of "
            f"{DOWNSAMPLED_BUCKET_COUNT:,} equal time intervals."
        )
    sql += "\nORDER BY ALL"
    ids, times, values = fit.connection.execute(sql).fetchnumpy().values()
    times = np.asarray(times, "datetime64[ms]")
    series = {
        int(series_id): Series(times[ids == series_id], np.asarray(values, float)[ids == series_id])
        for series_id in np.unique(np.asarray(ids))
    }
    return SeriesSet(sql, series, note, observations.is_intraday)
