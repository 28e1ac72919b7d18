"""Creates and migrates the managed server's SQLite database. Imported once Prefect's settings are final."""

from compression import zstd
from pathlib import Path

import prefect
from prefect.server.database import provide_database_interface

from eigenhouse.configs.paths import HomePaths
from eigenhouse.warehouse.filesystem import acquire_lock, write_atomically

DATABASE_NAME = "prefect.db"
# The empty database that `prefect server database upgrade` takes seconds to create, after VACUUM and zstd.
# A later Prefect applies its remaining migrations, so it needs replacing only to save that time.
TEMPLATE_PATH = Path(__file__).with_name("prefect.db.zst")
TEMPLATE_PREFECT_VERSION = "3.10.0"


async def migrate_database(directory: Path) -> None:
    """Migrate `prefect.db` once per Prefect version, under a lock that excludes other servers."""
    database_path, marker_path = directory / DATABASE_NAME, directory / "migrated-for"
    with acquire_lock(HomePaths(directory.parent).get_lock_path("prefect-database")):
        if marker_path.exists() and database_path.exists():
            if (schema_version := marker_path.read_text()) == prefect.__version__:
                return
        else:
            # An interrupted first migration cannot be resumed, and the database has no data yet.
            for path in (marker_path, *directory.glob(f"{DATABASE_NAME}*")):
                path.unlink(missing_ok=True)
            with write_atomically(database_path, sync=True) as temporary_path:
                temporary_path.write_bytes(zstd.decompress(TEMPLATE_PATH.read_bytes()))
            schema_version = TEMPLATE_PREFECT_VERSION
        if schema_version != prefect.__version__:
            await provide_database_interface().create_db()
        marker_path.write_text(prefect.__version__)
