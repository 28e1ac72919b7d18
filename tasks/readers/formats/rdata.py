"""R's .rda and .rds files, parsed by rdata. Its converted objects have no static types, hence `Any`."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from pandas.api.extensions import ExtensionArray
from rdata import conversion, parser

from eigenhouse.arrays import FloatArray
from eigenhouse.configs.reading import ReadOptions
from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.formats.selection import select_table
from eigenhouse.tasks.readers.limits import check_shape
from eigenhouse.tasks.readers.raw_table import RawTable
from eigenhouse.tasks.readers.typed import build_typed_table

MIN_YEAR = 1600


class Converter(conversion.SimpleConverter):
    """Also converts the index of an xts object: seconds with a time zone, but without a class."""

    def _convert_next(self, data: Any) -> Any:
        value = super()._convert_next(data)
        if isinstance(data, parser.RObject) and data.attributes and isinstance(value, np.ndarray):
            attributes = conversion.convert_attrs(data, self._convert_next)
            if "tclass" in attributes and "class" not in attributes:
                return _convert_timestamps(value, attributes)
        return value


def read_rdata(content: bytes, location: str, options: ReadOptions) -> RawTable:
    """Read one data frame or matrix from decompressed R data; `options.sheet` selects the object.

    Raise `InputError` if the data is corrupt, has no unambiguous table or exceeds a size limit.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # rdata warns about each class that has no constructor
            parsed = parser.parse_data(content, altrep_constructor_dict=_build_altrep_constructors(location))
            converted = Converter(CLASS_CONSTRUCTORS, default_encoding=options.encoding or "utf-8").convert(
                parsed
            )
        objects = converted if isinstance(converted, Mapping) else {"": converted}
        tables = dict(_iter_tables(objects))
    except InputError:
        raise
    except Exception:  # rdata defines no exception class
        suffix = ".rda" if content.startswith(b"RD") else ".rds"
        raise InputError(
            f"{location} cannot be read as an {suffix} file with a table: it is corrupt or of an unsupported "
            "class. Save the table with write.csv."
        ) from None
    shapes = {name: table.shape for name, table in tables.items()}
    table = tables[select_table(shapes, options.sheet, location, "object")]
    check_shape(table.num_rows, table.num_columns, location)
    return build_typed_table(table, location, options)


def _build_altrep_constructors(location: str) -> dict[bytes, Any]:
    """Add a size check to compact sequences: R stores `1:n` as three numbers for any n."""

    def add_size_check(expand_sequence: Any) -> Any:
        def construct_sequence(state: Any) -> Any:
            check_shape(int(state.value[0]), 1, location)
            return expand_sequence(state)

        return construct_sequence

    return {
        name: add_size_check(constructor) if name.startswith(b"compact") else constructor
        for name, constructor in parser.DEFAULT_ALTREP_MAP.items()
    }


def _to_floats(values: ArrayLike) -> FloatArray:
    return np.ma.filled(np.ma.asarray(values, float), np.nan)


def _convert_dates(days: ArrayLike, _attributes: Mapping[str, Any]) -> ExtensionArray:
    return pd.to_datetime(np.floor(_to_floats(days)), unit="D").array


def _convert_timestamps(seconds: ArrayLike, attributes: Mapping[str, Any]) -> ExtensionArray:
    time_zone = str(attributes.get("tzone", [""])[0]) or "UTC"
    return pd.to_datetime(_to_floats(seconds), unit="s", utc=True).tz_convert(time_zone).array


def _convert_data_frame(columns: Mapping[str, Any], attributes: Mapping[str, Any]) -> pa.Table:
    # A column of class `ts` was converted to a table of its times and values.
    columns = {
        name: values[1].to_numpy()
        if isinstance(values, pa.Table) and values.column_names[1:] == ["V1"]
        else values
        for name, values in columns.items()
    }
    # List and matrix columns, such as spotifyr's `artists`, cannot be stored in a flat table.
    flat_columns = {str(name): values for name, values in columns.items() if getattr(values, "ndim", 0) == 1}
    row_names = np.asarray(attributes["row.names"])
    return _build_table(flat_columns, row_names if row_names.dtype.kind in "UO" else None)


