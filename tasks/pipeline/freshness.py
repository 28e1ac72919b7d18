"""Tracks which version of each dataset an analysis was last checked against. Imports no heavy library."""

from collections.abc import Generator, Mapping
from contextlib import contextmanager, suppress

from eigenhouse.configs.analysis import Analysis
from eigenhouse.configs.paths import HomePaths
from eigenhouse.warehouse.connection import Connection
from eigenhouse.warehouse.filesystem import acquire_lock, create_home
from eigenhouse.warehouse.schema.quoting import quote_literal

REFRESH_LOCK_NAME = "refresh"

# `datasets.changed_by`, by source and dataset.
type Versions = dict[tuple[str, str], str]


class InputVersions:
    """The current versions of the datasets, and the versions that each analysis's fit reflects."""

    def __init__(self, connection: Connection) -> None:
        rows = connection.execute("SELECT source, dataset, changed_by FROM datasets WHERE row_count > 0")
        self._current: Versions = {(source, dataset): run_id for source, dataset, run_id in rows.fetchall()}
        self._checked: dict[str, Versions] = {}
        for name, source, dataset, run_id in connection.execute("FROM fit_checks").fetchall():
            self._checked.setdefault(name, {})[source, dataset] = run_id

    def get_current(self, analysis: Analysis) -> Versions:
        """Return the current versions of the datasets that `analysis` reads."""
        return _select_inputs(analysis, self._current)

    def find_changes(self, name: str, analysis: Analysis) -> list[str]:
        """Return the datasets that changed since the analysis `name` was last checked."""
        differences = (
            self.get_current(analysis).items() ^ _select_inputs(analysis, self._checked.get(name, {})).items()
        )
        return sorted({dataset for (_, dataset), _ in differences})


def write_fit_checks(connection: Connection, checks: Mapping[str, Versions]) -> None:
    """Replace the rows of `fit_checks` of each analysis in `checks`."""
    if not checks:
        return
    connection.execute(f"DELETE FROM fit_checks WHERE subject IN ({', '.join(map(quote_literal, checks))})")
    rows = [
        f"({', '.join(map(quote_literal, (name, *key, run_id)))})"
        for name, versions in checks.items()
        for key, run_id in versions.items()
    ]
    if rows:
        connection.execute(f"INSERT INTO fit_checks VALUES {', '.join(rows)}")


@contextmanager
def mark_refresh(paths: HomePaths) -> Generator[None]:
    """Enclose a load and its refit, so that `status` reports no lag between the two. It excludes no other run."""
    create_home(paths)
    with acquire_lock(paths.get_warehouse_lock_path(REFRESH_LOCK_NAME), shared=True):
        yield


def is_refresh_running(paths: HomePaths) -> bool:
    """Return whether any process is within `mark_refresh`."""
    path = paths.get_warehouse_lock_path(REFRESH_LOCK_NAME)
    with suppress(OSError), acquire_lock(path, blocking=False, create=False) as is_acquired:
        return not is_acquired
    return False


def _select_inputs(analysis: Analysis, versions: Versions) -> Versions:
    """A query may read any dataset."""
    return {
        (source, dataset): run_id
        for (source, dataset), run_id in versions.items()
        if analysis.query or (source == analysis.source and dataset in (analysis.datasets or [dataset]))
    }
