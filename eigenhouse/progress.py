"""Progress bars for long loops. They are drawn only after `enable_progress_bars`, which commands call on a terminal."""

import threading
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import Progress, TaskID

# A shorter loop draws nothing, and does not import rich.
DISPLAY_DELAY_SECONDS = 0.5


class _Display:
    """The one live display, shared by all threads."""

    def __init__(self) -> None:
        self.is_enabled = False
        self._lock = threading.Lock()
        self._progress: Progress | None = None
        self._task_ids: dict[object, TaskID] = {}

    def update(self, key: object, description: str, completed: float, total: float | None) -> None:
        with self._lock:
            if self._progress is None:
                self._progress = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
                self._progress.start()
            if key not in self._task_ids:
                self._task_ids[key] = self._progress.add_task(
                    description.replace("[", r"\["), total=total, completed=int(completed)
                )
            self._progress.update(self._task_ids[key], completed=completed)

    def remove(self, key: object) -> None:
        with self._lock:
            if self._progress is not None and key in self._task_ids:
                self._progress.remove_task(self._task_ids.pop(key))
                if not self._task_ids:
                    self._progress.stop()
                    self._progress = None


_display = _Display()


def enable_progress_bars() -> None:
    """Draw the bars of `track_progress` on standard error from now on."""
    _display.is_enabled = True


@contextmanager
def track_progress(description: str, total: float | None = None) -> Generator[Callable[[float], None]]:
    """Yield `advance(amount)`, which any thread may call. A `total` of None means that it is unknown."""
    key, start_time, completed = object(), time.monotonic(), 0.0

    def advance(amount: float) -> None:
        nonlocal completed
        completed += amount
        if _display.is_enabled and time.monotonic() - start_time >= DISPLAY_DELAY_SECONDS:
            _display.update(key, description, completed, total)

    try:
        yield advance
    finally:
        _display.remove(key)