def _convert_labelled(values: Any, attributes: Mapping[str, Any]) -> Any:
    """Apply the missing values that haven's `labelled_spss` declares."""
    if np.asarray(values).dtype.kind not in "fiu":
        return values
    numbers = _to_floats(values)
    low, high = attributes.get("na_range", (np.inf, -np.inf))
    is_missing = np.isin(numbers, attributes.get("na_values", ())) | ((numbers >= low) & (numbers <= high))
    return np.where(is_missing, np.nan, numbers)


def _convert_zoo(values: Any, attributes: Mapping[str, Any]) -> pa.Table:
    index = attributes["index"]
    if ".indexCLASS" in attributes and isinstance(index, np.ndarray):  # xts before 0.12
        index = _convert_timestamps(index, attributes)
    return _build_series_table(values, index)


def _convert_ts(values: Any, attributes: Mapping[str, Any]) -> pa.Table:
    """Index a yearly, quarterly or monthly series by dates, and any other by its time in years."""
    start, _, frequency = attributes["tsp"]
    times = start + np.arange(len(values)) / frequency
    if 12 % frequency or frequency % 1 or start < MIN_YEAR:
        return _build_series_table(values, times.round(6))
    return _build_series_table(values, _convert_year_fractions(times, attributes))


def _convert_year_fractions(years: ArrayLike, _attributes: Mapping[str, Any]) -> ExtensionArray:
    months = np.round((_to_floats(years) - 1970) * 12).astype(np.int64)
    return pd.array(months.astype("datetime64[M]").astype("datetime64[us]"))


def _build_series_table(values: Any, index: Any) -> pa.Table:
    table = _to_table(values if values.ndim == 2 else np.reshape(values, (-1, 1)))
    assert table is not None
    times = pa.array(index, from_pandas=True)
    table = table.drop_columns([""] if "" in table.column_names else [])
    return table.add_column(0, "Date" if pa.types.is_timestamp(times.type) else "", times)


def _iter_tables(objects: Mapping[Any, Any]) -> Iterator[tuple[str, pa.Table]]:
    """Yield each table with its name. That of a list's element, such as `ability.cov$cov`, has the list's."""
    for name, value in objects.items():
        if isinstance(value, Mapping):
            yield from ((f"{name}${key}", table) for key, table in _iter_tables(value))
        elif (table := _to_table(value)) is not None:
            yield str(name), table


def _to_table(value: Any) -> pa.Table | None:
    """Return a data frame or matrix as a table, else None. rdata gives a matrix with dimnames as an xarray."""
    if isinstance(value, pa.Table):
        return value
    if getattr(value, "ndim", 0) != 2:
        return None
    is_xarray = hasattr(value, "dims")
    row_names, column_names = (value.coords.get(axis) for axis in value.dims) if is_xarray else (None, None)
    if column_names is None:
        names = [f"V{index + 1}" for index in range(value.shape[1])]
    else:
        names = [str(name) for name in column_names.values]
    matrix = value.values if is_xarray else value
    return _build_table(
        dict(zip(names, matrix.T, strict=True)), None if row_names is None else row_names.values
    )


def _build_table(columns: Mapping[str, ArrayLike], row_names: ArrayLike | None) -> pa.Table:
    all_columns = columns if row_names is None else {"": row_names, **columns}
    return pa.table({name: pa.array(values, from_pandas=True) for name, values in all_columns.items()})


CLASS_CONSTRUCTORS = {
    **conversion.DEFAULT_CLASS_MAP,
    "Date": _convert_dates,
    "POSIXct": _convert_timestamps,
    "haven_labelled_spss": _convert_labelled,
    "yearmon": _convert_year_fractions,
    "yearqtr": _convert_year_fractions,
    "ts": _convert_ts,
    "zoo": _convert_zoo,
    "data.frame": _convert_data_frame,
}
