"""Runs the pipeline's plain functions as Prefect tasks."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable

from prefect import State, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run
from prefect.states import Failed

from eigenhouse.errors import describe_error
from eigenhouse.tasks.pipeline.run_log import format_run, get_failed_runs
from eigenhouse.warehouse.runs import Run

logger = logging.getLogger(__name__)

# Keyed by flow run id. The launcher waits until its temporary server has recorded this many task runs.
task_run_counts: Counter[str | None] = Counter()


def run_task[T](
    name: str, function: Callable[[], T], get_failure: Callable[[T], str | None] = lambda _: None
) -> T:
    """Call `function` as a task run, which ends Failed if `get_failure` returns a message for its result.

    The task has no arguments and no result, so Prefect never traverses, hashes or stores rows or secrets.
    """
    results: list[T] = []

    @task(name=name, cache_policy=NO_CACHE, persist_result=False, retries=0)
    def call_function() -> State | None:
        results.append(function())
        failure = get_failure(results[0])
        return Failed(message=failure) if failure else None

    task_run_counts[flow_run.id] += 1
    state = call_function(return_state=True)
    if not results:
        state.result()  # re-raises the exception of `function`
    return results[0]


def run_optional_task(name: str, function: Callable[[], object]) -> None:
    """Call `function` as a task run whose failure is logged and does not fail the flow run."""

    def try_function() -> str | None:
        try:
            function()
        except Exception as error:
            logger.warning("Could not %s: %s", name, failure := describe_error(error))
            return failure
        return None

    run_task(name, try_function, lambda failure: failure)


def format_failures(runs: Iterable[Run]) -> str | None:
    """Return one message for the failed `runs`, or None if there are none."""
    return "\n".join(map(format_run, get_failed_runs(runs))) or None
