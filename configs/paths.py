"""The layout of the home directory."""

from pathlib import Path
from typing import NamedTuple


class HomePaths(NamedTuple):
    """Every path in the home directory `root`. No method creates or opens anything."""

    root: Path

    @property
    def warehouse(self) -> Path:
        return self.root / "warehouse.duckdb"

    @property
    def report(self) -> Path:
        return self.root / "report.html"

    @property
    def pending_directory(self) -> Path:
        """Holds one directory of staged batches per run that is not committed yet."""
        return self.root / "pending"

    @property
    def corrupt_directory(self) -> Path:
        """Holds the pending runs that had a corrupt file, until the user deletes them."""
        return self.root / "corrupt"

    @property
    def prefect_directory(self) -> Path:
        return self.root / "prefect"

    @property
    def yfinance_directory(self) -> Path:
        return self.root / "yfinance"

    @property
    def synthetic_files_directory(self) -> Path:
        """Holds the generated input files; exists only in a demo home."""
        return self.root / "synthetic-files"

    @property
    def demo(self) -> HomePaths:
        """The separate home that `eigenhouse demo` writes."""
        return HomePaths(self.root / "demo")

    def get_lock_path(self, name: str) -> Path:
        return self.root / "locks" / name

    def get_warehouse_lock_path(self, name: str) -> Path:
        """Return a lock beside the warehouse's real path, which every home that links to the file shares."""
        return HomePaths(self.warehouse.resolve().parent).get_lock_path(name)

    def get_response_directory(self, source_name: str) -> Path:
        return self.root / "responses" / source_name
