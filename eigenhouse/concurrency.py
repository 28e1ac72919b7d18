"""Daemon threads. Unlike `ThreadPoolExecutor` workers, they do not delay exit while blocked on a request."""

import contextvars
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import partial


def run_in_background[T](function: Callable[[], T]) -> Future[T]:
    """Call `function` on a daemon thread, in a copy of the caller's context."""
    future: Future[T] = Future()

    def resolve_future() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=partial(contextvars.copy_context().run, resolve_future), daemon=True).start()
    return future


def run_concurrently[T](functions: Iterable[Callable[[], T]]) -> list[T]:
    """Return the results of `functions` in order. The first exception is raised after all have finished."""
    futures = [run_in_background(function) for function in functions]
    for future in futures:
        future.exception()
    return [future.result() for future in futures]
