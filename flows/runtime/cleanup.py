"""Cleanup of Prefect's flow runs: deletes the queued backlog and finalizes the runs of dead processes."""

import datetime as dt
from collections.abc import Sequence
from contextlib import suppress
from uuid import UUID

import httpx
from prefect import State, get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.context import FlowRunContext

SCHEDULED_TAG = "auto-scheduled"
CATCH_UP_TAG = "catch-up"
UNFINISHED_STATE_TYPES = ["PENDING", "RUNNING", "CANCELLING"]
BULK_DELETE_ROUTE = "/flow_runs/bulk_delete"


def delete_queued_runs(deployment_id: UUID, due_by: dt.datetime | None = None) -> None:
    """Delete the scheduled and catch-up runs that are due by `due_by` (None: all). Manual runs remain."""
    run_filter = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": [deployment_id]},
            "state": {"type": {"any_": ["SCHEDULED"]}},
            "tags": {"any_": [SCHEDULED_TAG, CATCH_UP_TAG]},
            "expected_start_time": {"before_": due_by},
        }
    )
    body = {"flow_runs": run_filter.model_dump(mode="json", exclude_none=True)}
    # In bulk, because the cleanup after a single deletion locks SQLite against the next one.
    # If the server rejects the request, the only cost is a few refreshes that find no new rows.
    with get_client(sync_client=True) as client, suppress(httpx.HTTPStatusError):
        # The REST API has this route, but the client's route type omits it.
        while client.request("POST", BULK_DELETE_ROUTE, json=body).json()["deleted"]:  # ty: ignore[invalid-argument-type]
            pass


def delete_superseded_runs() -> None:
    """In a scheduled or catch-up run, delete the deployment's other due runs, which would repeat its work.

    They accumulate while the machine is suspended or a run exceeds its interval.
    """
    context = FlowRunContext.get()
    flow_run = context.flow_run if context else None
    if flow_run and flow_run.deployment_id and {SCHEDULED_TAG, CATCH_UP_TAG} & set(flow_run.tags):
        delete_queued_runs(flow_run.deployment_id, dt.datetime.now(dt.UTC))


def finalize_unfinished_runs(state: State, deployment_ids: Sequence[UUID] | None = None) -> None:
    """Force `state` on the unfinished runs of `deployment_ids` or, if None, on those without a deployment."""
    deployment_filter = {"is_null_": True} if deployment_ids is None else {"any_": deployment_ids}
    run_filter = FlowRunFilter.model_validate(
        {"deployment_id": deployment_filter, "state": {"type": {"any_": UNFINISHED_STATE_TYPES}}}
    )
    with get_client(sync_client=True) as client:
        for flow_run in client.read_flow_runs(flow_run_filter=run_filter):
            finalize_run(flow_run.id, state)


def finalize_run(flow_run_id: UUID, state: State) -> None:
    """Force `state` on a flow run and on its unfinished task runs."""
    with get_client(sync_client=True) as client:
        client.set_flow_run_state(flow_run_id, state, force=True)
        run_filter = FlowRunFilter.model_validate({"id": {"any_": [flow_run_id]}})
        for task_run in client.read_task_runs(flow_run_filter=run_filter):
            if task_run.state and not task_run.state.is_final():
                client.set_task_run_state(task_run.id, state, force=True)
