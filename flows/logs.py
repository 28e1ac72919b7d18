"""Logging configuration for flow runs."""

import logging
import sys
import threading
from collections.abc import Generator
from contextlib import AbstractContextManager, contextmanager
from typing import override

from prefect.context import TaskRunContext
from prefect.logging.handlers import APILogHandler
from prefect.runtime import flow_run


def enable_log_timestamps() -> None:
    """Prefix each log line on stderr with the local time, for the long-running processes of `serve`."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger = logging.getLogger("eigenhouse")
    logger.handlers = [handler]
    logger.propagate = False


class _FlowRunHandler(APILogHandler):
    """Sends each record to its flow run, and buffers those that precede the first one."""

    def __init__(self) -> None:
        super().__init__()
        # One entry per active block; None for `buffer_logs` and for a task outside any flow.
        self.flow_run_ids: list[str | None] = []
        self.buffered_records: list[logging.LogRecord] = []

    @override
    def emit(self, record: logging.LogRecord) -> None:
        context = TaskRunContext.get()
        record.task_run_id = context.task_run.id if context else None
        # Threads that a source starts have no Prefect context to read the flow run id from.
        record.flow_run_id = flow_run_id = flow_run.id or next(filter(None, self.flow_run_ids), None)
        if flow_run_id or context:
            super().emit(record)
        else:
            self.buffered_records.append(record)

    def send_buffered_records(self) -> None:
        """Handle the buffered records again, now that a flow run may have started."""
        for _ in range(len(self.buffered_records)):
            self.handle(self.buffered_records.pop(0))


# Shared, so that concurrent tasks send each record once.
_handler = _FlowRunHandler()
_handler_lock = threading.Lock()


def forward_logs_to_prefect() -> AbstractContextManager[None]:
    """Send the records of the `eigenhouse` logger to the current flow run's page in the Prefect UI."""
    return _attach_handler(flow_run.id)


def buffer_logs() -> AbstractContextManager[None]:
    """Retain the records of the `eigenhouse` logger for a flow run that starts within the block."""
    return _attach_handler(None)


@contextmanager
def _attach_handler(flow_run_id: str | None) -> Generator[None]:
    logger = logging.getLogger("eigenhouse")
    logger.setLevel(logger.level or logging.getLogger("prefect").getEffectiveLevel())
    with _handler_lock:
        _handler.flow_run_ids.append(flow_run_id)
        logger.addHandler(_handler)
        _handler.send_buffered_records()
    try:
        yield
    finally:
        with _handler_lock:
            _handler.flow_run_ids.remove(flow_run_id)
            if not _handler.flow_run_ids:
                logger.removeHandler(_handler)
                _handler.buffered_records.clear()
