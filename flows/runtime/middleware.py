"""ASGI middleware that retries a request which Prefect's server rejected because SQLite was busy.

The server rolls back and responds with 503, which is common while a flow runs. The UI would display that as
an error, and Prefect's client would wait 2 s before it retries.
"""

import asyncio
from http import HTTPStatus

from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_ATTEMPTS = 12
BACKOFF_SECONDS = 0.02  # multiplied by the attempt number


class BusyRetryMiddleware:
    """Replays an HTTP request to `app` while it responds with 503, up to `MAX_ATTEMPTS` attempts in total."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        received_messages: list[Message] = []
        for attempt in range(1, MAX_ATTEMPTS + 1):
            replaying_receive = _create_replaying_receive(received_messages, receive)
            if await self._try_request(scope, replaying_receive, send, can_retry=attempt < MAX_ATTEMPTS):
                return
            await asyncio.sleep(attempt * BACKOFF_SECONDS)

    async def _try_request(self, scope: Scope, receive: Receive, send: Send, *, can_retry: bool) -> bool:
        """Return whether the response was sent. A 503 response is discarded if `can_retry`."""
        is_discarded = False

        async def send_unless_busy(message: Message) -> None:
            nonlocal is_discarded
            is_discarded |= can_retry and message.get("status") == HTTPStatus.SERVICE_UNAVAILABLE
            if not is_discarded:
                await send(message)

        try:
            await self._app(dict(scope), receive, send_unless_busy)  # a copy, because routing mutates it
        except Exception:  # Starlette re-raises the cause after it has responded
            if not is_discarded:
                raise
        return not is_discarded


def _create_replaying_receive(received_messages: list[Message], receive: Receive) -> Receive:
    """Return a `receive` that replays `received_messages`, then reads new ones and appends them."""
    unread_messages = received_messages.copy()

    async def receive_next() -> Message:
        if unread_messages:
            return unread_messages.pop(0)
        received_messages.append(message := await receive())
        return message

    return receive_next
