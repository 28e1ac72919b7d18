"""The lock that the operations which replace fits hold."""

import logging
from contextlib import AbstractContextManager

from eigenhouse.configs.paths import HomePaths
from eigenhouse.warehouse.filesystem import acquire_lock, create_home

logger = logging.getLogger(__name__)


def acquire_fit_lock(paths: HomePaths) -> AbstractContextManager[bool]:
    """Serialize the operations that replace fits, so that none aligns itself to an outdated fit."""
    create_home(paths)
    return acquire_lock(
        paths.get_warehouse_lock_path("fit"),
        on_wait=lambda: logger.info("Waiting for another run's fits"),
    )
