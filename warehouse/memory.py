"""In-memory warehouses, which expose an unsaved fit through the same tables and views as the file."""

import re
from collections.abc import Collection
from functools import cache, cached_property

lazy import pandas as pd

from eigenhouse.warehouse.connection import Connection, connect_memory
from eigenhouse.warehouse.results import FitResult, NewFit, replace_fits
from eigenhouse.warehouse.schema import catalog
from eigenhouse.warehouse.schema.quoting import quote_identifier
from eigenhouse.warehouse.schema.relations import Table, View

# The tables and views that hold rows per analysis.
RESULT_RELATIONS = {
    relation.name: relation
    for relation in (*catalog.TABLES.values(), *catalog.DERIVED_RELATIONS)
    if isinstance(relation, Table | View) and "analysis" in relation.column_names
}
# SQL values for the columns that are constant within one fit.
CONSTANT_COLUMNS = {"analysis": "''", "fit_id": "1"}


def create_memory_warehouse() -> Connection:
    """Return an empty in-memory warehouse. It has no comments, which take most of the time to create."""
    connection = connect_memory()
    relations = (*catalog.TABLES.values(), *catalog.DERIVED_RELATIONS)
    connection.execute(";".join(relation.build_create_statement() for relation in relations))
    return connection


class InMemoryFit:
    """A fit that is not stored in any file. `relations` holds the tables and views that it can read."""

    def __init__(self, analysis: str, result: FitResult) -> None:
        self.analysis = analysis
        self.result = result
        self._extension_tables = {table.name: table for table in result.extension_tables}
        self.relations = RESULT_RELATIONS | self._extension_tables

    @cached_property
    def connection(self) -> Connection:
        """An in-memory warehouse that holds only this fit, on which views and figures work as on the file."""
        connection = create_memory_warehouse()
        replace_fits(connection, [NewFit(self.analysis, "python", self.result)])
        return connection

    def list_filled_relations(self) -> list[str]:
        """Return the sorted names of the `relations` in which this fit has rows."""
        return [
            name
            for name in sorted(self.relations)
            if self.connection.execute(f"FROM {quote_identifier(name)} LIMIT 1").fetchall()
        ]

    def read_relation(self, name: str) -> pd.DataFrame:
        """Return this fit's rows of a table or view, without `analysis` and `fit_id`.

        If the relation depends only on the fit's own Arrow tables, no warehouse is created. Raises `KeyError`
        if `name` is not in `relations`.
        """
        relation = self.relations[name]
        if isinstance(relation, View):
            subquery = relation.query
            dependencies = catalog.RELATION_NAMES.intersection(
                re.findall(r"\b(?:FROM|JOIN)\s+(\w+)", subquery)
            )
        else:
            subquery, dependencies = f"FROM {quote_identifier(name)}", {name}
        excluded_columns = ", ".join(CONSTANT_COLUMNS.keys() & relation.column_names)
        query = f"SELECT * EXCLUDE ({excluded_columns}) FROM ({subquery})"
        if not dependencies <= self.result.tables.keys():
            return _fetch_frame(self.connection, query)
        declarations = catalog.TABLES | self._extension_tables
        with _get_shared_connection().cursor() as cursor:
            for table_name in dependencies:
                rows = self.result.tables[table_name]
                projection = _build_projection(declarations[table_name], rows.column_names)
                cursor.register(table_name, cursor.from_arrow(rows).project(projection))
            return _fetch_frame(cursor, query)


@cache
def _get_shared_connection() -> Connection:
    """Avoid DuckDB's default connection, whose settings belong to the user."""
    return connect_memory()


def _fetch_frame(connection: Connection, query: str) -> pd.DataFrame:
    connection.execute("SET threads = 1")  # a parallel join returns rows in a nondeterministic order
    return connection.execute(query).df()


def _build_projection(table: Table, present_names: Collection[str]) -> str:
    """Return a select list with the declared columns and types of `table`; absent columns are null."""
    values = CONSTANT_COLUMNS | {name: quote_identifier(name) for name in present_names}
    return ", ".join(
        f"{values.get(column.name, 'NULL')}::{column.type} AS {quote_identifier(column.name)}"
        for column in table.columns
    )
