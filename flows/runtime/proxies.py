"""Keeps Prefect's client off any proxy when its server is on loopback.

A proxy cannot reach that server, and would receive its password. Prefect has no setting for this, and
`no_proxy` is no substitute: appending to it breaks `no_proxy=*`, and setting it hides macOS's system proxies
from the sources. So the clients are patched, in the processes of eigenhouse's own commands only.
"""

import urllib.request
from collections.abc import Sequence
from functools import partialmethod
from typing import Any
from urllib.parse import urlsplit

import anyio
from anyio.abc import Process
from prefect.client.base import PrefectHttpxAsyncClient, PrefectHttpxSyncClient
from prefect.settings import get_current_settings

LOOPBACK_HOSTS = ("127.0.0.1", "::1", "localhost")
FLOW_PROCESS_MODULE = "eigenhouse.flows.runtime.flow_process"


def bypass_proxies() -> None:
    """If Prefect's server is on loopback, connect to it directly, here and in the runs that `serve` starts."""
    url = urlsplit(get_current_settings().api.url or "")
    if url.hostname not in LOOPBACK_HOSTS:
        return
    for client_class in (PrefectHttpxSyncClient, PrefectHttpxAsyncClient):
        setattr(client_class, "__init__", partialmethod(client_class.__init__, trust_env=False))  # noqa: B010

    # The WebSocket that carries task runs asks `proxy_bypass` about HOST:PORT.
    server_address, proxy_bypass = f"{url.hostname}:{url.port}", urllib.request.proxy_bypass
    setattr(urllib.request, "proxy_bypass", lambda host: host == server_address or proxy_bypass(host))  # noqa: B010

    # `python -m prefect.engine` calls the server before it imports the flow.
    open_process = anyio.open_process

    async def open_flow_process(command: Sequence[str], **options: Any) -> Process:
        if list(command[1:]) == ["-m", "prefect.engine"]:
            command = [command[0], "-m", FLOW_PROCESS_MODULE]
        return await open_process(command, **options)

    setattr(anyio, "open_process", open_flow_process)  # noqa: B010
