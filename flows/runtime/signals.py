"""Process termination. Every write is safe under SIGKILL, so a shutdown never waits for work in progress."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Generator
from contextlib import contextmanager, suppress
from typing import NoReturn

lazy import psutil

SHUTDOWN_TIMEOUT_SECONDS = 3
SHUTDOWN_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Erases a progress bar, and shows the cursor that it hid.
RESET_TERMINAL_LINE = b"\r\x1b[K\x1b[?25h"
# Not a setting, so it must not start with the settings' prefix.
PARENT_PID_VARIABLE = "_EIGENHOUSE_PARENT"


class SignalInterrupt(KeyboardInterrupt):
    """Raised in the main thread when one of `SHUTDOWN_SIGNALS` arrives."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


@contextmanager
def exit_on_signal(exit_code: int | None = None) -> Generator[None]:
    """On a signal, unwind the block with `SignalInterrupt` and exit with `exit_code` (default: 128 + signal)."""

    first_signal_time: float | None = None

    def exit_process(signal_number: int) -> NoReturn:
        _exit_immediately(128 + signal_number if exit_code is None else exit_code)

    def raise_interrupt(signal_number: int, frame: object) -> None:
        nonlocal first_signal_time
        if first_signal_time is None:
            first_signal_time = time.monotonic()
            raise SignalInterrupt(signal_number)
        # `timeout` and wrapper scripts deliver a signal twice, which must not abort the shutdown.
        if time.monotonic() - first_signal_time > SHUTDOWN_TIMEOUT_SECONDS:
            exit_process(signal_number)

    # Under `nohup`, SIGHUP stays ignored.
    handled_signals = [
        n for n in SHUTDOWN_SIGNALS if n != signal.SIGHUP or signal.getsignal(n) != signal.SIG_IGN
    ]
    previous_handlers = {number: signal.signal(number, raise_interrupt) for number in handled_signals}
    try:
        yield
    except SignalInterrupt as interrupt:
        exit_process(interrupt.signal_number)
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def exit_with_parent() -> bool:
    """If an eigenhouse command is the parent, exit when it does, even on SIGKILL. Return whether it is."""
    parent_pid = os.environ.pop(PARENT_PID_VARIABLE, None)

    def watch_parent() -> None:
        while str(os.getppid()) == parent_pid:
            time.sleep(0.1)
        os._exit(1)

    if parent_pid:
        with suppress(PermissionError):  # already a session leader
            os.setsid()  # only the parent handles Ctrl-C: a run that received it would report a crash
        threading.Thread(target=watch_parent, daemon=True).start()
    return bool(parent_pid)


def kill_child_processes(excluded_pid: int | None = None) -> None:
    """Kill all descendants of this process except `excluded_pid`, and wait up to 1 s for them to exit."""
    children = [child for child in psutil.Process().children(recursive=True) if child.pid != excluded_pid]
    for child in children:
        with suppress(psutil.NoSuchProcess):
            child.kill()
    psutil.wait_procs(children, 1)


def _exit_immediately(exit_code: int) -> NoReturn:
    """Skip interpreter shutdown, which would join the threads that are still fetching."""
    for number in SHUTDOWN_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    logging.disable()  # other threads would report the loss of the server or of their child processes
    kill_child_processes()
    with suppress(OSError):
        sys.stdout.flush()
        os.write(2, (RESET_TERMINAL_LINE if os.isatty(2) else b"") + b"Stopped.\n")
    os._exit(exit_code)
