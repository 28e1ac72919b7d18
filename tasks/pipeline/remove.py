"""Removes a dataset or an analysis that is not scheduled, and refits the dependent analyses."""

from eigenhouse.configs.settings import Settings
from eigenhouse.errors import SettingsError
from eigenhouse.tasks.models.curve_store import update_curve_rates
from eigenhouse.tasks.pipeline.fit import refit_analyses
from eigenhouse.tasks.pipeline.fit_lock import acquire_fit_lock
from eigenhouse.tasks.pipeline.run_log import get_loaded_sources, log_runs
from eigenhouse.tasks.sources.registry import get_source, get_source_names
from eigenhouse.warehouse.connection import Connection, open_read_only
from eigenhouse.warehouse.datasets import has_fetched_rows, list_datasets, remove_dataset
from eigenhouse.warehouse.results import clear_current_fits, remove_analysis
from eigenhouse.warehouse.runs import Run, RunKind, commit_operation

ANALYSES_SCOPE = "analyses"
SCOPES_QUERY = (
    f"SELECT dataset, source FROM datasets UNION SELECT analysis, '{ANALYSES_SCOPE}' FROM fits ORDER BY ALL"
)
SOURCE_FITS_QUERY = "SELECT analysis FROM fits WHERE is_current AND source = ?"


def remove_named(settings: Settings, name: str, scope: str | None = None) -> list[Run]:
    """Remove the dataset or analysis `name`, and return the runs of the refits.

    `scope` is a source or `analyses`, and disambiguates `name`. Raises SettingsError if `name` is unknown,
    ambiguous, an enabled configured analysis or a dataset that a built-in source keeps fetching.
    """
    with open_read_only(settings.paths, settings.lock_wait_seconds) as connection:
        resolved_scope = _resolve_scope(connection, name, scope)
        _require_removable(connection, settings, name, resolved_scope)

    def delete_rows(connection: Connection, run_id: str) -> None:
        if resolved_scope == ANALYSES_SCOPE:
            remove_analysis(connection, name)
        else:
            _remove_dataset_and_fits(connection, settings, resolved_scope, name)
        update_curve_rates(connection)

    with acquire_fit_lock(settings.paths):
        runs = commit_operation(settings.paths, RunKind.REMOVE, name, delete_rows, settings.lock_wait_seconds)
    return refit_analyses(settings, {resolved_scope, *get_loaded_sources(log_runs(runs))})


def _remove_dataset_and_fits(
    connection: Connection, settings: Settings, source_name: str, dataset: str
) -> None:
    """Also clear the current fit of each analysis that has no input left, even if it has left the settings."""
    remove_dataset(connection, source_name, dataset)
    for (name,) in connection.execute(SOURCE_FITS_QUERY, [source_name]).fetchall():
        analysis = settings.analyses.get(name)
        if not list_datasets(connection, source_name, analysis.datasets if analysis else ()):
            clear_current_fits(connection, {name: None})


def _resolve_scope(connection: Connection, name: str, requested_scope: str | None) -> str:
    entries = connection.execute(SCOPES_QUERY).fetchall()
    scopes = [
        scope for entry_name, scope in entries if entry_name == name and requested_scope in (None, scope)
    ]
    if not scopes:
        names = ", ".join(dict.fromkeys(entry_name for entry_name, _ in entries)) or "none"
        raise SettingsError(f"There is no dataset or analysis named {name!r}. Stored names: {names}.")
    if len(scopes) > 1:
        raise SettingsError(f"{name!r} is in {' and '.join(scopes)}. Choose one with --from.")
    return scopes[0]


def _require_removable(connection: Connection, settings: Settings, name: str, scope: str) -> None:
    if scope == ANALYSES_SCOPE:
        if settings.is_analysis_enabled(name):
            raise SettingsError(
                f"{name} is a configured analysis. Set enabled = false in its settings first."
            )
    elif (
        scope in get_source_names()
        and get_source(settings, scope).is_enabled(settings)
        and has_fetched_rows(connection, scope, name)
    ):
        raise SettingsError(
            f"{name} contains fetched rows, and every `run` fetches {scope}. It cannot be removed."
        )
