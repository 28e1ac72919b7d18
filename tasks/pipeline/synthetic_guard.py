"""Prevents one home from holding both the demo's synthetic data and real data."""

from contextlib import suppress
from pathlib import Path

from eigenhouse.configs.paths import HomePaths
from eigenhouse.errors import WarehouseError, WarehouseLockedError
from eigenhouse.warehouse.connection import SYNTHETIC_KEY, has_synthetic_data, open_read_only, write_metadata
from eigenhouse.warehouse.transaction import run_transaction


def is_synthetic_home(paths: HomePaths) -> bool:
    """Return whether the demo wrote this home. If the warehouse is locked, the demo's input files decide."""
    if not paths.warehouse.exists():
        return False
    with suppress(WarehouseLockedError), open_read_only(paths, migrate=False) as connection:
        return has_synthetic_data(connection)
    return paths.synthetic_files_directory.is_dir()


def require_real_home(paths: HomePaths) -> None:
    """Raise WarehouseError if the demo wrote this home."""
    if is_synthetic_home(paths):
        raise build_synthetic_home_error(paths)


def build_synthetic_home_error(paths: HomePaths) -> WarehouseError:
    """Return the error for real data that would be written to the demo's home."""
    return WarehouseError(f"{paths.root} holds the demo's synthetic data. Choose another home for real data.")


def initialize_demo_home(paths: HomePaths) -> Path:
    """Mark the home as synthetic and return the directory for its input files.

    Raises WarehouseError if the home holds real data.
    """
    if paths.warehouse.exists() and not is_synthetic_home(paths):
        raise WarehouseError(f"{paths.root} holds real data, so the demo will not write there.")
    run_transaction(paths, lambda connection: write_metadata(connection, SYNTHETIC_KEY, "true"))
    paths.synthetic_files_directory.mkdir(exist_ok=True)
    return paths.synthetic_files_directory
