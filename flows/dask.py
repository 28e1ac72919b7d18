"""Runs fit jobs as Prefect tasks, in this process or on Dask."""

import logging
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING

from eigenhouse.concurrency import run_concurrently
from eigenhouse.configs.operations import DaskSettings
from eigenhouse.errors import EigenhouseError, SettingsError, SourceError
from eigenhouse.flows.task_runs import run_task
from eigenhouse.tasks.models.job import FitJob
from eigenhouse.tasks.pipeline.fit import FitOutcome, run_fit_job
from eigenhouse.warehouse.runs import RunOutcome

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)


class FitExecutor(ExitStack):
    """A context manager that connects to Dask at the first job. Workers receive matrices and never write."""

    def __init__(self, settings: DaskSettings) -> None:
        super().__init__()
        self._settings = settings

    @cached_property
    def _client(self) -> Client:
        return self.enter_context(_connect_to_dask(self._settings))

    def run_jobs(self, jobs: Sequence[FitJob]) -> list[FitOutcome]:
        """Return one outcome per job, in order."""
        if not (self._settings.address and jobs):
            return [_run_fit_task(run_fit_job, job) for job in jobs]
        try:
            submit_job = partial(_submit_job, self._client)
        except EigenhouseError as error:
            return [FitOutcome(job.name, RunOutcome.FAILED, str(error)) for job in jobs]
        return run_concurrently(partial(_run_fit_task, submit_job, job) for job in jobs)


def _run_fit_task(run_job: Callable[[FitJob], FitOutcome], job: FitJob) -> FitOutcome:
    return run_task(
        f"fit {job.name}",
        partial(run_job, job),
        lambda outcome: outcome.message if outcome.outcome == RunOutcome.FAILED else None,
    )


def _submit_job(client: Client, job: FitJob) -> FitOutcome:
    logger.info("%s: fitting on Dask", job.name)
    try:
        return client.submit(run_fit_job, job, pure=False).result()
    except Exception as error:  # `run_fit_job` never raises, so the cluster failed
        message = f"Dask could not run the fit: {error!r}. Its workers need this version of eigenhouse."
        return FitOutcome(job.name, RunOutcome.FAILED, message)


@contextmanager
def _connect_to_dask(settings: DaskSettings) -> Generator[Client]:
    try:
        import dask
        from distributed import Client, LocalCluster
    except ImportError:
        raise SettingsError("dask.address is set, but Dask is missing. Install eigenhouse[dask].") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}))
        cluster: LocalCluster | str = settings.address
        if settings.address == "local":
            # Without TLS credentials, any user of this machine could run code on the cluster.
            cluster = stack.enter_context(
                LocalCluster(
                    n_workers=settings.workers,
                    threads_per_worker=1,
                    host="127.0.0.1",
                    security=True,
                    dashboard_address="127.0.0.1:0",
                    scheduler_kwargs={"dashboard": False},
                    silence_logs=logging.CRITICAL,
                )
            )
        try:
            client = stack.enter_context(Client(cluster, set_as_default=False))
            client.wait_for_workers(1, timeout=dask.config.get("distributed.comm.timeouts.connect"))
        except (OSError, ValueError) as error:
            raise SourceError(
                f"No Dask worker responds at {settings.address}: {error}. "
                "Start the cluster, or unset dask.address."
            ) from None
        yield client
