"""Emulates NFS's rule for `flock`: an exclusive lock needs a writable descriptor, a shared one a readable one."""

import errno
import fcntl
import os


def patch_flock_as_nfs(monkeypatch):
    """Apply the rule to `fcntl.flock`, and return the set that collects the granted operations."""
    flock, operations = fcntl.flock, set()

    def check_and_lock(descriptor, operation):
        access_mode = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
        if access_mode == (os.O_RDONLY if operation & fcntl.LOCK_EX else os.O_WRONLY):
            raise OSError(errno.EBADF, "Bad file descriptor")
        operations.add(operation & ~fcntl.LOCK_NB)
        flock(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", check_and_lock)
    return operations
