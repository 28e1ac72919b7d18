"""Atomic writes and file locks."""

from contextlib import ExitStack
from unittest import mock

import pytest

from eigenhouse.warehouse.filesystem import acquire_lock, write_atomically


@pytest.fixture
def path(tmp_path):
    return tmp_path / "target"


def is_lockable(path, **options):
    with acquire_lock(path, blocking=False, **options) as is_acquired:
        return is_acquired


@pytest.mark.parametrize("sync", [False, True])
def test_atomic_write_replaces_target_on_exit(path, sync):
    path.write_text("old")
    with write_atomically(path, sync=sync) as temporary_path:
        temporary_path.write_text("new")
        assert path.read_text() == "old"
    assert path.read_text() == "new"
    assert list(path.parent.iterdir()) == [path]


def test_failed_atomic_write_leaves_only_the_old_file(path):
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as temporary_path:
        temporary_path.write_text("partial")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def test_exclusive_lock_excludes_all_until_released(path):
    with acquire_lock(path) as is_acquired:
        assert is_acquired
        assert not is_lockable(path)
        assert not is_lockable(path, shared=True)
    assert is_lockable(path)


def test_shared_lock_excludes_only_exclusive_locks(path):
    with acquire_lock(path, shared=True):
        assert is_lockable(path, shared=True)
        assert not is_lockable(path)


def test_on_wait_is_called_only_under_contention(path):
    with ExitStack() as holder:
        on_wait = mock.Mock(side_effect=holder.close)
        holder.enter_context(acquire_lock(path, on_wait=on_wait))
        on_wait.assert_not_called()
        with acquire_lock(path, on_wait=on_wait):
            on_wait.assert_called_once()
            assert not is_lockable(path)


def test_lock_follows_atomic_rename(path):
    with ExitStack() as holder:
        with write_atomically(path) as temporary_path:
            holder.enter_context(acquire_lock(temporary_path, shared=True))
        assert not is_lockable(path)


def test_missing_lock_file_raises_without_create(path):
    with pytest.raises(FileNotFoundError):
        is_lockable(path, create=False)
