"""Ad-hoc analyses of files, a query or a DataFrame. A refresh never refits them."""

import logging
from collections.abc import Callable

from eigenhouse.configs.analysis import AdHocOptions, Options
from eigenhouse.configs.loader import validate_analysis_name
from eigenhouse.configs.settings import Settings
from eigenhouse.errors import SettingsError
from eigenhouse.tasks.models.curve_store import update_curve_rates
from eigenhouse.tasks.models.job import FitJob, Provenance, create_fit_job
from eigenhouse.tasks.models.stored_fit import read_stored_fit
from eigenhouse.tasks.pipeline.fit_lock import acquire_fit_lock
from eigenhouse.tasks.pipeline.settings import load_validated_settings
from eigenhouse.tasks.pipeline.synthetic_guard import build_synthetic_home_error
from eigenhouse.tasks.readers.analysis_input import AnalysisInput
from eigenhouse.warehouse.connection import SYNTHETIC_KEY, Connection, open_read_only, read_metadata
from eigenhouse.warehouse.results import FitResult, NewFit, read_current_fits, replace_fits
from eigenhouse.warehouse.runs import RunKind, commit_operation
lazy from eigenhouse.tasks.pipeline.plan import read_reference_fit

logger = logging.getLogger(__name__)

DEFAULT_NAME = "unnamed"


def create_adhoc_job(options: AdHocOptions, read_input: Callable[[Options], AnalysisInput]) -> FitJob:
    """Read and prepare the input. The settings are loaded only if `name` or `score_on` is set.

    Raises SettingsError if `name` is a configured analysis or equals `score_on`.
    """
    if options.name is not None:
        validate_analysis_name(options.name)
        if options.name.casefold() in map(str.casefold, load_validated_settings().analyses):
            raise SettingsError(f"{options.name} is a configured analysis. Choose another name.")
        if options.score_on == options.name:
            raise SettingsError(f"The scores would replace the fit of {options.name}. Choose another name.")
    reference = None
    if options.score_on:
        with open_read_only(load_validated_settings().paths) as connection:
            reference = read_reference_fit(connection, options)
    job = create_fit_job(options.name or DEFAULT_NAME, options, read_input, reference)
    job.provenance = Provenance(is_adhoc=True)
    return job


def fit_and_store(settings: Settings, job: FitJob, *, is_query: bool = False) -> FitResult:
    """Fit `job` and replace the stored fit of that name, which is preserved if the fit raises.

    Raises WarehouseError if the home is the demo's, unless the input `is_query` on its synthetic data.
    """
    paths, stored_record = settings.paths, None
    if paths.warehouse.exists():
        with open_read_only(paths, settings.lock_wait_seconds) as connection:
            metadata = read_metadata(connection)
            if SYNTHETIC_KEY in metadata and not is_query:
                raise build_synthetic_home_error(paths)
            if metadata and (stored_record := read_current_fits(connection).get(job.name)):
                job.previous = read_stored_fit(connection, stored_record, include_windows=False)
    result = job.fit()
    if stored_record and stored_record.fingerprint == job.fingerprint:
        logger.info("%s: unchanged", job.name)
        return result

    def store_fit(connection: Connection, run_id: str) -> None:
        replace_fits(connection, [NewFit(job.name, run_id, result)])
        update_curve_rates(connection)  # the commit also stores any staged yields

    with acquire_fit_lock(paths):
        commit_operation(
            paths,
            RunKind.ANALYSE,
            job.name,
            store_fit,
            settings.lock_wait_seconds,
            message=result.record.notes,
            rows_read=result.record.rows_used,
        )
    logger.info("%s: stored in %s", job.name, paths.warehouse)
    return result
