"""Process-wide tuning for commands. The Python API runs in the caller's process and applies none of it."""

import gc
import io
import os
import sys
from importlib import import_module
lazy from concurrent.futures import ThreadPoolExecutor

lazy import pyarrow as pa

from eigenhouse.cli.interrupts import install_interrupt_handler
lazy from eigenhouse.progress import enable_progress_bars


def configure_process() -> None:
    """Set up output, progress bars, Ctrl-C, the BLAS thread timeout and the garbage collector's threshold."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # the locale's encoding may lack a name's characters
    if sys.stderr.isatty():
        enable_progress_bars()
    install_interrupt_handler()
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")  # by default idle threads spin for 0.1 s
    gc.set_threshold(100_000)  # imports allocate many objects that never become garbage


def preload_modules(*module_names: str) -> None:
    """Import on another thread, which overlaps with Arrow's parser because that releases the GIL.

    The imports cannot be parallelised and usually take longer, so Arrow leaves them a core until they finish.
    """
    thread_count = pa.cpu_count()

    def import_modules() -> None:
        try:
            for name in module_names:
                import_module(name)  # an ImportError recurs where the module is used
        finally:
            pa.set_cpu_count(thread_count)

    pa.set_cpu_count(max(thread_count - 1, 1))
    ThreadPoolExecutor(1).submit(import_modules)
