"""Updates a file to the current schema: tables are migrated, views and macros are recreated."""

import hashlib
import json
from collections.abc import Mapping
from functools import cache

lazy import duckdb

from eigenhouse.errors import NameConflictError
from eigenhouse.warehouse.connection import FORMAT_VERSION, Connection, needs_migration, write_metadata
from eigenhouse.warehouse.schema import catalog
from eigenhouse.warehouse.schema.quoting import quote_identifier
from eigenhouse.warehouse.schema.relations import Relation
lazy from eigenhouse.warehouse.backfills import BACKFILLS

# The tables of format 1, which tell eigenhouse's tables from a user's table with a name that is new.
FORMAT_1_TABLE_NAMES = frozenset(
    """treasury_yields index_prices tracks artists source_checks runs rejected_rows corrections datasets
    eigenhouse_meta fits analysis_variables analysis_observations observation_labels observation_aliases
    input_adjustments correlations diagnostics pca_components pca_retention pca_loadings
    pca_supplementary_variables pca_categories pca_descriptions pca_rotated_loadings
    pca_rotated_correlations pca_rotated_scores pcr_models pcr_coefficients pcr_slopes pcr_fitted
    fa_models fa_loadings fa_variables fa_correlations fa_scores cfa_models cfa_loadings cfa_variables
    cfa_correlations cluster_models clusters cluster_centers cluster_assignments pca_rolling_windows
    pca_rolling_components pca_rolling_loadings pca_rolling_residuals period_loadings period_congruence
    fit_drift cluster_moves pca_components_history pca_loadings_history fa_loadings_history
    clusters_history cluster_centers_history""".split()  # noqa: SIM905
)
STORED_COLUMNS_QUERY = """
    SELECT table_name, list(column_name) FROM duckdb_columns()
    WHERE database_name = current_database() AND schema_name = 'main' GROUP BY table_name"""


def migrate_schema(connection: Connection, metadata: Mapping[str, str]) -> None:
    """Create or migrate the tables, and recreate the views and macros if their definitions have changed.

    `metadata` is the file's `eigenhouse_meta`. Raises `NameConflictError` if a user's object has a needed name.
    """
    is_outdated = needs_migration(metadata)
    has_outdated_views = is_outdated or metadata.get("derived_digest") != _compute_derived_digest()
    if has_outdated_views:
        _drop_derived_relations(connection, json.loads(metadata.get("derived_objects", "{}")))
    if not metadata:
        for table in catalog.TABLES.values():
            create_relation(connection, table)
    elif is_outdated:
        _extend_tables(connection)
    if metadata.get("format_version") != str(FORMAT_VERSION):
        write_metadata(connection, "format_version", str(FORMAT_VERSION))
    if has_outdated_views:
        _create_derived_relations(connection)
    if is_outdated:
        for backfill in BACKFILLS:
            backfill(connection)


def create_relation(connection: Connection, relation: Relation) -> None:
    """Create `relation` with its comments. Raises `NameConflictError` if its name is in use."""
    try:
        connection.execute(";".join(relation.build_statements()))
    except duckdb.CatalogException as error:
        if "already exists" not in str(error):
            raise
        raise NameConflictError(
            f"Cannot create `{relation.name}`: a user-defined object has that name. Rename that object."
        ) from None


@cache
def _compute_derived_digest() -> str:
    definitions = [(relation, relation.query) for relation in catalog.DERIVED_RELATIONS]
    return hashlib.sha256(repr(definitions).encode()).hexdigest()


def _extend_tables(connection: Connection) -> None:
    """Create the missing tables, append the missing columns and rewrite every comment."""
    stored_columns = dict(connection.execute(STORED_COLUMNS_QUERY).fetchall())
    for table in catalog.TABLES.values():
        if table.name not in FORMAT_1_TABLE_NAMES or table.name not in stored_columns:
            create_relation(connection, table)
            continue
        additions = [
            table.build_add_column_statement(column)
            for column in table.columns
            if column.name not in stored_columns[table.name]
        ]
        connection.execute(";".join([*additions, *table.build_comment_statements()]))


def _drop_derived_relations(connection: Connection, stored_kinds: Mapping[str, str]) -> None:
    """`stored_kinds` maps each object that eigenhouse created earlier to its class name in lower case."""
    for name, kind in reversed(list(stored_kinds.items())):
        keyword = {"view": "VIEW", "macro": "MACRO TABLE", "scalarmacro": "MACRO"}[kind]
        connection.execute(f"DROP {keyword} IF EXISTS {quote_identifier(name)}")


def _create_derived_relations(connection: Connection) -> None:
    for relation in catalog.DERIVED_RELATIONS:
        create_relation(connection, relation)
    kinds = {relation.name: type(relation).__name__.lower() for relation in catalog.DERIVED_RELATIONS}
    write_metadata(connection, "derived_objects", json.dumps(kinds))
    write_metadata(connection, "derived_digest", _compute_derived_digest())
