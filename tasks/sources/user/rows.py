"""Converts between the documents of a `table` source, its stored rows and an analysis's input."""

from collections.abc import Iterable, Sequence

import pandas as pd
import pyarrow.parquet as pq

from eigenhouse.configs.reading import ReadOptions
from eigenhouse.tasks.readers.assignment import assign_columns
from eigenhouse.tasks.readers.content import open_arrow_stream
from eigenhouse.tasks.readers.inference.columns import infer_frame
from eigenhouse.tasks.readers.reader import read_raw_table
from eigenhouse.tasks.sources.user.documents import Document

# Converting these loses nothing, unlike 007 or +1.
PLAIN_INTEGER_PATTERN = r"0|-?[1-9]\d{0,17}"
KEY_SEPARATOR = " / "


def parse_rows(
    document: Document, options: ReadOptions, key: Sequence[str], text_columns: Sequence[str]
) -> pd.DataFrame:
    """Return the rows of `document`. A query result keeps its types, and a file's are inferred.

    Raise `InputError` if a file is invalid or has no rows.
    """
    if document.is_query_result:
        return pq.read_table(open_arrow_stream(document.content)).to_pandas(types_mapper=pd.ArrowDtype)
    label_names = [*key, *text_columns]
    table = read_raw_table(document.content, document.location, options, label_names)
    frame = infer_frame(table.get_columns(), document.location, [*label_names, *table.row_name_columns], None)
    for name in set(match_names(key, frame.columns)) - set(match_names(text_columns, frame.columns)):
        column = frame.get(name)
        if column is not None and column.dtype == "str" and column.str.fullmatch(PLAIN_INTEGER_PATTERN).all():
            frame[name] = column.astype("int64")
    return frame


def match_names(names: Sequence[str], column_names: Iterable[str]) -> tuple[str, ...]:
    """Return `names` in the letter case of `column_names`. A name that matches none is unchanged."""
    spellings = {name.casefold(): name for name in column_names}
    return tuple(spellings.get(name.casefold(), name) for name in names)


def index_by_key(frame: pd.DataFrame, key: Sequence[str]) -> pd.DataFrame:
    """Return `frame` indexed by `key`. Several key columns are joined as text, and also remain as labels."""
    key = match_names(key, frame.columns)
    if len(key) == 1:
        return frame.set_index(key[0])
    texts = {name: frame[name].astype("str") for name in key}
    index = texts[key[0]].str.cat(pd.DataFrame(texts)[list(key[1:])], sep=KEY_SEPARATOR)
    labels = {name: texts[name] for name in key if frame[name].dtype.kind != "M"}
    return assign_columns(frame, labels).set_axis(pd.Index(index, name=KEY_SEPARATOR.join(key)))
