"""The empty warehouse that a new file is copied from.

Creating every table, view and comment takes longer than most fits, so the template ships with the package.
After a change to `schema/`, regenerate it with `python -m eigenhouse.warehouse.template`.
"""

from compression import zstd
from pathlib import Path
lazy import tempfile

lazy import duckdb

from eigenhouse.configs.paths import HomePaths
from eigenhouse.warehouse.migrations import migrate_schema

TEMPLATE_PATH = Path(__file__).with_name("template.duckdb.zst")


def copy_template(path: Path) -> None:
    """Write the decompressed template to `path`."""
    path.write_bytes(zstd.decompress(TEMPLATE_PATH.read_bytes()))


def create_empty_warehouse(path: Path) -> None:
    """Create a warehouse at `path` from the schema declarations, in a storage format that DuckDB 1.x reads."""
    with duckdb.connect(path, config={"storage_compatibility_version": "v1.0.0"}) as connection:
        connection.begin()
        migrate_schema(connection, {})
        connection.commit()


def write_template() -> None:
    """Regenerate `TEMPLATE_PATH`."""
    with tempfile.TemporaryDirectory() as directory:
        path = HomePaths(Path(directory)).warehouse
        create_empty_warehouse(path)
        TEMPLATE_PATH.write_bytes(zstd.compress(path.read_bytes(), level=19))


if __name__ == "__main__":
    write_template()
