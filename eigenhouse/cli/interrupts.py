"""Makes Ctrl-C end a command at any moment, with one line of output."""

import logging
import os
import signal
import threading
import time
from types import FrameType

EXIT_CODE = 130
UNWIND_TIMEOUT_SECONDS = 2

_interrupted = threading.Event()
_reported = threading.Event()


def install_interrupt_handler() -> None:
    """Record SIGINT for `was_interrupted`, and exit if the command does not unwind after it."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return
    signal.signal(signal.SIGINT, _handle_interrupt)
    read_descriptor, write_descriptor = os.pipe()
    os.set_blocking(write_descriptor, False)
    signal.set_wakeup_fd(write_descriptor, warn_on_full_buffer=False)
    threading.Thread(target=_exit_after_timeout, args=[read_descriptor], daemon=True).start()


def was_interrupted() -> bool:
    """Return whether the process has handled a SIGINT."""
    return _interrupted.is_set()


def report_interrupt() -> int:
    """Log the interrupt, and return the exit code."""
    _reported.set()
    logging.getLogger(__name__).error("Stopped.")
    return EXIT_CODE


def _handle_interrupt(signal_number: int, frame: FrameType | None) -> None:
    _interrupted.set()
    raise KeyboardInterrupt


def _exit_after_timeout(read_descriptor: int) -> None:
    """LAPACK checks for no signal, DuckDB may not cancel a query, and some imports swallow KeyboardInterrupt.

    Every write is safe against a hard exit. A flow installs its own handler, and is left to that.
    """
    while signal_numbers := os.read(read_descriptor, 1):
        if signal.SIGINT in signal_numbers and signal.getsignal(signal.SIGINT) in (
            _handle_interrupt,
            signal.SIG_DFL,
        ):
            time.sleep(UNWIND_TIMEOUT_SECONDS)
            os._exit(EXIT_CODE if _reported.is_set() else report_interrupt())
