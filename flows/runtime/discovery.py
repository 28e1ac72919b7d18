"""Selects the Prefect server and checks that it responds. Imports Prefect lazily."""

import logging
from collections.abc import Generator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

lazy import httpx
lazy from prefect import get_client

from eigenhouse.configs.paths import HomePaths
from eigenhouse.errors import SourceError
from eigenhouse.flows.runtime.environment import API_URL_VARIABLE, read_environment_variable
from eigenhouse.flows.runtime.server import ManagedServer, configure_client, get_password_path
from eigenhouse.warehouse.filesystem import acquire_lock, write_atomically

logger = logging.getLogger(__name__)


@contextmanager
def select_server_for_run(
    paths: HomePaths, temporary_server_paths: HomePaths
) -> Generator[ManagedServer | None]:
    """Use the server in PREFECT_API_URL, else that of a `serve` for `paths`, else a temporary one.

    Yield the temporary server, which is still starting, or None if an existing server is used.
    """
    if read_environment_variable(API_URL_VARIABLE):
        yield None
        return
    with ExitStack() as stack:
        server = None
        if url := find_served_url(paths):
            configure_client(url, paths)
        else:
            server = stack.enter_context(closing(ManagedServer(temporary_server_paths)))
            logger.info("Starting a temporary Prefect server, which takes several seconds")
        # While this shared lock is held, `serve` does not mark the command's flow run as crashed.
        password_path = get_password_path(server.paths if server else paths)
        stack.enter_context(acquire_lock(password_path, shared=True, create=False))
        yield server


@contextmanager
def select_server_for_serve(paths: HomePaths, port: int) -> Generator[ManagedServer | None]:
    """Yield None if PREFECT_API_URL is set. Otherwise start a server and publish it for `find_served_url`."""
    if read_environment_variable(API_URL_VARIABLE):
        yield None
        return
    with closing(ManagedServer(paths, port)) as server, ExitStack() as stack:
        with write_atomically(_get_address_path(paths)) as temporary_path:
            temporary_path.write_text(server.url)
            # Locked before the rename, so a live address is never seen unlocked.
            stack.enter_context(acquire_lock(temporary_path, shared=True, create=False))
        logger.info("Starting the Prefect server")
        yield server


def find_served_url(paths: HomePaths) -> str | None:
    """Return the URL of the server that `serve` is running for `paths`, or None.

    The address file is valid only while it is locked: after a kill, another program may own the port.
    """
    address_path = _get_address_path(paths)
    if not address_path.exists():
        return None
    # The outer lock prevents one caller from mistaking another caller's probe for the lock of `serve`.
    with (
        acquire_lock(paths.get_lock_path("address")),
        acquire_lock(address_path, blocking=False, create=False) as is_stale,
    ):
        return None if is_stale else address_path.read_text()


@contextmanager
def translate_server_errors() -> Generator[None]:
    """Check that the server accepts requests, and convert HTTP errors in the block to `SourceError`."""
    with get_client(sync_client=True) as client:
        subject = f"The Prefect server at {httpx.URL(str(client.api_url)).copy_with(userinfo=b'')}"
        try:
            client.hello()
            yield
        except httpx.HTTPStatusError as error:
            status_code = error.response.status_code
            is_auth_error = status_code in (401, 403)
            variables = "PREFECT_API_AUTH_STRING or PREFECT_API_KEY" if is_auth_error else API_URL_VARIABLE
            raise SourceError(f"{subject} returned HTTP {status_code}. Check {variables}.") from None
        except httpx.TransportError as error:
            raise SourceError(
                f"{subject} is unreachable ({error}). Start it, or unset {API_URL_VARIABLE} and run again."
            ) from None


def _get_address_path(paths: HomePaths) -> Path:
    return paths.prefect_directory / "address"
