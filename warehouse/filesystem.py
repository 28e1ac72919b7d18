"""File locks, atomic writes and creation of the home directory."""

import fcntl
import logging
import os
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from pathlib import Path

from eigenhouse.configs.paths import HomePaths
from eigenhouse.errors import WarehouseError

logger = logging.getLogger(__name__)

LOCK_POLL_SECONDS = 0.01


def create_home(paths: HomePaths) -> None:
    """Create the home directory and its parents if it does not exist. Raises `WarehouseError` if it is read-only."""
    if not paths.root.is_dir():
        paths.root.mkdir(parents=True, exist_ok=True)
        logger.info("Created %s", paths.root)
    elif not os.access(paths.root, os.W_OK):
        raise WarehouseError(
            f"The home {paths.root} is read-only. Make it writable, or choose another with --home."
        )


def sync_to_disk(path: Path) -> None:
    """Call `fsync` on the file or directory `path`."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def write_atomically(path: Path, *, sync: bool = False) -> Generator[Path]:
    """Yield a temporary path for the caller to write, then rename it over `path`.

    Readers see the old content or the new, never a partial file. If the block raises, `path` is unchanged
    and the temporary file is deleted. With `sync`, the content is flushed to disk before the rename.
    """
    # Not derived from `path.name`, which may already be at the file name length limit.
    temporary_path = path.with_name(f".{os.urandom(16).hex()}.tmp")
    try:
        yield temporary_path
        if sync:
            sync_to_disk(temporary_path)
        temporary_path.replace(path)
    except BaseException:
        with suppress(OSError):
            temporary_path.unlink()
        raise


@contextmanager
def acquire_lock(
    path: Path,
    *,
    shared: bool = False,
    blocking: bool = True,
    timeout_seconds: float | None = None,
    create: bool = True,
    on_wait: Callable[[], None] | None = None,
) -> Generator[bool]:
    """Hold an `flock` on the regular file `path`, and yield whether it was acquired.

    The lock excludes other threads as well as other processes and follows a rename of `path`. The kernel
    releases it when the process exits for any reason.

    Args:
        shared: Acquire a shared lock instead of an exclusive one.
        blocking: If false, yield False instead of waiting for a conflicting lock.
        timeout_seconds: Yield False after waiting this long. None means no limit.
        create: Create a missing lock file and its parent directory. If false, raise `FileNotFoundError`.
        on_wait: Called once before waiting for a conflicting lock.
    """
    if create and not path.exists():
        path.parent.mkdir(exist_ok=True)
        path.touch()
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    descriptor = _open_lock_file(path, shared=shared)
    try:
        is_acquired = _try_lock(descriptor, mode)
        if blocking and not is_acquired:
            if on_wait:
                on_wait()
            is_acquired = _wait_for_lock(descriptor, mode, timeout_seconds)
        yield is_acquired
    finally:
        os.close(descriptor)


def _open_lock_file(path: Path, *, shared: bool) -> int:
    """NFS emulates `flock` with a byte-range lock, whose exclusive mode needs a writable descriptor."""
    if not shared:
        with suppress(OSError):  # a local file system needs no write access
            return os.open(path, os.O_RDWR)
    return os.open(path, os.O_RDONLY)


def _wait_for_lock(descriptor: int, mode: int, timeout_seconds: float | None) -> bool:
    if timeout_seconds is None:
        fcntl.flock(descriptor, mode)
        return True
    deadline = time.monotonic() + timeout_seconds
    while time.monotonic() < deadline:
        time.sleep(LOCK_POLL_SECONDS)
        if _try_lock(descriptor, mode):
            return True
    return False


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
