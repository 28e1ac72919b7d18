"""The types that declare tables, views and macros. DDL, comments and the data dictionary derive from them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from eigenhouse.warehouse.schema.quoting import quote_identifier, quote_literal

SQL_DIRECTORY = Path(__file__).with_name("sql")


class ColumnType(StrEnum):
    """The DuckDB types in use. A `TIMESTAMP` is naive UTC."""

    VARCHAR = "VARCHAR"
    DOUBLE = "DOUBLE"
    DOUBLE_LIST = "DOUBLE[]"
    INTEGER = "INTEGER"
    BIGINT = "BIGINT"
    UBIGINT = "UBIGINT"
    BOOLEAN = "BOOLEAN"
    DATE = "DATE"
    TIMESTAMP = "TIMESTAMP"


VARCHAR = ColumnType.VARCHAR
DOUBLE = ColumnType.DOUBLE
DOUBLE_LIST = ColumnType.DOUBLE_LIST
INTEGER = ColumnType.INTEGER
UBIGINT = ColumnType.UBIGINT
BOOLEAN = ColumnType.BOOLEAN
DATE_TYPE = ColumnType.DATE  # `DATE` is the column in `schema.sources`
TIMESTAMP = ColumnType.TIMESTAMP


class Lifecycle(StrEnum):
    """How writes change a table's rows."""

    # A refit replaces all the rows of its analysis.
    CURRENT = "current"
    # A refit replaces only the windows, identified by `as_of`, whose input has changed.
    ROLLING = "rolling"
    # Rows accumulate, and only `remove` deletes any.
    APPEND_ONLY = "append-only"
    # Staged batches are upserted on `key`.
    SOURCE = "source"
    # The write path updates the rows itself.
    STATE = "state"


class SeriesKind(StrEnum):
    """What a source table's time series measure, which selects the rule that quarantines their values."""

    YIELD = "yield"
    PRICE = "price"


class Column(NamedTuple):
    """A column. `description` becomes its SQL comment and its entry in the data dictionary."""

    name: str
    type: ColumnType
    description: str


@dataclass(frozen=True)
class Relation(ABC):
    """A table, view or table macro. `description` begins by stating what one row is."""

    name: str
    description: str
    columns: tuple[Column, ...]

    @property
    def column_names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def column_types(self) -> dict[str, ColumnType]:
        return {column.name: column.type for column in self.columns}

    @property
    def comment(self) -> str:
        """The text of the relation's SQL comment."""
        return self.description

    @abstractmethod
    def build_create_statement(self) -> str:
        """Return the CREATE statement."""

    @abstractmethod
    def build_comment_statements(self) -> list[str]:
        """Return the COMMENT ON statements."""

    def build_statements(self) -> list[str]:
        """Return the statements that create the relation with its comments."""
        return [self.build_create_statement(), *self.build_comment_statements()]

    def _build_comments(self, keyword: str, columns: Sequence[Column]) -> list[str]:
        name = quote_identifier(self.name)
        return [
            f"COMMENT ON {keyword} {name} IS {quote_literal(self.comment)}",
            *(
                f"COMMENT ON COLUMN {name}.{quote_identifier(column.name)} IS {quote_literal(column.description)}"
                for column in columns
            ),
        ]


@dataclass(frozen=True, kw_only=True)
class Table(Relation):
    """A table. With `has_history`, each fit's rows are also appended to the table `<name>_history`.

    The write path keeps `key` unique; an index would make every rewrite slow and the file large.
    """

    lifecycle: Lifecycle = Lifecycle.CURRENT
    key: tuple[str, ...] = ()
    has_history: bool = False

    def build_create_statement(self) -> str:
        """Return the CREATE TABLE statement."""
        definitions = ", ".join(map(self._build_column_definition, self.columns))
        return f"CREATE TABLE {quote_identifier(self.name)} ({definitions})"

    def build_comment_statements(self) -> list[str]:
        """Return the comments on the table and its columns."""
        return self._build_comments("TABLE", self.columns)

    def build_add_column_statement(self, column: Column) -> str:
        """Return the ALTER TABLE statement that appends `column`."""
        name = quote_identifier(column.name)
        return f"ALTER TABLE {quote_identifier(self.name)} ADD COLUMN {name} {column.type}"

    def _build_column_definition(self, column: Column) -> str:
        definition = f"{quote_identifier(column.name)} {column.type}"
        # Ids and fitted values barely compress, and compression takes two thirds of a large write's time.
        is_incompressible = column.name == "observation" or column.type in (DOUBLE, DOUBLE_LIST)
        if is_incompressible and "analysis" in self.column_names:
            return f"{definition} USING COMPRESSION uncompressed"
        return definition


@dataclass(frozen=True, kw_only=True)
class SourceTable(Table):
    """The table that holds a source's observations, with `PROVENANCE_COLUMNS` after `provenance_prefix`.

    Attributes:
        item_column: With `date_column`, identifies a row in `corrections`. None means the rest of the key.
        dataset_column: Holds the dataset's name. A table without this column holds a single dataset.
        value_column: With `series_kind`, the column that is screened for values to quarantine.
    """

    lifecycle: Lifecycle = Lifecycle.SOURCE
    item_column: str | None
    date_column: str | None = None
    dataset_column: str | None = "dataset"
    value_column: str | None = None
    series_kind: SeriesKind | None = None
    provenance_prefix: str = ""

    @property
    def data_columns(self) -> list[Column]:
        """The columns other than the provenance columns."""
        provenance_names = [self.provenance_prefix + name for name in ("origin", "run_id", "seen_at")]
        return [column for column in self.columns if column.name not in provenance_names]

    @property
    def has_datasets(self) -> bool:
        """Whether the table can hold several datasets."""
        return self.dataset_column in self.column_names

    def build_dataset_filter(self, datasets: Sequence[str]) -> str:
        """Return a SQL condition that selects the rows of `datasets`, or all rows if it is empty."""
        if not datasets or not self.has_datasets:
            return "true"
        return f"{self.dataset_column} IN ({', '.join(map(quote_literal, datasets))})"


@dataclass(frozen=True)
class DerivedRelation(Relation):
    """A relation that is defined by the query in `sql/<name>.sql`."""

    @cached_property
    def query(self) -> str:
        """The file's text, read on first use."""
        return (SQL_DIRECTORY / f"{self.name}.sql").read_text(encoding="utf-8")


@dataclass(frozen=True)
class View(DerivedRelation):
    """A view."""

    def build_create_statement(self) -> str:
        """Return the CREATE VIEW statement."""
        return f"CREATE VIEW {self.name} AS\n{self.query}"

    def build_comment_statements(self) -> list[str]:
        """Return the comments on the view and its columns."""
        return self._build_comments("VIEW", self.columns)


@dataclass(frozen=True)
class Macro(DerivedRelation):
    """A table macro. `parameters` is its SQL parameter list, untyped because DuckDB 1.x cannot read types.

    An internal macro exists for other macros, and its interface may change in any release.
    """

    parameters: str
    is_internal: bool = False

    @property
    def comment(self) -> str:
        """The description, after a marker if the macro is internal."""
        return f"Internal. {self.description}" if self.is_internal else self.description

    def build_create_statement(self) -> str:
        """Return the CREATE MACRO statement."""
        return f"CREATE MACRO {self.name}({self.parameters}) AS TABLE\n{self.query}"

    def build_comment_statements(self) -> list[str]:
        """Return the comment on the macro. DuckDB has no comments on a macro's columns."""
        return self._build_comments("MACRO TABLE", ())
