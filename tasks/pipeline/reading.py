"""Opens the warehouse for a user's queries. Imports no heavy library."""

from contextlib import AbstractContextManager

from eigenhouse.configs.paths import HomePaths
from eigenhouse.warehouse.connection import Connection, open_read_only
lazy from eigenhouse.tasks.models.curve_store import update_curve_rates


def open_for_queries(paths: HomePaths) -> AbstractContextManager[Connection]:
    """Open the warehouse as `open_read_only` does, with `curve_rates` filled in the copy of an older format."""
    # The lambda defers the import until there is such a copy.
    return open_read_only(paths, backfill=lambda connection: update_curve_rates(connection))
