"""Locks of linked homes and on NFS."""

import pytest

from eigenhouse.configs.paths import HomePaths
from eigenhouse.errors import WarehouseLockedError
from eigenhouse.tasks.demo.generators import generate_yield_history
from eigenhouse.warehouse.connection import acquire_write_lock
from eigenhouse.warehouse.transaction import run_transaction
from tests.nfs import patch_flock_as_nfs
from tests.support import WarehouseClient, build_config_enabling, import_yields, run_cli, write_config


@pytest.fixture
def other_paths(settings, tmp_path):
    run_transaction(settings.paths, lambda _: None)
    (tmp_path / "other").mkdir()
    return HomePaths(tmp_path / "other")


def test_homes_that_link_to_one_warehouse_exclude_each_other(settings, other_paths):
    other_paths.warehouse.symlink_to(settings.paths.warehouse)
    with (
        acquire_write_lock(settings.paths),
        pytest.raises(WarehouseLockedError, match="another eigenhouse process"),
        acquire_write_lock(other_paths, 0.05),
    ):
        pass


def test_hard_linked_warehouse_is_never_replaced(settings, other_paths):
    other_paths.warehouse.hardlink_to(settings.paths.warehouse)
    with WarehouseClient(read_only=True), pytest.raises(WarehouseLockedError, match="hard links"):
        run_transaction(other_paths, lambda _: None)
    assert other_paths.warehouse.samefile(settings.paths.warehouse)


def test_commands_meet_the_nfs_requirement_of_a_writable_descriptor(monkeypatch):
    patch_flock_as_nfs(monkeypatch)
    write_config(build_config_enabling("yield_levels"))
    assert import_yields(generate_yield_history(end="2019-03-31")).exit_code == 0
    assert run_cli("status").exit_code == 0
